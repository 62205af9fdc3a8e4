//! XXL-JOB's routing strategies, over the executors that are alive.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use quorate_engine::Worker;
use quorate_model::{Name, Route, WorkerId, stable_hash};

/// XXL-JOB's own count and spelling of ring points, so that a job stays on the executor it had.
const POINTS: usize = 100;

#[derive(Default)]
pub(crate) struct Executors {
    /// In the order of their addresses.
    members: Vec<(Name, WorkerId)>,
    ring: OnceLock<BTreeMap<u32, WorkerId>>,
}

impl Executors {
    pub(crate) fn among(workers: &[&Worker]) -> Executors {
        let address = |worker: &&Worker| Some((worker.profile.address()?.clone(), worker.id));
        let mut members = Vec::from_iter(workers.iter().filter_map(address));
        members.sort();
        Executors {
            members,
            ring: OnceLock::new(),
        }
    }

    /// `xxl_id` is the job's id as executors see it. `turn` rises by one with each run and attempt.
    pub(crate) fn choose(
        &self,
        route: Route,
        xxl_id: u32,
        turn: u64,
        fits: impl Fn(WorkerId) -> bool,
    ) -> Option<WorkerId> {
        let ids = || self.members.iter().map(|(_, id)| *id);
        let from = |start: u64| {
            let start = start.checked_rem(self.members.len() as u64)? as usize;
            ids().skip(start).chain(ids()).find(|id| fits(*id))
        };
        let chosen = match route {
            // An executor that does not answer `/beat` is no member, so the first is the first alive.
            Route::First | Route::Failover => ids().next(),
            Route::Last => ids().next_back(),
            Route::ConsistentHash => {
                let ring = self.ring.get_or_init(|| self.ring());
                let after = ring.range(point(&xxl_id.to_string())..).next();
                after.or(ring.first_key_value()).map(|(_, id)| *id)
            }
            // One that is running the job does not fit.
            Route::Busyover => from(0),
            // Among the same executors, the one used least, or longest ago, is the next in turn.
            Route::Round | Route::LeastFrequentlyUsed | Route::LeastRecentlyUsed => from(turn),
            Route::Random => from(stable_hash(&[&xxl_id.to_le_bytes(), &turn.to_le_bytes()])),
        };
        chosen.filter(|id| fits(*id))
    }

    fn ring(&self) -> BTreeMap<u32, WorkerId> {
        let points = self.members.iter().flat_map(|(address, id)| {
            (0..POINTS).map(move |index| (point(&format!("SHARD-{address}-NODE-{index}")), *id))
        });
        points.collect()
    }
}

fn point(text: &str) -> u32 {
    let [a, b, c, d, ..] = md5::compute(text).0;
    u32::from_le_bytes([a, b, c, d])
}
