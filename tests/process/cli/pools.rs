//! `[[pool]]` tables in job files, and `quorate pools`.

use support::Cluster;

use crate::cli::has;

const FILE: &str = r#"[[namespace]]
name = "shop"
slots = 20

[[pool]]
name = "db"
size = 3

[[pool]]
name = "idle"
size = 1

[[job]]
name = "settle"
namespace = "shop"
timezone = "+08:00"
shell = "true"
pool = "db"
"#;

#[test]
fn pools_are_applied_listed_exported_and_deleted() {
    let cluster = Cluster::start(1);
    let apply = |text: &str, options: &[&str]| {
        cluster
            .cli(&[&["apply", "-"], options].concat())
            .stdin(text)
    };
    has(
        &apply(FILE, &["--dry-run"]).ok(),
        &["+ pool db\n", "4 created"],
    );
    assert_eq!(cluster.cli(&["export"]).ok(), "");
    has(
        &apply(&FILE.replace("pool = \"db\"", "pool = \"bd\""), &[]).fails(),
        &["stdin:18: job \"settle\": pool: there is no pool named \"bd\""],
    );
    apply(FILE, &[]).ok();
    assert_eq!(cluster.cli(&["export"]).ok(), FILE);
    has(
        &apply(&FILE.replace("size = 3", "size = 5"), &[]).ok(),
        &[
            "~ pool db\n    - size = 3\n    + size = 5\n",
            "1 updated, 3 unchanged",
        ],
    );
    let listed = cluster.cli(&["pools", "-n", "shop"]).ok();
    assert_eq!(
        Vec::from_iter(listed.split_whitespace()).join(" "),
        "NAME SIZE USED db 5 0 idle 1 0"
    );

    has(
        &cluster.cli(&["delete", "--pool", "db"]).fails(),
        &["settle", "still uses"],
    );
    has(
        &cluster.cli(&["delete", "--pool", "idle"]).ok(),
        &["Deleted idle."],
    );
    has(&cluster.cli(&["audit"]).ok(), &["deleted  pool idle"]);
}

#[test]
fn a_namespaces_export_has_its_pools_and_applies_again_with_its_own_token() {
    let cluster = Cluster::start(1);
    cluster.apply(FILE);
    let create = [
        "token", "create", "own", "--role", "admin", "-n", "shop", "--json",
    ];
    let token = cluster.cli(&create).json()["token"].take();
    let as_shop = |arguments: &[&str]| {
        cluster
            .cli(arguments)
            .env("QUORATE_TOKEN", token.as_str().unwrap())
    };
    let export = as_shop(&["export"]).ok();
    assert_eq!(
        export,
        FILE.replace("[[pool]]\nname = \"idle\"\nsize = 1\n\n", "")
    );
    assert_eq!(cluster.cli(&["export", "-n", "shop"]).ok(), export);

    let apply = |text: &str| as_shop(&["apply", "-"]).stdin(text);
    has(&apply(&export).ok(), &["0 created, 0 updated, 3 unchanged"]);
    has(
        &apply(&export.replace("size = 3", "size = 9")).fails(),
        &["stdin:7: pool \"db\": size: ", "whole cluster"],
    );
    has(
        &apply(&export.replace("slots = 20", "slots = 90")).fails(),
        &["stdin:3: namespace \"shop\": slots: ", "whole cluster"],
    );
}
