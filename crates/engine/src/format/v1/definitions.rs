//! Creating, changing and deleting jobs and calendars. All checks come before the first change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{JobId, Key, Name, Spec, Trigger};

use super::command::Apply;
use super::job::Job;
use super::limits;
use super::state::State;
use crate::{Condition, Definition, Put, PutResult};

/// What an `Apply` will do, judged from the state before it.
pub(super) struct ApplyPlan {
    /// In the order of the request.
    pub(super) jobs: Vec<PutResult>,
    calendars: Vec<PutResult>,
    pub(super) pruned: BTreeSet<Key>,
}

impl State {
    /// Gives `None` if the request is refused.
    pub(super) fn check_apply(&self, apply: &Apply) -> Option<ApplyPlan> {
        let incoming =
            BTreeMap::from_iter((apply.jobs.iter()).map(|put| (&put.spec.key, &*put.spec)));
        let namespaces = BTreeSet::from_iter(&apply.prune).into_iter();
        let pruned = (namespaces.flat_map(|namespace| self.jobs_in(namespace)))
            .filter(|job| job.definition.is_from_file() && !incoming.contains_key(&job.spec().key));
        let calendar_result = |(key, calendar): &(Key, _)| match self.calendars.get(key) {
            None => PutResult::Created,
            Some(old) if old == calendar => PutResult::Unchanged,
            Some(_) => PutResult::Updated,
        };
        let plan = ApplyPlan {
            jobs: (apply.jobs.iter().map(|put| self.put_result(put))).collect::<Option<_>>()?,
            calendars: apply.calendars.iter().map(calendar_result).collect(),
            pruned: pruned.map(|job| job.spec().key.clone()).collect(),
        };

        let proposed = |key: &Key| match incoming.get(key) {
            Some(spec) => Some(*spec),
            None if plan.pruned.contains(key) => None,
            None => self.job_named(key).map(|job| &**job.spec()),
        };
        let keeps_a_child = |parent: &Key| {
            (self
                .children_of(parent)
                .filter_map(|job| proposed(&job.spec().key)))
            .any(|child| child.parents().contains(&parent.name))
        };
        let calendars = BTreeSet::from_iter(apply.calendars.iter().map(|(key, _)| key));
        let has_calendar = |spec: &&Spec| {
            let key = (spec.timing.calendar.as_ref()).map(|name| spec.key.sibling(name));
            key.is_none_or(|key| calendars.contains(&key) || self.calendars.contains_key(&key))
        };
        let created = |all: &[PutResult]| {
            all.iter()
                .filter(|each| **each == PutResult::Created)
                .count()
        };
        let allowed = incoming.len() == apply.jobs.len()
            && incoming.values().all(has_calendar)
            && !plan.pruned.iter().any(keeps_a_child)
            && ancestry_is_sound(incoming.values().copied(), proposed)
            && self.jobs.len() + created(&plan.jobs) <= limits::JOBS + plan.pruned.len()
            && self.calendars.len() + created(&plan.calendars) <= limits::CALENDARS;
        allowed.then_some(plan)
    }

    fn put_result(&self, put: &Put) -> Option<PutResult> {
        let (old, trigger) = (self.job_named(&put.spec.key), &put.spec.timing.trigger);
        let would_never_run = matches!(trigger, Trigger::At(at) if *at <= self.context.now)
            && old.is_none_or(|old| old.spec().timing.trigger != *trigger);
        let is_same = |old: &Job| {
            let paused = old.definition.is_paused();
            *old.spec() == put.spec && put.paused.is_none_or(|wanted| wanted == paused)
        };
        match old {
            _ if would_never_run || !is_met(put.condition, old) => None,
            None => Some(PutResult::Created),
            Some(old) if is_same(old) => Some(PutResult::Unchanged),
            Some(_) => Some(PutResult::Updated),
        }
    }

