//! When a hold runs out, on the worker's clock.

use quorate_model::{Hold, Span, Time};
use serde::{Deserialize, Serialize};

/// For a kill to be sent and to take effect.
const TIME_TO_KILL: Span = Span(25);
/// The most warning that an attempt gets before its hold runs out.
const LONGEST_WARNING: Span = Span::seconds(2);

/// A hold, and the time at which its claim was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldDeadlines {
    pub claimed: Time,
    pub hold: Hold,
}

impl HoldDeadlines {
    /// When the attempt is asked to end, and after which it may not start.
    pub fn end_at(&self, renewed: Time) -> Time {
        self.after(renewed, |span| {
            surely_within(span) - LONGEST_WARNING.min(Span(span.0 / 10))
        })
    }

    /// When it is killed.
    pub fn kill_at(&self, renewed: Time) -> Time {
        self.after(renewed, surely_within)
    }

    fn after(&self, renewed: Time, usable: impl Fn(Span) -> Span) -> Time {
        (renewed + usable(self.hold.after_renewal))
            .max(self.claimed + usable(self.hold.after_claim))
    }
}

/// The leader's clock may run a thousandth faster than this one.
fn surely_within(span: Span) -> Span {
    span - Span(span.0.div_ceil(1000)) - TIME_TO_KILL
}
