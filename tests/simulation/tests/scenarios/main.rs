//! What the cluster does, step by step, on a manual clock.

mod alerts;
mod archive;
mod catch_up;
mod clocks;
mod deleted;
mod duplicates;
mod early;
mod editing;
mod fairness;
mod fan_out;
mod format;
mod history;
mod holds;
mod inputs;
mod metrics;
mod once;
mod policies;
mod pools;
mod recurring;
mod remembering;
mod rounds;
mod rounds_uneven;
mod shards;
mod stuck;
mod timers;
mod triggers;
