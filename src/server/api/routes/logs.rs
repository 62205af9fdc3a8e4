//! An attempt's output, streamed from its worker through whichever node was asked.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use quorate_api::wire;
use quorate_engine::State;
use quorate_model::{Attempt, Outcome, Reason, Run, Verdict, limits};
use quorate_protocol::Chunk;

use crate::server::api::context::{Authorized, RequestContext};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::Path;
use crate::server::api::quota::Holding;
use crate::server::api::uploads::{self, is_whole};
use crate::server::cluster::DEADLINE;
use crate::server::cluster::peer::{GetExecutorLog, GetOutput};

/// How often a followed attempt is asked for more.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);
/// How many times in a row a worker may fail to answer before the rest is given up.
const MAX_MISSES: u32 = 10;
const TEXT: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "text/plain; charset=utf-8")];

#[derive(Clone)]
struct OutputReader {
    context: Arc<RequestContext>,
    run: Arc<str>,
    shard: usize,
    /// Counted from 1. `None` is the latest.
    attempt: Option<usize>,
    follow: bool,
    _room: Arc<Holding>,
}

/// The output of an attempt
///
/// When only its end is left, or nothing, the first line says so, and `Quorate-Tail-Only` is `true`.
#[utoipa::path(get, path = "/v1/runs/{id}/logs", tag = "runs",
    params(
        ("id" = String, Path),
        ("shard" = Option<u32>, Query, description = "0 by default."),
        ("attempt" = Option<u32>, Query, description = "From 1; the last by default."),
        ("follow" = Option<bool>, Query, description = "Wait for the attempt to start, and go on until it ends."),
    ),
    responses((status = 200, body = String, content_type = "text/plain")))]
pub(super) async fn get_logs(
    Extension(context): Authorized,
    Path(run): Path<Arc<str>>,
) -> Result<Response> {
    let mut reader = OutputReader {
        shard: context.query.get("shard")?.unwrap_or(0),
        attempt: context.query.get("attempt")?,
        follow: context.query.get("follow")?.unwrap_or(false),
        run,
        _room: Arc::new(context.open_stream(&context.capacity.log_streams, "readers of logs")?),
        context: context.clone(),
    };
    let asked = reader.clone();
    let Some((number, attempt)) = context.read(move |_, state| asked.find(state)).await? else {
        // The headers go out now, so that the client does not take the wait for a dead node.
        let body = stream::once(async move { reader.when_started().await });
        return Ok((
            TEXT,
            Body::from_stream(futures_util::TryStreamExt::try_flatten(body)),
        )
            .into_response());
    };
    reader.attempt = Some(number);
    // An attempt that awaits a callback has an outcome, and more output to come.
    let outcome =
        (attempt.outcome.as_ref()).filter(|_| attempt.verdict.is_some() || !reader.follow);
    Ok(match (reader.fetch(&attempt, 0).await, outcome) {
        (Some(first), _) => {
            (TEXT, Body::from_stream(reader.stream(attempt, Some(first)))).into_response()
        }
        (None, Some(outcome)) if is_whole(outcome) => (TEXT, tail(outcome)).into_response(),
        (None, Some(outcome)) => {
            (TEXT, [(wire::TAIL_HEADER, "true")], tail(outcome)).into_response()
        }
        (None, None) if reader.follow => {
            (TEXT, Body::from_stream(reader.stream(attempt, None))).into_response()
        }
        (None, None) => (TEXT, [(wire::TAIL_HEADER, "true")], no_output(&attempt)).into_response(),
    })
}

impl OutputReader {
    /// The attempt and its number. `None` if it is followed, and has yet to start.
    fn find(&self, state: &State) -> Result<Option<(usize, Attempt)>> {
        let (job, run) = self.context.run(state, &self.run)?;
        let shard = (u32::try_from(self.shard).ok())
            .and_then(|index| state.runs(job).shard(&run, index))
            .ok_or_else(|| self.no_shard(&run))?;
        let made = shard.attempts.len();
        let waits = self.follow && shard.state() == quorate_model::RunState::Pending;
        let number = self
            .attempt
            .unwrap_or(if waits && shard.tries().is_empty() {
                made + 1
            } else {
                made
            });
        match (state.runs(job)).attempt(&run, self.shard, number.wrapping_sub(1)) {
            Some(attempt) => Ok(Some((number, attempt))),
            None if waits && number == made + 1 => Ok(None),
            None => {
                let (id, index, state) = (&self.run, self.shard, wire::variant_name(shard.state()));
                Err(Error::not_found(match made {
                    0 => format!(
                        "shard {index} of run {id} has no output: it is {state}, and has made no attempt"
                    ),
                    _ => format!(
                        "shard {index} of run {id} has no attempt {number}; it has made {made}"
                    ),
                }))
            }
        }
    }

