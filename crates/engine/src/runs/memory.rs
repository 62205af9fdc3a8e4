//! Bounds the memory of the runs that timers and triggers ask for, each of which may hold a payload.
//!
//! `concurrency` bounds their number in one job. This bounds their bytes, and their sum over all jobs.

use quorate_model::limits::{
    JOB_REQUESTED_BYTES, PAYLOAD_BYTES, REQUESTED_BYTES, RESERVED_REQUESTED_BYTES,
};
use quorate_model::{Cause, Run};

use super::live::LiveRuns;

/// About what a run takes without its payload, and again what each of its shards does.
const RECORD_BYTES: usize = 256;

pub(crate) fn requested_bytes(run: &Run) -> usize {
    match run.cause {
        Cause::Timer(_) | Cause::Manual(_) => {
            run.payload().map_or(0, str::len) + RECORD_BYTES * (1 + run.shards.len())
        }
        _ => 0,
    }
}

pub(crate) fn is_scarce(bytes_of_all_jobs: u64) -> bool {
    bytes_of_all_jobs >= REQUESTED_BYTES as u64
}

/// How many more timers a job has room for, if each has the largest payload.
pub(crate) fn timers_that_fit(bytes: usize, is_scarce: bool) -> usize {
    let most = match is_scarce {
        true => RESERVED_REQUESTED_BYTES,
        false => JOB_REQUESTED_BYTES,
    };
    most.saturating_sub(bytes)
        .div_ceil(PAYLOAD_BYTES + 2 * RECORD_BYTES)
}

pub(crate) fn has_most_triggers(live: &LiveRuns) -> bool {
    let triggered = live.iter().filter(|run| run.timer().is_none());
    triggered.map(requested_bytes).sum::<usize>() >= JOB_REQUESTED_BYTES
}

pub(crate) fn has_used_reserve(live: &LiveRuns) -> bool {
    live.iter().map(requested_bytes).sum::<usize>() >= RESERVED_REQUESTED_BYTES
}
