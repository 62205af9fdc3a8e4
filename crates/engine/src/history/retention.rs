//! What a job's history gives up, and when.
//!
//! Runs, output and changes expire once they are older than their namespace's `keep`. All jobs also
//! share one budget of bytes. Past it, the job that holds the most gives up its output, then its
//! oldest successes, then its skips and cancels, and last its failures. Its results and the shards of
//! its fan-outs go whenever they take more room than its runs. So a busy job cannot push out a quiet one.
//!
//! Neither touches what a promise rests on: idempotency keys, and the timers that a replay takes.

use quorate_model::{Run, Span, Time, limits};

use super::History;
use super::blocks::Blocks;
use super::singles::{Series, SingleRuns};
use crate::store::Store;
use crate::store::budget::cost;

/// A job that is short of room keeps this much of its newest output until its runs have gone.
const LAST_OUTPUT_BYTES: u64 = 64 << 10;
const TRIMMED_IN_ORDER: [Series; 6] = {
    use Series::*;
    [Succeeded, SkippedTimes, Skipped, Cancelled, Failed, Lost]
};

/// What one step has removed so far, and how much more it may.
pub(super) struct Eviction {
    rows_left: usize,
    bytes_left: u64,
    /// The latest due time of a run that went.
    through: Option<Time>,
}

impl Eviction {
    fn at_most(rows_left: usize, bytes_left: u64) -> Eviction {
        Eviction {
            rows_left,
            bytes_left,
            through: None,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.rows_left == 0 || self.bytes_left == 0
    }

    pub(super) fn add(&mut self, bytes: u64, through: Option<Time>) {
        self.rows_left = (self.rows_left).saturating_sub(cost(bytes));
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        self.through = self.through.max(through);
    }
}

/// The last time at which anything happened to a run, which is what its age counts from.
pub(super) fn age_of(run: &Run) -> Time {
    let ended = run.finished_at().unwrap_or(run.opens);
    ended.max(run.committed).max(run.through())
}

impl History {
    /// What counts against the budget. All of it can be given up.
    pub(crate) fn bytes(&self) -> u64 {
        let singles = self
            .singles
            .iter()
            .filter(|runs| !runs.series().is_replayable());
        let runs = (self.blocks().map(Blocks::bytes)).chain(singles.map(SingleRuns::bytes));
        self.output.bytes() + self.details.bytes() + runs.sum::<u64>()
    }

    /// Its bytes on a logarithmic scale, with eight steps to a doubling, so that the index of jobs
    /// by size seldom changes. It is `None` if there is nothing to give up.
    pub(crate) fn size_rank(bytes: u64) -> Option<u32> {
        let magnitude = bytes.checked_ilog2()?;
        Some(magnitude * 8 + (bytes >> magnitude.saturating_sub(3)) as u32 % 8)
    }

    /// Gives up about a sixteenth of what it holds, or as much as `budget` rows allow. The runs from
    /// `first_live` on may still need their details.
    pub(crate) fn trim(&mut self, store: &mut Store, first_live: u64, budget: &mut usize) {
        let (share, spare_output) = (
            self.bytes().div_ceil(16),
            self.output.bytes().saturating_sub(LAST_OUTPUT_BYTES),
        );
        let mut eviction = Eviction::at_most(*budget, share);
        if spare_output > 0 {
            eviction.bytes_left = share.min(spare_output);
        } else {
            if self.details.bytes() > self.bytes() / 2 {
                (self.details).evict(store, (Time::MAX, first_live), &mut eviction);
            }
            for series in TRIMMED_IN_ORDER {
                for blocks in self.blocks_mut().filter(|blocks| blocks.series() == series) {
                    blocks.trim(store, &mut eviction);
                }
                for runs in self
                    .singles
                    .iter_mut()
                    .filter(|runs| runs.series() == series)
                {
                    runs.evict(store, (Time::MAX, None), &mut eviction);
                }
            }
        }
        self.output.evict(store, Time::MAX, &mut eviction);
        self.finish_step(eviction, budget);
    }

    /// Removes what is older than `keep`. All of that has gone if some of the budget is left.
    pub(crate) fn expire(
        &mut self,
        store: &mut Store,
        first_live: u64,
        (now, keep): (Time, Span),
        budget: &mut usize,
    ) {
        let mut eviction = Eviction::at_most(*budget, u64::MAX);
        self.output.evict(store, now - keep, &mut eviction);
        (self.details).evict(store, (now - keep, first_live), &mut eviction);
        let newest = self.newest;
        for blocks in self.blocks_mut() {
            blocks.expire(store, (now - keep, newest), &mut eviction);
        }
        for runs in &mut self.singles {
            let keep = match runs.series().is_replayable() {
                true => keep.max(limits::REMEMBERED),
                false => keep,
            };
            runs.evict(store, (now - keep, Some(self.newest)), &mut eviction);
        }
        self.finish_step(eviction, budget);
        self.changes.expire(store, now - keep, budget);
        self.trigger_keys.expire(store, now, budget);
    }

    fn finish_step(&mut self, eviction: Eviction, budget: &mut usize) {
        self.singles.retain(|runs| !runs.is_empty());
        self.incomplete_through = self.incomplete_through.max(eviction.through);
        *budget = eviction.rows_left;
    }
}
