//! Runs the attempts that the leader grants: commands and HTTP calls, with their output and secrets.
//!
//! The protocol's `WorkerSession` decides what to claim, start and end. This crate does the I/O, and
//! guarantees that:
//!
//! - An attempt checks its hold last thing before it begins, and begins at most once.
//! - A command does not outlive its hold, even if the worker is frozen or killed.
//! - Every attempt that is started is reported once, and by then nothing of it runs on this host.
//! - A secret's value is masked in output, and is in no error or log.
//!
//! From the top down:
//!
//! | Module | Job |
//! |---|---|
//! | [`remote`] | Workers outside the Raft group, which reach it over HTTP: `quorate worker` and the Rust SDK |
//! | [`driver`], `drain_log` | The loop that joins the session to the leader and to the actions |
//! | [`action`] | Starts and ends attempts, and makes those of `http` jobs |
//! | [`process`] | Commands, and the watchdog process that is their parent |
//! | `attempt`, `metadata` | What both kinds of action share: an outcome, and what a job is told |
//! | [`inputs`], [`result`] | What an attempt gets from its parents, and gives its children |
//! | [`http`] | The HTTP client, which knows nothing of attempts. Alerts and XXL-JOB use it too |
//! | [`output`], [`secrets`] | The files that attempts write and read |
//! | [`results_file`] | Results that a stopping process leaves for the next |
//! | [`clock`] | The clock that holds are kept on |

pub mod action;
mod attempt;
pub mod clock;
mod drain_log;
pub mod driver;
pub mod http;
pub mod inputs;
mod metadata;
pub mod output;
pub mod process;
pub mod remote;
pub mod result;
pub mod results_file;
pub mod secrets;
mod shared_values;
