//! How a job stands in a round, read from its runs, and whether it may yet get one.

use std::borrow::Cow;
use std::collections::BTreeSet;

use quorate_model::{JobId, Round, Run, Span, Time};

use super::waiting::Standing;
use crate::cursor::CursorPosition;
use crate::jobs::job::Job;
use crate::jobs::runs::RunFilter;
use crate::state::State;
use crate::store::Order;

/// How many runs of one due time are read in search of a round's. Only timers make more than a few.
const SEARCHED: usize = 2000;

impl State {
    /// The job's newest run of that round, or else the skipped range that covers it.
    pub fn run_of_round<'a>(&'a self, job: &'a Job, round: Round) -> Option<Cow<'a, Run>> {
        let runs = self.runs(job);
        let is_own = |run: &Cow<Run>| run.round(job.id()).origin == round.origin;
        let began_it = (round.origin.filter(|origin| origin.run.job == job.id()))
            .and_then(|origin| runs.get(origin.run.number));
        began_it.filter(is_own).or_else(|| {
            let at_that_time = RunFilter::between(round.due, round.due);
            let found = runs.by_due(at_that_time, Order::Descending);
            let mut own = found.take(SEARCHED).filter(is_own);
            let newest = own.next()?;
            // A range may be recorded after a run of its first time.
            match newest.skipped_range.is_some() && newest.due == round.due {
                true => own.find(|run| run.skipped_range.is_none()).or(Some(newest)),
                false => Some(newest),
            }
        })
    }

    /// Whether the job may have had a run of that round, though none can be found.
    pub(super) fn may_hide_run(&self, job: &Job, round: Round) -> bool {
        let at_that_time = RunFilter::between(round.due, round.due);
        let mut runs = self.runs(job).by_due(at_that_time, Order::Descending);
        self.run_of_round(job, round).is_none()
            && (job.history.incomplete_through() >= Some(round.due) || runs.nth(SEARCHED).is_some())
    }

    /// The jobs that it comes after, in the order of `after`.
    pub fn parents_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Job> {
        let spec = job.spec();
        (spec.parents().iter()).filter_map(|name| self.job_named(&spec.key.sibling(name)))
    }

    /// `known` is the number of a run that the job is known to have had for the round. A timer's round
    /// is searched for only if that is asked.
    pub(super) fn standing(
        &self,
        job: JobId,
        round: Round,
        known: Option<u64>,
        search_timers: bool,
    ) -> Standing {
        let Some(job) = self.job(job) else {
            return Standing::Absent;
        };
        if job.awaits(round) {
            return Standing::Awaited;
        }
        let may_search = !round.is_timers() || (search_timers && known.is_none());
        let found = may_search.then(|| self.run_of_round(job, round)).flatten();
        match found.or_else(|| self.runs(job).get(known?)) {
            // A range's record begins at an earlier number than the one by which it is found.
            Some(run) => Standing::Run(run.last_number(), run.state()),
            None => Standing::Unknown,
        }
    }

    /// Whether something under way may still give the job a run of that round. It may say so wrongly,
    /// but only for as long as that something lasts.
    pub(super) fn may_get_run(&self, job: JobId, round: Round) -> bool {
        let (mut seen, mut next) = (BTreeSet::from([job]), Vec::from_iter(self.job(job)));
        while let Some(job) = next.pop() {
            if job.may_lead_to(round) {
                return true;
            }
            next.extend(
                self.parents_of(job)
                    .filter(|parent| seen.insert(parent.id())),
            );
        }
        (self.context.notices.iter()).any(|notice| seen.contains(&notice.parent))
    }
}

impl Job {
    /// Whether it has that round in line, and no run for it yet.
    pub fn awaits(&self, round: Round) -> bool {
        (round.origin.is_none() && self.backfill.contains_key(&round.due))
            || self.rounds().is_some_and(|all| all.get(round).is_some())
    }

    fn may_lead_to(&self, round: Round) -> bool {
        if self.awaits(round) || self.rounds().is_some_and(|all| all.has_unpaired(round)) {
            return true;
        }
        if round.origin.is_some() {
            return self.live.iter().any(|run| run.round(self.id()) == round);
        }
        let owes_from = match self.cursor.position() {
            CursorPosition::Next(due) => due,
            CursorPosition::PlanFrom(after) | CursorPosition::Broken { from: after, .. } => {
                after + Span(1)
            }
            CursorPosition::Idle | CursorPosition::AfterRun => Time::MAX,
        };
        owes_from <= round.due || self.backfill.range(..=round.due).next().is_some()
    }
}
