//! What nodes ask of each other. Nodes of two versions must understand it, so variants go last.

use quorate_raft::Room;
use serde::{Deserialize, Serialize};

use crate::model::{Fence, Name, RunId, Time};
use crate::protocol::executor::Notice;
use crate::protocol::{Poll, Update};
use crate::state::Request;

#[derive(Debug, Serialize, Deserialize)]
pub enum Ask {
    /// Of any node. Gives `Vitals`.
    Vitals,
    /// Of any node. Gives `Option<Chunk>`.
    Output { fence: Fence, offset: u64 },
    /// The rest are of the leader. Gives `Result<Answer, Refusal>`.
    Request { by: Name, request: Request },
    /// Gives `Result<Work, Rebuff>`.
    Poll(Poll),
    /// Gives `Result<Vec<Grant>, Rebuff>`.
    Update(Update),
    /// Gives `Result<(), Refusal>`.
    Remove(Name),
    /// Gives `Result<(), Refusal>`.
    Transfer(Option<Name>),
    /// Gives `Result<(), String>`.
    Executors(Notice),
    /// Gives `Option<Chunk>`, whose offsets count lines.
    ExecutorLog {
        run: RunId,
        fence: Fence,
        offset: u64,
    },
}

/// How one node is doing, in its own words.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vitals {
    pub clock: Time,
    /// The index of the last log entry that it has applied.
    pub applied: u64,
    /// The index of the first entry that its log still holds. Those before are in its snapshot.
    pub log_start: u64,
    pub room: Option<Room>,
    pub version: String,
    pub zone_data: String,
}
