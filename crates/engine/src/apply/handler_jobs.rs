//! Writes by applications, which may manage only handler jobs.
//!
//! What such a caller may change depends on the job that a write finds. So the rule is checked here,
//! in the log's order, where no race with an admin's edit can get round it.

use std::sync::Arc;

use quorate_model::{Action, Key, Name, Spec, Time};

use crate::command::reply::{Applied, DeclareResult, PutResult};
use crate::command::request::{Apply, Condition, Declare, Put};
use crate::declarations::Declaration;
use crate::refusal::Refusal;
use crate::state::State;

impl State {
    /// As [`State::preview`], for a caller who may manage only handler jobs.
    pub fn preview_handlers(&self, apply: &Apply, now: Time) -> Result<Applied, Refusal> {
        for put in &apply.jobs {
            check_open_to_applications(&put.spec, "define")?;
            self.check_stored_job(&put.spec.key, "replace")?;
        }
        let applied = self.preview(&self.with_stored_notify(apply)?, now)?;
        for (key, _) in &applied.pruned {
            self.check_stored_job(key, "prune")?;
        }
        if let Some(((name, _), _)) = (apply.namespaces.iter().zip(&applied.namespaces))
            .find(|(_, result)| **result != PutResult::Unchanged)
        {
            return Err(Refusal::Forbidden(format!(
                "only an admin token can change the settings of namespace \"{name}\""
            )));
        }
        if let Some((name, _)) =
            (apply.pools.iter()).find(|(name, pool)| self.pools.get(name) != Some(pool))
        {
            return Err(Refusal::Forbidden(format!(
                "only an admin token can create or change pool \"{name}\""
            )));
        }
        // A calendar decides when jobs of any kind run.
        for (key, calendar) in &apply.calendars {
            if self.calendar(key) != Some(calendar) {
                return Err(Refusal::Forbidden(format!(
                    "only an admin token can create or change calendar \"{key}\""
                )));
            }
        }
        Ok(applied)
    }

    pub(super) fn apply_handlers(&mut self, by: &Name, apply: Apply) -> Result<Applied, Refusal> {
        self.preview_handlers(&apply, self.now())?;
        self.apply_jobs(by, self.with_stored_notify(&apply)?)
    }

    pub(super) fn delete_handler_job(
        &mut self,
        key: &Key,
        condition: Condition,
        by: &Name,
    ) -> Result<(), Refusal> {
        self.job_named(key).ok_or_else(|| self.no_job(key))?;
        self.check_stored_job(key, "delete")?;
        self.delete_job(key, condition, by)
    }

    fn check_stored_job(&self, key: &Key, verb: &str) -> Result<(), Refusal> {
        let stored = self.job_named(key);
        stored.map_or(Ok(()), |job| check_open_to_applications(job.spec(), verb))
    }

    /// `notify` makes nodes read secrets and call URLs, so only an admin sets it. An application that
    /// leaves it out keeps the stored one, so that a redeploy cannot silence a job's alerts.
    fn with_stored_notify(&self, apply: &Apply) -> Result<Apply, Refusal> {
        let mut apply = apply.clone();
        for put in &mut apply.jobs {
            let stored = self
                .job_named(&put.spec.key)
                .map_or(&[][..], |job| &job.spec().notify);
            if *put.spec.notify == *stored {
                continue;
            }
            if !put.spec.notify.is_empty() {
                return Err(Refusal::Forbidden(format!(
                    "`notify` of job \"{}\" is set only by an admin token, with `quorate apply` or the jobs routes; left out, it stays as it is",
                    put.spec.key
                )));
            }
            Arc::make_mut(&mut put.spec).notify = stored.into();
        }
        Ok(apply)
    }

    /// What the declaration would answer, if it would change nothing and so need not be logged.
    pub fn preview_declare(
        &self,
        declare: &Declare,
        now: Time,
    ) -> Result<Option<Vec<DeclareResult>>, Refusal> {
        let mut after = self.clone();
        after.context.now = now;
        let results = after.declare(&"".into(), declare.clone())?;
        let unchanged = declare.jobs.iter().zip(&results).all(|((put, _), result)| {
            let key = &put.spec.key;
            !matches!(
                result,
                DeclareResult::Taken(PutResult::Created | PutResult::Updated)
            ) && self.declarations.get(key) == after.declarations.get(key)
        });
        Ok(unchanged.then_some(results))
    }

