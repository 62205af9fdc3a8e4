//! The table of features. Each is timed at an everyday size and then at a large one, and a wrong
//! answer ends the benchmark.

use std::collections::HashMap;
use std::io::Read;
use std::time::{Duration, Instant};

use support::{Cli, Node, Response};

use crate::{ROUNDS, spread, table};

/// Of a wrong answer, in the report.
const SHOWN_CHARACTERS: usize = 2000;

pub struct Timings {
    size: String,
    /// The first cells of the rows whose large size is still to come.
    everyday: HashMap<String, String>,
}

impl Timings {
    pub fn start() -> Timings {
        table(
            "Features: median (least to most)",
            &["", "everyday", "ms", "large", "ms"],
        );
        Timings {
            size: String::new(),
            everyday: HashMap::new(),
        }
    }

    /// For the rows from here on.
    pub fn set_size(&mut self, count: usize, unit: &str) {
        self.size = format!("{count} {unit}");
    }

    /// `once` gets the number of its try, from 0.
    pub fn time(&mut self, what: &str, once: impl FnMut(u64) -> Duration) {
        let times = (0..ROUNDS).map(once);
        let millis = Vec::from_iter(times.map(|time| time.as_secs_f64() * 1000.0));
        let decimals = usize::from(millis.iter().any(|each| *each < 10.0));
        let cells = format!("{} | {}", self.size, spread(millis, decimals));
        if let Some(everyday) = self.everyday.remove(what) {
            println!("| {what} | {everyday} | {cells} |");
        } else {
            self.everyday.insert(what.into(), cells);
        }
    }

    /// Gets each path in turn. Its answer must hold the text beside it.
    pub fn reads(&mut self, what: &str, node: &Node, reads: &[(&str, &str)]) {
        let read = |(path, expected): &(&str, &str)| call(|| node.get(path), expected);
        self.time(what, |_| reads.iter().map(read).sum());
    }
}

/// The time of a call, which must succeed with that text in its answer.
#[track_caller]
pub fn call(request: impl FnOnce() -> Response, expected: &str) -> Duration {
    let start = Instant::now();
    let Response { status, text, .. } = request();
    let time = start.elapsed();
    assert!(
        (200..300).contains(&status) && text.contains(expected),
        "expected {expected:?}, got {status} {text:.SHOWN_CHARACTERS$}"
    );
    time
}

/// The time of a command, which must succeed with output that `is_right`.
///
/// It ends when the output closes, since waiting for the process would round it up to a poll.
#[track_caller]
pub fn command(cli: Cli, is_right: impl FnOnce(&str) -> bool) -> Duration {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let (start, mut text) = (Instant::now(), String::new());
    let mut process = cli.spawn_to(Some(writer.into()));
    reader.read_to_string(&mut text).unwrap();
    let time = start.elapsed();
    let output = process.wait();
    assert!(
        output.status.success() && is_right(&text),
        "{}, with {text:.SHOWN_CHARACTERS$}\n{:.SHOWN_CHARACTERS$}",
        output.status,
        output.stderr
    );
    time
}

/// Whether exactly `count` lines start so.
pub fn has_lines(count: usize, start: &str) -> impl Fn(&str) -> bool {
    move |text| text.lines().filter(|line| line.starts_with(start)).count() == count
}
