//! From the offer to the start, and from the result to its acknowledgement.

use quorate_model::limits::WORKER_BATCH;
use quorate_protocol::WorkerRejection;
use quorate_protocol::session::Backlog;

use super::*;

#[test]
fn a_waiting_offer_is_claimed_with_the_report_that_frees_its_slot() {
    let mut worker = Worker::new(2);
    let first = worker.claim(1..=4);
    assert_eq!(first.claims, tickets([1, 2]));
    assert_eq!(worker.update(), None, "one is in flight");
    assert_eq!(worker.started(), []);
    worker.answer(grants(&first));
    assert_eq!(worker.started(), tickets([1, 2]));
    assert_eq!(worker.update(), None, "no slot is free");

    worker.finish(2, Verdict::Succeeded);
    let second = worker.update().unwrap();
    assert_eq!(second.reports[0].0, ticket(2));
    assert_eq!(second.claims, tickets([3]));
    worker.answer(vec![]);
    assert_eq!(
        worker.update().unwrap().claims,
        tickets([4]),
        "3 was refused"
    );
}

#[test]
fn unsent_output_holds_back_a_claim_and_leaving_but_never_a_report() {
    let mut worker = Worker::new(1);
    let first = worker.claim([1, 2]);
    worker.answer(grants(&first));
    let mut backlog = Backlog {
        slots: 1,
        is_sending: true,
    };
    worker.session.set_backlog(backlog);
    worker.finish(1, Verdict::Succeeded);
    let second = worker.update().unwrap();
    assert_eq!((second.reports.len(), second.claims.len()), (1, 0));
    worker.answer(vec![]);

    backlog.slots = 0;
    worker.session.set_backlog(backlog);
    assert_eq!(worker.update().unwrap().claims, tickets([2]));
    worker.answer(vec![]);

    worker.session.drain(worker.now);
    worker.until(2 * DRAIN.0 as i64);
    assert_eq!(worker.update(), None);
    worker.session.set_backlog(Backlog::default());
    assert!(worker.update().unwrap().leaving);
}

#[test]
fn timers_wait_behind_scheduled_offers_and_leave_them_slots() {
    let mut worker = Worker::new(4);
    worker.offer(true, 11..=20);
    let timers = worker.update().unwrap();
    assert_eq!(timers.claims, tickets(11..=13));
    worker.answer(grants(&timers));
    let scheduled = worker.claim([1, 2]);
    assert_eq!(scheduled.claims, tickets([1]));
    worker.answer(grants(&scheduled));
    worker.finish(11, Verdict::Succeeded);
    worker.finish(12, Verdict::Succeeded);
    assert_eq!(worker.update().unwrap().claims, tickets([2, 14]));
}

#[test]
fn an_offer_lapses_unless_it_is_repeated_and_then_keeps_its_place() {
    let mut worker = Worker::new(1);
    let first = worker.claim(1..=4);
    worker.answer(grants(&first));
    worker.until(1500);
    worker.offer(false, [5, 4, 3]);
    worker.until(2500);
    worker.finish(1, Verdict::Succeeded);
    assert_eq!(worker.update().unwrap().claims, tickets([3]));
}

#[test]
fn a_repeated_offer_starts_nothing_twice() {
    let mut worker = Worker::new(8);
    let first = worker.claim([1, 1]);
    assert_eq!(first.claims, tickets([1]));
    worker.offer(false, [1]);
    worker.answer(vec![grant(1, LEASE), grant(1, LEASE)]);
    assert_eq!(worker.started(), tickets([1]));
    worker.offer(false, [1]);
    assert_eq!(worker.update(), None);
    worker.finish(1, Verdict::Succeeded);
    assert_eq!(worker.claim([1]).claims, []);
    worker.offer(false, [1]);
    worker.answer(vec![]);
    assert_eq!(worker.update(), None);
}

