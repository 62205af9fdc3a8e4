//! Mends the whole state after a disaster: a restore from a backup, or clocks that all ran ahead.

use quorate_model::{Fence, JobId, Name, Time};

use crate::alerts::outbox::Outbox;
use crate::audit::Target;
use crate::definition::RESTORE;
use crate::state::State;

/// No cluster issues this many fences, ids or events in a millisecond. So the time of a restore
/// gives a number above all that were issued before it, and below 2^53 for two more centuries.
const ISSUED_PER_MILLISECOND: u64 = 1000;

impl State {
    /// Makes a saved state fit to start a new cluster with, however much happened after it was
    /// saved. It pauses every job, gives up on whatever was under way, and raises every counter.
    pub fn restore(&mut self, now: Time) {
        let millis = now.max(self.now()).0.unsigned_abs();
        let floor = millis.saturating_mul(ISSUED_PER_MILLISECOND);
        self.totals.incomplete_through = Some(now);
        self.deleted.restored = Some((now, floor));
        let saved = std::mem::replace(&mut self.context.now, now);
        self.events.record_gap(saved, now);
        self.events.restart_from(floor);
        self.context.last_fence = self.context.last_fence.max(Fence(floor));
        self.last_job = self.last_job.max(JobId(floor));
        let workers = self
            .workers()
            .map(|worker| (worker.id, worker.profile.is_driven_by_a_node()));
        for (id, driven_by_a_node) in Vec::from_iter(workers) {
            self.worker_left(id);
            // A remote worker may have outlived its cluster. Its record stays, so that it is told
            // that it was replaced, and ends its attempts.
            if driven_by_a_node {
                self.context.workers.remove(id);
            }
        }
        for id in self.job_ids() {
            self.change_job(id, |job, context| job.restore(floor, context));
        }
        // The old cluster may have gone on to run the children.
        self.context.notices.clear();
        self.context.reviews.clear();
        self.record_audit(&RESTORE.into(), "restored", Target::Cluster, None);
        self.record_effects();
        // No alert is kept. The old cluster may have sent them, or seen their runs succeed. Whoever
        // restores is shown those that were waiting.
        self.outbox = Outbox::default();
    }

    /// Resumes the jobs that a restore paused, and gives their count.
    pub(super) fn resume_restored(&mut self, by: &Name) -> u64 {
        let restored =
            (self.jobs_in(None, None)).filter(|job| job.definition.is_paused_by_restore());
        let ids = Vec::from_iter(restored.map(|job| job.id()));
        for id in &ids {
            self.change_job(*id, |job, context| job.resume(None, by, context));
        }
        ids.len() as u64
    }

    /// Gives the count of jobs that were planned afresh.
    pub(super) fn repair_cursors(&mut self, by: &Name) -> u64 {
        self.upkeep.set_clock(self.now());
        let mut repaired = 0;
        for id in self.job_ids() {
            let changed = self.change_job(id, |job, context| job.repair_cursor(by, context));
            repaired += u64::from(changed == Some(true));
        }
        repaired
    }

    fn job_ids(&self) -> Vec<JobId> {
        self.jobs.keys().copied().collect()
    }
}
