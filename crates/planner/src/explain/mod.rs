//! Answers "why did this job not run at that time?", and warns of jobs that will not run.
//!
//! An answer is a pure function of the state and the question. A run or a skipped range records its
//! own reason. Where there is neither, the time is judged by the job's definition as it was then. What
//! history no longer holds is never guessed.

mod absence;
mod alerts;
mod inquiry;
mod moment;
mod parents;
mod past;
mod record;
mod warnings;
mod windows;

pub use inquiry::Finding;
use inquiry::Inquiry;
use jiff::tz::TimeZone;
pub use moment::{instant, moment};
use past::PastDefinition;
use quorate_api::wire::WhyCode;
use quorate_engine::{Job, Order, RunFilter, State};
use quorate_model::{Cause, Run, Time};
pub use warnings::{no_worker, warnings};

use crate::rounds::Graph;

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub state: &'a State,
    pub job: &'a Job,
    pub at: Time,
    pub now: Time,
    /// Whether the node that holds `state` has a quorum now.
    pub quorum: bool,
}

pub fn explain(question: Question<'_>) -> Finding {
    let Question {
        state,
        job,
        at,
        now,
        quorum,
    } = question;
    let past = PastDefinition::of(state, job, at);
    let zone = quorate_schedule::zone(&past.spec.timing.timezone).unwrap_or(TimeZone::UTC);
    let inquiry = Inquiry {
        state,
        job,
        at,
        now,
        quorum,
        past,
        zone,
    };

    let finding = inquiry
        .waiting_round()
        .unwrap_or_else(|| explain_time(&inquiry));
    inquiry.with_open_window(finding)
}

fn explain_time(inquiry: &Inquiry<'_>) -> Finding {
    let (state, job, at) = (inquiry.state, inquiry.job, inquiry.at);
    // Of the runs at that time, the newest of each kind. A million timers may share one instant.
    let (mut own, mut backfilled, mut other) = (None, None, None);
    for run in (state.runs(job)).by_due(RunFilter::between(at, at), Order::Descending) {
        match run.cause {
            Cause::Schedule | Cause::After => own.get_or_insert(run),
            Cause::Backfill { .. } => backfilled.get_or_insert(run),
            Cause::Manual(_) | Cause::Timer(_) => other.get_or_insert(run),
        };
    }
    let own = own.as_deref();
    let finding = match own {
        Some(run) if run.due == at => inquiry.explain_run(run),
        skipped_range => inquiry.explain_absence(skipped_range),
    };
    if !own.is_some_and(Run::has_started)
        && let Some(run) = &backfilled
        && let Cause::Backfill { by } = &run.cause
    {
        let later = inquiry.explain_run(run);
        let answer = format!(
            "{by} backfilled it. {} At the time: {}",
            later.answer, finding.answer
        );
        return Finding { answer, ..later };
    }
    // A timer or a trigger that shares the instant of a due time says nothing about that due time.
    match (finding.code, other) {
        (_, Some(run)) if run.step.is_some() && !own.is_some_and(Run::has_started) => {
            inquiry.explain_run(&run)
        }
        (WhyCode::NotScheduled | WhyCode::NotCreated, Some(run)) => inquiry.explain_run(&run),
        _ => finding,
    }
}

/// The time to ask about when none is given: the job's latest due time.
pub fn latest_due(state: &State, job: &Job, now: Time) -> Time {
    if Graph::new(state).is_half_joined(job) {
        return now;
    }
    let by_schedule =
        quorate_schedule::Schedule::new(&job.spec().timing, state.calendar_of(job.spec())).ok();
    let by_history = || (state.runs(job).all().map(|run| run.through())).find(|due| *due <= now);
    let waiting = job.rounds().into_iter().flat_map(|rounds| rounds.waiting());
    let by_rounds = waiting.map(|(round, _)| round.due).rfind(|due| *due <= now);
    let by_cursor = job.cursor().next_due().filter(|due| *due <= now);
    by_schedule
        .and_then(|schedule| schedule.previous(now))
        .or(by_cursor)
        .or_else(|| by_history().max(by_rounds))
        .unwrap_or(now)
}
