//! Running past due times: of one job, or whole rounds.

use std::collections::BTreeSet;

use axum::{Extension, Json};
use quorate_api::wire::{
    Backfill, BackfillTime, Backfilled, Count, Past, ProblemCode, RoundStep, Stamp, StepState,
};
use quorate_engine::{CursorPosition, Job, RoundAct, State};
use quorate_model::{Reason, Round, Span, Time, Trigger, limits};
use quorate_planner::rounds::Graph;

use super::jobs;
use crate::server::api::context::{Authorized, Reply};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::api::idempotency::IdempotencyKey;
use crate::server::cluster::{wall_clock, write};

/// Run past due times, one at a time and oldest first
#[utoipa::path(post, path = "/v1/jobs/{name}/backfill", tag = "jobs", request_body = Backfill,
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat does nothing more, for 30 days.")),
    responses((status = 200, body = Backfilled)))]
pub(super) async fn backfill_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
    key: IdempotencyKey,
    body: Body,
) -> Reply<Backfilled> {
    let sent = body.fingerprint();
    let asked: Backfill = body.json()?;
    let (dry_run, job) = (asked.dry_run, context.key(&name)?);
    let key = key.of(format_args!("backfill {job:?} {sent}"));
    let (times, write, counts_steps) = context
        .read(move |context, state| {
            let (found, now) = (context.job(state, &name)?, wall_clock());
            check_range(&asked, now)?;
            if !asked.round && found.spec().parents().is_empty() {
                let times = plan_backfill(state, found, &asked, now)?;
                let write = write::backfill(job, queued(&times).collect(), asked.again);
                return Ok((times, write, false));
            }
            let mut graph = Graph::new(state);
            let times = plan_rounds(state, &mut graph, found, &asked, now)?;
            let rounds = Vec::from_iter(queued(&times).map(Round::at));
            let act = RoundAct::Backfill { again: asked.again };
            let request = graph.request(found, &rounds, act, asked.round)?;
            Ok((times, write::act_on_rounds(request), asked.round))
        })
        .await?;
    let mut count = queued(&times).count() as u64;
    if !dry_run && (count > 0 || key.is_some()) {
        let written = context.write(write.once(key)).await?;
        count = if counts_steps { count } else { written };
    }
    Ok(Json(Backfilled {
        dry_run,
        count,
        times,
    }))
}

