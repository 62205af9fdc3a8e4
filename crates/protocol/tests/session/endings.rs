//! Holds, stops, timeouts, draining and being replaced.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quorate_protocol::WorkerRejection;

use super::*;

const LOST: Verdict = Verdict::Lost(Reason::WorkerLost);

#[test]
fn a_cut_off_attempt_gets_a_warning_and_is_dead_within_its_hold() {
    let mut worker = Worker::running(grant(1, LEASE));
    assert_eq!(worker.until(60_000), [(8965, 9965)]);
    assert_eq!(worker.reported(LOST), LOST);
}

#[test]
fn an_attempt_that_finished_first_keeps_its_result() {
    let mut worker = Worker::running(grant(1, LEASE));
    assert_eq!(worker.until(9000).len(), 1);
    assert_eq!(worker.reported(Verdict::Succeeded), Verdict::Succeeded);
}

#[test]
fn renewals_keep_an_attempt_alive_and_count_from_their_sending() {
    let mut worker = Worker::running(grant(1, LEASE));
    for second in 1..=100 {
        assert_eq!(worker.until(second * 1000), []);
        worker.hear(vec![], vec![]);
    }
    worker.until(101_000);
    worker.session.poll(worker.now).unwrap();
    worker.until(105_000);
    worker.session.polled(Some(Ok(Work::default())), worker.now);
    assert_eq!(worker.until(200_000), [(109_965, 110_965)]);
}

#[test]
fn an_answer_that_comes_after_the_hold_revives_nothing() {
    let mut worker = Worker::running(grant(1, LEASE));
    worker.session.poll(Time(8000)).unwrap();
    // As after a freeze: the answer is seen before any deadline is.
    worker.now = Time(12_000);
    worker.session.polled(Some(Ok(Work::default())), worker.now);
    assert_eq!(worker.until(12_000), [(12_000, 9965)]);
}

#[test]
fn a_long_hold_outlasts_the_lease_and_counts_from_the_first_claim() {
    let mut worker = Worker::new(8);
    worker.claim([1]);
    worker.session.updated(None, worker.now);
    worker.until(5000);
    worker.update().unwrap();
    let hold = Hold {
        after_claim: Span::hours(1),
        ..LEASE
    };
    worker.answer(vec![grant(1, hold)]);
    assert_eq!(worker.until(7_200_000), [(3_594_375, 3_596_375)]);
}

#[test]
fn a_stop_cancels_once_and_a_hold_cuts_its_wait_short() {
    let short = Hold {
        after_renewal: Span::seconds(1),
        ..LEASE
    };
    let mut worker = Worker::running(grant(1, short));
    worker.hear(vec![], tickets([1]));
    worker.hear(vec![], tickets([1]));
    assert_eq!(worker.until(5000), [(0, 5000), (874, 974)]);
    assert_eq!(worker.reported(LOST), Verdict::Cancelled(Reason::ByHand));
    worker.hear(vec![], tickets([1]));
    worker.answer(vec![]);
    assert_eq!(worker.update(), None);
}

#[test]
fn a_timeout_fails_the_attempt() {
    let mut worker = Worker::running(Grant {
        timeout: Some(Span::seconds(2)),
        ..grant(1, LEASE)
    });
    assert_eq!(worker.until(8000), [(2000, 7000)]);
    assert_eq!(worker.reported(LOST), Verdict::Failed(Reason::Timeout));
}

#[test]
fn a_holds_limit_counts_from_the_update_that_brought_the_grant() {
    let hold = Hold {
        after_renewal: Span::hours(1),
        after_claim: Span::hours(1),
        limit: Some(Span::seconds(10)),
    };
    let mut worker = Worker::new(8);
    worker.claim([1]);
    worker.session.updated(None, worker.now);
    worker.until(10_000);
    worker.update().expect("the claim is sent again");
    worker.answer(vec![grant(1, hold)]);
    assert_eq!(worker.until(30_000), [(17_955, 19_955)]);
}

#[test]
fn a_draining_worker_claims_nothing_ends_what_is_left_and_says_so() {
    let hold = Hold {
        after_claim: Span::hours(1),
        ..LEASE
    };
    let mut worker = Worker::running(grant(1, hold));
    worker.claim([2]);
    worker.offer(false, [3]);
    assert!(!worker.session.poll(worker.now).unwrap().draining);
    worker.session.drain(worker.now);
    assert!(worker.session.poll(worker.now).unwrap().draining);
    worker.session.polled(Some(Ok(Work::default())), worker.now);

    worker.answer(vec![grant(2, hold)]);
    let update = worker.claim([4]);
    assert_eq!((update.disowned, update.claims), (tickets([2]), vec![]));
    assert!(!update.leaving);
    worker.answer(vec![]);

    assert_eq!(worker.until(31_000), [(30_000, 35_000)]);
    worker.finish(1, LOST);
    let last = worker.update().unwrap();
    assert_eq!(
        last.reports[0].1.verdict,
        Verdict::Lost(Reason::WorkerStopped)
    );
    assert!(last.leaving && !worker.session.is_done());
    assert_eq!(worker.session.poll(worker.now), None);
    worker.answer(vec![]);
    assert!(worker.session.is_done());
    assert_eq!(worker.session.into_unsent(), []);
}

