//! The whole worker, against a leader that grants every claim and loses some of its answers.

use std::collections::BTreeMap;

use quorate_protocol::{Offer, Poll, Update, Work, WorkerRejection};
use quorate_worker::driver::{self, Link, Options};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::server::{Server, reply};
use super::*;

#[derive(Clone, Default)]
struct Leader(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    grants: BTreeMap<Ticket, Grant>,
    work: Work,
    verdicts: BTreeMap<Ticket, Verdict>,
    cut_off: bool,
    draining: bool,
    left: bool,
}

impl Link for Leader {
    async fn poll(&self, poll: Poll) -> Result<Result<Work, WorkerRejection>, Unanswered> {
        tokio::time::sleep(Duration::from_millis(5)).await;
        let mut books = self.0.lock();
        if books.cut_off {
            return Err(Unanswered("cut off".into()));
        }
        books.draining |= poll.draining;
        Ok(Ok(std::mem::take(&mut books.work)))
    }

    async fn update(
        &self,
        update: Update,
    ) -> Result<Result<Vec<Grant>, WorkerRejection>, Unanswered> {
        let mut books = self.0.lock();
        let verdicts = update.reports.iter();
        let verdicts = verdicts.map(|(ticket, outcome)| (*ticket, outcome.verdict));
        books.verdicts.extend(verdicts);
        books.left |= update.leaving;
        if books.cut_off || update.sequence.is_multiple_of(3) {
            return Err(Unanswered("the answer was lost".into()));
        }
        let claims = update.claims.iter();
        Ok(Ok(claims
            .map(|claim| books.grants[claim].clone())
            .collect()))
    }

    async fn inputs(&self, run: RunId) -> InputsAnswer {
        Ok(Err(format!("run {run} has no parents")))
    }
}

impl Leader {
    fn offer(&self, grant: Grant) {
        let (mut books, ticket, timer) = (self.0.lock(), grant.ticket, false);
        books.work.offers.push(Offer { ticket, timer });
        books.grants.insert(ticket, grant);
    }

    async fn verdicts(&self, count: usize) -> Vec<Verdict> {
        let reported = until("all are reported", async || {
            let verdicts = &self.0.lock().verdicts;
            (verdicts.len() == count).then(|| verdicts.values().copied().collect())
        });
        reported.await
    }
}

type Running = JoinHandle<anyhow::Result<Vec<Update>>>;

fn start() -> (Leader, TempDir, CancellationToken, Running) {
    use_watchdog(env!("CARGO_BIN_EXE_quorate"));
    let (leader, stop) = (Leader::default(), CancellationToken::new());
    let dir = tempfile::tempdir().unwrap();
    let options = Options {
        name: "w1".into(),
        profile: Profile {
            node: true,
            shell: true,
            slots: Profile::DEFAULT_SLOTS,
            ..Profile::default()
        },
        drain: Some(Span(200)),
        outputs: OutputStore::open(dir.path().join("output")).unwrap(),
        secrets: Secrets::new(dir.path().join("secrets")),
        callback_urls: None,
    };
    let running = tokio::spawn(driver::run(Arc::new(leader.clone()), options, stop.clone()));
    (leader, dir, stop, running)
}

#[tokio::test]
async fn each_attempt_runs_once_though_answers_are_lost() {
    let server = Server::plain(|_| reply(204, "", "")).await;
    let (leader, dir, ..) = start();
    for number in 1..=500 {
        let action = match number % 10 {
            0 => shell_in(dir.path(), "echo >> ran"),
            _ => post(server.url("/")),
        };
        leader.offer(grant(number, action));
    }
    assert_eq!(leader.verdicts(500).await, [Verdict::Succeeded; 500]);
    assert_eq!(server.take().len(), 450);
    assert_eq!(std::fs::read(dir.path().join("ran")).unwrap().len(), 50);
}

#[tokio::test]
async fn a_stop_a_timeout_and_a_drain_each_end_a_command_with_their_reason() {
    let (leader, dir, stop, running) = start();
    leader.offer(grant(1, shell("sleep 100")));
    leader.offer(grant(2, shell_in(dir.path(), "echo $$ > ids; sleep 100")));
    leader.offer(Grant {
        timeout: Some(Span(50)),
        ..grant(3, shell("sleep 100"))
    });
    let ids = ids(dir.path()).await;
    leader.0.lock().work.stops.push(ticket(1));
    leader.verdicts(2).await;
    stop.cancel();
    running.await.unwrap().unwrap();
    let expected = [
        Verdict::Cancelled(Reason::ByHand),
        Verdict::Lost(Reason::WorkerStopped),
        Verdict::Failed(Reason::Timeout),
    ];
    assert_eq!(leader.verdicts(3).await, expected);
    all_die(&ids).await;
    let books = leader.0.lock();
    assert!(books.draining && books.left);
}

#[tokio::test]
async fn a_cut_off_worker_ends_its_command_and_can_still_stop() {
    let (leader, dir, stop, running) = start();
    leader.offer(Grant {
        hold: Hold {
            after_renewal: Span::seconds(2),
            after_claim: Span::ZERO,
            limit: None,
        },
        ..grant(1, shell_in(dir.path(), "echo $$ > ids; sleep 100"))
    });
    let ids = ids(dir.path()).await;
    leader.0.lock().cut_off = true;
    all_die(&ids).await;
    assert_eq!(leader.verdicts(1).await, [LOST]);
    stop.cancel();
    running.await.unwrap().unwrap();
}
