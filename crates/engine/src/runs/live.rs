//! The unfinished runs of one job, in the order in which they open, and indexed by number.

use quorate_model::{
    Cause, Name, Phase, Placement, Run, Shard, Spec, Ticket, Time, WorkerId, limits,
};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::shard::waiting;
use crate::context::ApplyContext;
use crate::definition::Definition;

/// Most jobs have at most one unfinished run and a few have thousands, so these are sorted vectors:
/// a tree would cost every job a node, and settling reads all the runs in order anyway.
///
/// A run's `number` and `opens` must not change while it is here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveRuns {
    last_number: u64,
    /// How many shards the last run had, which with `placement = "every"` the spec does not say.
    last_shard_count: usize,
    /// Sorted by `opens` and then by number. Snapshots hold them as records of their own.
    #[serde(skip)]
    runs: Vec<Run>,
    /// Each run's number and `opens`, sorted by number.
    #[serde(skip)]
    index: SmallVec<[(u64, Time); 1]>,
}

impl LiveRuns {
    pub(crate) fn new() -> LiveRuns {
        LiveRuns {
            last_number: 0,
            last_shard_count: 1,
            runs: Vec::new(),
            index: SmallVec::new(),
        }
    }

    /// The number of the job's newest run, finished or not.
    pub fn last_number(&self) -> u64 {
        self.last_number
    }

    /// The lowest number of an unfinished run, or the highest possible if there is none.
    pub(crate) fn first_number(&self) -> u64 {
        self.index.first().map_or(u64::MAX, |(number, _)| *number)
    }

    pub fn len(&self) -> usize {
        self.runs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// In the order in which they open.
    pub fn iter(&self) -> std::slice::Iter<'_, Run> {
        self.runs.iter()
    }

    pub fn as_slice(&self) -> &[Run] {
        &self.runs
    }

