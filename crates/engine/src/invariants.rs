//! What must hold between any two commands. Tests check it after every step; it scans everything.

use std::collections::BTreeSet;

use quorate_model::{Name, Overlap, Phase, Ticket};

use crate::jobs::job::Job;
use crate::runs::shard::{current_ticket, lane_of};
use crate::state::State;
use crate::timers::table::Status;
use crate::workers::Worker;

impl State {
    /// The first broken invariant, in words.
    pub fn check(&self) -> Result<(), String> {
        let mut claimed = BTreeSet::new();
        for job in self.jobs.values() {
            self.check_job(job, &mut claimed)
                .map_err(|fault| format!("job \"{}\": {fault}", job.spec().key))?;
        }
        for worker in self.workers() {
            if let Some(ticket) = worker
                .claims
                .keys()
                .find(|ticket| !claimed.remove(&(worker.name.clone(), **ticket)))
            {
                return Err(format!(
                    "worker {} has a claim that is neither running nor held: {ticket:?}",
                    worker.name
                ));
            }
        }
        match claimed.first() {
            Some((worker, ticket)) => Err(format!(
                "{ticket:?} is running or held, but {worker} has no claim on it"
            )),
            None => Ok(()),
        }
    }

    fn check_job(&self, job: &Job, claimed: &mut BTreeSet<(Name, Ticket)>) -> Result<(), String> {
        if job
            .next_wake()
            .is_some_and(|wake| !self.indexes.due.contains(&(wake, job.id())))
        {
            return Err("it is missing from the due index".into());
        }
        if job.live.has_ready_shard()
            != job
                .ready_sequence
                .is_some_and(|sequence| self.indexes.ready.contains(&(sequence, job.id())))
        {
            return Err("the ready index is wrong about it".into());
        }
        if !job.live.index_is_sound() {
            return Err("the index of its live runs is wrong".into());
        }
        let mut occupied = BTreeSet::new();
        let is_waited_for = |worker: &str| {
            let is_up = self.worker_named(worker).is_some_and(Worker::is_present);
            is_up || !job.spec().action.outruns_silent_attempts()
        };
        for held in job.holds() {
            let worker = self.worker(held.worker).ok_or("a hold names no worker")?;
            if held.until.is_none()
                && worker
                    .claims
                    .get(&held.ticket)
                    .is_none_or(|claim| claim.timed_out)
            {
                return Err(format!(
                    "the hold of {:?} has neither an owner nor an end",
                    held.ticket
                ));
            }
            claimed.insert((worker.name.clone(), held.ticket));
            occupied.extend(held.lane.filter(|_| is_waited_for(&worker.name)));
        }
        let mut ready = Vec::new();
        for run in &job.live {
            if run.verdict().is_some() {
                return Err(format!(
                    "run {} has finished but is not in history",
                    run.number
                ));
            }
            for (index, shard) in run.indexed_shards() {
                let index = index as usize;
                let lane = (!run.is_bulk()).then(|| lane_of(index, shard));
                match (shard.phase, shard.attempts.last()) {
                    (Phase::Running { .. }, Some(attempt)) if attempt.verdict.is_none() => {
                        let ticket = current_ticket(job.run_id(run), index, shard);
                        claimed.insert((attempt.worker.clone(), ticket));
                        occupied.extend(lane.filter(|_| is_waited_for(&attempt.worker)));
                    }
                    (Phase::Awaiting { until }, Some(attempt)) if attempt.verdict.is_none() => {
                        if job.deadline().is_none_or(|deadline| until < deadline) {
                            return Err(format!("run {} could miss its timeout", run.number));
                        }
                        occupied.extend(lane.filter(|_| !shard.awaits_in_doubt()));
                    }
                    (Phase::Running { .. } | Phase::Awaiting { .. }, _) => {
                        return Err(format!("run {} runs with no attempt", run.number));
                    }
                    (Phase::Waiting { ready: true, .. }, _) => ready.extend(lane),
                    _ => {}
                }
            }
        }
        if job.spec().overlap != Overlap::Allow
            && let Some(lane) = ready.into_iter().find(|lane| !occupied.insert(*lane))
        {
            return Err(format!("two attempts could run at once in lane {lane}"));
        }
        let timers = || job.timers.entries(self.store(), "", None);
        let queued = timers().filter(|(_, status)| *status == Status::Queued);
        if queued.count() as u64 != job.timers.queued() {
            return Err("its timers by key and by time differ".into());
        }
        let orphan = timers().find(|(_, status)| {
            matches!(status, Status::Offered(number) if self.runs(job).get(*number).is_none_or(|run| run.verdict().is_some()))
        });
        match orphan {
            Some((timer, _)) => Err(format!(
                "timer {} is pending, but its run is gone",
                timer.key()
            )),
            None => Ok(()),
        }
    }
}
