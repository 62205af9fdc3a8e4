//! A namespace's `notify`, for the jobs that have none of their own.

use quorate_engine::Request;
use quorate_model::{Reason, Span, Value, Verdict};
use simulation::{World, span, table};

use crate::alerts::{failing, warnings};

fn hook(name: &str, fields: &str) -> String {
    format!("{{ url = 'http://localhost/{name}', {fields} }}")
}

fn set(world: &mut World, namespace: &str, hooks: &[String]) {
    let hooks = hooks.join(", ");
    let text = format!("[[namespace]]\nname = '{namespace}'\nnotify = [{hooks}]\n");
    world.apply_file(&text).unwrap();
}

/// Delivers all that is due within two seconds, as `HOOK JOB OCCASION`, in order.
fn told(world: &mut World) -> Vec<String> {
    world.wait("2s");
    let mut lines = Vec::new();
    while let Some((message, report)) = world.take_alert() {
        let Value::Plain(url) = &report.destination.url else {
            panic!("{report:?}")
        };
        let hook = url.rsplit('/').next().unwrap();
        let alerts = message.alerts.iter();
        lines.extend(alerts.map(|alert| format!("{hook} {} {:?}", alert.job, alert.occasion)));
        world.request(Request::AlertSent(report)).unwrap();
    }
    lines.sort();
    lines
}

#[test]
fn a_jobs_own_comes_before_its_namespaces_and_that_before_the_clusters() {
    let mut world = failing();
    let jobs = [
        ("plain", "namespace = 'default'".to_owned()),
        ("own", format!("notify = {}", hook("own", ""))),
        ("j", "namespace = 'shop'".to_owned()),
        ("j", "namespace = 'lab'".to_owned()),
    ];
    let tables = jobs.map(|(name, field)| table(name, &format!("cron = '0 9 * * *'; {field}")));
    world.apply_file(&tables.concat()).unwrap();
    set(&mut world, "*", &[hook("all", "")]);
    set(&mut world, "shop", &[hook("shop", "")]);
    set(&mut world, "lab", &[]);
    world.reload();
    world.until("09:00:01");
    assert_eq!(
        told(&mut world),
        ["all plain Failed", "own own Failed", "shop shop/j Failed"]
    );
}

#[test]
fn an_edit_of_the_default_tells_a_recovery_only_to_those_who_heard_of_the_failure() {
    let mut world = failing();
    let [first, second] =
        ["first", "second"].map(|name| hook(name, "on = ['failed', 'recovered']"));
    set(&mut world, "*", std::slice::from_ref(&first));
    world.put("j", "every = '1m'");
    world.until("09:00:01");
    assert_eq!(told(&mut world), ["first j Failed"]);
    set(&mut world, "*", &[second, first]);
    world.reload();
    world.behaviour = Box::new(|_| (Span(10), Verdict::Succeeded));
    world.until("09:01:01");
    assert_eq!(told(&mut world), ["first j Recovered"]);
}

#[test]
fn a_run_is_late_once_for_each_destination_through_edits() {
    let mut world = World::at("08:59:50");
    world.behaviour = Box::new(|_| (span("1h"), Verdict::Failed(Reason::Exit)));
    let [first, second] = ["first", "second"].map(|name| hook(name, "finish_within = '10s'"));
    set(&mut world, "default", std::slice::from_ref(&first));
    world.put("j", "cron = '0 9 * * *'");
    world.until("09:00:11");
    assert_eq!(told(&mut world), ["first j Late"]);
    world.put(
        "j",
        &format!("cron = '0 9 * * *'; notify = [{second}, {first}]"),
    );
    assert_eq!(told(&mut world), ["second j Late"]);
}

#[test]
fn a_corrected_default_gets_the_alerts_that_the_wrong_one_kept() {
    let mut world = failing();
    set(&mut world, "*", &[hook("wrong", "")]);
    world.put("plain", "cron = '0 9 * * *'");
    world.put(
        "own",
        &format!("cron = '0 9 * * *'; notify = {}", hook("wrong", "")),
    );
    world.until("09:00:03");
    world.deliver_alert(Some("refused")).unwrap();
    assert!(warnings(&world, "plain").starts_with("the default notify: its alerts have not"));
    set(&mut world, "*", &[hook("right", "")]);
    assert_eq!(told(&mut world), ["right plain Failed", "wrong own Failed"]);
}

#[test]
fn a_corrected_default_gets_the_count_of_the_alerts_that_were_not_listed() {
    let mut world = failing();
    world.check_invariants = false;
    set(&mut world, "*", &[hook("wrong", "")]);
    let jobs = (0..250).map(|number| table(&format!("j{number}"), "cron = '0 9 * * *'"));
    world.apply_file(&String::from_iter(jobs)).unwrap();
    world.until("09:00:03");
    world.deliver_alert(Some("refused")).unwrap();
    set(&mut world, "*", &[hook("right", "")]);
    world.wait("2s");
    let message = world.deliver_alert(None).unwrap();
    assert_eq!((message.alerts.len(), message.unlisted), (200, 50));
}

#[test]
fn a_default_is_told_of_a_job_that_no_worker_can_run_but_not_of_an_overlap() {
    let mut world = World::at("08:59:59");
    world.attempts_take("1h");
    set(&mut world, "*", &[hook("all", "")]);
    let unserved =
        "cron = '0 9 * * *'; grace = '1s'; missed = 'skip'; selector = { zone = 'none' }";
    world.put("gone", unserved);
    world.put("busy", "every = '1s'; overlap = 'skip'");
    world.wait("3s");
    assert_eq!(told(&mut world), ["all gone Skipped"]);
}

#[test]
fn a_default_is_told_of_due_times_that_a_hung_run_or_an_outage_has_cost() {
    let mut world = World::at("08:59:59");
    world.attempts_take("1h");
    set(&mut world, "*", &[hook("all", "")]);
    world.put("hung", "every = '1m'");
    world.put("daily", "cron = '10 9 * * *'; missed = 'skip'");
    world.until("09:02:01");
    assert_eq!(told(&mut world), ["all hung Skipped"]);
    world.outage_until(simulation::at("09:20:00"));
    world.wait("3s");
    assert!(told(&mut world).contains(&"all daily Skipped".into()));
}
