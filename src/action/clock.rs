//! The clock that holds are kept on. It never steps, it counts the time that the host was
//! suspended, and all processes of a host read it alike.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use nix::time::ClockId;

use crate::model::{Span, Time};

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// The runtime's timers stand still during a suspend, so no wait may rest on them for long.
const LONGEST_NAP: Span = Span(500);

pub fn now() -> Time {
    let since_boot = CLOCK.now().expect("the monotonic clock can be read");
    Time(0) + Span::from(Duration::from(since_boot))
}

/// Waits until `time`, or less. The caller looks at the clock again.
pub async fn nap(time: Time) {
    let rest = time - now();
    if rest > Span::ZERO {
        tokio::time::sleep(rest.min(LONGEST_NAP).duration()).await;
    }
}

/// When the worker's lease was last renewed, for all attempts to read.
#[derive(Clone, Default)]
pub(super) struct Lease(Arc<AtomicI64>);

impl Lease {
    pub fn renew(&self, time: Time) {
        self.0.fetch_max(time.0, Ordering::AcqRel);
    }

    pub fn renewed(&self) -> Time {
        Time(self.0.load(Ordering::Acquire))
    }
}
