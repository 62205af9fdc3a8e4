//! What any node passes on to the leader about XXL-JOB executors.

use serde::{Deserialize, Serialize};

use crate::model::{Fence, Name};

/// Each is safe to repeat, and is answered once what it changes has been committed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// An executor's heartbeat, or with `present` false, its farewell.
    Registry {
        group: Name,
        address: Name,
        present: bool,
    },
    Ended(Vec<(Fence, Ending)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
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
