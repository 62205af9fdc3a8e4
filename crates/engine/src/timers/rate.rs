//! A job's `rate`, as a sliding window over the attempts that its timers started.

use std::collections::VecDeque;

use quorate_model::{Span, Time};
use serde::{Deserialize, Serialize};

/// The rate is also held within each of this many slices of a second, so that a second's attempts
/// do not come as one burst.
const SLICES: u32 = 10;
const SECOND: Span = Span::seconds(1);

/// When attempts started within the last second, and how many at each time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RateWindow(VecDeque<(Time, u32)>);

pub(crate) struct Allowance {
    /// How many more attempts may start now.
    pub starts: u32,
    /// When the oldest start leaves the window, which allows more.
    pub refill: Option<Time>,
}

impl RateWindow {
    pub(crate) fn record_start(&mut self, now: Time) {
        match self.0.back_mut() {
            Some((time, count)) if *time >= now => *count += 1,
            _ => self.0.push_back((now, 1)),
        }
    }

    pub(crate) fn allowance(&mut self, rate: Option<u32>, now: Time) -> Allowance {
        // Starts in the future are from a clock that has been put back since.
        self.0
            .retain(|(time, _)| *time + SECOND > now && *time <= now + SECOND);
        let Some(rate) = rate else {
            return Allowance {
                starts: u32::MAX,
                refill: None,
            };
        };
        let slice = Span(SECOND.0 / u64::from(SLICES.min(rate).max(1)));
        let slice = self.within(slice, rate.div_ceil(SLICES), now);
        let second = self.within(SECOND, rate, now);
        // If both are used up, the slice's earlier refill only leads to another look.
        if slice.starts <= second.starts {
            slice
        } else {
            second
        }
    }

    fn within(&self, window: Span, most: u32, now: Time) -> Allowance {
        let recent = || self.0.iter().filter(|(time, _)| *time + window > now);
        Allowance {
            starts: most.saturating_sub(recent().map(|(_, count)| count).sum()),
            refill: recent().next().map(|(time, _)| *time + window),
        }
    }
}
