//! Makes the state that days of firing would leave, by giving the engine the commands that a leader
//! and three workers would commit. Real nodes would take an hour and a half over a hundred million runs.

use std::sync::Arc;

use quorate_engine::{
    Apply, Command, CommandKind, Condition, CursorPosition, Decision, LOOKAHEAD, Put, Reply,
    Request, State,
};
use quorate_model::{
    Action, Code, Http, Key, Outcome, Profile, RunId, Span, Spec, Ticket, Time, Trigger, Verdict,
    WorkerId, stable_hash,
};
use quorate_protocol::{Caller, Update};

pub const PERIOD: Span = Span::seconds(60);
const WORKERS: [&str; 3] = ["n1", "n2", "n3"];
/// About how many claims or results a busy worker sends at once.
const BATCH: usize = 250;

struct Past {
    state: State,
    now: Time,
    sequence: u64,
}

pub fn job_name(number: usize) -> String {
    format!("old{number}")
}

/// HTTP jobs that have each succeeded at `turns` due times from `first` on, and are now paused.
pub fn state(jobs: usize, first: Time, turns: u64) -> State {
    let mut past = Past {
        state: State::default(),
        now: first - PERIOD,
        sequence: 0,
    };
    for name in WORKERS {
        let profile = Arc::new(Profile {
            node: true,
            slots: Profile::DEFAULT_SLOTS,
            ..Profile::default()
        });
        past.apply(CommandKind::Join {
            caller: caller(name),
            profile,
            draining: false,
        });
    }
    past.put_jobs(jobs, false);
    let plan = |(_, id)| {
        let job = past.state.job(id).unwrap();
        let (revision, from) = (job.definition().revision(), job.cursor().position());
        Decision::Advance {
            job: id,
            revision,
            from,
            to: CursorPosition::Next(first),
            missed: None,
        }
    };
    let decisions = past.state.due().map(plan).collect();
    past.apply(CommandKind::Plan(decisions));
    for turn in 0..turns {
        past.fire(first + Span(turn * PERIOD.0));
    }
    past.put_jobs(jobs, true);
    past.state
}

fn caller(name: &str) -> Caller {
    Caller {
        worker: name.into(),
        incarnation: 1,
    }
}

impl Past {
    fn apply(&mut self, kind: CommandKind) -> Reply {
        self.state
            .apply(Command {
                now: self.now,
                kind,
            })
            .0
    }

    fn put_jobs(&mut self, jobs: usize, paused: bool) {
        let put = |number| {
            let action = Action::Http(Http {
                url: "http://127.0.0.1:9/".into(),
                method: "POST".into(),
                headers: Default::default(),
                body: None,
                result: false,
                options: None,
            });
            let mut spec = Spec::new(Key::new("default", &job_name(number)), "UTC".into(), action);
            spec.timing.trigger = Trigger::Every(PERIOD);
            Put {
                spec: spec.into(),
                paused: Some(paused),
                condition: Condition::Any,
            }
        };
        let request = Request::Apply(Apply {
            jobs: (0..jobs).map(put).collect(),
            ..Apply::default()
        });
        let reply = self.apply(CommandKind::Request {
            by: "admin".into(),
            request,
        });
        assert!(matches!(reply, Reply::Request(Ok(_))), "{reply:?}");
    }

    /// Times differ from run to run, as real ones do, since the archive is compressed.
    fn fire(&mut self, due: Time) {
        let jobs = Vec::from_iter(self.state.due().map(|(_, id)| id));
        let mut clock = due;
        for (batch, jobs) in jobs.chunks(BATCH).enumerate() {
            let worker = batch % WORKERS.len();
            let (mut firings, mut claims) = (Vec::new(), Vec::new());
            for job in jobs.iter().map(|id| self.state.job(*id).unwrap()) {
                firings.push(Decision::Fire {
                    job: job.id(),
                    revision: job.definition().revision(),
                    due,
                    next: CursorPosition::Next(due + PERIOD),
                    start_delay: Span::ZERO,
                    workers: vec![Some(WorkerId(worker as u32 + 1))].into(),
                });
                let run = RunId {
                    job: job.id(),
                    number: job.live_runs().last_number() + 1,
                };
                claims.push(Ticket {
                    run,
                    shard: 0,
                    attempt: 1,
                });
            }
            let noise = |job: u64, most: u64| {
                Span(stable_hash(&[&due.0.to_le_bytes(), &job.to_le_bytes()]) % most)
            };
            self.now = due - LOOKAHEAD + noise(batch as u64, 100);
            self.apply(CommandKind::Plan(firings));
            clock = clock + noise(batch as u64, 20);
            self.now = clock;
            self.update(worker, Vec::new(), claims.clone());
            let outcome = |ticket: Ticket| Outcome {
                verdict: Verdict::Succeeded,
                code: Some(Code::Http(204)),
                elapsed: noise(ticket.run.job.0, 500),
                tail: "".into(),
                output_bytes: 0,
                result: None,
                retry_after: None,
            };
            self.now = clock + Span(500);
            let reports = claims
                .into_iter()
                .map(|ticket| (ticket, outcome(ticket)))
                .collect();
            self.update(worker, reports, Vec::new());
        }
    }

    fn update(&mut self, worker: usize, reports: Vec<(Ticket, Outcome)>, claims: Vec<Ticket>) {
        self.sequence += 1;
        let (caller, sequence, asked) = (caller(WORKERS[worker]), self.sequence, claims.len());
        let update = Update {
            caller,
            sequence,
            reports,
            disowned: Vec::new(),
            claims,
            leaving: false,
        };
        let reply = self.apply(CommandKind::Update(update));
        assert!(
            matches!(&reply, Reply::Worker(Ok(grants)) if grants.len() == asked),
            "{reply:?}"
        );
    }
}
