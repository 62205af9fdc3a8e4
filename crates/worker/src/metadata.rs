//! What an attempt is told about itself, in its environment or its headers.

use std::fmt::{self, Display};

use hyper::header::HeaderName;
use percent_encoding::{AsciiSet, CONTROLS};
use quorate_api::attempt::LocalTime;
use quorate_protocol::Grant;

/// What a header cannot carry as it is, and the escape character. All that is not ASCII is escaped too.
pub(crate) const ESCAPED_IN_HEADERS: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub(crate) struct Field<'a> {
    pub(crate) variable: &'static str,
    /// In lower case. It is sent in title case.
    pub(crate) header: HeaderName,
    /// `None` where it does not apply.
    pub(crate) value: Option<Value<'a>>,
    /// A job may set this one itself, as it could before Quorate did, and then its own value stands.
    pub(crate) is_default: bool,
}

pub(crate) enum Value<'a> {
    /// Text that a user chose, which a header must escape. The other kinds are always ASCII.
    Text(&'a str),
    Ascii(&'a dyn Display),
    Date(LocalTime),
    LocalTime(LocalTime),
    IdempotencyKey(&'a Grant),
}

/// Checks the name while compiling, and not at each call.
macro_rules! header {
    ($name:literal) => {
        const { HeaderName::from_static($name) }
    };
}

/// The payload is not among them, since an HTTP call gets it as its body.
pub(crate) fn fields<'a>(grant: &'a Grant, worker: &'a str) -> impl Iterator<Item = Field<'a>> {
    let text = |text: &'a str| Some(Value::Text(text));
    let ascii = |value: &'a dyn Display| Some(Value::Ascii(value));
    let (ticket, timer) = (&grant.ticket, grant.timer.as_ref());
    #[rustfmt::skip]
    let fields = [
        ("QUORATE_JOB", header!("quorate-job"), text(&grant.job.name)),
        ("QUORATE_NAMESPACE", header!("quorate-namespace"), text(&grant.job.namespace)),
        ("QUORATE_RUN", header!("quorate-run"), ascii(&ticket.run)),
        ("QUORATE_SCHEDULED_AT", header!("quorate-scheduled-at"), ascii(&grant.due)),
        ("QUORATE_SHARD", header!("quorate-shard"), ascii(&ticket.shard)),
        ("QUORATE_SHARDS", header!("quorate-shards"), ascii(&grant.shards)),
        ("QUORATE_SHARD_PARAM", header!("quorate-shard-param"), grant.param.as_deref().and_then(text)),
        ("QUORATE_ATTEMPT", header!("quorate-attempt"), ascii(&ticket.attempt)),
        ("QUORATE_FENCE", header!("quorate-fence"), ascii(&grant.fence.0)),
        ("QUORATE_WORKER", header!("quorate-worker"), text(worker)),
        ("QUORATE_TIMER", header!("quorate-timer"), timer.and_then(|(key, _)| text(key))),
        ("QUORATE_TIMER_VERSION", header!("quorate-timer-version"), timer.and_then(|(_, version)| ascii(version))),
        ("QUORATE_IDEMPOTENCY_KEY", header!("idempotency-key"), Some(Value::IdempotencyKey(grant))),
    ];
    let local = LocalTime::new(grant.due, &grant.timezone);
    #[rustfmt::skip]
    let defaults = [
        ("QUORATE_DATE", header!("quorate-date"), local.map(Value::Date)),
        ("QUORATE_LOCAL_TIME", header!("quorate-local-time"), local.map(Value::LocalTime)),
        ("QUORATE_TIMEZONE", header!("quorate-timezone"), text(&grant.timezone)),
    ];
    let field = |is_default| {
        move |(variable, header, value)| Field {
            variable,
            header,
            value,
            is_default,
        }
    };
    (fields.into_iter().map(field(false))).chain(defaults.into_iter().map(field(true)))
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Text(text) => f.write_str(text),
            Value::Ascii(value) => value.fmt(f),
            Value::Date(local) => local.date.fmt(f),
            Value::LocalTime(local) => local.fmt(f),
            Value::IdempotencyKey(grant) => grant.write_idempotency_key(f),
        }
    }
}
