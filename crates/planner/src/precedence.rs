//! Which due jobs go first when more are due than one batch holds.
//!
//! The due index is in the order of time, which shares a shortage evenly among the jobs that cause it.
//! But a job that has just come due would wait behind them all. So of the jobs that have come due
//! since the last look, those whose namespace and destination ask for little go first.

use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::State;
use quorate_model::{JobId, Time};

/// The jobs that came due after `since`, from the smallest groups up, with at most `limit` shards in all.
/// It also gives how many shards they have.
pub(crate) fn quiet_jobs(
    state: &State,
    since: Time,
    now: Time,
    limit: usize,
) -> (BTreeSet<JobId>, usize) {
    let mut groups = BTreeMap::<_, (usize, Vec<JobId>)>::new();
    let due = state.due_after(since).take_while(|(time, _)| *time <= now);
    for job in due.filter_map(|(_, id)| state.job(id)) {
        let spec = job.spec();
        let group = (&*spec.key.namespace, spec.action.destination());
        let (shards, jobs) = groups.entry(group).or_default();
        *shards += spec.shards.count() as usize;
        jobs.push(job.id());
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|(shards, _)| *shards);
    let mut total = 0;
    let small = groups.into_iter().take_while(|(shards, _)| {
        let fits = total + shards <= limit;
        total += if fits { *shards } else { 0 };
        fits
    });
    (small.flat_map(|(_, jobs)| jobs).collect(), total)
}
