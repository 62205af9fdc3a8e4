//! What an attempt is told about itself, in its environment or its headers.

use std::borrow::Cow;

use crate::protocol::Grant;

pub(super) struct Fact<'a> {
    pub variable: &'static str,
    pub header: &'static str,
    /// `None` where it does not apply.
    pub value: Option<Cow<'a, str>>,
}

/// All but the payload, which a call gets as its body.
pub(super) fn of<'a>(grant: &'a Grant, worker: &'a str) -> impl Iterator<Item = Fact<'a>> {
    let text = |text: &'a str| Some(Cow::Borrowed(text));
    let shown = |value: &dyn ToString| Some(Cow::Owned(value.to_string()));
    let (ticket, timer) = (grant.ticket, grant.timer.as_ref());
    #[rustfmt::skip]
    let facts = [
        ("QUORATE_JOB", "Quorate-Job", text(&grant.job.name)),
        ("QUORATE_NAMESPACE", "Quorate-Namespace", text(&grant.job.namespace)),
        ("QUORATE_RUN", "Quorate-Run", shown(&ticket.run)),
        ("QUORATE_SCHEDULED_AT", "Quorate-Scheduled-At", shown(&grant.due)),
        ("QUORATE_SHARD", "Quorate-Shard", shown(&ticket.shard)),
        ("QUORATE_SHARDS", "Quorate-Shards", shown(&grant.shards)),
        ("QUORATE_SHARD_PARAM", "Quorate-Shard-Param", grant.param.as_deref().and_then(text)),
        ("QUORATE_ATTEMPT", "Quorate-Attempt", shown(&ticket.attempt)),
        ("QUORATE_FENCE", "Quorate-Fence", shown(&grant.fence.0)),
        ("QUORATE_WORKER", "Quorate-Worker", text(worker)),
        ("QUORATE_TIMER", "Quorate-Timer", timer.and_then(|(key, _)| text(key))),
        ("QUORATE_TIMER_VERSION", "Quorate-Timer-Version", timer.and_then(|(_, version)| shown(version))),
        ("QUORATE_IDEMPOTENCY_KEY", IDEMPOTENCY_KEY, Some(grant.idempotency_key().into())),
    ];
    facts.into_iter().map(|(variable, header, value)| Fact {
        variable,
        header,
        value,
    })
}

/// Its value is escaped already, and is the same text in a header as in the environment.
pub(super) const IDEMPOTENCY_KEY: &str = "Idempotency-Key";
