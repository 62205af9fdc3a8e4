//! Listing runs, and cancelling and re-running one.

use std::borrow::Cow;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_api::wire::{self, Page, RunPage, Stamp};
use quorate_engine::{Job, Refusal, RoundAct, RunFilter, State};
use quorate_model::{Run, RunId, RunState, Span, Time, Verdict, limits};
use quorate_planner::rounds::Graph;
use quorate_planner::view;
use utoipa::IntoParams;

use super::latest_runs::{Cursor, Search};
use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path, States};
use crate::server::api::idempotency::IdempotencyKey;
use crate::server::api::page::cursor_after;
use crate::server::cluster::write::{self, WrittenRun};

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Filter {
    /// States, separated by commas.
    #[param(value_type = Option<String>)]
    state: States<RunState>,
    /// The earliest due time.
    #[param(value_type = Option<Stamp>)]
    since: Time,
    /// The latest due time.
    #[param(value_type = Option<Stamp>)]
    until: Time,
}

impl Filter {
    fn of(context: &RequestContext) -> Result<RunFilter> {
        let Filter {
            state,
            since,
            until,
        } = Filter {
            state: context.query.states()?,
            since: context.query.time("since")?.unwrap_or(Time::MIN),
            until: context.query.time("until")?.unwrap_or(Time::MAX),
        };
        let states = state.into_list();
        Ok(RunFilter {
            states,
            since,
            until,
        })
    }
}

/// `gone_through` is the latest due time of which a listed job may have lost a run.
fn run_page(
    Json(page): Json<Page<wire::Run>>,
    gone_through: Option<Time>,
    since: Time,
) -> Json<RunPage> {
    let gone_through = gone_through.filter(|time| *time >= since);
    Json(RunPage {
        items: page.items,
        next: page.next,
        complete_since: gone_through.map(|time| Stamp(time + Span(1))),
    })
}

/// A run's rough size, and its body.
fn show(state: &State, job: &Job, run: Cow<'_, Run>) -> (u64, wire::Run) {
    let body = view::run_of(state, job, &run);
    (
        run.weight() + body.shards.iter().map(shard_size).sum::<u64>(),
        body,
    )
}

fn shard_size(shard: &wire::Shard) -> u64 {
    let text = |text: &Option<String>| text.as_ref().map_or(0, String::len);
    let attempts = shard.attempts.iter().map(|each| 256 + text(&each.output));
    (128 + text(&shard.param) + attempts.sum::<usize>()) as u64
}

/// A run's shards, by index
#[utoipa::path(get, path = "/v1/runs/{id}/shards", tag = "runs",
    params(("id" = String, Path), ("state" = Option<String>, Query, description = "States, separated by commas.")),
    responses((status = 200, body = Page<wire::Shard>)))]
pub(super) async fn list_shards(
    Extension(context): Authorized,
    Path(id): Path<String>,
) -> Reply<Page<wire::Shard>> {
    context
        .read(move |context, state| {
            let ((job, run), wanted) = (
                context.run(state, &id)?,
                context.query.states::<RunState>()?,
            );
            let from = context
                .cursor::<u32>()?
                .map_or(0, |last| last.saturating_add(1));
            // These two are the states of most shards, and the only ones that need all of them read.
            let stopped = run
                .fan_out
                .as_ref()
                .and_then(|each| each.stopped)
                .map(Verdict::state);
            let common = [RunState::Succeeded, stopped.unwrap_or(RunState::Pending)];
            let unsuccessful = !wanted.any(|state| common.contains(state));
            context.filtered_page(
                state.runs(job).shards(&run, from, unsuccessful),
                |(_, shard)| wanted.admit(shard.state()),
                |(index, _)| *index,
                |shard| {
                    let body = view::shards(state, job.run_id(&run), &run, vec![shard]).remove(0);
                    (shard_size(&body), body)
                },
            )
        })
        .await
}

/// A job's runs, newest first
#[utoipa::path(get, path = "/v1/jobs/{name}/runs", tag = "runs", params(("name" = String, Path), Filter),
    responses((status = 200, body = RunPage)))]
