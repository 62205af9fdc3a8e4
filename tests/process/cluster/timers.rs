//! A burst of timers across an outage.

use std::collections::BTreeMap;
use std::time::Duration;

use support::{Cluster, Receiver, Value, eventually, eventually_within, json, now, rfc3339};

use crate::cluster::put_jobs;

const TIMERS: i64 = 50_000;

#[test]
fn fifty_thousand_timers_due_while_all_nodes_are_down_each_run_once() {
    let (mut cluster, receiver) = (Cluster::start(3), Receiver::start());
    // The pause keeps a slow load from racing the due time; the timers are overdue either way.
    put_jobs(&cluster, &receiver, 1, json!({ "paused": true }));
    let second = now() + 10_000;
    let put = |cluster: &Cluster, timers: Value| {
        eventually("the timers are put", || {
            cluster
                .any()
                .post("/v1/jobs/j0/timers", timers.clone())
                .success()
        })
    };
    for batch in 0..TIMERS / 5000 {
        let timer = |number: i64| json!({ "key": format!("m{number:05}"), "at": rfc3339(second + number % 1000), "payload": number.to_string() });
        put(
            &cluster,
            (batch * 5000..(batch + 1) * 5000).map(timer).collect(),
        );
    }
    let later = second + 3000;
    put(&cluster, (0..100).map(|number| json!({ "key": format!("m{number:05}"), "at": rfc3339(later), "payload": number.to_string() })).collect());
    eventually("a hundred are cancelled", || {
        cluster
            .any()
            .delete("/v1/jobs/j0/timers?prefix=m001")
            .success()
    });
    cluster.kill_all();
    eventually("the second has passed", || now() > second + 1000);
    cluster.start_all();
    eventually("the job is resumed", || {
        cluster
            .any()
            .post("/v1/jobs/j0/resume", json!({}))
            .success()
    });

    eventually_within(Duration::from_secs(400), "all arrive", || {
        match receiver.count() as i64 {
            count if count >= TIMERS - 100 => Ok(()),
            count => Err(count),
        }
    });
    eventually("none is pending", || {
        cluster.any().get("/v1/jobs/j0/timers?state=pending").json["items"] == json!([])
    });
    let mut arrived = BTreeMap::new();
    for call in receiver.calls() {
        let number: i64 = call.body.parse().unwrap();
        assert_eq!(call.fact("timer"), format!("m{number:05}"));
        assert_eq!(
            call.due(),
            if number < 100 {
                later
            } else {
                second + number % 1000
            }
        );
        assert!(
            call.arrived >= call.due() && arrived.insert(number, ()).is_none(),
            "{call:?}"
        );
    }
    assert!(arrived.into_keys().eq((0..100).chain(200..TIMERS)));
}
