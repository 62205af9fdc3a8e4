//! Checks job, calendar, pool and namespace documents into one `Apply`, and reports what that changed.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_api::document::HIDDEN;
use quorate_api::document::{
    CalendarDoc, Defaults, FieldError, JobDoc, NamespaceDoc, PoolDoc, ValueDoc, inherit_zones,
};
use quorate_api::wire::{
    self, AppliedCalendar, AppliedJob, AppliedNamespace, AppliedPool, Effect, ProblemCode, Warning,
};
use quorate_engine::{Applied, Apply, Condition, Put, PutResult, State};
use quorate_model::{Calendar, Key, Name, Namespace, Pool, Spec, limits};
use quorate_schedule::Schedule;

use super::context::RequestContext;
use super::error::{Error, Result};
use super::page::json_bytes;
use super::redact;
use super::warnings::{past_time, timers_left_behind, warnings};
use crate::server::auth::Permission;
use crate::server::cluster::wall_clock;

/// A checked request, and what the state held of it beforehand.
pub(super) struct Draft {
    pub apply: Apply,
    pub warnings: Vec<Warning>,
    jobs_before: Vec<Option<StoredJob>>,
    calendars_before: Vec<Option<Arc<Calendar>>>,
    namespaces_before: Vec<Namespace>,
    pools_before: Vec<Option<Pool>>,
    /// What a caller who is not the cluster's admin has stated as it stands. It is kept out of `apply`,
    /// where it could undo a change that the admin makes meanwhile.
    restated_namespaces: Vec<Name>,
    restated_pools: Vec<Name>,
}

/// The kind of body that holds the jobs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    File,
    List,
}

struct StoredJob {
    spec: Arc<Spec>,
    paused: bool,
    set: Option<Name>,
}

pub(super) fn defaults(context: &RequestContext) -> Result<Defaults> {
    Ok(Defaults {
        namespace: context.namespace()?,
        timezone: context.cluster.timezone(),
    })
}

pub(super) fn stored_zone(state: &State, job: &Key) -> Option<Name> {
    Some(state.job_named(job)?.spec().timing.timezone.clone())
}