    /// It works on a copy, since it may read the disk, and applying must not wait for that.
    fn find_now(&self) -> Result<Option<(usize, Attempt)>> {
        self.find(&self.context.cluster.local())
    }

    fn no_shard(&self, run: &Run) -> Error {
        Error::not_found(match run.shard_count() {
            0 if run.fan_out.is_some() => {
                format!("run {} has no output: it has no shards", self.run)
            }
            0 => format!(
                "run {} has no output: it stands for due times that were skipped",
                self.run
            ),
            count => format!(
                "run {} has no shard {}; its shards are 0 to {}",
                self.run,
                self.shard,
                count - 1
            ),
        })
    }

    /// Reads from where the output is kept: an XXL-JOB executor, the node that ran the attempt or
    /// the one that has a copy, or the nodes that a remote worker uploaded to.
    async fn fetch(&self, attempt: &Attempt, offset: u64) -> Option<Chunk> {
        let (cluster, fence) = (&self.context.cluster, attempt.fence);
        let on_executor = cluster.peek(|state| {
            let worker = state.worker_named(&attempt.worker);
            worker.is_some_and(|worker| worker.profile.address().is_some())
        });
        if on_executor {
            let run = self.run.parse().ok()?;
            let message = GetExecutorLog { run, fence, offset };
            return cluster.ask_leader(message, DEADLINE).await.ok()?;
        }
        if cluster
            .node_names()
            .iter()
            .any(|node| **node == *attempt.worker)
        {
            return match attempt.verdict {
                None => {
                    (cluster.ask(&attempt.worker, GetOutput { fence, offset }, DEADLINE)).await?
                }
                // Only a callback that overtook its answer gives these with no code. The node may
                // still be waiting for that answer, and has none of the output.
                Some((Verdict::Succeeded | Verdict::Failed(Reason::Callback), _))
                    if (attempt.outcome.as_ref()).is_some_and(|it| it.code.is_none()) =>
                {
                    None
                }
                Some(_) => uploads::ask_all(cluster, fence, offset).await,
            };
        }
        // Whether an upload is complete depends on how the attempt stands now.
        let now = self.find_now().ok().flatten();
        uploads::read(
            cluster,
            now.as_ref().map_or(attempt, |(_, now)| now),
            offset,
        )
        .await
    }

    /// Breaks the stream off if the node is stopping, or the token has been revoked.
    async fn pause(&self) -> io::Result<()> {
        let slept = self
            .context
            .stop
            .run_until_cancelled(tokio::time::sleep(FOLLOW_INTERVAL))
            .await;
        slept
            .filter(|()| self.context.is_still_valid())
            .ok_or_else(|| io::Error::other("the call was ended"))
    }

