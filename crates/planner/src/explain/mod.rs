//! Answers "why did this job not run at that time?", and warns of jobs that will not run.
//!
//! An answer is a pure function of the state and the question. A run or a skipped stretch speaks for
//! itself. Where there is neither, the time is judged by the job's definition as it was then. What
//! history no longer holds is never guessed.

mod absence;
mod moment;
mod past;
mod record;
mod warnings;

#[cfg(test)]
mod tests;

use jiff::tz::TimeZone;
pub use moment::{instant, moment};
use past::Then;
use quorate_api::wire::WhyCode;
use quorate_engine::{Job, State};
use quorate_model::{Cause, Name, Run, RunId, Time};
pub use warnings::{no_worker, warnings};

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub state: &'a State,
    pub job: &'a Job,
    pub at: Time,
    pub now: Time,
    /// Whether the node that holds `state` has a quorum now.
    pub quorum: bool,
}

#[derive(Clone, Debug)]
pub struct Finding<'a> {
    pub code: WhyCode,
    /// For a person, with times in the job's zone.
    pub answer: String,
    /// The job's zone and revision at that time.
    pub timezone: Name,
    pub revision: Option<u64>,
    /// When it was to start, if it is a due time.
    pub planned: Option<Time>,
    pub run: Option<&'a Run>,
    pub by: Option<Name>,
    pub blocked_by: Option<RunId>,
    pub parents: Vec<Name>,
    pub previous: Option<Time>,
    pub next: Option<Time>,
    /// Its end is `None` while it lasts.
    pub outage: Option<(Time, Option<Time>)>,
}

/// A question, with the job as it was at the time.
struct Inquiry<'a> {
    state: &'a State,
    job: &'a Job,
    at: Time,
    now: Time,
    quorum: bool,
    then: Then<'a>,
    zone: TimeZone,
}

pub fn explain(question: Question<'_>) -> Finding<'_> {
    let Question {
        state,
        job,
        at,
        now,
        quorum,
    } = question;
    let then = Then::of(job, at);
    let zone = quorate_schedule::zone(&then.spec.timing.timezone).unwrap_or(TimeZone::UTC);
    let inquiry = Inquiry {
        state,
        job,
        at,
        now,
        quorum,
        then,
        zone,
    };

    let records: Vec<&Run> = job
        .runs_before(u64::MAX)
        .filter(|run| (run.due..=run.through()).contains(&at))
        .collect();
    let record = |wanted: fn(&Run) -> bool| records.iter().copied().find(|run| wanted(run));
    let own = record(came_by_itself);
    let finding = match own {
        Some(run) if run.due == at => inquiry.judge(run),
        skipped_range => inquiry.account_for(skipped_range),
    };
    if !own.is_some_and(Run::has_started)
        && let Some(run) = record(|run| matches!(run.cause, Cause::Backfill { .. }))
        && let Cause::Backfill { by } = &run.cause
    {
        let later = inquiry.judge(run);
        let answer = format!(
            "{by} backfilled it. {} At the time: {}",
            later.answer, finding.answer
        );
        return Finding { answer, ..later };
    }
    // A timer or a trigger that shares the instant of a due time says nothing about that due time.
    match (finding.code, records.first()) {
        (WhyCode::NotScheduled | WhyCode::NotCreated, Some(run)) if !came_by_itself(run) => {
            inquiry.judge(run)
        }
        _ => finding,
    }
}

/// The time to ask about when none is given: the job's latest due time.
pub fn latest_due(state: &State, job: &Job, now: Time) -> Time {
    let by_schedule =
        quorate_schedule::Schedule::new(&job.spec().timing, state.calendar_of(job.spec())).ok();
    let by_history = || {
        job.runs_before(u64::MAX)
            .map(Run::through)
            .find(|due| *due <= now)
    };
    by_schedule
        .and_then(|schedule| schedule.previous(now))
        .or_else(by_history)
        .unwrap_or(now)
}

fn came_by_itself(run: &Run) -> bool {
    matches!(run.cause, Cause::Schedule | Cause::After)
}

impl<'a> Inquiry<'a> {
    fn finding(&self, code: WhyCode, answer: String) -> Finding<'a> {
        Finding {
            code,
            answer,
            timezone: self.then.spec.timing.timezone.clone(),
            revision: self.then.revision,
            planned: None,
            run: None,
            by: None,
            blocked_by: None,
            parents: Vec::new(),
            previous: None,
            next: None,
            outage: None,
        }
    }

    /// A time as a person in the job's zone reads it.
    fn local(&self, time: Time) -> String {
        let format = if time.0 % 1000 == 0 {
            "%Y-%m-%d %H:%M:%S%:z"
        } else {
            "%Y-%m-%d %H:%M:%S%.3f%:z"
        };
        time.timestamp()
            .to_zoned_datetime(self.zone.clone())
            .strftime(format)
            .to_string()
    }

    fn not_due_yet(&self, planned: Time) -> Finding<'a> {
        let answer = format!(
            "It is not due yet: it starts at {}, in {}.",
            self.local(planned),
            planned - self.now
        );
        self.finding(WhyCode::NotDueYet, answer)
    }

    /// The cluster has not got to a due time, and this node sees no quorum.
    fn still_no_quorum(&self) -> Finding<'a> {
        let since = self.state.now();
        let answer = format!(
            "This node has had no quorum since {}, and nothing fires without one.",
            self.local(since)
        );
        Finding {
            outage: Some((since, None)),
            ..self.finding(WhyCode::NoQuorum, answer)
        }
    }

    fn paused(&self, at: Time) -> Option<Finding<'a>> {
        let (answer, by) = match past::pause_at(self.job, at)? {
            Some(mark) => (
                format!(
                    "The job was paused, by {} at {}.",
                    mark.by,
                    self.local(mark.at)
                ),
                Some(mark.by),
            ),
            None => (
                "The job was paused. History no longer says by whom.".into(),
                None,
            ),
        };
        Some(Finding {
            by,
            ..self.finding(WhyCode::Paused, answer)
        })
    }
}
