//! The `quorate` command as a user meets it: real processes, and what they print.

mod connection;
mod dev;
mod jobs;
mod logging;
mod reference;
mod runs;
mod setup;
mod timers;

/// Asserts that a command's output holds each part.
#[track_caller]
fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
