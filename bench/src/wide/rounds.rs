//! Rounds of many jobs, and pools that many jobs wait for.

use std::time::{Duration, SystemTime};

use support::{Value, eventually, json};

use super::timings::{Timings, command};
use crate::quorate::Quorate;
use crate::receiver::Receiver;

/// Jobs named by their numbers, which all come after job 0.
struct Pipeline {
    what: &'static str,
    sizes: [usize; 2],
    /// The number of a job's parent.
    parent: fn(usize) -> usize,
    pools: Option<Pools>,
}

#[derive(Clone, Copy)]
struct Pools {
    size: usize,
    /// How many jobs share each.
    jobs: usize,
}

const PIPELINES: [Pipeline; 4] = [
    Pipeline {
        what: "a chain",
        sizes: [10, 1000],
        parent: |number| number - 1,
        pools: None,
    },
    Pipeline {
        what: "children of one parent",
        sizes: [10, 10_000],
        parent: |_| 0,
        pools: None,
    },
    Pipeline {
        what: "such children in a pool of 20",
        sizes: [100, 5000],
        parent: |_| 0,
        pools: Some(Pools {
            size: 20,
            jobs: usize::MAX,
        }),
    },
    Pipeline {
        what: "such children, two in each pool of 1",
        sizes: [10, 10_000],
        parent: |_| 0,
        pools: Some(Pools { size: 1, jobs: 2 }),
    },
];

pub fn measure(timings: &mut Timings) {
    let receiver = Receiver::start();
    let quorate = Quorate::start(&receiver);
    for (place, pipeline) in PIPELINES.iter().enumerate() {
        for jobs in pipeline.sizes {
            let (what, namespace) = (pipeline.what, format!("p{place}-{jobs}"));
            let file = pipeline.file(jobs, &quorate.url);
            quorate.post(&format!("/v1/apply?namespace={namespace}"), file);
            timings.set_size(jobs, "jobs");
            timings.time(&format!("Run a round of {what}"), |_| {
                run(&quorate, &receiver, &namespace, jobs)
            });
            if pipeline.pools.is_none() {
                timings.time(&format!("`round JOB`, for {what}"), |_| {
                    let cli = quorate.cluster.cli(&["round", "1", "-n", &namespace]);
                    command(cli, |text| text.matches("succeeded").count() > jobs)
                });
            }
        }
    }
}

impl Pipeline {
    fn file(&self, jobs: usize, url: &str) -> Value {
        let job = |number: usize| {
            let mut job = json!({ "name": number.to_string(), "http": { "url": url } });
            match number {
                0 => job["cron"] = json!("0 0 29 2 *"),
                _ => job["after"] = json!([(self.parent)(number).to_string()]),
            }
            if let Some(pools) = self.pools {
                job["pool"] = json!((number / pools.jobs).to_string());
            }
            job
        };
        let pools = self.pools.into_iter().flat_map(|pools| {
            (0..jobs.div_ceil(pools.jobs))
                .map(move |number| json!({ "name": number.to_string(), "size": pools.size }))
        });
        json!({ "jobs": Value::from_iter((0..jobs).map(job)), "pools": Value::from_iter(pools) })
    }
}

/// From the trigger to the last job's call. Every job must call once, and succeed.
fn run(quorate: &Quorate, receiver: &Receiver, namespace: &str, jobs: usize) -> Duration {
    let node = &quorate.cluster[quorate.cluster.follower()];
    let path = |route| format!("/v1/jobs/0/{route}?namespace={namespace}");
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    node.post(&path("trigger"), json!({ "round": true })).ok();
    eventually("every job calls", || {
        receiver.records.lock().arrivals.len() >= jobs
    });
    eventually("the round succeeds", || {
        node.get(&path("round")).json["state"] == "succeeded"
    });
    let mut arrivals = std::mem::take(&mut receiver.records.lock().arrivals);
    let last = arrivals[jobs - 1];
    arrivals.sort_by_key(|arrival| arrival.subject);
    let callers = arrivals.iter().map(|arrival| arrival.subject as usize);
    assert!(callers.eq(0..jobs), "a call is missing or doubled");
    Duration::from_secs_f64((last.due as f64 + f64::from(last.late)) / 1000.0) - start
}
