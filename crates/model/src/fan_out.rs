//! A run whose shards come from a parent's result. There may be too many for memory, so the run
//! holds only those that are under way, and counts the rest.

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::run::{Reason, Verdict};
use crate::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FanOut {
    pub total: u32,
    /// The shards from this index on have not been under way yet.
    pub admitted: u32,
    /// The index of each shard that the run holds, in ascending order.
    pub indexes: Vec<u32>,
    /// How many of the shards that have left the run ended in each way.
    pub ended: Vec<(Verdict, u32)>,
    /// A re-run has yet to take the shards from this index on that did not succeed.
    pub rerun_from: Option<u32>,
    /// Set once no more shards are admitted: what became of those that never were.
    pub stopped: Option<Verdict>,
    /// Of the shards that have left the run.
    pub started: Option<Time>,
    pub finished: Option<Time>,
    /// Why the parent's result gave no shards.
    pub error: Option<Name>,
}

impl FanOut {
    /// Whether more shards wait to be admitted.
    pub fn has_more(&self) -> bool {
        self.stopped.is_none() && (self.admitted < self.total || self.rerun_from.is_some())
    }

    pub(crate) fn verdict(&self) -> Option<Verdict> {
        if self.error.is_some() {
            return Some(Verdict::Failed(Reason::BadResult));
        }
        if self.has_more() || !self.indexes.is_empty() {
            return None;
        }
        let never_admitted = self.stopped.filter(|_| self.admitted < self.total);
        let verdicts = self.ended.iter().map(|(verdict, _)| *verdict);
        let worst = (verdicts.chain(never_admitted)).min_by_key(|verdict| verdict.rank());
        Some(worst.unwrap_or(Verdict::Succeeded))
    }

    /// Counts a shard that leaves the run, or with -1, one that comes back.
    pub fn count(&mut self, verdict: Verdict, change: i32) {
        match self.ended.iter_mut().find(|(each, _)| *each == verdict) {
            Some((_, count)) => *count = count.saturating_add_signed(change),
            None => self.ended.push((verdict, change.max(0) as u32)),
        }
        self.ended.retain(|(_, count)| *count > 0);
    }
}
