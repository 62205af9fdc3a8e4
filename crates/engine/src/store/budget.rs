//! Bounds the work of one step through a table, in rows and in bytes at once.

use super::{Row, row_bytes};

/// A row counts once, and once more for each this many of its bytes.
const BYTES_PER_ROW: u64 = 2048;

/// What a row of this size takes of a step's budget, which is a count of small rows.
pub(crate) fn cost(bytes: u64) -> usize {
    1 + (bytes / BYTES_PER_ROW) as usize
}

/// The first items, until the budget is used up. If some of it is left, there were no more.
pub(crate) fn take_within<T>(
    mut items: impl Iterator<Item = T>,
    budget: &mut usize,
    bytes: impl Fn(&T) -> u64,
) -> Vec<T> {
    let mut taken = Vec::new();
    while *budget > 0
        && let Some(item) = items.next()
    {
        *budget = budget.saturating_sub(cost(bytes(&item)));
        taken.push(item);
    }
    taken
}

pub(crate) fn take_rows(rows: impl Iterator<Item = Row>, budget: &mut usize) -> Vec<Row> {
    take_within(rows, budget, row_bytes)
}
