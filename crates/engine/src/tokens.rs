//! The tokens that have been issued, and the console's sign-ins that were ended before they expired.

use std::collections::BTreeSet;

use imbl::OrdMap;
use quorate_model::{Name, SignIn, Time, Token, limits};
use serde::{Deserialize, Serialize};

use crate::definition::Attribution;
use crate::refusal::Refusal;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssuedToken {
    pub token: Token,
    pub created: Attribution,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tokens {
    by_name: OrdMap<Name, IssuedToken>,
    by_digest: OrdMap<[u8; 32], Name>,
    /// By the digest of their token, which may be the admin's and so not among the others.
    pub sign_outs: OrdMap<[u8; 32], SignOuts>,
}

/// The ended sign-ins of one token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SignOuts {
    ended: BTreeSet<SignIn>,
    /// The last one that was evicted. All up to it count as ended, so that none comes back to life.
    evicted_through: Option<SignIn>,
}

impl Tokens {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &IssuedToken> {
        self.by_name.values()
    }

    pub(crate) fn named(&self, name: &str) -> Option<&IssuedToken> {
        self.by_name.get(name)
    }

    pub(crate) fn with_digest(&self, digest: &[u8; 32]) -> Option<&IssuedToken> {
        self.named(self.by_digest.get(digest)?)
    }

    pub(crate) fn issue(&mut self, token: Token, by: &Name, now: Time) -> Result<(), Refusal> {
        match self.named(&token.name) {
            Some(old) if old.token == token => return Ok(()),
            Some(old) if !old.token.has_expired(now) => {
                return Err(Refusal::Conflict(format!(
                    "a token named \"{}\" exists already; revoke it, or choose another name",
                    token.name
                )));
            }
            None if self.by_name.len() >= limits::TOKENS => {
                let most = limits::TOKENS;
                return Err(Refusal::TooLarge(format!(
                    "a cluster holds at most {most} tokens"
                )));
            }
            _ => {}
        }
        self.remove(&token.name);
        let created = Attribution {
            by: by.clone(),
            at: now,
        };
        self.insert(IssuedToken { token, created });
        Ok(())
    }

    pub(crate) fn revoke(&mut self, name: &str) -> Result<(), Refusal> {
        let unknown = || Refusal::NotFound(format!("there is no token named \"{name}\""));
        self.remove(name).map(drop).ok_or_else(unknown)
    }

    pub(crate) fn insert(&mut self, issued: IssuedToken) {
        let name = issued.token.name.clone();
        self.by_digest.insert(issued.token.digest, name.clone());
        self.by_name.insert(name, issued);
    }

    fn remove(&mut self, name: &str) -> Option<IssuedToken> {
        let issued = self.by_name.remove(name)?;
        self.by_digest.remove(&issued.token.digest);
        Some(issued)
    }

    pub(crate) fn has_signed_out(&self, token: &[u8; 32], sign_in: SignIn) -> bool {
        self.sign_outs.get(token).is_some_and(|sign_outs| {
            Some(sign_in) <= sign_outs.evicted_through || sign_outs.ended.contains(&sign_in)
        })
    }

    pub(crate) fn sign_out(&mut self, token: [u8; 32], sign_in: SignIn, now: Time) {
        // Sign-ins are ordered by expiry, so a token's record is of no use once its last has expired.
        let expired = (self.sign_outs.iter()).filter(|(_, sign_outs)| {
            sign_outs
                .ended
                .last()
                .is_none_or(|last| last.expires <= now)
        });
        for token in Vec::from_iter(expired.map(|(token, _)| *token)) {
            self.sign_outs.remove(&token);
        }
        let sign_outs = self.sign_outs.entry(token).or_default();
        sign_outs.ended.insert(sign_in);
        if sign_outs.ended.len() > limits::SIGN_OUTS {
            sign_outs.evicted_through = sign_outs.evicted_through.max(sign_outs.ended.pop_first());
        }
    }
}
