//! Jobs as code: `apply`, `export`, `jobs`, `pause`, `resume` and `delete`.

use quorate_model::limits;
use support::{Cluster, eventually, json, now, rfc3339};

use crate::cli::has;

const FILE: &str = r#"
[[calendar]]
name = "working"
weekdays = "mon-fri"
remove = ["2027-01-01"]

[[job]]
name = "对账"
cron = "0 0 2 * * ?"
timezone = "Asia/Shanghai"
calendar = "working"
shards = ["Beijing", "Shanghai"]
env = { MODE = "night" }
shell = """
echo "one \\ line"
echo two"""

[[job]]
name = "report"
namespace = "billing"
every = "1h"
paused = true
http = { url = "http://localhost:9/report" }
"#;

#[test]
fn apply_shows_a_diff_and_an_export_applies_as_no_change() {
    let cluster = Cluster::start(1);
    let apply = |text: &str, options: &[&str]| {
        cluster
            .cli(&[&["apply", "-"], options].concat())
            .stdin(text)
    };
    has(
        &apply(FILE, &["--dry-run"]).ok(),
        &["+ calendar working", "+ job billing/report", "3 created"],
    );
    assert_eq!(cluster.cli(&["export"]).ok(), "");
    cluster.apply(FILE);
    has(
        &cluster.apply(&cluster.cli(&["export"]).ok()),
        &["0 created, 0 updated, 3 unchanged"],
    );
    has(
        &cluster.apply(&format!("\u{feff}{}", FILE.replace('\n', "\r\n"))),
        &["3 unchanged"],
    );

    let edited = cluster.apply(&FILE.replace("0 0 2", "0 0 3"));
    has(
        &edited,
        &["~ job 对账\n    - cron = \"0 0 2 * * ?\"\n    + cron = \"0 0 3 * * ?\"\n0 created"],
    );

    let pruned = apply(
        "[[job]]\nname = 'far'\nshell = 'true'\nselector = { region = 'mars' }",
        &["--prune", "--set", "stdin"],
    )
    .output();
    has(&pruned.stdout, &["+ job far", "- job 对账", "1 deleted"]);
    has(&pruned.stderr, &["warning: far: ", "mars"]);
    has(
        &cluster.cli(&["jobs", "-n", "*"]).ok(),
        &["billing", "report"],
    );
}

#[test]
fn bad_input_is_named_with_its_place_and_changes_nothing() {
    let cluster = Cluster::start(1);
    for (lines, line, expected) in [
        ("retrys = 3", 7, "did you mean \"retries\"?"),
        ("cron = '0 0 30 2 *'", 7, "never fire"),
        ("cron = '0 0 2 ? * 2'", 7, "ambiguous"),
        ("timezone = 'Asia/Shangai'", 7, "Asia/Shanghai"),
        (
            "[[job]]\nname = 'good'\nshell = 'true'",
            8,
            "also on line 2",
        ),
        ("every = 5 minutes", 7, "TOML"),
        // Only the cluster can find these.
        ("after = ['absent']", 7, "job \"bad\": after: "),
        ("cron = '@daily'\ncalendar = 'absent'", 8, "absent"),
    ] {
        let jobs = "[[job]]\nname = 'good'\nshell = 'true'\n[[job]]\nname = 'bad'\nshell = 'true'";
        cluster.write("jobs.toml", format!("{jobs}\n{lines}\n"));
        let error = cluster.cli(&["apply", "jobs.toml"]).fails();
        has(&error, &[&format!("jobs.toml:{line}: "), expected]);
    }
    let past = "[[job]]\nname = 'bad'\nshell = 'true'\nat = 2001-01-01T00:00:00Z";
    let error = cluster.cli(&["apply", "-"]).stdin(past).fails();
    has(&error, &["stdin:4: job \"bad\": at: ", "has passed"]);
    let empty = "[[job]]\n".repeat(1000);
    let errors = cluster.cli(&["apply", "-"]).stdin(&empty).fails();
    assert_eq!(errors.lines().count(), limits::FILE_ERRORS + 1);
    has(
        &cluster.cli(&["apply", "absent.toml"]).fails(),
        &["cannot read absent.toml"],
    );
    has(
        &cluster.cli(&["apply", "-", "--prune"]).stdin("").fails(),
        &["no [[job]]"],
    );
    assert_eq!(cluster[0].list("/v1/jobs").len(), 0);
}

