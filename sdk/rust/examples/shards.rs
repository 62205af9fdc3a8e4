//! Several processes share a job's three shards. Start it three times; stop one, and add one.

use std::time::Duration;

use quorate_sdk::api::Overlap;
use quorate_sdk::{Attempt, Error, Job, Stopped, Worker};

#[tokio::main]
async fn main() -> Result<(), Error> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let job = Job::new("tally")
        .cron("0/2 * * * * ?")
        .shard_params(["Beijing", "Shanghai", "Guangzhou"])
        .overlap(Overlap::Skip);
    Worker::new("regions").declare(job, tally).run().await
}

async fn tally(attempt: Attempt) -> Result<(), Stopped> {
    let city = attempt.shard_param().unwrap_or_default();
    println!("{} {city} on {}", attempt.due().time(), attempt.worker());
    if city == "Guangzhou" {
        let work = tokio::time::sleep(Duration::from_secs(3));
        attempt.until_stopped(work).await?;
    }
    Ok(())
}