    pub(super) fn carry_out(&mut self, apply: Apply, plan: &ApplyPlan, by: &Name) {
        for ((key, calendar), result) in apply.calendars.into_iter().zip(&plan.calendars) {
            if *result == PutResult::Updated {
                for id in self.jobs_using(&key) {
                    self.change_job(id, |job, context| job.calendar_changed(by, context));
                }
            }
            self.calendars.insert(key, calendar);
        }
        for (put, result) in apply.jobs.into_iter().zip(&plan.jobs) {
            let id = self.id_for(&put.spec);
            let is_marked = (self.jobs.get(&id)).is_some_and(|job| job.definition.is_from_file());
            if *result == PutResult::Unchanged && (!apply.from_file || is_marked) {
                continue;
            }
            self.unlink_from_parents(id);
            self.link_to_parents(id, &put.spec);
            self.change_job(id, |job, context| {
                if apply.from_file {
                    job.definition.mark_from_file();
                }
                match result {
                    PutResult::Created => job.create(put, by, context),
                    _ => job.edit(put, by, context),
                }
            });
        }
        for key in &plan.pruned {
            self.delete_unchecked(key, by);
        }
    }

    /// The id that the job's name has, or a new one if the name is free.
    fn id_for(&mut self, spec: &Arc<Spec>) -> JobId {
        if let Some(id) = self.names.get(&spec.key) {
            return *id;
        }
        self.last_job.0 += 1;
        let definition = Definition::new(self.last_job, spec.clone(), self.context.now);
        self.insert_job(Job::new(definition));
        self.last_job
    }

    pub(super) fn delete_job(&mut self, key: &Key, condition: Condition, by: &Name) {
        let job = self.job_named(key);
        if job.is_some() && is_met(condition, job) && self.children_of(key).next().is_none() {
            self.delete_unchecked(key, by);
        }
    }

    fn delete_unchecked(&mut self, key: &Key, by: &Name) {
        if let Some(&id) = self.names.get(key) {
            self.unlink_from_parents(id);
            self.change_job(id, |job, context| job.delete(by, context));
        }
    }

    pub(super) fn delete_calendar(&mut self, key: &Key) {
        if self.jobs_using(key).is_empty() {
            self.calendars.remove(key);
        }
    }

    fn jobs_using(&self, calendar: &Key) -> Vec<JobId> {
        let uses = |job: &&Job| job.spec().timing.calendar.as_ref() == Some(&calendar.name);
        (self.jobs_in(&calendar.namespace).filter(uses).map(Job::id)).collect()
    }
}

fn is_met(condition: Condition, job: Option<&Job>) -> bool {
    match condition {
        Condition::Any => true,
        Condition::Absent => job.is_none(),
        Condition::Present => job.is_some(),
        Condition::Revision(wanted) => job.is_some_and(|job| job.definition.revision() == wanted),
    }
}

/// Whether every ancestor of these jobs exists, and none comes after itself. The search is
/// depth-first, with a stack of its own so that a long chain cannot overflow the thread's.
fn ancestry_is_sound<'a>(
    jobs: impl Iterator<Item = &'a Spec>,
    find: impl Fn(&Key) -> Option<&'a Spec>,
) -> bool {
    let mut sound = BTreeSet::new();
    for job in jobs.filter(|job| !job.parents().is_empty()) {
        // Each job on the way up, with how many of its parents have been looked at.
        let (mut path, mut on_path) = (vec![(job, 0)], BTreeSet::from([&job.key]));
        while let Some((spec, visited)) = path.pop() {
            let Some(name) = spec.parents().get(visited) else {
                on_path.remove(&spec.key);
                sound.insert(&spec.key);
                continue;
            };
            path.push((spec, visited + 1));
            match find(&spec.key.sibling(name)) {
                Some(parent) if sound.contains(&parent.key) => {}
                Some(parent) if on_path.insert(&parent.key) => path.push((parent, 0)),
                _ => return false,
            }
        }
    }
    true
}
