//! Creating, changing and deleting jobs and calendars. All checks come before the first change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{JobId, Key, Name, Reason, Spec, Time, Trigger, Verdict, limits};

use super::index::Footprint;
use super::job::end_waiting;
use super::{
    Applied, Apply, Attribution, ChangeKind, Condition, Cursor, History, Job, Put, PutResult,
    Refusal, State, Surroundings, Timers,
};

impl State {
    /// What the request would do now, or why it would be refused.
    pub fn preview(&self, apply: &Apply, now: Time) -> Result<Applied, Refusal> {
        let mut incoming = BTreeMap::<&Key, &Spec>::new();
        for (index, put) in apply.jobs.iter().enumerate() {
            if incoming.insert(&put.spec.key, &put.spec).is_some() {
                return Err(invalid(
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
        .filter(|job| job.from_file && !incoming.contains_key(&job.spec.key))
        .map(|job| &job.spec.key)
        .collect();
        let after = Outlook {
            state: self,
            incoming,
            pruned,
        };

        let calendars: BTreeSet<&Key> = apply.calendars.iter().map(|(key, _)| key).collect();
        let mut applied = Applied::default();
        for (index, put) in apply.jobs.iter().enumerate() {
            applied.jobs.push(self.effect_of(index, put, now)?);
            if let Some(calendar) = put
                .spec
                .timing
                .calendar
                .as_ref()
                .map(|name| put.spec.key.sibling(name))
                && !calendars.contains(&calendar)
                && !self.calendars.contains_key(&calendar)
            {
                return Err(invalid(
                    index,
                    "calendar",
                    format!("there is no calendar named \"{calendar}\""),
                ));
            }
        }
        after.check_parents(apply)?;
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
        applied.pruned = after.pruned.into_iter().cloned().collect();

        let created = |effects: &[PutResult]| {
            effects
                .iter()
                .filter(|effect| **effect == PutResult::Created)
                .count()
        };
        if self.jobs.len() + created(&applied.jobs) > limits::JOBS + applied.pruned.len() {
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
        Ok(applied)
    }

    fn effect_of(&self, index: usize, put: &Put, now: Time) -> Result<PutResult, Refusal> {
        let old = self.job_named(&put.spec.key);
        put.condition.check(&put.spec.key, old)?;
        let trigger = &put.spec.timing.trigger;
        if let Trigger::At(at) = trigger
            && *at <= now
            && old.is_none_or(|old| old.spec.timing.trigger != *trigger)
        {
            return Err(invalid(
                index,
                "at",
                format!("{at} has passed, so the job would never run"),
            ));
        }
        Ok(match old {
            None => PutResult::Created,
            Some(old)
                if old.spec == put.spec
                    && put
                        .paused
                        .is_none_or(|paused| paused == old.paused.is_some()) =>
            {
                PutResult::Unchanged
            }
            Some(_) => PutResult::Updated,
        })
    }

    pub(super) fn apply_jobs(&mut self, by: &Name, apply: Apply) -> Result<Applied, Refusal> {
        let applied = self.preview(&apply, self.around.now)?;
        for ((key, calendar), effect) in apply.calendars.into_iter().zip(&applied.calendars) {
            if *effect == PutResult::Updated {
                for id in self.users_of(&key).map(|job| job.id).collect::<Vec<_>>() {
                    self.change(id, |job, around| job.calendar_changed(by, around));
                }
            }
            self.calendars.insert(key, calendar);
        }
        for (put, effect) in apply.jobs.into_iter().zip(&applied.jobs) {
            let id = self.id_for(&put.spec);
            if *effect == PutResult::Unchanged
                && (!apply.from_file || self.job(id).is_some_and(|job| job.from_file))
            {
                continue;
            }
            self.link_to_parents(id, Some(&put.spec));
            self.change(id, |job, around| {
                job.from_file |= apply.from_file;
                match effect {
                    PutResult::Created => job.create(put, by, around),
                    _ => job.edit(put, by, around),
                }
            });
        }
        for key in &applied.pruned {
            self.remove(key, by);
        }
        Ok(applied)
    }

    /// The id under the job's name, which is given out now if the name is free.
    fn id_for(&mut self, spec: &Arc<Spec>) -> JobId {
        *self.names.entry(spec.key.clone()).or_insert_with(|| {
            self.last_job.0 += 1;
            let job = Job::new(self.last_job, spec.clone(), self.around.now);
            self.indexes
                .update(job.id, Footprint::default(), Footprint::of(&job));
            self.jobs.insert(job);
            self.last_job
        })
    }

    fn link_to_parents(&mut self, id: JobId, new: Option<&Spec>) {
        if let Some(old) = self.jobs.get(id) {
            for parent in old.spec.parents() {
                self.children.remove(&(old.spec.key.sibling(parent), id));
            }
        }
        if let Some(new) = new {
            self.children.extend(
                new.parents()
                    .iter()
                    .map(|parent| (new.key.sibling(parent), id)),
            );
        }
    }

    pub(super) fn delete_job(
        &mut self,
        key: &Key,
        condition: Condition,
        by: &Name,
    ) -> Result<(), Refusal> {
        condition.check(key, self.job_named(key))?;
        if let Some(child) = self.children_of(key).find_map(|id| self.job(id)) {
            return Err(still_a_parent(key, &child.spec.key));
        }
        self.remove(key, by);
        Ok(())
    }

    fn remove(&mut self, key: &Key, by: &Name) {
        if let Some(id) = self.names.get(key).copied() {
            self.link_to_parents(id, None);
            self.change(id, |job, around| job.delete(by, around));
        }
    }

    pub(super) fn delete_calendar(&mut self, key: &Key) -> Result<(), Refusal> {
        if let Some(job) = self.users_of(key).next() {
            return Err(Refusal::Conflict(format!(
                "job \"{}\" still uses calendar \"{key}\"",
                job.spec.key
            )));
        }
        match self.calendars.remove(key) {
            Some(_) => Ok(()),
            None => Err(Refusal::NotFound(format!(
                "there is no calendar named \"{key}\""
            ))),
        }
    }

    fn users_of<'a>(&'a self, calendar: &'a Key) -> impl Iterator<Item = &'a Job> {
        let jobs = self.jobs_in(Some(&calendar.namespace), None);
        jobs.filter(|job| job.spec.timing.calendar.as_ref() == Some(&calendar.name))
    }
}

/// The jobs as they would be after a request.
struct Outlook<'a> {
    state: &'a State,
    incoming: BTreeMap<&'a Key, &'a Spec>,
    pruned: BTreeSet<&'a Key>,
}

impl<'a> Outlook<'a> {
    fn spec(&self, key: &Key) -> Option<&'a Spec> {
        let kept = || {
            self.state
                .job_named(key)
                .filter(|_| !self.pruned.contains(key))
                .map(|job| &*job.spec)
        };
        self.incoming.get(key).copied().or_else(kept)
    }

    /// Every parent exists, and no job comes after itself.
    fn check_parents(&self, apply: &'a Apply) -> Result<(), Refusal> {
        for parent in &self.pruned {
            let children = self
                .state
                .children_of(parent)
                .filter_map(|id| self.spec(&self.state.job(id)?.spec.key));
            if let Some(child) = children
                .into_iter()
                .find(|child| child.parents().contains(&parent.name))
            {
                return Err(still_a_parent(parent, &child.key));
            }
        }
        let mut cleared = BTreeSet::<&Key>::new();
        for (index, put) in apply
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, put)| !put.spec.parents().is_empty())
        {
            // Each job on the way up, with how many of its parents have been looked at.
            let mut path: Vec<(&Spec, usize)> = vec![(&put.spec, 0)];
            let mut on_path = BTreeSet::from([&put.spec.key]);
            while let Some((spec, seen)) = path.pop() {
                let Some(name) = spec.parents().get(seen) else {
                    on_path.remove(&spec.key);
                    cleared.insert(&spec.key);
                    continue;
                };
                path.push((spec, seen + 1));
                let key = spec.key.sibling(name);
                let Some(parent) = self.spec(&key) else {
                    return Err(invalid(
                        index,
                        "after",
                        format!(
                            "\"{}\" comes after \"{key}\", but there is no such job",
                            spec.key
                        ),
                    ));
                };
                if on_path.contains(&key) {
                    let ring = path
                        .iter()
                        .map(|(spec, _)| &*spec.key.name)
                        .skip_while(|each| *each != &**name);
                    let ring: Vec<&str> = ring.take(20).chain([&**name]).collect();
                    return Err(invalid(
                        index,
                        "after",
                        format!("these jobs form a cycle: {}", ring.join(" after ")),
                    ));
                }
                if !cleared.contains(&key) {
                    on_path.insert(&parent.key);
                    path.push((parent, 0));
                }
            }
        }
        Ok(())
    }
}

impl Job {
    fn create(&mut self, put: Put, by: &Name, around: &mut Surroundings) {
        (self.spec, self.created, self.deleted) = (put.spec, around.now, false);
        self.revision += 1;
        self.record(by, ChangeKind::Created, around);
        self.paused = None;
        self.start_schedule(around.now);
        if put.paused == Some(true) {
            self.paused = Some(Attribution {
                by: by.clone(),
                at: around.now,
            });
            self.cursor = Cursor::Idle;
            self.record(by, ChangeKind::Paused, around);
        }
    }

