//! What users have asked of a job: its spec, and whether it is paused or deleted.

use std::sync::Arc;

use quorate_model::{JobId, Name, Spec, Time};
use serde::{Deserialize, Serialize};

/// Who the record says paused a restored job. No caller's name has this form.
pub(crate) const RESTORE: &str = "(restore)";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    id: JobId,
    spec: Arc<Spec>,
    revision: u64,
    created: Time,
    paused: Option<Attribution>,
    from_file: bool,
    deleted: bool,
}

/// Who did something, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub by: Name,
    pub at: Time,
}

impl Definition {
    pub(crate) fn new(id: JobId, spec: Arc<Spec>, now: Time) -> Definition {
        Definition {
            id,
            spec,
            revision: 0,
            created: now,
            paused: None,
            from_file: false,
            deleted: false,
        }
    }

    pub(crate) fn id(&self) -> JobId {
        self.id
    }

    pub(crate) fn spec(&self) -> &Arc<Spec> {
        &self.spec
    }

    /// Rises with every change to the spec, its calendar, or the pause. A decision that was planned
    /// from another revision is ignored.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn created(&self) -> Time {
        self.created
    }

    pub fn paused(&self) -> Option<&Attribution> {
        self.paused.as_ref()
    }

    pub fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    pub(crate) fn is_paused_by_restore(&self) -> bool {
        self.paused().is_some_and(|pause| &*pause.by == RESTORE)
    }

    /// Whether a job file has held it.
    pub fn is_from_file(&self) -> bool {
        self.from_file
    }

    /// A deleted job keeps its name until its attempts end, so that a new job of the same name
    /// cannot start their rivals.
    pub(crate) fn is_deleted(&self) -> bool {
        self.deleted
    }

    /// Starts the job's life, or a deleted job's second one. The revision goes on from where it was.
    pub(crate) fn create(&mut self, spec: Arc<Spec>, now: Time) {
        (self.spec, self.created) = (spec, now);
        (self.deleted, self.paused) = (false, None);
        self.revise();
    }

    /// Gives the spec that it had.
    pub(crate) fn replace_spec(&mut self, spec: Arc<Spec>) -> Arc<Spec> {
        self.revise();
        std::mem::replace(&mut self.spec, spec)
    }

    pub(crate) fn revise(&mut self) {
        self.revision += 1;
    }

    /// Lets a request that makes two changes count them as one revision. Gives the revision it had.
    pub(crate) fn replace_revision(&mut self, revision: u64) -> u64 {
        std::mem::replace(&mut self.revision, revision)
    }

    pub(crate) fn set_paused(&mut self, by: &Name, at: Time) {
        self.paused = Some(Attribution { by: by.clone(), at });
    }

    pub(crate) fn clear_paused(&mut self) {
        self.paused = None;
    }

    pub(crate) fn mark_from_file(&mut self) {
        self.from_file = true;
    }

    pub(crate) fn set_id(&mut self, id: JobId) {
        self.id = id;
    }

    pub(crate) fn undelete(&mut self) {
        self.deleted = false;
        self.revise();
    }

    pub(crate) fn delete(&mut self) {
        (self.deleted, self.from_file) = (true, false);
        self.revise();
    }
}
