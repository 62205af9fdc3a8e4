//! Reading jobs: their definitions, what comes next, who changed them, and why they did not run.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use quorate_api::document::JobDoc;
use quorate_api::wire::{self, JobStatus, LastRun, Page, Placed, ProblemCode, Stamp};
use quorate_engine::{ChangeKind, Job, Order, State, Upcoming};
use quorate_model::{Key, Name, Run, RunId, RunState, Span, Time, Trigger, Verdict};
use quorate_planner as planner;
use quorate_planner::{explain, view};
use quorate_schedule::{self as schedule, Schedule};

use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::Path;
use crate::server::api::page::json_bytes;
use crate::server::api::{redact, warnings};
use crate::server::cluster::wall_clock;

const NEXT_TIMES: usize = 10;

/// The jobs, by namespace and name
#[utoipa::path(get, path = "/v1/jobs", tag = "jobs",
    params(
        ("search" = Option<String>, Query, description = "Text in the name or description, in any letter case."),
        ("group" = Option<String>, Query, description = "Only the jobs whose handler is in this group."),
    ),
    responses((status = 200, body = Page<wire::Job>)))]
pub(super) async fn list_jobs(Extension(context): Authorized) -> Reply<Page<wire::Job>> {
    context
        .read(|context, state| {
            let search = context.query.text("search").map(str::to_lowercase);
            let group = context.query.text("group");
            let jobs = state
                .jobs_in(
                    context.namespaces()?.as_ref(),
                    context.cursor::<Key>()?.as_ref(),
                )
                .filter(|job| group.is_none_or(|group| is_in_group(job, group)))
                .filter(|job| mentions(job, search.as_deref()));
            context.page(jobs, |job| {
                let body = job_body(context, state, job);
                (&job.spec().key, json_bytes(&body), body)
            })
        })
        .await
}

fn is_in_group(job: &Job, group: &str) -> bool {
    (job.spec().action.handler()).is_some_and(|handler| &*handler.group == group)
}

/// Whether the job's name or description contains `search`, which must be in lower case.
pub(super) fn mentions(job: &Job, search: Option<&str>) -> bool {
    let mut texts = std::iter::once(&job.spec().key.name).chain(&job.spec().description);
    search.is_none_or(|search| texts.any(|text| text.to_lowercase().contains(search)))
}

/// A job, which can be put back as it is
#[utoipa::path(get, path = "/v1/jobs/{name}", tag = "jobs", params(("name" = String, Path)),
    responses((status = 200, body = wire::Job, headers(("ETag" = String, description = "Its revision, for `If-Match`.")))))]
pub(super) async fn get_job(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Result<Response> {
    context
        .read(move |context, state| Ok(show(context, state, context.job(state, &name)?)))
        .await
}

pub(super) fn show(context: &RequestContext, state: &State, job: &Job) -> Response {
    let mut body = job_body(context, state, job);
    body.status.warnings = warnings(state, job);
    (
        [(header::ETAG, format!("\"{}\"", job.definition().revision()))],
        Json(body),
    )
        .into_response()
}

fn warnings(state: &State, job: &Job) -> Vec<String> {
    warnings::warnings(
        state,
        job.spec(),
        state.calendar_of(job.spec()),
        wall_clock(),
    )
}

pub(super) fn schedule(state: &State, job: &Job) -> Result<Schedule> {
    Schedule::new(&job.spec().timing, state.calendar_of(job.spec()))
        .map_err(|error| Error::new(ProblemCode::Conflict, error))
}

pub(in crate::server::api) fn next_at(state: &State, job: &Job, now: Time) -> Option<Time> {
    match job.upcoming(now) {
        Upcoming::At(due) => Some(due),
        Upcoming::FirstAfter(time) => schedule(state, job).ok()?.next(time),
        Upcoming::Unknown => None,
    }
}

fn job_body(context: &RequestContext, state: &State, job: &Job) -> wire::Job {
    let now = wall_clock();
    let count = |counts: &dyn Fn(&Run) -> bool| {
        job.live_runs().iter().filter(|run| counts(run)).count() as u64
    };
    let last_run = (state.runs(job).all())
        .find(|run| run.verdict().is_some())
        .map(|run| LastRun {
            id: job.run_id(&run).to_string(),
            state: run.state(),
            reason: run.verdict().and_then(Verdict::reason),
            scheduled_at: Stamp(run.through()),
            finished_at: run.finished_at().map(Stamp),
        });
    let holds = job.holds().iter().map(|held| wire::Hold {
        run: held.ticket.run.to_string(),
        shard: held.ticket.shard,
        attempt: held.ticket.attempt,
        worker: state
            .worker(held.worker)
            .map(|worker| worker.name.to_string()),
        since: Stamp(held.since),
        until: held.until.map(Stamp),
    });
    wire::Job {
        definition: JobDoc {
            revision: Some(job.definition().revision()),
            next_at: Some(next_at(state, job, now)),
            ..redact::definition(
                &context.principal,
                job.spec(),
                Some(job.definition().paused().is_some()),
            )
        },
        status: JobStatus {
            created_at: Stamp(job.definition().created()),
            from_file: job.definition().is_from_file(),
            set: job.set().map(Name::to_string),
            source: job.source().cloned(),
            keep: state.keep(&job.spec().key.namespace).to_string(),
            last_run,
            running: count(&|run| run.state() == RunState::Running),
            waiting: count(&|run| !run.has_started() && run.opens <= now),
            pending_timers: job.pending_timers(),
            paused_by: job
                .definition()
                .paused()
                .as_ref()
                .map(|mark| mark.by.to_string()),
            paused_at: job
                .definition()
                .paused()
                .as_ref()
                .map(|mark| Stamp(mark.at)),
            holds: holds.collect(),
            backfill_queued: job.backfill().len() as u64,
            broken: job.cursor().position().is_broken(),
            warnings: Vec::new(),
        },
    }
}

/// A job's coming due times, and the workers that its shards would go to now
#[utoipa::path(get, path = "/v1/jobs/{name}/next", tag = "jobs",
    params(
        ("name" = String, Path),
        ("count" = Option<u32>, Query, description = "From 1 to 1000; 10 by default."),
        ("after" = Option<Stamp>, Query, description = "Now by default."),
    ),
    responses((status = 200, body = wire::Next)))]
