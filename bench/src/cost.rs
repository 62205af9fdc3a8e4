//! What a firing costs each node, which says where one Raft group ends on larger machines.

use crate::quorate::Quorate;
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;
use crate::{Options, ROUNDS, second_after, sleep_until, spread, table, usage};

const JOBS: usize = 15_000;

pub fn cost(options: &Options) {
    table(
        &format!("CPU for a firing, with {JOBS} HTTP jobs a second"),
        &["", "µs"],
    );
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..JOBS);
    let [leader, follower] = [quorate.cluster.leader(), quorate.cluster.follower()]
        .map(|node| quorate.cluster[node].pid());
    let meters: [(&str, &dyn Fn() -> f64); 5] = [
        ("The leader", &|| usage::cpu_seconds(&[leader])),
        ("A follower", &|| usage::cpu_seconds(&[follower])),
        ("The leader's thread that applies", &|| {
            usage::thread_seconds(leader, "raft-apply")
        }),
        ("A follower's thread that applies", &|| {
            usage::thread_seconds(follower, "raft-apply")
        }),
        ("The receiver", &|| {
            usage::cpu_seconds(&[std::process::id()])
        }),
    ];
    let (start, length) = (second_after(2), options.seconds * 1000);
    let end = start + ROUNDS as i64 * length;
    let readings = Vec::from_iter((start..=end).step_by(length as usize).map(|time| {
        sleep_until(time);
        meters.map(|(_, read)| read())
    }));
    let firings = JOBS as f64 * options.seconds as f64;
    for (meter, (name, _)) in meters.iter().enumerate() {
        let costs = (readings.windows(2)).map(|pair| (pair[1][meter] - pair[0][meter]) / firings);
        let micros = costs.map(|seconds| seconds * 1e6).collect();
        println!("| {name} | {} |", spread(micros, 1));
    }
    sleep_until(end + 1000);
    let faults = receiver.tally(JOBS, start..end).faults();
    println!("| Missing / doubled / early | {faults} |");
}
