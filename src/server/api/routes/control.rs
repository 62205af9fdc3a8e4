//! What operators ask of a job: pause, resume, trigger and release.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Json};
use quorate_api::wire::{self, Count, ProblemCode, Resume, ShardChoice, Stamp};
use quorate_engine::{Job, RoundAct, State};
use quorate_model::{Key, Name, Round, Span, Time, limits};
use quorate_planner::rounds::Graph;

use super::{jobs, runs};
use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::api::idempotency::IdempotencyKey;
use crate::server::auth;
use crate::server::cluster::wall_clock;
use crate::server::cluster::write::{self, Write};

/// What comes due until the leader has planned a resume needs room too.
const TIME_TO_RESUME: Span = Span::seconds(1);

/// Stop firing a job and its timers
#[utoipa::path(post, path = "/v1/jobs/{name}/pause", tag = "jobs", params(("name" = String, Path)), responses((status = 200, body = wire::Job)))]
pub(super) async fn pause_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
    body: Body,
) -> Result<Response> {
    body.nothing()?;
    context.write(write::pause(context.key(&name)?)).await?;
    show_written(context, name).await
}

/// Fire a paused job again, from now or from a stated time
#[utoipa::path(post, path = "/v1/jobs/{name}/resume", tag = "jobs", params(("name" = String, Path)), request_body = Option<Resume>,
    responses((status = 200, body = wire::Job)))]
pub(super) async fn resume_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
    body: Body,
) -> Result<Response> {
    let Resume { from, force } = body.json()?;
    let from = from.map(|from| from.0);
    if let Some(from) = from.filter(|_| !force) {
        let name = name.clone();
        let check = move |context: &RequestContext, state: &State| {
            check_catch_up(state, context.job(state, &name)?, from, wall_clock())
        };
        context.read(check).await?;
    }
    context
        .write(write::resume(context.key(&name)?, from))
        .await?;
    show_written(context, name).await
}

/// Refuses a resume that owes more due times than the job has room for, since the oldest would be skipped.
fn check_catch_up(state: &State, job: &Job, from: Time, now: Time) -> Result<()> {
    let schedule = jobs::schedule(state, job).ok();
    let Some(schedule) = schedule.filter(|_| job.definition().is_paused()) else {
        return Ok(());
    };
    let after = (job.cursor().last_due().unwrap_or(Time::MIN)).max(from - Span(1));
    let owed = schedule.count(after, now + TIME_TO_RESUME);
    let unfinished = job.live_runs().iter().filter(|run| run.timer().is_none());
    let room = job.run_capacity().saturating_sub(unfinished.count());
    let Some(first) = schedule.next(after).filter(|_| owed > room as u64) else {
        return Ok(());
    };
    let (key, most) = (&job.spec().key, limits::BACKFILL_TIMES);
    let detail = format!(
        "job \"{key}\" would have {owed} due times to run and has room for {room}, so it stays paused; to run them all, resume it from {now}, and then backfill it from {first} through {now}, up to {most} at a time; with force, the oldest are recorded as missed"
    );
    Err(Error::new(ProblemCode::TooLarge, detail).in_field("from"))
}

async fn show_written(context: Arc<RequestContext>, name: String) -> Result<Response> {
    context
        .read_back(move |context, state| Ok(jobs::show(context, state, context.job(state, &name)?)))
        .await
}

/// Run a job now, even while it is paused
///
/// With `round`, the answer is the run of the round's first job.
#[utoipa::path(post, path = "/v1/jobs/{name}/trigger", tag = "jobs", request_body = Option<wire::Trigger>,
    params(("name" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat gives the first call's run.")),
    responses((status = 202, body = wire::Run)))]
pub(super) async fn trigger_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
    key: IdempotencyKey,
    body: Body,
) -> Result<(StatusCode, Json<wire::Run>)> {
    let wire::Trigger {
        payload,
        at,
        round,
        force,
    } = body.json()?;
    if let Some(payload) = &payload {
        quorate_api::document::check_payload(payload)?;
    }
    let (job, now, payload) = (context.key(&name)?, wall_clock(), payload.map(Name::from));
    if let Some(Stamp(at)) = at.filter(|at| at.0 > now) {
        return Err(Error::invalid("at", format!("{at} has not come yet")));
    }
    let release = force.then(|| release_once(&job, None, &key));
    let write = match at.is_some() || round {
        true => {
            let (rounds, act) = (
                [Round::at(at.map_or(now, |at| at.0))],
                RoundAct::Trigger { payload },
            );
            let request = context.read(move |context, state| {
                Ok(Graph::new(state).request(context.job(state, &name)?, &rounds, act, round)?)
            });
            write::trigger_round(request.await?).once(key.of(format_args!("trigger {job:?}")))
        }
        false => write::trigger(
            job,
            payload,
            key.0.unwrap_or_else(|| auth::random_text().into()),
        ),
    };
    let run = context.write(write.forced(release)).await?;
    Ok((StatusCode::ACCEPTED, runs::show_written(&context, run)))
}

/// For `force`. A repeat of the call must not end the holds of attempts that were lost since.
pub(super) fn release_once(job: &Key, shard: Option<u32>, key: &IdempotencyKey) -> Write<u64> {
    write::release_holds(job.clone(), shard).once(key.of(format_args!("release {job:?} {shard:?}")))
}

/// End the holds of lost attempts that you know have stopped
#[utoipa::path(post, path = "/v1/jobs/{name}/release", tag = "jobs", params(("name" = String, Path)), request_body = Option<ShardChoice>,
    responses((status = 200, body = Count)))]
pub(super) async fn release_holds(
    Extension(context): Authorized,
    Path(name): Path<String>,
    body: Body,
) -> Reply<Count> {
    let ShardChoice { shard } = body.json()?;
    let count = context
        .write(write::release_holds(context.key(&name)?, shard))
        .await?;
    Ok(Json(Count { count }))
}
