//! How much the jobs hold. The indexes keep the sum up to date as each job changes.

/// The counts of one job, or their sums over all jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gauges {
    pub active_jobs: u64,
    pub paused_jobs: u64,
    /// The timers that have not started.
    pub timers: u64,
    pub running_attempts: u64,
}

impl Gauges {
    /// One job's part of this sum has changed.
    pub(crate) fn replace(&mut self, old: Gauges, new: Gauges) {
        let replace = |sum: &mut u64, old: u64, new: u64| *sum = (*sum + new).saturating_sub(old);
        replace(&mut self.active_jobs, old.active_jobs, new.active_jobs);
        replace(&mut self.paused_jobs, old.paused_jobs, new.paused_jobs);
        replace(&mut self.timers, old.timers, new.timers);
        let running = &mut self.running_attempts;
        replace(running, old.running_attempts, new.running_attempts);
    }
}
