//! Many runs in a few bytes each.
//!
//! A run's numbers and times are stored as differences from the run before it, and from its own due
//! time. Those are small, and mostly the same from run to run, so they also compress well on disk.
//! Each run is followed by its length. A block is therefore read from its end, newest run first,
//! starting from the one position that is known in full.

use quorate_model::{Cause, Run, Time};
use serde::{Deserialize, Serialize};

use crate::store::{decode, encode_onto};

/// In place of a length, this says that the four bytes before it hold the length.
const LONG: u8 = u8::MAX;

/// What the next run is stored as a difference from. For a skipped range, it is where the range ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    pub number: u64,
    pub due: Time,
    fence: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Block {
    /// Of the newest run that was ever added.
    last: Position,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Block {
    pub(super) fn last(&self) -> Position {
        self.last
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn end(&self) -> Option<&u8> {
        self.bytes.last()
    }

    /// Gives the runs so far, and goes on empty from the same position.
    pub(super) fn take(&mut self) -> Block {
        Block {
            last: self.last,
            bytes: std::mem::take(&mut self.bytes),
        }
    }

    pub(super) fn push(&mut self, mut run: Run) {
        let fence = run.attempts().next().map(|attempt| attempt.fence.0);
        let position = Position {
            number: run.last_number(),
            due: run.through(),
            fence: fence.unwrap_or(self.last.fence),
        };
        if let Some(range) = &mut run.skipped_range {
            range.last_number = position.number.wrapping_sub(run.number);
            range.through = Time(position.due.0.wrapping_sub(run.due.0));
        }
        shift(&mut run, position, u64::wrapping_sub);
        run.number = position.number.wrapping_sub(self.last.number);
        run.due = Time(position.due.0.wrapping_sub(self.last.due.0));
        let fence_step = position.fence.wrapping_sub(self.last.fence) as i64;

        let start = self.bytes.len();
        encode_onto(&(fence_step, run), &mut self.bytes);
        let length = self.bytes.len() - start;
        if length >= usize::from(LONG) {
            self.bytes.extend((length as u32).to_le_bytes());
        }
        self.bytes.push(u8::try_from(length).unwrap_or(LONG));
        self.last = position;
    }

    /// Takes the newest run out again.
    pub(super) fn pop(&mut self) -> Option<Run> {
        let (run, rest, previous) = unpack_last(&self.bytes, self.last)?;
        let length = rest.len();
        self.bytes.truncate(length);
        self.last = previous;
        Some(run)
    }

    /// Newest first. Each is decoded when it is asked for.
    pub(super) fn runs(&self) -> impl Iterator<Item = Run> + '_ {
        let (mut rest, mut position) = (&self.bytes[..], self.last);
        std::iter::from_fn(move || {
            let run;
            (run, rest, position) = unpack_last(rest, position)?;
            Some(run)
        })
    }

    /// The same block with only the runs that `keep` accepts.
    pub(super) fn filter(&self, keep: impl FnMut(&Run) -> bool) -> Block {
        let mut block = Block::default();
        for run in Vec::from_iter(self.runs().filter(keep)).into_iter().rev() {
            block.push(run);
        }
        block
    }
}

/// The last run of `bytes`, which is at `position`. Also gives the bytes before it, and their position.
fn unpack_last(bytes: &[u8], position: Position) -> Option<(Run, &[u8], Position)> {
    let (front, length) = match bytes.split_last()? {
        (&LONG, front) => {
            let (front, length) = front.split_last_chunk()?;
            (front, u32::from_le_bytes(*length) as usize)
        }
        (&length, front) => (front, usize::from(length)),
    };
    let (rest, entry) = front.split_at(front.len() - length);
    let (fence_step, mut run): (i64, Run) = decode(entry);
    let previous = Position {
        number: position.number.wrapping_sub(run.number),
        due: Time(position.due.0.wrapping_sub(run.due.0)),
        fence: position.fence.wrapping_sub(fence_step as u64),
    };
    (run.number, run.due) = (position.number, position.due);
    if let Some(range) = &mut run.skipped_range {
        run.number = position.number.wrapping_sub(range.last_number);
        run.due = Time(position.due.0.wrapping_sub(range.through.0));
        (range.last_number, range.through) = (position.number, position.due);
    }
    shift(&mut run, position, u64::wrapping_add);
    Some((run, rest, previous))
}

/// Takes a run's own position off its times and fences, or adds it back.
fn shift(run: &mut Run, by: Position, operation: fn(u64, u64) -> u64) {
    let shift_time = |time: &mut Time| time.0 = operation(time.0 as u64, by.due.0 as u64) as i64;
    shift_time(&mut run.opens);
    shift_time(&mut run.committed);
    if let Cause::Timer(timer) = &mut run.cause {
        shift_time(&mut std::sync::Arc::make_mut(timer).at);
    }
    for attempt in run.shards.iter_mut().flat_map(|shard| &mut shard.attempts) {
        attempt.fence.0 = operation(attempt.fence.0, by.fence);
        shift_time(&mut attempt.started);
        if let Some((_, ended)) = &mut attempt.verdict {
            shift_time(ended);
        }
    }
}
