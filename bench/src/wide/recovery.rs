//! Backups, and a node that has lost its disk.

use std::time::Instant;

use support::{Cluster, eventually};

use super::fleet::Fleet;
use super::timings::{Timings, command};

pub fn measure(timings: &mut Timings, fleet: &mut Fleet) {
    let whole = format!(" {} jobs ", fleet.jobs);
    timings.time("`backup`", |_| {
        let cli = fleet.cli("backup --overwrite all.backup");
        command(cli, |text| text.contains(&whole))
    });
    let file = fleet.quorate.cluster.folder().join("all.backup");
    timings.time("`restore`", |_| {
        let blank = Cluster::prepare(1, |_| String::new());
        let cli = blank.cli(&["restore", file.to_str().unwrap(), "--config", "n1.toml"]);
        command(cli, |text| text.contains(&whole))
    });
    let last_job = format!("/v1/jobs/{}", fleet.jobs - 1);
    let cluster = &mut fleet.quorate.cluster;
    timings.time("A blank node, from its start to its vote", |_| {
        let node = &mut cluster[fleet.follower];
        node.kill();
        std::fs::remove_dir_all(&node.data_dir).unwrap();
        let start = Instant::now();
        node.start();
        eventually("the node votes", || node.get("/health").success());
        let time = start.elapsed();
        node.get(&last_job).ok();
        cluster.wait_ready();
        time
    });
}
