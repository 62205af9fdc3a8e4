//! Whether the leader's wall clock can be believed.

use quorate_model::{Span, Time};

/// A majority's clocks must be this near the leader's.
const CLOCK_TOLERANCE: Span = Span::seconds(1);
/// The wall clock has jumped once it is this far from where the steady clock puts it.
const JUMP: u64 = 250;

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
            > JUMP
    }
}

/// Whether a majority of `voters` agree with the leader, given how many milliseconds ahead each of
/// those that answered is. The leader counts itself, with zero.
pub fn agrees(offsets: impl Iterator<Item = i64>, voters: usize) -> bool {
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
