//! What nodes say to each other. Enums grow only at their ends.
//!
//! The dialler sends a [`Hello`] and gets a [`Greeting`]. If its purpose is `Call`, it then sends
//! numbered [`Request`]s, whose [`Response`]s come back in any order.

use std::collections::BTreeSet;
use std::io;

use bytes::Bytes;
use openraft::raft::{TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;

use super::peer::Lane;
use crate::codec;
use crate::error::{MembershipError, damaged};
use crate::limits::MAX_FRAME_BYTES;
use crate::types::{Cluster, ClusterId, Id, LogId, Member, Record, Types, Vote};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Introduction {
    pub id: Id,
    pub incarnation: u64,
    pub member: Member,
    pub standing: Standing,
}

impl Introduction {
    pub fn cluster(&self) -> Option<&Cluster> {
        match &self.standing {
            Standing::Member(cluster) => Some(cluster),
            Standing::Blank { .. } => None,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Standing {
    Blank {
        peers: Vec<String>,
        founding_settings: String,
        /// Itself and those at `peers`, once all of them have answered.
        sees: Option<BTreeSet<Id>>,
    },
    Member(Cluster),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub from: Introduction,
    pub purpose: Purpose,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// To learn who is there.
    Look,
    /// To tell a fellow member where the dialler is now.
    Announce,
    /// To be made a member.
    Join,
    Call {
        cluster: ClusterId,
        id: Id,
        name: String,
        lane: Lane,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Greeting {
    Welcome(Introduction),
    Admitted(Cluster),
    Refused(Refusal),
}

/// The messages read as the end of a sentence about the node that refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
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
pub enum Request {
    Ping,
    Append {
        vote: Vote,
        previous: Option<LogId>,
        records: Vec<Record>,
        committed: Option<LogId>,
        /// The sender has lost its quorum.
        stranded: bool,
    },
    PreVote(VoteRequest<Types>),
    Vote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    /// The next bytes of the snapshot that this connection carries.
    SnapshotPart(#[serde(with = "codec::blob")] Bytes),
    SnapshotEnd(Vote),
    ReadIndex,
    Admit(Id, Member),
    Ask(#[serde(with = "codec::blob")] Bytes),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    Done,
    /// The request surely had no effect.
    Declined,
    /// The request may have had an effect.
    Lost,
    Refused(Refusal),
    Appended(Option<LogId>),
    Conflict(LogId, Option<Vec<LogId>>),
    HigherVote(Vote),
    Voted(VoteResponse<Types>),
    Transferred(TransferLeaderResponse<Types>),
    Installed(Vote),
    Index(u64),
    Answer(#[serde(with = "codec::blob")] Bytes),
}

/// A message with its length before it.
pub fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut frame = vec![0; 4];
    codec::encode_onto(message, &mut frame);
    let length = u32::try_from(frame.len() - 4).expect("messages are limited");
    frame[..4].copy_from_slice(&length.to_be_bytes());
    frame
}

pub async fn send(output: &mut (impl AsyncWrite + Unpin), frame: Vec<u8>) -> io::Result<()> {
    output.write_all(&frame).await?;
    output.flush().await
}

/// Sends messages as they are queued, with one flush for all that are waiting.
pub async fn send_all(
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

pub async fn receive<T: DeserializeOwned>(input: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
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
    use crate::types::{Body, Command, Entry, Membership, origin};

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
        let bodies = [
            Body::Command(command),
            Body::Roster((&voters.unwrap()).into()),
        ];
        let append = Request::Append {
            vote: Vote::new(3, 7),
            previous: Some(origin(8)),
            records: bodies
                .map(|body| Record {
                    id: origin(9),
                    body,
                })
                .into(),
            committed: None,
            stranded: false,
        };
        let hello = Hello {
            from: Introduction {
                id: 7,
                incarnation: u64::MAX,
                member,
                standing: Standing::Blank {
                    peers: vec!["n2:7801".into()],
                    founding_settings: "UTC".into(),
                    sees: Some([7].into()),
                },
            },
            purpose: Purpose::Join,
        };
        let conflict = Response::Conflict(origin(1), Some(vec![origin(0)]));
        let refusal = Greeting::Refused(Refusal::Copy("n3:7801".into()));
        vec![
            frame(&append),
            frame(&hello),
            frame(&conflict),
            frame(&refusal),
        ]
    }

    /// How many kinds of message the bytes can be read as.
    async fn readings(bytes: &[u8]) -> usize {
        let request = receive::<Request>(&mut &*bytes).await;
        let understood = [
            request.is_ok(),
            receive::<Hello>(&mut &*bytes).await.is_ok(),
            receive::<Response>(&mut &*bytes).await.is_ok(),
            receive::<Greeting>(&mut &*bytes).await.is_ok(),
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
            assert!(readings(&whole).await > 0);
            for length in 0..whole.len() {
                assert_eq!(readings(&whole[..length]).await, 0);
            }
            for _ in 0..5000 {
                let mut damaged = whole.clone();
                for _ in 0..=below(3) {
                    // From 251 on, a byte announces a wider number.
                    let bytes = [below(256), below(4), 251 + below(5)];
                    damaged[below(whole.len())] = bytes[below(3)] as u8;
                }
                readings(&damaged).await;
            }
        }
    }
}
