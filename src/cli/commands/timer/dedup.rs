//! Picks one row for each key of a file, in memory that grows only with the keys that repeat.
//!
//! Sending every row in order would give the same timers. But a second load would then move a timer
//! that has fired back to its earlier time and fire it again, and batches could not be sent in
//! parallel.
//!
//! The first pass puts each key in a Bloom filter. If the filter already had the key, the row's
//! rank goes into `best`. That misses each key's first row, which the second pass meets before the
//! others and merges in. A false positive only costs an entry in `best`, and never changes the
//! winner.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

/// 8 MiB. After a million keys, about one new key in 100,000 is taken for a repeat.
const FILTER_BITS: u64 = 1 << 26;
const PROBES: u64 = 4;

/// A row's version, then its position in the file. The highest wins.
pub(super) type Rank = (u64, u64);

pub(super) struct Deduplicator {
    /// A Bloom filter of the keys so far.
    seen: Vec<u64>,
    hasher: RandomState,
    /// For each key that may repeat, the best of the rows after its first.
    best: HashMap<Box<str>, Rank>,
}

impl Deduplicator {
    pub(super) fn new() -> Deduplicator {
        Deduplicator {
            seen: vec![0; (FILTER_BITS / 64) as usize],
            hasher: RandomState::new(),
            best: HashMap::new(),
        }
    }

    /// The first pass: call it for every row.
    pub(super) fn record(&mut self, key: &str, rank: Rank) {
        let (hash, mut known) = (self.hasher.hash_one(key), true);
        for probe in 0..PROBES {
            let bit = hash.wrapping_add(probe * (hash >> 32)) % FILTER_BITS;
            let (word, mask) = (&mut self.seen[(bit / 64) as usize], 1 << (bit % 64));
            known &= *word & mask != 0;
            *word |= mask;
        }
        if known {
            let best = self.best.entry(key.into()).or_insert(rank);
            *best = rank.max(*best);
        }
    }

    /// The second pass: call it for every row, in the same order. It is true for exactly one row of
    /// each key.
    pub(super) fn wins(&mut self, key: &str, rank: Rank) -> bool {
        self.best.get_mut(key).is_none_or(|best| {
            *best = rank.max(*best);
            *best == rank
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_version_wins_and_then_the_last_row() {
        let rows = [
            ("a", 0),
            ("b", 5),
            ("a", 0),
            ("b", 4),
            ("c", 0),
            ("a", 0),
            ("b", 3),
        ];
        let ranked = || {
            (0..)
                .zip(rows)
                .map(|(place, (key, version))| (key, (version, place)))
        };
        let mut dedup = Deduplicator::new();
        ranked().for_each(|(key, rank)| dedup.record(key, rank));
        let winners: Vec<_> = ranked()
            .filter(|(key, rank)| dedup.wins(key, *rank))
            .collect();
        assert_eq!(winners, [("b", (5, 1)), ("c", (0, 4)), ("a", (0, 5))]);
    }
}
