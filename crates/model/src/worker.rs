//! What a worker can run, and how long it may run it unheard.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::time::Span;

/// Issued in order. A worker keeps its id across restarts, so its shards come back to it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct WorkerId(pub u32);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// It is a node's own worker, has the node's name, and runs `http` actions.
    pub node: bool,
    /// The id of its data folder, or 0 if it has none. Its lock proves that the last process there has ended.
    pub folder: u64,
    /// How many times a node has started on that folder, which orders its processes.
    pub start: u64,
    /// It runs `shell` and `command` actions.
    pub shell: bool,
    pub group: Option<Name>,
    pub handlers: BTreeSet<Name>,
    pub labels: BTreeMap<String, String>,
    /// It runs jobs of this namespace only.
    pub namespace: Option<Name>,
    /// The most attempts at once, apart from `call_slots`.
    pub slots: u32,
    /// It is the XXL-JOB executor at this URL. An executor does not say which handlers it has.
    pub executor: Option<Name>,
    /// The name of the token that it calls with. A worker that a node itself drives has none.
    pub owner: Option<Name>,
    /// The most HTTP calls at once. With 0, they take `slots` like any other attempt.
    #[serde(default)]
    pub call_slots: u32,
}

/// A call that waits for its answer costs far less than a process, so a node has more slots for those.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SlotKind {
    Other,
    Call,
}

impl SlotKind {
    pub const BOTH: [SlotKind; 2] = [SlotKind::Other, SlotKind::Call];
}

/// How long an attempt may go on while its worker is cut off: until both spans have passed, or else
/// the limit. No rival starts before then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// From sending the last request that the leader answered.
    pub after_renewal: Span,
    /// From sending the claim.
    pub after_claim: Span,
    /// From sending the update that brought the grant. It lies past the attempt's timeout, and no renewal moves it.
    pub limit: Option<Span>,
}

impl Profile {
    pub const DEFAULT_SLOTS: u32 = 1024;

    /// The kind of slot that this worker gives to an action which asks for `kind`.
    pub fn slot_for(&self, kind: SlotKind) -> SlotKind {
        match self.call_slots {
            0 => SlotKind::Other,
            _ => kind,
        }
    }

    pub fn slots_of(&self, kind: SlotKind) -> u32 {
        match kind {
            SlotKind::Other => self.slots,
            SlotKind::Call => self.call_slots,
        }
    }

    pub fn all_slots(&self) -> u32 {
        self.slots + self.call_slots
    }
}

/// Timers leave a quarter of the slots free, so that a burst never delays a scheduled job.
pub fn timer_slots(slots: u32) -> u32 {
    (slots - slots.div_ceil(4)).max(1)
}
