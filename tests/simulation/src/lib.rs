//! The pure core on a manual clock: the real engine, planner and worker sessions, joined by a model
//! log and a model network. Time jumps from one event to the next, and a seed replays exactly.
//!
//! Nothing here decides anything that a node decides. It only carries messages and entries, and
//! loses, delays or repeats them.

mod event_loop;
mod host;
mod leader;
mod script;
mod stale_leader;
mod world;

pub use checker::Random;
pub use script::*;
pub use world::{Behaviour, Conditions, Execution, Host, Results, World, digest};
