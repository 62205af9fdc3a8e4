//! `quorate worker`, as a fleet of hosts uses it.

use std::fs;

use support::{Cli, Cluster, Process, Receiver, Signal, Value, eventually, json};

use crate::remote::{issue, reaches, text, trigger};

fn fleet(size: usize) -> (Cluster, String) {
    let cluster = Cluster::start_with(size, "shell = false");
    let token = issue(cluster.any(), "hosts", "worker", None);
    (cluster, token)
}

fn worker(cluster: &Cluster, token: &str, name: &str, more: &[&str]) -> Cli {
    let arguments = [&["worker", "--name", name], more].concat();
    cluster.cli(&arguments).env("QUORATE_TOKEN", token)
}

fn wait_until_up(cluster: &Cluster, count: usize) {
    eventually(&format!("{count} hosts are up"), || {
        let up = |worker: &&Value| worker["shell"] == true && worker["state"] == "up";
        cluster.any().list("/v1/workers").iter().filter(up).count() == count
    });
}

#[test]
fn twenty_hosts_run_a_job_on_every_one_any_one_or_this_one() {
    let (cluster, token) = fleet(3);
    let start = |number| {
        worker(
            &cluster,
            &token,
            &format!("host-{number}"),
            &["--label", "role=web"],
        )
        .spawn()
    };
    let mut hosts: Vec<Process> = (1..=20).map(start).collect();
    wait_until_up(&cluster, 20);
    let node = cluster.any();
    let marks = |job: &str| {
        fs::read_to_string(cluster.folder().join(job))
            .unwrap()
            .lines()
            .count()
    };
    let shell = "echo $QUORATE_WORKER | tee -a $QUORATE_JOB";
    let dir = cluster.folder();

    let any = trigger(node, "any", json!({"shell": shell, "dir": dir}));
    assert!(reaches(node, &any, "succeeded")["workers"].is_null());
    let this = trigger(
        node,
        "this",
        json!({"shell": shell, "dir": dir, "selector": {"host": "host-7"}}),
    );
    reaches(node, &this, "succeeded");
    assert_eq!(cluster.cli(&["logs", &this]).ok(), "host-7\n");

    drop(hosts.remove(12));
    wait_until_up(&cluster, 19);
    let job = json!({"shell": shell, "dir": dir, "placement": "every", "selector": {"role": "web"}, "grace": "5s"});
    let every = trigger(node, "every", job);
    let expected = json!({"expected": 20, "succeeded": 19, "absent": ["host-13"]});
    assert_eq!(reaches(node, &every, "skipped")["workers"], expected);
    for subject in ["every", &every] {
        let shown = cluster.cli(&["runs", subject]).ok();
        assert!(
            shown.contains("19 of 20 succeeded; absent: host-13"),
            "{shown}"
        );
    }
    assert_eq!([marks("any"), marks("this"), marks("every")], [1, 1, 19]);
}

#[test]
fn a_result_outlives_a_worker_that_is_stopped_while_the_cluster_is_down() {
    let (mut cluster, token) = fleet(1);
    let start =
        |cluster: &Cluster| worker(cluster, &token, "host", &["--data-dir", "host"]).spawn();
    let mut host = start(&cluster);
    let shell = "echo >> began; until [ -e gate ]; do sleep 0.05; done; echo done";
    let run = trigger(
        cluster.any(),
        "long",
        json!({"shell": shell, "dir": cluster.folder(), "lease": "5m"}),
    );
    let (began, spool) = (
        cluster.folder().join("began"),
        cluster.folder().join("host/unsent.json"),
    );
    eventually("the command starts", || began.exists());
    cluster.kill_all();
    host.signal(Signal::SIGTERM);
    cluster.write("gate", "");
    eventually("the result is on disk", || spool.exists());
    drop(host);

    let _upgraded = start(&cluster);
    cluster.start_all();
    let run = reaches(cluster.any(), &run, "succeeded");
    assert_eq!(run["shards"][0]["attempts"][0]["output"], "done\n");
    wait_until_up(&cluster, 1);
    assert!(!spool.exists());
    assert_eq!(fs::read_to_string(began).unwrap(), "\n");
}

#[test]
fn output_past_the_limit_keeps_its_start_and_its_end() {
    let (cluster, token) = fleet(1);
    let mut host = worker(&cluster, &token, "host", &[]).spawn();
    let shell = "echo first; head -c 17000000 /dev/zero | tr '\\0' x; echo last";
    let run = trigger(cluster.any(), "loud", json!({"shell": shell}));
    reaches(cluster.any(), &run, "succeeded");
    // A stopping worker gives its uploads only so long, and this one is 16 MiB.
    eventually("the upload is whole", || {
        cluster
            .any()
            .get(&format!("/v1/runs/{run}/logs"))
            .text
            .contains("were cut here")
    });
    host.signal(Signal::SIGTERM);
    assert!(host.wait().status.success());
    let logs = cluster.any().get(&format!("/v1/runs/{run}/logs")).text;
    assert!(logs.starts_with("first\nxxx") && logs.ends_with("xxxlast\n"));
    assert_eq!(
        (
            logs.matches("[quorate:").count(),
            logs.matches("were cut here").count()
        ),
        (1, 1)
    );
}

