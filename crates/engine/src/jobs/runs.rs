//! All of a job's runs as one list, wherever each is kept: live, parked, or in history.
//!
//! Each of those places knows a bound on its numbers and due times without reading the store. So a
//! list reads a place only once it has got that far, and the newest runs mostly cost no read at all.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;

use itertools::Itertools;
use quorate_model::{Attempt, Phase, Run, RunId, RunState, Shard, Span, Ticket, Time, limits};

use super::job::Job;
use crate::history::blocks::Blocks;
use crate::history::singles::SingleRuns;
use crate::runs::shard::waiting;
use crate::store::{Order, Store};

/// Runs are numbered as they are committed, and none is due much after that. This allows for clocks
/// that were put back.
const CLOCK_SLACK: Span = Span::hours(1);
/// After this many runs in a row that a search has no use for, a new seek is cheaper than reading on.
const SKIPS_BEFORE_SEEK: usize = 100;

/// A job's runs.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    job: &'a Job,
    store: &'a Store,
}

/// Which runs a list has. Both times are inclusive, and a skipped range counts if any of it is between.
#[derive(Clone, Debug)]
pub struct RunFilter {
    /// Empty for all.
    pub states: Vec<RunState>,
    pub since: Time,
    pub until: Time,
}

type RunIter<'a> = Box<dyn Iterator<Item = Cow<'a, Run>> + 'a>;

/// One place's runs in the order of a list, highest rank first.
struct Source<'a> {
    /// No run of it ranks higher.
    bound: Rank,
    runs: Peekable<RunIter<'a>>,
}

type Rank = (i64, u64);

impl RunFilter {
    pub const ALL: RunFilter = RunFilter::between(Time::MIN, Time::MAX);

    pub const fn between(since: Time, until: Time) -> RunFilter {
        let states = Vec::new();
        RunFilter {
            states,
            since,
            until,
        }
    }

    pub fn admits(&self, run: &Run) -> bool {
        run.through() >= self.since && run.due <= self.until && self.admits_any(&[run.state()])
    }

    fn admits_any(&self, states: &[RunState]) -> bool {
        self.states.is_empty() || states.iter().any(|state| self.states.contains(state))
    }
}

