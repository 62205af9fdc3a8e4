//! Single timer writes share log entries, and each caller still gets its own answer.

use support::{Cluster, Value, json};

use crate::api::access::{call, issue};
use crate::api::problem;

fn cluster_with_job() -> Cluster {
    let cluster = Cluster::start(3);
    let job = json!({"handler": {"group": "shop", "name": "mail"}});
    cluster.any().put("/v1/jobs/mail", job).ok();
    cluster
}

#[test]
fn concurrent_callers_each_get_their_own_answer() {
    let cluster = cluster_with_job();
    let token = issue(&cluster[0], "shop", "app", None);
    let caller = |number: usize| {
        let node = &cluster[number % 2];
        let send = |line: String, body| call(node, &token, &line, body);
        for turn in 0..20 {
            let key = format!("{number}-{turn}");
            let timer = json!({"in": "1d", "payload": key});
            let put = send(format!("PUT /v1/jobs/mail/timers/{key}"), timer.clone());
            assert_eq!(put.status, 201);
            assert_eq!(put.json["payload"], key);
            let lost = send(format!("PUT /v1/jobs/none/timers/{key}"), timer);
            problem(lost, 404, "not_found");
            if turn % 2 == 0 {
                let cancel = send(format!("DELETE /v1/jobs/mail/timers/{key}"), Value::Null);
                assert_eq!(cancel.ok()["key"], key);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..16).for_each(|number| drop(scope.spawn(move || caller(number))))
    });
    let job = cluster[2].get("/v1/jobs/mail").ok();
    assert_eq!(job["status"]["pending_timers"], 160);
}

#[test]
fn a_node_that_missed_a_revocation_writes_no_timer_for_the_token() {
    let mut cluster = cluster_with_job();
    let bodies = [
        json!({"in": "1d"}),
        json!({"in": "1d", "payload": "p".repeat(10_000)}),
        json!({"cron": "0 9 * * *"}),
    ];
    for (number, body) in bodies.into_iter().enumerate() {
        let (leader, follower) = (cluster.leader(), cluster.follower());
        let token = issue(&cluster[leader], &format!("t{number}"), "app", None);
        call(&cluster[follower], &token, "GET /v1/jobs", Value::Null).ok();
        cluster[follower].freeze();
        let revoked = cluster[leader].delete(&format!("/v1/tokens/t{number}"));
        assert_eq!(revoked.status, 204);
        cluster[follower].thaw();
        let put = call(
            &cluster[follower],
            &token,
            "PUT /v1/jobs/mail/timers/k",
            body,
        );
        problem(put, 401, "unauthorized");
    }
    assert!(cluster.any().list("/v1/jobs/mail/timers").is_empty());
}
