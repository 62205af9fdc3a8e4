//! `/jobinfo/*`, for the jobs that have an `xxl` table.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Extension;
use quorate_api::document::JobDoc;
use quorate_api::wire::ProblemCode;
use quorate_engine::{Apply, Condition, Job, Put, State};
use quorate_import::xxl::form;
use quorate_model::{Handler, Key, Time, Trigger, limits};
use serde_json::{Value, json};

use super::StatedGroups;
use super::envelope::Version;
use super::groups::{Groups, read};
use super::parameters::{Parameters, mentions};
use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::draft::{check_calendar, check_job, defaults};
use crate::server::api::error::{Error, Result};
use crate::server::api::page::json_bytes;
use crate::server::api::routes::{commit, delete, next_at};
use crate::server::auth;
use crate::server::cluster::{wall_clock, write};

const ID: &[&str] = &["id", "ids[]"];

pub(super) async fn add(
    Extension(context): Authorized,
    Extension(version): Extension<Version>,
    Extension(stated): Extension<StatedGroups>,
    parameters: Parameters,
) -> Reply<Value> {
    let [named, suffixed] = read(&context, stated, move |context, state, groups| {
        check_children(&parameters, BTreeSet::new())?;
        let group = groups.group(groups.name_of(parameters.id(&["jobGroup"])?)?);
        let timezone = context.cluster.timezone();
        let doc = form::new_job(&parameters, &group, &timezone, wall_clock()).map_err(invalid)?;
        let suffix = &auth::random_text()[..form::SUFFIX_CHARACTERS];
        let name = doc.name.as_ref().map(|name| format!("{name}-{suffix}"));
        let suffixed = check(
            context,
            state,
            JobDoc {
                name,
                ..doc.clone()
            },
            Condition::Absent,
        )?;
        let named = check(context, state, doc, Condition::Absent).ok();
        let named = named.filter(|put| state.job_named(&put.spec.key).is_none());
        Ok([named.unwrap_or_else(|| suffixed.clone()), suffixed])
    })
    .await?;
    // Any number of jobs may share a title, and another call may take the name meanwhile.
    let key = match put(&context, named).await {
        Err(error) if error.code() == ProblemCode::PreconditionFailed => {
            put(&context, suffixed).await?
        }
        written => written?,
    };
    let id = context.read_back(move |_, state| {
        Ok(id_of(
            state.job_named(&key).ok_or_else(|| state.no_job(&key))?,
        ))
    });
    Ok(version.success(json!(id.await?.to_string())))
}

pub(super) async fn update(
    Extension(context): Authorized,
    Extension(version): Extension<Version>,
    Extension(stated): Extension<StatedGroups>,
    parameters: Parameters,
) -> Reply<Value> {
    let checked = read(&context, stated, move |context, state, groups| {
        let job = match find(state, groups, &parameters)?[..] {
            [job] => job,
            _ => {
                return Err(invalid(
                    "several Quorate jobs share this id; edit them in Quorate".into(),
                ));
            }
        };
        check_children(&parameters, children_of(state, job))?;
        let group = groups.group(groups.name_of(parameters.id(&["jobGroup"])?)?);
        let mut stored = JobDoc::brief(job.spec(), false);
        stored.namespace = Some(job.spec().key.namespace.to_string());
        let doc = form::updated_job(stored, &parameters, &group, wall_clock()).map_err(invalid)?;
        check(
            context,
            state,
            doc,
            Condition::Revision(job.definition().revision()),
        )
    });
    put(&context, checked.await?).await?;
    Ok(version.success(Value::Null))
}

/// As in XXL-JOB, a job that is not there counts as removed.
pub(super) async fn remove(
    Extension(context): Authorized,
    Extension(version): Extension<Version>,
    Extension(stated): Extension<StatedGroups>,
    parameters: Parameters,
) -> Reply<Value> {
    let id = parameters.id(ID)?;
    let keys = read(&context, stated, move |_, state, groups| {
        let jobs = with_id(state, groups, id).into_iter();
        Ok(Vec::from_iter(jobs.map(|job| job.spec().key.clone())))
    });
    for key in keys.await? {
        delete(&context, key, Condition::Any).await?;
    }
    Ok(version.success(Value::Null))
}

