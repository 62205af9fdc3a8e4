//! What an attempt is told about itself, in its environment or its headers.

use std::fmt::{self, Display};

use quorate_protocol::Grant;

pub(crate) struct Field<'a> {
    pub(crate) variable: &'static str,
    /// In lower case. It is sent in title case.
    pub(crate) header: &'static str,
    /// `None` where it does not apply.
    pub(crate) value: Option<Value<'a>>,
}

pub(crate) enum Value<'a> {
    /// Text that a user chose, which a header must escape. The other kinds are always ASCII.
    Text(&'a str),
    Ascii(&'a dyn Display),
    IdempotencyKey(&'a Grant),
}

/// The payload is not among them, since an HTTP call gets it as its body.
pub(crate) fn fields<'a>(grant: &'a Grant, worker: &'a str) -> impl Iterator<Item = Field<'a>> {
    let text = |text: &'a str| Some(Value::Text(text));
    let ascii = |value: &'a dyn Display| Some(Value::Ascii(value));
    let (ticket, timer) = (&grant.ticket, grant.timer.as_ref());
    #[rustfmt::skip]
    let fields = [
        ("QUORATE_JOB", "quorate-job", text(&grant.job.name)),
        ("QUORATE_NAMESPACE", "quorate-namespace", text(&grant.job.namespace)),
        ("QUORATE_RUN", "quorate-run", ascii(&ticket.run)),
        ("QUORATE_SCHEDULED_AT", "quorate-scheduled-at", ascii(&grant.due)),
        ("QUORATE_SHARD", "quorate-shard", ascii(&ticket.shard)),
        ("QUORATE_SHARDS", "quorate-shards", ascii(&grant.shards)),
        ("QUORATE_SHARD_PARAM", "quorate-shard-param", grant.param.as_deref().and_then(text)),
        ("QUORATE_ATTEMPT", "quorate-attempt", ascii(&ticket.attempt)),
        ("QUORATE_FENCE", "quorate-fence", ascii(&grant.fence.0)),
        ("QUORATE_WORKER", "quorate-worker", text(worker)),
        ("QUORATE_TIMER", "quorate-timer", timer.and_then(|(key, _)| text(key))),
        ("QUORATE_TIMER_VERSION", "quorate-timer-version", timer.and_then(|(_, version)| ascii(version))),
        ("QUORATE_IDEMPOTENCY_KEY", "idempotency-key", Some(Value::IdempotencyKey(grant))),
    ];
    fields.into_iter().map(|(variable, header, value)| Field {
        variable,
        header,
        value,
    })
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Text(text) => f.write_str(text),
            Value::Ascii(value) => value.fmt(f),
            Value::IdempotencyKey(grant) => grant.write_idempotency_key(f),
        }
    }
}
