//! Jobs as code: `apply`, `export`, `jobs`, `pause`, `resume` and `delete`.

use support::Cluster;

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
        &["--prune"],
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
        ("at = '2001-01-01T00:00:00Z'", 7, "job \"bad\": at: "),
        ("after = ['absent']", 7, "absent"),
        ("cron = '@daily'\ncalendar = 'absent'", 8, "absent"),
    ] {
        let jobs = "[[job]]\nname = 'good'\nshell = 'true'\n[[job]]\nname = 'bad'\nshell = 'true'";
        cluster.write("jobs.toml", format!("{jobs}\n{lines}\n"));
        let error = cluster.cli(&["apply", "jobs.toml"]).fails();
        has(&error, &[&format!("jobs.toml:{line}: "), expected]);
    }
    let large = |index| {
        format!(
            "[[job]]\nname = 'j{index}'\nshell = '{}'\n",
            "x".repeat(100_000)
        )
    };
    cluster.write("large.toml", String::from_iter((0..90).map(large)));
    has(
        &cluster.cli(&["apply", "large.toml"]).fails(),
        &["the limit is 8388608"],
    );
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
        &["give the date too"],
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