/// Drop the due times that wait for backfill
#[utoipa::path(delete, path = "/v1/jobs/{name}/backfill", tag = "jobs", params(("name" = String, Path)), responses((status = 200, body = Count)))]
pub(super) async fn cancel_backfill(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<Count> {
    let count = context
        .write(write::cancel_backfill(context.key(&name)?))
        .await?;
    Ok(Json(Count { count }))
}

fn plan_backfill(
    state: &State,
    job: &Job,
    asked: &Backfill,
    now: Time,
) -> Result<Vec<BackfillTime>> {
    let times = due_times(state, job, asked, now)?;
    let runs = state.runs(job).for_times(&times);
    // A skipped range proves that its times did not run when due. But a backfill may have run them
    // since, and history may have evicted that run.
    let unknown = |time: Time| job.history().incomplete_through() >= Some(time);
    let plan = times.iter().map(|&time| {
        let run = runs.get(&time);
        let past = match run {
            _ if job.backfill().contains_key(&time)
                || matches!(job.cursor().position(), CursorPosition::Next(due) if due <= time) =>
            {
                Past::UnderWay
            }
            Some(run) if run.verdict().is_none() => Past::UnderWay,
            Some(_) => Past::Ran,
            None if unknown(time) => Past::Unknown,
            None => Past::NotRun,
        };
        BackfillTime {
            scheduled_at: Stamp(time),
            will_run: past == Past::NotRun || (asked.again && past != Past::UnderWay),
            past,
            run: run.map(|run| job.run_id(run).to_string()),
            state: run.map(|run| run.state()),
        }
    });
    Ok(plan.collect())
}

fn queued(times: &[BackfillTime]) -> impl Iterator<Item = Time> {
    let queued = times.iter().filter(|time| time.will_run);
    queued.map(|time| time.scheduled_at.0)
}

/// For whole rounds, or for a child by itself, which runs only where its parents have ended.
fn plan_rounds<'a>(
    state: &'a State,
    graph: &mut Graph<'a>,
    job: &'a Job,
    asked: &Backfill,
    now: Time,
) -> Result<Vec<BackfillTime>> {
    let key = &job.spec().key;
    let times = (graph.due_times(job, asked.from.0, asked.through.0.min(now)))
        .ok_or_else(|| no_schedule(job))?;
    let (mut plan, mut steps_seen) = (Vec::new(), 0);
    for time in times {
        let round = graph.view(job, Round::at(time))?;
        steps_seen += round.steps.len();
        if plan.len() == limits::BACKFILL_TIMES || steps_seen > limits::STEPS_PER_REQUEST {
            let detail = format!(
                "with its {} connected jobs, a backfill takes at most {} due times",
                round.steps.len(),
                plan.len()
            );
            return Err(Error::new(ProblemCode::TooLarge, detail));
        }
        let is_own = |step: &&RoundStep| *step.job == *key.name;
        let chosen = || {
            round
                .steps
                .iter()
                .filter(|step| asked.round || is_own(step))
        };
        let is_unknown = |step: &RoundStep| {
            let history = state
                .job_named(&key.sibling(&step.job.as_str().into()))
                .map(Job::history);
            step.state == StepState::NotRun
                && history
                    .is_some_and(|each| each.incomplete_through() >= Some(step.scheduled_at.0))
        };
        // A step that was skipped for its parents waits for their re-run, and not for a backfill.
        let has_not_run = |step: &RoundStep| {
            let is_skipped = step.state == StepState::Skipped && step.started_at.is_none();
            step.state == StepState::NotRun || (is_skipped && step.reason != Some(Reason::Parent))
        };
        let past = match () {
            () if chosen().any(is_unknown) => Past::Unknown,
            () if chosen().any(has_not_run) => Past::NotRun,
            () if chosen().any(|step| step.state <= StepState::Waiting) => Past::UnderWay,
            () => Past::Ran,
        };
        let is_parent =
            |step: &&RoundStep| job.spec().parents().iter().any(|name| **name == *step.job);
        let mut parents = round.steps.iter().filter(is_parent);
        let can_run = asked.round || parents.any(|step| step.state != StepState::NotRun);
        let run = state.run_of_round(job, Round::at(time));
        plan.push(BackfillTime {
            scheduled_at: Stamp(time),
            will_run: can_run && (past == Past::NotRun || (asked.again && past != Past::UnderWay)),
            past,
            run: run.as_ref().map(|run| job.run_id(run).to_string()),
            state: run.map(|run| run.state()),
        });
    }
    Ok(plan)
}

fn check_range(asked: &Backfill, now: Time) -> Result<()> {
    let (from, through) = (asked.from.0, asked.through.0);
    if from > through {
        return Err(Error::invalid(
            "through",
            format!("{through} is before from, {from}"),
        ));
    }
    if from > now {
        return Err(Error::invalid("from", format!("{from} has not come yet")));
    }
    Ok(())
}

fn no_schedule(job: &Job) -> Error {
    let detail = format!(
        "job \"{}\" has no cron, every or at to take past due times from, and no parent that has; trigger it, with `at`",
        job.spec().key
    );
    Error::new(ProblemCode::Conflict, detail)
}

/// The past due times in the range, by the job's present schedule.
fn due_times(state: &State, job: &Job, asked: &Backfill, now: Time) -> Result<BTreeSet<Time>> {
    let (from, through) = (asked.from.0, asked.through.0);
    if matches!(job.spec().timing.trigger, Trigger::None | Trigger::Delay(_)) {
        return Err(no_schedule(job));
    }
    let schedule = jobs::schedule(state, job)?;
    let (after, through) = (from - Span(1), through.min(now));
    let (count, most) = (schedule.count(after, through), limits::BACKFILL_TIMES);
    if count > most as u64 {
        return Err(Error::new(
            ProblemCode::TooLarge,
            format!("that is {count} due times, and a backfill takes at most {most}"),
        ));
    }
    Ok(
        std::iter::successors(schedule.next(after), |time| schedule.next(*time))
            .take(count as usize)
            .collect(),
    )
}