#[test]
fn all_of_an_unanswered_update_is_sent_again_under_a_new_sequence() {
    let mut worker = Worker::running(grant(1, LEASE));
    worker.finish(1, Verdict::Succeeded);
    worker.hear(vec![], tickets([9]));
    let mut last = worker.claim([2]);
    assert_eq!((last.reports.len(), &last.disowned), (1, &tickets([9])));
    for wait in [10, 20, 40, 80, 100, 100] {
        worker.session.updated(None, worker.now);
        assert_eq!(worker.update(), None);
        assert_eq!(worker.session.deadline(), Some(worker.now + Span(wait)));
        worker.now = worker.now + Span(wait);
        last.sequence += 1;
        assert_eq!(worker.update().as_ref(), Some(&last));
    }
    assert_eq!(worker.session.commands().count(), 0);
    worker.answer(vec![]);
    let release = Command::Release(Fence(1));
    assert!(worker.session.commands().any(|command| command == release));
    assert_eq!(worker.update(), None);
}

#[test]
fn unsent_results_come_in_batches_of_which_only_the_last_leaves() {
    let count = WORKER_BATCH as u64 + 5;
    let mut worker = Worker::new(count as u32);
    worker.offer(false, 1..=count);
    while let Some(update) = worker.update() {
        worker.answer(grants(&update));
    }
    (1..=count).for_each(|number| worker.finish(number, Verdict::Succeeded));
    let unanswered = worker.update().unwrap().sequence;
    let unsent = worker.session.into_unsent().into_iter();
    assert_eq!(
        Vec::from_iter(unsent.map(|each| (each.sequence, each.reports.len(), each.leaving))),
        [
            (unanswered + 1, WORKER_BATCH, false),
            (unanswered + 2, 5, true)
        ]
    );
}

#[test]
fn an_update_holds_at_most_a_batch_of_each_kind() {
    let count = WORKER_BATCH as u64 + 5;
    let mut worker = Worker::new(count as u32);
    worker.offer(false, 1..=count);
    for size in [WORKER_BATCH, 5] {
        let update = worker.update().unwrap();
        assert_eq!(update.claims.len(), size);
        worker.answer(grants(&update));
    }
    (1..=count).for_each(|number| worker.finish(number, Verdict::Succeeded));
    worker.offer(false, count + 1..=2 * count);
    for size in [WORKER_BATCH, 5] {
        let update = worker.update().unwrap();
        assert_eq!((update.reports.len(), update.claims.len()), (size, size));
        worker.answer(grants(&update));
        // Until the burst is over, a few results would wait for more.
        worker.now = worker.now + Span(100);
    }
}

#[test]
fn a_grant_that_is_stopped_or_has_no_hold_is_disowned_and_frees_its_slot() {
    let mut worker = Worker::new(2);
    worker.claim(1..=4);
    worker.hear(vec![], tickets([2]));
    worker.answer(vec![grant(1, Hold::default()), grant(2, LEASE)]);
    assert_eq!(worker.started(), []);
    let update = worker.update().unwrap();
    assert_eq!(update.disowned, tickets([1, 2]));
    assert_eq!(update.claims, tickets([3, 4]));
}

#[test]
fn a_later_poll_does_not_revive_a_grant_that_came_too_late() {
    let mut worker = Worker::new(8);
    worker.claim([1]);
    worker.until(11_000);
    worker.hear(vec![], vec![]);
    worker.answer(vec![grant(1, LEASE)]);
    assert_eq!(worker.started(), []);
    assert_eq!(worker.update().unwrap().disowned, tickets([1]));
}

#[test]
fn an_attempt_that_never_began_is_disowned() {
    let mut worker = Worker::running(grant(1, LEASE));
    worker.session.finished(ticket(1), None);
    assert_eq!(worker.update().unwrap().disowned, tickets([1]));
}

#[test]
fn polls_stay_under_a_fifth_of_the_shortest_hold() {
    let short = Hold {
        after_renewal: Span::seconds(1),
        ..LEASE
    };
    let mut worker = Worker::running(grant(1, short));
    assert!(worker.session.poll(worker.now).unwrap().wait < Span(200));
    worker.session.polled(Some(Ok(Work::default())), worker.now);
    worker.finish(1, Verdict::Succeeded);
    assert_eq!(worker.session.poll(worker.now).unwrap().wait, Span(500));
}

