//! What a worker and its watchdog say to each other. Both are one binary, so there is no version.
//!
//! A frame is its length, a line of JSON, and any raw bytes: output, inputs or a result.

use std::collections::BTreeMap;
use std::io;
use std::marker::PhantomData;
use std::pin::pin;

use bytes::{Buf, BufMut, BytesMut};
use futures_util::{Stream, StreamExt};
use quorate_model::{Code, Program, Ticket, Time};
use quorate_protocol::HoldDeadlines;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

/// Tells the watchdog the limit on open files that commands get.
pub(super) const OPEN_FILES_VARIABLE: &str = "QUORATE_OPEN_FILES";
const MESSAGES_PER_WRITE: usize = 16;
/// More raw bytes than this get a write of their own, and are not copied.
const COPIED_BYTES: usize = 64 * 1024;

/// From the worker to the watchdog.
#[derive(Serialize, Deserialize)]
pub(super) enum Instruction {
    /// The run's inputs follow it, if it has parents.
    Start(Ticket, Box<Invocation>, HoldDeadlines),
    /// TERM now, and KILL at the time.
    End(Ticket, Time),
    Renew(Time),
}

/// A job's process, with the values of its secrets and the attempt's own variables.
#[derive(Serialize, Deserialize)]
pub(super) struct Invocation {
    /// A hash of the job's namespace.
    pub(super) namespace: u64,
    pub(super) program: Program,
    pub(super) env: BTreeMap<String, String>,
    pub(super) dir: Option<String>,
    pub user: Option<String>,
    pub(super) stdin: Option<String>,
}

/// From the watchdog to the worker.
#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    Ready,
    Output(Ticket),
    /// It follows all of the command's output, and the command's result follows it.
    Ended(Ticket, Ending),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Ending {
    /// The worker ended it, or its hold ran out, before it was launched.
    Unstarted,
    /// It could not start.
    Failed(String),
    Exited(Code),
    /// It exited with 0, and its result cannot be used.
    BadResult(String),
    /// The watchdog signalled it before it exited.
    Interrupted(Code),
}

pub(super) struct Receiver<T> {
    frames: FramedRead<OwnedReadHalf, LengthDelimitedCodec>,
    message: PhantomData<T>,
}

impl<T: DeserializeOwned> Receiver<T> {
    pub(super) fn new(socket: OwnedReadHalf) -> Receiver<T> {
        Receiver {
            frames: FramedRead::new(socket, codec()),
            message: PhantomData,
        }
    }

    /// `None` once the other side has gone. Safe to cancel.
    pub(super) async fn next(&mut self) -> Option<(T, BytesMut)> {
        let mut frame = self.frames.next().await?.ok()?;
        let line = frame.iter().position(|byte| *byte == b'\n')?;
        let message = serde_json::from_slice(&frame[..line]).ok()?;
        frame.advance(line + 1);
        Some((message, frame))
    }
}

/// The inputs from many parents are larger than the codec's own limit.
fn codec() -> LengthDelimitedCodec {
    let mut builder = LengthDelimitedCodec::builder();
    builder.max_frame_length(u32::MAX as usize).new_codec()
}

/// Sends messages, each with its raw bytes. Those that are ready together share a write.
pub(super) async fn send_all<T: Serialize>(
    mut socket: OwnedWriteHalf,
    messages: impl Stream<Item = (T, impl AsRef<[u8]>)>,
) -> io::Result<()> {
    let mut batches = pin!(messages.ready_chunks(MESSAGES_PER_WRITE));
    let mut buffer = BytesMut::new();
    while let Some(batch) = batches.next().await {
        for (message, raw) in batch {
            let (mut line, raw) = (serde_json::to_vec(&message)?, raw.as_ref());
            line.push(b'\n');
            buffer.put_u32(u32::try_from(line.len() + raw.len()).map_err(io::Error::other)?);
            buffer.extend_from_slice(&line);
            match raw.len() > COPIED_BYTES {
                true => {
                    socket
                        .write_all_buf(&mut Buf::chain(&mut buffer, raw))
                        .await?
                }
                false => buffer.extend_from_slice(raw),
            }
        }
        socket.write_all_buf(&mut buffer).await?;
    }
    Ok(())
}
