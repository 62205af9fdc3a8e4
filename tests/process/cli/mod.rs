//! The `quorate` command as a user meets it: real processes, and what they print.

mod audit;
mod connection;
mod deleted;
mod dev;
mod jobs;
mod logging;
mod maintenance;
mod namespaces;
mod notify;
mod pipeline;
mod pools;
mod reference;
mod rounds;
mod runs;
mod setup;
mod timers;

/// Asserts that a command's output holds each part.
#[track_caller]
pub(crate) fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
