//! A cluster of daily HTTP jobs in many zones, named by their numbers. Each has run, and some failed.

use std::time::Duration;

use jiff::tz::TimeZoneDatabase;
use support::{Cli, Node, eventually, json, now, rfc3339};

use crate::quorate::Quorate;
use crate::receiver::Receiver;

const BATCH: usize = 5000;
/// One job in this many fails.
pub const FAILING: usize = 20;

pub struct Fleet {
    pub quorate: Quorate,
    pub jobs: usize,
    /// A follower, which is the longer way.
    pub follower: usize,
    _receiver: Receiver,
}

/// Every zone that is named for a place.
pub fn zones() -> Vec<String> {
    let database = TimeZoneDatabase::bundled();
    let names = database.available().map(|name| name.as_str().to_owned());
    names.filter(|name| name.contains('/')).collect()
}

pub fn description(number: usize) -> String {
    format!("Sends the daily report of shop {number}.")
}

/// The status that counts as the job's success. The receiver answers 200.
pub fn success(number: usize) -> u16 {
    if number.is_multiple_of(FAILING) {
        204
    } else {
        200
    }
}

impl Fleet {
    pub fn start(jobs: usize) -> Fleet {
        let (receiver, zones) = (Receiver::start(), zones());
        let quorate = Quorate::start(&receiver);
        for first in (0..jobs).step_by(BATCH) {
            // A start that has passed by the time of its commit would not fire.
            let start = rfc3339(now() + 1000 + jobs as i64 / 40);
            let job = |number: usize| {
                json!({
                    "name": number.to_string(),
                    "description": description(number),
                    "every": "1d",
                    "start": start,
                    "timezone": zones[number % zones.len()],
                    "http": { "url": quorate.url, "success": [success(number)] },
                })
            };
            let batch = (first..jobs.min(first + BATCH)).map(job);
            quorate.post("/v1/jobs", batch.collect());
        }
        eventually("every job has run", || {
            std::thread::sleep(Duration::from_millis(100));
            receiver.records.lock().arrivals.len() >= jobs
        });
        eventually("every run has ended", || {
            let counts = quorate.cluster.any().get("/v1/overview").json["counts"].take();
            (counts["running"] == 0 && counts["failing"] == jobs / FAILING)
                .then_some(())
                .ok_or(counts)
        });
        Fleet {
            follower: quorate.cluster.follower(),
            quorate,
            jobs,
            _receiver: receiver,
        }
    }

    pub fn node(&self) -> &Node {
        &self.quorate.cluster[self.follower]
    }

    /// The words are separated by spaces.
    pub fn cli(&self, words: &str) -> Cli {
        let cli = self.quorate.cluster.cli(&Vec::from_iter(words.split(' ')));
        cli.env("QUORATE_SERVER", &self.node().url)
    }

    /// The id and the due time of the first run of job 1.
    pub fn first_run(&self) -> [String; 2] {
        let run = self.node().list("/v1/jobs/1/runs").pop().unwrap();
        ["id", "scheduled_at"].map(|field| run[field].as_str().unwrap().to_owned())
    }
}
