//! Reads a person's name and groups from what the provider says of them.

use std::collections::BTreeSet;

use quorate_model::{Name, limits};
use serde_json::{Map, Value};

/// Claims that have been verified.
pub(super) struct Claims(Map<String, Value>);

impl Claims {
    pub(super) fn of(claims: &impl serde::Serialize) -> Claims {
        match serde_json::to_value(claims) {
            Ok(Value::Object(claims)) => Claims(claims),
            _ => Claims(Map::new()),
        }
    }

    /// Adds the claims that these lack.
    pub(super) fn fill_from(&mut self, mut other: Claims) {
        other.0.append(&mut self.0);
        *self = other;
    }

    /// A claim's own name may hold dots, as a URL does. Otherwise dots lead into objects.
    pub(super) fn get(&self, claim: &str) -> Option<&Value> {
        let nested = || {
            let mut steps = claim.split('.');
            let first = self.0.get(steps.next()?)?;
            steps.try_fold(first, |value, step| value.get(step))
        };
        self.0.get(claim).or_else(nested)
    }

    fn text(&self, claim: &str) -> Option<&str> {
        Some(self.get(claim)?.as_str()?.trim()).filter(|text| !text.is_empty())
    }

    pub(super) fn subject(&self) -> &str {
        self.get("sub").and_then(Value::as_str).unwrap_or_default()
    }

    /// Some providers send one group as text, and several as a list.
    pub(super) fn groups(&self, claim: &str) -> Option<BTreeSet<&str>> {
        match self.get(claim)? {
            Value::String(group) => Some([&**group].into()),
            Value::Array(groups) => Some(groups.iter().filter_map(Value::as_str).collect()),
            _ => None,
        }
    }

    pub(super) fn name(&self, claim: Option<&str>) -> Result<Name, String> {
        // Anyone could have typed an address that the provider says it has not checked.
        let unverified = self.get("email_verified") == Some(&Value::Bool(false));
        let name = match claim {
            Some(claim) => self.text(claim),
            None => (self.text("email").filter(|_| !unverified))
                .or_else(|| self.text("preferred_username"))
                .or_else(|| self.text("sub")),
        };
        let name = name.ok_or_else(|| {
            let claim = claim.unwrap_or("sub");
            format!("the provider sent no claim {claim:?} to take a name from")
        })?;
        let most = limits::NAME_CHARACTERS;
        if name.chars().count() > most || name.contains(char::is_control) {
            return Err(format!(
                "the name that the provider sent is not one line of at most {most} characters"
            ));
        }
        // In the audit log, round brackets hold the actor behind a token.
        Ok(name.replace('(', "[").replace(')', "]").into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_is_the_first_claim_that_can_be_trusted() {
        let name = |claims: Value, claim| Claims::of(&claims).name(claim).ok();
        let all = |verified| json!({"sub": "7", "email": "a@b", "email_verified": verified, "preferred_username": "ci (a)"});
        assert_eq!(name(all(true), None), Some("a@b".into()));
        assert_eq!(name(all(false), None), Some("ci [a]".into()));
        assert_eq!(name(all(true), Some("sub")), Some("7".into()));
        assert_eq!(name(all(true), Some("upn")), None);
        assert_eq!(
            name(json!({"sub": "7", "email": " "}), None),
            Some("7".into())
        );
        assert_eq!(name(json!({"sub": "a\nb"}), None), None);
        assert_eq!(name(json!({"sub": "a".repeat(201)}), None), None);
    }

    #[test]
    fn groups_may_be_nested_or_single_or_under_a_url() {
        let claims = json!({"https://a.b/groups": "one", "realm": {"roles": ["two", 3]}});
        let claims = Claims::of(&claims);
        assert_eq!(claims.groups("https://a.b/groups"), Some(["one"].into()));
        assert_eq!(claims.groups("realm.roles"), Some(["two"].into()));
        assert_eq!(claims.groups("realm"), None);
    }
}
