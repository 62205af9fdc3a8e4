//! Real `quorate` processes for tests: a [`Cluster`], the command line, and a [`Receiver`] that
//! counts what HTTP jobs deliver.
//!
//! Everything is on loopback, in a folder and on ports that no other test has. No child outlives
//! its test, even one that is killed. Calls block, so a test is a plain `#[test]`, and they panic
//! on whatever a test cannot go on from. A test that fails prints its nodes' logs.
//!
//! The binary is `QUORATE_BIN`, or else the one that Cargo built for the test.

mod cluster;
mod http;
mod ports;
mod process;
mod receiver;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use cluster::{Cluster, Node};
pub use http::{Response, call, call_with_text};
pub use nix::sys::signal::Signal;
pub use ports::Port;
pub use process::{Cli, Output, Process};
pub use receiver::{Delivery, Receiver};
pub use serde_json::{Value, json};

/// Long enough for a busy machine: a test that passes never waits it out.
const TIME_LIMIT: Duration = Duration::from_secs(60);

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("a runtime"));

/// What a condition gives: `bool`, an `Option`, or a `Result` whose last error explains a timeout.
pub trait Outcome {
    type Value;
    fn met(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn met(self) -> Result<(), String> {
        self.then_some(()).met()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn met(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: std::fmt::Debug> Outcome for Result<T, E> {
    type Value = T;
    fn met(self) -> Result<T, String> {
        self.map_err(|error| format!("; last seen: {error:?}"))
    }
}

/// Waits until the condition holds, and gives its value.
#[track_caller]
pub fn eventually<O: Outcome>(what: &str, condition: impl FnMut() -> O) -> O::Value {
    eventually_within(TIME_LIMIT, what, condition)
}

/// The same, for work that is long by nature.
#[track_caller]
pub fn eventually_within<O: Outcome>(
    time_limit: Duration,
    what: &str,
    mut condition: impl FnMut() -> O,
) -> O::Value {
    let start = Instant::now();
    loop {
        match condition().met() {
            Ok(value) => return value,
            Err(seen) if start.elapsed() > time_limit => {
                panic!("waited {time_limit:?} in vain for: {what}{seen}")
            }
            Err(_) => std::thread::sleep(Duration::from_millis(25)),
        }
    }
}

/// Milliseconds since the Unix epoch.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The milliseconds of an RFC 3339 time.
#[track_caller]
pub fn millis(time: &str) -> i64 {
    let time: jiff::Timestamp = time.parse().expect("an RFC 3339 time");
    time.as_millisecond()
}

pub fn rfc3339(millis: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(millis).expect("a time that can be written");
    time.to_string()
}
