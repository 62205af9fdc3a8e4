//! The output that workers upload, and how it is found again.
//!
//! It is kept by whichever node the worker was talking to. A worker that changes node starts over,
//! so every node's copy is a start of the same bytes, and a reader may take each piece from any.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::{Extension, Json};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use quorate_api::wire;
use quorate_engine::State;
use quorate_model::{Attempt, Fence, Outcome, Span, Ticket, limits};
use quorate_protocol::{self as protocol, Chunk};
use quorate_worker::output::{OutputStore, OutputWriter};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::call::{Body, Caller, Reply};
use super::logs::is_whole;
use super::worker::{at_most, identify};
use crate::server::cluster::{Cluster, PeerRequest, wall_clock};

/// An upload is closed once its attempt is over and nothing has come for this long.
const ABANDONED: Duration = Duration::from_secs(10);
const SWEEP: Duration = Duration::from_secs(1);
/// A result does not wait for its output, so a reader waits this long for the start of it, which
/// holds up the answer's headers, and this long for each later piece.
const FIRST_PIECE: Duration = Duration::from_secs(3);
const LATER_PIECE: Duration = Duration::from_secs(15);
/// If no node has any output this long after the attempt ended, none is on its way.
const RECENT: Span = Span::seconds(30);
const PAUSE: Duration = Duration::from_millis(100);
const NODE_WAIT: Duration = Duration::from_secs(2);

/// The uploads that are open on this node.
pub struct Uploads {
    store: Arc<OutputStore>,
    open: parking_lot::Mutex<HashMap<Fence, Arc<Mutex<Upload>>>>,
}

struct Upload {
    ticket: Ticket,
    /// `None` once it is closed.
    writer: Option<OutputWriter>,
    next: u64,
    heard: Instant,
}

/// Upload the output of a worker's attempts
#[utoipa::path(post, path = "/v1/worker/output", tag = "worker", request_body = wire::Upload, responses((status = 200, body = wire::Uploaded)))]
pub async fn upload(
    Extension(call): Caller,
    Extension(uploads): Extension<Arc<Uploads>>,
    body: Body,
) -> Reply<wire::Uploaded> {
    let upload: wire::Upload = call.compute(move |_| body.json()).await?;
    at_most("parts", upload.parts.len(), limits::WORKER_BATCH)?;
    let caller = identify(&call, &upload.worker, &upload.incarnation)?;
    let fences = |state: State| {
        let tickets = upload.parts.iter().map(|part| part.ticket.0);
        Vec::from_iter(tickets.map(|ticket| own_fence(&state, &caller, ticket)))
    };
    let mut found = fences(call.cluster.local());
    if found.contains(&None) {
        // This node may not have applied the claim yet.
        found = fences(call.cluster.read().await?);
    }
    let mut next = Vec::with_capacity(found.len());
    for (part, fence) in upload.parts.into_iter().zip(found) {
        next.push(match fence {
            Some(fence) => uploads.take(fence, part).await,
            None => None,
        });
    }
    Ok(Json(wire::Uploaded { next }))
}

fn attempt_of(state: &State, ticket: Ticket) -> Option<&Attempt> {
    let shard = state.run(ticket.run)?.1.shards.get(ticket.shard as usize)?;
    shard
        .attempts
        .get((ticket.attempt as usize).checked_sub(1)?)
}

/// The attempt's fence, if this very process made it.
fn own_fence(state: &State, caller: &protocol::Caller, ticket: Ticket) -> Option<Fence> {
    let (worker, attempt) = (
        state.worker_named(&caller.worker)?,
        attempt_of(state, ticket)?,
    );
    (worker.incarnation == caller.incarnation
        && attempt.worker == worker.name
        && attempt.started >= worker.since)
        .then_some(attempt.fence)
}

impl Uploads {
    pub fn start(store: Arc<OutputStore>, cluster: Cluster) -> Arc<Uploads> {
        let open = Default::default();
        let uploads = Arc::new(Uploads { store, open });
        tokio::spawn(sweep(Arc::downgrade(&uploads), cluster));
        uploads
    }

    /// Gives the offset that is wanted next, or `None` if no more is.
    async fn take(&self, fence: Fence, part: wire::UploadPart) -> Option<u64> {
        let upload = {
            let mut open = self.open.lock();
            if !open.contains_key(&fence) {
                if part.offset > 0 {
                    return Some(0);
                }
                if open.len() >= limits::UPLOADS {
                    return None;
                }
            }
            let begin = || {
                Arc::new(Mutex::new(Upload {
                    ticket: part.ticket.0,
                    writer: Some(self.store.writer(fence)),
                    next: 0,
                    heard: Instant::now(),
                }))
            };
            open.entry(fence).or_insert_with(begin).clone()
        };
        let upload = &mut *upload.lock().await;
        upload.heard = Instant::now();
        let Some(writer) = &mut upload.writer else {
            return Some(0);
        };
        if part.offset != upload.next {
            return Some(upload.next);
        }
        let (data, room) = (&part.data.0, (limits::OUTPUT_BYTES - upload.next) as usize);
        let fitting = &data[..data.len().min(room)];
        upload.next += fitting.len() as u64;
        writer.write(fitting).await;
        let fits = data.len() <= room;
        if (!fits || part.end == Some(true))
            && let Some(writer) = self.close(fence, upload)
        {
            writer.keep().await;
        }
        fits.then_some(upload.next)
    }

