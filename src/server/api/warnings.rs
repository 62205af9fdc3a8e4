//! What is said of a job that is accepted, but may not do what was meant.

use std::sync::Arc;

use quorate_engine::State;
use quorate_model::{Calendar, Placement, Spec, Time, Trigger};
use quorate_planner::explain;

/// `calendar` is the one that the job names.
pub(super) fn warnings(
    state: &State,
    spec: &Spec,
    calendar: Option<&Arc<Calendar>>,
    now: Time,
) -> Vec<String> {
    let mut warnings = explain::warnings(state, spec, calendar, now);
    if spec.failover && spec.placement == Placement::Every {
        warnings.push(
            "`failover` cannot move a shard of `placement = \"every\"`, which belongs to its \
             worker; to have another worker take over, give `shards` a count instead"
                .into(),
        );
    }
    warnings.extend(timer_policy_without_timers(state, spec));
    warnings
}

/// Any job may be given timers later, so this cannot be refused. A job with no trigger is most
/// likely meant for them.
fn timer_policy_without_timers(state: &State, spec: &Spec) -> Option<String> {
    let stored = state.job_named(&spec.key);
    if spec.timing.trigger == Trigger::None || stored.is_some_and(|job| job.pending_timers() > 0) {
        return None;
    }
    let (field, limited) = match spec.rate {
        Some(_) => ("rate", "timers"),
        None if spec.shards_from.is_some() => return None,
        None if spec.concurrency != Spec::DEFAULT_CONCURRENCY => {
            ("concurrency", "timers and `shards_from`")
        }
        None => return None,
    };
    Some(format!(
        "`{field}` limits only {limited}, and it has none; `overlap`, `per_worker` and `pool` limit its other runs"
    ))
}

/// Nothing is said of a job that had this time already, since it had its chance to fire.
pub(super) fn past_time(state: &State, spec: &Spec, now: Time) -> Option<String> {
    let (trigger, stored) = (&spec.timing.trigger, state.job_named(&spec.key));
    let is_new = stored.is_none_or(|job| job.spec().timing.trigger != *trigger);
    match trigger {
        Trigger::At(at) if *at <= now && is_new => {
            Some(format!("at: {at} has passed, so the job will not fire"))
        }
        _ => None,
    }
}

/// Whoever mends a mistyped prune by applying again gets a new job, and not the one that was deleted.
pub(super) fn timers_left_behind(state: &State, spec: &Spec) -> Option<String> {
    let is_new = state.job_named(&spec.key).is_none();
    let deleted = is_new.then(|| state.deleted_named(&spec.key).next())??;
    (deleted.pending_timers > 0).then(|| {
        format!(
            "it is a new job, without the {} pending timers of the deleted one of that name; to \
             have those, delete this job, and `undelete` it with the id {}",
            deleted.pending_timers, deleted.id.0
        )
    })
}