pub(super) async fn start(
    Extension(context): Authorized,
    Extension(version): Extension<Version>,
    Extension(stated): Extension<StatedGroups>,
    parameters: Parameters,
) -> Reply<Value> {
    let key = read(&context, stated, move |_, state, groups| {
        let job = find(state, groups, &parameters)?[0];
        match has_schedule(job) {
            true if job.definition().is_paused() && has_no_time_left(state, job) => {
                Err(invalid("the job's schedule has no time left".into()))
            }
            true => Ok(job.spec().key.clone()),
            false => Err(invalid("the job has no schedule to start".into())),
        }
    });
    context.write(write::resume(key.await?, None)).await?;
    Ok(version.success(Value::Null))
}

/// It stops only a schedule. As in XXL-JOB, a stopped job still runs after its parent.
pub(super) async fn stop(
    Extension(context): Authorized,
    Extension(version): Extension<Version>,
    Extension(stated): Extension<StatedGroups>,
    parameters: Parameters,
) -> Reply<Value> {
    let key = read(&context, stated, move |_, state, groups| {
        let job = find(state, groups, &parameters)?[0];
        Ok(has_schedule(job).then(|| job.spec().key.clone()))
    });
    if let Some(key) = key.await? {
        context.write(write::pause(key)).await?;
    }
    Ok(version.success(Value::Null))
}

/// As in XXL-JOB, `executorParam` replaces the job's own even if it is empty or left out.
pub(super) async fn trigger(
    Extension(context): Authorized,
    Extension(version): Extension<Version>,
    Extension(stated): Extension<StatedGroups>,
    parameters: Parameters,
) -> Reply<Value> {
    if !parameters.text("addressList").is_empty() {
        return Err(Error::invalid(
            "addressList",
            "a trigger cannot choose its executors; leave it empty",
        ));
    }
    let payload = parameters.get("executorParam").cloned().unwrap_or_default();
    quorate_api::document::check_payload(&payload)?;
    let key = read(&context, stated, move |_, state, groups| {
        Ok(find(state, groups, &parameters)?[0].spec().key.clone())
    });
    let request = write::trigger(key.await?, Some(payload.into()), auth::random_text().into());
    context.write(request).await?;
    Ok(version.success(Value::Null))
}

/// The highest ids come first.
pub(super) async fn list(
    Extension(context): Authorized,
    Extension(version): Extension<Version>,
    Extension(stated): Extension<StatedGroups>,
    parameters: Parameters,
) -> Reply<Value> {
    read(&context, stated, move |_, state, groups| {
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
            let facts = || form::facts_of(&job.spec().key.name, job.spec().description.as_deref());
            group.is_none_or(|group| handler.group == *group)
                && status.is_none_or(|status| status == i64::from(is_started(job)))
                && mentions(&handler.name, &name)
                && (title.is_empty() || mentions(facts()[0], &title))
                && (author.is_empty() || mentions(facts()[1], &author))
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
    })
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

fn has_no_time_left(state: &State, job: &Job) -> bool {
    let schedule =
        quorate_schedule::Schedule::new(&job.spec().timing, state.calendar_of(job.spec()));
    schedule.is_ok_and(|schedule| schedule.next(wall_clock()).is_none())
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

fn check(
    context: &RequestContext,
    state: &State,
    doc: JobDoc,
    condition: Condition,
) -> Result<Put> {
    let put = check_job(doc, &defaults(context)?, state)?;
    check_calendar(&put.spec, state.calendar_of(&put.spec))?;
    Ok(Put { condition, ..put })
}

async fn put(context: &Arc<RequestContext>, put: Put) -> Result<Key> {
    let key = put.spec.key.clone();
    commit(
        context,
        Apply {
            jobs: vec![put],
            ..Apply::default()
        },
    )
    .await?;
    Ok(key)
}

fn invalid(detail: String) -> Error {
    Error::new(ProblemCode::Invalid, detail)
}