    fn close(&self, fence: Fence, upload: &mut Upload) -> Option<OutputWriter> {
        let writer = upload.writer.take()?;
        self.open.lock().remove(&fence);
        Some(writer)
    }
}

/// Closes what workers have left open, until the API has stopped.
async fn sweep(uploads: Weak<Uploads>, cluster: Cluster) {
    loop {
        sleep(SWEEP).await;
        let Some(uploads) = uploads.upgrade() else {
            return;
        };
        let open = uploads.open.lock().clone();
        for (fence, upload) in open {
            let upload = &mut *upload.lock().await;
            let (running, needed) = cluster.peek(|state| {
                let attempt = attempt_of(state, upload.ticket).filter(|each| each.fence == fence);
                attempt.map_or((false, false), |attempt| {
                    (
                        attempt.verdict.is_none(),
                        !attempt.outcome.as_ref().is_some_and(is_whole),
                    )
                })
            });
            if running || (needed && upload.heard.elapsed() < ABANDONED) {
                continue;
            }
            match uploads.close(fence, upload) {
                Some(writer) if needed => writer.keep().await,
                writer => drop(writer),
            }
            uploads.store.release(fence);
        }
    }
}

/// Part of the output of an attempt that no node made itself. `None` if no node has any of it.
pub async fn read(cluster: &Cluster, attempt: &Attempt, offset: u64) -> Option<Chunk> {
    let Some(outcome) = &attempt.outcome else {
        let chunk = ask_all(cluster, attempt.fence, offset).await?;
        let finished = attempt.verdict.is_some() && chunk.bytes.is_empty();
        return Some(Chunk { finished, ..chunk });
    };
    if is_whole(outcome) {
        return Some(last(
            offset,
            outcome
                .tail
                .as_bytes()
                .get(offset as usize..)
                .unwrap_or_default()
                .into(),
        ));
    }
    let recent = attempt
        .verdict
        .is_some_and(|(_, ended)| wall_clock() - ended < RECENT);
    let deadline = Instant::now()
        + if offset == 0 {
            FIRST_PIECE
        } else {
            LATER_PIECE
        };
    loop {
        let may_grow = match ask_all(cluster, attempt.fence, offset).await {
            Some(chunk) if !chunk.bytes.is_empty() => {
                // A copy of that length was cut by its worker, and has the end already.
                let cut = chunk.finished
                    && chunk.next > limits::OUTPUT_BYTES - limits::OUTPUT_END_BYTES as u64;
                let finished = cut || chunk.next >= outcome.output_bytes;
                return Some(Chunk { finished, ..chunk });
            }
            Some(chunk) => !chunk.finished,
            None => recent || offset > 0,
        };
        if !may_grow || offset >= outcome.output_bytes || Instant::now() >= deadline {
            return (offset > 0).then(|| last(offset, rest_from_tail(outcome, offset)));
        }
        sleep(PAUSE).await;
    }
}

/// The first copy that has bytes at `offset`. Failing that, it is finished only if all copies are.
async fn ask_all(cluster: &Cluster, fence: Fence, offset: u64) -> Option<Chunk> {
    let (nodes, ask) = (cluster.node_names(), PeerRequest::Output { fence, offset });
    let asks = nodes
        .iter()
        .map(|node| cluster.ask::<Option<Chunk>>(node, &ask, NODE_WAIT));
    let (mut answers, mut empty) = (FuturesUnordered::from_iter(asks), None::<Chunk>);
    while let Some(answer) = answers.next().await {
        match answer.flatten() {
            Some(chunk) if !chunk.bytes.is_empty() => return Some(chunk),
            Some(chunk) if empty.as_ref().is_none_or(|known| known.finished) => empty = Some(chunk),
            _ => {}
        }
    }
    empty
}

fn rest_from_tail(outcome: &Outcome, offset: u64) -> Vec<u8> {
    let (tail, rest) = (
        outcome.tail.as_bytes(),
        outcome.output_bytes.saturating_sub(offset),
    );
    match rest.saturating_sub(tail.len() as u64) {
        0 => tail[tail.len() - rest as usize..].into(),
        missing => [
            format!("\n[quorate: {missing} bytes of output are missing here]\n").as_bytes(),
            tail,
        ]
        .concat(),
    }
}

fn last(offset: u64, bytes: Vec<u8>) -> Chunk {
    Chunk {
        next: offset + bytes.len() as u64,
        bytes,
        finished: true,
    }
}
