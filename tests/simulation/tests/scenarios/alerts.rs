//! Who is told what, and how often.

use quorate_engine::{AlertMessage, Answer, DeliveryReport, JobRequest, Refusal, Request};
use quorate_model::{Reason, Span, Verdict, limits};
use simulation::{World, at, clock, file, table};

const HOOK: &str = "notify = { url = 'http://localhost/hook' }";

fn hook(fields: &str) -> String {
    format!("notify = {{ url = 'http://localhost/hook', {fields} }}")
}

fn failing() -> World {
    let mut world = World::at("08:59:50");
    world.behaviour = Box::new(|_| (Span(10), Verdict::Failed(Reason::Exit)));
    world
}

fn size(message: &AlertMessage) -> u64 {
    message.alerts.iter().map(|alert| alert.count).sum::<u64>() + message.unlisted
}

/// Delivers all that is due within two seconds, as `OCCASION DUE`.
fn told(world: &mut World) -> Vec<String> {
    world.wait("2s");
    let messages = std::iter::from_fn(|| world.deliver_alert(None));
    let alerts = messages.flat_map(|message| message.alerts);
    alerts
        .map(|alert| format!("{:?} {}", alert.occasion, clock(alert.due)))
        .collect()
}

#[test]
fn a_run_alerts_once_after_the_last_retry_of_its_last_shard() {
    let mut world = failing();
    world.put(
        "settle",
        &format!("cron = '0 9 * * *'; shards = 4; retries = 2; backoff = '10s'; {HOOK}"),
    );
    world.until("09:00:20");
    assert!(told(&mut world).is_empty());
    world.until("09:01:00");
    assert_eq!(world.executions.len(), 12);
    assert_eq!(told(&mut world), ["Failed 09:00:00"]);
    world.wait("1m");
    assert!(told(&mut world).is_empty());
}

#[test]
fn an_alert_outlives_its_leader_and_a_restart_of_every_node() {
    let mut world = failing();
    world.put("settle", &format!("cron = '0 9 * * *'; {HOOK}"));
    world.until("09:00:00.500");
    world.outage_until(at("09:30:00"));
    assert_eq!(told(&mut world), ["Failed 09:00:00"]);
    world.outage_until(at("09:40:00"));
    assert!(told(&mut world).is_empty());
}

#[test]
fn a_message_goes_to_another_node_only_if_the_first_stays_silent_under_a_leader() {
    let mut world = failing();
    world.put("settle", &format!("cron = '0 9 * * *'; {HOOK}"));
    world.until("09:00:02");
    let (message, report) = world.take_alert().unwrap();
    let again = Request::TakeAlert {
        destination: report.destination.clone(),
        sender: report.sender,
    };
    assert_eq!(
        world.request(again),
        Ok(Answer::AlertMessage(Some(message.clone())))
    );
    world.outage_until(at("09:30:00"));
    assert!(told(&mut world).is_empty());
    world.wait("1m");
    assert_eq!(world.take_alert().unwrap().0, message);
    // The first one's word still counts.
    world.request(Request::AlertSent(report)).unwrap();
    assert_eq!(world.state.alerts_due().count(), 0);
}

#[test]
fn a_message_that_does_not_get_through_is_tried_again_for_a_day() {
    let mut world = failing();
    world.put("settle", HOOK);
    world.trigger("settle");
    world.wait("2s");
    let first = world.deliver_alert(Some("refused")).unwrap();
    assert_eq!(world.deliver_alert(None), None);
    let destination = world.job("settle").spec().notify[0].destination.clone();
    assert_eq!(
        world.state.alert_failure(&destination).unwrap().1,
        "refused"
    );
    world.trigger("settle");
    world.wait("2s");
    world.outage_until(world.time + limits::ALERT_RETRIES);
    let (message, report) = world.take_alert().unwrap();
    assert_eq!(message, first);
    let error = Some("refused".into());
    assert_eq!(
        world.request(Request::AlertSent(DeliveryReport { error, ..report })),
        Ok(Answer::GivenUp)
    );
    // The one behind it is as old, so it does not get a day of its own.
    assert_ne!(world.deliver_alert(Some("refused")).unwrap().id, first.id);
    assert_eq!(world.state.alerts_due().count(), 0);
}

#[test]
fn a_storm_reaches_people_as_a_few_messages_that_count_every_run() {
    let mut world = failing();
    world.check_invariants = false;
    let fields = format!(
        "every = '1s'; end = '2027-03-01T09:02:00Z'; {}",
        hook("format = 'slack'")
    );
    let jobs: String = (0..250)
        .map(|number| table(&format!("j{number}"), &fields))
        .collect();
    world.apply_file(&jobs).unwrap();
    let mut messages = Vec::new();
    while world.time < at("09:03:30") {
        world.wait("500ms");
        messages.extend(world.deliver_alert(None));
    }
    assert_eq!(messages.len(), 6);
    assert_eq!(
        messages.iter().map(size).sum::<u64>(),
        world.executions.len() as u64
    );
    assert!(
        messages
            .iter()
            .all(|message| message.alerts.len() <= limits::ALERTS_LISTED)
    );
    world.reload();
}

#[test]
fn a_webhook_gets_each_run_by_itself_while_it_can_keep_pace() {
    let mut world = World::at("08:59:50");
    world.put(
        "tick",
        &format!("every = '250ms'; {}", hook("on = 'succeeded'")),
    );
    for _ in 0..30 {
        world.wait("3s");
        let sizes = Vec::from_iter(
            std::iter::from_fn(|| world.deliver_alert(None)).map(|each| size(&each)),
        );
        assert!(
            sizes.len() > 5 && sizes.iter().all(|size| *size == 1),
            "{sizes:?}"
        );
    }
}

