//! Creating, changing and deleting jobs and calendars. All checks come before the first change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{JobId, Key, Name, Namespace, Pool, Spec, Time, Trigger, limits};

use crate::audit::Target;
use crate::command::reply::{Applied, PutResult};
use crate::command::request::{Apply, Condition, Put};
use crate::jobs::job::{Job, stored_bytes};
use crate::refusal::Refusal;
use crate::state::State;

impl State {
    /// What the request would do now, or why it would be refused.
    pub fn preview(&self, apply: &Apply, now: Time) -> Result<Applied, Refusal> {
        let mut incoming = BTreeMap::<&Key, &Spec>::new();
        for (index, put) in apply.jobs.iter().enumerate() {
            if incoming.insert(&put.spec.key, &put.spec).is_some() {
                return Err(Refusal::invalid(
                    index,
                    "name",
                    format!("\"{}\" is given twice", put.spec.key),
                ));
            }
        }
        let namespaces: BTreeSet<&Name> = apply.prune.iter().collect();
        let pruned: BTreeSet<&Key> = (namespaces
            .into_iter()
            .flat_map(|namespace| self.jobs_in(Some(namespace), None)))
        .filter(|job| {
            job.set.is_some() && job.set == apply.set && !incoming.contains_key(&job.spec().key)
        })
        .map(|job| &job.spec().key)
        .take(limits::JOBS_PER_REQUEST + 1)
        .collect();
        if let Some(source) = apply.source.as_ref().filter(|_| apply.spare_other_sources) {
            for key in &pruned {
                let last = self.job_named(key).and_then(Job::source);
                (source.check_may_prune(key, last)).map_err(Refusal::Conflict)?;
            }
        }
        if pruned.len() > limits::JOBS_PER_REQUEST {
            return Err(Refusal::TooManyToPrune);
        }
        let proposed = ProposedJobs {
            state: self,
            incoming,
            pruned,
        };

        let calendars: BTreeSet<&Key> = apply.calendars.iter().map(|(key, _)| key).collect();
        let pools: BTreeSet<&Name> = apply.pools.iter().map(|(name, _)| name).collect();
        let mut applied = Applied::default();
        for (index, put) in apply.jobs.iter().enumerate() {
            // A file's past `at` is a mistake only if the job stands alone and is not an export's.
            let may_be_past = apply.set.is_some() && (apply.jobs.len() > 1 || put.paused.is_some());
            let earliest = if may_be_past { Time::MIN } else { now };
            applied.jobs.push(self.put_result(index, put, earliest)?);
            if let Some(pool) = &put.spec.pool
                && !Pool::is_lock(pool)
                && !pools.contains(pool)
                && !self.pools.contains_key(pool)
            {
                let message = format!("there is no pool named \"{pool}\"");
                return Err(Refusal::invalid(index, "pool", message));
            }
            if let Some(calendar) = put
                .spec
                .timing
                .calendar
                .as_ref()
                .map(|name| put.spec.key.sibling(name))
                && !calendars.contains(&calendar)
                && !self.calendars.contains_key(&calendar)
            {
                return Err(Refusal::invalid(
                    index,
                    "calendar",
                    format!("there is no calendar named \"{calendar}\""),
                ));
            }
        }
        proposed.check_parents(apply)?;
        applied
            .calendars
            .extend(
                apply
                    .calendars
                    .iter()
                    .map(|(key, calendar)| match self.calendars.get(key) {
                        None => PutResult::Created,
                        Some(old) if old == calendar => PutResult::Unchanged,
                        Some(_) => PutResult::Updated,
                    }),
            );
        applied.namespaces = self.namespace_results(&apply.namespaces)?;
        applied.pools = self.pool_results(&apply.pools)?;
        let pruned = proposed
            .pruned
            .into_iter()
            .filter_map(|key| self.job_named(key));
        (applied.pruned).extend(pruned.map(|job| (job.spec().key.clone(), job.pending_timers())));

        let created = |results: &[PutResult]| {
            results
                .iter()
                .filter(|result| **result == PutResult::Created)
                .count()
        };
        if self.names.len() + created(&applied.jobs) > limits::JOBS + applied.pruned.len() {
            return Err(Refusal::TooLarge(format!(
                "a cluster holds at most {} jobs",
                limits::JOBS
            )));
        }
        if self.calendars.len() + created(&applied.calendars) > limits::CALENDARS {
            return Err(Refusal::TooLarge(format!(
                "a cluster holds at most {} calendars",
                limits::CALENDARS
            )));
        }
        self.check_definition_bytes(&apply.jobs, limits::DEFINITION_BYTES)?;
        Ok(applied)
    }

