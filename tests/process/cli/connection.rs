//! Finding the cluster, being let in, and what happens when nodes fail.

use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use support::{Cli, Cluster, Port, Receiver, Signal, eventually};

use crate::cli::has;

const JOB: &str = "[[job]]\nname = 'job'\ncron = '0 2 * * *'\nshell = 'true'";

#[test]
fn writes_outlast_an_election_and_reads_a_lost_quorum() {
    let mut cluster = Cluster::start(3);
    cluster.apply(JOB);
    cluster.cli(&["cluster", "transfer", "n1"]).ok();
    eventually("n1 leads", || cluster.leader() == 0);
    cluster[0].kill();
    cluster.cli(&["pause", "job"]).ok();
    cluster.wait_ready();
    has(
        &cluster.cli(&["cluster"]).ok(),
        &["2 of 3 voters up: no further failure"],
    );
    cluster.cli(&["cluster", "remove", "n2"]).fails();
    eventually("n1 is known to be down", || {
        cluster.cli(&["workers"]).ok().contains("n1    down")
    });
    has(&cluster[2].get("/v1/jobs/job").text, &["\"paused\":true"]);

    cluster[1].kill();
    let stale = cluster.cli(&["jobs"]).output();
    has(&stale.stdout, &["paused"]);
    has(&stale.stderr, &["no quorum", "stale"]);
    let status = cluster.cli(&["cluster"]).output();
    has(&status.stdout, &["No quorum"]);
    assert_eq!(status.status.code(), Some(1));
    has(
        &cluster.cli(&["cluster", "--json"]).fails(),
        &["n3 sees no quorum"],
    );

    cluster[2].kill();
    has(
        &cluster.cli(&["resume", "job"]).fails(),
        &[&cluster[0].url, &cluster[2].url, "refused"],
    );
}

/// Passes each call on to a node, and hangs up as soon as the node begins to answer.
fn proxy_that_drops_answers(node: SocketAddr) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let node = TcpStream::connect(node).unwrap();
            thread::scope(|scope| {
                scope.spawn(|| io::copy(&mut &client, &mut &node));
                (&node).read_exact(&mut [0]).unwrap();
                client.shutdown(Shutdown::Both).unwrap();
            });
        }
    });
    url
}

#[test]
fn a_write_whose_answer_is_lost_takes_effect_once() {
    let cluster = Cluster::start(1);
    cluster.apply("[[job]]\nname = 'job'\nshell = 'true'");
    let servers = format!(
        "{},{}",
        proxy_that_drops_answers(cluster[0].api.address()),
        cluster[0].url
    );
    let cli = |arguments: &[&str]| cluster.cli(arguments).env("QUORATE_SERVER", &servers);
    let id = cli(&["trigger", "job"]).ok().trim().to_owned();
    assert_eq!(cluster[0].list("/v1/jobs/job/runs").len(), 1);

    let run = || cluster[0].get(&format!("/v1/runs/{id}")).ok();
    eventually("it has run", || run()["state"] == "succeeded");
    has(
        &cluster.cli(&["rerun", &id, "--shard", "0"]).fails(),
        &["succeeded", "--again"],
    );
    has(
        &cluster.cli(&["rerun", &id]).ok(),
        &["nothing was started", "--again"],
    );
    cli(&["rerun", &id, "--shard", "0", "--again"]).ok();
    eventually("it has run again", || run()["state"] == "succeeded");
    assert_eq!(run()["shards"][0]["attempts"].as_array().unwrap().len(), 2);
    has(&cli(&["delete", "job"]).ok(), &["Deleted job"]);
    for command in ["runs", "trigger"] {
        has(
            &cluster.cli(&[command, "job"]).fails(),
            &["was deleted", "undelete"],
        );
    }
}