#[test]
fn one_job_shows_its_zone_its_assignment_and_who_changed_it() {
    let cluster = Cluster::start(1);
    cluster.apply(FILE);
    has(
        &cluster.cli(&["jobs"]).ok(),
        &["对账  0 0 2 * * ?", " 02:00:00+08:00"],
    );
    let next = cluster.cli(&["jobs", "对账", "--next", "10"]).ok();
    assert_eq!(next.matches(" 02:00:00+08:00").count(), 10);
    assert!(
        !next.contains("Sat") && next.contains("1      Shanghai  n1"),
        "{next}"
    );

    let partly = cluster.cli(&["pause", "absent", "对账"]).output();
    assert!(!partly.status.success());
    has(&partly.stderr, &["no job named \"absent\""]);
    has(
        &cluster.cli(&["jobs", "对账"]).ok(),
        &["Status:    paused", "by admin (", "@"],
    );
    has(
        &cluster.cli(&["resume", "对账", "--from", "02:00"]).fails(),
        &["give one of them in full"],
    );
    let resumed = cluster
        .cli(&["resume", "对账", "--from", "2100-01-02"])
        .ok();
    has(&resumed, &["next due 2100-01-04 02:00:00+08:00"]);
    has(
        &cluster
            .cli(&["resume", "对账", "--from", "now"])
            .output()
            .stderr,
        &["is not paused"],
    );

    cluster.cli(&["delete", "--calendar", "working"]).fails();
    cluster.cli(&["delete", "对账"]).ok();
    cluster.cli(&["delete", "--calendar", "working"]).ok();
    cluster.cli(&["delete", "report"]).fails();
    cluster
        .cli(&["delete", "report", "--namespace", "billing"])
        .ok();
    assert_eq!(cluster.cli(&["export"]).ok(), "");
}

#[test]
fn a_resume_that_could_not_run_every_due_time_is_refused_and_says_how_to() {
    let cluster = Cluster::start(1);
    let (first, last) = ("2024-01-01T00:00:00Z", "2024-01-01T16:40:00Z");
    let job = json!({
        "every": "1m", "end": last, "paused": true, "shell": "true", "selector": { "zone": "moon" }
    });
    cluster[0].put("/v1/jobs/j", job.clone()).ok();
    let refusal = cluster.cli(&["resume", "j", "--from", first]).fails();
    has(
        &refusal,
        &[
            "1001 due times",
            &format!("backfill it from {first} through"),
        ],
    );
    assert_eq!(cluster[0].get("/v1/jobs/j").ok()["paused"], true);

    cluster
        .cli(&["resume", "j", "--from", "2024-01-01T00:01:00Z"])
        .ok();
    eventually("all the others wait their turn", || {
        cluster[0].get("/v1/jobs/j").ok()["status"]["waiting"] == 1000
    });

    cluster[0].put("/v1/jobs/k", job).ok();
    let said = cluster.cli(&["resume", "k", "--from", first, "--force"]);
    has(&said.ok(), &["Resumed k from 2024-01-01"]);
    eventually("the oldest is recorded, and the others wait", || {
        let skipped = cluster[0].get("/v1/jobs/k/runs?state=skipped").ok();
        skipped["items"][0]["scheduled_at"] == first
            && cluster[0].get("/v1/jobs/k").ok()["status"]["waiting"] == 1000
    });
}