    /// A request that makes the definitions no larger is always taken.
    fn check_definition_bytes(&self, puts: &[Put], most: u64) -> Result<(), Refusal> {
        let before = self.indexes.spec_bytes;
        // No request is nearly this large, so the usual one need not be measured.
        if before < most / 2 {
            return Ok(());
        }
        let replaced = puts.iter().filter_map(|put| self.job_named(&put.spec.key));
        let after = before + puts.iter().map(|put| stored_bytes(&put.spec)).sum::<u64>()
            - replaced.map(|job| job.spec_bytes).sum::<u64>();
        match after > most.max(before) {
            true => Err(Refusal::TooLarge(format!(
                "the definitions of all jobs may take {} MiB together",
                most >> 20
            ))),
            false => Ok(()),
        }
    }

    fn namespace_results(
        &self,
        namespaces: &[(Name, Namespace)],
    ) -> Result<Vec<PutResult>, Refusal> {
        let results =
            namespaces.iter().map(
                |(name, settings)| match self.context.namespaces.0.get(name) {
                    old if old.unwrap_or(&Namespace::default()) == settings => PutResult::Unchanged,
                    Some(_) => PutResult::Updated,
                    None => PutResult::Created,
                },
            );
        let results = Vec::from_iter(results);
        let created = results
            .iter()
            .filter(|result| **result == PutResult::Created);
        if self.context.namespaces.0.len() + created.count() > limits::NAMESPACES {
            return Err(Refusal::TooLarge(format!(
                "at most {} namespaces can have settings",
                limits::NAMESPACES
            )));
        }
        Ok(results)
    }

    /// Refuses to bring back a job whose calendar, pool or parents have gone, or that would close a cycle.
    pub(crate) fn check_references(&self, spec: &Arc<Spec>) -> Result<(), Refusal> {
        let put = Put {
            spec: spec.clone(),
            paused: None,
            condition: Condition::Absent,
        };
        let apply = Apply {
            jobs: vec![put],
            ..Apply::default()
        };
        // A job that has had its one time may come back for its history's sake.
        self.preview(&apply, Time::MIN).map(drop)
    }

    fn audit_put(&mut self, by: &Name, result: PutResult, target: Target) {
        match result {
            PutResult::Created => self.record_audit(by, "created", target, None),
            PutResult::Updated => self.record_audit(by, "edited", target, None),
            PutResult::Unchanged => {}
        }
    }

    fn put_result(&self, index: usize, put: &Put, now: Time) -> Result<PutResult, Refusal> {
        let old = self.job_named(&put.spec.key);
        put.condition.check(&put.spec.key, old)?;
        let trigger = &put.spec.timing.trigger;
        if let Trigger::At(at) = trigger
            && *at <= now
            && old.is_none_or(|old| old.spec().timing.trigger != *trigger)
        {
            return Err(Refusal::invalid(
                index,
                "at",
                format!("{at} has passed, so the job would never run"),
            ));
        }
        Ok(match old {
            None => PutResult::Created,
            Some(old)
                if *old.spec() == put.spec
                    && put
                        .paused
                        .is_none_or(|paused| paused == old.definition.is_paused()) =>
            {
                PutResult::Unchanged
            }
            Some(_) => PutResult::Updated,
        })
    }

