//! Finds a page of the runs of many jobs, latest due time first, with a bounded number of reads.
//!
//! Runs are stored by job. Each job knows a bound on its latest run without a read, so the jobs are
//! read in the order of their bounds, and those that can have no run in the page are not read.
//!
//! Deep in the list the bounds say little, and every job may have to be read before any run is known
//! to come next. A search that runs out of reads then gives an empty page. Its cursor holds the best
//! runs so far, and later calls go through the jobs by id, which unlike a bound cannot change.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use quorate_engine::{Job, Order, RunFilter, State};
use quorate_model::{JobId, Run, RunId, Span, Time};
use serde::{Deserialize, Serialize};

/// A cursor holds at most this many runs, to keep its URL short enough for proxies.
const CARRIED_RUNS: usize = 100;

/// A run's place in the list.
pub(super) type Place = (Time, RunId);

pub(super) type Found<'a> = (Place, &'a Job, Cow<'a, Run>);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Cursor(
    /// The place of the last run that was listed.
    Option<Place>,
    Option<Unfinished>,
);

#[derive(Clone, Serialize, Deserialize)]
struct Unfinished {
    /// The first job that is still to be read.
    job: JobId,
    /// The job and number of each of the best runs so far.
    best: Vec<(JobId, u64)>,
    floor: Option<Place>,
}

pub(super) struct Search<'a> {
    state: &'a State,
    filter: RunFilter,
    before: Option<Place>,
    /// Runs that come after this place were cut from a cursor, so the page must end here.
    floor: Option<Place>,
    /// One more than a page, which tells whether there is another.
    count: usize,
    reads_left: usize,
    latest: BTreeMap<Reverse<Place>, (&'a Job, Cow<'a, Run>)>,
}

impl Cursor {
    pub(super) fn after(place: Place) -> Cursor {
        Cursor(Some(place), None)
    }
}

impl<'a> Search<'a> {
    /// It opens no further job once it has read `reads` runs, or jobs that had none.
    pub(super) fn new(state: &'a State, filter: RunFilter, limit: usize, reads: usize) -> Self {
        Search {
            state,
            filter,
            before: None,
            floor: None,
            count: limit + 1,
            reads_left: reads,
            latest: BTreeMap::new(),
        }
    }

