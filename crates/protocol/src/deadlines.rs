//! When a hold runs out, on the worker's clock.
//!
//! The leader counts a hold from when it got a request, and the worker from when it sent that
//! request, which is earlier. So the worker's hold always runs out first.
//!
//! ```text
//! sent ---------------- end_at ------- kill_at ------------ sent + hold
//!                        TERM   warning  KILL   time to kill, and clock drift
//! ```

use quorate_model::{Hold, Span, Time};
use serde::{Deserialize, Serialize};

/// The time for a kill to be sent and to take effect.
const TIME_TO_KILL: Span = Span(25);
/// The most warning that an attempt gets before its hold runs out.
const LONGEST_WARNING: Span = Span::seconds(2);

/// A hold, and the time at which its claim was first sent. Here its limit counts from then too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldDeadlines {
    pub claimed: Time,
    pub hold: Hold,
}

impl HoldDeadlines {
    /// When the attempt is asked to end, and after which it may not start.
    pub fn end_at(&self, renewed: Time) -> Time {
        self.deadline(renewed, |span| {
            with_margins(span) - LONGEST_WARNING.min(Span(span.0 / 10))
        })
    }

    /// When the attempt is killed.
    pub fn kill_at(&self, renewed: Time) -> Time {
        self.deadline(renewed, with_margins)
    }

    fn deadline(&self, renewed: Time, usable: impl Fn(Span) -> Span) -> Time {
        let limit = (self.hold.limit).map_or(Time::MAX, |limit| self.claimed + usable(limit));
        (renewed + usable(self.hold.after_renewal))
            .max(self.claimed + usable(self.hold.after_claim))
            .min(limit)
    }
}

/// A hold, less the margins for a kill and for a leader's clock that runs a thousandth faster.
fn with_margins(span: Span) -> Span {
    span - Span(span.0.div_ceil(1000)) - TIME_TO_KILL
}
