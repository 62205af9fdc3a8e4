//! A job's unfinished runs, and the rules for their shards.
//!
//! A shard moves through three phases. A run is finished, and moves to history, once all its shards are.
//!
//! ```text
//!                  claim                     report, or the worker is lost
//!   Waiting ───────────────────▶ Running ──────────────────────────────────▶ Finished
//!    │ ▲ ▲                         │                                          ▲  │
//!    │ │ ╰─────────────────────────╯ retry, failover, or the claim is disowned │  │
//!    ╰─┼───────────────────── skipped by a policy, or cancelled ───────────────╯  │
//!      ╰───────────────────── re-run by hand ─────────────────────────────────────╯
//! ```
//!
//! Only a waiting shard that is marked `ready` can be claimed. [`overlap`] sets that mark for
//! ordinary runs, [`fan_out`] for shards from a result, and `timers::admission` for timers' runs.

pub(crate) mod attempts;
pub(crate) mod fan_out;
pub(crate) mod holds;
pub(crate) mod live;
pub(crate) mod memory;
pub(crate) mod overlap;
pub(crate) mod shard;