    /// The next runs of these jobs, and where to go on unless they are the last.
    pub(super) fn page(
        mut self,
        jobs: &[&'a Job],
        Cursor(before, unfinished): Cursor,
    ) -> (Vec<Found<'a>>, Option<Cursor>) {
        self.before = before;
        let bounded = jobs.iter().filter_map(|job| Some((self.bound(job)?, *job)));
        let mut queue = Vec::from_iter(bounded);
        match &unfinished {
            None => queue.sort_unstable_by_key(|(bound, _)| Reverse(*bound)),
            Some(Unfinished {
                job: first,
                best,
                floor,
            }) => {
                self.floor = *floor;
                queue.sort_unstable_by_key(|(_, job)| job.id());
                self.take_over(best, &queue);
                queue.retain(|(_, job)| job.id() >= *first);
            }
        }
        for (bound, job) in queue {
            if self.is_too_old(bound) {
                continue;
            }
            if self.reads_left == 0 {
                return match unfinished {
                    None => self.stop_above(bound),
                    Some(_) => self.carry_on_from(job.id()),
                };
            }
            self.read(job);
        }
        let has_more = self.latest.len() == self.count || self.floor.is_some();
        if self.latest.len() == self.count {
            self.latest.pop_last();
        }
        self.finish(has_more)
    }

    /// The job's runs that may be left. Those of a higher id come first within a due time.
    fn filter_for(&self, job: &Job) -> RunFilter {
        let until = match self.before {
            None => Time::MAX,
            Some((due, last)) if job.id() > last.job => due - Span(1),
            Some((due, _)) => due,
        };
        RunFilter {
            until: until.min(self.filter.until),
            ..self.filter.clone()
        }
    }

    /// No run that the job has left comes earlier in the list. It is `None` if there is no such run.
    fn bound(&self, job: &Job) -> Option<Place> {
        let due = self.state.runs(job).latest_due(&self.filter_for(job))?;
        let (job, number) = (job.id(), u64::MAX);
        Some((due, RunId { job, number }))
    }

    fn is_too_old(&self, place: Place) -> bool {
        let last = self.latest.last_key_value();
        Some(place) < self.floor
            || (self.latest.len() == self.count && last.is_some_and(|(last, _)| place < last.0))
    }

    fn read(&mut self, job: &'a Job) {
        self.reads_left -= 1;
        for run in (self.state.runs(job)).by_due(self.filter_for(job), Order::Descending) {
            if self.is_too_old((run.due, job.run_id(&run))) {
                break;
            }
            self.reads_left = self.reads_left.saturating_sub(1);
            self.offer(job, run);
        }
    }

    fn offer(&mut self, job: &'a Job, run: Cow<'a, Run>) {
        let place = (run.due, job.run_id(&run));
        if self.before.is_none_or(|before| place < before) && Some(place) >= self.floor {
            self.latest.insert(Reverse(place), (job, run));
        }
        if self.latest.len() > self.count {
            self.latest.pop_last();
        }
    }

    /// Takes up the runs in a cursor. Its caller could have written it, so only those of the listed
    /// jobs count, which `by_id` holds in order.
    fn take_over(&mut self, carried: &[(JobId, u64)], by_id: &[(Place, &'a Job)]) {
        for (id, number) in carried.iter().take(CARRIED_RUNS) {
            if let Ok(index) = by_id.binary_search_by_key(id, |(_, job)| job.id())
                && let job = by_id[index].1
                && let Some(run) = self.state.runs(job).get(*number)
                && self.filter.admits(&run)
            {
                self.offer(job, run);
            }
        }
    }

    /// No job that is still unread has a run above `bound`, so the runs above it are settled. If they
    /// are few, one pass over all the jobs settles more for its reads than many such searches would.
    fn stop_above(mut self, bound: Place) -> (Vec<Found<'a>>, Option<Cursor>) {
        let settled = self.latest.keys().take_while(|place| place.0 > bound);
        if 3 * settled.count() < self.count.min(CARRIED_RUNS) {
            return self.carry_on_from(JobId::default());
        }
        self.latest.retain(|place, _| place.0 > bound);
        self.finish(true)
    }

    fn carry_on_from(self, job: JobId) -> (Vec<Found<'a>>, Option<Cursor>) {
        let (most, places) = (self.count.min(CARRIED_RUNS), || {
            self.latest.keys().map(|place| place.0)
        });
        let unfinished = Unfinished {
            job,
            best: (places().take(most).map(|(_, run)| (run.job, run.number))).collect(),
            floor: places().nth(most - 1).or(self.floor),
        };
        (Vec::new(), Some(Cursor(self.before, Some(unfinished))))
    }

    fn finish(self, has_more: bool) -> (Vec<Found<'a>>, Option<Cursor>) {
        let last = self.latest.last_key_value().map(|(place, _)| place.0);
        let next = last.or(self.floor).filter(|_| has_more).map(Cursor::after);
        let found = self.latest.into_iter();
        let found = found.map(|(Reverse(place), (job, run))| (place, job, run));
        (found.collect(), next)
    }
}

#[cfg(test)]
mod tests {
    use simulation::World;

    use super::*;

    /// Every page of the list, with each cursor written out and read again.
    fn pages(state: &State, limit: usize, reads: usize) -> Vec<Vec<Place>> {
        let jobs = Vec::from_iter(state.jobs_in(None, None));
        let (mut pages, mut next) = (Vec::new(), Some(Cursor::default()));
        while let Some(cursor) = next {
            let cursor = serde_json::from_value(serde_json::json!(cursor)).unwrap();
            let page = Search::new(state, RunFilter::ALL, limit, reads).page(&jobs, cursor);
            pages.push(Vec::from_iter(page.0.iter().map(|(place, ..)| *place)));
            next = page.1;
        }
        pages
    }

    #[test]
    fn however_few_reads_a_page_gets_the_pages_list_every_run_once_and_in_order() {
        let mut world = World::at("09:00:00");
        for index in 0..12 {
            let jitter = if index % 2 == 0 {
                "; jitter = '1s'"
            } else {
                ""
            };
            let every = 2000 + 700 * (index % 5);
            world.put(
                &format!("j{index}"),
                &format!("every = '{every}ms'{jitter}"),
            );
        }
        world.wait("1m");
        let state = &world.state;
        let runs_of = |job| (state.runs(job).all()).map(move |run| (run.due, job.run_id(&run)));
        let mut all = Vec::from_iter(state.jobs_in(None, None).flat_map(runs_of));
        all.sort_by_key(|place| Reverse(*place));
        assert!(all.len() > 2 * CARRIED_RUNS);
        for (limit, reads) in [(1, 1), (7, 1), (7, 20), (150, 1), (150, 60), (1000, 5)] {
            let pages = pages(state, limit, reads);
            assert_eq!(pages.concat(), all, "{limit} a page, {reads} reads");
            assert!(pages.iter().all(|page| page.len() <= limit));
            assert!(
                pages.iter().any(Vec::is_empty),
                "{limit} a page, {reads} reads"
            );
        }
        assert_eq!(pages(state, 7, 1000), Vec::from_iter(all.chunks(7)));
    }
}
