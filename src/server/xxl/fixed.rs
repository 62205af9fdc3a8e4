//! The executors that jobs name in `xxl.addresses`. They never register, so the leader looks for
//! them.

use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::{EventKind, Job, State};
use quorate_model::{Key, Name};

#[derive(Default)]
pub(super) struct FixedExecutors {
    /// Each job's group and addresses.
    by_job: BTreeMap<Key, (Name, Vec<Name>)>,
    /// The last event that has been taken into account.
    seen: Option<u64>,
}

impl FixedExecutors {
    /// Looks only at the jobs that have changed, unless events are missing.
    pub(super) fn refresh(&mut self, state: &State) {
        let follows = |seen: &u64| {
            let next = state.events_after(*seen).next();
            next.is_none_or(|event| event.id == seen + 1)
        };
        match self.seen.replace(state.last_event()).filter(follows) {
            Some(seen) => {
                for event in state.events_after(seen) {
                    if let EventKind::JobChanged { job, .. } = &event.kind {
                        self.by_job.remove(job);
                        self.by_job.extend(state.job_named(job).and_then(entry));
                    }
                }
            }
            None => self.by_job = state.jobs_in(None, None).filter_map(entry).collect(),
        }
    }

    /// Each one's group and address.
    pub(super) fn executors(&self) -> BTreeSet<(&Name, &Name)> {
        let lists = self.by_job.values();
        let pairs = lists.flat_map(|(group, list)| list.iter().map(move |each| (group, each)));
        pairs.collect()
    }
}

fn entry(job: &Job) -> Option<(Key, (Name, Vec<Name>))> {
    let handler = job.spec().action.handler()?;
    let addresses = &handler.xxl.as_ref()?.addresses;
    let list = || (handler.group.clone(), addresses.clone());
    (!addresses.is_empty()).then(|| (job.spec().key.clone(), list()))
}
