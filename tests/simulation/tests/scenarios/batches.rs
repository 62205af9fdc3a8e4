//! Requests that share a log entry are each carried out, or refused, by themselves.

use quorate_engine::{Answer, BatchedRequest, JobRequest, Refusal, Request};
use simulation::{World, at, key, timer};

#[test]
fn one_that_is_refused_costs_the_others_nothing() {
    let mut world = World::at("08:59:50");
    world.put("j", "");
    let put = |job, name, token| BatchedRequest {
        by: "shop".into(),
        token,
        request: Request::Job {
            job: key(job),
            request: JobRequest::PutTimers(vec![timer(name, at("09:00:00"))]),
        },
    };
    let batch = vec![
        put("j", "revoked", Some([7; 32])),
        put("none", "lost", None),
        put("j", "kept", None),
        put("j", "kept", None),
    ];
    let Ok(Answer::Batch(answers)) = world.request(Request::Batch(batch)) else {
        panic!("a batch is never refused whole");
    };
    assert!(matches!(
        answers[..],
        [
            Err(Refusal::TokenRevoked),
            Err(Refusal::NotFound(_)),
            Ok(Answer::Timers { created: 1, .. }),
            Ok(Answer::Timers { unchanged: 1, .. }),
        ]
    ));
    world.until("09:00:01");
    assert!(world.timer("j", "revoked").is_none());
    assert_eq!(world.executions_of("j").len(), 1);
}
