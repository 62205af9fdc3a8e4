//! Which roles a person's groups give. In each namespace, they may do what any of those roles may.

use std::collections::BTreeSet;

use quorate_model::{Name, Role};

use crate::server::auth::digest_of;

/// A role, in one namespace or in all.
#[derive(Clone, Debug, PartialEq)]
pub struct RoleBinding {
    pub role: Role,
    pub namespace: Option<Name>,
}

/// One entry of `roles` in the node file.
#[derive(Clone, Debug)]
pub struct GroupRole {
    pub group: String,
    pub grant: RoleBinding,
}

/// The entries, each with the short digest of its group.
pub(super) struct RoleMap(Vec<(u64, GroupRole)>);

/// It only has to tell apart the names in a node file, which an admin chose.
pub(super) fn short_digest(name: &str) -> u64 {
    let digest = digest_of(name);
    u64::from_be_bytes(*digest.first_chunk().expect("it has 32 bytes"))
}

/// A role may do all that a weaker one may, except that `app` cannot begin a maintenance window or
/// send a trial alert, as `operator` can.
pub(super) fn strength(role: Role) -> u8 {
    match role {
        Role::Worker => 0,
        Role::Read => 1,
        Role::Operator => 2,
        Role::App => 3,
        Role::Admin => 4,
    }
}

impl RoleBinding {
    /// `None` asks whether it holds in all.
    pub(super) fn holds_in(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == namespace
    }

    /// Whether `other` adds nothing to this.
    fn includes(&self, other: &RoleBinding) -> bool {
        self.holds_in(other.namespace.as_deref())
            && strength(self.role) >= strength(other.role)
            && (self.role, other.role) != (Role::App, Role::Operator)
    }
}

impl RoleMap {
    pub(super) fn new(entries: &[GroupRole]) -> RoleMap {
        let keyed = |entry: &GroupRole| (short_digest(&entry.group), entry.clone());
        RoleMap(entries.iter().map(keyed).collect())
    }

    /// Those of the provider's groups that have a role. They are matched by their whole names.
    pub(super) fn listed(&self, groups: &BTreeSet<&str>) -> BTreeSet<u64> {
        let entries = (self.0.iter()).filter(|(_, entry)| groups.contains(&*entry.group));
        entries.map(|(digest, _)| *digest).collect()
    }

    /// Those for all namespaces come first, and the others in the order of the file. None is included
    /// in another.
    pub(super) fn grants(&self, groups: &BTreeSet<u64>) -> Vec<RoleBinding> {
        let mut grants: Vec<RoleBinding> = Vec::new();
        for (_, entry) in self.0.iter().filter(|(group, _)| groups.contains(group)) {
            if !grants.iter().any(|held| held.includes(&entry.grant)) {
                grants.retain(|held| !entry.grant.includes(held));
                grants.push(entry.grant.clone());
            }
        }
        grants.sort_by_key(|grant| grant.namespace.is_some());
        grants
    }
}

#[cfg(test)]
mod tests {
    use Role::*;

    use super::*;

    #[test]
    fn each_namespace_gets_its_strongest_role_and_no_role_spreads() {
        let grant = |role, namespace: Option<&str>| RoleBinding {
            role,
            namespace: namespace.map(Name::from),
        };
        let entries = [
            ("shop", grant(Read, Some("shop"))),
            ("billing-leads", grant(Admin, Some("billing"))),
            ("billing", grant(Operator, Some("billing"))),
            ("staff", grant(Read, None)),
            ("platform", grant(Admin, None)),
            ("developers", grant(App, None)),
        ];
        let map = RoleMap::new(&entries.clone().map(|(group, grant)| GroupRole {
            group: group.into(),
            grant,
        }));
        for (groups, expected) in [
            ("Staff staf sales", &[][..]),
            ("billing shop", &[0, 2]),
            ("billing billing-leads", &[1]),
            ("shop billing staff", &[3, 2]),
            ("staff platform billing-leads", &[4]),
            ("shop billing staff developers", &[5, 2]),
        ] {
            let expected = Vec::from_iter(expected.iter().map(|at: &usize| entries[*at].1.clone()));
            let listed = map.listed(&groups.split(' ').collect());
            assert_eq!(map.grants(&listed), expected, "{groups}");
        }
    }
}