    pub(crate) fn iter_mut(&mut self) -> std::slice::IterMut<'_, Run> {
        self.runs.iter_mut()
    }

    pub(crate) fn opening_after(&self, time: Time) -> impl Iterator<Item = &Run> {
        self.runs[self.runs.partition_point(|run| run.opens <= time)..].iter()
    }

    /// The runs with lower numbers, newest first.
    pub(crate) fn before(&self, number: u64) -> impl Iterator<Item = &Run> {
        let (Ok(end) | Err(end)) = self.index_position(number);
        (self.index[..end].iter().rev()).filter_map(|(number, _)| self.get(*number))
    }

    pub fn has_ready_shard(&self) -> bool {
        let mut shards = self.iter().flat_map(|run| &run.shards);
        shards.any(|shard| matches!(shard.phase, Phase::Waiting { ready: true, .. }))
    }

    /// Lets no shard start until the policies are next applied.
    pub(crate) fn hold_back(&mut self) {
        for shard in self.iter_mut().flat_map(|run| &mut run.shards) {
            if let Phase::Waiting { ready, .. } = &mut shard.phase {
                *ready = false;
            }
        }
    }

    pub fn get(&self, number: u64) -> Option<&Run> {
        self.runs.get(self.position(number)?)
    }

    pub(crate) fn get_mut(&mut self, number: u64) -> Option<&mut Run> {
        let position = self.position(number)?;
        self.runs.get_mut(position)
    }

    pub(crate) fn shard_mut(&mut self, ticket: Ticket) -> Option<&mut Shard> {
        self.get_mut(ticket.run.number)?.shard_mut(ticket.shard)
    }

    /// The shard, if this attempt of it is the one that is running.
    pub(crate) fn running_shard(&mut self, ticket: Ticket) -> Option<&mut Shard> {
        self.shard_mut(ticket).filter(|shard| {
            matches!(shard.phase, Phase::Running { .. })
                && shard.attempts.len() == ticket.attempt as usize
        })
    }

    fn position(&self, number: u64) -> Option<usize> {
        let (_, opens) = self.index[self.index_position(number).ok()?];
        self.search(opens, number).ok()
    }

    fn index_position(&self, number: u64) -> Result<usize, usize> {
        self.index.binary_search_by_key(&number, |entry| entry.0)
    }

    fn search(&self, opens: Time, number: u64) -> Result<usize, usize> {
        let order = |run: &Run| (run.opens, run.number);
        self.runs.binary_search_by_key(&(opens, number), order)
    }

    pub(crate) fn insert(&mut self, run: Run) {
        let (Ok(position) | Err(position)) = self.index_position(run.number);
        self.index.insert(position, (run.number, run.opens));
        // A vector's first growth would make room for four runs.
        if self.runs.capacity() == 0 {
            self.runs.reserve_exact(1);
        }
        let (Ok(position) | Err(position)) = self.search(run.opens, run.number);
        self.runs.insert(position, run);
    }

    pub(crate) fn remove(&mut self, number: u64) -> Option<Run> {
        let (_, opens) = self.index.remove(self.index_position(number).ok()?);
        Some(self.runs.remove(self.search(opens, number).ok()?))
    }

    /// Removes the runs that match, and gives them in the order in which they open.
    pub(crate) fn extract(&mut self, matches: impl Fn(&Run) -> bool) -> SmallVec<[Run; 1]> {
        let taken: SmallVec<[Run; 1]> = self.runs.extract_if(.., |run| matches(run)).collect();
        if !taken.is_empty() {
            let mut numbers: SmallVec<[u64; 1]> = taken.iter().map(|run| run.number).collect();
            numbers.sort_unstable();
            let mut numbers = numbers.into_iter().peekable();
            self.index
                .retain(|(number, _)| numbers.next_if_eq(number).is_none());
        }
        taken
    }

    pub(crate) fn index_is_sound(&self) -> bool {
        let found = |(position, run): (usize, &Run)| self.position(run.number) == Some(position);
        self.index.len() == self.runs.len() && self.iter().enumerate().all(found)
    }

    /// How many unfinished runs the job may have, apart from its timers'.
    pub(crate) fn capacity(&self, spec: &Spec) -> usize {
        self.within_shard_limit(spec, limits::WAITING_RUNS)
    }

    /// That many runs, or fewer if they would have too many shards in all.
    pub(crate) fn within_shard_limit(&self, spec: &Spec, runs: usize) -> usize {
        let shards = match spec.placement {
            Placement::Every => self.last_shard_count,
            _ => spec.shards.count() as usize,
        };
        (limits::WAITING_SHARDS / shards.max(1)).min(runs)
    }

    pub(crate) fn is_full(&self, spec: &Spec) -> bool {
        let capacity = self.capacity(spec);
        // The length rules out most jobs before the timers' runs are told from the others.
        self.len() >= capacity
            && self.iter().filter(|run| run.timer().is_none()).count() >= capacity
    }

    /// Numbers a run whose shards all wait for a worker. The caller inserts it.
    pub(crate) fn new_run(
        &mut self,
        definition: &Definition,
        due: Time,
        cause: Cause,
        opens: Time,
        context: &ApplyContext,
    ) -> Run {
        let spec = definition.spec();
        let shard = |param: Option<&Name>, pinned: Option<WorkerId>| Shard {
            param: param.cloned(),
            pinned,
            phase: waiting(pinned, opens),
            attempts: Vec::new(),
            rerun_after: None,
        };
        let mut shards: SmallVec<[Shard; 1]> = match spec.placement {
            Placement::Every => (context.workers.expected_for(spec))
                .map(|worker| shard(Some(&worker.name), Some(worker.id)))
                .collect(),
            _ => (0..spec.shards.count())
                .map(|index| shard(spec.shards.param(index), None))
                .collect(),
        };
        if shards.is_empty() {
            // No worker is known yet, so the run waits for the first like any other.
            shards = smallvec![shard(None, None)];
        }
        self.last_shard_count = shards.len();
        Run {
            cause,
            opens,
            shards,
            ..self.new_empty_run(definition, due, context.now)
        }
    }

    /// Numbers a scheduled run that has no shards.
    pub(crate) fn new_empty_run(&mut self, definition: &Definition, due: Time, now: Time) -> Run {
        self.last_number += 1;
        Run {
            revision: definition.revision(),
            ..Run::bare(self.last_number, due, now)
        }
    }

    /// No runs, but numbers that go on from these.
    pub(crate) fn emptied(&self) -> LiveRuns {
        LiveRuns {
            last_number: self.last_number,
            ..LiveRuns::new()
        }
    }

    /// The run that was numbered after `last` has taken an earlier run's number instead.
    pub(crate) fn take_back_number(&mut self, last: u64) {
        self.last_number = last;
    }

    /// Makes every later run's number higher than `floor`.
    pub(crate) fn raise_numbers(&mut self, floor: u64) {
        self.last_number = self.last_number.max(floor);
    }
}

impl<'a> IntoIterator for &'a LiveRuns {
    type Item = &'a Run;
    type IntoIter = std::slice::Iter<'a, Run>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_found_by_number_whatever_order_they_open_in() {
        let mut live = LiveRuns::new();
        for (number, opens) in [(3, 10), (1, 30), (4, 10), (2, 20), (5, 0)] {
            live.insert(Run::bare(number, Time(opens), Time(0)));
        }
        let numbers = |live: &LiveRuns| Vec::from_iter(live.iter().map(|run| run.number));
        assert_eq!(numbers(&live), [5, 3, 4, 2, 1]);
        assert_eq!(live.get(2).map(|run| run.opens), Some(Time(20)));

        assert_eq!(live.extract(|run| run.number % 4 == 1).len(), 2);
        assert_eq!(live.remove(3).map(|run| run.number), Some(3));
        assert_eq!(numbers(&live), [4, 2]);
        assert!(live.get(1).is_none() && live.remove(3).is_none());
        assert!(live.index_is_sound());
    }
}
