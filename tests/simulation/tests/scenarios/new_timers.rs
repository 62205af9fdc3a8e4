//! A put whose keys the leader found to be new does what a plain put does, whatever comes between.

use quorate_engine::{Command, CommandKind, Condition, JobRequest, Request};
use quorate_model::Timer;
use simulation::{World, at, key, timer};

fn batch() -> Vec<Timer> {
    Vec::from_iter((0..600).map(|number| timer(&format!("t{number}"), at("10:00:00"))))
}

fn put(timers: Vec<Timer>) -> Request {
    let (job, request) = (key("j"), JobRequest::PutTimers(timers));
    Request::Job { job, request }
}

fn marked(world: &World, mut request: Request) -> Request {
    world.state.mark_new_timers(&mut request);
    request
}

fn put_one(world: &mut World, key: &str) {
    world.job_request("j", JobRequest::PutTimers(vec![timer(key, at("11:00:00"))]));
}

fn delete(world: &mut World) {
    world.job_request("j", JobRequest::Delete(Condition::Any));
}

#[test]
fn only_a_put_of_distinct_unknown_keys_is_marked() {
    let mut world = World::at("09:00:00");
    world.put("j", "");
    assert_ne!(marked(&world, put(batch())), put(batch()));
    let twice = put([batch(), vec![timer("t7", at("12:00:00"))]].concat());
    assert_eq!(marked(&world, twice.clone()), twice);
    put_one(&mut world, "t599");
    assert_eq!(marked(&world, put(batch())), put(batch()));
}

#[test]
fn a_mark_never_hides_a_key_that_came_after_it() {
    let between: [fn(&mut World); 6] = [
        |_| {},
        |world| put_one(world, "t7"),
        |world| drop(world.request(put(batch()))),
        |world| {
            let (key, version) = ("t7".into(), Some(3));
            world.job_request("j", JobRequest::CancelTimer { key, version });
        },
        // The new job has added as many keys as the marked one had.
        |world| {
            delete(world);
            world.put("j", "");
            put_one(world, "t7");
        },
        |world| {
            delete(world);
            let undelete = Request::Undelete {
                job: key("j"),
                id: None,
                handlers_only: false,
            };
            world.request(undelete).unwrap();
            put_one(world, "t7");
        },
    ];
    for (case, act) in between.into_iter().enumerate() {
        let mut world = World::at("09:00:00");
        world.put("j", "");
        put_one(&mut world, "other");
        let fast = marked(&world, put(batch()));
        assert_ne!(fast, put(batch()));
        act(&mut world);
        let [fast, plain] = [fast, put(batch())].map(|request| {
            let (mut state, by) = (world.state.clone(), "ops".into());
            let kind = CommandKind::Request { by, request };
            let now = world.time;
            (state.apply(Command { now, kind }), state)
        });
        assert!(fast == plain, "case {case}");
    }
}
