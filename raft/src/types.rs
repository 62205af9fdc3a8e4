//! openraft's types as this crate fills them in, and the forms in which they are stored and sent.
//!
//! Nothing here depends on the machine's type: commands stay encoded and replies are boxed. That
//! lets openraft be compiled once, in this crate.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, io};

use bytes::Bytes;
use openraft::EntryPayload;
use openraft::type_config::alias;
use serde::{Deserialize, Serialize};

use crate::codec;
use crate::error::damaged;
use crate::limits::ENTRY_OVERHEAD_BYTES;

openraft::declare_raft_types!(pub(crate) TypeConfig: D = Command, R = Reply, Node = Member);

/// A random number that is drawn when a data folder is created, and never used for another.
pub(crate) type NodeId = u64;
pub(crate) type Metrics = openraft::RaftMetrics<TypeConfig>;
pub(crate) type Entry = openraft::Entry<LeaderId, EntryPayload<Command, Membership>>;
pub(crate) type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, NodeId>;
pub(crate) type LogId = alias::LogIdOf<TypeConfig>;
pub(crate) type Vote = alias::VoteOf<TypeConfig>;
pub(crate) type Membership = openraft::Membership<NodeId, Member>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<TypeConfig>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<TypeConfig>;

/// The id of a cluster's first entry, which no leader wrote.
pub(crate) fn initial_log_id(index: u64) -> LogId {
    let no_leader = LeaderId {
        term: 0,
        node_id: 0,
    };
    LogId::new(no_leader, index)
}

/// One of the application's commands, encoded.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Command {
    /// The machine format of the program that wrote it.
    pub format: u16,
    #[serde(with = "codec::blob")]
    pub bytes: Bytes,
}

impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} bytes", self.bytes.len())
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// What the machine answered. It never leaves the process, though openraft asks for serde.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    #[serde(skip)]
    pub value: Option<Box<dyn Any + Send + Sync>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub name: String,
    pub address: String,
    /// The machine format of its program.
    pub format: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// The cluster that a data folder belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cluster {
    pub id: ClusterId,
    pub founding_settings: String,
    /// Empty if the cluster was made from a backup.
    pub founders: BTreeMap<NodeId, Member>,
    /// The log index of a membership that includes this node. If a later membership lacks the
    /// node, it was removed; an earlier one says nothing about it.
    pub member_since: u64,
}

/// A membership, in a form that does not change with openraft.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct MembershipRecord {
    /// Two sets during a joint-consensus change of the voters, and otherwise one.
    voters: Vec<BTreeSet<NodeId>>,
    members: BTreeMap<NodeId, Member>,
}

impl From<&Membership> for MembershipRecord {
    fn from(membership: &Membership) -> Self {
        let members = membership.nodes().map(|(id, node)| (*id, node.clone()));
        Self {
            voters: membership.get_joint_config().clone(),
            members: members.collect(),
        }
    }
}

impl TryFrom<MembershipRecord> for Membership {
    type Error = io::Error;

    fn try_from(record: MembershipRecord) -> io::Result<Self> {
        Self::new(record.voters, record.members).map_err(|error| damaged(error.to_string()))
    }
}

/// An entry, in a form that does not change with openraft.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct EntryRecord {
    pub id: LogId,
    pub payload: Payload,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Payload {
    Blank,
    Command(Command),
    Membership(MembershipRecord),
}

impl EntryRecord {
    /// What the entry counts for in the limits on batches, memory and log size.
    pub(crate) fn approximate_bytes(&self) -> usize {
        match &self.payload {
            Payload::Command(command) => ENTRY_OVERHEAD_BYTES + command.bytes.len(),
            Payload::Blank | Payload::Membership(_) => ENTRY_OVERHEAD_BYTES,
        }
    }
}

impl From<Entry> for EntryRecord {
    fn from(entry: Entry) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(command) => Payload::Command(command),
            EntryPayload::Membership(membership) => Payload::Membership((&membership).into()),
        };
        Self {
            id: entry.log_id,
            payload,
        }
    }
}

impl TryFrom<EntryRecord> for Entry {
    type Error = io::Error;

    fn try_from(record: EntryRecord) -> io::Result<Self> {
        let payload = match record.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Command(command) => EntryPayload::Normal(command),
            Payload::Membership(record) => EntryPayload::Membership(record.try_into()?),
        };
        Ok(Self {
            log_id: record.id,
            payload,
        })
    }
}

pub(crate) fn into_entries(records: Vec<EntryRecord>) -> io::Result<Vec<Entry>> {
    records.into_iter().map(Entry::try_from).collect()
}
