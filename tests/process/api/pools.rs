//! Pools, and who may change them.

use support::{Cluster, Value, eventually, json};

use crate::api::access::{call, issue};
use crate::api::{problem, reaches, trigger_new};

#[test]
fn a_pool_is_put_used_resized_and_deleted() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    let (name, path) = ("订单 \"db\"", "/v1/pools/%E8%AE%A2%E5%8D%95%20%22db%22");
    let job = json!({"shell": "sleep 600", "pool": name});
    let refused = problem(node.put("/v1/jobs/first", job.clone()), 422, "invalid");
    assert_eq!(refused["field"], "pool");
    for (body, field) in [
        (json!({"size": 0}), "size"),
        (json!({}), "size"),
        (json!({"name": "other", "size": 1}), "name"),
    ] {
        assert_eq!(
            problem(node.put(path, body), 422, "invalid")["field"],
            field
        );
    }

    let pool = |size: u32, used: u32| json!({"name": name, "size": size, "used": used});
    let created = node.put(path, json!({"size": 1}));
    assert_eq!((created.status, created.json), (201, pool(1, 0)));
    let first = trigger_new(node, "first", job.clone());
    reaches(node, &first, "running");
    let second = trigger_new(node, "second", job);
    assert_eq!(node.list("/v1/pools"), [pool(1, 1)]);
    assert_eq!(node.put(path, json!({"size": 3})).status, 200);
    reaches(node, &second, "running");
    let metrics = node.get("/metrics").text;
    for series in [
        r#"quorate_pool_size{pool="订单 \"db\""} 3"#,
        r#"quorate_pool_used{pool="订单 \"db\""} 2"#,
    ] {
        assert!(metrics.lines().any(|line| line == series), "{metrics}");
    }

    for run in [first, second] {
        node.post(&format!("{run}/cancel"), json!({})).ok();
    }
    eventually("the pool is empty", || {
        node.list("/v1/pools") == [pool(3, 0)]
    });
    problem(node.delete(path), 409, "conflict");
    for job in ["first", "second"] {
        assert_eq!(node.delete(&format!("/v1/jobs/{job}")).status, 204);
    }
    assert_eq!(node.delete(path).status, 204);
    problem(node.delete(path), 404, "not_found");
    let audit = node.list("/v1/audit");
    let entries = (audit.iter()).filter(|entry| entry["kind"] == "pool" && entry["target"] == name);
    let actions = Vec::from_iter(entries.map(|entry| entry["action"].clone()));
    assert_eq!(actions, ["deleted", "edited", "created"]);
}

#[test]
fn others_than_the_clusters_admin_may_only_restate_a_pool() {
    let cluster = Cluster::start(1);
    let node = cluster.any();
    node.put("/v1/pools/db", json!({"size": 3})).ok();
    let tokens = [
        issue(node, "shop", "admin", Some("shop")),
        issue(node, "app", "app", None),
    ];
    for (token, dry_run) in tokens
        .iter()
        .flat_map(|token| [(token, true), (token, false)])
    {
        let apply = |pool: Value| {
            let job = json!({"name": "a", "pool": "db", "handler": {"group": "g", "name": "n"}});
            let file = json!({"pools": [pool], "jobs": [job], "dry_run": dry_run});
            call(node, token, "POST /v1/apply", file)
        };
        let restated = apply(json!({"name": "db", "size": 3})).ok();
        assert_eq!(
            restated["pools"],
            json!([{"name": "db", "effect": "unchanged"}])
        );
        for (pool, field) in [
            (json!({"name": "db", "size": 4}), "pools.size"),
            (json!({"name": "new", "size": 3}), "pools.name"),
        ] {
            assert_eq!(problem(apply(pool), 403, "forbidden")["field"], field);
        }
    }
    assert_eq!(
        node.list("/v1/pools"),
        [json!({"name": "db", "size": 3, "used": 0})]
    );

    let twice = json!({"pools": [{"name": "a", "size": 1}, {"name": "a", "size": 2}]});
    let refused = problem(node.post("/v1/apply", twice), 422, "invalid");
    assert_eq!(
        [&refused["index"], &refused["field"]],
        [&json!(1), &json!("pools.name")]
    );
}
