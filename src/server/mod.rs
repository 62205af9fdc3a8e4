//! One node of a cluster: all the I/O around the pure crates.
//!
//! Each module imports only from the rows below its own.
//!
//! | Modules | What they own |
//! |---|---|
//! | [`node`] | the node file, and starting and stopping everything else |
//! | [`api`], `xxl`, `alerts` | the HTTP API, XXL-JOB's executor protocol, and sending alerts |
//! | `leader`, `console` | driving the planner while this node leads, and the console's files |
//! | [`cluster`], [`auth`] | the replicated state, and credentials |
//! | `token_bucket` | a bound on a rate |

mod alerts;
pub mod api;
pub mod auth;
pub mod cluster;
mod console;
mod leader;
pub mod node;
mod token_bucket;
mod xxl;
