//! `quorate dev`.

use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use support::{Cli, Port, Process, Signal, eventually};
use tempfile::{TempDir, tempdir};

use crate::cli::has;

struct Dev {
    home: TempDir,
    ports: Vec<Port>,
}

impl Dev {
    fn new() -> Dev {
        Dev {
            home: tempdir().unwrap(),
            ports: Port::reserve_pattern(&[0, 1, 2, 100, 101, 102]),
        }
    }

    fn cli(&self, arguments: &[&str]) -> Cli {
        Cli::new(self.home.path(), arguments)
    }

    fn command(&self) -> Cli {
        self.cli(&["dev", "--port", &self.ports[0].number().to_string()])
    }

    fn wait_until_gone(&self) {
        eventually("no node listens", || {
            self.ports
                .iter()
                .all(|port| TcpStream::connect(port.address()).is_err())
        });
        has(&self.cli(&["jobs"]).fails(), &["no cluster to talk to"]);
    }
}

/// What it printed after `mark`, once that holds `text`.
#[track_caller]
fn printed(process: &Process, mark: &str, text: &str) -> String {
    eventually(text, || {
        let all = process.stdout();
        let rest = all.split_once(mark).map(|(_, rest)| rest.to_owned());
        rest.filter(|rest| rest.contains(text))
            .ok_or_else(|| (all, process.stderr()))
    })
}

#[test]
fn jobs_fire_in_view_and_go_on_when_a_node_is_killed() {
    let dev = Dev::new();
    let mut process = dev.command().spawn();
    let advice = printed(&process, "kill -9 ", "settled Guangzhou");
    let mut worker = dev.cli(&["worker", "--name", "web-1"]).spawn();
    eventually("dev is found beside a worker", || {
        dev.cli(&["workers"]).ok().contains("web-1")
    });
    worker.signal(Signal::SIGTERM);
    worker.wait();
    has(&dev.cli(&["jobs"]).ok(), &["cities", "heartbeat", "remind"]);
    has(&dev.cli(&["ca"]).ok(), &["BEGIN CERTIFICATE"]);
    // The token is shown once, in the part of the sign-in link that a browser sends to no one.
    let (shown, token) = (process.stdout(), dev.cli(&["token"]).ok().trim().to_owned());
    assert!(shown.contains(&format!("/#token={token}\n")) && shown.matches(&token).count() == 1);
    let folder = dev.home.path().join(format!(
        ".local/state/quorate/dev-{}",
        dev.ports[0].number()
    ));
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o077, 0);
    has(&dev.command().fails(), &["running on port"]);

    let pid = advice.split_whitespace().next().unwrap();
    assert!(
        Command::new("sh")
            .args(["-c", "kill -9 $0", pid])
            .status()
            .unwrap()
            .success()
    );
    let advice = printed(&process, "n1 has stopped", "settled Beijing");
    dev.cli(&[
        "timer",
        "put",
        "remind",
        "tea",
        "--in",
        "0s",
        "--payload",
        "ready",
    ])
    .ok();
    printed(&process, "n1 has stopped", "reminder tea: ready");

    let again = advice
        .lines()
        .find_map(|line| line.trim().strip_prefix("quorate "))
        .unwrap();
    let restarted = dev.cli(&Vec::from_iter(again.split(' '))).spawn();
    eventually("n1 is back", || {
        let status = dev.cli(&["cluster"]).output();
        status.status.success() && status.stdout.contains("3 of 3")
    });
    drop(restarted);

    process.signal(Signal::SIGINT);
    assert!(process.wait().status.success());
    dev.wait_until_gone();
    assert!(!folder.join("cluster").exists());
}

#[test]
fn the_nodes_die_with_it_and_the_next_one_starts_afresh() {
    let dev = Dev::new();
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let mut process = dev.command().spawn();
        printed(&process, "", "Ctrl-C");
        tokens.push(dev.cli(&["token"]).ok());
        process.signal(Signal::SIGKILL);
        process.wait();
        dev.wait_until_gone();
    }
    assert_ne!(tokens[0], tokens[1]);
}

#[test]
fn a_taken_port_is_named() {
    let dev = Dev::new();
    let _taken = TcpListener::bind(dev.ports[4].address()).unwrap();
    has(
        &dev.command().fails(),
        &[&dev.ports[4].address().to_string(), "--port"],
    );
}
