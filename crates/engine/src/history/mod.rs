//! What a job remembers: its finished runs and their output, its triggers' keys, and who did what to it.
//!
//! All but the last few successes and skips is in the store. A [`History`] also holds the bounds and sizes that
//! save reads.
//!
//! | File | Holds |
//! |---|---|
//! | `blocks`, `packing` | Successes and skipped due times, some dozens to a row |
//! | `singles` | Every other run, one to a row |
//! | `output` | The ends of attempts' output |
//! | `details` | Results, and the shards of a fan-out |
//! | `changes`, `triggers` | Who did what, and idempotency keys |
//! | `retention` | What goes when it is old, and what goes first when room is short |

pub(crate) mod blocks;
pub(crate) mod changes;
pub(crate) mod details;
mod output;
mod packing;
mod retention;
pub(crate) mod singles;
mod triggers;

use std::borrow::Cow;
use std::sync::Arc;

use blocks::Blocks;
use changes::ChangeLog;
use details::Details;
use output::Output;
use quorate_model::{Cause, Run, SkippedRange, Time};
use retention::{Eviction, age_of};
use serde::{Deserialize, Serialize};
use singles::{Series, SingleRuns, reason_if_wholly_skipped};
use triggers::TriggerKeys;

use crate::runs::live::LiveRuns;
use crate::store::Store;
use crate::store::key::OwnerId;

/// For each live run, this many successes may wait for an earlier run to finish.
const WAITING_PER_LIVE_RUN: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    owner: OwnerId,
    /// Successes that overtook a live run, by number. They wait here so that blocks stay in order.
    unpacked: Vec<Arc<Run>>,
    successes: Blocks,
    /// `None` for most jobs, which have skipped no due time.
    skips: Option<Box<Blocks>>,
    singles: Vec<SingleRuns>,
    pub(crate) output: Output,
    pub(crate) details: Details,
    pub(crate) trigger_keys: TriggerKeys,
    pub(crate) changes: ChangeLog,
    /// The number of the newest finished run, which is kept however old it is.
    newest: u64,
    /// The number and last due time of the newest finished run that the schedule made.
    newest_scheduled: Option<(u64, Time)>,
    incomplete_through: Option<Time>,
}

impl History {
    pub(crate) fn new(owner: OwnerId) -> History {
        History::incomplete(owner, None, None)
    }

    /// A history that has already lost the runs, and the changes, up to these times.
    pub(crate) fn incomplete(owner: OwnerId, runs: Option<Time>, changes: Option<Time>) -> History {
        History {
            owner,
            unpacked: Vec::new(),
            successes: Blocks::new(owner, Series::Succeeded),
            skips: None,
            singles: Vec::new(),
            output: Output::new(owner),
            details: Details::new(owner),
            trigger_keys: TriggerKeys::new(owner),
            changes: ChangeLog::new(owner, changes),
            newest: 0,
            newest_scheduled: None,
            incomplete_through: runs,
        }
    }

    pub fn changes(&self) -> &ChangeLog {
        &self.changes
    }

    /// A run that was due no later than this may be gone.
    pub fn incomplete_through(&self) -> Option<Time> {
        self.incomplete_through
    }

    /// Whatever ran up to this time may not be on record, and must not pass for not run.
    pub(crate) fn mark_incomplete_through(&mut self, time: Time) {
        self.incomplete_through = self.incomplete_through.max(Some(time));
    }

    pub(crate) fn owner(&self) -> OwnerId {
        self.owner
    }

    pub(crate) fn unpacked(&self) -> &[Arc<Run>] {
        &self.unpacked
    }

    pub(crate) fn blocks(&self) -> impl Iterator<Item = &Blocks> {
        std::iter::once(&self.successes).chain(self.skips.as_deref())
    }

    fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Blocks> {
        std::iter::once(&mut self.successes).chain(self.skips.as_deref_mut())
    }

    pub(crate) fn singles(&self) -> &[SingleRuns] {
        &self.singles
    }

    /// The last due time of the newest finished run that the schedule made.
    pub(crate) fn last_scheduled(&self) -> Option<Time> {
        self.newest_scheduled.map(|(_, through)| through)
    }

