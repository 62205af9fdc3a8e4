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
        ("QUORATE_JOB", "quorate-job", text(&grant.job.name)),
        ("QUORATE_NAMESPACE", "quorate-namespace", text(&grant.job.namespace)),
        ("QUORATE_RUN", "quorate-run", shown(&ticket.run)),
        ("QUORATE_SCHEDULED_AT", "quorate-scheduled-at", shown(&grant.due)),
        ("QUORATE_SHARD", "quorate-shard", shown(&ticket.shard)),
        ("QUORATE_SHARDS", "quorate-shards", shown(&grant.shards)),
        ("QUORATE_SHARD_PARAM", "quorate-shard-param", grant.param.as_deref().and_then(text)),
        ("QUORATE_ATTEMPT", "quorate-attempt", shown(&ticket.attempt)),
        ("QUORATE_FENCE", "quorate-fence", shown(&grant.fence.0)),
        ("QUORATE_WORKER", "quorate-worker", text(worker)),
        ("QUORATE_TIMER", "quorate-timer", timer.and_then(|(key, _)| text(key))),
        ("QUORATE_TIMER_VERSION", "quorate-timer-version", timer.and_then(|(_, version)| shown(version))),
        ("QUORATE_IDEMPOTENCY_KEY", IDEMPOTENCY_KEY, Some(grant.idempotency_key().into())),
    ];
    facts.into_iter().map(|(variable, header, value)| Fact {
        variable,
        header,
        value,
    })
}

/// Its value is escaped already, and is the same text in a header as in the environment.
pub(super) const IDEMPOTENCY_KEY: &str = "idempotency-key";
