//! Who is told what, and how often.

use quorate_engine::FailureKind::{InDoubt, Rejected, Unavailable};
use quorate_engine::{
    AlertMessage, Answer, DeliveryFailure, DeliveryReport, FailureKind, JobRequest, Refusal,
    Request,
};
use quorate_model::{Reason, Span, Verdict, limits};
use quorate_planner::explain;
use simulation::{World, at, clock, file, table};

const HOOK: &str = "notify = { url = 'http://localhost/hook' }";

fn hook(fields: &str) -> String {
    format!("notify = {{ url = 'http://localhost/hook', {fields} }}")
}

pub fn failing() -> World {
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

pub fn warnings(world: &World, job: &str) -> String {
    explain::warnings(&world.state, world.job(job).spec(), None, world.time).join("\n")
}

fn jobs(message: &AlertMessage) -> Vec<&str> {
    Vec::from_iter(message.alerts.iter().map(|alert| &*alert.job.name))
}

fn fails_as(kind: FailureKind) -> Option<DeliveryFailure> {
    Some(DeliveryFailure::new(kind, "no"))
}

fn report(world: &mut World, report: DeliveryReport, failure: Option<DeliveryFailure>) -> Answer {
    let report = DeliveryReport { failure, ..report };
    world.request(Request::AlertSent(report)).unwrap()
}

/// Attempts all that comes due in that many seconds, and gives the messages that got through.
fn serve(
    world: &mut World,
    seconds: u32,
    mut answer: impl FnMut(&AlertMessage) -> Option<DeliveryFailure>,
) -> Vec<AlertMessage> {
    let mut delivered = Vec::new();
    for _ in 0..seconds {
        world.wait("1s");
        while let Some((message, taken)) = world.take_alert() {
            let failure = answer(&message);
            delivered.extend(failure.is_none().then_some(message));
            report(world, taken, failure);
        }
    }
    delivered
}

/// Makes that many jobs fail together.
fn fail_together(world: &mut World, count: usize, notify: &str) {
    let names = Vec::from_iter((0..count).map(|number| format!("j{number}")));
    let soon = format!("at = '{}'; {notify}", world.time + Span::seconds(2));
    let tables = String::from_iter(names.iter().map(|name| table(name, &soon)));
    world.apply_file(&tables).unwrap();
    world.wait("3s");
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
    world.wait("75s");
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
    let failure = Some(DeliveryFailure::unavailable("refused"));
    assert_eq!(
        world.request(Request::AlertSent(DeliveryReport { failure, ..report })),
        Ok(Answer::GivenUp)
    );
    // The one behind it is as old, so it does not get a day of its own.
    assert_ne!(world.deliver_alert(Some("refused")).unwrap().id, first.id);
    assert_eq!(world.state.alerts_due().count(), 0);
    let shown = warnings(&world, "settle");
    assert!(
        shown.starts_with("notify: an alert was given up at") && shown.ends_with("refused"),
        "{shown}"
    );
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

#[test]
fn a_message_that_fails_delays_no_other_job_and_gets_through_in_the_end() {
    for kind in [Rejected, Unavailable, InDoubt] {
        let mut world = failing();
        world.put("bad", HOOK);
        world.put("good", HOOK);
        world.trigger("bad");
        let picky = |message: &AlertMessage| fails_as(kind).filter(|_| jobs(message) == ["bad"]);
        assert!(serve(&mut world, 600, picky).is_empty());
        world.trigger("good");
        assert_eq!(jobs(&serve(&mut world, 2, picky)[0]), ["good"]);
        let shown = warnings(&world, "bad");
        assert!(
            shown.contains(": no; 1 alert waits, and the next attempt is at"),
            "{shown}"
        );
        world.outage_until(world.time + Span::hours(4));
        assert_eq!(jobs(&serve(&mut world, 1, |_| None)[0]), ["bad"]);
        assert_eq!(warnings(&world, "bad"), "");
    }
}

#[test]
fn a_jobs_later_alerts_pass_a_rejected_message_but_follow_any_other() {
    for (kind, order) in [(Rejected, [1, 0]), (Unavailable, [0, 1])] {
        let mut world = failing();
        world.put("settle", HOOK);
        let runs = [world.trigger("settle"), world.trigger("settle")];
        let first = |message: &AlertMessage| message.alerts[0].run;
        let mut delivered = serve(&mut world, 5, |it| {
            fails_as(kind).filter(|_| first(it) == runs[0])
        });
        delivered.extend(serve(&mut world, 10, |_| None));
        assert_eq!(
            Vec::from_iter(delivered.iter().map(first)),
            order.map(|place| runs[place])
        );
    }
}

#[test]
fn a_rejected_message_of_many_jobs_is_halved_until_only_the_culprit_is_left() {
    let mut world = failing();
    fail_together(&mut world, 20, &hook("format = 'dingtalk'"));
    let mut attempts = 0;
    let delivered = serve(&mut world, 120, |message| {
        attempts += 1;
        fails_as(Rejected).filter(|_| jobs(message).contains(&"j7"))
    });
    assert_eq!(delivered.iter().map(size).sum::<u64>(), 19);
    // Each may be two posts, and DingTalk bars a robot that makes more than 20 in a minute.
    assert!(attempts <= 13, "{attempts}");
    assert_eq!(warnings(&world, "j8"), "");
    assert!(warnings(&world, "j7").contains("have not got through"));
}

#[test]
fn a_long_outage_of_a_destination_leaves_few_messages_that_count_every_run() {
    for kind in [Rejected, Unavailable, InDoubt] {
        let mut world = failing();
        for number in 0..20 {
            let name = format!("j{number}");
            world.put(&name, &hook("format = 'slack'"));
            world.trigger(&name);
            serve(&mut world, 61, |_| fails_as(kind));
        }
        world.reload();
        world.trigger("j19");
        let delivered = serve(&mut world, 400, |_| None);
        assert_eq!(delivered.iter().map(size).sum::<u64>(), 21, "{kind:?}");
        assert!(delivered.len() <= limits::FAILED_MESSAGES + 1, "{kind:?}");
        let ids = std::collections::BTreeSet::from_iter(delivered.iter().map(|it| &it.id));
        assert_eq!(ids.len(), delivered.len());
    }
}

#[test]
fn a_message_that_is_not_answered_is_overtaken_after_a_second() {
    let mut world = failing();
    fail_together(&mut world, 3, HOOK);
    world.wait("1s");
    let (slow, _) = world.take_alert().unwrap();
    assert!(world.take_alert().is_none());
    assert_eq!(serve(&mut world, 1, |_| None).len(), 2);
    world.wait("10s");
    let shown = warnings(&world, jobs(&slow)[0]);
    assert!(shown.contains("1 alert waits for an answer"), "{shown}");
}

#[test]
fn a_message_that_may_have_arrived_is_sent_twelve_times_at_most() {
    let mut world = failing();
    world.put("settle", HOOK);
    world.trigger("settle");
    world.wait("2s");
    let mut copies = 0;
    let next_due = |world: &World| world.state.alerts_due().next().map(|(time, _)| *time);
    while let Some(due) = next_due(&world) {
        world.outage_until(due.max(world.time));
        let (_, taken) = world.take_alert().unwrap();
        report(&mut world, taken, fails_as(InDoubt));
        copies += 1;
    }
    assert_eq!(copies, 12);
}

#[test]
fn a_destination_gets_the_pause_that_it_asks_for_up_to_an_hour() {
    for (asked, granted) in [(Span::seconds(30), 30), (Span(u64::MAX), 3600)] {
        let mut world = failing();
        fail_together(&mut world, 2, HOOK);
        world.wait("1s");
        let (first, taken) = world.take_alert().unwrap();
        let failure = DeliveryFailure {
            retry_after: Some(asked),
            ..DeliveryFailure::unavailable("429")
        };
        report(&mut world, taken, Some(failure));
        world.run_for(Span::seconds(granted - 1));
        assert!(world.take_alert().is_none());
        let other = if jobs(&first) == ["j0"] { "j1" } else { "j0" };
        assert!(warnings(&world, other).ends_with("as the destination asked"));
        assert_eq!(serve(&mut world, 1, |_| None).len(), 2);
    }
}

#[test]
fn mail_is_tried_again_only_for_those_who_lack_it_and_holds_up_nothing() {
    let mut world = failing();
    let to = "from = 'q@example.com', to = ['a@example.com', 'b@example.com']";
    world.put(
        "settle",
        &format!("notify = {{ url = 'smtp://localhost', {to} }}"),
    );
    let runs = [world.trigger("settle"), world.trigger("settle")];
    let deferred = DeliveryFailure {
        reached: 0b01,
        ..DeliveryFailure::unavailable("450")
    };
    let is_first = |message: &AlertMessage| message.alerts[0].run == runs[0];
    let second = serve(&mut world, 5, |it| is_first(it).then(|| deferred.clone()));
    assert_eq!((second[0].alerts[0].run, second[0].reached), (runs[1], 0));
    let first = serve(&mut world, 10, |_| None);
    assert_eq!((first[0].alerts[0].run, first[0].reached), (runs[0], 0b01));
}

#[test]
fn a_corrected_destination_gets_the_alerts_that_the_wrong_one_did_not() {
    let mut world = failing();
    let to = |path: &str| {
        format!(
            "notify = [{{ url = 'http://localhost/fine' }}, {{ url = 'http://localhost/{path}' }}]"
        )
    };
    world.put("settle", &to("wrong"));
    let runs = [world.trigger("settle"), world.trigger("settle")];
    let wrong = world.job("settle").spec().notify[1].destination.clone();
    world.wait("3s");
    while let Some((_, taken)) = world.take_alert() {
        let failure = fails_as(Unavailable).filter(|_| taken.destination == wrong);
        report(&mut world, taken, failure);
    }
    assert!(warnings(&world, "settle").starts_with("notify[1]: its alerts have not"));
    world.put("settle", &to("right"));
    world.wait("2s");
    for run in runs {
        let (message, taken) = world.take_alert().unwrap();
        assert_eq!(message.alerts[0].run, run);
        assert_eq!(
            taken.destination,
            world.job("settle").spec().notify[1].destination
        );
        report(&mut world, taken, None);
    }
    assert_eq!(world.state.alerts_due().count(), 0);
}

#[test]
fn a_storm_in_one_namespace_leaves_another_its_place_in_the_list() {
    let mut world = failing();
    world.check_invariants = false;
    let notify = hook("format = 'slack'");
    fail_together(&mut world, 250, &notify);
    let soon = world.time + Span::seconds(1);
    world.put(
        "quiet",
        &format!("namespace = 'other'; at = '{soon}'; {notify}"),
    );
    world.wait("10s");
    assert!(warnings(&world, "j0").contains("for a node with room to send"));
    let message = world.deliver_alert(None).unwrap();
    assert_eq!(
        (size(&message), jobs(&message).last()),
        (251, Some(&"quiet"))
    );
}

#[test]
fn a_job_shows_that_its_alert_waits_for_the_pace() {
    let mut world = failing();
    world.put("settle", &hook("format = 'slack'"));
    for _ in 0..4 {
        world.trigger("settle");
        serve(&mut world, 2, |_| None);
    }
    assert!(warnings(&world, "settle").ends_with("to keep to the destination's pace"));
}

#[test]
fn an_attempt_that_outlasts_its_timeout_is_told_of_once() {
    let mut world = World::at("08:59:58");
    world.put(
        "j",
        "every = '1h'; timeout = '2s'; lease = '1h'; notify = { url = 'http://pager/' }",
    );
    world.attempts_take("1h");
    world.until("09:00:01");
    // Its worker reports nothing, as when a handler ignores its interrupt.
    for name in ["a", "b", "c"] {
        world.cut_off(name, true);
    }
    world.until("09:00:31");
    assert!(world.deliver_alert(None).is_none());
    world.until("09:05:00");
    let alerts = world.deliver_alert(None).unwrap().alerts;
    assert_eq!(
        (alerts[0].occasion, alerts[0].count),
        (quorate_model::Occasion::Late, 1)
    );
    assert!(world.deliver_alert(None).is_none());
}
