//! `/jobinfo/*`, for the jobs that have an `xxl` table.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_api::document::JobDoc;
use quorate_api::wire::ProblemCode;
use quorate_engine::{Apply, Condition, Job, Put, State};
use quorate_import::xxl::form;
use quorate_model::{Action, Handler, Key, Spec, Time, Trigger, limits};
use quorate_schedule::Schedule;
use serde_json::{Value, json};

use super::call::Call;
use super::groups::Groups;
use super::parameters::{Parameters, mentions};
use crate::server::api::context::Reply;
use crate::server::api::draft::{check_calendar, check_job, defaults};
use crate::server::api::error::{Error, Result};
use crate::server::api::page::json_bytes;
use crate::server::api::routes::{commit, delete, next_at};
use crate::server::auth::{self, Permission};
use crate::server::cluster::{wall_clock, write};

const ID: &[&str] = &["id", "ids[]"];

/// How often a change is made afresh when another has overtaken it. XXL-JOB lets the last one win.
const TRIES: usize = 50;

pub(super) async fn add(call: Call) -> Reply<Value> {
    let key = put(&call, |call, state, groups| {
        check_children(&call.parameters, BTreeSet::new())?;
        let group = groups.group(groups.name_of(call.parameters.id(&["jobGroup"])?)?);
        let timezone = call.context.cluster.timezone();
        let doc =
            form::new_job(&call.parameters, &group, &timezone, wall_clock()).map_err(invalid)?;
        let suffix = &auth::random_text()[..form::SUFFIX_CHARACTERS];
        let name = doc.name.as_ref().map(|name| format!("{name}-{suffix}"));
        // Any number of jobs may share a title, and not every title is a name.
        match check(call, state, doc.clone(), Condition::Absent) {
            Ok(put) if state.job_named(&put.spec.key).is_none() => Ok(put),
            _ => check(call, state, JobDoc { name, ..doc }, Condition::Absent),
        }
    })
    .await?;
    let id = (call.context).read_back(move |_, state| {
        Ok(id_of(
            state.job_named(&key).ok_or_else(|| state.no_job(&key))?,
        ))
    });
    Ok(call.version.success(json!(id.await?.to_string())))
}

pub(super) async fn update(call: Call) -> Reply<Value> {
    put(&call, |call, state, groups| {
        let [job] = find(state, groups, &call.parameters)?[..] else {
            return Err(invalid(
                "several Quorate jobs share this id; edit them in Quorate".into(),
            ));
        };
        check_children(&call.parameters, children_of(state, job))?;
        let group = groups.group(groups.name_of(call.parameters.id(&["jobGroup"])?)?);
        let mut stored = JobDoc::brief(job.spec(), false);
        stored.namespace = Some(job.spec().key.namespace.to_string());
        let doc =
            form::updated_job(stored, &call.parameters, &group, wall_clock()).map_err(invalid)?;
        let put = check(
            call,
            state,
            doc,
            Condition::Revision(job.definition().revision()),
        )?;
        if is_started(job) && put.spec.timing != job.spec().timing {
            check_time_is_left(state, &put.spec)?;
        }
        Ok(put)
    })
    .await?;
    Ok(call.version.success(Value::Null))
}

/// As in XXL-JOB, a job that is not there counts as removed.
pub(super) async fn remove(call: Call) -> Reply<Value> {
    let id = call.parameters.id(ID)?;
    let keys = call.read(move |_, state, groups| {
        let jobs = with_id(state, groups, id).into_iter();
        Ok(Vec::from_iter(jobs.map(|job| job.spec().key.clone())))
    });
    for key in keys.await? {
        delete(&call.context, key, Condition::Any).await?;
    }
    Ok(call.version.success(Value::Null))
}

pub(super) async fn start(call: Call) -> Reply<Value> {
    switch(call, true).await
}

pub(super) async fn stop(call: Call) -> Reply<Value> {
    switch(call, false).await
}