    pub(super) fn declare(
        &mut self,
        by: &Name,
        declare: Declare,
    ) -> Result<Vec<DeclareResult>, Refusal> {
        let Declare { caller, jobs } = declare;
        let name = &caller.worker;
        let worker = (self.worker_named(name))
            .filter(|worker| worker.incarnation == caller.incarnation && !worker.left)
            .ok_or_else(|| {
                Refusal::Conflict(format!(
                    "this process of worker \"{name}\" has not joined; poll first"
                ))
            })?;
        let declarer = (worker.id, worker.incarnation);

        // The jobs that are to be written go into one `Apply`, whose results then replace theirs.
        let mut results = Vec::with_capacity(jobs.len());
        let (mut apply, mut applied_indexes) = (Apply::default(), Vec::new());
        for (index, (put, digest)) in jobs.iter().enumerate() {
            self.check_group(index, put, worker.profile.group.as_ref())?;
            let exists = self.job_named(&put.spec.key).is_some();
            let result = (self.declarations.get(&put.spec.key)).and_then(|known| {
                known.answer_without_change(*digest, declarer, exists, &self.context)
            });
            if result.is_none() {
                apply.jobs.push(Put {
                    spec: self.with_stored_stopped(&put.spec),
                    paused: put.paused.filter(|_| !exists),
                    condition: put.condition,
                });
                applied_indexes.push(index);
            }
            results.push(result.unwrap_or(DeclareResult::Superseded));
        }
        let applied = self.apply_handlers(by, apply).map_err(|mut refusal| {
            if let Refusal::Invalid { index, .. } = &mut refusal {
                *index = applied_indexes.get(*index).copied().unwrap_or(*index);
            }
            refusal
        })?;
        for (index, result) in applied_indexes.into_iter().zip(&applied.jobs) {
            results[index] = DeclareResult::Taken(*result);
        }

        for ((put, digest), result) in jobs.iter().zip(&results) {
            if let DeclareResult::Taken(_) = result {
                let known = self.declarations.entry(put.spec.key.clone());
                let known = known.or_insert_with(|| Declaration::new(*digest));
                known.record(*digest, declarer, &self.context);
            }
        }
        // Only a creation adds a declaration, so this is when their number has to be bounded.
        if applied.jobs.contains(&PutResult::Created) {
            self.forget_declarations_of_deleted_jobs();
        }
        Ok(results)
    }

    /// An application's code does not know that an imported job had been switched off.
    fn with_stored_stopped(&self, declared: &Arc<Spec>) -> Arc<Spec> {
        let paused = (self.job_named(&declared.key)).filter(|job| job.definition.is_paused());
        let stored = paused.and_then(|job| job.spec().action.handler());
        let mut spec = declared.clone();
        if stored.is_some_and(|handler| handler.stopped)
            && let Action::Handler(handler) = Arc::make_mut(&mut Arc::make_mut(&mut spec).action)
        {
            handler.stopped = true;
        }
        spec
    }

    /// An application declares only its own jobs, and never takes another's name.
    fn check_group(&self, index: usize, put: &Put, group: Option<&Name>) -> Result<(), Refusal> {
        let is_own = |spec: &Spec| {
            (spec.action.handler()).is_some_and(|handler| Some(&handler.group) == group)
        };
        let key = &put.spec.key;
        if !is_own(&put.spec) {
            let message = format!("job \"{key}\" must have a handler of this worker's own group");
            return Err(Refusal::invalid(index, "handler", message));
        }
        match self.job_named(key) {
            Some(job) if !is_own(job.spec()) => Err(Refusal::Conflict(format!(
                "job \"{key}\" exists, and is not a handler job of this group; delete it, or declare another name"
            ))),
            _ => Ok(()),
        }
    }

    fn forget_declarations_of_deleted_jobs(&mut self) {
        let unused = (self.declarations.iter()).filter(|(key, known)| {
            self.job_named(key).is_none() && !known.has_live_declarer(&self.context)
        });
        for key in Vec::from_iter(unused.map(|(key, _)| key.clone())) {
            self.declarations.remove(&key);
        }
    }
}

pub(crate) fn check_open_to_applications(spec: &Spec, verb: &str) -> Result<(), Refusal> {
    match spec.why_admin_only() {
        Some(why) => Err(Refusal::Forbidden(format!(
            "only an admin token can {verb} job \"{}\", {why}",
            spec.key
        ))),
        None => Ok(()),
    }
}