    /// The run with that number, or the skipped range that it was merged into.
    pub(crate) fn run(&self, store: &Store, number: u64) -> Option<Cow<'_, Run>> {
        if let Ok(index) = self.find_unpacked(number) {
            return Some(Cow::Borrowed(&self.unpacked[index]));
        }
        let single = self.singles.iter().find_map(|runs| runs.get(store, number));
        let packed = || self.blocks().find_map(|blocks| blocks.get(store, number));
        single.or_else(packed).map(Cow::Owned)
    }

    /// Adds a run that has just finished. Call [`History::pack`] afterwards.
    pub(crate) fn add_run(&mut self, store: &mut Store, run: Arc<Run>) {
        self.newest = self.newest.max(run.last_number());
        if run.cause == Cause::Schedule {
            let scheduled = Some((run.last_number(), run.through()));
            self.newest_scheduled = self.newest_scheduled.max(scheduled);
        }
        match Series::of(&run) {
            Series::Succeeded => {
                let (Ok(index) | Err(index)) = self.find_unpacked(run.number);
                self.unpacked.insert(index, run);
            }
            Series::SkippedTimes => {
                let merged = self.merge_with_previous_skip(store, &run);
                let run = merged.unwrap_or_else(|| Arc::unwrap_or_clone(run));
                let new = || Box::new(Blocks::new(self.owner, Series::SkippedTimes));
                match self.skips.get_or_insert_with(new) {
                    skips if skips.can_follow(&run) => skips.push(store, run),
                    _ => self.series(Series::SkippedTimes).insert(store, &run),
                }
            }
            series => self.series(series).insert(store, &run),
        }
    }

    /// Packs the successes that no live run comes before, and any that have waited long enough.
    pub(crate) fn pack(&mut self, store: &mut Store, live: &LiveRuns) {
        if self.unpacked.is_empty() {
            return;
        }
        let (Ok(in_order) | Err(in_order)) = self.find_unpacked(live.first_number());
        let too_many = (self.unpacked.len()).saturating_sub(WAITING_PER_LIVE_RUN * live.len());
        let waiting = self.unpacked.split_off(in_order.max(too_many));
        for run in std::mem::replace(&mut self.unpacked, waiting) {
            match self.successes.can_follow(&run) {
                true => self.successes.push(store, Arc::unwrap_or_clone(run)),
                false => self.series(Series::Succeeded).insert(store, &run),
            }
        }
    }

    pub(crate) fn take_run(&mut self, store: &mut Store, number: u64) -> Option<Run> {
        if let Ok(index) = self.find_unpacked(number) {
            return Some(Arc::unwrap_or_clone(self.unpacked.remove(index)));
        }
        let single = (self.singles.iter_mut()).find_map(|runs| runs.remove(store, number));
        single.or_else(|| (self.blocks_mut()).find_map(|blocks| blocks.remove(store, number)))
    }

    /// Due times in a row that were skipped for one reason are kept as one record. If this run
    /// continues such a range, the earlier record is removed and the merged one is given.
    fn merge_with_previous_skip(&mut self, store: &mut Store, run: &Run) -> Option<Run> {
        let reason = reason_if_wholly_skipped(run)?;
        let number = run.number.wrapping_sub(1);
        let continues = |previous: &Run| {
            reason_if_wholly_skipped(previous) == Some(reason) && previous.revision == run.revision
        };
        let singles = (self.singles.iter_mut()).find(|runs| runs.series() == Series::SkippedTimes);
        let previous = match (singles, &mut self.skips) {
            (_, Some(skips)) if skips.get(store, number).is_some_and(|run| continues(&run)) => {
                skips.remove(store, number)?
            }
            (Some(runs), _) if runs.get(store, number).is_some_and(|run| continues(&run)) => {
                runs.remove(store, number)?
            }
            _ => return None,
        };
        let count = |run: &Run| {
            run.skipped_range
                .as_ref()
                .map_or(Some(1), |range| range.count)
        };
        let range = SkippedRange {
            through: run.through(),
            count: (count(&previous).zip(count(run))).map(|(a, b)| a.saturating_add(b)),
            reason,
            last_number: run.last_number(),
        };
        Some(Run {
            shards: Default::default(),
            skipped_range: Some(Box::new(range)),
            ..previous
        })
    }

    fn find_unpacked(&self, number: u64) -> Result<usize, usize> {
        self.unpacked
            .binary_search_by_key(&number, |run| run.number)
    }

    fn series(&mut self, series: Series) -> &mut SingleRuns {
        let known = self.singles.iter().position(|runs| runs.series() == series);
        let index = known.unwrap_or_else(|| {
            // Most jobs have no series or one, and there may be a million jobs.
            self.singles.reserve_exact(1);
            self.singles.push(SingleRuns::new(self.owner, series));
            self.singles.len() - 1
        });
        &mut self.singles[index]
    }
}
