//! A job as it was at an earlier time, read back from its changes. A change made at the very
//! instant of a due time is too late for it.

use std::sync::Arc;

use quorate_engine::{Attribution, ChangeKind, Job, Order, State};
use quorate_model::{Spec, Time};

pub(super) struct PastDefinition {
    pub(super) spec: Arc<Spec>,
    /// `None` if the job did not exist, or history no longer knows.
    pub(super) revision: Option<u64>,
    /// History still holds every change since, so `spec` is right.
    pub(super) certain: bool,
}

impl PastDefinition {
    pub(super) fn of(state: &State, job: &Job, at: Time) -> PastDefinition {
        let changes = job.history().changes();
        let since = || changes.revisions(state.store(), at, Order::Ascending);
        let spec = since().find_map(|change| match change.kind {
            ChangeKind::Edited { before } => Some(before),
            _ => None,
        });
        let next_revision = since().next();
        let revision = next_revision.map_or(job.definition().revision(), |change| {
            change.revision.saturating_sub(1)
        });
        let certain = changes.expired_through() < Some(at);
        PastDefinition {
            spec: spec.unwrap_or_else(|| job.spec().clone()),
            revision: (certain && at > job.definition().created()).then_some(revision),
            certain,
        }
    }
}

/// `Some` if the job was paused at that time, with who paused it if that is still known.
pub(super) fn pause_at(state: &State, job: &Job, at: Time) -> Option<Option<Attribution>> {
    let mut paused = None;
    let changes = job.history().changes();
    let mut known = changes.expired_through().is_none();
    for change in changes.revisions(state.store(), Time::MIN, Order::Ascending) {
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
