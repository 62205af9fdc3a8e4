//! openraft's types as this crate fills them in, and their stored and sent forms.
//!
//! Nothing here depends on the machine's type: commands stay encoded and replies are boxed.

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
use crate::storage::state::StateMachine;

openraft::declare_raft_types!(pub Types: D = Command, R = Reply, Node = Member);

/// Made with a data folder, and never used for another.
pub type Id = u64;
pub type Raft = openraft::Raft<Types, StateMachine>;
pub type Metrics = openraft::RaftMetrics<Types>;
pub type Entry = openraft::Entry<LeaderId, EntryPayload<Command, Membership>>;
pub type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, Id>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = openraft::Membership<Id, Member>;
pub type StoredMembership = alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;

/// The id of an entry that no leader wrote: a cluster's first.
pub fn origin(index: u64) -> LogId {
    let nobody = LeaderId {
        term: 0,
        node_id: 0,
    };
    LogId::new(nobody, index)
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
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
pub struct Reply {
    #[serde(skip)]
    pub value: Option<Box<dyn Any + Send + Sync>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub address: String,
    /// The newest machine format that its program reads.
    pub format: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClusterId(pub u64);

impl fmt::Display for ClusterId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// The cluster that a data folder belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub id: ClusterId,
    pub founding_settings: String,
    /// Empty if the cluster was made from a backup.
    pub founders: BTreeMap<Id, Member>,
    /// The index of a membership that names this node. A later one without it means removal.
    pub since: u64,
}

/// A membership, in a form that does not change with openraft.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Roster {
    /// Two sets while the voters change, otherwise one.
    voters: Vec<BTreeSet<Id>>,
    members: BTreeMap<Id, Member>,
}

impl From<&Membership> for Roster {
    fn from(membership: &Membership) -> Self {
        let members = membership.nodes().map(|(id, node)| (*id, node.clone()));
        Self {
            voters: membership.get_joint_config().clone(),
            members: members.collect(),
        }
    }
}

impl TryFrom<Roster> for Membership {
    type Error = io::Error;

    fn try_from(roster: Roster) -> io::Result<Self> {
        Self::new(roster.voters, roster.members).map_err(|error| damaged(error.to_string()))
    }
}

/// An entry, in a form that does not change with openraft.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: LogId,
    pub body: Body,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Body {
    Blank,
    Command(Command),
    Roster(Roster),
}

impl Record {
    /// About how much memory and disk it takes.
    pub fn weight(&self) -> usize {
        match &self.body {
            Body::Command(command) => ENTRY_OVERHEAD_BYTES + command.bytes.len(),
            Body::Blank | Body::Roster(_) => ENTRY_OVERHEAD_BYTES,
        }
    }
}

impl From<Entry> for Record {
    fn from(entry: Entry) -> Self {
        let body = match entry.payload {
            EntryPayload::Blank => Body::Blank,
            EntryPayload::Normal(command) => Body::Command(command),
            EntryPayload::Membership(membership) => Body::Roster((&membership).into()),
        };
        Self {
            id: entry.log_id,
            body,
        }
    }
}

impl TryFrom<Record> for Entry {
    type Error = io::Error;

    fn try_from(record: Record) -> io::Result<Self> {
        let payload = match record.body {
            Body::Blank => EntryPayload::Blank,
            Body::Command(command) => EntryPayload::Normal(command),
            Body::Roster(roster) => EntryPayload::Membership(roster.try_into()?),
        };
        Ok(Self {
            log_id: record.id,
            payload,
        })
    }
}

pub fn entries(records: Vec<Record>) -> io::Result<Vec<Entry>> {
    records.into_iter().map(Entry::try_from).collect()
}
