//! Expires what is old, and keeps the archive within its budget, in steps of bounded work.
//!
//! Once an hour a pass goes through all jobs. Each knows the age of its oldest rows, so most cost
//! no read. The leader asks for each step through the log, so all replicas forget the same rows.

use std::ops::Bound;
use std::sync::Arc;

use quorate_model::{JobId, Span, Time, limits};
use serde::{Deserialize, Serialize};

use crate::jobs::indexes::IndexEntries;
use crate::jobs::job::Job;
use crate::state::State;
use crate::store::Store;

const PASS_INTERVAL: Span = Span::hours(1);
/// The most that one command moves the clock by which things age.
const LONGEST_TICK: Span = Span::hours(1);
/// What a job costs, in rows, if anything is removed from it.
const ROWS_PER_JOB: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Upkeep {
    pub history_budget: u64,
    /// The time by which things age. `None` until the first command.
    clock: Option<Time>,
    /// When the last pass ended.
    last_pass: Time,
    /// While a pass is under way: the last job that it has finished.
    passed: Option<JobId>,
    /// How many of the largest histories the last step found nothing to trim in.
    pinned: usize,
}

impl Default for Upkeep {
    fn default() -> Upkeep {
        Upkeep {
            history_budget: limits::DEFAULT_HISTORY_BYTES,
            clock: None,
            last_pass: Time::default(),
            passed: None,
            pinned: 0,
        }
    }
}

impl Upkeep {
    /// An operator has said that the clocks are right.
    pub(crate) fn set_clock(&mut self, now: Time) {
        self.clock = Some(now);
    }

    /// If all clocks jump a year ahead, the cluster must not forget everything. So this clock follows
    /// no jump, and makes up for one, or for an outage, by running at twice the speed.
    pub(crate) fn advance_clock(&mut self, last_command: Time, now: Time) {
        let elapsed = now - last_command;
        let tick = (elapsed + elapsed).min(LONGEST_TICK);
        if self.clock.is_none() {
            self.last_pass = now;
        }
        self.clock = Some(
            self.clock
                .map_or(now, |clock| now.clamp(clock, clock + tick)),
        );
    }
}

impl State {
    /// Whether a [`Decision::Upkeep`](crate::Decision::Upkeep) has work to do.
    pub fn needs_upkeep(&self) -> bool {
        self.is_over_budget()
            || self.pass_is_due()
            || !self.context.notices.is_empty()
            || !self.calendar_edits.is_empty()
            || self.context.windows.is_waking()
    }

    fn pass_is_due(&self) -> bool {
        let Upkeep {
            last_pass, passed, ..
        } = self.upkeep;
        // The last pass lies ahead if clocks have been put back.
        let since = (self.now() - last_pass).max(last_pass - self.now());
        passed.is_some() || since >= PASS_INTERVAL
    }

    fn is_over_budget(&self) -> bool {
        self.indexes.history_bytes > self.upkeep.history_budget
    }

    pub(crate) fn upkeep_step(&mut self) {
        self.continue_calendar_edits();
        self.wake_after_windows();
        let mut budget = limits::UPKEEP_ROWS;
        // A fan-out that is under way has nothing to give up yet, so the next largest job does.
        let (mut pinned, bytes) = (self.upkeep.pinned, self.indexes.history_bytes);
        while budget > 0
            && self.is_over_budget()
            && let Some(&(_, largest)) = self.indexes.by_history_size.iter().nth_back(pinned)
        {
            let before = budget;
            self.remove_rows_of(largest, &mut budget, |job, store, budget| {
                job.history.trim(store, job.live.first_number(), budget)
            });
            if budget == before {
                (pinned, budget) = (pinned + 1, budget.saturating_sub(ROWS_PER_JOB));
            }
        }
        // If those took the whole step, the next goes on past them.
        let is_stuck = budget == 0 && self.indexes.history_bytes == bytes;
        self.upkeep.pinned = if is_stuck { pinned } else { 0 };
        // A pass has a budget of its own, so that a full archive cannot hold it up.
        if self.pass_is_due() {
            self.continue_pass();
        }
    }

    fn continue_pass(&mut self) {
        let (now, mut budget) = (
            (self.upkeep.clock).map_or(self.now(), |clock| clock.min(self.now())),
            limits::UPKEEP_ROWS,
        );
        let mut passed = *self.upkeep.passed.get_or_insert_default();
        while let Some((&id, job)) = self
            .jobs
            .range((Bound::Excluded(passed), Bound::Unbounded))
            .next()
        {
            let keep = self.keep(&job.spec().key.namespace);
            self.remove_rows_of(id, &mut budget, |job, store, budget| {
                (job.history).expire(store, job.live.first_number(), (now, keep), budget);
                job.timers.expire(store, &job.live, now, budget);
            });
            if budget == 0 {
                return;
            }
            (passed, self.upkeep.passed, budget) = (id, Some(id), budget - 1);
        }
        self.purge_deleted(now, &mut budget);
        self.audit.expire(&mut self.context.store, now, &mut budget);
        (self.answers).expire(&mut self.context.store, now, &mut budget);
        self.totals
            .expire(&mut self.context.store, now, &mut budget);
        if budget > 0 {
            (self.upkeep.passed, self.upkeep.last_pass) = (None, self.now());
        }
    }

    /// This changes nothing that a policy reads, so the job need not settle.
    fn remove_rows_of(
        &mut self,
        id: JobId,
        budget: &mut usize,
        remove: impl FnOnce(&mut Job, &mut Store, &mut usize),
    ) {
        let Some(job) = self.jobs.get_mut(&id).map(Arc::make_mut) else {
            return;
        };
        let (before, budget_before) = (IndexEntries::of(job), *budget);
        remove(job, &mut self.context.store, budget);
        self.indexes.update(id, before, IndexEntries::of(job));
        if *budget < budget_before {
            *budget = budget.saturating_sub(ROWS_PER_JOB);
        }
        if job.has_ended() {
            self.move_to_store(id);
        }
    }
}
