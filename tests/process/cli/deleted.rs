//! `apply --prune` and its sets, `delete` and `undelete`.

use std::fs;
use std::process::Command;

use support::{Cluster, Value, json};

use crate::cli::has;

fn job(name: &str) -> String {
    format!("[[job]]\nname = '{name}'\nshell = 'true'\n")
}

#[test]
fn a_misspelt_prune_counts_its_timers_spares_other_files_and_can_be_undone() {
    let cluster = Cluster::start(1);
    let apply = |file: &str, text: String, options: &[&str]| {
        cluster.write(file, text);
        cluster
            .cli(&[&["apply", file, "--prune"], options].concat())
            .output()
    };
    apply("reports.toml", job("report"), &[]);
    apply("reminders.toml", job("remind"), &[]);
    let timer = |key: u32| json!({"key": key.to_string(), "in": "1d"});
    cluster[0]
        .post(
            "/v1/jobs/remind/timers",
            Value::from_iter((0..1000).map(timer)),
        )
        .ok();

    let diff = ["- job remind, with 1000 pending timers\n", "1 deleted"];
    has(
        &apply("reminders.toml", job("remnid"), &["--dry-run"]).stdout,
        &diff,
    );
    let pruned = apply("reminders.toml", job("remnid"), &[]);
    has(&pruned.stdout, &diff);
    has(&pruned.stderr, &["30 days", "quorate undelete remind"]);
    has(
        &apply("reminders.toml", job("remind"), &["--dry-run"]).stderr,
        &["without the 1000 pending timers"],
    );
    has(
        &cluster.cli(&["jobs", "report"]).ok(),
        &["Set:       reports.toml"],
    );
    has(
        &cluster.cli(&["jobs", "--deleted"]).ok(),
        &["remind", "1000", "admin ("],
    );

    has(
        &cluster.cli(&["undelete", "remind"]).ok(),
        &["paused, with 1000 pending timers", "quorate resume remind"],
    );
    has(&cluster.cli(&["jobs"]).ok(), &["paused, 1000 timers"]);
    has(
        &cluster.cli(&["jobs", "--deleted"]).output().stderr,
        &["no deleted jobs"],
    );
}

#[test]
fn a_set_is_named_by_its_file_wherever_that_is_unless_one_is_given() {
    let cluster = Cluster::start(1);
    fs::create_dir(cluster.folder().join("checkout")).unwrap();
    cluster.write("jobs.toml", job("a"));
    cluster.write("checkout/jobs.toml", job("b"));
    cluster.cli(&["apply", "jobs.toml"]).ok();
    let piped = cluster.cli(&["apply", "-"]).stdin(&job("c"));
    has(&piped.ok(), &["0 deleted"]);
    has(&cluster.cli(&["jobs", "c"]).ok(), &["Set:       stdin"]);
    for pipe in ["-", "/dev/stdin"] {
        let piped = cluster.cli(&["apply", pipe, "--prune"]).stdin(&job("d"));
        has(&piped.fails(), &["needs --set"]);
    }
    let prune = ["apply", "checkout/jobs.toml", "--prune"];
    has(&cluster.cli(&prune).fails(), &["job \"a\"", "--set"]);
    assert_eq!(cluster[0].list("/v1/jobs").len(), 2);
    let named = cluster.cli(&[&prune[..], &["--set", "jobs.toml"]].concat());
    has(&named.ok(), &["- job a\n", "1 deleted"]);

    let moved = cluster
        .cli(&["apply", "checkout/jobs.toml", "--set", "team"])
        .output();
    has(
        &moved.stderr,
        &["1 job moved from set jobs.toml to set team"],
    );
    has(
        &cluster.cli(&["apply", "jobs.toml", "--prune"]).ok(),
        &["0 deleted"],
    );

    has(
        &cluster.cli(&["apply", "checkout"]).fails(),
        &["is a folder"],
    );
    has(
        &cluster.cli(&["apply", "jobs.toml", "--set", ""]).fails(),
        &["--set: cannot be empty"],
    );
}