#[test]
fn a_taken_name_is_tried_again_by_the_same_incarnation() {
    let mut worker = Worker::new(8);
    let first = worker.session.poll(worker.now).unwrap();
    worker
        .session
        .polled(Some(Err(WorkerRejection::NameTaken)), Time(0));
    assert_eq!(worker.session.poll(Time(9)), None);
    assert_eq!(worker.session.poll(Time(10)), Some(first));
}

#[test]
fn a_worker_busy_with_timers_gathers_their_results_but_holds_up_nothing_scheduled() {
    let mut worker = Worker::new(64);
    worker.offer(true, 11..=30);
    let timers = worker.update().unwrap();
    worker.answer(grants(&timers));
    worker.finish(11, Verdict::Succeeded);
    assert_eq!(worker.update(), None);
    worker.until(19);
    worker.finish(12, Verdict::Succeeded);
    worker.offer(true, [31]);
    assert_eq!(worker.update(), None);
    assert_eq!(worker.session.deadline(), Some(Time(20)));
    worker.now = Time(20);
    let gathered = worker.update().unwrap();
    assert_eq!(
        (gathered.reports.len(), gathered.claims),
        (2, tickets([31]))
    );
    worker.answer(vec![]);

    let scheduled = worker.claim([1]);
    worker.answer(grants(&scheduled));
    worker.finish(1, Verdict::Succeeded);
    (13..=29).for_each(|number| worker.finish(number, Verdict::Succeeded));
    assert_eq!(worker.update(), None, "the last one is about to end");
    assert_eq!(worker.session.deadline(), Some(Time(24)));
    worker.finish(30, Verdict::Succeeded);
    assert_eq!(
        worker.update().unwrap().reports.len(),
        19,
        "no more will come"
    );
}

#[test]
fn long_timers_make_no_burst() {
    let mut worker = Worker::new(64);
    worker.offer(true, 11..=30);
    let timers = worker.update().unwrap();
    worker.answer(grants(&timers));
    worker.until(1000);
    worker.offer(true, [31]);
    assert_eq!(worker.update().unwrap().claims, tickets([31]));
}

#[test]
fn a_full_worker_in_a_burst_refills_half_of_its_slots_at_a_time() {
    let mut worker = Worker::new(32);
    worker.offer(false, 1..=100);
    let first = worker.update().unwrap();
    worker.answer(grants(&first));
    (1..=15).for_each(|number| worker.finish(number, Verdict::Succeeded));
    assert_eq!(worker.update(), None);
    worker.finish(16, Verdict::Succeeded);
    let second = worker.update().unwrap();
    assert_eq!(
        (second.reports.len(), second.claims),
        (16, tickets(33..=48))
    );
}

#[test]
fn results_that_nothing_waits_for_are_held_only_briefly() {
    let mut worker = Worker::new(32);
    worker.offer(false, 1..=10);
    let first = worker.update().unwrap();
    worker.answer(grants(&first));
    (1..=10).for_each(|number| worker.finish(number, Verdict::Succeeded));
    assert_eq!(worker.update(), None);
    worker.now = Time(3);
    assert_eq!(worker.update(), None);
    worker.now = Time(4);
    assert_eq!(worker.update().unwrap().reports.len(), 10);
}

#[test]
fn a_disowning_or_a_result_that_could_cost_a_run_does_not_wait_in_a_burst() {
    let mut worker = Worker::new(32);
    worker.offer(false, 1..=20);
    let mut granted = grants(&worker.update().unwrap());
    granted[0].prompt = true;
    worker.answer(granted);
    worker.finish(1, Verdict::Succeeded);
    assert_eq!(worker.update().unwrap().reports.len(), 1);
    worker.answer(vec![]);
    worker.session.finished(ticket(2), None);
    assert_eq!(worker.update().unwrap().disowned, tickets([2]));
}