impl<'a> Runs<'a> {
    pub(crate) fn new(job: &'a Job, store: &'a Store) -> Runs<'a> {
        Runs { job, store }
    }

    /// The run with that number, or the skipped range that it was merged into.
    pub fn get(self, number: u64) -> Option<Cow<'a, Run>> {
        let Runs { job, store } = self;
        let parked = || job.timers.parked().get(store, number).map(Cow::Owned);
        let live = job.live.get(number).map(Cow::Borrowed);
        live.or_else(parked)
            .or_else(|| job.history.run(store, number))
    }

    /// Finished or not, newest first.
    pub fn all(self) -> impl Iterator<Item = Cow<'a, Run>> {
        self.before(u64::MAX, RunFilter::ALL)
    }

    /// The runs with lower numbers, newest first.
    pub fn before(self, number: u64, filter: RunFilter) -> impl Iterator<Item = Cow<'a, Run>> {
        (self.candidates(number, filter.clone())).filter(move |run| filter.admits(run))
    }

    /// As `before`, with the runs that it reads and passes over, so that a caller can stop sooner.
    pub fn candidates(self, number: u64, filter: RunFilter) -> impl Iterator<Item = Cow<'a, Run>> {
        let (Runs { job, store }, RunFilter { since, until, .. }) = (self, &filter);
        let (since, until) = (*since, *until);
        let unpacked = job.history.unpacked().iter().rev().map(|run| &**run);
        let unpacked = unpacked.skip_while(move |run| run.number >= number);
        let mut sources = vec![
            Source::in_memory(job.live.before(number)),
            Source::in_memory(unpacked),
        ];
        sources.extend(self.packed(&filter).map(|blocks| {
            Source::stored((0, blocks.highest_number()), move || {
                let runs = blocks.before(store, number.min(blocks.number_after(store, until)));
                runs.take_while(move |run| run.through() >= since)
            })
        }));
        sources.extend(self.singles(&filter).map(|singles| {
            Source::stored((0, singles.highest_number()), move || {
                let may_be_due =
                    move |run: &Run| run.committed.max(run.through()) + CLOCK_SLACK >= since;
                singles.before(store, number).take_while(may_be_due)
            })
        }));
        merge(sources, |run| (0, run.number))
    }

    /// In the order of their due times, and then of their numbers. An ascending list leaves out a
    /// skipped range that began before `since`.
    pub fn by_due(self, filter: RunFilter, order: Order) -> impl Iterator<Item = Cow<'a, Run>> {
        let (store, since, until) = (self.store, filter.since, filter.until);
        let (start, rank): (Time, fn(&Run) -> Rank) = match order {
            Order::Descending => (until, |run| (run.due.0, run.number)),
            Order::Ascending => (since, |run| (!run.due.0, !run.number)),
        };
        let bound = |latest: Time| match order {
            Order::Descending => (latest.0, u64::MAX),
            Order::Ascending => Source::UNBOUNDED,
        };
        let within = move |run: &Run| run.through() >= since && run.due <= until;

        let mut in_memory = Vec::from_iter(self.in_memory().filter(|run| within(run)));
        in_memory.sort_by_key(|run| std::cmp::Reverse(rank(run)));
        let mut sources = vec![Source::in_memory(in_memory.into_iter())];
        sources.extend(self.packed(&filter).map(|blocks| {
            let runs = move || blocks.by_due(store, start, order).take_while(within);
            Source::stored(bound(blocks.latest_due()), runs)
        }));
        sources.extend(self.singles(&filter).map(|singles| {
            let runs = move || singles.by_due(store, start, order).take_while(within);
            Source::stored(bound(singles.latest_due()), runs)
        }));
        merge(sources, rank).filter(move |run| filter.admits(run))
    }

    /// A time that no run of that list is due after, found without reading the store. It is `None`
    /// only if the list is empty.
    pub fn latest_due(self, filter: &RunFilter) -> Option<Time> {
        let in_memory = self.in_memory().filter(|run| filter.admits(run));
        let packed = self.packed(filter).map(Blocks::latest_due);
        let stored = self
            .singles(filter)
            .map(SingleRuns::latest_due)
            .chain(packed);
        let latest = in_memory.map(|run| run.due).chain(stored).max();
        latest.map(|due| due.min(filter.until))
    }

    /// The newest run of each of these due times that has started or still may.
    pub fn for_times(self, times: &BTreeSet<Time>) -> BTreeMap<Time, Cow<'a, Run>> {
        let mut found = BTreeMap::new();
        let mut resume = times.last().copied();
        while let Some((&first, until)) = times.first().zip(resume.take()) {
            let mut skips = 0;
            for run in self.by_due(RunFilter::between(first, until), Order::Descending) {
                if times.contains(&run.due) {
                    skips = 0;
                    if run.round(self.job.id()).origin.is_none()
                        && (run.has_started() || run.verdict().is_none())
                    {
                        found.entry(run.due).or_insert(run);
                    }
                } else if skips == SKIPS_BEFORE_SEEK {
                    resume = times.range(..run.due).next_back().copied();
                    break;
                } else {
                    skips += 1;
                }
            }
        }
        found
    }

    /// One shard, wherever it is kept.
    pub fn shard(self, run: &Run, index: u32) -> Option<Shard> {
        if let Some(shard) = run.shard(index) {
            return Some(shard.clone());
        }
        let (fan_out, details) = (run.fan_out.as_ref()?, &self.job.history.details);
        match index < fan_out.admitted {
            true => details.shard(self.store, run.number, index),
            false => (self.unadmitted(run, index).next()).map(|(_, shard)| shard),
        }
    }

    /// The run's shards from that index on, in order. With `unsuccessful`, those that have succeeded or
    /// not had their turn may be left out, and are not read.
    pub fn shards<'b>(
        self,
        run: &'b Run,
        from: u32,
        unsuccessful: bool,
    ) -> impl Iterator<Item = (u32, Shard)> + 'b
    where
        'a: 'b,
    {
        let (details, number) = (&self.job.history.details, run.number);
        let held = run
            .indexed_shards()
            .skip_while(move |(index, _)| *index < from);
        let mut sources: Vec<Box<dyn Iterator<Item = (u32, Shard)> + 'b>> =
            vec![Box::new(held.map(|(index, shard)| (index, shard.clone())))];
        if run.fan_out.is_some() {
            sources.push(Box::new(details.shards(self.store, number, false, from)));
            if !unsuccessful {
                sources.push(Box::new(details.shards(self.store, number, true, from)));
                sources.push(Box::new(self.unadmitted(run, from)));
            }
        }
        sources.into_iter().kmerge_by(|a, b| a.0 < b.0)
    }

    fn unadmitted(self, run: &Run, from: u32) -> impl Iterator<Item = (u32, Shard)> + use<'a> {
        let (admitted, total, stopped) = (run.fan_out.as_ref()).map_or((0, 0, None), |each| {
            (each.admitted, each.total, each.stopped)
        });
        let (from, phase) = (
            from.max(admitted),
            stopped.map_or(waiting(None, run.opens), Phase::Finished),
        );
        let params = (self.job.history.details).params(self.store, run.number, from);
        (from..total).zip(params).map(move |(index, param)| {
            let shard = Shard {
                param: Some(param),
                pinned: None,
                phase,
                attempts: Vec::new(),
                rerun_after: None,
            };
            (index, shard)
        })
    }

    /// Puts the ends of their attempts' output into shards of that run, the latest attempts first, up
    /// to a bound on their size.
    pub fn add_output(self, number: u64, shards: &mut [(u32, Shard)]) {
        let most_attempts = shards.iter().map(|(_, shard)| shard.attempts.len()).max();
        let mut room = limits::RUN_OUTPUT_BYTES;
        for back in 1..=most_attempts.unwrap_or(0) {
            for (index, shard) in shards.iter_mut() {
                let Some(place) = shard.attempts.len().checked_sub(back) else {
                    continue;
                };
                let attempt = &mut shard.attempts[place];
                let Some(tail) = self.stored_tail((number, *index, place), attempt) else {
                    continue;
                };
                let Some(left) = room.checked_sub(tail.len()) else {
                    return;
                };
                room = left;
                set_tail(attempt, tail);
            }
        }
    }

    /// One attempt with the end of its output in it. Both indexes count from zero.
    pub fn attempt(self, run: &Run, shard: usize, index: usize) -> Option<Attempt> {
        let shard = u32::try_from(shard).ok()?;
        let mut attempt = self.shard(run, shard)?.attempts.into_iter().nth(index)?;
        if let Some(tail) = self.stored_tail((run.number, shard, index), &attempt) {
            set_tail(&mut attempt, tail);
        }
        Some(attempt)
    }

    fn stored_tail(
        self,
        (number, shard, index): (u64, u32, usize),
        attempt: &Attempt,
    ) -> Option<Box<str>> {
        let job = self.job.id();
        let ticket = Ticket {
            run: RunId { job, number },
            shard,
            attempt: index as u32 + 1,
        };
        (self.job.history.output).get(self.store, ticket, attempt.outcome.as_ref()?)
    }

    fn in_memory(self) -> impl Iterator<Item = &'a Run> {
        let unpacked = self.job.history.unpacked().iter().map(|run| &**run);
        self.job.live.iter().chain(unpacked)
    }

    /// The blocks that may have runs of that list.
    fn packed(self, filter: &RunFilter) -> impl Iterator<Item = &'a Blocks> {
        self.job.history.blocks().filter(|blocks| {
            blocks.highest_number() > 0
                && blocks.latest_due() >= filter.since
                && filter.admits_any(blocks.series().states())
        })
    }

    /// The series that may have runs of that list.
    fn singles(self, filter: &RunFilter) -> impl Iterator<Item = &'a SingleRuns> {
        let all = self
            .job
            .history
            .singles()
            .iter()
            .chain([self.job.timers.parked()]);
        all.filter(|singles| {
            !singles.is_empty()
                && singles.latest_due() >= filter.since
                && filter.admits_any(singles.series().states())
        })
    }
}

