//! Rounds, results and fan-outs on the command line.

use support::{Cluster, eventually, json};

use crate::cli::has;

const MONDAY: &str = "2024-03-04 02:00";

/// `extract` fails while the file `broken` exists, and `settle` notes its date in `settled`.
fn pipeline() -> Cluster {
    let cluster = Cluster::start(1);
    let folder = cluster.folder();
    cluster.write("settled", "");
    cluster.apply(&format!(
        r#"[[job]]
        name = "extract"
        cron = "0 2 * * *"
        timezone = "Asia/Shanghai"
        end = 2025-01-01T00:00:00Z
        shards = 2
        dir = {folder:?}
        shell = 'test ! -e broken && printf "[\n%s]" $QUORATE_SHARD > $QUORATE_RESULT'

        [[job]]
        name = "rates"
        cron = "0 2 * * *"
        timezone = "Asia/Shanghai"
        end = 2025-01-01T00:00:00Z
        dir = {folder:?}
        shell = 'while test -e held; do sleep 0.02; done; echo 7.10000000000000000001 > $QUORATE_RESULT'

        [[job]]
        name = "settle"
        after = ["extract", "rates"]
        timezone = "Asia/Shanghai"
        dir = {folder:?}
        shell = 'echo $QUORATE_DATE >> settled'"#
    ));
    cluster
}

fn settled(cluster: &Cluster) -> String {
    std::fs::read_to_string(cluster.folder().join("settled")).unwrap()
}

fn remove(cluster: &Cluster, file: &str) {
    std::fs::remove_file(cluster.folder().join(file)).unwrap();
}

/// The row of a table that starts with this word, with single spaces.
fn row(table: &str, first: &str) -> String {
    let mut rows = (table.lines()).map(|line| Vec::from_iter(line.split_whitespace()));
    let found = rows.find(|words| words.first() == Some(&first));
    found
        .unwrap_or_else(|| panic!("no {first} in:\n{table}"))
        .join(" ")
}

#[test]
fn a_failed_round_is_shown_and_run_again_as_a_whole() {
    let cluster = pipeline();
    cluster.write("broken", "");
    let first = cluster
        .cli(&["trigger", "settle", "--round", "--at", MONDAY, "--wait"])
        .output();
    assert_eq!(first.status.code(), Some(1));
    has(&first.stderr, &["the round ended as failed"]);
    has(&row(&first.stdout, "Due:"), &["2024-03-04 02:00:00+08:00"]);
    has(&row(&first.stdout, "extract"), &["failed (exit)"]);
    let skipped = row(&first.stdout, "settle");
    has(&skipped, &["settle extract, rates", "skipped (parent)"]);

    let round = cluster
        .cli(&["round", "settle", "--at", MONDAY, "--json"])
        .json();
    let path = "/v1/jobs/settle/round?at=2024-03-03T18:00:00Z";
    assert_eq!(round, cluster[0].get(path).ok());
    let id = round["steps"][2]["run"].as_str().unwrap();
    assert_eq!(
        row(&cluster.cli(&["round", "--run", id]).ok(), "settle"),
        skipped
    );
    let why = cluster.cli(&["why", "settle", "--at", "2024-03-04"]).ok();
    has(&why, &["parent_failed", "2024-03-04 02:00"]);
    has(&cluster.cli(&["rerun", id]).fails(), &["--round"]);
    has(&cluster.cli(&["rerun", "settle"]).fails(), &["needs --at"]);
    let mistyped = ["rerun", "settle", "--at", "2024-03-04 03:00", "--round"];
    has(&cluster.cli(&mistyped).fails(), &["03:00"]);
    let other_day = ["trigger", "settle", "--at", "2024-03-05", "--round"];
    has(&cluster.cli(&other_day).fails(), &["give the time of day"]);

    remove(&cluster, "broken");
    let rerun = ["rerun", "settle", "--at", "2024-03-04", "--round", "--wait"];
    has(&row(&cluster.cli(&rerun).ok(), "settle"), &["succeeded"]);
    cluster.cli(&rerun).ok();
    assert_eq!(settled(&cluster), "2024-03-04\n");

    assert!(
        !cluster
            .cli(&["logs", "settle"])
            .output()
            .stderr
            .contains("skipped")
    );
    cluster.write("broken", "");
    let tuesday = [
        "trigger",
        "settle",
        "--round",
        "--at",
        "2024-03-05 02:00",
        "--wait",
    ];
    cluster.cli(&tuesday).fails();
    has(
        &cluster.cli(&["logs", "settle"]).output().stderr,
        &["a later one", "was skipped"],
    );
}

