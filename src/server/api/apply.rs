//! Creating, changing and deleting jobs. Every route here becomes one `quorate_engine::Apply`, all or none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use quorate_api::document::{CalendarDoc, Defaults, FieldError, JobDoc, ValueDoc};
use quorate_api::wire::{self, AppliedCalendar, AppliedJob, Counts, Effect, ProblemCode, Warning};
use quorate_engine::{Answer, Applied, Apply, Condition, JobRequest, Put, Request, State};
use quorate_model::{Calendar, Key, Name, Spec, limits};
use quorate_planner::explain;
use quorate_schedule::Schedule;

use super::call::{Body, Call, Caller, Path, Reply};
use super::error::{Error, Result};
use super::jobs;
use crate::server::auth::Permission;
use crate::server::cluster::wall_clock;

/// A checked request, and what the state held of it beforehand.
struct Draft {
    apply: Apply,
    warnings: Vec<Warning>,
    /// By job: its spec, and whether it was paused.
    jobs_before: Vec<Option<(Arc<Spec>, bool)>>,
    calendars_before: Vec<Option<Arc<Calendar>>>,
}

/// Apply a job file: jobs and calendars, all or none
#[utoipa::path(post, path = "/v1/apply", tag = "jobs", request_body = wire::Apply, responses((status = 200, body = wire::Applied)))]
pub async fn apply_file(Extension(call): Caller, body: Body) -> Reply<wire::Applied> {
    let (draft, previewed) = call
        .read(move |call, state| {
            let file: wire::Apply = body.json()?;
            let mut draft = Draft::new(call, state, file.jobs, file.calendars, "jobs")?;
            let apply = &mut draft.apply;
            apply.from_file = true;
            if file.prune {
                // A file with no jobs left prunes only a namespace that the call names.
                let named = call
                    .query
                    .text("namespace")
                    .filter(|_| apply.jobs.is_empty())
                    .map(Name::from);
                let namespaces = apply
                    .jobs
                    .iter()
                    .map(|put| put.spec.key.namespace.clone())
                    .chain(named);
                apply.prune = BTreeSet::from_iter(namespaces).into_iter().collect();
            }
            let preview = if call.principal.may(Permission::Define) {
                State::preview
            } else {
                State::preview_handlers
            };
            let previewed = file
                .dry_run
                .then(|| preview(state, apply, wall_clock()))
                .transpose()?;
            Ok((draft, previewed))
        })
        .await?;
    let dry_run = previewed.is_some();
    let applied = match previewed {
        Some(applied) => applied,
        None => commit(&call, draft.apply.clone()).await?,
    };
    call.compute(move |call| Ok(Json(draft.report(call, applied, dry_run))))
        .await
}

/// Create or change many jobs, all or none
#[utoipa::path(post, path = "/v1/jobs", tag = "jobs", request_body = Vec<JobDoc>, responses((status = 200, body = Counts)))]
pub async fn put_jobs(Extension(call): Caller, body: Body) -> Reply<Counts> {
    let draft = call
        .read(move |call, state| Draft::new(call, state, body.list()?, Vec::new(), ""))
        .await?;
    let applied = commit(&call, draft.apply).await?;
    let count = |effect| applied.jobs.iter().filter(|each| **each == effect).count() as u64;
    Ok(Json(Counts {
        created: count(quorate_engine::PutResult::Created),
        updated: count(quorate_engine::PutResult::Updated),
        unchanged: count(quorate_engine::PutResult::Unchanged),
        warnings: draft.warnings,
    }))
}

/// Create or change a job
#[utoipa::path(put, path = "/v1/jobs/{name}", tag = "jobs", request_body = JobDoc,
    params(
        ("name" = String, Path),
        ("If-Match" = Option<String>, Header, description = "The `ETag` that was read, or `*` for any job that exists."),
        ("If-None-Match" = Option<String>, Header, description = "`*` refuses a name that is taken."),
    ),
    responses((status = 200, body = wire::Job), (status = 201, description = "It is new", body = wire::Job)))]
pub async fn put_job(
    Extension(call): Caller,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let condition = condition(&headers)?;
    let mut doc: JobDoc = body.json()?;
    call.name_in_url(&name, &mut doc.name, &mut doc.namespace)?;
    let put = call
        .read(move |call, state| {
            let put = checked(doc, &defaults(call)?, state)?;
            call.reach(&put.spec.key.namespace)?;
            fits_calendar(&put.spec, state.calendar_of(&put.spec))?;
            Ok(Put { condition, ..put })
        })
        .await?;
    let key = put.spec.key.clone();
    let applied = commit(
        &call,
        Apply {
            jobs: vec![put],
            ..Apply::default()
        },
    )
    .await;
    let status = status_of(&applied.map_err(|error| error.at(None))?.jobs);
    call.read_back(move |call, state| {
        let deleted = || {
            Error::new(
                ProblemCode::Conflict,
                format!("job \"{key}\" was written, and has been deleted since"),
            )
        };
        Ok((
            status,
            jobs::show(call, state, state.job_named(&key).ok_or_else(deleted)?),
        )
            .into_response())
    })
    .await
}