pub(super) async fn get_next(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<wire::Next> {
    context
        .read(move |context, state| {
            let (job, now) = (context.job(state, &name)?, wall_clock());
            let (count, after) = (
                context.query.count("count", NEXT_TIMES)?,
                context.query.time("after")?.unwrap_or(now),
            );
            let schedule = schedule(state, job)?;
            let times: Vec<Time> = match job.spec().timing.trigger {
                // Those after the next depend on how long it runs.
                Trigger::Delay(_) => next_at(state, job, now)
                    .filter(|due| *due > after)
                    .into_iter()
                    .collect(),
                _ => std::iter::successors(schedule.next(after), |due| schedule.next(*due))
                    .take(count)
                    .collect(),
            };
            let shards = planner::preview(state, job).into_iter().zip(0..);
            Ok(Json(wire::Next {
                timezone: job.spec().timing.timezone.to_string(),
                paused: job.definition().paused().is_some(),
                times: times.into_iter().map(Stamp).collect(),
                shards: shards
                    .map(|((param, worker), index)| Placed {
                        index,
                        param: view::text(&param),
                        worker: view::text(&worker),
                    })
                    .collect(),
                warnings: warnings(state, job),
            }))
        })
        .await
}

/// Who did what to a job, newest first
#[utoipa::path(get, path = "/v1/jobs/{name}/changes", tag = "jobs",
    params(
        ("name" = String, Path),
        ("run" = Option<String>, Query, description = "Only who triggered, cancelled or re-ran this run."),
    ),
    responses((status = 200, body = Page<wire::Change>)))]
pub(super) async fn list_changes(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<Page<wire::Change>> {
    context
        .read(move |context, state| {
            let changes = context.job(state, &name)?.history().changes();
            let older = changes.before(state.store(), context.cursor()?);
            let only = (context.query.text("run"))
                .map(|id| context.run(state, id))
                .transpose()?
                .map(|(job, run)| (job.run_id(&run), run.committed));
            context.filtered_page(
                older.take_while(|(place, _)| only.is_none_or(|(_, made)| place.time >= made)),
                |(_, change)| only.is_none_or(|(id, _)| run_of(&change.kind) == Some(id)),
                |(place, _)| *place,
                |(_, change)| {
                    let body = redact::change(&context.principal, &change);
                    (json_bytes(&body), body)
                },
            )
        })
        .await
}

fn run_of(change: &ChangeKind) -> Option<RunId> {
    match change {
        ChangeKind::Triggered(run) | ChangeKind::Cancelled(run) | ChangeKind::Rerun { run, .. } => {
            Some(*run)
        }
        _ => None,
    }
}

/// Why a job did or did not run at a time
#[utoipa::path(get, path = "/v1/jobs/{name}/why", tag = "jobs",
    params(
        ("name" = String, Path),
        ("at" = Option<String>, Query, description = "RFC 3339; or in the job's zone, `2027-01-05 02:00`, or `02:00` for the latest past one. The last due time by default."),
    ),
    responses((status = 200, body = wire::Why)))]
pub(super) async fn get_why(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<wire::Why> {
    context
        .read(move |context, state| {
            let (job, now) = (context.job(state, &name)?, wall_clock());
            let zone = schedule::zone(&job.spec().timing.timezone)
                .map_err(|error| Error::new(ProblemCode::Conflict, error))?;
            let at = context
                .query
                .read("at", |text| explain::moment(text, &zone, now))?;
            let at = at.unwrap_or_else(|| explain::latest_due(state, job, now + Span(1)));
            let quorum = context.stale.is_none() || context.cluster.has_quorum();
            let finding = explain::explain(explain::Question {
                state,
                job,
                at,
                now,
                quorum,
            });
            let changes = job.history().changes();
            let last_edit =
                (changes.revisions(state.store(), Time::MIN, Order::Descending)).find(|change| {
                    matches!(change.kind, ChangeKind::Created | ChangeKind::Edited { .. })
                });
            let run = finding.run.as_ref();
            Ok(Json(wire::Why {
                namespace: job.spec().key.namespace.to_string(),
                job: name,
                at: Stamp(at),
                timezone: finding.timezone.to_string(),
                code: finding.code,
                answer: finding.answer,
                revision: finding.revision,
                planned_at: finding.planned.map(Stamp),
                committed_at: run.map(|run| Stamp(run.committed)),
                started_at: run.and_then(Run::started_at).map(Stamp),
                finished_at: run.and_then(Run::finished_at).map(Stamp),
                run: run.map(|run| view::run_of(state, job, run)),
                by: view::text(&finding.by),
                blocked_by: finding.blocked_by.map(|id| id.to_string()),
                parents: finding.parents.iter().map(Name::to_string).collect(),
                previous_at: finding.previous.map(Stamp),
                next_at: finding.next.map(Stamp),
                outage: finding.outage.map(|(from, to)| wire::Outage {
                    from: Stamp(from),
                    to: to.map(Stamp),
                }),
                last_edit: last_edit.map(|change| redact::change(&context.principal, &change)),
            }))
        })
        .await
}
