//! The worker's side of the protocol, on a manual clock.

mod claims;
mod endings;

use std::sync::Arc;

use quorate_model::*;
use quorate_protocol::session::{Command, WorkerSession};
use quorate_protocol::{Caller, Grant, Offer, Update, Work};

const LEASE: Hold = Hold {
    after_renewal: Span::seconds(10),
    after_claim: Span::ZERO,
    limit: None,
};
const DRAIN: Span = Span::seconds(30);

struct Worker {
    session: WorkerSession,
    now: Time,
}

impl Worker {
    fn new(slots: u32) -> Worker {
        let caller = Caller {
            worker: "w1".into(),
            incarnation: 7,
        };
        let profile = Profile {
            slots,
            ..Profile::default()
        };
        Worker {
            session: WorkerSession::new(caller, Arc::new(profile), DRAIN),
            now: Time(0),
        }
    }

    /// One that has been running ticket 1 since time zero.
    fn running(grant: Grant) -> Worker {
        let mut worker = Worker::new(8);
        worker.claim([1]);
        worker.answer(vec![grant]);
        assert_eq!(worker.started(), tickets([1]));
        worker
    }

    /// A poll that is answered at once.
    fn hear(&mut self, offers: Vec<Offer>, stops: Vec<Ticket>) {
        self.session.poll(self.now).expect("a poll is due");
        let work = Work {
            offers,
            stops,
            clock: None,
        };
        self.session.polled(Some(Ok(work)), self.now);
    }

    fn offer(&mut self, timer: bool, numbers: impl IntoIterator<Item = u64>) {
        let offer = |ticket| Offer { ticket, timer };
        self.hear(tickets(numbers).into_iter().map(offer).collect(), vec![]);
    }

    fn claim(&mut self, numbers: impl IntoIterator<Item = u64>) -> Update {
        self.offer(false, numbers);
        self.update().expect("an update is due")
    }

    fn update(&mut self) -> Option<Update> {
        self.session.update(self.now)
    }

    fn answer(&mut self, grants: Vec<Grant>) {
        self.session.updated(Some(Ok(grants)), self.now);
    }

    fn finish(&mut self, number: u64, verdict: Verdict) {
        let outcome = Outcome {
            verdict,
            code: None,
            elapsed: Span::ZERO,
            tail: "".into(),
            output_bytes: 0,
            result: None,
            retry_after: None,
        };
        self.session.finished(ticket(number), Some(outcome));
    }

    /// The verdict that is sent for ticket 1, when the attempt comes back with this one.
    fn reported(&mut self, verdict: Verdict) -> Verdict {
        self.finish(1, verdict);
        self.update().expect("a report is due").reports[0].1.verdict
    }

    fn started(&mut self) -> Vec<Ticket> {
        let started = |command| match command {
            Command::Start(grant, _) => Some(grant.ticket),
            _ => None,
        };
        self.session.commands().filter_map(started).collect()
    }

    /// Lets time pass, waking only at deadlines. Gives each order to end: its time, and the kill's.
    fn until(&mut self, millis: i64) -> Vec<(i64, i64)> {
        let mut ends = Vec::new();
        loop {
            self.session.tick(self.now);
            for command in self.session.commands() {
                if let Command::End { by, .. } = command {
                    ends.push((self.now.0, by.0));
                }
            }
            if self.now == Time(millis) {
                return ends;
            }
            let deadline = self.session.deadline().unwrap_or(Time::MAX);
            assert!(deadline > self.now, "a deadline was left behind");
            self.now = deadline.min(Time(millis));
        }
    }
}

fn ticket(number: u64) -> Ticket {
    let job = JobId(1);
    Ticket {
        run: RunId { job, number },
        shard: 0,
        attempt: 1,
    }
}

fn tickets(numbers: impl IntoIterator<Item = u64>) -> Vec<Ticket> {
    numbers.into_iter().map(ticket).collect()
}

fn grant(number: u64, hold: Hold) -> Grant {
    Grant {
        ticket: ticket(number),
        fence: Fence(number),
        hold,
        job: Key::new("default", "settle"),
        action: Arc::new(Action::Handler(Handler {
            group: "app".into(),
            name: "settle".into(),
            param: None,
            xxl: None,
            stopped: false,
        })),
        timeout: None,
        due: Time(0),
        timezone: "UTC".into(),
        inputs: None,
        opens: None,
        has_children: false,
        prompt: false,
        shards: 1,
        param: None,
        timer: None,
        payload: None,
        manual: false,
    }
}

fn grants(update: &Update) -> Vec<Grant> {
    let grant = |ticket: &Ticket| grant(ticket.run.number, LEASE);
    update.claims.iter().map(grant).collect()
}
