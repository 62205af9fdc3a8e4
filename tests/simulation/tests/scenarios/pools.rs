//! Pools and namespaces' slots bound attempts on all workers together, and jobs take turns in them.

use quorate_engine::{Quota, Refusal, Request};
use quorate_model::Time;
use simulation::{World, table};

const POOL: &str = "[[pool]]\nname = 'db'\nsize = 3\n";

fn most_at_once(world: &World) -> usize {
    let runs_at = |time: Time| {
        let all = world.executions.iter();
        all.filter(|each| each.started <= time && each.ended.is_none_or(|end| time < end))
            .count()
    };
    (world
        .executions
        .iter()
        .map(|each| runs_at(each.started))
        .max())
    .unwrap()
}

#[test]
fn a_pool_holds_across_jobs_action_kinds_and_leaders_and_nobody_starves() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1s");
    let call = table("call", "every = '1h'; shards = 2; pool = 'db'");
    let jobs = [
        POOL,
        &table(
            "wide",
            "every = '1h'; shards = 30; pool = 'db'; missed = 'all'",
        ),
        &call.replace("shell = 'work'", "http = { url = 'http://db/' }"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:04.5");
    assert_eq!(world.started("call").len(), 2);
    world.depose(0);
    world.elect();
    world.until("09:00:13");
    assert_eq!((world.executions.len(), most_at_once(&world)), (32, 3));
}

#[test]
fn a_lost_attempt_counts_until_its_hold_ends() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1h");
    let jobs = [
        POOL,
        &table(
            "long",
            "every = '1h'; shards = 3; pool = 'db'; timeout = '1m'",
        ),
        &table("next", "pool = 'db'"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:01");
    world.cut_off("a", true);
    world.trigger("next");
    world.until("09:00:50");
    assert_eq!(world.job("long").holds().len(), 1);
    assert_eq!(world.state.usage(&Quota::Pool("db".into())), (3, 3));
    assert!(world.started("next").is_empty());
    world.until("09:01:15");
    assert_eq!((world.started("next").len(), most_at_once(&world)), (1, 3));
}

#[test]
fn slots_bound_each_namespace_by_itself_and_an_edit_takes_effect() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1h");
    let settings = |slots| format!("[[namespace]]\nname = '*'\nslots = {slots}\n");
    let jobs = [
        settings(2),
        table("one", "every = '1h'; shards = 5"),
        table("two", "every = '1h'; shards = 5; namespace = 'other'"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    for slots in [2, 4] {
        world.apply_file(&settings(slots)).unwrap();
        world.wait("4s");
        assert_eq!(
            ["one", "two"].map(|job| world.started(job).len()),
            [slots; 2]
        );
    }
}

#[test]
fn an_edit_that_may_not_change_slots_keeps_those_that_were_set_meanwhile() {
    let mut world = World::at("08:59:58");
    let mut edit = simulation::file("[[namespace]]\nname = 'team'\nkeep = '1d'");
    edit.keeps_slots = true;
    world
        .apply_file("[[namespace]]\nname = 'team'\nslots = 7")
        .unwrap();
    world.request(Request::Apply(edit)).unwrap();
    assert_eq!(world.state.usage(&Quota::Namespace("team".into())), (0, 7));
    assert_eq!(world.state.keep("team"), simulation::span("1d"));
}

#[test]
fn a_pool_must_exist_for_as_long_as_a_job_names_it() {
    let mut world = World::at("08:59:58");
    let job = table("j", "pool = 'db'");
    assert!(
        matches!(world.apply_file(&job), Err(Refusal::Invalid { field, .. }) if field == "pool")
    );
    world.apply_file(&(job + POOL)).unwrap();
    let delete = || Request::DeletePool("db".into());
    assert!(matches!(world.request(delete()), Err(Refusal::Conflict(_))));
    world.put("j", "");
    world.request(delete()).unwrap();
}

#[test]
fn a_lock_needs_no_definition_and_keeps_the_jobs_of_one_namespace_apart() {
    let mut world = World::at("08:59:58");
    world.attempts_take("2s");
    let hourly = "every = '1h'; pool = 'lock:ledger'";
    let jobs = [
        table("am", &format!("{hourly}; shards = 2")),
        table("pm", hourly),
        table("foreign", &format!("{hourly}; namespace = 'other'")),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:01");
    assert_eq!(world.started("foreign").len(), 1);
    assert_eq!(world.executions.len(), 2);
    world.until("09:00:03");
    assert_eq!(world.executions.len(), 3);
    world.until("09:00:08");
    assert_eq!(world.executions.len(), 4);
    assert!(matches!(
        world.apply_file("[[pool]]\nname = 'lock:ledger'\nsize = 2"),
        Err(Refusal::Conflict(_))
    ));
}

#[test]
fn a_lock_stays_taken_while_its_holder_is_cut_off() {
    let mut world = World::at("08:59:58");
    world.attempts_take("1h");
    let jobs = [
        table(
            "am",
            "every = '1h'; pool = 'lock:ledger'; timeout = '1m'; placement = 'oldest'",
        ),
        table("pm", "pool = 'lock:ledger'"),
    ];
    world.apply_file(&jobs.concat()).unwrap();
    world.until("09:00:01");
    world.cut_off("a", true);
    world.trigger("pm");
    world.until("09:00:50");
    assert_eq!(world.job("am").holds().len(), 1);
    assert!(world.started("pm").is_empty());
    world.until("09:01:15");
    assert_eq!((world.started("pm").len(), most_at_once(&world)), (1, 1));
}
