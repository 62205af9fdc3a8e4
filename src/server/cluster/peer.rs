//! Messages between nodes, each tied to the type of its answer.
//!
//! An answer travels as bare bytes that do not say what they hold. [`PeerMessage::Answer`] is the
//! one statement of that: the asking side decodes it, and a [`Responder`] accepts nothing else.

use std::marker::PhantomData;

use quorate_engine::{Answer, ExecutorNotice, PeerRequest, Refusal, Request};
use quorate_model::{Fence, Name, RunId};
use quorate_protocol::{Chunk, Grant, Poll, Update, Work, WorkerRejection};
use quorate_raft::{IncomingRequest, codec};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use super::status::NodeStatus;

pub(crate) trait PeerMessage {
    type Answer: Serialize + DeserializeOwned;

    /// The form in which the message travels.
    fn into_request(self) -> PeerRequest;
}

/// Asks any node how it is doing.
pub(crate) struct GetStatus;

impl PeerMessage for GetStatus {
    type Answer = NodeStatus;

    fn into_request(self) -> PeerRequest {
        PeerRequest::NodeStatus
    }
}

/// Asks any node for its copy of an attempt's output. The answer is `None` if it has none.
pub(crate) struct GetOutput {
    pub fence: Fence,
    pub offset: u64,
}

impl PeerMessage for GetOutput {
    type Answer = Option<Chunk>;

    fn into_request(self) -> PeerRequest {
        let GetOutput { fence, offset } = self;
        PeerRequest::Output { fence, offset }
    }
}

/// Asks any node to keep a copy of an attempt's finished output. The answer is whether it does.
pub(crate) struct KeepOutput {
    pub fence: Fence,
    pub bytes: Vec<u8>,
}

impl PeerMessage for KeepOutput {
    type Answer = bool;

    fn into_request(self) -> PeerRequest {
        let KeepOutput { fence, bytes } = self;
        PeerRequest::KeepOutput { fence, bytes }
    }
}

/// Asks the leader to fetch an attempt's log from its XXL-JOB executor. Offsets count lines.
pub(crate) struct GetExecutorLog {
    pub run: RunId,
    pub fence: Fence,
    pub offset: u64,
}

impl PeerMessage for GetExecutorLog {
    type Answer = Option<Chunk>;

    fn into_request(self) -> PeerRequest {
        let GetExecutorLog { run, fence, offset } = self;
        PeerRequest::ExecutorLog { run, fence, offset }
    }
}

/// Asks the leader to commit a request. Callers use `Cluster::write`, which types the answer.
pub(crate) struct Submit {
    pub by: Name,
    pub request: Request,
}

impl PeerMessage for Submit {
    type Answer = Result<Answer, Refusal>;

    fn into_request(self) -> PeerRequest {
        let Submit { by, request } = self;
        PeerRequest::Request { by, request }
    }
}

/// Asks the leader to remove a member.
pub(crate) struct RemoveNode(pub Name);

impl PeerMessage for RemoveNode {
    type Answer = Result<(), Refusal>;

    fn into_request(self) -> PeerRequest {
        PeerRequest::Remove(self.0)
    }
}

/// Asks the leader to hand over to the named node, or to one that it picks.
pub(crate) struct TransferLeadership(pub Option<Name>);

impl PeerMessage for TransferLeadership {
    type Answer = Result<(), Refusal>;

    fn into_request(self) -> PeerRequest {
        PeerRequest::Transfer(self.0)
    }
}

impl PeerMessage for Poll {
    type Answer = Result<Work, WorkerRejection>;

    fn into_request(self) -> PeerRequest {
        PeerRequest::Poll(self)
    }
}

impl PeerMessage for Update {
    type Answer = Result<Vec<Grant>, WorkerRejection>;

    fn into_request(self) -> PeerRequest {
        PeerRequest::Update(self)
    }
}

impl PeerMessage for ExecutorNotice {
    type Answer = Result<(), String>;

    fn into_request(self) -> PeerRequest {
        PeerRequest::Executors(self)
    }
}

/// A message that has arrived, with the means to answer it.
pub(crate) enum Incoming {
    Status(Responder<GetStatus>),
    Output(GetOutput, Responder<GetOutput>),
    KeepOutput(KeepOutput, Responder<KeepOutput>),
    ExecutorLog(GetExecutorLog, Responder<GetExecutorLog>),
    ExecutorNotice(ExecutorNotice, Responder<ExecutorNotice>),
    /// Any other message, which the leader's term answers.
    ForLeader(PeerRequest, IncomingRequest),
}

impl Incoming {
    /// `None`, with a warning in the log, if this version does not know the message.
    pub(crate) fn decode(raw: IncomingRequest) -> Option<Incoming> {
        let request = codec::decode(&raw.request).inspect_err(|error| {
            warn!("a peer asked something that this version does not understand: {error}")
        });
        Some(match request.ok()? {
            PeerRequest::NodeStatus => Incoming::Status(Responder::new(raw)),
            PeerRequest::Output { fence, offset } => {
                Incoming::Output(GetOutput { fence, offset }, Responder::new(raw))
            }
            PeerRequest::ExecutorLog { run, fence, offset } => {
                Incoming::ExecutorLog(GetExecutorLog { run, fence, offset }, Responder::new(raw))
            }
            PeerRequest::KeepOutput { fence, bytes } => {
                Incoming::KeepOutput(KeepOutput { fence, bytes }, Responder::new(raw))
            }
            PeerRequest::Executors(notice) => Incoming::ExecutorNotice(notice, Responder::new(raw)),
            request => Incoming::ForLeader(request, raw),
        })
    }
}

/// Answers one message of type `M`. Dropping it tells the sender that the outcome is unknown.
pub(crate) struct Responder<M>(IncomingRequest, PhantomData<fn(M)>);

impl<M: PeerMessage> Responder<M> {
    fn new(raw: IncomingRequest) -> Responder<M> {
        Responder(raw, PhantomData)
    }

    pub(crate) fn answer(self, answer: M::Answer) {
        self.0.answer(codec::encode(&answer).into());
    }

    /// Says that this node does not lead, so that the sender tries the one that does.
    pub(crate) fn decline(self) {
        self.0.decline();
    }
}
