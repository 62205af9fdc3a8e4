//! The types that have gained fields since, as they were stored. Each is read as today's type.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_model::{
    Action, Attempt, Cause, Code, Destination, Fence, Format, Handler, Http, HttpOptions, JobId,
    Key, Manual, Missed, Name, Notify, Occasion, Outcome, Overlap, Phase, Placement, Process, Role,
    Run, RunId, Shard, Shards, SkippedRange, Span, Spec, Ticket, Time, Timer, Timing, Token, Value,
    Verdict, When, WorkerId,
};
use quorate_protocol::{Caller, Update};
use serde::{Deserialize, Deserializer};
use serde_with::{As, DeserializeAs, Same};
use smallvec::SmallVec;

use crate::{Attribution, Change, ChangeKind, Condition, Declare, Definition, IssuedToken, Put};

/// Lets each stand for its type inside lists, options and pointers.
macro_rules! read_as {
    ($($stored:ident => $present:ty,)*) => {$(
        impl<'de> DeserializeAs<'de, $present> for $stored {
            fn deserialize_as<D: Deserializer<'de>>(input: D) -> Result<$present, D::Error> {
                $stored::deserialize(input)
            }
        }
    )*};
}

read_as! {
    StoredSpec => Spec,
    StoredAction => Action,
    StoredNotify => Notify,
    StoredDestination => Destination,
    StoredPut => Put,
    StoredRun => Run,
    StoredShard => Shard,
    StoredAttempt => Attempt,
    StoredOutcome => Outcome,
}

#[derive(Deserialize)]
#[serde(remote = "Token")]
pub(super) struct StoredToken {
    name: Name,
    digest: [u8; 32],
    role: Role,
    namespace: Option<Name>,
    expires: Option<Time>,
    #[serde(skip)]
    group: Option<Name>,
}

#[derive(Deserialize)]
#[serde(remote = "IssuedToken")]
pub(super) struct StoredIssuedToken {
    #[serde(with = "StoredToken")]
    token: Token,
    created: Attribution,
}

#[derive(Deserialize)]
#[serde(remote = "Spec")]
struct StoredSpec {
    key: Key,
    description: Option<Name>,
    timing: Timing,
    #[serde(with = "As::<Arc<StoredAction>>")]
    action: Arc<Action>,
    shards: Shards,
    placement: Placement,
    selector: BTreeMap<String, String>,
    per_worker: Option<u32>,
    overlap: Overlap,
    grace: Span,
    missed: Missed,
    retries: u32,
    backoff: Span,
    timeout: Option<Span>,
    failover: bool,
    lease: Span,
    concurrency: u32,
    rate: Option<u32>,
    #[serde(with = "As::<Box<[StoredNotify]>>")]
    notify: Box<[Notify]>,
    #[serde(skip)]
    when: When,
    #[serde(skip)]
    shards_from: Option<Name>,
    #[serde(skip)]
    pool: Option<Name>,
    #[serde(skip)]
    metrics: bool,
}

