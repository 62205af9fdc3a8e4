//! What a log holds. The encoding has no names, so the order of fields and variants is the format.

use std::sync::Arc;

use quorate_model::{Calendar, Destination, Key, Name, Profile, RunId, SignIn, Time, Timer, Token};
use quorate_protocol::{Caller, Update};
use serde::Deserialize;
use serde_with::As;

use super::outbox::DeliveryReport;
use super::stored::{StoredDeclare, StoredPut, StoredTimer, StoredToken, StoredUpdate};
use crate::{Condition, Decision, Declare, Put};

#[derive(Debug, Deserialize)]
pub struct Command {
    pub(super) now: Time,
    pub(super) kind: CommandKind,
}

#[derive(Debug, Deserialize)]
pub(super) enum CommandKind {
    Begin {
        leader: Name,
    },
    Plan(Vec<Decision>),
    Join {
        caller: Caller,
        #[serde(deserialize_with = "super::profile::read_profile")]
        profile: Arc<Profile>,
        draining: bool,
    },
    Update(#[serde(with = "StoredUpdate")] Update),
    Request {
        by: Name,
        request: Request,
    },
}

#[derive(Debug, Deserialize)]
pub(super) enum Request {
    Apply(Apply),
    Job {
        job: Key,
        request: JobRequest,
    },
    Cancel(RunId),
    Rerun {
        run: RunId,
        shard: Option<u32>,
    },
    DeleteCalendar(Key),
    ForgetWorker(Name),
    RepairCursors,
    IssueToken(#[serde(with = "StoredToken")] Token),
    RevokeToken(Name),
    ApplyHandlers(Apply),
    DeleteHandlerJob {
        job: Key,
        condition: Condition,
    },
    SignOut {
        token: [u8; 32],
        session: SignIn,
    },
    ResumeRestored,
    Declare(#[serde(with = "StoredDeclare")] Declare),
    TakeAlert {
        #[serde(with = "As::<Arc<super::stored::StoredDestination>>")]
        destination: Arc<Destination>,
        sender: u64,
    },
    AlertSent(DeliveryReport),
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct Apply {
    #[serde(with = "As::<Vec<StoredPut>>")]
    pub(super) jobs: Vec<Put>,
    pub(super) calendars: Vec<(Key, Arc<Calendar>)>,
    pub(super) from_file: bool,
    /// The namespaces in which the other jobs that came from a file are deleted.
    pub(super) prune: Vec<Name>,
}

#[derive(Debug, Deserialize)]
pub(super) enum JobRequest {
    Delete(Condition),
    Pause,
    Resume {
        from: Option<Time>,
    },
    Trigger {
        payload: Option<Name>,
        idempotency_key: Name,
    },
    Release {
        shard: Option<u32>,
    },
    Backfill {
        times: Vec<Time>,
        again: bool,
    },
    CancelBackfill,
    PutTimers(#[serde(with = "As::<Vec<StoredTimer>>")] Vec<Timer>),
    CancelTimer {
        key: Name,
        version: Option<u64>,
    },
    CancelTimers {
        prefix: Name,
        after: Option<Name>,
    },
    ReplayTimers {
        prefix: Name,
        before: Option<u64>,
    },
}