    pub(super) fn apply_jobs(&mut self, by: &Name, apply: Apply) -> Result<Applied, Refusal> {
        let applied = self.preview(&apply, self.context.now)?;
        for ((name, mut settings), result) in apply.namespaces.into_iter().zip(&applied.namespaces)
        {
            if apply.keeps_slots {
                settings.slots = self
                    .context
                    .namespaces
                    .0
                    .get(&name)
                    .and_then(|stored| stored.slots);
            }
            self.audit_put(by, *result, Target::Namespace(name.clone()));
            self.put_namespace(name, settings);
        }
        for ((name, pool), result) in apply.pools.into_iter().zip(&applied.pools) {
            self.audit_put(by, *result, Target::Pool(name.clone()));
            self.pools.insert(name, pool);
        }
        for ((key, calendar), result) in apply.calendars.into_iter().zip(&applied.calendars) {
            self.audit_put(by, *result, Target::Calendar(key.clone()));
            if *result == PutResult::Updated {
                self.note_calendar_edit(&key, by);
            }
            self.calendars.insert(key, calendar);
        }
        if applied.calendars.contains(&PutResult::Updated) {
            self.continue_calendar_edits();
        }
        for (put, result) in apply.jobs.into_iter().zip(&applied.jobs) {
            let id = self.id_for(&put.spec);
            let stays_put = |job: &Job| job.set == apply.set && job.source == apply.source;
            if *result == PutResult::Unchanged
                && (apply.set.is_none() || self.job(id).is_some_and(stays_put))
            {
                continue;
            }
            self.unlink_from_parents(id);
            self.link_to_parents(id, &put.spec);
            self.change_job(id, |job, context| {
                if apply.set.is_some() {
                    (job.set, job.source) = (apply.set.clone(), apply.source.clone());
                    job.definition.mark_from_file();
                }
                job.spec_bytes = stored_bytes(&put.spec);
                match result {
                    PutResult::Created => job.create(put, by, context),
                    _ => job.edit(put, by, context),
                }
            });
        }
        for (key, _) in &applied.pruned {
            self.delete_unchecked(key, by);
        }
        Ok(applied)
    }

    /// The id that the job's name has, or a new one if the name is free.
    fn id_for(&mut self, spec: &Arc<Spec>) -> JobId {
        if let Some(id) = self.names.get(&spec.key).copied() {
            self.split_from_deleted(id);
            return id;
        }
        let id = self.next_job_id();
        self.insert_job(Job::new(id, spec.clone(), self.now()));
        id
    }

    pub(super) fn delete_job(
        &mut self,
        key: &Key,
        condition: Condition,
        by: &Name,
    ) -> Result<(), Refusal> {
        condition.check(key, self.job_named(key))?;
        if let Some(child) = self.children_of(key).find_map(|id| self.job(id)) {
            return Err(has_child(key, &child.spec().key));
        }
        self.delete_unchecked(key, by);
        Ok(())
    }

    fn delete_unchecked(&mut self, key: &Key, by: &Name) {
        if let Some(id) = self.names.get(key).copied() {
            self.unlink_from_parents(id);
            self.delete(id, by);
        }
    }

    pub(super) fn delete_calendar(&mut self, key: &Key, by: &Name) -> Result<(), Refusal> {
        let uses_it = |job: &&Job| job.spec().timing.calendar.as_ref() == Some(&key.name);
        if let Some(job) = self.jobs_in(Some(&key.namespace), None).find(uses_it) {
            return Err(Refusal::Conflict(format!(
                "job \"{}\" still uses calendar \"{key}\"",
                job.spec().key
            )));
        }
        match self.calendars.remove(key) {
            Some(_) => {
                self.record_audit(by, "deleted", Target::Calendar(key.clone()), None);
                Ok(())
            }
            None => Err(Refusal::NotFound(format!(
                "there is no calendar named \"{key}\""
            ))),
        }
    }
}

/// The jobs as they would be after a request.
struct ProposedJobs<'a> {
    state: &'a State,
    incoming: BTreeMap<&'a Key, &'a Spec>,
    pruned: BTreeSet<&'a Key>,
}

