//! The sessions that were ended before they expired.

use std::collections::BTreeSet;

use quorate_model::{SignIn, limits};
use serde::{Deserialize, Serialize};

use super::State;

/// Of one token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SignOuts {
    sessions: BTreeSet<SignIn>,
    /// The last that had to make room. All before it count as ended, so none comes back to life.
    through: Option<SignIn>,
}

impl State {
    pub fn has_signed_out(&self, token: &[u8; 32], session: SignIn) -> bool {
        let ended = self.sign_outs.get(token);
        ended.is_some_and(|ended| {
            Some(session) <= ended.through || ended.sessions.contains(&session)
        })
    }

    pub(super) fn sign_out(&mut self, token: [u8; 32], session: SignIn) {
        let now = self.around.now;
        let over = |ended: &SignOuts| ended.sessions.last().is_none_or(|last| last.expires <= now);
        let spent = self.sign_outs.iter().filter(|(_, ended)| over(ended));
        for token in Vec::from_iter(spent.map(|(token, _)| *token)) {
            self.sign_outs.remove(&token);
        }
        let ended = self.sign_outs.entry(token).or_default();
        ended.sessions.insert(session);
        if ended.sessions.len() > limits::SIGN_OUTS {
            ended.through = ended.through.max(ended.sessions.pop_first());
        }
    }
}
