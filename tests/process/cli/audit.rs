//! `quorate audit`.

use support::Cluster;

use crate::cli::has;

#[test]
fn it_shows_the_newest_entries_or_all_since_a_time() {
    let cluster = Cluster::start(1);
    let job = |index| format!("[[job]]\nname = 'j{index}'\nnamespace = 'shop'\nshell = 'true'\n");
    cluster.apply(&String::from_iter((0..60).map(job)));
    let run = cluster.cli(&["trigger", "j7", "-n", "shop"]).ok();
    let audit = |options: &[&str]| cluster.cli(&[&["audit"], options].concat());

    let newest = audit(&[]).output();
    assert_eq!(newest.stdout.lines().count(), 51);
    has(
        newest.stdout.lines().nth(1).unwrap(),
        &["triggered", "job shop/j7", run.trim()],
    );
    has(&newest.stderr, &["older entries"]);
    assert_eq!(
        audit(&["--since", "1h", "-n", "shop"]).ok().lines().count(),
        62
    );
    assert_eq!(
        audit(&["--job", "j7", "-n", "shop"]).ok().lines().count(),
        3
    );
    assert_eq!(
        audit(&["--json", "--limit", "2"]).json(),
        cluster[0].get("/v1/audit?limit=2").ok()
    );

    has(
        &audit(&["--since", "tomorrow"]).output().stderr,
        &["no such entries"],
    );
    has(&audit(&["--since", "whenever"]).fails(), &["whenever"]);
    has(
        &audit(&["--job", "j7", "-n", "*"]).fails(),
        &["name one namespace"],
    );
}
