//! What `/v1/events` sends.

use quorate_model::{Reason, RunState};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

/// The `data` of a server-sent event, whose `id` and `event` are this `id` and `type`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// The same on every node.
    pub id: u64,
    pub at: Stamp,
    #[serde(flatten)]
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum EventKind {
    JobChanged {
        namespace: String,
        job: String,
        by: String,
        /// As in a job's changes.
        what: String,
    },
    RunStarted {
        namespace: String,
        job: String,
        run: String,
        scheduled_at: Stamp,
    },
    RunFinished {
        namespace: String,
        job: String,
        run: String,
        scheduled_at: Stamp,
        state: RunState,
        reason: Option<Reason>,
    },
    WorkerUp {
        worker: String,
    },
    WorkerDown {
        worker: String,
    },
    LeaderElected {
        leader: String,
    },
    /// The events up to this id are no longer kept. Read afresh whatever you follow.
    Gap {
        dropped: u64,
    },
}