#[test]
fn lists_page_to_their_end_or_to_the_limit() {
    let cluster = Cluster::start(1);
    cluster.apply(&String::from_iter(
        (0..1100).map(|index| format!("[[job]]\nname = 'j{index}'\nshell = 'true'\n")),
    ));
    assert_eq!(cluster.cli(&["jobs"]).ok().lines().count(), 1101);
    let all = cluster.cli(&["jobs", "--json"]).json();
    assert!(all["items"].as_array().unwrap().len() == 1100 && all["next"].is_null());
    assert_eq!(
        cluster.cli(&["jobs", "--json", "--limit", "3"]).json(),
        cluster[0].get("/v1/jobs?limit=3").ok()
    );
}

#[test]
fn a_file_too_large_for_one_request_is_checked_whole_then_applied_and_pruned_in_parts() {
    let cluster = Cluster::start(1);
    let job =
        |name: &str, fields: &str| format!("[[job]]\nname = '{name}'\nshell = 'true'\n{fields}\n");
    // Each job comes after the next, which the file has later, and the last one has a calendar
    // and a pool.
    let (count, stdin) = (36, "x".repeat(250_000));
    let link = |index| {
        job(
            &format!("j{index}"),
            &format!("stdin = '{stdin}'\nafter = 'j{}'", index + 1),
        )
    };
    let file = String::from_iter((0..count).map(link))
        + &job(
            &format!("j{count}"),
            "cron = '@daily'\ncalendar = 'work'\npool = 'db'",
        )
        + "[[calendar]]\nname = 'work'\n[[pool]]\nname = 'db'\nsize = 1\n";
    assert!(file.len() > limits::REQUEST_BYTES);
    let apply = |text: &str, options: &[&str]| {
        cluster.write("jobs.toml", text);
        cluster.cli(&[&["apply", "jobs.toml"], options].concat())
    };

    let error = apply(&file.replacen("'j1'", "['j1', 'absent']", 1), &[]).fails();
    has(&error, &["jobs.toml:5: job \"j0\": after: ", "absent"]);
    assert_eq!(cluster.cli(&["export"]).ok(), "");

    apply(&(job("old", "") + &job("older", "after = 'old'")), &[]).ok();
    cluster[0]
        .put("/v1/jobs/by-hand", json!({"shell": "true"}))
        .ok();
    std::fs::create_dir(cluster.folder().join("other")).unwrap();
    cluster.write("other/jobs.toml", &file);
    let namesake = cluster.cli(&["apply", "other/jobs.toml", "--prune"]);
    has(&namesake.fails(), &["job \"old\"", "--set"]);
    has(
        &apply(&file, &["--prune"]).ok(),
        &[
            "- job older\n- job old\n",
            "39 created, 0 updated, 0 unchanged, 2 deleted",
        ],
    );
    let export = cluster.cli(&["export"]).ok();
    has(
        &apply(&export, &["--dry-run"]).ok(),
        &["0 created, 0 updated, 40 unchanged"],
    );
}

#[test]
fn an_export_of_jobs_that_can_no_longer_fire_applies_again() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let applies_again = |name: &str, warning: &str| {
        let export = cluster.cli(&["export"]).ok();
        cluster.cli(&["delete", name]).ok();
        let applied = cluster.cli(&["apply", "-"]).stdin(&export).output();
        has(&applied.stdout, &["1 created"]);
        has(&applied.stderr, &[&format!("warning: {name}: "), warning]);
        assert!(node.list(&format!("/v1/jobs/{name}/runs")).is_empty());
        cluster.cli(&["delete", name]).ok();
    };
    eventually("a job that is due at once", || {
        let job = json!({"shell": "true", "at": rfc3339(now() + 300)});
        node.put("/v1/jobs/once", job).success()
    });
    eventually("its run", || {
        node.list("/v1/jobs/once/runs?state=succeeded").pop()
    });
    applies_again("once", "has passed");

    node.put("/v1/calendars/days", json!({})).ok();
    let job = json!({"shell": "true", "cron": "0 0 * * MON", "calendar": "days"});
    node.put("/v1/jobs/mondays", job).ok();
    node.put("/v1/calendars/days", json!({"weekdays": "tue"}))
        .ok();
    eventually("the leader has found that it has no day", || {
        node.get("/v1/jobs/mondays").ok()["status"]["broken"] == true
    });
    applies_again("mondays", "calendar");
}