    fn edit(&mut self, put: Put, by: &Name, around: &mut Surroundings) {
        let revision = self.revision;
        if put.spec != self.spec {
            self.withdraw_early_firings(around.now);
            let rescheduled = put.spec.timing != self.spec.timing;
            if rescheduled {
                self.stop_schedule(Reason::JobChanged, around);
            }
            let before = std::mem::replace(&mut self.spec, put.spec);
            self.follow_notify(&before.notify);
            self.parents_done
                .retain(|parent, _| self.spec.parents().contains(parent));
            if rescheduled {
                self.start_schedule(around.now);
            }
            self.revision += 1;
            self.record(by, ChangeKind::Edited { before }, around);
        }
        // One request makes one revision, even if it both edits and pauses.
        let edited = std::mem::replace(&mut self.revision, revision);
        match put.paused {
            Some(true) => self.pause(by, around),
            Some(false) => self.resume(None, by, around),
            None => {}
        }
        self.revision = self.revision.max(edited);
    }

    pub(super) fn pause(&mut self, by: &Name, around: &mut Surroundings) {
        // A pause after a restore is the caller's own, which resuming the restored jobs leaves alone.
        if self
            .paused
            .as_ref()
            .is_none_or(|mark| &*mark.by == super::restore::RESTORE)
        {
            self.withdraw_early_firings(around.now);
            self.stop_schedule(Reason::Paused, around);
            self.paused = Some(Attribution {
                by: by.clone(),
                at: around.now,
            });
            self.revision += 1;
            self.record(by, ChangeKind::Paused, around);
        }
    }

