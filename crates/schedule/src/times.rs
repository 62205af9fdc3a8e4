//! The times of day that a cron expression matches, numbered in order so that they can be counted.
//!
//! A time's *rank* is how many matching times come before it in the day. The matching times are
//! every combination of three sets, so a rank is a three-digit number whose bases are the sets'
//! sizes. With hours {9, 17}, minutes {0, 20, 40} and seconds {0}, the time 17:20:00 has the digits
//! (1, 1, 0), and the rank (1 × 3 + 1) × 1 + 0 = 4.

use std::ops::Range;

use crate::days::DAY_MS;

/// Each field is a bit set, with bit `n` for the value `n`. No set is empty.
#[derive(Clone, Copy, Debug)]
pub struct TimesOfDay {
    pub hours: u64,
    pub minutes: u64,
    pub seconds: u64,
}

impl TimesOfDay {
    /// The ranks of the times within a range of milliseconds from midnight.
    pub(crate) fn ranks(&self, within: Range<i64>) -> Range<i64> {
        self.count_before(within.start)..self.count_before(within.end)
    }

    /// The time with this rank, in milliseconds from midnight.
    pub(crate) fn time_at(&self, rank: i64) -> i64 {
        let (minutes, seconds) = (size(self.minutes), size(self.seconds));
        let hour = nth_member(self.hours, rank / seconds / minutes);
        let minute = nth_member(self.minutes, rank / seconds % minutes);
        let second = nth_member(self.seconds, rank % seconds);
        (hour * 3600 + minute * 60 + second) * 1000
    }

    /// How many matching times are earlier than this millisecond of the day.
    fn count_before(&self, millisecond: i64) -> i64 {
        let second = (millisecond.clamp(0, DAY_MS) + 999) / 1000;
        let digits = [
            (self.hours, second / 3600),
            (self.minutes, second / 60 % 60),
            (self.seconds, second % 60),
        ];
        // A lower field adds to the count only while the higher ones match exactly.
        let (mut count, mut exact) = (0, true);
        for (set, value) in digits {
            let below = if exact { set & ((1 << value) - 1) } else { 0 };
            count = count * size(set) + size(below);
            exact &= set & (1 << value) != 0;
        }
        count
    }
}

fn size(set: u64) -> i64 {
    i64::from(set.count_ones())
}

/// The value that has `index` smaller ones in the set. `x & (x - 1)` clears the lowest bit.
fn nth_member(set: u64, index: i64) -> i64 {
    let rest = (0..index).fold(set, |rest, _| rest & (rest - 1));
    i64::from(rest.trailing_zeros())
}