pub(super) fn check_job(
    doc: JobDoc,
    defaults: &Defaults,
    state: &State,
) -> std::result::Result<Put, FieldError> {
    // Such a document was read with a lesser token, and writing it would destroy the real values.
    let hides = |table: &Option<BTreeMap<String, ValueDoc>>| {
        table
            .iter()
            .flatten()
            .any(|(_, value)| matches!(value, ValueDoc::Plain(text) if text == HIDDEN))
    };
    let hidden = [
        ("notify", redact::has_hidden_credentials(doc.notify.clone())),
        ("env", hides(&doc.env)),
        (
            "http.headers",
            doc.http.as_ref().is_some_and(|http| hides(&http.headers)),
        ),
        (
            "http.proxy",
            matches!(doc.http.as_ref().map(|http| &http.proxy), Some(Some(ValueDoc::Plain(url))) if url.contains(HIDDEN)),
        ),
        (
            "http.url",
            doc.http
                .as_ref()
                .is_some_and(|http| http.url.contains(HIDDEN)),
        ),
    ];
    if let Some((field, _)) = hidden.into_iter().find(|(_, hidden)| *hidden) {
        return Err(FieldError::new(
            field,
            format!(
                "holds {} in place of a value; read the job with an admin token",
                HIDDEN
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

/// Refuses a job that has no due time on its calendar's days.
pub(super) fn check_calendar(
    spec: &Spec,
    calendar: Option<&Arc<Calendar>>,
) -> std::result::Result<(), FieldError> {
    calendar.map_or(Ok(()), |calendar| {
        Ok(Schedule::new(&spec.timing, Some(calendar)).map(drop)?)
    })
}

impl Draft {
    pub(super) fn new(
        context: &RequestContext,
        state: &State,
        mut jobs: Vec<JobDoc>,
        calendars: Vec<CalendarDoc>,
        source: Source,
    ) -> Result<Draft> {
        let list = match source {
            Source::File => "jobs",
            Source::List => "",
        };
        check_count(calendars.len(), limits::CALENDARS, "calendars")?;
        let (defaults, now) = (defaults(context)?, wall_clock());
        let mut draft = Draft {
            apply: Apply::default(),
            warnings: Vec::new(),
            jobs_before: Vec::new(),
            calendars_before: Vec::new(),
            namespaces_before: Vec::new(),
            pools_before: Vec::new(),
            restated_namespaces: Vec::new(),
            restated_pools: Vec::new(),
        };
        let (mut incoming, mut days) = (BTreeMap::new(), 0);
        for (index, doc) in calendars.into_iter().enumerate() {
            let (key, calendar) = doc
                .into_calendar(&defaults.namespace)
                .map_err(|invalid| item("calendars", index, invalid))?;
            context.check_access(&key.namespace)?;
            days += calendar.add.len() + calendar.remove.len();
            check_count(days, limits::DAYS_PER_REQUEST, "days of calendars")?;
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
        inherit_zones(&mut jobs, &defaults, |key| stored_zone(state, key));
        for (index, doc) in jobs.into_iter().enumerate() {
            let put =
                check_job(doc, &defaults, state).map_err(|invalid| item(list, index, invalid))?;
            let (spec, key) = (&put.spec, &put.spec.key);
            context
                .check_access(&key.namespace)
                .map_err(|error| error.at(Some(index)))?;
            let calendar = spec
                .timing
                .calendar
                .as_ref()
                .and_then(|name| incoming.get(&key.sibling(name)));
            let calendar = calendar.or(state.calendar_of(spec));
            let mut remarks = warnings(state, spec, calendar, now);
            remarks.extend(past_time(state, spec, now));
            remarks.extend(timers_left_behind(state, spec));
            match check_calendar(spec, calendar) {
                Ok(()) => {}
                // An edit of its calendar can leave a job so, and its export must still apply.
                Err(invalid) if source == Source::File && put.paused.is_some() => {
                    remarks.push(invalid.to_string());
                }
                Err(invalid) => return Err(item(list, index, invalid)),
            }
            draft
                .warnings
                .extend(remarks.into_iter().map(|message| Warning {
                    namespace: key.namespace.to_string(),
                    job: key.name.to_string(),
                    message,
                }));
            draft
                .jobs_before
                .push(state.job_named(key).map(|job| StoredJob {
                    spec: job.spec().clone(),
                    paused: job.definition().is_paused(),
                    set: job.set().cloned(),
                }));
            draft.apply.jobs.push(put);
        }
        Ok(draft)
    }

    pub(super) fn add_namespaces(
        &mut self,
        context: &RequestContext,
        state: &State,
        docs: Vec<NamespaceDoc>,
    ) -> Result<()> {
        check_count(docs.len(), limits::NAMESPACES, "namespaces")?;
        let (stored, mut names) = (BTreeMap::from_iter(state.namespaces()), BTreeSet::new());
        for (index, doc) in docs.into_iter().enumerate() {
            if redact::has_hidden_credentials(doc.notify.clone()) {
                let fault =
                    format!("holds {HIDDEN} in place of a value; read it with an admin token");
                return Err(item("namespaces", index, FieldError::new("notify", fault)));
            }
            let (name, mut settings) =
                (doc.into_settings()).map_err(|invalid| item("namespaces", index, invalid))?;
            // No token is for a namespace named `*`, so only one for the whole cluster passes with that.
            if !context.principal.can_access(&name) {
                let token = &context.principal.token.name;
                let detail = format!("token \"{token}\" can set only its own namespace");
                let error = Error::new(ProblemCode::Forbidden, detail);
                return Err(error.in_field("namespaces.name").at(Some(index)));
            }
            if !names.insert(name.clone()) {
                let twice = FieldError::new("name", format!("\"{name}\" is given twice"));
                return Err(item("namespaces", index, twice));
            }
            let before = stored.get(&name).copied().cloned().unwrap_or_default();
            if !context.principal.may(Permission::ClusterAdmin) {
                if settings.slots.is_some() && settings.slots != before.slots {
                    let detail = "only an admin token for the whole cluster can change `slots`; left out, it stays as it is";
                    let error = Error::new(ProblemCode::Forbidden, detail);
                    return Err(error.in_field("namespaces.slots").at(Some(index)));
                }
                (settings.slots, self.apply.keeps_slots) = (before.slots, true);
                if settings == before {
                    self.restated_namespaces.push(name);
                    continue;
                }
            }
            self.namespaces_before.push(before);
            self.apply.namespaces.push((name, settings));
        }
        Ok(())
    }

    pub(super) fn add_pools(
        &mut self,
        context: &RequestContext,
        state: &State,
        docs: Vec<PoolDoc>,
    ) -> Result<()> {
        check_count(docs.len(), limits::POOLS, "pools")?;
        let (stored, mut names) = (BTreeMap::from_iter(state.pools()), BTreeSet::new());
        for (index, doc) in docs.into_iter().enumerate() {
            let (name, pool) = doc
                .into_pool()
                .map_err(|invalid| item("pools", index, invalid))?;
            if !names.insert(name.clone()) {
                let twice = FieldError::new("name", format!("\"{name}\" is given twice"));
                return Err(item("pools", index, twice));
            }
            let before = stored.get(&name).copied();
            if context.principal.may(Permission::ClusterAdmin) {
                self.pools_before.push(before.cloned());
                self.apply.pools.push((name, pool));
            } else if before == Some(&pool) {
                self.restated_pools.push(name);
            } else {
                let (field, change) = match before {
                    Some(Pool { size }) => {
                        ("pools.size", format!("change pool \"{name}\" from {size}"))
                    }
                    None => ("pools.name", format!("create pool \"{name}\"")),
                };
                let detail = format!("only an admin token for the whole cluster can {change}");
                return Err(Error::new(ProblemCode::Forbidden, detail)
                    .in_field(field)
                    .at(Some(index)));
            }
        }
        Ok(())
    }

    pub(super) fn report(
        self,
        context: &RequestContext,
        applied: Applied,
        dry_run: bool,
    ) -> wire::Applied {
        let job = |key: &Key, effect, (before, after)| AppliedJob {
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            effect,
            before,
            after,
            previous_set: None,
            pending_timers: None,
        };
        let doc = |spec: &Spec, paused| {
            Box::new(redact::definition(&context.principal, spec, Some(paused)))
        };
        // What a small request replaces may be far larger than itself.
        let room = Cell::new(limits::PAGE_BYTES);
        let has_room = || room.get() > 0;
        let jobs = self
            .apply
            .jobs
            .iter()
            .zip(self.jobs_before)
            .zip(applied.jobs)
            .map(|((put, before), effect)| {
                let previous_set = (before.as_ref().and_then(|job| job.set.as_ref()))
                    .filter(|set| Some(*set) != self.apply.set.as_ref())
                    .map(Name::to_string);
                let before = before.filter(|_| effect == PutResult::Updated && has_room());
                let docs = before.map(|StoredJob { spec, paused, .. }| {
                    let before = doc(&spec, paused);
                    let mut after = doc(&put.spec, put.paused.unwrap_or(paused));
                    if !context.principal.may(Permission::WriteAnyJob) {
                        after.notify.clone_from(&before.notify);
                    }
                    room.set(room.get().saturating_sub(json_bytes(&before)));
                    (before, after)
                });
                AppliedJob {
                    previous_set,
                    ..job(&put.spec.key, effect_of(effect), docs.unzip())
                }
            });
        let pruned = applied.pruned.iter().map(|(key, timers)| AppliedJob {
            pending_timers: Some(*timers),
            ..job(key, Effect::Deleted, (None, None))
        });
        let calendars = self
            .apply
            .calendars
            .iter()
            .zip(self.calendars_before)
            .zip(applied.calendars);
        let calendars = calendars.map(|(((key, calendar), before), effect)| {
            let before = before.filter(|_| effect == PutResult::Updated && has_room());
            let before = before.map(|before| CalendarDoc::from_calendar(key, &before));
            room.set(
                room.get()
                    .saturating_sub(before.as_ref().map_or(0, json_bytes)),
            );
            AppliedCalendar {
                namespace: key.namespace.to_string(),
                name: key.name.to_string(),
                effect: effect_of(effect),
                after: before
                    .is_some()
                    .then(|| CalendarDoc::from_calendar(key, calendar)),
                before,
            }
        });
        let namespaces = (self.apply.namespaces.iter())
            .zip(self.namespaces_before)
            .zip(applied.namespaces);
        let namespaces = namespaces.map(|(((name, after), before), effect)| {
            let doc = |settings| {
                (effect != PutResult::Unchanged)
                    .then(|| redact::namespace(&context.principal, name, settings))
            };
            AppliedNamespace {
                name: name.to_string(),
                effect: effect_of(effect),
                before: doc(&before),
                after: doc(after),
            }
        });
        let restated_namespaces = self
            .restated_namespaces
            .iter()
            .map(|name| AppliedNamespace {
                name: name.to_string(),
                effect: Effect::Unchanged,
                before: None,
                after: None,
            });
        let pools = (self
            .apply
            .pools
            .iter()
            .zip(self.pools_before)
            .zip(applied.pools))
        .map(|(((name, after), before), effect)| {
            let before = before.filter(|_| effect == PutResult::Updated);
            AppliedPool {
                name: name.to_string(),
                effect: effect_of(effect),
                after: before.as_ref().map(|_| PoolDoc::from_pool(name, after)),
                before: before.map(|before| PoolDoc::from_pool(name, &before)),
            }
        });
        let restated_pools = self.restated_pools.iter().map(|name| AppliedPool {
            name: name.to_string(),
            effect: Effect::Unchanged,
            before: None,
            after: None,
        });
        wire::Applied {
            dry_run,
            jobs: jobs.chain(pruned).collect(),
            calendars: calendars.collect(),
            namespaces: namespaces.chain(restated_namespaces).collect(),
            pools: pools.chain(restated_pools).collect(),
            warnings: self.warnings,
        }
    }
}

fn check_count(count: usize, most: usize, kind: &str) -> Result<()> {
    if count > most {
        let detail = format!("a request holds at most {most} {kind}; send it in parts");
        return Err(Error::new(ProblemCode::TooLarge, detail));
    }
    Ok(())
}

/// The error for one document of a list in the body.
fn item(list: &str, index: usize, invalid: FieldError) -> Error {
    let invalid = invalid.in_item(index);
    Error::from(FieldError {
        field: format!("{list}{}", invalid.field),
        ..invalid
    })
}

fn effect_of(effect: PutResult) -> Effect {
    match effect {
        PutResult::Created => Effect::Created,
        PutResult::Updated => Effect::Updated,
        PutResult::Unchanged => Effect::Unchanged,
    }
}
