//! Which worker a shard goes to.

use std::collections::BTreeMap;

use quorate_engine::{Job, State, Worker};
use quorate_model::{Name, Placement, Requirements, Routing, Spec, WorkerId, stable_hash};

use crate::route::Executors;

/// The workers that are alive and can run a job.
#[derive(Default)]
pub(crate) struct Candidates {
    /// In the order of their ids, which a restart does not change.
    members: Vec<Member>,
    oldest: Option<WorkerId>,
    executors: Executors,
}

struct Member {
    id: WorkerId,
    name_hash: u64,
}

/// All of a job that decides its candidates, so that similar jobs share one list.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CandidatesKey {
    namespace: Name,
    action: Requirements,
    selector: BTreeMap<String, String>,
}

/// A shard to place.
#[derive(Clone, Copy)]
pub(crate) struct ShardToPlace<'a> {
    pub(crate) job: &'a Job,
    pub(crate) index: u32,
    /// Rises by one from run to run, and from attempt to attempt.
    pub(crate) turn: u64,
    /// A timer's turn, and its key.
    pub(crate) timer: Option<(u64, &'a str)>,
}

/// Gives timers their turns in the rotation over the workers.
///
/// While a job is at its `concurrency`, each report makes room for as many timers as it ends. If
/// those went to the workers one by one, they would come back in ever smaller reports, each of
/// which costs a commit. So consecutive timers share a turn, in blocks of up to a worker's share.
pub(crate) struct TimerBatcher {
    block: u64,
    first: Option<u64>,
}

impl TimerBatcher {
    pub(crate) fn new(job: &Job, candidates: &Candidates) -> TimerBatcher {
        let most = job.spec().concurrency as usize;
        let first = job.live_runs().iter().next();
        let under_way = job
            .live_runs()
            .len()
            .max(first.map_or(0, |run| run.shards.len()));
        let at_limit = under_way >= most && job.spec().rate.is_none();
        let share = most.div_ceil(candidates.members.len().max(1));
        TimerBatcher {
            block: if at_limit { share.max(1) as u64 } else { 1 },
            first: None,
        }
    }

    /// `fresh` if the run has no worker yet.
    pub(crate) fn turn(&mut self, number: u64, fresh: bool) -> u64 {
        if !fresh {
            return number;
        }
        let near = |first: &u64| first.abs_diff(number) < self.block;
        let first = self.first.filter(near).unwrap_or(number);
        self.first = Some(first);
        first / self.block
    }
}

impl CandidatesKey {
    pub(crate) fn of(spec: &Spec) -> CandidatesKey {
        CandidatesKey {
            namespace: spec.key.namespace.clone(),
            action: spec.action.requirements(),
            selector: spec.selector.clone(),
        }
    }
}

impl Candidates {
    pub(crate) fn of<'a>(workers: impl Iterator<Item = &'a Worker>, spec: &Spec) -> Candidates {
        let mut eligible: Vec<&Worker> = workers.filter(|worker| worker.serves(spec)).collect();
        eligible.sort_by_key(|worker| worker.id);
        Candidates {
            executors: Executors::among(&eligible),
            oldest: eligible
                .iter()
                .min_by_key(|worker| worker.since)
                .map(|worker| worker.id),
            members: eligible
                .iter()
                .map(|worker| Member {
                    id: worker.id,
                    name_hash: stable_hash(&[worker.name.as_bytes()]),
                })
                .collect(),
        }
    }

    pub(crate) fn contains(&self, id: WorkerId) -> bool {
        self.members
            .binary_search_by_key(&id, |member| member.id)
            .is_ok()
    }

    /// `oldest` and `hash` name one worker and wait for it; the others take any that `fits`.
    pub(crate) fn choose(
        &self,
        shard: ShardToPlace<'_>,
        load: impl Fn(WorkerId) -> usize,
        fits: impl Fn(WorkerId) -> bool,
    ) -> Option<WorkerId> {
        if let Some(Routing { route, key }) = shard.job.spec().action.routing(shard.job.id()) {
            let turn = shard.job.id().0 + shard.turn + u64::from(shard.index);
            return self.executors.choose(route, key, turn, fits);
        }
        // Job ids are consecutive, so starting each job one worker further on is even across jobs too.
        let turn =
            shard.job.id().0 + u64::from(shard.index) + shard.timer.map_or(0, |(turn, _)| turn);
        let (before, from) = self
            .members
            .split_at(turn.checked_rem(self.members.len() as u64)? as usize);
        let mut in_turn = from
            .iter()
            .chain(before)
            .map(|member| member.id)
            .filter(|id| fits(*id));
        match shard.job.spec().placement {
            Placement::Spread | Placement::Every => in_turn.next(),
            Placement::LeastBusy => in_turn.min_by_key(|id| load(*id)),
            Placement::Oldest => self.oldest.filter(|id| fits(*id)),
            Placement::Hash => {
                // The highest score wins, so a worker that comes or goes moves only its own share.
                let key = shard.timer.map_or("", |(_, key)| key);
                let subject = stable_hash(&[
                    &shard.job.spec().hash().to_le_bytes(),
                    &shard.index.to_le_bytes(),
                    key.as_bytes(),
                ]);
                let score = |member: &&Member| {
                    stable_hash(&[&subject.to_le_bytes(), &member.name_hash.to_le_bytes()])
                };
                self.members
                    .iter()
                    .max_by_key(score)
                    .map(|member| member.id)
                    .filter(|id| fits(*id))
            }
        }
    }
}

/// Each shard's parameter, and the worker that it would go to now.
pub fn preview(state: &State, job: &Job) -> Vec<(Option<Name>, Option<Name>)> {
    let spec = job.spec();
    if spec.placement == Placement::Every {
        let each = |worker: &Worker| {
            (
                Some(worker.name.clone()),
                worker.serves(spec).then(|| worker.name.clone()),
            )
        };
        return state.expected_workers(spec).map(each).collect();
    }
    let candidates = Candidates::of(state.workers(), spec);
    let mut placed = BTreeMap::<WorkerId, usize>::new();
    let mut place = |shard| {
        let load = |id| {
            state.worker(id).map_or(0, |worker| worker.claims.len()) + placed.get(&id).unwrap_or(&0)
        };
        let id = candidates.choose(
            ShardToPlace {
                job,
                index: shard,
                turn: job.live_runs().last_number() + 1,
                timer: None,
            },
            load,
            |_| true,
        )?;
        *placed.entry(id).or_default() += 1;
        Some(state.worker(id)?.name.clone())
    };
    (0..spec.shards.count())
        .map(|shard| (spec.shards.param(shard).cloned(), place(shard)))
        .collect()
}
