//! Whether the leader's wall clock can be believed.

use quorate_model::{Span, Time};

/// A majority's clocks must be this near the leader's.
const CLOCK_TOLERANCE: Span = Span::seconds(1);
/// The wall clock has jumped once it is this far from where the steady clock puts it.
const JUMP_MS: u64 = 250;

/// Due times go by the wall clock, and silence by the steady one, whose zero means nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Now {
    pub wall: Time,
    pub steady: Time,
}

impl Now {
    pub fn has_jumped_since(self, earlier: Now) -> bool {
        (earlier.wall + (self.steady - earlier.steady))
            .0
            .abs_diff(self.wall.0)
            > JUMP_MS
    }
}

pub enum ClockComparison {
    Agreed,
    /// Too few voters have answered to tell.
    Unknown,
    Outvoted,
}

/// `offsets` are how many milliseconds ahead of the leader each other voter that answered is.
pub fn compare_clocks(
    offsets: impl ExactSizeIterator<Item = i64>,
    voters: usize,
) -> ClockComparison {
    let answers = offsets.len();
    if agrees(offsets.chain([0]), voters) {
        ClockComparison::Agreed
    } else if answers < voters / 2 {
        ClockComparison::Unknown
    } else {
        ClockComparison::Outvoted
    }
}

/// `offsets` includes the leader's own, which is zero.
fn agrees(offsets: impl Iterator<Item = i64>, voters: usize) -> bool {
    offsets
        .filter(|offset| offset.unsigned_abs() <= CLOCK_TOLERANCE.0)
        .count()
        > voters / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_majority_must_be_within_a_second() {
        assert!(agrees([0].into_iter(), 1));
        assert!(agrees([0, -1000].into_iter(), 3));
        assert!(!agrees([0, 1001, -7_200_000].into_iter(), 3));
        assert!(!agrees([0, 0].into_iter(), 4));
    }

    #[test]
    fn a_step_either_way_is_a_jump() {
        let earlier = Now {
            wall: Time(1_000_000),
            steady: Time(10),
        };
        let after_a_minute = |step: i64| Now {
            wall: Time(1_060_000 + step),
            steady: Time(60_010),
        };
        assert!(!after_a_minute(40).has_jumped_since(earlier));
        assert!(after_a_minute(300).has_jumped_since(earlier));
        assert!(after_a_minute(-300).has_jumped_since(earlier));
    }
}
