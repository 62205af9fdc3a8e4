//! Stored format 1: its commands, its snapshots, and the rules by which its log replays.
//!
//! A folder of that release holds a snapshot and the commands that followed it. Those commands were
//! answered under the rules here, so they must replay under exactly these. Even what history evicts
//! matters: a timer that it has forgotten fires again when it is put again, which shifts the number
//! of every later run. So nothing here is ever mended or improved.
//!
//! Only what replay needs is kept. Nothing is written, answered or queried, so a refusal is just
//! `None`. The planner's indexes and the gauges are left out, since no command reads them.
//!
//! | File | Holds |
//! |---|---|
//! | `command`, `snapshot`, `profile`, `stored`, `limits` | The stored types, and the bounds that the rules read |
//! | `upgrade` | The conversion to the present format |
//! | `state`, `budget` | The state, the one way in which a job is changed, and which job evicts |
//! | `apply`, `definitions`, `handler_jobs`, `workers` | What each command does to the state as a whole |
//! | `job`, `firing`, `overlap`, `claims`, `requests` | What it does to one job |
//! | `history`, `timers`, `timer_requests`, `admission` | The parts of a job that later formats keep otherwise |
//! | `outbox` | The alerts that wait to be delivered |
//!
//! # What is shared
//!
//! Types and rules that have not changed since are imported, and not copied: those of `model` and
//! `protocol`, with their weights and limits, and whatever these files take from `crate::`.
//! **Whoever changes one of them first moves its old version in here.** The golden files in
//! `tests/data/format-1` tell you when: `tests/format_1.rs` fails once they no longer decode, or
//! replay to another state.

mod admission;
mod apply;
mod budget;
mod claims;
mod command;
mod definitions;
mod firing;
mod handler_jobs;
mod history;
mod job;
mod limits;
mod outbox;
mod overlap;
mod profile;
mod requests;
mod snapshot;
mod state;
mod stored;
mod timer_requests;
mod timers;
mod upgrade;
mod workers;

pub use command::Command;
pub use snapshot::{Record, SnapshotLoader};
pub use state::State;
