//! What must hold between any two commands. Tests check it after every step; it scans everything.

use std::collections::BTreeSet;

use quorate_model::{Phase, Ticket};

use super::lanes::lane_of;
use super::timers::Status;
use super::{Job, State};

impl State {
    /// The first broken invariant, in words.
    pub fn check(&self) -> Result<(), String> {
        let mut owned = BTreeSet::new();
        for job in self.jobs.iter() {
            self.check_job(job, &mut owned)
                .map_err(|complaint| format!("job \"{}\": {complaint}", job.spec.key))?;
        }
        for worker in self.workers() {
            if let Some(ticket) = worker
                .claims
                .keys()
                .find(|ticket| !owned.remove(&(worker.name.clone(), **ticket)))
            {
                return Err(format!(
                    "worker {} has a claim that is neither running nor held: {ticket:?}",
                    worker.name
                ));
            }
        }
        match owned.first() {
            Some((worker, ticket)) => Err(format!(
                "{ticket:?} is running or held, but {worker} has no claim on it"
            )),
            None => Ok(()),
        }
    }

    fn check_job(
        &self,
        job: &Job,
        owned: &mut BTreeSet<(quorate_model::Name, Ticket)>,
    ) -> Result<(), String> {
        if job
            .wake()
            .is_some_and(|wake| !self.indexes.due.contains(&(wake, job.id)))
        {
            return Err("it is missing from the due index".into());
        }
        if job.has_ready_shard()
            != job
                .ready_mark
                .is_some_and(|mark| self.indexes.ready.contains(&(mark, job.id)))
        {
            return Err("the ready index is wrong about it".into());
        }
        let mut occupied = BTreeSet::new();
        for held in &job.holds {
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
            owned.insert((worker.name.clone(), held.ticket));
            occupied.extend(held.lane);
        }
        let mut ready = Vec::new();
        for run in &job.live {
            if run.verdict().is_some() {
                return Err(format!(
                    "run {} has finished but is not in history",
                    run.number
                ));
            }
            for (index, shard) in run.shards.iter().enumerate() {
                let lane = run.timer().is_none().then(|| lane_of(index, shard));
                match (shard.phase, shard.attempts.last()) {
                    (Phase::Running { .. }, Some(attempt)) if attempt.verdict.is_none() => {
                        let ticket = Ticket {
                            run: job.run_id(run),
                            shard: index as u32,
                            attempt: shard.attempts.len() as u32,
                        };
                        owned.insert((attempt.worker.clone(), ticket));
                        occupied.extend(lane);
                    }
                    (Phase::Running { .. }, _) => {
                        return Err(format!("run {} runs with no attempt", run.number));
                    }
                    (Phase::Waiting { ready: true, .. }, _) => ready.extend(lane),
                    _ => {}
                }
            }
        }
        if job.spec.overlap != quorate_model::Overlap::Allow
            && let Some(lane) = ready.into_iter().find(|lane| !occupied.insert(*lane))
        {
            return Err(format!("two attempts could run at once in lane {lane}"));
        }
        let orphan = job.timers.entries().find(|(_, status)| {
            matches!(status, Status::Offered(number) if job.run(*number).is_none_or(|run| run.verdict().is_some()))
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
