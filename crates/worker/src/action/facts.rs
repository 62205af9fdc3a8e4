//! What an attempt is told about itself, in its environment or its headers.

use std::fmt::{self, Display};

use quorate_protocol::Grant;

pub(super) struct Fact<'a> {
    pub variable: &'static str,
    pub header: &'static str,
    /// `None` where it does not apply.
    pub value: Option<Value<'a>>,
}

pub(super) enum Value<'a> {
    /// A user's, which a header must escape. The others are plain ASCII.
    Text(&'a str),
    Shown(&'a dyn Display),
    IdempotencyKey(&'a Grant),
}

/// All but the payload, which a call gets as its body.
pub(super) fn of<'a>(grant: &'a Grant, worker: &'a str) -> impl Iterator<Item = Fact<'a>> {
    let text = |text: &'a str| Some(Value::Text(text));
    let shown = |value: &'a dyn Display| Some(Value::Shown(value));
    let (ticket, timer) = (&grant.ticket, grant.timer.as_ref());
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
        ("QUORATE_IDEMPOTENCY_KEY", "Idempotency-Key", Some(Value::IdempotencyKey(grant))),
    ];
    facts.into_iter().map(|(variable, header, value)| Fact {
        variable,
        header,
        value,
    })
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Text(text) => f.write_str(text),
            Value::Shown(value) => value.fmt(f),
            Value::IdempotencyKey(grant) => grant.write_idempotency_key(f),
        }
    }
}
