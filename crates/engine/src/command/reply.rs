//! What applying a command answers. An [`Answer`] travels between nodes, so its variants are only
//! ever added last.

use std::sync::Arc;

use quorate_model::{Key, Name, Run, RunId};
use quorate_protocol::{Grant, WorkerRejection};
use serde::{Deserialize, Serialize};

use crate::alerts::AlertMessage;
use crate::refusal::Refusal;
use crate::timers::table::TimerView;

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    /// To `Join`, which grants nothing, and to `Update`.
    Worker(Result<Vec<Grant>, WorkerRejection>),
    Request(Result<Answer, Refusal>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Done,
    Applied(Applied),
    Run {
        id: RunId,
        job: Key,
        run: Arc<Run>,
    },
    Count(u64),
    /// `last` is the last timer of the request, as it now stands.
    Timers {
        created: u64,
        updated: u64,
        unchanged: u64,
        last: Option<TimerView>,
    },
    Timer(TimerView),
    Progress {
        count: u64,
        resume: Option<Name>,
    },
    Replayed {
        count: u64,
        resume: Option<u64>,
    },
    Declared(Vec<DeclareResult>),
    AlertMessage(Option<AlertMessage>),
    GivenUp,
    /// In the order of the request.
    Batch(Vec<Result<Answer, Refusal>>),
}

/// What an `Apply` does, or would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    /// In the order of the request.
    pub jobs: Vec<PutResult>,
    pub calendars: Vec<PutResult>,
    pub namespaces: Vec<PutResult>,
    pub pools: Vec<PutResult>,
    /// Each with the count of its pending timers.
    pub pruned: Vec<(Key, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PutResult {
    Created,
    Updated,
    Unchanged,
}

/// What came of declaring one job.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeclareResult {
    Taken(PutResult),
    /// A newer version of the application has declared it differently, and is still up.
    Superseded,
    /// Someone deleted the job after this process had declared it.
    Deleted,
}
