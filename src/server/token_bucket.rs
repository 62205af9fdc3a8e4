//! A bound on how often a node does something.

use std::time::Instant;

use quorate_model::Span;

/// Stored as the time at which it is full again.
pub(crate) struct TokenBucket {
    full_at: Instant,
}

impl TokenBucket {
    pub(crate) fn full(now: Instant) -> TokenBucket {
        TokenBucket { full_at: now }
    }

    pub(crate) fn is_full(&self, now: Instant) -> bool {
        self.full_at <= now
    }

    /// It holds `burst` tokens, and gains one at each `gap`.
    pub(crate) fn take(&mut self, (burst, gap): (u64, Span), now: Instant) -> bool {
        let after = self.full_at.max(now) + gap.duration();
        let has_room = after <= now + gap.duration() * burst as u32;
        if has_room {
            self.full_at = after;
        }
        has_room
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_bucket_gives_a_burst_and_then_its_rate() {
        let start = Instant::now();
        let mut bucket = TokenBucket::full(start);
        let mut taken = |now| {
            (0..1000)
                .filter(|_| bucket.take((50, Span(100)), now))
                .count()
        };
        assert_eq!(taken(start), 50);
        assert_eq!(taken(start + Duration::from_secs(1)), 10);
    }
}