#[derive(Deserialize)]
#[serde(remote = "Action")]
enum StoredAction {
    Process(Process),
    Http(#[serde(with = "StoredHttp")] Http),
    Handler(Handler),
}

#[derive(Deserialize)]
#[serde(remote = "Http")]
struct StoredHttp {
    url: String,
    method: String,
    headers: BTreeMap<String, Value>,
    body: Option<String>,
    #[serde(skip)]
    result: bool,
    #[serde(skip)]
    options: Option<Box<HttpOptions>>,
}

#[derive(Deserialize)]
#[serde(remote = "Notify")]
struct StoredNotify {
    #[serde(with = "As::<Arc<StoredDestination>>")]
    destination: Arc<Destination>,
    on: BTreeSet<Occasion>,
    finish_within: Option<Span>,
}

#[derive(Deserialize)]
#[serde(remote = "Destination")]
pub(super) struct StoredDestination {
    url: Value,
    format: Format,
    sign: Option<Value>,
    from: Option<String>,
    to: Vec<String>,
    #[serde(skip)]
    headers: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
#[serde(remote = "Put")]
pub(super) struct StoredPut {
    #[serde(with = "As::<Arc<StoredSpec>>")]
    spec: Arc<Spec>,
    paused: Option<bool>,
    condition: Condition,
}

#[derive(Deserialize)]
#[serde(remote = "Declare")]
pub(super) struct StoredDeclare {
    caller: Caller,
    #[serde(with = "As::<Vec<(StoredPut, Same)>>")]
    jobs: Vec<(Put, u64)>,
}

pub(super) fn read_definition<'de, D: Deserializer<'de>>(input: D) -> Result<Definition, D::Error> {
    #[derive(Deserialize)]
    struct Stored {
        id: JobId,
        #[serde(with = "As::<Arc<StoredSpec>>")]
        spec: Arc<Spec>,
        revision: u64,
        created: Time,
        paused: Option<Attribution>,
        from_file: bool,
        deleted: bool,
    }
    let stored = Stored::deserialize(input)?;
    let mut definition = Definition::new(stored.id, stored.spec, stored.created);
    if stored.deleted {
        definition.delete();
    }
    if stored.from_file {
        definition.mark_from_file();
    }
    if let Some(Attribution { by, at }) = stored.paused {
        definition.set_paused(&by, at);
    }
    definition.replace_revision(stored.revision);
    Ok(definition)
}

#[derive(Deserialize)]
#[serde(remote = "Change")]
pub(super) struct StoredChange {
    at: Time,
    by: Name,
    revision: u64,
    #[serde(with = "StoredChangeKind")]
    kind: ChangeKind,
}

#[derive(Deserialize)]
#[serde(remote = "ChangeKind")]
enum StoredChangeKind {
    Created,
    Edited {
        #[serde(with = "As::<Arc<StoredSpec>>")]
        before: Arc<Spec>,
    },
    Paused,
    Resumed {
        from: Option<Time>,
    },
    Deleted,
    CalendarChanged,
    CursorRepaired,
    Triggered(RunId),
    Cancelled(RunId),
    Rerun {
        run: RunId,
        shard: Option<u32>,
    },
    Released {
        holds: u64,
    },
    Backfilled {
        from: Time,
        through: Time,
        count: u64,
    },
    BackfillCancelled {
        count: u64,
    },
}

#[derive(Deserialize)]
pub(super) struct StoredTimer {
    text: Box<str>,
    key_length: u32,
    at: Time,
    expires: Time,
    version: u64,
}

impl<'de> DeserializeAs<'de, Timer> for StoredTimer {
    fn deserialize_as<D: Deserializer<'de>>(input: D) -> Result<Timer, D::Error> {
        let stored = StoredTimer::deserialize(input)?;
        let parts = stored.text.split_at_checked(stored.key_length as usize);
        let (key, payload) = parts.unwrap_or_default();
        let expires = Some(stored.expires);
        Ok(Timer::new(key, payload, stored.at, expires, stored.version))
    }
}

#[derive(Deserialize)]
#[serde(remote = "Run")]
pub(super) struct StoredRun {
    number: u64,
    due: Time,
    #[serde(with = "StoredCause")]
    cause: Cause,
    opens: Time,
    committed: Time,
    revision: u64,
    #[serde(deserialize_with = "read_shards")]
    shards: SmallVec<[Shard; 1]>,
    skipped_range: Option<Box<SkippedRange>>,
    sparse: bool,
    counted: bool,
    told_late: u8,
    #[serde(skip)]
    has_ended_before: bool,
    #[serde(skip)]
    step: Option<Box<quorate_model::Step>>,
    #[serde(skip)]
    fan_out: Option<Box<quorate_model::FanOut>>,
}

#[derive(Deserialize)]
#[serde(remote = "Cause")]
enum StoredCause {
    Schedule,
    After,
    Manual(Arc<Manual>),
    Timer(#[serde(with = "As::<Arc<StoredTimer>>")] Arc<Timer>),
    Backfill { by: Name },
}

fn read_shards<'de, D: Deserializer<'de>>(input: D) -> Result<SmallVec<[Shard; 1]>, D::Error> {
    As::<Vec<StoredShard>>::deserialize(input).map(SmallVec::from_vec)
}

#[derive(Deserialize)]
#[serde(remote = "Shard")]
struct StoredShard {
    param: Option<Name>,
    pinned: Option<WorkerId>,
    phase: Phase,
    #[serde(with = "As::<Vec<StoredAttempt>>")]
    attempts: Vec<Attempt>,
    rerun_after: Option<u32>,
}

#[derive(Deserialize)]
#[serde(remote = "Attempt")]
struct StoredAttempt {
    worker: Name,
    fence: Fence,
    started: Time,
    verdict: Option<(Verdict, Time)>,
    #[serde(with = "As::<Option<StoredOutcome>>")]
    outcome: Option<Outcome>,
}

#[derive(Deserialize)]
#[serde(remote = "Outcome")]
struct StoredOutcome {
    verdict: Verdict,
    code: Option<Code>,
    elapsed: Span,
    tail: Box<str>,
    output_bytes: u64,
    #[serde(skip)]
    result: Option<Box<str>>,
    #[serde(skip)]
    retry_after: Option<Span>,
}

#[derive(Deserialize)]
#[serde(remote = "Update")]
pub(super) struct StoredUpdate {
    caller: Caller,
    sequence: u64,
    #[serde(with = "As::<Vec<(Same, StoredOutcome)>>")]
    reports: Vec<(Ticket, Outcome)>,
    disowned: Vec<Ticket>,
    claims: Vec<Ticket>,
    leaving: bool,
}
