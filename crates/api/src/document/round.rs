//! The fields that say how a child takes part in its round: `when` and `shards_from`.

use quorate_model::{Name, Overlap, Placement, Shards, Spec, Trigger, When};

use super::error::FieldError;

/// Refuses a `when` or a `shards_from` that could have no effect, or that another field contradicts.
pub(super) fn check_round(spec: &Spec) -> Result<(), FieldError> {
    let needs_after = |field| Err(FieldError::new(field, "applies only to a job with `after`"));
    match (&spec.timing.trigger, &spec.shards_from) {
        (Trigger::After(parents), Some(source)) => check_fan_out(spec, parents, source),
        (Trigger::After(_), None) => Ok(()),
        (_, Some(_)) => needs_after("shards_from"),
        // The default passes, so that a child can be read, given another trigger and put back.
        (_, None) if spec.when == When::default() => Ok(()),
        (_, None) => needs_after("when"),
    }
}

fn check_fan_out(spec: &Spec, parents: &[Name], source: &Name) -> Result<(), FieldError> {
    if !parents.contains(source) {
        let message = format!("{source:?} is not a parent of this job; name it in `after` too");
        return Err(FieldError::new("shards_from", message));
    }
    let (field, reason) = if spec.shards != Shards::Count(1) {
        ("shards", "the parent's result lists the shards")
    } else if spec.placement == Placement::Every {
        ("placement", "`every` makes one shard for each worker")
    } else if !matches!(spec.overlap, Overlap::Queue | Overlap::Allow) {
        (
            "overlap",
            "each round has shards of its own, so none may be dropped; use `queue` or `allow`",
        )
    } else if spec.rate.is_some() {
        (
            "rate",
            "it limits only timers; `concurrency` limits these shards",
        )
    } else if spec.when == When::Failed && parents.len() == 1 {
        (
            "when",
            "with `failed`, the only parent has failed, and only a success has a result",
        )
    } else {
        return Ok(());
    };
    let message = format!("conflicts with `shards_from`: {reason}");
    Err(FieldError::new(field, message))
}