pub(super) async fn list_job_runs(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<RunPage> {
    context
        .read(move |context, state| {
            let (job, filter) = (context.job(state, &name)?, Filter::of(context)?);
            let (since, before) = (filter.since, context.cursor()?.unwrap_or(u64::MAX));
            let page = context.filtered_page(
                state.runs(job).candidates(before, filter.clone()),
                |run| filter.admits(run),
                |run| run.number,
                |run| show(state, job, run),
            )?;
            Ok(run_page(page, job.history().incomplete_through(), since))
        })
        .await
}

/// The runs of all a namespace's jobs, latest due time first
#[utoipa::path(get, path = "/v1/runs", tag = "runs", params(Filter), responses((status = 200, body = RunPage)))]
pub(super) async fn list_runs(Extension(context): Authorized) -> Reply<RunPage> {
    context
        .read(|context, state| {
            let (filter, cursor) = (Filter::of(context)?, context.cursor()?);
            let jobs = Vec::from_iter(state.jobs_in(context.namespaces()?.as_ref(), None));
            let gone_through = jobs
                .iter()
                .filter_map(|job| job.history().incomplete_through());
            let (gone_through, since) = (gone_through.max(), filter.since);
            let search = Search::new(state, filter, context.limit()?, limits::PAGE_SCAN);
            let (found, next) = search.page(&jobs, cursor.unwrap_or_default());
            let Json(mut page) = context.page(found.into_iter(), |(place, job, run)| {
                let (size, body) = show(state, job, run);
                (Cursor::after(place), size, body)
            })?;
            page.next = page.next.or(next.as_ref().and_then(cursor_after));
            Ok(run_page(Json(page), gone_through, since))
        })
        .await
}

/// A run, with its shards and attempts
#[utoipa::path(get, path = "/v1/runs/{id}", tag = "runs", params(("id" = String, Path)), responses((status = 200, body = wire::Run)))]
pub(super) async fn get_run(
    Extension(context): Authorized,
    Path(id): Path<String>,
) -> Reply<wire::Run> {
    context
        .read(move |context, state| {
            context
                .run(state, &id)
                .map(|(job, run)| Json(view::run_of(state, job, &run)))
        })
        .await
}

/// Stop a run's attempts and retries
///
/// A running attempt ends a moment later. A finished run is left as it is.
#[utoipa::path(post, path = "/v1/runs/{id}/cancel", tag = "runs", params(("id" = String, Path)), responses((status = 200, body = wire::Run)))]
pub(super) async fn cancel_run(
    Extension(context): Authorized,
    Path(id): Path<String>,
    body: Body,
) -> Reply<wire::Run> {
    body.nothing()?;
    let id = accessible_run(&context, id).await?;
    let run = context.write(write::cancel_run(id)).await?;
    Ok(show_written(&context, run))
}

/// Start one finished shard again, or all that did not succeed, with the same due time
///
/// With `round`, every step of its round that did not succeed starts again, each after its parents.
#[utoipa::path(post, path = "/v1/runs/{id}/rerun", tag = "runs", request_body = Option<wire::Rerun>,
    params(("id" = String, Path), ("Idempotency-Key" = Option<String>, Header, description = "A repeat does nothing more, for 30 days.")),
    responses((status = 202, body = wire::Run)))]
pub(super) async fn rerun_run(
    Extension(context): Authorized,
    Path(id): Path<String>,
    key: IdempotencyKey,
    body: Body,
) -> Result<(StatusCode, Json<wire::Run>)> {
    let wire::Rerun {
        shard,
        again,
        round,
        force,
    } = body.json()?;
    if round && (shard.is_some() || again) {
        let detail = "cannot be set with `shard` or `again`; to repeat what succeeded, backfill the round with `again`";
        return Err(Error::invalid("round", detail));
    }
    let once = key.of(format_args!("rerun {id:?} {shard:?} {round}"));
    let known = once.clone();
    let check = move |context: &RequestContext, state: &State| {
        let (job, run) = context.run(state, &id)?;
        let chosen = shard.and_then(|index| state.runs(job).shard(&run, index));
        let again = again || known.is_some_and(|key| state.has_answered(&key));
        if !again && chosen.is_some_and(|shard| shard.verdict() == Some(Verdict::Succeeded)) {
            let advice = "to do its work a second time, add `again` (--again on the command line)";
            return Err(
                Refusal::Conflict(format!("that shard of run {id} succeeded; {advice}")).into(),
            );
        }
        let rounds = [run.round(job.id())];
        let whole = round.then(|| Graph::new(state).request(job, &rounds, RoundAct::Rerun, true));
        Ok((job.spec().key.clone(), job.run_id(&run), whole.transpose()?))
    };
    let (job, run, whole) = context.read(check).await?;
    let release = force.then(|| super::control::release_once(&job, shard, &key));
    if let Some(request) = whole {
        context
            .write(write::act_on_rounds(request).once(once).forced(release))
            .await?;
        let shown = context.read_back(move |context, state| {
            let (job, run) = context.run(state, &run.to_string())?;
            Ok(Json(view::run_of(state, job, &run)))
        });
        return Ok((StatusCode::ACCEPTED, shown.await?));
    }
    let run = context
        .write(write::rerun(run, shard).once(once).forced(release))
        .await?;
    Ok((StatusCode::ACCEPTED, show_written(&context, run)))
}

/// A run never changes its namespace, so what is checked here still holds at the write.
async fn accessible_run(context: &Arc<RequestContext>, id: String) -> Result<RunId> {
    context
        .read(move |context, state| context.run(state, &id).map(|(job, run)| job.run_id(&run)))
        .await
}

pub(super) fn show_written(
    context: &RequestContext,
    WrittenRun { id, job, run }: WrittenRun,
) -> Json<wire::Run> {
    Json(view::run(&context.cluster.local(), id, &job, &run))
}
