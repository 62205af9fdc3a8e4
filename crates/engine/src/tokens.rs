//! Tokens, and the one rule of access that depends on what a write finds: a caller who may manage
//! only handler jobs changes no other job. It is checked here, so that no race can get round it.

use imbl::OrdMap;
use quorate_model::{Action, Key, Name, Spec, Time, Token, Xxl, limits};
use serde::{Deserialize, Serialize};

use super::{Applied, Apply, Attribution, Condition, Refusal, State};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IssuedToken {
    pub token: Token,
    pub created: Attribution,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tokens {
    pub by_name: OrdMap<Name, IssuedToken>,
    names: OrdMap<[u8; 32], Name>,
}

impl Tokens {
    pub fn insert(&mut self, issued: IssuedToken) {
        let Token { name, digest, .. } = issued.token.clone();
        self.names.insert(digest, name.clone());
        self.by_name.insert(name, issued);
    }

    fn remove(&mut self, name: &str) -> Option<IssuedToken> {
        let issued = self.by_name.remove(name)?;
        self.names.remove(&issued.token.digest);
        Some(issued)
    }
}

impl State {
    /// In the order of their names, expired ones too.
    pub fn tokens(&self) -> impl Iterator<Item = &IssuedToken> {
        self.tokens.by_name.values()
    }

    pub fn token_with(&self, digest: &[u8; 32]) -> Option<&IssuedToken> {
        self.tokens.by_name.get(self.tokens.names.get(digest)?)
    }

    pub(super) fn issue_token(&mut self, token: Token, by: &Name) -> Result<(), Refusal> {
        let now = self.around.now;
        match self.tokens.by_name.get(&token.name) {
            Some(old) if old.token == token => return Ok(()),
            Some(old) if !old.token.has_expired(now) => {
                return Err(Refusal::Conflict(format!(
                    "a token named \"{}\" exists already; revoke it, or choose another name",
                    token.name
                )));
            }
            None if self.tokens.by_name.len() >= limits::TOKENS => {
                let most = limits::TOKENS;
                return Err(Refusal::TooLarge(format!(
                    "a cluster holds at most {most} tokens"
                )));
            }
            _ => {}
        }
        self.tokens.remove(&token.name);
        let created = Attribution {
            by: by.clone(),
            at: now,
        };
        self.tokens.insert(IssuedToken { token, created });
        Ok(())
    }

    pub(super) fn revoke_token(&mut self, name: &str) -> Result<(), Refusal> {
        let unknown = || Refusal::NotFound(format!("there is no token named \"{name}\""));
        self.tokens.remove(name).map(drop).ok_or_else(unknown)
    }

    /// As `preview`, for a caller who may manage only handler jobs.
    pub fn preview_handlers(&self, apply: &Apply, now: Time) -> Result<Applied, Refusal> {
        for put in &apply.jobs {
            only_a_handler(&put.spec, "define")?;
            self.only_a_handler_named(&put.spec.key, "replace")?;
        }
        let applied = self.preview(&self.keep_notify(apply)?, now)?;
        for key in &applied.pruned {
            self.only_a_handler_named(key, "prune")?;
        }
        // A calendar decides when jobs of any kind run.
        for (key, calendar) in &apply.calendars {
            if self.calendar(key) != Some(calendar) {
                return Err(Refusal::Forbidden(format!(
                    "only an admin token can create or change calendar \"{key}\""
                )));
            }
        }
        Ok(applied)
    }

    pub(super) fn apply_handlers(&mut self, by: &Name, apply: Apply) -> Result<Applied, Refusal> {
        self.preview_handlers(&apply, self.around.now)?;
        self.apply_jobs(by, self.keep_notify(&apply)?)
    }

    pub(super) fn delete_handler_job(
        &mut self,
        key: &Key,
        condition: Condition,
        by: &Name,
    ) -> Result<(), Refusal> {
        self.job_named(key).ok_or_else(|| Refusal::no_job(key))?;
        self.only_a_handler_named(key, "delete")?;
        self.delete_job(key, condition, by)
    }

    fn only_a_handler_named(&self, key: &Key, verb: &str) -> Result<(), Refusal> {
        self.job_named(key)
            .map_or(Ok(()), |job| only_a_handler(&job.spec, verb))
    }
}

fn only_a_handler(spec: &Spec, verb: &str) -> Result<(), Refusal> {
    match *spec.action {
        _ if spec.action.xxl().is_some_and(Xxl::needs_admin) => Err(Refusal::Forbidden(format!(
            "only an admin token can {verb} job \"{}\", which has glue or fixed addresses",
            spec.key
        ))),
        _ if spec.action.xxl().is_some()
            && *spec.key.namespace != *quorate_model::DEFAULT_NAMESPACE =>
        {
            Err(Refusal::Forbidden(format!(
                "only an admin token can {verb} job \"{}\", since executors belong to the default namespace",
                spec.key
            )))
        }
        Action::Handler(_) => Ok(()),
        _ => Err(Refusal::Forbidden(format!(
            "only an admin token can {verb} job \"{}\", which is not a handler job",
            spec.key
        ))),
    }
}
