//! The clock that holds are kept on. It never steps, it counts the time that the host was
//! suspended, and all processes of a host read it alike.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use nix::time::ClockId;
use quorate_model::{Span, Time};
use quorate_protocol::CLAIM_LEAD;

#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// The runtime's timers stand still while the host is suspended, so no wait may rely on them for long.
const LONGEST_SLEEP: Span = Span(500);

pub fn now() -> Time {
    let since_boot = CLOCK.now().expect("the monotonic clock can be read");
    Time(0) + Span::from(Duration::from(since_boot))
}

/// Sleeps until `time`, or for less. The caller must look at the clock again.
pub async fn sleep_towards(time: Time) {
    let rest = time - now();
    if rest > Span::ZERO {
        tokio::time::sleep(rest.min(LONGEST_SLEEP).duration()).await;
    }
}

/// The runtime's timers fire up to two milliseconds late, and a thread's sleep does not. But every
/// spare thread may be stuck in a name lookup, so this waits for whichever wakes first.
pub(crate) async fn sleep_precisely_until(time: Instant) {
    let sleep = move || std::thread::sleep(time.saturating_duration_since(Instant::now()));
    tokio::select! {
        Ok(()) = tokio::task::spawn_blocking(sleep) => {}
        () = tokio::time::sleep_until(time.into()) => {}
    }
}

/// When the worker's lease was last renewed, for all attempts to read.
#[derive(Clone, Default)]
pub struct LastRenewal(Arc<AtomicI64>);

impl LastRenewal {
    pub fn advance(&self, time: Time) {
        self.0.fetch_max(time.0, Ordering::AcqRel);
    }

    pub fn get(&self) -> Time {
        Time(self.0.load(Ordering::Acquire))
    }
}

/// A time that the leader's wall clock had surely passed, and when that was heard. A call that goes
/// by this, and not by this host's wall clock, may be late by one message's delay but is never early.
#[derive(Default)]
pub(crate) struct LeaderClock(Option<(Duration, Instant)>);

impl LeaderClock {
    pub(crate) fn set(&mut self, since_epoch: Duration) {
        self.0 = Some((since_epoch, Instant::now()));
    }

    /// How long a grant that has just come must wait for that time, if at all.
    pub(crate) fn until(&self, opens: Time) -> Option<Duration> {
        let opens = (opens - Time(0)).duration();
        let rest = self.0.map_or(Duration::MAX, |(said, heard)| {
            let since = heard.elapsed();
            // This clock may run a thousandth faster than the leader's.
            opens.saturating_sub(said + since - since / 1000)
        });
        Some(rest.min(CLAIM_LEAD.duration())).filter(|rest| !rest.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_waits_for_the_leaders_clock_and_never_longer_than_the_lead() {
        let mut clock = LeaderClock::default();
        assert_eq!(clock.until(Time(5000)), Some(CLAIM_LEAD.duration()));
        clock.set(Duration::from_secs(5));
        assert_eq!(clock.until(Time(5000)), None);
        assert!(clock.until(Time(5003)) <= Some(Duration::from_millis(3)));
        assert_eq!(clock.until(Time(9_000_000)), Some(CLAIM_LEAD.duration()));
    }
}
