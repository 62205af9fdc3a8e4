//! The bounds that format 1's rules read, as they were released.

use quorate_model::Span;

pub(super) const JOBS: usize = 1_000_000;
pub(super) const CALENDARS: usize = 1000;
pub(super) const WORKERS: usize = 10_000;
pub(super) const ATTEMPTS: usize = 1000;
pub(super) const BACKFILL_TIMES: usize = 10_000;
pub(super) const GRANT_BYTES: usize = 12 << 20;
pub(super) const TIMER_BYTES: u64 = 4096 << 20;
pub(super) const TIMERS_PER_STEP: usize = 5000;
pub(super) const HISTORY_BYTES: u64 = 64 << 20;
pub(super) const CHANGES_PER_JOB: usize = 200;
pub(super) const SPARSE_RUNS: usize = 64;
/// Runs that are at least this far apart are sparse.
pub(super) const SPARSE_GAP: Span = Span::hours(12);
/// A firing was committed this early.
pub(super) const LOOKAHEAD: Span = Span(250);