/// It switches only a schedule. As in XXL-JOB, a stopped job still runs after its parent.
///
/// `handler.stopped` follows, so that `resume --group` starts only what the program had started. A token
/// that may not edit the job just pauses or resumes it.
async fn switch(call: Call, is_on: bool) -> Reply<Value> {
    let found = call.read(move |call, state, groups| {
        let (job, principal) = (
            find(state, groups, &call.parameters)?[0],
            &call.context.principal,
        );
        match (has_schedule(job), is_on) {
            (false, true) => return Err(invalid("the job has no schedule to start".into())),
            (false, false) => return Ok(None),
            (true, true) if !is_started(job) => check_time_is_left(state, job.spec())?,
            (true, _) => {}
        }
        let is_open =
            principal.may(Permission::WriteHandlerJobs) && job.spec().why_admin_only().is_none();
        Ok(Some((
            job.spec().key.clone(),
            is_open || principal.may(Permission::WriteAnyJob),
        )))
    });
    match found.await? {
        None => {}
        Some((key, false)) if is_on => call.context.write(write::resume(key, None)).await?,
        Some((key, false)) => call.context.write(write::pause(key)).await?,
        Some((_, true)) => {
            put(&call, move |call, state, groups| {
                let job = find(state, groups, &call.parameters)?[0];
                let mut spec = job.spec().clone();
                if let Action::Handler(handler) =
                    Arc::make_mut(&mut Arc::make_mut(&mut spec).action)
                {
                    handler.stopped = !is_on;
                }
                let condition = Condition::Revision(job.definition().revision());
                Ok(Put {
                    spec,
                    paused: Some(!is_on),
                    condition,
                })
            })
            .await?;
        }
    }
    Ok(call.version.success(Value::Null))
}

/// As in XXL-JOB, `executorParam` replaces the job's own even if it is empty or left out.
pub(super) async fn trigger(call: Call) -> Reply<Value> {
    if !call.parameters.text("addressList").is_empty() {
        return Err(Error::invalid(
            "addressList",
            "a trigger cannot choose its executors; leave it empty",
        ));
    }
    let payload = call
        .parameters
        .get("executorParam")
        .cloned()
        .unwrap_or_default();
    quorate_api::document::check_payload(&payload)?;
    let key = call.read(|call, state, groups| {
        Ok(find(state, groups, &call.parameters)?[0].spec().key.clone())
    });
    let request = write::trigger(key.await?, Some(payload.into()), auth::random_text().into());
    call.context.write(request).await?;
    Ok(call.version.success(Value::Null))
}

/// The highest ids come first.
pub(super) async fn list(call: Call) -> Reply<Value> {
    call.read(
        |Call {
             parameters,
             version,
             ..
         },
         state,
         groups| {
            let group = parameters.number(&["jobGroup"])?.filter(|id| *id > 0);
            let group = group
                .map(|_| groups.name_of(parameters.id(&["jobGroup"])?))
                .transpose()?;
            let status = parameters
                .number(&["triggerStatus"])?
                .filter(|status| *status >= 0);
            let [title, author, name] = ["jobDesc", "author", "executorHandler"]
                .map(|field| parameters.text(field).to_lowercase());
            let matches = |(job, handler): &(&Job, &Handler)| {
                let facts =
                    || form::facts_of(&job.spec().key.name, job.spec().description.as_deref());
                group.is_none_or(|group| handler.group == *group)
                    && status.is_none_or(|status| status == i64::from(is_started(job)))
                    && mentions(&handler.name, &name)
                    && (title.is_empty() || mentions(facts().1[0], &title))
                    && (author.is_empty() || mentions(facts().1[1], &author))
            };
            let mut jobs = Vec::from_iter(groups.jobs().filter(matches).map(|(job, _)| job));
            jobs.sort_by_cached_key(|job| (Reverse(id_of(job)), !has_schedule(job)));
            jobs.dedup_by_key(|job| id_of(job));
            let ((page, total), mut bytes) = (parameters.page_of(jobs)?, 0);
            let described = page.map(|job| {
                let info = describe(state, groups, job);
                bytes += json_bytes(&info);
                let too_large = || {
                    Error::new(
                        ProblemCode::TooLarge,
                        "the page is too large; ask for fewer jobs",
                    )
                };
                (bytes <= limits::PAGE_BYTES)
                    .then_some(info)
                    .ok_or_else(too_large)
            });
            Ok(version.page(described.collect::<Result<_>>()?, total))
        },
    )
    .await
}

fn describe(state: &State, groups: &Groups, job: &Job) -> Value {
    let mut info = form::fields_of(&JobDoc::brief(job.spec(), false));
    let group = job
        .spec()
        .action
        .handler()
        .map(|handler| groups.id_of(&handler.group));
    let millis =
        |time: Option<Time>| json!(time.filter(|_| is_started(job)).map_or(0, |time| time.0));
    let children = Vec::from_iter(children_of(state, job).iter().map(u32::to_string));
    // Jackson writes a date so, and reads it back.
    let date = |time: Time| {
        json!(format!(
            "{:.3}",
            time.timestamp().display_with_offset(jiff::tz::Offset::UTC)
        ))
    };
    let created = job.definition().created();
    let last_due = job.cursor().last_due().filter(|due| *due <= state.now());
    let more = [
        ("id", json!(id_of(job))),
        ("jobGroup", json!(group)),
        ("childJobId", json!(children.join(","))),
        ("triggerStatus", json!(u8::from(is_started(job)))),
        ("triggerLastTime", millis(last_due)),
        ("triggerNextTime", millis(next_at(state, job, wall_clock()))),
        ("addTime", date(created)),
        ("updateTime", Value::Null),
        ("glueUpdatetime", date(created)),
        ("glueRemark", json!("")),
    ];
    info.extend(more.map(|(name, value)| (name.into(), value)));
    info.into()
}

