//! How much the jobs hold, and since when something has waited to start. The indexes keep both up
//! to date, so reading them looks at no job. What counts as late is decided here alone.

use quorate_model::{Cause, Phase, Run, Shard, Time};

use super::job::{hasten, is_fresh};
use super::{ChangeKind, Cursor, Job, State, TimedCause};

/// Of one job, or of all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gauges {
    pub active_jobs: u64,
    pub paused_jobs: u64,
    /// Those that have not started.
    pub timers: u64,
    pub running_attempts: u64,
}

impl Gauges {
    /// One job's part of this sum has changed.
    pub(super) fn exchange(&mut self, old: Gauges, new: Gauges) {
        let exchange = |sum: &mut u64, old: u64, new: u64| *sum = (*sum + new).saturating_sub(old);
        exchange(&mut self.active_jobs, old.active_jobs, new.active_jobs);
        exchange(&mut self.paused_jobs, old.paused_jobs, new.paused_jobs);
        exchange(&mut self.timers, old.timers, new.timers);
        let running = &mut self.running_attempts;
        exchange(running, old.running_attempts, new.running_attempts);
    }
}

impl State {
    pub fn gauges(&self) -> Gauges {
        self.indexes.gauges
    }

    /// The earliest time at which something of that cause should start, and has not. It may lie ahead.
    pub fn first_unstarted(&self, cause: TimedCause) -> Option<Time> {
        let first = self.indexes.unstarted[cause as usize].get_min();
        first.map(|(time, _)| *time)
    }
}

impl Job {
    /// Its part of the census, and its own [`State::first_unstarted`] for each cause.
    pub(super) fn gauges(&self) -> (Gauges, [Option<Time>; 2]) {
        let mut gauges = Gauges {
            active_jobs: u64::from(!self.deleted && self.paused.is_none()),
            paused_jobs: u64::from(!self.deleted && self.paused.is_some()),
            timers: self.timers.queued() as u64,
            running_attempts: 0,
        };
        let mut scheduled = match self.cursor {
            Cursor::Next(due) if due >= self.owed_before => Some(due + self.spec.offset()),
            _ => None,
        };
        let mut timer_at = self.timers.first_queued();
        for run in &self.live {
            let running = |shard: &&Shard| matches!(shard.phase, Phase::Running { .. });
            gauges.running_attempts += run.shards.iter().filter(running).count() as u64;
            if !run.shards.iter().any(awaits_first_attempt) {
                continue;
            }
            if let Some(timer) = run.timer() {
                gauges.timers += u64::from(!run.has_started());
                hasten(&mut timer_at, timer.at);
            } else if let Some((_, time)) = self.should_start(run) {
                hasten(&mut scheduled, time);
            }
        }
        let timer = timer_at.and_then(|at| self.timer_should_start(at));
        (gauges, [scheduled, timer])
    }

    /// When the run's shards should have their first attempts. Jitter is not lateness, and neither
    /// is the wait of a past due time that a person asked for.
    pub(super) fn should_start(&self, run: &Run) -> Option<(TimedCause, Time)> {
        match &run.cause {
            Cause::Schedule if run.due >= self.owed_before => {
                Some((TimedCause::Schedule, run.opens))
            }
            Cause::Timer(timer) => Some((TimedCause::Timer, self.timer_should_start(timer.at)?)),
            _ => None,
        }
    }

    /// A pause and a `rate` hold timers back on purpose.
    fn timer_should_start(&self, at: Time) -> Option<Time> {
        if self.paused.is_some() || self.spec.rate.is_some() {
            return None;
        }
        let changes = self.history.changes().iter().rev();
        let resumed = changes
            .take_while(|change| change.at > at)
            .find(|change| matches!(change.kind, ChangeKind::Resumed { .. }));
        Some(resumed.map_or(at, |change| change.at))
    }
}

/// A retry, a failover and a re-run are not first attempts.
pub(super) fn awaits_first_attempt(shard: &Shard) -> bool {
    matches!(shard.phase, Phase::Waiting { .. }) && is_fresh(shard)
}
