//! Takes back the times that were stored while all clocks ran ahead.

use quorate_model::{JobId, Name, Phase, Reason, Run, Time, Trigger, Verdict};

use super::job::end_waiting;
use super::{ChangeKind, Cursor, Job, LOOKAHEAD, State, Surroundings};

impl State {
    /// Gives the count of jobs that were planned afresh.
    pub(super) fn repair_cursors(&mut self, by: &Name) -> u64 {
        let ids: Vec<JobId> = self.jobs.iter().map(|job| job.id).collect();
        let repaired = ids
            .into_iter()
            .filter_map(|id| self.change(id, |job, around| job.repair(by, around)));
        repaired.filter(|repaired| *repaired).count() as u64
    }
}

impl Job {
    fn repair(&mut self, by: &Name, around: &mut Surroundings) -> bool {
        let now = around.now;
        self.recall_waits(now);
        let fired_ahead = self.last_due.is_some_and(|last| last > now + LOOKAHEAD);
        let planned_ahead = match (self.cursor, &self.spec.timing.trigger) {
            (Cursor::Next(due), Trigger::Delay(delay)) => due > now + *delay,
            // Only the planner could tell whether this is the next time, and asking it again is harmless.
            (Cursor::Next(time) | Cursor::PlanFrom(time), _) => time > now,
            _ => false,
        };
        if self.deleted || !(fired_ahead || planned_ahead) {
            return false;
        }
        if fired_ahead {
            for run in self
                .live
                .iter_mut()
                .filter(|run| run.opens > now && run.timer().is_none())
            {
                end_waiting(run, Verdict::Cancelled(Reason::ByHand));
            }
            self.last_due = Some(now);
        } else {
            self.withdraw_early_firings(now);
        }
        if fired_ahead || !matches!(self.cursor, Cursor::Next(due) if due <= now) {
            self.start_schedule(now);
        }
        self.revision += 1;
        self.record(by, ChangeKind::CursorRepaired, around);
        true
    }

    /// Holds and retries that count from an attempt which started in the future count from now.
    fn recall_waits(&mut self, now: Time) {
        for held in self.holds.iter_mut().filter(|held| held.since > now) {
            held.until = held.until.map(|until| now + (until - held.since));
            held.since = now;
        }
        let ahead = |run: &Run| run.attempts().any(|attempt| attempt.started > now);
        let recall = |run: &mut Run| {
            for shard in &mut run.shards {
                if let Phase::Waiting { from, .. } = &mut shard.phase {
                    *from = now;
                }
            }
        };
        self.live
            .iter_mut()
            .filter(|run| ahead(run))
            .for_each(recall);
        let parked = self.timers.parked().values().filter(|run| ahead(run));
        for number in Vec::from_iter(parked.map(|run| run.number)) {
            self.amend(number, recall);
        }
    }
}
