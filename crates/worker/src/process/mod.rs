//! Runs commands.
//!
//! The worker starts no command itself. The watchdog, a small process of its own, starts them,
//! relays their output and ends them. So there is no moment at which a command runs unwatched, and
//! starting one costs the same however large the worker is. If the watchdog dies, everything in its
//! `ledger` is killed and another is started.
//!
//! ```text
//! worker (commands) <-- Unix socket (wire) --> watchdog (watchdog, launch, files) --> a session each
//! ```

mod children;
mod commands;
mod files;
mod launch;
mod ledger;
mod session;
mod spawn;
mod turns;
mod watchdog;
mod wire;

pub(crate) use commands::Commands;
pub use commands::{raise_open_files, use_watchdog};
pub use watchdog::watchdog_main;
