//! Namespaces' settings.

use support::{Cluster, Value, json};

use crate::api::access::{call, issue};
use crate::api::problem;

#[test]
fn only_an_admin_sets_a_namespace_and_only_one_in_its_reach() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let (admin, app) = (
        issue(node, "shop", "admin", Some("shop")),
        issue(node, "app", "app", None),
    );
    let table = |name: &str| json!({"name": name, "keep": "7d"});
    let apply = |token: &str, tables: Value| {
        call(node, token, "POST /v1/apply", json!({"namespaces": tables}))
    };
    for (token, name) in [(&admin, "*"), (&admin, "bank"), (&app, "shop")] {
        problem(apply(token, json!([table(name)])), 403, "forbidden");
    }
    apply(&admin, json!([table("shop")])).ok();
    apply(cluster.token(), json!([table("*"), table("bank")])).ok();

    let seen = call(node, &admin, "GET /v1/namespace-settings", Value::Null).ok();
    assert_eq!(seen["items"], json!([table("shop")]));
    assert_eq!(
        node.list("/v1/namespace-settings"),
        ["*", "bank", "shop"].map(table)
    );

    for (second, field) in [
        (table("a"), "namespaces.name"),
        (json!({"keep": "7d"}), "namespaces.name"),
        (json!({"name": "b", "keep": "59m"}), "namespaces.keep"),
        (json!({"name": "b", "kepe": "7d"}), "namespaces.kepe"),
    ] {
        let refused = problem(
            apply(cluster.token(), json!([table("a"), second])),
            422,
            "invalid",
        );
        assert_eq!(
            [&refused["index"], &refused["field"]],
            [&json!(1), &json!(field)]
        );
    }
}

#[test]
fn a_namespaces_own_admin_cannot_raise_or_remove_its_slots() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let admin = issue(node, "shop", "admin", Some("shop"));
    let apply = |token: &str, table: Value| {
        call(
            node,
            token,
            "POST /v1/apply",
            json!({"namespaces": [table]}),
        )
    };
    let refuses = |slots: u32| {
        let table = json!({"name": "shop", "slots": slots});
        assert_eq!(
            problem(apply(&admin, table), 403, "forbidden")["field"],
            "namespaces.slots"
        );
    };
    apply(cluster.token(), json!({"name": "*", "slots": 5})).ok();
    refuses(6);
    apply(cluster.token(), json!({"name": "shop", "slots": 2})).ok();
    refuses(3);

    for table in [json!({"name": "shop", "slots": 2}), json!({"name": "shop"})] {
        let effects = apply(&admin, table).ok()["namespaces"].take();
        assert_eq!(effects, json!([{"name": "shop", "effect": "unchanged"}]));
    }
    apply(&admin, json!({"name": "shop", "keep": "7d"})).ok();
    let stored = || node.list("/v1/namespace-settings?namespace=shop");
    assert_eq!(
        stored(),
        [json!({"name": "shop", "keep": "7d", "slots": 2})]
    );
    apply(cluster.token(), json!({"name": "shop", "keep": "7d"})).ok();
    assert_eq!(stored(), [json!({"name": "shop", "keep": "7d"})]);
}