#[test]
fn recovery_is_told_once_and_only_after_an_alert() {
    let mut world = World::at("08:59:50");
    let bad = [at("09:01:00"), at("09:02:00")];
    world.behaviour = Box::new(move |grant| match bad.contains(&grant.due) {
        true => (Span(10), Verdict::Failed(Reason::Exit)),
        false => (Span(10), Verdict::Succeeded),
    });
    world.put(
        "sync",
        &format!("every = '1m'; {}", hook("on = ['failed', 'recovered']")),
    );
    world.until("09:05:30");
    assert_eq!(
        told(&mut world),
        ["Failed 09:01:00", "Failed 09:02:00", "Recovered 09:03:00"]
    );
}

#[test]
fn a_run_that_is_unfinished_at_its_deadline_is_late_once() {
    let mut world = World::at("08:59:50");
    world.attempts_take("10m");
    let fields = hook("finish_within = '5m', on = ['late', 'recovered']");
    world.put("slow", &format!("cron = '0 9 * * *'; {fields}"));
    world.until("09:04:55");
    assert!(told(&mut world).is_empty());
    world.until("09:05:00");
    assert_eq!(told(&mut world), ["Late 09:00:00"]);
    world.until("09:11:00");
    assert_eq!(told(&mut world), ["Recovered 09:00:00"]);
}

#[test]
fn a_run_that_never_starts_is_late_too_but_one_asked_for_afterwards_is_not() {
    let mut world = World::at("08:59:50");
    let fields = hook("finish_within = '1m'");
    world.put(
        "stranded",
        &format!("cron = '0 9 * * *'; selector = {{ no = 'such' }}; {fields}"),
    );
    world.put("fine", &format!("cron = '0 9 * * *'; {fields}"));
    world.until("09:02:00");
    assert_eq!(told(&mut world), ["Late 09:00:00"]);
    world.attempts_take("5s");
    let (run, times) = (world.last_run("fine"), vec![at("2027-02-28T09:00:00Z")]);
    world
        .request(Request::Rerun {
            run,
            shard: Some(0),
        })
        .unwrap();
    world.job_request(
        "fine",
        JobRequest::Backfill {
            times,
            again: false,
        },
    );
    world.wait("20s");
    assert_eq!(world.executions.len(), 3);
    assert!(told(&mut world).is_empty());
}

#[test]
fn a_lost_run_and_a_skipped_range_each_alert_once() {
    let mut world = World::at("08:59:50");
    world.attempts_take("20s");
    let fields = hook("on = ['lost', 'skipped']");
    world.put("sync", &format!("every = '1m'; missed = 'skip'; {fields}"));
    world.until("09:00:05");
    world.outage_until(at("09:10:40"));
    let mut all = told(&mut world);
    all.sort();
    assert_eq!(all, ["Lost 09:00:00", "Skipped 09:01:00"]);
}

#[test]
fn a_lesser_writer_can_neither_set_nor_drop_alerts() {
    let mut world = World::at("08:59:50");
    let job = |more: &str| {
        format!("[[job]]\nname = 'h'\nhandler = {{ group = 'g', name = 'h' }}\n{more}")
    };
    let refused = world.request(Request::ApplyHandlers(file(&job(HOOK))));
    assert!(matches!(refused, Err(Refusal::Forbidden(_))), "{refused:?}");
    world.apply_file(&job(HOOK)).unwrap();
    world
        .request(Request::ApplyHandlers(file(&job("retries = 3"))))
        .unwrap();
    let spec = &world.job("h").spec();
    assert_eq!((spec.retries, spec.notify.len()), (3, 1));
    let other = job("notify = { url = 'http://localhost/mine' }");
    assert!(world.request(Request::ApplyHandlers(file(&other))).is_err());
}

#[test]
fn a_message_that_is_rejected_soon_makes_way_for_the_next() {
    let mut world = failing();
    world.put("settle", HOOK);
    let runs = [world.trigger("settle"), world.trigger("settle")];
    let answers = Vec::from_iter((0..6).map(|_| {
        world.wait("20s");
        let (message, mut report) = world.take_alert().unwrap();
        assert_eq!(message.alerts[0].run, runs[0]);
        (report.error, report.permanent) = (Some("413".into()), true);
        world.request(Request::AlertSent(report)).unwrap()
    }));
    assert_eq!(answers[4..], [Answer::Done, Answer::GivenUp]);
    assert_eq!(world.deliver_alert(None).unwrap().alerts[0].run, runs[1]);
}

#[test]
fn what_a_destination_was_told_follows_it_through_an_edit() {
    let mut world = World::at("08:59:50");
    world.attempts_take("10m");
    let to = |path: &str| {
        format!(
            "{{ url = 'http://localhost/{path}', finish_within = '1m', on = ['late', 'recovered'] }}"
        )
    };
    world.put("slow", &format!("cron = '0 9 * * *'; notify = {}", to("a")));
    world.until("09:02:00");
    assert_eq!(told(&mut world), ["Late 09:00:00"]);
    let first = "{ url = 'http://localhost/b', on = ['failed', 'recovered'] }";
    world.put(
        "slow",
        &format!("cron = '0 9 * * *'; notify = [{first}, {}]", to("a")),
    );
    world.until("09:11:00");
    let (_, report) = world.take_alert().unwrap();
    assert_eq!(
        report.destination,
        world.job("slow").spec().notify[1].destination
    );
    world.request(Request::AlertSent(report)).unwrap();
    assert!(told(&mut world).is_empty());
}