#[test]
fn commands_run_as_the_workers_user_unless_the_job_names_one() {
    let (cluster, token) = fleet(1);
    let mut host = worker(&cluster, &token, "host", &["--user", "nobody"]).spawn();
    if !nix::unistd::Uid::effective().is_root() {
        assert!(
            host.wait()
                .stderr
                .contains("only a worker that runs as root")
        );
        return;
    }
    for (named, user) in [(None, "nobody\n"), (Some("daemon"), "daemon\n")] {
        let run = trigger(
            cluster.any(),
            "who",
            json!({"shell": "id -un; printenv QUORATE_TOKEN; true", "user": named}),
        );
        let run = reaches(cluster.any(), &run, "succeeded");
        assert_eq!(text(&run["shards"][0]["attempts"][0]["output"]), user);
    }
}

#[test]
fn a_worker_that_cannot_work_says_why_and_exits() {
    let (cluster, token) = fleet(1);
    let _first = worker(&cluster, &token, "host", &[]).spawn();
    wait_until_up(&cluster, 1);
    let app = issue(cluster.any(), "app", "app", None);
    for (token, name, more, words) in [
        (&*token, "host", &[][..], "another worker is using"),
        (&token, "n1", &[], "belongs to a node"),
        (&token, "a/b", &[], "cannot contain /"),
        (&token, "other", &["--label", "role"], "KEY=VALUE"),
        (&token, "other", &["--user", "no-such-user"], "has no user"),
        (&app, "other", &[], "needs worker"),
        ("wrong", "other", &[], "QUORATE_TOKEN"),
    ] {
        let complaint = worker(&cluster, token, name, more).fails();
        assert!(complaint.contains(words), "{complaint}");
    }
}

#[test]
fn a_host_reads_a_secret_from_its_own_folder() {
    let (cluster, token) = fleet(1);
    let _host = worker(&cluster, &token, "host", &["--secrets-dir", "vault"]).spawn();
    wait_until_up(&cluster, 1);
    let job = json!({"shell": "echo $KEY ${#KEY}", "env": {"KEY": {"secret": "key"}}});
    let run = trigger(cluster.any(), "dump", job.clone());
    reaches(cluster.any(), &run, "failed");
    let said = cluster.cli(&["logs", &run]).ok();
    assert!(
        said.contains("worker host: cannot read the secret \"key\" in /")
            && said.contains("/vault: "),
        "{said}"
    );
    fs::create_dir(cluster.folder().join("vault")).unwrap();
    cluster.write("vault/key", "sesame\n");
    let run = trigger(cluster.any(), "dump", job);
    reaches(cluster.any(), &run, "succeeded");
    assert_eq!(cluster.cli(&["logs", &run]).ok(), "*** 6\n");
}

#[test]
fn results_pass_between_a_host_and_the_nodes_in_both_directions() {
    let (cluster, token) = fleet(3);
    let _host = worker(&cluster, &token, "host", &[]).spawn();
    let receiver = Receiver::start();
    receiver.set_body("7.8");
    cluster.apply(&format!(
        r#"
        [[job]]
        name = "rates"
        http = {{ url = "{url}", result = true }}

        [[job]]
        name = "settle"
        after = ["rates"]
        timezone = "Asia/Tokyo"
        shell = 'echo "[$(cat $QUORATE_INPUTS), \"$QUORATE_DATE\"]" > $QUORATE_RESULT'

        [[job]]
        name = "report"
        after = ["settle"]
        http = {{ url = "{url}", body = "${{QUORATE_INPUTS}}" }}
        "#,
        url = receiver.url()
    ));
    wait_until_up(&cluster, 1);
    let at = json!({"at": "2020-01-04T18:00:00Z"});
    cluster.any().post("/v1/jobs/rates/trigger", at).ok();
    let rates = json!({"rates": {"state": "succeeded", "results": [7.8]}});
    assert_eq!(
        receiver.wait_for(2)[1].body.parse::<Value>().unwrap(),
        json!({"settle": {"state": "succeeded", "results": [[rates, "2020-01-05"]]}})
    );
}

#[test]
fn a_placeholder_cannot_choose_the_server() {
    let (cluster, _) = fleet(1);
    for url in [
        "http://${QUORATE_SHARD_PARAM}.invalid/",
        "http://${QUORATE_JOB}@127.0.0.1/",
        "http://127.0.0.1:${QUORATE_SHARD}/",
    ] {
        let refusal = cluster
            .any()
            .put("/v1/jobs/call", json!({"http": {"url": url}}));
        assert_eq!(refusal.status, 422);
        assert!(refusal.text.contains("only in the path or the query"));
    }
}

#[test]
fn a_host_that_takes_the_name_of_a_silent_one_leaves_its_attempts_held() {
    let (cluster, token) = fleet(1);
    let start = |folder: &str| worker(&cluster, &token, "host", &["--data-dir", folder]).spawn();
    let (node, mut first) = (cluster.any(), start("first"));
    let run = trigger(node, "long", json!({"shell": "sleep 600"}));
    reaches(node, &run, "running");
    first.signal(nix::sys::signal::Signal::SIGSTOP);
    let _second = start("second");
    reaches(node, &run, "lost");
    eventually("the second host is up", || {
        let hosts = node.list("/v1/workers");
        (hosts.iter()).any(|host| host["name"] == "host" && host["state"] == "up")
    });
    assert_eq!(
        node.post("/v1/jobs/long/release", json!({})).ok()["count"],
        1
    );
}