fn set_tail(attempt: &mut Attempt, tail: Box<str>) {
    if let Some(outcome) = &mut attempt.outcome {
        outcome.tail = tail;
    }
}

impl<'a> Source<'a> {
    const UNBOUNDED: Rank = (i64::MAX, u64::MAX);

    fn in_memory(runs: impl Iterator<Item = &'a Run> + 'a) -> Source<'a> {
        let runs: RunIter<'a> = Box::new(runs.map(Cow::Borrowed));
        Source {
            bound: Source::UNBOUNDED,
            runs: runs.peekable(),
        }
    }

    fn stored<I: Iterator<Item = Run> + 'a>(
        bound: Rank,
        open: impl FnOnce() -> I + 'a,
    ) -> Source<'a> {
        let runs: RunIter<'a> = Box::new(std::iter::once_with(open).flatten().map(Cow::Owned));
        Source {
            bound,
            runs: runs.peekable(),
        }
    }
}

/// Highest rank first. A source is read only once its bound is the highest.
fn merge<'a>(
    mut sources: Vec<Source<'a>>,
    rank: fn(&Run) -> Rank,
) -> impl Iterator<Item = Cow<'a, Run>> {
    std::iter::from_fn(move || {
        loop {
            let highest = (0..sources.len()).max_by_key(|index| sources[*index].bound)?;
            let source = &mut sources[highest];
            match source.runs.peek().map(|run| rank(run)) {
                Some(next) if next >= source.bound => return source.runs.next(),
                Some(next) => source.bound = next,
                None => drop(sources.swap_remove(highest)),
            }
        }
    })
}
