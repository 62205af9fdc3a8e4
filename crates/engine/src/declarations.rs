//! Jobs that applications declare, and which of two versions' declarations stands.
//!
//! A declaration that the job has not had before is taken at once. An earlier one is taken again
//! only when those who made the present one have been gone for a while. So a rolling deploy changes
//! a job once, and so does a rollback, since instances declare again and again.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_model::{Action, Key, Name, Span, Spec, Time, WorkerId};
use quorate_protocol::Caller;
use serde::{Deserialize, Serialize};

use super::{Apply, Put, PutResult, Refusal, State};

const REMEMBERED: usize = 16;
/// A worker that has been gone no longer than this may only be restarting, or changing node.
const RESTART: Span = Span::seconds(15);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declare {
    pub caller: Caller,
    /// Each with a digest of what the application wrote.
    pub jobs: Vec<(Put, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeclareResult {
    Taken(PutResult),
    Superseded,
    Deleted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Declaration {
    present: u64,
    /// Newest first.
    earlier: Vec<u64>,
    /// The processes that made the present one, by their incarnations.
    makers: BTreeMap<WorkerId, u64>,
}

impl State {
    /// What the declaration would answer, if it would change nothing and so need not be logged.
    pub fn preview_declare(
        &self,
        declare: &Declare,
        now: Time,
    ) -> Result<Option<Vec<DeclareResult>>, Refusal> {
        let mut after = self.clone();
        after.around.now = now;
        let rulings = after.declare(&"".into(), declare.clone())?;
        let same = declare.jobs.iter().zip(&rulings).all(|((put, _), ruling)| {
            let key = &put.spec.key;
            !matches!(
                ruling,
                DeclareResult::Taken(PutResult::Created | PutResult::Updated)
            ) && self.declarations.get(key) == after.declarations.get(key)
        });
        Ok(same.then_some(rulings))
    }

    pub(super) fn declare(
        &mut self,
        by: &Name,
        declare: Declare,
    ) -> Result<Vec<DeclareResult>, Refusal> {
        let Declare { caller, jobs } = declare;
        let worker = self
            .worker_named(&caller.worker)
            .filter(|worker| worker.incarnation == caller.incarnation && !worker.left)
            .ok_or_else(|| {
                let name = &caller.worker;
                Refusal::Conflict(format!(
                    "this process of worker \"{name}\" has not joined; poll first"
                ))
            })?;
        let (maker, group) = (
            (worker.id, worker.incarnation),
            worker.profile.group.clone(),
        );
        let mut rulings = Vec::with_capacity(jobs.len());
        let (mut apply, mut places) = (Apply::default(), Vec::new());
        for (index, (put, digest)) in jobs.iter().enumerate() {
            self.check_group(index, put, group.as_ref())?;
            let ruling = self.rule_out(&put.spec.key, *digest, maker);
            if ruling.is_none() {
                let is_new = self.job_named(&put.spec.key).is_none();
                let paused = put.paused.filter(|_| is_new);
                apply.jobs.push(Put {
                    paused,
                    spec: self.still_stopped(&put.spec),
                    ..put.clone()
                });
                places.push(index);
            }
            rulings.push(ruling.unwrap_or(DeclareResult::Superseded));
        }
        let applied = self
            .apply_handlers(by, apply)
            .map_err(|refusal| match refusal {
                Refusal::Invalid {
                    index,
                    field,
                    message,
                } => Refusal::Invalid {
                    index: places.get(index).copied().unwrap_or(index),
                    field,
                    message,
                },
                refusal => refusal,
            })?;
        for (index, effect) in places.into_iter().zip(&applied.jobs) {
            rulings[index] = DeclareResult::Taken(*effect);
        }
        for ((put, digest), ruling) in jobs.iter().zip(&rulings) {
            if let DeclareResult::Taken(_) = ruling {
                self.note_declaration(&put.spec.key, *digest, maker);
            }
        }
        if applied.jobs.contains(&PutResult::Created) {
            self.forget_spent_declarations();
        }
        Ok(rulings)
    }

    /// An application's code does not know that an imported job had been switched off.
    fn still_stopped(&self, declared: &Arc<Spec>) -> Arc<Spec> {
        let paused = (self.job_named(&declared.key)).filter(|job| job.paused.is_some());
        let before = paused.and_then(|job| job.spec.action.handler());
        let mut spec = declared.clone();
        if before.is_some_and(|handler| handler.stopped)
            && let Action::Handler(handler) = Arc::make_mut(&mut Arc::make_mut(&mut spec).action)
        {
            handler.stopped = true;
        }
        spec
    }

    /// An application declares only its own jobs, and never takes another's name.
    fn check_group(&self, index: usize, put: &Put, group: Option<&Name>) -> Result<(), Refusal> {
        let is_own = |action: &Action| matches!(action, Action::Handler(handler) if Some(&handler.group) == group);
        let key = &put.spec.key;
        if !is_own(&put.spec.action) {
            return Err(Refusal::Invalid {
                index,
                field: "handler".into(),
                message: format!("job \"{key}\" must have a handler of this worker's own group"),
            });
        }
        match self.job_named(key) {
            Some(job) if !is_own(&job.spec.action) => Err(Refusal::Conflict(format!(
                "job \"{key}\" exists, and is not a handler job of this group; delete it, or declare another name"
            ))),
            _ => Ok(()),
        }
    }

    /// Why the job is to be left alone, if it is.
    fn rule_out(
        &self,
        key: &Key,
        digest: u64,
        (id, incarnation): (WorkerId, u64),
    ) -> Option<DeclareResult> {
        let known = self.declarations.get(key)?;
        if known.present != digest {
            let superseded = known.earlier.contains(&digest) && self.is_upheld(known);
            return superseded.then_some(DeclareResult::Superseded);
        }
        match self.job_named(key) {
            Some(_) => Some(DeclareResult::Taken(PutResult::Unchanged)),
            None => (known.makers.get(&id) == Some(&incarnation)).then_some(DeclareResult::Deleted),
        }
    }

    fn note_declaration(&mut self, key: &Key, digest: u64, (id, incarnation): (WorkerId, u64)) {
        let known = self.declarations.get(key);
        if known.is_some_and(|known| {
            known.present == digest && known.makers.get(&id) == Some(&incarnation)
        }) {
            return;
        }
        let mut next = known.cloned().unwrap_or(Declaration {
            present: digest,
            ..Declaration::default()
        });
        if next.present != digest {
            next.earlier.retain(|earlier| *earlier != digest);
            next.earlier
                .insert(0, std::mem::replace(&mut next.present, digest));
            next.earlier.truncate(REMEMBERED);
            next.makers.clear();
        }
        next.makers
            .retain(|id, incarnation| self.was_up_lately(*id, *incarnation));
        next.makers.insert(id, incarnation);
        self.declarations.insert(key.clone(), next);
    }

    /// Those of deleted jobs. Only a creation adds one, so this is when their number is bounded.
    fn forget_spent_declarations(&mut self) {
        let spent = (self.declarations.iter())
            .filter(|(key, known)| self.job_named(key).is_none() && !self.is_upheld(known));
        for key in Vec::from_iter(spent.map(|(key, _)| key.clone())) {
            self.declarations.remove(&key);
        }
    }

    fn is_upheld(&self, declaration: &Declaration) -> bool {
        let mut makers = declaration.makers.iter();
        makers.any(|(id, incarnation)| self.was_up_lately(*id, *incarnation))
    }

    fn was_up_lately(&self, id: WorkerId, incarnation: u64) -> bool {
        self.worker(id).is_some_and(|worker| {
            let gone_since = match worker.incarnation == incarnation {
                true => worker.absent_since,
                false => Some(worker.since),
            };
            gone_since.is_none_or(|since| self.around.now - since < RESTART)
        })
    }
}
