//! The Rust SDK's worker for the benchmark. `handlers.rs` says what it prints.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use quorate_sdk::{Attempt, Error, Worker};

static LINES: Mutex<Vec<u8>> = Mutex::new(Vec::new());

#[tokio::main]
async fn main() -> Result<(), Error> {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(Duration::from_millis(100));
            let lines = std::mem::take(&mut *LINES.lock());
            io::stdout().write_all(&lines).unwrap();
        }
    });
    let worker = Worker::new("bench").slots(10_000);
    worker.handle("empty", note).run().await
}

async fn note(attempt: Attempt) -> io::Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let due = attempt.due().timestamp().as_millisecond();
    writeln!(LINES.lock(), "{} {due} {now}", attempt.job())
}
