//! What nodes ask of each other. All releases of one format must understand it, so variants go last.

use quorate_model::{Fence, Name, RunId};
use quorate_protocol::{Poll, Update};
use serde::{Deserialize, Serialize};

use crate::command::request::Request;
use crate::format::extensible;

#[derive(Debug, Serialize, Deserialize)]
pub enum PeerRequest {
    /// Of any node. Gives `NodeStatus`.
    NodeStatus,
    /// Of any node. Gives `Option<Chunk>`.
    Output { fence: Fence, offset: u64 },
    /// The rest are of the leader. Gives `Result<Answer, Refusal>`.
    Request { by: Name, request: Request },
    /// Gives `Result<Work, WorkerRejection>`.
    Poll(#[serde(with = "extensible")] Poll),
    /// Gives `Result<Vec<Grant>, WorkerRejection>`.
    Update(Update),
    /// Gives `Result<(), Refusal>`.
    Remove(Name),
    /// Gives `Result<(), Refusal>`.
    Transfer(Option<Name>),
    /// Gives `Result<(), String>`.
    Executors(ExecutorNotice),
    /// Gives `Option<Chunk>`, whose offsets count lines.
    ExecutorLog {
        run: RunId,
        fence: Fence,
        offset: u64,
    },
    /// Of any node. Gives whether it keeps the copy.
    KeepOutput {
        fence: Fence,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
}

/// Each is safe to repeat, and is answered once what it changes has been committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExecutorNotice {
    /// An executor's heartbeat, or with `present` false, its farewell.
    Registry {
        group: Name,
        address: Name,
        present: bool,
    },
    Ended(Vec<(Fence, ExecutorResult)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExecutorResult {
    /// The executor's own word: a callback, or its refusal of `/run`.
    Said {
        code: i64,
        /// The end of its message, which had `bytes` in all.
        tail: Box<str>,
        bytes: u64,
    },
    /// `/run` surely never left the leader.
    Unsent,
}