    async fn when_started(mut self) -> io::Result<stream::BoxStream<'static, io::Result<Bytes>>> {
        loop {
            self.pause().await?;
            match self.find_now() {
                Ok(Some((number, attempt))) => {
                    self.attempt = Some(number);
                    return Ok(Box::pin(self.stream(attempt, None)));
                }
                Ok(None) => {}
                Err(_) => {
                    return Ok(Box::pin(stream::iter([Ok(
                        "[quorate: the shard ended without an attempt]\n".into(),
                    )])));
                }
            }
        }
    }

    /// Holds one chunk at a time. It ends with an error, which the client sees, if output is
    /// missing.
    fn stream(
        self,
        attempt: Attempt,
        first: Option<Chunk>,
    ) -> impl stream::Stream<Item = io::Result<Bytes>> {
        let shared = Arc::new((self, attempt));
        stream::try_unfold((first, Some(0)), move |(fetched, offset)| {
            let shared = shared.clone();
            async move {
                let Some(offset) = offset else {
                    return Ok(None);
                };
                let (bytes, next) = shared.0.next_bytes(&shared.1, offset, fetched).await?;
                Ok(Some((bytes, (None, next))))
            }
        })
    }

    /// Whether a callback may add to what the worker has, or has done so.
    fn has_more_than(&self, last: &Chunk) -> bool {
        let state = self.context.cluster.local();
        let by_callback = (self.context.run(&state, &self.run))
            .is_ok_and(|(job, _)| job.spec().action.completes_by_callback());
        let attempt = self.find(&state).ok().flatten().filter(|_| by_callback);
        attempt.is_some_and(|(_, attempt)| {
            attempt.verdict.is_none()
                || attempt
                    .outcome
                    .is_some_and(|outcome| outcome.output_bytes > last.next)
        })
    }

    /// What the record of an attempt that has ended holds from that offset on.
    fn rest_of_ended(&self, offset: u64) -> Option<Bytes> {
        let (_, attempt) = self.find_now().ok().flatten()?;
        Some(rest(&attempt.verdict.and(attempt.outcome)?, offset))
    }

    /// The next bytes, and where to read on from if there may be more.
    async fn next_bytes(
        &self,
        attempt: &Attempt,
        offset: u64,
        mut fetched: Option<Chunk>,
    ) -> io::Result<(Bytes, Option<u64>)> {
        let mut misses = 0;
        loop {
            let chunk = match fetched.take() {
                None => self.fetch(attempt, offset).await,
                chunk => chunk,
            };
            match chunk {
                Some(chunk) if chunk.finished && self.follow && self.has_more_than(&chunk) => {
                    if !chunk.bytes.is_empty() {
                        return Ok((chunk.bytes.into(), Some(chunk.next)));
                    }
                    if let Some(rest) = self.rest_of_ended(offset) {
                        return Ok((rest, None));
                    }
                }
                Some(chunk) if chunk.finished || (chunk.bytes.is_empty() && !self.follow) => {
                    return Ok((chunk.bytes.into(), None));
                }
                Some(chunk) if !chunk.bytes.is_empty() => {
                    return Ok((chunk.bytes.into(), Some(chunk.next)));
                }
                Some(_) => misses = 0,
                None => {
                    misses += 1;
                    let now = self.find_now().ok().flatten();
                    match now.map(|(_, attempt)| (attempt.outcome, attempt.verdict)) {
                        Some((_, None)) if self.follow => {}
                        Some((Some(outcome), _)) if offset == 0 => {
                            return Ok((tail(&outcome).into(), None));
                        }
                        // A worker drops a short output once its result is committed.
                        Some((Some(outcome), _))
                            if is_whole(&outcome) || outcome.tail.len() > limits::TAIL_BYTES =>
                        {
                            return Ok((rest(&outcome, offset), None));
                        }
                        _ if offset == 0 => return Ok((no_output(attempt).into(), None)),
                        _ if misses < MAX_MISSES => {}
                        _ => return Err(io::Error::other("the worker no longer answers")),
                    }
                }
            }
            self.pause().await?;
        }
    }
}

fn tail(outcome: &Outcome) -> String {
    match is_whole(outcome) {
        true => outcome.tail.to_string(),
        false if outcome.tail.is_empty() => format!(
            "[quorate: history has given up this attempt's {} bytes of output]\n",
            outcome.output_bytes
        ),
        false => format!(
            "[quorate: only the end of {} bytes of output is left]\n{}",
            outcome.output_bytes, outcome.tail
        ),
    }
}

/// As [`tail`], for a reader who has had the bytes before `offset`.
fn rest(outcome: &Outcome, offset: u64) -> Bytes {
    match is_whole(outcome) {
        true => Bytes::copy_from_slice(
            outcome
                .tail
                .as_bytes()
                .get(offset as usize..)
                .unwrap_or_default(),
        ),
        false => tail(outcome).into(),
    }
}

fn no_output(attempt: &Attempt) -> String {
    format!(
        "[quorate: worker {} has reported no result, and any output that it had is out of reach]\n",
        attempt.worker
    )
}