#[test]
fn a_token_is_made_used_and_revoked() {
    let cluster = Cluster::start(1);
    cluster.apply(JOB);
    let token = cluster
        .cli(&[
            "token",
            "create",
            "viewer",
            "--role",
            "read",
            "--expires",
            "90d",
        ])
        .ok();
    let viewer = |arguments: &[&str]| cluster.cli(arguments).env("QUORATE_TOKEN", &token);
    viewer(&["why", "job", "--at", "02:00"]).ok();
    viewer(&["pause", "job"]).fails();
    let list = cluster.cli(&["token", "list"]).ok();
    assert!(
        list.contains("viewer") && !list.contains(token.trim()),
        "{list}"
    );
    cluster.cli(&["token", "revoke", "viewer"]).ok();
    has(&viewer(&["jobs"]).fails(), &["revoked", "QUORATE_TOKEN"]);
    has(
        &cluster.cli(&["jobs"]).env("QUORATE_TOKEN", "").fails(),
        &["QUORATE_TOKEN is not set"],
    );
}

#[test]
fn the_admin_token_of_a_node_file_goes_to_no_proxy_or_other_server() {
    let (cluster, other) = (Cluster::start(1), Receiver::start());
    let mut cli = Cli::new(cluster.folder(), &["workers", "--config", "n1.toml"]);
    for variable in ["http_proxy", "HTTP_PROXY", "ALL_PROXY", "QUORATE_SERVER"] {
        cli = cli.env(variable, other.url());
    }
    has(&cli.ok(), &["n1"]);
    assert_eq!(other.count(), 0);
}

#[test]
fn https_is_trusted_through_the_node_file_or_a_named_ca() {
    let mut cluster = Cluster::prepare(1, |_| String::new());
    let port = cluster[0].api.number();
    cluster.configure(0, &format!("api_bind = '0.0.0.0:{port}'"));
    cluster[0].start();
    let by_file = |arguments: &[&str]| {
        Cli::new(
            cluster.folder(),
            &[arguments, &["--config", "n1.toml"]].concat(),
        )
    };
    eventually("it answers", || {
        by_file(&["jobs"]).output().status.success()
    });

    let by_url =
        |scheme: &str| cluster.cli(&["jobs", "--server", &format!("{scheme}://127.0.0.1:{port}")]);
    has(&by_url("https").fails(), &["QUORATE_CA"]);
    has(&by_url("http").fails(), &["https://"]);
    has(
        &by_url("https").env("QUORATE_CA", "n1.toml").fails(),
        &["no PEM certificate"],
    );
    cluster.write("ca.pem", by_file(&["ca"]).ok());
    by_url("https").env("QUORATE_CA", "ca.pem").ok();
}

#[test]
fn a_server_that_is_down_is_passed_over() {
    let (cluster, closed) = (Cluster::start(1), Port::reserve());
    let servers = format!(" {}, {}/ ", closed.address(), cluster[0].url);
    has(
        &cluster
            .cli(&["workers"])
            .env("QUORATE_SERVER", servers)
            .ok(),
        &["n1"],
    );
}

#[test]
fn a_cancel_of_many_timers_may_take_longer_than_other_calls() {
    let (cluster, slow) = (Cluster::prepare(1, |_| String::new()), Receiver::start());
    slow.set_delay(Duration::from_secs(9));
    let cancel = cluster.cli(&["timer", "cancel", "job", "--prefix", "a"]);
    let error = cancel.env("QUORATE_SERVER", slow.url()).fails();
    // It waited for the answer, which from a receiver is empty.
    has(&error, &["cannot read the answer"]);
    assert_eq!(slow.count(), 1);
}

#[test]
fn a_second_signal_cuts_the_drain_short() {
    let mut cluster = Cluster::start_with(1, "drain = '10m'");
    cluster.apply("[[job]]\nname = 'long'\nshell = 'sleep 600'");
    cluster.cli(&["trigger", "long"]).ok();
    eventually("it runs", || {
        cluster.cli(&["runs"]).ok().contains("running")
    });
    // One signal that arrives twice, as from `timeout`, is not a second one.
    cluster[0].signal(Signal::SIGTERM);
    cluster[0].signal(Signal::SIGTERM);
    eventually("it drains", || {
        cluster.cli(&["workers"]).ok().contains("draining")
    });
    cluster[0].signal(Signal::SIGINT);
    assert_eq!(cluster[0].wait().code(), Some(1));
}
