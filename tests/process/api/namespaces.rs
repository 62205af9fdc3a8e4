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