    pub(super) fn resume(&mut self, from: Option<Time>, by: &Name, around: &mut Surroundings) {
        if self.paused.take().is_some() {
            self.owed_before = from.map_or(Time::MIN, |_| around.now);
            self.start_schedule(from.map_or(around.now, |from| Time(from.0.saturating_sub(1))));
            self.revision += 1;
            self.record(by, ChangeKind::Resumed { from }, around);
        }
    }

    fn calendar_changed(&mut self, by: &Name, around: &mut Surroundings) {
        self.withdraw_early_firings(around.now);
        // What is due already was due under the old calendar, and still runs.
        match (self.cursor, &self.spec.timing.trigger) {
            (Cursor::Next(due), _) if due <= around.now => {}
            (Cursor::PlanFrom(_) | Cursor::AfterRun | Cursor::Broken { .. }, _) => {}
            // The delay goes on from where it is.
            (Cursor::Next(due), Trigger::Delay(delay)) => {
                self.cursor = Cursor::PlanFrom(around.now.min(due - *delay))
            }
            _ => self.start_schedule(around.now),
        }
        self.revision += 1;
        self.record(by, ChangeKind::CalendarChanged, around);
    }

    fn delete(&mut self, by: &Name, around: &mut Surroundings) {
        self.withdraw_early_firings(around.now);
        self.revision += 1;
        self.record(by, ChangeKind::Deleted, around);
        (self.deleted, self.from_file, self.cursor) = (true, false, Cursor::Idle);
        (self.history, self.timers) = (History::default(), Timers::default());
        self.backfill.clear();
        self.parents_done.clear();
        for run in &mut self.live {
            end_waiting(run, Verdict::Cancelled(Reason::JobChanged));
        }
    }
}

impl Condition {
    fn check(self, key: &Key, job: Option<&Job>) -> Result<(), Refusal> {
        let complaint = match (self, job) {
            (Condition::Absent, Some(_)) => format!("a job named \"{key}\" exists already"),
            (Condition::Present | Condition::Revision(_), None) => {
                format!("there is no job named \"{key}\"")
            }
            (Condition::Revision(wanted), Some(job)) if wanted != job.revision => {
                format!(
                    "job \"{key}\" is at revision {}, not {wanted}",
                    job.revision
                )
            }
            _ => return Ok(()),
        };
        Err(Refusal::PreconditionFailed(complaint))
    }
}

fn invalid(index: usize, field: &str, message: String) -> Refusal {
    Refusal::Invalid {
        index,
        field: field.into(),
        message,
    }
}

fn still_a_parent(parent: &Key, child: &Key) -> Refusal {
    Refusal::Conflict(format!(
        "job \"{child}\" comes after \"{parent}\"; change or delete it first"
    ))
}