#[test]
fn without_a_leader_a_drained_worker_gives_up_and_names_its_results() {
    let mut worker = Worker::running(grant(1, LEASE));
    worker.session.drain(worker.now);
    assert_eq!(worker.reported(Verdict::Succeeded), Verdict::Succeeded);
    worker.until(2999);
    assert!(!worker.session.is_done());
    worker.until(3000);
    assert!(worker.session.is_done());
    let [last] = &worker.session.into_unsent()[..] else {
        panic!("one update has room for one result");
    };
    assert!(last.leaving);
    assert_eq!(last.reports[0].1.verdict, Verdict::Succeeded);
}

#[test]
fn a_replaced_worker_returns_as_a_new_incarnation_only_once_its_attempts_are_dead() {
    let mut worker = Worker::running(grant(1, LEASE));
    worker.claim([2]);
    let old = worker.session.poll(worker.now).unwrap().caller;
    worker
        .session
        .polled(Some(Err(WorkerRejection::Replaced)), worker.now);
    assert_eq!(worker.until(1000), [(0, 0)]);
    worker.answer(vec![grant(2, LEASE)]);
    assert_eq!(worker.started(), []);
    assert_eq!(worker.session.poll(worker.now), None);

    worker.finish(1, LOST);
    let update = worker.claim(11..=30);
    assert_ne!(update.caller.incarnation, old.incarnation);
    assert_eq!((update.reports, update.claims), (vec![], tickets(11..=18)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Whatever polls are answered, and however late, the kill comes before a rival could start.
    #[test]
    fn an_attempt_never_outlives_its_hold(
        lease in 1000..20_000i64,
        after_claim in 0..60_000i64,
        polls in prop::collection::vec((0..8000i64, any::<bool>()), 0..30),
    ) {
        let hold = Hold { after_renewal: Span(lease as u64), after_claim: Span(after_claim as u64), limit: None };
        let mut worker = Worker::running(grant(1, hold));
        let (mut ends, mut rival) = (Vec::new(), lease.max(after_claim));
        for (delay, answered) in polls {
            let sent = worker.now.0;
            worker.session.poll(worker.now).unwrap();
            ends.extend(worker.until(sent + delay));
            worker.session.polled(answered.then(|| Ok(Work::default())), worker.now);
            if answered && ends.is_empty() {
                rival = rival.max(sent + lease);
            }
            ends.extend(worker.until(sent + delay + 100));
        }
        ends.extend(worker.until(1_000_000));
        let [(warned, killed)] = ends[..] else { panic!("{ends:?}") };
        prop_assert!(warned < killed && killed < rival);
        prop_assert!(warned > rival - 2200, "ended sooner than it had to");
    }
}

#[test]
fn an_attempt_that_times_out_before_it_starts_says_so() {
    let mut worker = Worker::running(Grant {
        timeout: Some(Span(300)),
        ..grant(1, LEASE)
    });
    worker.until(300);
    worker.session.finished(ticket(1), None);
    let (_, outcome) = worker.update().unwrap().reports.remove(0);
    assert_eq!(outcome.verdict, Verdict::Failed(Reason::Timeout));
    assert_eq!(outcome.elapsed, Span(300));
    assert!(outcome.tail.contains("nothing was sent"));
}

#[test]
fn large_results_are_spread_over_updates_and_none_is_dropped() {
    let mut worker = Worker::new(16);
    let claimed = worker.claim(1..=10);
    worker.answer(grants(&claimed));
    assert_eq!(worker.started().len(), 10);
    for number in 1..=10 {
        let outcome = Outcome {
            verdict: Verdict::Succeeded,
            code: None,
            elapsed: Span::ZERO,
            tail: "".into(),
            output_bytes: 0,
            result: Some("1".repeat(limits::RESULT_BYTES).into()),
            retry_after: None,
        };
        worker.session.finished(ticket(number), Some(outcome));
    }
    let mut sizes = Vec::new();
    for step in 1..=3 {
        worker.now = Time(step * 100);
        sizes.push(worker.update().expect("reports are due").reports.len());
        worker.answer(vec![]);
    }
    assert_eq!(sizes, [4, 4, 2]);
}
