//! The log of a node and of a worker, as JSON.

use support::{Cluster, Value, eventually, millis};

use crate::cli::has;

/// The level and message of each line, all of which must be JSON.
#[track_caller]
fn entries(log: &str) -> String {
    let entry = |line: &str| {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
        let field = |name: &str| entry[name].as_str().unwrap_or_else(|| panic!("{line}"));
        assert!(millis(field("timestamp")) > 0 && !field("target").is_empty());
        format!("{} {}\n", field("level"), field("message"))
    };
    let whole = log.rsplit_once('\n').map_or("", |(whole, _)| whole);
    whole.lines().map(entry).collect()
}

#[test]
fn a_node_and_a_worker_log_json_by_variable_or_flag() {
    let mut cluster = Cluster::prepare(1, |_| String::new());
    let node = cluster[0].command().env("QUORATE_LOG_FORMAT", "json");
    cluster[0].start_as(node);
    cluster.wait_ready();
    let worker = ["worker", "--name", "主机", "--log-format", "json"];
    let worker = cluster.cli(&worker).env("QUORATE_LOG_FORMAT", "text");
    let worker = worker.spawn();
    eventually("the node says that the worker is up", || {
        entries(&cluster[0].log()).contains("INFO worker 主机 is up\n")
    });
    has(&entries(&worker.stderr()), &["INFO worker 主机 runs"]);
}

#[test]
fn the_error_that_ends_a_node_is_in_the_format_of_its_log() {
    let cluster = Cluster::prepare(1, |_| String::new());
    let start = |format| {
        let arguments = ["node", "--config", "no\n\"such\"", "--log-format", format];
        cluster.cli(&arguments).fails()
    };
    let log = start("json");
    assert_eq!(log.lines().count(), 1, "{log}");
    has(&entries(&log), &["ERROR ", "no\n\"such\""]);
    assert!(start("text").starts_with("error: "));
    has(&start("xml"), &["--log-format", "text, json"]);
}
