//! Writes by applications, which may manage only handler jobs. `None` means that one is refused.

use std::sync::Arc;

use quorate_model::{Action, Key, Name, Spec};

use super::command::Apply;
use super::definitions::ApplyPlan;
use super::state::State;
use crate::declarations::Declaration;
use crate::{Declare, DeclareResult, Put, PutResult};

impl State {
    /// A free name is open too.
    pub(super) fn is_open_to_applications(&self, key: &Key) -> bool {
        (self.job_named(key)).is_none_or(|job| job.spec().why_admin_only().is_none())
    }

    pub(super) fn apply_handlers(&mut self, mut apply: Apply, by: &Name) -> Option<ApplyPlan> {
        for Put { spec, .. } in &mut apply.jobs {
            if spec.why_admin_only().is_some() || !self.is_open_to_applications(&spec.key) {
                return None;
            }
            // Only an admin sets `notify`. An application that leaves it out keeps the stored one.
            let stored = (self.job_named(&spec.key)).map_or(&[][..], |job| &job.spec().notify);
            if spec.notify.is_empty() && !stored.is_empty() {
                Arc::make_mut(spec).notify = stored.into();
            } else if *spec.notify != *stored {
                return None;
            }
        }
        let plan = self.check_apply(&apply)?;
        let allowed = (plan.pruned.iter()).all(|key| self.is_open_to_applications(key))
            && (apply.calendars.iter()).all(|(key, days)| self.calendars.get(key) == Some(days));
        allowed.then(|| {
            self.carry_out(apply, &plan, by);
            plan
        })
    }

    pub(super) fn declare(&mut self, Declare { caller, jobs }: Declare, by: &Name) -> Option<()> {
        let worker = (self.context.workers.named(&caller.worker))
            .filter(|worker| worker.incarnation == caller.incarnation && !worker.left)?;
        let (declarer, group) = (
            (worker.id, worker.incarnation),
            worker.profile.group.as_ref(),
        );
        let is_own = |spec: &Spec| {
            (spec.action.handler()).is_some_and(|handler| Some(&handler.group) == group)
        };

        let (mut apply, mut taken) = (Apply::default(), Vec::new());
        for (mut put, digest) in jobs {
            let key = put.spec.key.clone();
            let stored = self.job_named(&key);
            if !is_own(&put.spec) || stored.is_some_and(|job| !is_own(job.spec())) {
                return None;
            }
            let answer = self.declarations.get(&key).and_then(|known| {
                known.answer_without_change(digest, declarer, stored.is_some(), &self.context)
            });
            if let None | Some(DeclareResult::Taken(_)) = answer {
                taken.push((key, digest));
            }
            if answer.is_some() {
                continue;
            }
            // An application's code does not know that an imported job had been switched off.
            if let Some(job) = stored.filter(|job| job.definition.is_paused())
                && (job.spec().action.handler()).is_some_and(|handler| handler.stopped)
                && let Action::Handler(handler) =
                    Arc::make_mut(&mut Arc::make_mut(&mut put.spec).action)
            {
                handler.stopped = true;
            }
            put.paused = put.paused.filter(|_| stored.is_none());
            apply.jobs.push(put);
        }
        let plan = self.apply_handlers(apply, by)?;

        for (key, digest) in taken {
            let known = (self.declarations.entry(key)).or_insert_with(|| Declaration::new(digest));
            known.record(digest, declarer, &self.context);
        }
        if plan.jobs.contains(&PutResult::Created) {
            let unused = (self.declarations.iter()).filter(|(key, known)| {
                self.job_named(key).is_none() && !known.has_live_declarer(&self.context)
            });
            for key in Vec::from_iter(unused.map(|(key, _)| key.clone())) {
                self.declarations.remove(&key);
            }
        }
        Some(())
    }
}