/// Delete a job, its timers and its waiting runs. Running attempts finish
#[utoipa::path(delete, path = "/v1/jobs/{name}", tag = "jobs",
    params(("name" = String, Path), ("If-Match" = Option<String>, Header, description = "The `ETag` that was read.")),
    responses((status = 204)))]
pub async fn delete_job(
    Extension(call): Caller,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<StatusCode> {
    let (job, condition) = (call.key(&name)?, condition(&headers)?);
    let request = match call.principal.may(Permission::Define) {
        true => Request::Job {
            job,
            request: JobRequest::Delete(condition),
        },
        false => Request::DeleteHandlerJob { job, condition },
    };
    call.write(request).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn commit(call: &Call, apply: Apply) -> Result<Applied> {
    let request = if call.principal.may(Permission::Define) {
        Request::Apply
    } else {
        Request::ApplyHandlers
    };
    match call.write(request(apply)).await? {
        Answer::Applied(applied) => Ok(applied),
        _ => Err(Error::unexpected()),
    }
}

/// Of a `PUT` with that one effect.
pub fn status_of(effects: &[quorate_engine::PutResult]) -> StatusCode {
    if effects == [quorate_engine::PutResult::Created] {
        StatusCode::CREATED
    } else {
        StatusCode::OK
    }
}

fn condition(headers: &HeaderMap) -> Result<Condition> {
    let text = |name| {
        headers
            .get(name)
            .map(|value| value.to_str().unwrap_or_default().trim())
    };
    match (text(header::IF_MATCH), text(header::IF_NONE_MATCH)) {
        (None, None) => Ok(Condition::Any),
        (None, Some("*")) => Ok(Condition::Absent),
        (_, Some(_)) => Err(Error::invalid(
            "If-None-Match",
            "it takes only *, and not beside If-Match",
        )),
        (Some("*"), None) => Ok(Condition::Present),
        // A proxy that compresses weakens the tag, which still names the revision.
        (Some(tag), None) => tag
            .trim_start_matches("W/")
            .trim_matches('"')
            .parse()
            .map(Condition::Revision)
            .map_err(|_| {
                Error::new(
                    ProblemCode::PreconditionFailed,
                    format!("If-Match {tag} is not the ETag of any revision"),
                )
            }),
    }
}

pub fn defaults(call: &Call) -> Result<Defaults> {
    Ok(Defaults {
        namespace: call.namespace()?,
        timezone: call.cluster.timezone(),
    })
}

pub fn checked(
    doc: JobDoc,
    defaults: &Defaults,
    state: &State,
) -> std::result::Result<Put, FieldError> {
    // Such a document was read with a lesser token, and writing it would destroy the real values.
    let hides = |table: &Option<BTreeMap<String, ValueDoc>>| {
        table
            .iter()
            .flatten()
            .any(|(_, value)| matches!(value, ValueDoc::Plain(text) if text == super::definition::HIDDEN))
    };
    let mut notify = doc.notify.clone();
    let hidden = [
        (
            "notify",
            notify
                .iter_mut()
                .flat_map(|list| list.credentials())
                .any(|text| text == super::definition::HIDDEN),
        ),
        ("env", hides(&doc.env)),
        (
            "http.headers",
            doc.http.as_ref().is_some_and(|http| hides(&http.headers)),
        ),
        (
            "http.url",
            doc.http
                .as_ref()
                .is_some_and(|http| http.url.contains(super::definition::HIDDEN)),
        ),
    ];
    if let Some((field, _)) = hidden.into_iter().find(|(_, hidden)| *hidden) {
        return Err(FieldError::new(
            field,
            format!(
                "holds {} in place of a value; read the job with an admin token",
                super::definition::HIDDEN
            ),
        ));
    }
    let start_paused = doc.start_paused == Some(true);
    let (spec, paused) = doc.into_spec(defaults)?;
    let paused = paused.or((start_paused && state.job_named(&spec.key).is_none()).then_some(true));
    Ok(Put {
        spec: Arc::new(spec),
        paused,
        condition: Condition::Any,
    })
}

/// The job has due times on its calendar's days.
pub fn fits_calendar(
    spec: &Spec,
    calendar: Option<&Arc<Calendar>>,
) -> std::result::Result<(), FieldError> {
    calendar.map_or(Ok(()), |calendar| {
        Ok(Schedule::new(&spec.timing, Some(calendar)).map(drop)?)
    })
}

impl Draft {
    /// `list` is the key under which the body holds the jobs.
    fn new(
        call: &Call,
        state: &State,
        jobs: Vec<JobDoc>,
        calendars: Vec<CalendarDoc>,
        list: &str,
    ) -> Result<Draft> {
        for (count, most, kind) in [
            (jobs.len(), limits::JOBS_PER_REQUEST, "jobs"),
            (calendars.len(), limits::CALENDARS, "calendars"),
        ] {
            if count > most {
                return Err(Error::new(
                    ProblemCode::TooLarge,
                    format!("a request holds at most {most} {kind}, and this has {count}"),
                ));
            }
        }
        let item = |list: &str, index, invalid: FieldError| {
            let invalid = invalid.in_item(index);
            Error::from(FieldError {
                field: format!("{list}{}", invalid.field),
                ..invalid
            })
        };
        let (defaults, now) = (defaults(call)?, wall_clock());
        let mut draft = Draft {
            apply: Apply::default(),
            warnings: Vec::new(),
            jobs_before: Vec::new(),
            calendars_before: Vec::new(),
        };
        let mut incoming = BTreeMap::new();
        for (index, doc) in calendars.into_iter().enumerate() {
            let (key, calendar) = doc
                .into_calendar(&defaults.namespace)
                .map_err(|invalid| item("calendars", index, invalid))?;
            call.reach(&key.namespace)?;
            let calendar = Arc::new(calendar);
            if incoming.insert(key.clone(), calendar.clone()).is_some() {
                return Err(item(
                    "calendars",
                    index,
                    FieldError::new("name", format!("\"{key}\" is given twice")),
                ));
            }
            draft.calendars_before.push(state.calendar(&key).cloned());
            draft.apply.calendars.push((key, calendar));
        }
        for (index, doc) in jobs.into_iter().enumerate() {
            let put =
                checked(doc, &defaults, state).map_err(|invalid| item(list, index, invalid))?;
            let (spec, key) = (&put.spec, &put.spec.key);
            call.reach(&key.namespace)
                .map_err(|error| error.at(Some(index)))?;
            let calendar = spec
                .timing
                .calendar
                .as_ref()
                .and_then(|name| incoming.get(&key.sibling(name)));
            let calendar = calendar.or(state.calendar_of(spec));
            fits_calendar(spec, calendar).map_err(|invalid| item(list, index, invalid))?;
            draft.warnings.extend(
                explain::warnings(state, spec, calendar, now)
                    .into_iter()
                    .map(|message| Warning {
                        namespace: key.namespace.to_string(),
                        job: key.name.to_string(),
                        message,
                    }),
            );
            draft.jobs_before.push(
                state
                    .job_named(key)
                    .map(|job| (job.spec().clone(), job.definition().paused().is_some())),
            );
            draft.apply.jobs.push(put);
        }
        Ok(draft)
    }

    fn report(self, call: &Call, applied: Applied, dry_run: bool) -> wire::Applied {
        let job = |key: &Key, effect, (before, after)| AppliedJob {
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            effect,
            before,
            after,
        };
        let doc = |spec: &Spec, paused| {
            Box::new(super::definition::definition(
                &call.principal,
                spec,
                Some(paused),
            ))
        };
        let jobs = self
            .apply
            .jobs
            .iter()
            .zip(self.jobs_before)
            .zip(applied.jobs)
            .map(|((put, before), effect)| {
                let before = before.filter(|_| effect == quorate_engine::PutResult::Updated);
                let docs = before.map(|(spec, paused)| {
                    let before = doc(&spec, paused);
                    let mut after = doc(&put.spec, put.paused.unwrap_or(paused));
                    if !call.principal.may(Permission::Define) {
                        after.notify.clone_from(&before.notify);
                    }
                    (before, after)
                });
                job(&put.spec.key, effect_of(effect), docs.unzip())
            });
        let pruned = applied
            .pruned
            .iter()
            .map(|key| job(key, Effect::Deleted, (None, None)));
        let calendars = self
            .apply
            .calendars
            .iter()
            .zip(self.calendars_before)
            .zip(applied.calendars);
        let calendars = calendars.map(|(((key, calendar), before), effect)| {
            let before = before.filter(|_| effect == quorate_engine::PutResult::Updated);
            AppliedCalendar {
                namespace: key.namespace.to_string(),
                name: key.name.to_string(),
                effect: effect_of(effect),
                after: before
                    .is_some()
                    .then(|| CalendarDoc::from_calendar(key, calendar)),
                before: before.map(|before| CalendarDoc::from_calendar(key, &before)),
            }
        });
        wire::Applied {
            dry_run,
            jobs: jobs.chain(pruned).collect(),
            calendars: calendars.collect(),
            warnings: self.warnings,
        }
    }
}

fn effect_of(effect: quorate_engine::PutResult) -> Effect {
    match effect {
        quorate_engine::PutResult::Created => Effect::Created,
        quorate_engine::PutResult::Updated => Effect::Updated,
        quorate_engine::PutResult::Unchanged => Effect::Unchanged,
    }
}
