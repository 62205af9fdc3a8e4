//! `[[namespace]]` tables in job files.

use support::Cluster;

use crate::cli::has;

const FILE: &str = r#"[[namespace]]
name = "*"
keep = "30d"

[[namespace]]
name = "billing"
keep = "400d"
"#;

#[test]
fn settings_apply_by_themselves_and_their_export_applies_again() {
    let cluster = Cluster::start(1);
    has(
        &cluster.apply(FILE),
        &["+ namespace *\n    + keep = \"30d\"\n", "2 created"],
    );
    assert_eq!(cluster.cli(&["export"]).ok(), FILE);
    has(&cluster.apply(FILE), &["0 created, 0 updated, 2 unchanged"]);
    assert!(FILE.ends_with(&cluster.cli(&["export", "-n", "billing"]).ok()));

    cluster.apply("[[job]]\nname = 'settle'\nnamespace = 'billing'\nshell = 'true'");
    let shown = || cluster.cli(&["jobs", "settle", "-n", "billing"]).ok();
    has(&shown(), &["Keep:      400d"]);
    let cleared = cluster.apply("[[namespace]]\nname = 'billing'");
    has(&cleared, &["~ namespace billing\n    - keep = \"400d\"\n"]);
    has(&shown(), &["Keep:      30d"]);
    has(
        &cluster.cli(&["audit"]).ok(),
        &["edited   namespace billing", "created  namespace *"],
    );
}

#[test]
fn a_bad_table_is_named_with_its_line() {
    let cluster = Cluster::start(1);
    for (lines, line, expected) in [
        ("name = 'a'\nkeep = '1m'", 3, "1m is not from 1h to 3660d"),
        ("name = 'a'\nkeep = 90", 3, "not a duration"),
        ("name = 'a'\nkepe = '1d'", 3, "did you mean \"keep\"?"),
        ("name = 'a/b'", 2, "cannot contain /"),
        ("keep = '1d'", 1, "name: is required"),
        ("name = 'a'\n[[namespace]]\nname = 'a'", 4, "also on line 2"),
    ] {
        let error = cluster
            .cli(&["apply", "-"])
            .stdin(&format!("[[namespace]]\n{lines}"))
            .fails();
        has(&error, &[&format!("stdin:{line}: namespace "), expected]);
    }

    let create = [
        "token", "create", "own", "--role", "admin", "-n", "billing", "--json",
    ];
    let token = cluster.cli(&create).json()["token"].take();
    let apply = cluster
        .cli(&["apply", "-"])
        .env("QUORATE_TOKEN", token.as_str().unwrap());
    has(
        &apply.stdin(FILE).fails(),
        &["stdin:2: namespace \"*\"", "only its own"],
    );
}
