//! The Rust worker of the suite in `sdk/conformance`, whose README says what it must do.

use std::env::var;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use quorate_sdk::{Attempt, BoxError, Job, Worker};
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let group = var("CONFORMANCE_GROUP")?;
    let worker = Worker::new(&group)
        .name(var("CONFORMANCE_NAME")?)
        .slots(var("CONFORMANCE_SLOTS")?.parse()?)
        .drain(Duration::from_millis(var("CONFORMANCE_DRAIN_MS")?.parse()?))
        .handle("act", act)
        .declare(Job::new(group).every(Duration::from_secs(3600)), act);
    Ok(worker.run().await?)
}

async fn act(attempt: Attempt) -> Result<Value, BoxError> {
    note("start", &attempt)?;
    match attempt.param().unwrap_or_default() {
        "context" => describe(&attempt),
        "fail" => return Err("broken on purpose".into()),
        "flaky" if attempt.number() < 3 => return Err("broken on purpose".into()),
        "wait" => wait(&attempt, true).await?,
        "stubborn" => wait(&attempt, false).await?,
        "chatty" => (0..5000).for_each(|line| attempt.log(format_args!("line {line} 对账"))),
        "flood" => (0..4096).for_each(|_| attempt.log("x".repeat(1023))),
        "skip" => attempt.skip("nothing to do"),
        "local" => {
            let due = attempt.due().strftime("%F %FT%T%:z").to_string();
            writeln!(&attempt, "{due} {}", attempt.timezone())?;
        }
        "give" => return Ok(json!([attempt.shard_param(), attempt.number().to_string()])),
        "echo" => return Ok(json!(attempt.inputs().await?)),
        _ => {}
    }
    Ok(Value::Null)
}

fn describe(attempt: &Attempt) {
    let text = |text: Option<&str>| text.unwrap_or_default().to_owned();
    for (name, value) in [
        ("job", attempt.job().into()),
        ("namespace", attempt.namespace().into()),
        ("run", attempt.run()),
        (
            "due_ms",
            attempt.due().timestamp().as_millisecond().to_string(),
        ),
        ("shard", attempt.shard().to_string()),
        ("shards", attempt.shards().to_string()),
        ("param", text(attempt.shard_param())),
        ("attempt", attempt.number().to_string()),
        ("fence", attempt.fence().to_string()),
        ("worker", attempt.worker().into()),
        ("timer", text(attempt.timer())),
        ("payload", text(attempt.payload())),
        ("idempotency_key", attempt.idempotency_key()),
    ] {
        attempt.log(format_args!("{name}={value}"));
    }
}

async fn wait(attempt: &Attempt, obeys: bool) -> Result<(), BoxError> {
    attempt.log("waiting");
    let gate = shared_file(&format!("{}.open", attempt.job()))?;
    let opened = async || {
        while !gate.exists() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    if attempt.until_stopped(opened()).await.is_err() {
        note("stopped", attempt)?;
        if obeys {
            return Ok(());
        }
        opened().await;
    }
    attempt.log("released");
    note("end", attempt)
}

fn note(word: &str, attempt: &Attempt) -> Result<(), BoxError> {
    let (job, run, worker) = (attempt.job(), attempt.run(), attempt.worker());
    let (shard, number) = (attempt.shard(), attempt.number());
    let mut notes = OpenOptions::new()
        .append(true)
        .open(shared_file("notes")?)?;
    Ok(notes.write_all(format!("{word} {job} {run} {shard} {number} {worker}\n").as_bytes())?)
}

fn shared_file(name: &str) -> Result<PathBuf, BoxError> {
    Ok(PathBuf::from(var("CONFORMANCE_DIR")?).join(name))
}
