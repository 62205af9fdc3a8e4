//! What a token that is limited to one group may change: that group's handler jobs, and no other job.

use quorate_model::{JobId, Key, Name, Spec, Time};

use crate::command::request::{Apply, Request};
use crate::refusal::Refusal;
use crate::state::State;

impl State {
    /// A job that does not exist passes, since the request then fails by itself, or creates it.
    pub(super) fn check_within_group(
        &self,
        request: &Request,
        group: &Name,
        now: Time,
    ) -> Result<(), Refusal> {
        let check = |spec: &Spec| match spec.action.handler() {
            Some(handler) if handler.group == *group => Ok(()),
            _ => Err(Refusal::Forbidden(format!(
                "this token is for group \"{group}\", and job \"{}\" is not one of its handler jobs",
                spec.key
            ))),
        };
        let named = |key: &Key| self.job_named(key).map_or(Ok(()), |job| check(job.spec()));
        let numbered = |id: JobId| self.job(id).map_or(Ok(()), |job| check(job.spec()));
        let written = |spec: &Spec| {
            check(spec).and_then(|()| named(&spec.key))?;
            let stored = self.job_named(&spec.key).map(|job| &**job.spec());
            // An id may be another group's, and a child keeps its parent from being deleted.
            if xxl_id(spec).is_some() && xxl_id(spec) != stored.and_then(xxl_id) {
                return Err(Refusal::Forbidden(format!(
                    "this token is for group \"{group}\", and cannot give job \"{}\" an `xxl.id`",
                    spec.key
                )));
            }
            let is_new =
                |parent: &&Name| stored.is_none_or(|stored| !stored.parents().contains(parent));
            (spec.parents().iter().filter(is_new))
                .try_for_each(|parent| named(&spec.key.sibling(parent)))
        };
        let applied = |apply: &Apply| {
            apply.jobs.iter().try_for_each(|put| written(&put.spec))?;
            match apply.prune.is_empty() {
                true => Ok(()),
                false => {
                    (self.preview(apply, now)?.pruned.iter()).try_for_each(|(key, _)| named(key))
                }
            }
        };
        match request {
            Request::Apply(apply) | Request::ApplyHandlers(apply) => applied(apply),
            Request::Declare(declare) => declare
                .jobs
                .iter()
                .try_for_each(|(put, _)| written(&put.spec)),
            Request::Job { job, .. } | Request::DeleteHandlerJob { job, .. } => named(job),
            Request::Cancel(run) | Request::Rerun { run, .. } => numbered(run.job),
            Request::Callback(callback) => numbered(callback.ticket.run.job),
            Request::Rounds(rounds) => rounds.jobs.iter().try_for_each(|each| numbered(each.job)),
            Request::Undelete { job, id, .. } => {
                (self.find_deleted(job, *id)).map_or(Ok(()), |(_, job)| check(job.spec()))
            }
            Request::Once { request, .. } | Request::WithinGroup { request, .. } => {
                self.check_within_group(request, group, now)
            }
            Request::Forced { release, request } => {
                self.check_within_group(release, group, now)?;
                self.check_within_group(request, group, now)
            }
            Request::Batch(batch) => (batch.iter())
                .try_for_each(|each| self.check_within_group(&each.request, group, now)),
            // These touch no job, or take a role that is never limited to a group.
            Request::DeleteCalendar(_)
            | Request::DeletePool(_)
            | Request::OpenWindow { .. }
            | Request::CloseWindow(_)
            | Request::ForgetWorker(_)
            | Request::ForgetNode(_)
            | Request::RepairCursors
            | Request::ResumeRestored
            | Request::IssueToken(_)
            | Request::RevokeToken(_)
            | Request::SignOut { .. }
            | Request::TakeAlert { .. }
            | Request::AlertSent(_)
            | Request::Audit { .. }
            | Request::SetHistoryBytes(_)
            | Request::ListSecrets(_) => Ok(()),
        }
    }
}

fn xxl_id(spec: &Spec) -> Option<u32> {
    spec.action.handler()?.xxl.as_ref()?.id
}
