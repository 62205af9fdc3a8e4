//! The messages between nodes. The encoding is positional, so enums grow only at their ends.
//!
//! The dialler sends a [`Hello`] and gets a [`HelloReply`]. If its purpose is `Requests`, it then
//! sends numbered [`Request`]s, whose [`Response`]s come back in any order.

use std::collections::BTreeSet;
use std::io;

use bytes::Bytes;
use openraft::raft::{TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;

use crate::codec;
use crate::error::{MembershipError, damaged};
use crate::limits::MAX_FRAME_BYTES;
use crate::types::{Cluster, ClusterId, EntryRecord, LogId, Member, NodeId, TypeConfig, Vote};

/// Each class has its own connection to a peer, so that none waits behind another's bytes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum TrafficClass {
    /// Heartbeats, votes, pings and read barriers.
    Control,
    /// Log entries.
    Log,
    /// The application's small requests.
    Application,
    /// The application's large requests. A snapshot is sent in this class too, on a new connection.
    Bulk,
}

/// What a node says about itself in a handshake.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Introduction {
    pub id: NodeId,
    /// Differs between two processes with the same id: after a restart, or on a copied folder.
    pub incarnation: u64,
    pub member: Member,
    pub join_state: JoinState,
}

impl Introduction {
    pub(crate) fn cluster(&self) -> Option<&Cluster> {
        match &self.join_state {
            JoinState::Member(cluster) => Some(cluster),
            JoinState::Blank { .. } => None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum JoinState {
    Blank {
        peers: Vec<String>,
        founding_settings: String,
        /// The ids of this node and of those at `peers`, once all of them have answered.
        discovered: Option<BTreeSet<NodeId>>,
    },
    Member(Cluster),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub from: Introduction,
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// To learn who is there.
    Identify,
    /// To tell a fellow member where the dialler is now.
    Announce,
    /// To be made a member.
    Join,
    /// To send requests to one particular member. Any other node refuses the connection.
    Requests {
        cluster: ClusterId,
        id: NodeId,
        name: String,
        class: TrafficClass,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum HelloReply {
    Accepted(Introduction),
    Admitted(Cluster),
    Refused(Refusal),
}

/// The messages read as the end of a sentence about the node that refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("is not in the cluster yet")]
    Blank,
    #[error("is still starting")]
    Starting,
    #[error("is in cluster {its}, and this node in cluster {yours}")]
    OtherCluster { its: ClusterId, yours: ClusterId },
    #[error("is now another node, named {0}")]
    OtherMember(String),
    #[error("says that this node was removed")]
    Removed,
    #[error("says that this node was replaced by the one at {0}")]
    Replaced(String),
    #[error("says that this node is a copy of the one at {0}")]
    Copy(String),
    #[error("has no leader with a quorum to admit this node")]
    NoLeader,
    #[error("cannot admit this node: {0}")]
    NotAdmitted(MembershipError),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Request {
    Ping,
    Append {
        vote: Vote,
        previous: Option<LogId>,
        records: Vec<EntryRecord>,
        committed: Option<LogId>,
        /// The leader has lost its quorum, so its followers should not report one either.
        quorum_lost: bool,
    },
    PreVote(VoteRequest<TypeConfig>),
    Vote(VoteRequest<TypeConfig>),
    Transfer(TransferLeaderRequest<TypeConfig>),
    /// The next bytes of the snapshot that this connection carries.
    SnapshotPart(#[serde(with = "codec::blob")] Bytes),
    SnapshotEnd(Vote),
    ReadIndex,
    Admit(NodeId, Member),
    Application(#[serde(with = "codec::blob")] Bytes),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    Done,
    /// The request surely had no effect.
    Declined,
    /// The request may have had an effect.
    Unknown,
    Refused(Refusal),
    Appended(Option<LogId>),
    Conflict(LogId, Option<Vec<LogId>>),
    HigherVote(Vote),
    Voted(VoteResponse<TypeConfig>),
    Transferred(TransferLeaderResponse<TypeConfig>),
    Installed(Vote),
    /// The log index that answers `ReadIndex` or `Admit`.
    Index(u64),
    Answer(#[serde(with = "codec::blob")] Bytes),
}

/// Encodes a message with its length before it.
fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; 4];
    codec::encode_onto(message, &mut frame);
    let length = u32::try_from(frame.len() - 4).expect("messages are limited");
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

pub(crate) async fn send(
    output: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    output.write_all(&frame(message)).await?;
    output.flush().await
}

/// Sends messages as they are queued, with one flush for all that are waiting.
pub(crate) async fn send_all(
    output: impl AsyncWrite + Unpin,
    mut messages: mpsc::UnboundedReceiver<impl Serialize>,
) -> io::Result<()> {
    let mut output = BufWriter::new(output);
    while let Some(message) = messages.recv().await {
        output.write_all(&frame(&message)).await?;
        if messages.is_empty() {
            output.flush().await?;
        }
    }
    Ok(())
}

pub(crate) async fn receive<T: DeserializeOwned>(
    input: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    let length = input.read_u32().await? as usize;
    if length > MAX_FRAME_BYTES {
        return Err(damaged(format!("a frame of {length} bytes is too large")));
    }
    let mut payload = vec![0; length];
    input.read_exact(&mut payload).await?;
    Ok(codec::decode(&payload)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::types::{Command, Entry, Membership, Payload, initial_log_id};

    fn frames() -> Vec<Vec<u8>> {
        let member = Member {
            name: "n1".into(),
            address: "127.0.0.1:7801".into(),
            format: 1,
        };
        let voters = Membership::new(vec![[7].into()], BTreeMap::from([(7, member.clone())]));
        let command = Command {
            format: 1,
            bytes: Bytes::from_static(b"command"),
        };
        let payloads = [
            Payload::Command(command),
            Payload::Membership((&voters.unwrap()).into()),
        ];
        let append = Request::Append {
            vote: Vote::new(3, 7),
            previous: Some(initial_log_id(8)),
            records: payloads
                .map(|payload| EntryRecord {
                    id: initial_log_id(9),
                    payload,
                })
                .into(),
            committed: None,
            quorum_lost: false,
        };
        let hello = Hello {
            from: Introduction {
                id: 7,
                incarnation: u64::MAX,
                member,
                join_state: JoinState::Blank {
                    peers: vec!["n2:7801".into()],
                    founding_settings: "UTC".into(),
                    discovered: Some([7].into()),
                },
            },
            purpose: Purpose::Join,
        };
        let conflict = Response::Conflict(initial_log_id(1), Some(vec![initial_log_id(0)]));
        let refusal = HelloReply::Refused(Refusal::Copy("n3:7801".into()));
        vec![
            frame(&append),
            frame(&hello),
            frame(&conflict),
            frame(&refusal),
        ]
    }

    /// How many kinds of message the bytes can be read as.
    async fn decodable_kinds(bytes: &[u8]) -> usize {
        let request = receive::<Request>(&mut &*bytes).await;
        let understood = [
            request.is_ok(),
            receive::<Hello>(&mut &*bytes).await.is_ok(),
            receive::<Response>(&mut &*bytes).await.is_ok(),
            receive::<HelloReply>(&mut &*bytes).await.is_ok(),
        ];
        if let Ok(Request::Append { records, .. }) = request {
            records
                .into_iter()
                .for_each(|record| drop(Entry::try_from(record)));
        }
        understood.into_iter().filter(|yes| *yes).count()
    }

    #[tokio::test]
    async fn a_cut_frame_is_refused_and_no_damage_panics() {
        let mut seed = 1_u64;
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize % bound
        };
        for whole in frames() {
            assert!(decodable_kinds(&whole).await > 0);
            for length in 0..whole.len() {
                assert_eq!(decodable_kinds(&whole[..length]).await, 0);
            }
            for _ in 0..5000 {
                let mut damaged = whole.clone();
                for _ in 0..=below(3) {
                    // From 251 on, a byte announces a wider number.
                    let bytes = [below(256), below(4), 251 + below(5)];
                    damaged[below(whole.len())] = bytes[below(3)] as u8;
                }
                decodable_kinds(&damaged).await;
            }
        }
    }
}
