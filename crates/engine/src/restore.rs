//! Makes a saved state fit to start a new cluster with, however much happened after it was saved.

use quorate_model::{Fence, JobId, Name, Phase, Reason, Time, Verdict, WorkerId};

use super::{Attribution, ChangeKind, Cursor, Job, State, Surroundings};

/// Who the record says paused a restored job. No caller's name has this form.
pub(super) const RESTORE: &str = "(restore)";
/// No cluster issues this many fences, ids or events in a millisecond. So the time of a restore
/// gives a number above all that were issued before it, and below 2^53 for two more centuries.
const ISSUED_PER_MILLISECOND: u64 = 1000;

impl State {
    /// Pauses every job, gives up on whatever was under way, and lifts every counter.
    pub fn restore(&mut self, now: Time) {
        let floor = now
            .max(self.now())
            .0
            .unsigned_abs()
            .saturating_mul(ISSUED_PER_MILLISECOND);
        let saved = std::mem::replace(&mut self.around.now, now);
        self.around.journal.restart(saved, now, floor);
        self.around.last_fence = self.around.last_fence.max(Fence(floor));
        self.last_job = self.last_job.max(JobId(floor));
        for id in self
            .workers()
            .map(|worker| worker.id)
            .collect::<Vec<WorkerId>>()
        {
            self.depart(id);
            // A remote worker that outlived its cluster is told that it was replaced, and ends its attempts.
            if self
                .worker(id)
                .is_some_and(|worker| worker.profile.node || worker.profile.executor.is_some())
            {
                self.around.workers.remove(id);
            }
        }
        for id in self.jobs.iter().map(|job| job.id).collect::<Vec<JobId>>() {
            self.change(id, |job, around| job.restore(floor, around));
        }
        self.around.journal.trim();
        // These were sent by the old cluster, or tell of runs that may well have succeeded there.
        self.around.outbox = Default::default();
        // These runs ended in the old cluster's time, so the next command must not count them.
        self.around.counters = Default::default();
    }

    /// Resumes the jobs that a restore paused, and gives their count.
    pub(super) fn resume_restored(&mut self, by: &Name) -> u64 {
        let restored = |job: &&Job| job.paused.as_ref().is_some_and(|mark| &*mark.by == RESTORE);
        let ids: Vec<JobId> = self
            .jobs_in(None, None)
            .filter(restored)
            .map(|job| job.id)
            .collect();
        for id in &ids {
            self.change(*id, |job, around| job.resume(None, by, around));
        }
        ids.len() as u64
    }
}

impl Job {
    fn restore(&mut self, floor: u64, around: &mut Surroundings) {
        self.last_number = self.last_number.max(floor);
        self.backfill.clear();
        // Whatever ran since the state was saved is not on record, and must not pass for not run.
        self.history.runs_dropped_through = Some(around.now);
        // The old cluster may have gone on to run these, so they do not start by themselves.
        for shard in self
            .live
            .iter_mut()
            .filter(|run| run.timer().is_none())
            .flat_map(|run| &mut run.shards)
        {
            if matches!(shard.phase, Phase::Waiting { .. }) {
                let last = shard.tries().last().and_then(|attempt| attempt.verdict);
                shard.phase = Phase::Finished(
                    last.map_or(Verdict::Skipped(Reason::Paused), |(verdict, _)| verdict),
                );
            }
        }
        // Unlike a pause, this records no skip: the due times since may well have run.
        if self.paused.is_none() && !self.deleted {
            self.paused = Some(Attribution {
                by: RESTORE.into(),
                at: around.now,
            });
            self.cursor = Cursor::Idle;
            self.revision += 1;
            self.record(&RESTORE.into(), ChangeKind::Paused, around);
        }
    }
}
