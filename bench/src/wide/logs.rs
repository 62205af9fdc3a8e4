//! Reading output: that of one attempt, and that of a run's many shards.

use support::{Cluster, json};

use super::timings::{Timings, call, command, has_lines};

const KIB: usize = 1024;

/// Lines of a log, which compress about as well as real ones.
pub fn output(bytes: usize) -> String {
    let line = |number: u64| {
        let order = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        format!("INFO step {number:08}: settled the order {order:016x} in full\n")
    };
    let lines = (0..).map(line).flat_map(String::into_bytes);
    lines.take(bytes).map(char::from).collect()
}

pub fn measure(timings: &mut Timings) {
    let cluster = Cluster::start(3);
    let run = |job| {
        cluster.any().put("/v1/jobs/report", job).ok();
        let cli = cluster.cli(&["trigger", "report", "--wait", "--json"]);
        cli.json()
    };
    for kibibytes in [1, 10 * KIB] {
        let text = output(kibibytes * KIB);
        cluster.write("output", &text);
        let run = run(json!({ "command": ["cat", cluster.folder().join("output")] }));
        let worker = run["shards"][0]["attempts"][0]["worker"].as_str().unwrap();
        // This node must fetch the output from the one that has it.
        let node = &cluster[(cluster.index_of(worker) + 1) % 3];
        let path = format!("/v1/runs/{}/logs", run["id"].as_str().unwrap());
        timings.set_size(kibibytes, "KiB");
        timings.time("API: a run's output", |_| call(|| node.get(&path), &text));
        timings.time("`logs JOB`", |_| {
            let cli = cluster.cli(&["logs", "report"]);
            command(cli.env("QUORATE_SERVER", &node.url), |shown| shown == text)
        });
    }
    for shards in [10, 1000] {
        run(json!({ "shell": "echo settled $QUORATE_SHARD", "shards": shards }));
        timings.set_size(shards, "shards");
        timings.time("`logs JOB --all`", |_| {
            let cli = cluster.cli(&["logs", "report", "--all"]);
            command(cli, has_lines(shards, "settled"))
        });
    }
}