#[test]
fn a_file_prunes_its_own_jobs_from_any_checkout_and_never_another_files() {
    let cluster = Cluster::start(1);
    for (checkout, remote) in [
        ("laptop", Some("git@example.com:shop/billing.git")),
        ("ci", Some("https://ci:hunter2@example.com/shop/billing")),
        ("copy", None),
        ("other", Some("git@example.com:shop/mail.git")),
    ] {
        let folder = cluster.folder().join(checkout);
        for part in ["a", "b"] {
            fs::create_dir_all(folder.join(part)).unwrap();
        }
        let git = |arguments: &[&str]| {
            let status = Command::new("git")
                .args(arguments)
                .current_dir(&folder)
                .status();
            assert!(status.unwrap().success());
        };
        git(&["init", "--quiet"]);
        remote.inspect(|url| git(&["remote", "add", "origin", url]));
    }
    let prune = |file: &str, name: &str| {
        cluster.write(file, job(name));
        cluster.cli(&["apply", file, "--prune"])
    };
    prune("laptop/a/jobs.toml", "first").ok();
    let without_git = prune("ci/a/jobs.toml", "second").env("PATH", "/dev/null");
    has(&without_git.ok(), &["- job first"]);
    has(
        &prune("ci/b/../a/jobs.toml", "third").ok(),
        &["- job second"],
    );
    has(&prune("laptop/a/jobs.toml", "last").ok(), &["- job third"]);
    has(
        &cluster.cli(&["jobs", "last"]).ok(),
        &["File:      a/jobs.toml in billing\n"],
    );
    for file in ["ci/b/jobs.toml", "other/a/jobs.toml", "copy/a/jobs.toml"] {
        let refusal = prune(file, "rival").env("PATH", "/dev/null").fails();
        has(
            &refusal,
            &["last applied from a/jobs.toml in billing", "--set"],
        );
    }
    assert_eq!(cluster[0].list("/v1/jobs").len(), 1);

    // An unchanged job follows its file to a new place.
    prune("laptop/b/jobs.toml", "last").ok();
    has(&prune("ci/b/jobs.toml", "moved").ok(), &["- job last"]);

    let long = json!({"source": {"path": "x".repeat(201)}});
    assert_eq!(
        cluster[0].post("/v1/apply", long).json["field"],
        "source.path"
    );
}

#[test]
fn delete_says_what_goes_and_how_to_bring_it_back() {
    let cluster = Cluster::start(1);
    let cli = |arguments: &[&str]| cluster.cli(&[arguments, &["-n", "shop"]].concat());
    cli(&["apply", "-"]).stdin(&job("old one")).ok();
    cli(&["timer", "put", "old one", "tea", "--in", "1h"]).ok();
    assert_eq!(
        cli(&["delete", "old one"]).ok(),
        "Deleted old one, with 1 pending timer. To bring it back within 30 days: quorate undelete 'old one' -n shop\n"
    );
    let id = cli(&["jobs", "--deleted", "--json"]).json()["items"][0]["id"].to_string();

    has(
        &cluster.cli(&["undelete", "old one"]).fails(),
        &["has been deleted in the last 30d"],
    );
    has(
        &cli(&["undelete", "old one", "--id", "999"]).fails(),
        &["with id 999"],
    );
    cli(&["undelete", "old one", "--id", "last"]).fails();
    cli(&["jobs", "old one", "--deleted"]).fails();
    assert_eq!(
        cli(&["undelete", "old one", "--id", &id, "--json"]).json()["paused"],
        true
    );
}

#[test]
fn deleted_jobs_sets_settings_and_the_audit_log_outlast_a_kill() {
    let mut cluster = Cluster::start(1);
    let settings = "[[namespace]]\nname = '*'\nkeep = '7d'\n";
    cluster.apply(&format!("{settings}{}{}", job("kept"), job("gone")));
    cluster
        .cli(&["timer", "put", "gone", "tea", "--in", "1h"])
        .ok();
    cluster.cli(&["delete", "gone"]).ok();
    cluster.kill_all();
    cluster.start_all();

    let kept = cluster.cli(&["jobs", "kept"]).ok();
    has(&kept, &["Set:       stdin", "Keep:      7d"]);
    has(&cluster.cli(&["audit"]).ok(), &["deleted  job gone"]);
    has(
        &cluster.cli(&["undelete", "gone"]).ok(),
        &["1 pending timer"],
    );
}