impl<'a> ProposedJobs<'a> {
    fn spec(&self, key: &Key) -> Option<&'a Spec> {
        let kept = || {
            self.state
                .job_named(key)
                .filter(|_| !self.pruned.contains(key))
                .map(|job| &**job.spec())
        };
        self.incoming.get(key).copied().or_else(kept)
    }

    /// Checks that every parent exists, and that no job comes after itself. The search for a cycle
    /// is depth-first, with a stack of its own so that a long chain cannot overflow the thread's.
    fn check_parents(&self, apply: &'a Apply) -> Result<(), Refusal> {
        for parent in &self.pruned {
            let children = self
                .state
                .children_of(parent)
                .filter_map(|id| self.spec(&self.state.job(id)?.spec().key));
            if let Some(child) = children
                .into_iter()
                .find(|child| child.parents().contains(&parent.name))
            {
                return Err(has_child(parent, &child.key));
            }
        }
        let mut acyclic = BTreeSet::<&Key>::new();
        for (index, put) in apply
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, put)| !put.spec.parents().is_empty())
        {
            // Each job on the way up, with how many of its parents have been looked at.
            let mut path: Vec<(&Spec, usize)> = vec![(&put.spec, 0)];
            let mut on_path = BTreeSet::from([&put.spec.key]);
            while let Some((spec, visited)) = path.pop() {
                let Some(name) = spec.parents().get(visited) else {
                    on_path.remove(&spec.key);
                    acyclic.insert(&spec.key);
                    continue;
                };
                path.push((spec, visited + 1));
                let key = spec.key.sibling(name);
                let Some(parent) = self.spec(&key) else {
                    return Err(Refusal::invalid(
                        index,
                        "after",
                        format!(
                            "\"{}\" comes after \"{key}\", but there is no such job",
                            spec.key
                        ),
                    ));
                };
                if on_path.contains(&key) {
                    let cycle = path
                        .iter()
                        .map(|(spec, _)| &*spec.key.name)
                        .skip_while(|each| *each != &**name);
                    let cycle: Vec<&str> = cycle.take(20).chain([&**name]).collect();
                    return Err(Refusal::invalid(
                        index,
                        "after",
                        format!("these jobs form a cycle: {}", cycle.join(" after ")),
                    ));
                }
                if !acyclic.contains(&key) {
                    on_path.insert(&parent.key);
                    path.push((parent, 0));
                }
            }
        }
        Ok(())
    }
}

impl Condition {
    fn check(self, key: &Key, job: Option<&Job>) -> Result<(), Refusal> {
        let message = match (self, job) {
            (Condition::Absent, Some(_)) => format!("a job named \"{key}\" exists already"),
            (Condition::Present | Condition::Revision(_), None) => {
                format!("there is no job named \"{key}\"")
            }
            (Condition::Revision(wanted), Some(job)) if wanted != job.definition.revision() => {
                format!(
                    "job \"{key}\" is at revision {}, not {wanted}",
                    job.definition.revision()
                )
            }
            _ => return Ok(()),
        };
        Err(Refusal::PreconditionFailed(message))
    }
}

fn has_child(parent: &Key, child: &Key) -> Refusal {
    Refusal::Conflict(format!(
        "job \"{child}\" comes after \"{parent}\"; change or delete it first"
    ))
}

#[cfg(test)]
mod tests {
    use quorate_model::{Action, Http};

    use super::*;

    fn put(name: &str, bytes: usize) -> Put {
        let action = Action::Http(Http {
            url: "http://billing/".into(),
            method: "POST".into(),
            headers: BTreeMap::new(),
            body: Some("b".repeat(bytes)),
            result: false,
            options: None,
        });
        Put {
            spec: Spec::new(Key::new("default", name), "UTC".into(), action).into(),
            paused: None,
            condition: Condition::Any,
        }
    }

    #[test]
    fn definitions_may_not_grow_past_their_total_and_may_always_shrink() {
        let (mut state, by) = (State::default(), "ops".into());
        for jobs in [vec![put("a", 100), put("b", 2000)], vec![put("a", 4000)]] {
            state
                .apply_jobs(
                    &by,
                    Apply {
                        jobs,
                        ..Apply::default()
                    },
                )
                .unwrap();
        }
        let fits = |state: &State, put, most| state.check_definition_bytes(&[put], most).is_ok();
        assert!(fits(&state, put("c", 1000), 8000) && !fits(&state, put("c", 3000), 8000));
        assert!(fits(&state, put("a", 3999), 5000) && !fits(&state, put("a", 4001), 5000));
        state
            .delete_job(&Key::new("default", "a"), Condition::Any, &by)
            .unwrap();
        assert!(fits(&state, put("c", 3000), 8000));
    }
}