#[test]
fn a_step_names_the_parent_that_it_waits_for() {
    let cluster = pipeline();
    cluster.write("held", "");
    let id = cluster
        .cli(&["trigger", "rates", "--round", "--at", MONDAY])
        .ok();
    let settle = || row(&cluster.cli(&["round", "--run", id.trim()]).ok(), "settle");
    eventually("only one parent is left", || {
        settle().starts_with("settle extract, rates - waiting rates")
    });
    remove(&cluster, "held");
    eventually("the child runs", || settle().contains("succeeded"));
}

#[test]
fn backfilled_rounds_settle_each_day_once_and_keep_their_results() {
    let cluster = pipeline();
    let days = ["--from", "2024-03-04", "--through", "2024-03-05"];
    let alone = cluster
        .cli(&[&["backfill", "settle"][..], &days].concat())
        .output();
    has(&alone.stderr, &["left out 2 due times", "--round"]);
    let backfill = [&["backfill", "settle", "--round"][..], &days].concat();
    has(
        &cluster.cli(&backfill).ok(),
        &["2024-03-05 02:00", "Queued"],
    );
    eventually("both days are settled", || {
        let runs = cluster
            .cli(&["runs", "settle", "--state", "succeeded"])
            .ok();
        runs.lines().count() == 3
    });
    assert_eq!(settled(&cluster), "2024-03-04\n2024-03-05\n");

    let results = |more: &[&str]| cluster.cli(&[&["results"], more].concat());
    assert_eq!(results(&["rates"]).ok(), "7.10000000000000000001\n");
    assert_eq!(
        results(&["extract"]).ok(),
        "SHARD  RESULT\n0      [0]\n1      [1]\n"
    );
    assert_eq!(results(&["extract", "--shard", "1"]).json(), json!([1]));
    let all = json!({ "state": "succeeded", "results": [[0], [1]] });
    assert_eq!(results(&["extract", "--json"]).json(), all);
    assert_eq!(results(&["settle", "--inputs"]).json()["extract"], all);
    has(&results(&["settle"]).fails(), &["has no result"]);
    has(
        &results(&["extract", "--shard", "2"]).fails(),
        &["no shard 2"],
    );
}

#[test]
fn a_fan_out_is_counted_and_shows_its_failures_first() {
    let cluster = Cluster::start(1);
    let merchants = Vec::from_iter((0..30).map(|number| format!("m{number}")));
    cluster.write("merchants", json!(merchants).to_string());
    cluster.apply(&format!(
        r#"[[job]]
        name = "list"
        dir = {:?}
        shell = 'cp merchants $QUORATE_RESULT'

        [[job]]
        name = "invoice"
        after = ["list"]
        shards_from = "list"
        shell = 'echo billed $QUORATE_SHARD_PARAM; test $QUORATE_SHARD != 27'"#,
        cluster.folder()
    ));
    let round = cluster
        .cli(&["trigger", "list", "--round", "--wait"])
        .output();
    let counts = "29 of 30 succeeded, 1 failed";
    has(&row(&round.stdout, "invoice"), &[counts]);
    let list = cluster.cli(&["runs", "invoice"]).ok();
    has(&list, &[counts]);
    let id = list.lines().nth(1).unwrap().split(' ').next().unwrap();
    has(
        &cluster.cli(&["runs", "invoice", "--csv"]).ok(),
        &[",30,29,30,"],
    );

    let one = cluster.cli(&["runs", id]).output();
    has(&row(&one.stdout, "27"), &["m27", "failed (exit)"]);
    assert_eq!(one.stdout.matches("billed").count(), 20);
    has(&one.stderr, &["20 of 30 shards", "--shards"]);
    assert_eq!(
        cluster.cli(&["runs", id, "--shards"]).ok().lines().count(),
        31
    );
    let failed = cluster
        .cli(&["runs", id, "--shards", "--state", "failed"])
        .ok();
    assert_eq!(failed.lines().count(), 2, "{failed}");

    let logs = |more: &[&str]| cluster.cli(&[&["logs", id], more].concat()).ok();
    assert_eq!(logs(&["--shard", "29"]), "billed m29\n");
    let some = logs(&[]);
    assert_eq!(some.lines().count(), 40);
    assert!(
        some.ends_with("==> shard 27 (m27) <==\nbilled m27\n"),
        "{some}"
    );
    assert_eq!(logs(&["--all"]).lines().count(), 60);

    cluster.write("merchants", "{}");
    let refused = cluster.cli(&["trigger", "list", "--wait"]).output();
    has(
        &refused.stdout,
        &["failed (bad_result)", "not a JSON array of strings"],
    );
}
