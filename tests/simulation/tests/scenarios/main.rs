//! What the cluster does, step by step, on a manual clock.

mod alerts;
mod catch_up;
mod clocks;
mod duplicates;
mod early;
mod editing;
mod format;
mod history;
mod metrics;
mod policies;
mod shards;
mod stuck;
mod timers;
mod triggers;
