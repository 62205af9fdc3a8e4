//! The bound on how often a node sends a code to the provider.

use std::time::{Duration, Instant};

use quorate_model::limits;

/// Stored as the time at which it is full again.
pub(super) struct TokenBucket {
    full_at: Instant,
}

impl TokenBucket {
    pub(super) fn full(now: Instant) -> TokenBucket {
        TokenBucket { full_at: now }
    }

    pub(super) fn take(&mut self, now: Instant) -> bool {
        let gap = Duration::from_secs(1) / limits::SIGN_INS_PER_SECOND;
        let after = self.full_at.max(now) + gap;
        let has_room = after <= now + gap * limits::SIGN_IN_BURST;
        if has_room {
            self.full_at = after;
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bucket_gives_a_burst_and_then_its_rate() {
        let start = Instant::now();
        let mut bucket = TokenBucket::full(start);
        let mut taken = |now| (0..1000).filter(|_| bucket.take(now)).count() as u32;
        assert_eq!(taken(start), limits::SIGN_IN_BURST);
        let later = start + Duration::from_secs(1);
        assert_eq!(taken(later), limits::SIGN_INS_PER_SECOND);
    }
}