fn id_of(job: &Job) -> u32 {
    (job.spec().action.handler()).map_or(0, |handler| handler.xxl_id(job.id()))
}

fn has_schedule(job: &Job) -> bool {
    !matches!(job.spec().timing.trigger, Trigger::None | Trigger::After(_))
}

fn is_started(job: &Job) -> bool {
    has_schedule(job) && !job.definition().is_paused()
}

fn check_time_is_left(state: &State, spec: &Spec) -> Result<()> {
    let next =
        Schedule::new(&spec.timing, state.calendar_of(spec)).map(|each| each.next(wall_clock()));
    match next {
        Ok(None) => Err(invalid("the job's schedule has no time left".into())),
        _ => Ok(()),
    }
}

/// An imported child may have become several jobs. The one with its schedule comes first.
fn with_id<'a>(state: &'a State, groups: &Groups<'a>, id: u32) -> Vec<&'a Job> {
    // An id that Quorate made leads straight to its job, which spares a pass over all.
    let made_for =
        Handler::job_of_xxl_id(id).and_then(|id| state.job_named(&state.job(id)?.spec().key));
    if let Some(job) = made_for.filter(|job| groups.has_job(job) && id_of(job) == id) {
        return vec![job];
    }
    let mut jobs = Vec::from_iter(
        groups
            .jobs()
            .map(|(job, _)| job)
            .filter(|job| id_of(job) == id),
    );
    jobs.sort_by_key(|job| !has_schedule(job));
    jobs
}

/// At least one job.
fn find<'a>(
    state: &'a State,
    groups: &Groups<'a>,
    parameters: &Parameters,
) -> Result<Vec<&'a Job>> {
    let id = parameters.id(ID)?;
    let jobs = Some(with_id(state, groups, id)).filter(|jobs| !jobs.is_empty());
    jobs.ok_or_else(|| Error::not_found(format!("no job has the id {id}")))
}

fn children_of(state: &State, job: &Job) -> BTreeSet<u32> {
    let children = state
        .children_of(&job.spec().key)
        .filter_map(|id| state.job(id));
    children.map(id_of).filter(|id| *id > 0).collect()
}

/// A child names its parents here, so a parent's form can only repeat them.
fn check_children(parameters: &Parameters, children: BTreeSet<u32>) -> Result<()> {
    let given = parameters
        .text("childJobId")
        .split(',')
        .map(str::trim)
        .filter(|id| !id.is_empty());
    match given
        .map(|id| id.parse().ok())
        .collect::<Option<BTreeSet<u32>>>()
        == Some(children)
    {
        true => Ok(()),
        false => Err(Error::invalid(
            "childJobId",
            "it cannot be changed here; set `after` on the child in Quorate",
        )),
    }
}

fn check(call: &Call, state: &State, doc: JobDoc, condition: Condition) -> Result<Put> {
    let put = check_job(doc, &defaults(&call.context)?, state)?;
    check_calendar(&put.spec, state.calendar_of(&put.spec))?;
    Ok(Put { condition, ..put })
}

/// Writes the job that `plan` gives, and plans again if its condition no longer holds.
async fn put(
    call: &Call,
    plan: impl for<'a> FnOnce(&Call, &'a State, &Groups<'a>) -> Result<Put> + Copy + Send + 'static,
) -> Result<Key> {
    let mut tries = 1..TRIES;
    loop {
        let put = call.read(plan).await?;
        let key = put.spec.key.clone();
        match commit(
            &call.context,
            Apply {
                jobs: vec![put],
                ..Apply::default()
            },
        )
        .await
        {
            Err(error)
                if error.code() == ProblemCode::PreconditionFailed && tries.next().is_some() =>
            {
                call.context.cluster.read().await?;
            }
            written => return written.map(|_| key),
        }
    }
}

fn invalid(detail: String) -> Error {
    Error::new(ProblemCode::Invalid, detail)
}
