//! The times of day that a cron expression has, numbered in order so that they can be counted.

use std::ops::Range;

use super::days::DAY;

/// Each field is a set, with bit `n` for the value `n`. None is empty.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    pub hours: u64,
    pub minutes: u64,
    pub seconds: u64,
}

impl Times {
    /// The numbers of the times within a range of milliseconds from midnight.
    pub fn ranks(&self, within: Range<i64>) -> Range<i64> {
        self.before(within.start)..self.before(within.end)
    }

    /// The time with this number, in milliseconds from midnight.
    pub fn at(&self, rank: i64) -> i64 {
        let (minutes, seconds) = (size(self.minutes), size(self.seconds));
        let hour = member(self.hours, rank / seconds / minutes);
        let minute = member(self.minutes, rank / seconds % minutes);
        let second = member(self.seconds, rank % seconds);
        (hour * 3600 + minute * 60 + second) * 1000
    }

    /// How many times are earlier than this millisecond of the day.
    fn before(&self, millisecond: i64) -> i64 {
        let second = (millisecond.clamp(0, DAY) + 999) / 1000;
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

/// The value that has `index` smaller ones in the set.
fn member(set: u64, index: i64) -> i64 {
    let rest = (0..index).fold(set, |rest, _| rest & (rest - 1));
    i64::from(rest.trailing_zeros())
}
