//! Paces the timers that have large payloads, over all jobs.
//!
//! Firing a timer writes its payload to the store twice, on every node, for a log entry of a few bytes.
//! Unpaced, a burst of them outruns the checkpoints, and applying stops for all jobs. A job books one
//! turn at a time, so jobs alternate, and one with a single timer does not wait for another's thousands.
//! Each namespace has its own line of turns and an equal share of the rate, so its jobs wait only for each other.

use std::collections::BTreeMap;

use quorate_model::limits::{LARGE_PAYLOAD_BYTES, LARGE_PAYLOAD_BYTES_PER_SECOND};
use quorate_model::{Span, Time};
use serde::{Deserialize, Serialize};

const BYTES_PER_MILLISECOND: i64 = LARGE_PAYLOAD_BYTES_PER_SECOND as i64 / 1000;
/// Turns that nobody took are kept for this long.
const BURST: Span = Span(100);
/// No turn is further off than this, so that none is lost in the future when clocks are put back.
const LONGEST_WAIT: Span = Span::seconds(60);

/// For each namespace that has had a turn lately, by its hash: the time up to which its turns have
/// been given out, counted in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pace(BTreeMap<u64, i64>);

impl Pace {
    /// Gives the time of the namespace's next turn, which comes after one turn of each other namespace.
    fn book(&mut self, namespace: u64, bytes: i64, now: Time) -> Time {
        let in_bytes = |time: Time| time.0.saturating_mul(BYTES_PER_MILLISECOND);
        let (earliest, latest) = (in_bytes(now - BURST), in_bytes(now + LONGEST_WAIT));
        let own = self.0.remove(&namespace).unwrap_or(earliest);
        self.0.retain(|_, until| *until > earliest);
        let start = (own
            .max(earliest)
            .saturating_add(bytes * self.0.len() as i64))
        .min(latest);
        self.0.insert(namespace, start.saturating_add(bytes));
        Time(start / BYTES_PER_MILLISECOND)
    }
}

/// The turn that one job has booked, if any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn(Option<Time>);

impl Turn {
    /// When the job may go on, if that is still to come.
    pub(super) fn awaited(self, now: Time) -> Option<Time> {
        self.0
            .filter(|turn| now < *turn && *turn <= now + LONGEST_WAIT)
    }

    /// Whether a timer of this size may fire now. If not, its turn is booked.
    pub(super) fn take(
        &mut self,
        bytes: usize,
        pace: &mut Pace,
        namespace: u64,
        now: Time,
    ) -> bool {
        if bytes <= LARGE_PAYLOAD_BYTES || self.0.take().is_some() {
            return true;
        }
        self.0 = Some(pace.book(namespace, bytes as i64, now)).filter(|turn| now < *turn);
        self.0.is_none()
    }
}
