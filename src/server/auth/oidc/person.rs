//! Someone who has signed in: their session, and which of their roles a call has.

use std::collections::BTreeSet;

use quorate_model::{Name, Role, SignIn};
use serde::{Deserialize, Serialize};

use super::roles::{RoleBinding, short_digest, strength};

/// What a cookie, or the token of `quorate login`, says. It holds groups and not roles, so that a
/// change to the node file applies to those who have signed in already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Session {
    /// Stands where a token's digest does, for sign-outs and for shares of the API.
    pub person: [u8; 32],
    pub name: Name,
    pub sign_in: SignIn,
    /// Short digests stand for names here, so that the cookie fits in a browser's 4 KiB.
    pub(super) groups: BTreeSet<u64>,
    /// The namespace of calls that name none.
    pub(super) default_namespace: Option<u64>,
}

/// Someone with a session, and at least one role.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Person {
    pub session: Session,
    pub grants: Vec<RoleBinding>,
}

impl Session {
    /// The same session, in which calls that name no namespace are for this one.
    pub(crate) fn with_default_namespace(&self, namespace: Option<&str>) -> Session {
        Session {
            default_namespace: namespace.map(short_digest),
            ..self.clone()
        }
    }
}

impl Person {
    /// The reach of a call, and the strongest role there. A namespace that is out of reach gets
    /// another, and the call is then refused for that.
    pub(in crate::server::auth) fn grant_for(&self, named: Option<&str>) -> RoleBinding {
        let own = || (self.grants.iter()).filter_map(|grant| grant.namespace.as_ref());
        let default_namespace =
            own().find(|own| self.session.default_namespace == Some(short_digest(own)));
        let first = self.grants[0].namespace.as_ref();
        let namespace = match named {
            None => default_namespace.or(first),
            Some(named) => own()
                .find(|own| ***own == *named)
                .or(first.and(default_namespace).or(first)),
        };
        let roles = self.roles_in(namespace.map(|name| &**name));
        RoleBinding {
            role: roles
                .max_by_key(|role| strength(*role))
                .expect("the namespace is that of a grant"),
            namespace: namespace.cloned(),
        }
    }

    pub(crate) fn has_several_namespaces(&self) -> bool {
        (self.grants.iter()).any(|grant| grant.namespace != self.grants[0].namespace)
    }

    /// The roles that hold in one namespace, or with `None` in all.
    pub(in crate::server::auth) fn roles_in(
        &self,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = Role> {
        let grants = (self.grants.iter()).filter(move |grant| grant.holds_in(namespace));
        grants.map(|grant| grant.role)
    }
}
