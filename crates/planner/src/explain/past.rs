//! A job as it was at an earlier time, read back from its changes. A change made at the very
//! instant of a due time is too late for it.

use quorate_engine::{Attribution, Change, ChangeKind, Job};
use quorate_model::{Spec, Time};

pub(super) struct PastDefinition<'a> {
    pub(super) spec: &'a Spec,
    /// `None` if the job did not exist, or history no longer knows.
    pub(super) revision: Option<u64>,
    /// History still holds every change since, so `spec` is right.
    pub(super) certain: bool,
}

impl<'a> PastDefinition<'a> {
    pub(super) fn of(job: &'a Job, at: Time) -> PastDefinition<'a> {
        let spec = since(job, at).find_map(|change| match &change.kind {
            ChangeKind::Edited { before } => Some(&**before),
            _ => None,
        });
        let next_revision = since(job, at).find(|change| change.kind.revises());
        let revision = next_revision.map_or(job.definition().revision(), |change| {
            change.revision.saturating_sub(1)
        });
        let certain = job.history().changes_evicted_through() < Some(at);
        PastDefinition {
            spec: spec.unwrap_or(job.spec()),
            revision: (certain && at > job.definition().created()).then_some(revision),
            certain,
        }
    }
}

/// Oldest first.
pub(super) fn since(job: &Job, at: Time) -> impl DoubleEndedIterator<Item = &Change> {
    job.history()
        .changes()
        .iter()
        .filter(move |change| change.at >= at)
}

/// `Some` if the job was paused at that time, with who paused it if that is still known.
pub(super) fn pause_at(job: &Job, at: Time) -> Option<Option<Attribution>> {
    let mut paused = None;
    let mut known = job.history().changes_evicted_through().is_none();
    for change in job.history().changes() {
        let attribution = || Attribution {
            by: change.by.clone(),
            at: change.at,
        };
        match change.kind {
            ChangeKind::Paused if change.at < at => paused = Some(Some(attribution())),
            ChangeKind::Paused => {}
            ChangeKind::Resumed { from } if from.map_or(change.at < at, |from| from <= at) => {
                paused = None
            }
            // It was resumed later, so it was paused, by a change that history has dropped.
            ChangeKind::Resumed { .. } if !known => paused = Some(None),
            _ => continue,
        }
        known = true;
    }
    match job.definition().paused() {
        Some(attribution) if attribution.at < at => Some(Some(attribution.clone())),
        _ => paused,
    }
}
