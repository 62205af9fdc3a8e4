//! The helpers that scenarios are written with.

use std::borrow::Cow;

use quorate_api::document::{Defaults, JobFile};
use quorate_engine::{
    AlertMessage, Answer, Apply, Change, CommandKind, Condition, CursorPosition, Decision,
    DeliveryReport, Job, JobRequest, Put, Refusal, Reply, Request, TimerView,
};
use quorate_model::{Key, Profile, Run, RunId, Span, Ticket, Time, Timer, Verdict};
use quorate_protocol::{Caller, Grant, Update};

use crate::world::{Execution, World};

/// A Monday.
pub const DAY: &str = "2027-03-01";

/// `09:00:00` on [`DAY`] in UTC, or a whole RFC 3339 time.
pub fn at(text: &str) -> Time {
    text.parse()
        .or_else(|_| format!("{DAY}T{text}Z").parse())
        .unwrap()
}

pub fn span(text: &str) -> Span {
    text.parse().unwrap()
}

pub fn node() -> Profile {
    Profile {
        node: true,
        shell: true,
        slots: Profile::DEFAULT_SLOTS,
        ..Profile::default()
    }
}

pub fn key(name: &str) -> Key {
    Key::new("default", name)
}

/// Reads a job file.
pub fn file(text: &str) -> Apply {
    let file = JobFile::parse(text, "jobs.toml").unwrap_or_else(|error| panic!("{error}"));
    let defaults = Defaults {
        namespace: "default".into(),
        timezone: "UTC".into(),
    };
    let jobs = file
        .jobs
        .into_iter()
        .map(|job| job.into_spec(&defaults).unwrap());
    let calendars = file
        .calendars
        .into_iter()
        .map(|calendar| calendar.into_calendar("default").unwrap());
    Apply {
        jobs: jobs
            .map(|(spec, paused)| Put {
                spec: spec.into(),
                paused,
                condition: Condition::Any,
            })
            .collect(),
        calendars: calendars
            .map(|(key, calendar)| (key, calendar.into()))
            .collect(),
        namespaces: (file.namespaces.into_iter())
            .map(|namespace| namespace.into_settings().unwrap())
            .collect(),
        pools: (file.pools.into_iter())
            .map(|pool| pool.into_pool().unwrap())
            .collect(),
        set: Some("jobs.toml".into()),
        ..Apply::default()
    }
}

/// A `[[job]]` table with a shell action. `fields` are separated by `; `.
pub fn table(name: &str, fields: &str) -> String {
    format!(
        "[[job]]\nname = '{name}'\nshell = 'work'\n{}\n",
        fields.replace("; ", "\n")
    )
}

pub fn timer(key: &str, time: Time) -> Timer {
    Timer::new(key, "", time, None, 0)
}

impl World {
    /// Workers `a`, `b` and `c`, oldest first, all up by `time`.
    pub fn at(time: &str) -> World {
        let mut world = World::empty(at(time) - span("3s"));
        for name in ["a", "b", "c"] {
            world.start(name);
            world.wait("1s");
        }
        world
    }

    pub fn start(&mut self, name: &str) {
        self.start_with(name, node());
    }

    pub fn wait(&mut self, length: &str) {
        self.run_for(span(length));
    }

    pub fn until(&mut self, time: &str) {
        self.run_until(at(time));
    }

    /// Everything stops, and starts again from a snapshot at that time.
    pub fn outage_until(&mut self, time: Time) {
        let names: Vec<_> = self.hosts.keys().cloned().collect();
        names.iter().for_each(|name| self.kill(name));
        self.depose(0);
        self.run_until(time);
        self.reload();
        self.elect();
        names.iter().for_each(|name| self.start(name));
    }

    /// Lets a long time pass with nothing but upkeep, as it would on a cluster with nothing due.
    pub fn age(&mut self, length: Span) {
        let (names, end) = (
            Vec::from_iter(self.hosts.keys().cloned()),
            self.time + length,
        );
        names.iter().for_each(|name| self.kill(name));
        self.depose(0);
        while self.time < end {
            self.run_until(end.min(self.time + span("30m")));
            self.inject(CommandKind::Plan(Vec::new()));
            while self.state.needs_upkeep() {
                self.inject(CommandKind::Plan(vec![Decision::Upkeep]));
            }
        }
        self.reload();
        self.elect();
        names.iter().for_each(|name| self.start(name));
        self.wait("3s");
    }

    pub fn attempts_take(&mut self, length: &str) {
        let length = span(length);
        self.behaviour = Box::new(move |_| (length, Verdict::Succeeded));
    }

    pub fn request(&mut self, request: Request) -> Result<Answer, Refusal> {
        let number = self.submit("ops", request).expect("a leader");
        self.run_while(self.time + span("5s"), |world| {
            world.answer(number).is_none()
        });
        self.answer(number).flatten().expect("an answer")
    }

    pub fn apply_file(&mut self, text: &str) -> Result<Answer, Refusal> {
        self.request(Request::Apply(file(text)))
    }

    pub fn put(&mut self, name: &str, fields: &str) {
        self.apply_file(&table(name, fields)).unwrap();
    }

    pub fn try_job_request(&mut self, name: &str, request: JobRequest) -> Result<Answer, Refusal> {
        self.request(Request::Job {
            job: key(name),
            request,
        })
    }

    pub fn job_request(&mut self, name: &str, request: JobRequest) -> Answer {
        self.try_job_request(name, request).unwrap()
    }

    pub fn trigger(&mut self, name: &str) -> RunId {
        let idempotency_key = self.number().to_string().into();
        match self.job_request(
            name,
            JobRequest::Trigger {
                payload: None,
                idempotency_key,
            },
        ) {
            Answer::Run { id, .. } => id,
            other => panic!("{other:?}"),
        }
    }

    /// Takes the next message that is due, as a node would.
    pub fn take_alert(&mut self) -> Option<(AlertMessage, DeliveryReport)> {
        let (_, destination) = self.state.alerts_due().next()?.clone();
        let sender = self.number();
        let take = Request::TakeAlert {
            destination: destination.clone(),
            sender,
        };
        let Ok(Answer::AlertMessage(Some(message))) = self.request(take) else {
            return None;
        };
        let report = DeliveryReport {
            destination,
            message: message.id.clone(),
            sender,
            failure: None,
        };
        Some((message, report))
    }

    pub fn deliver_alert(&mut self, error: Option<&str>) -> Option<AlertMessage> {
        let (message, report) = self.take_alert()?;
        let failure = error.map(quorate_engine::DeliveryFailure::unavailable);
        self.request(Request::AlertSent(DeliveryReport { failure, ..report }))
            .unwrap();
        Some(message)
    }

    /// Applies the firing of a job's next due time, for worker `a`, with no leader involved.
    pub fn inject_firing(&mut self, name: &str, due: &str, next: &str) {
        let job = self.job(name);
        self.inject(CommandKind::Plan(vec![Decision::Fire {
            job: job.id(),
            revision: job.definition().revision(),
            due: at(due),
            next: CursorPosition::Next(at(next)),
            start_delay: Span::ZERO,
            workers: vec![self.state.worker_named("a").map(|worker| worker.id)].into(),
        }]));
    }

    /// Claims the first attempt of one of the job's runs for worker `a`.
    pub fn inject_claim(&mut self, name: &str, number: u64) -> Option<Grant> {
        let job = self.job(name).id();
        let update = Update {
            claims: vec![Ticket {
                run: RunId { job, number },
                shard: 0,
                attempt: 1,
            }],
            ..self.next_update("a")
        };
        match self.inject(CommandKind::Update(update)) {
            Reply::Worker(Ok(mut grants)) => grants.pop(),
            other => panic!("{other:?}"),
        }
    }

    /// An update that says nothing, and that would be this worker's next.
    pub fn next_update(&self, worker: &str) -> Update {
        let worker = self.state.worker_named(worker).expect("the worker");
        Update {
            caller: Caller {
                worker: worker.name.clone(),
                incarnation: worker.incarnation,
            },
            sequence: worker.sequence + 1,
            reports: Vec::new(),
            disowned: Vec::new(),
            claims: Vec::new(),
            leaving: false,
        }
    }

    pub fn inject_request(&mut self, request: Request) {
        let by = "ops".into();
        let reply = self.inject(CommandKind::Request { by, request });
        assert!(matches!(reply, Reply::Request(Ok(_))), "{reply:?}");
    }

    pub fn job(&self, name: &str) -> &Job {
        self.state.job_named(&key(name)).expect("the job")
    }

    pub fn run(&self, id: RunId) -> Run {
        self.state.run(id).expect("the run").1.into_owned()
    }

    /// Newest first.
    pub fn runs(&self, name: &str) -> impl Iterator<Item = Run> {
        (self.state.runs(self.job(name)).all()).map(Cow::into_owned)
    }

    pub fn timer(&self, name: &str, key: &str) -> Option<TimerView> {
        (self.job(name).timers()).get(self.state.store(), key, self.now().wall)
    }

    /// Oldest first.
    pub fn changes(&self, name: &str) -> Vec<Change> {
        let changes = (self.job(name).history().changes()).before(self.state.store(), None);
        Vec::from_iter(changes)
            .into_iter()
            .rev()
            .map(|(_, change)| change)
            .collect()
    }

    pub fn last_run(&self, name: &str) -> RunId {
        let job = self.job(name);
        job.run_id(
            &self
                .runs(name)
                .find(|run| run.opens <= self.time)
                .expect("a run"),
        )
    }

    /// The job's runs that are due, oldest first, such as `09:00:00..09:05:00 x6 Skipped(Missed)`.
    pub fn history(&self, name: &str) -> Vec<String> {
        let mut runs: Vec<Run> = self
            .runs(name)
            .filter(|run| run.opens <= self.now().wall)
            .collect();
        runs.sort_by_key(|run| (run.due, run.number));
        let line = |run: &Run| {
            let skipped_range = run
                .skipped_range
                .as_ref()
                .filter(|skipped_range| skipped_range.count != Some(1))
                .map(|skipped_range| {
                    format!(
                        "..{} x{}",
                        clock(skipped_range.through),
                        skipped_range
                            .count
                            .map_or("?".into(), |count| count.to_string())
                    )
                });
            let state = run
                .verdict()
                .map_or(format!("{:?}", run.state()), |verdict| {
                    format!("{verdict:?}")
                });
            format!(
                "{}{} {state}",
                clock(run.due),
                skipped_range.unwrap_or_default()
            )
        };
        runs.iter().map(line).collect()
    }

    pub fn executions_of(&self, name: &str) -> Vec<&Execution> {
        self.executions
            .iter()
            .filter(|execution| &*execution.grant.job.name == name)
            .collect()
    }

    /// The due times of the job's attempts, in the order in which they started.
    pub fn started(&self, name: &str) -> Vec<String> {
        self.executions_of(name)
            .iter()
            .map(|execution| clock(execution.grant.due))
            .collect()
    }

    /// The workers that ran each shard of one due time, such as `a b c+a`.
    pub fn workers_at(&self, name: &str, due: &str) -> String {
        let mut shards = std::collections::BTreeMap::<u32, Vec<&str>>::new();
        for execution in self
            .executions_of(name)
            .into_iter()
            .filter(|execution| execution.grant.due == at(due))
        {
            shards
                .entry(execution.grant.ticket.shard)
                .or_default()
                .push(&execution.worker);
        }
        shards
            .values()
            .map(|workers| workers.join("+"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Fails if an attempt of the job started early, or while another of its shard was running.
    pub fn assert_no_rivals(&self, name: &str) {
        let mut last = std::collections::BTreeMap::<u32, &Execution>::new();
        for execution in self.executions_of(name) {
            assert!(
                execution.started >= execution.grant.due,
                "early: {execution:?}"
            );
            if let Some(before) = last.insert(execution.grant.ticket.shard, execution) {
                assert!(
                    before.ended.is_some_and(|ended| ended <= execution.started),
                    "rivals: {before:?} {execution:?}"
                );
                assert!(before.grant.fence < execution.grant.fence);
            }
        }
    }
}

/// To the second, and without the date if that is [`DAY`].
pub fn clock(time: Time) -> String {
    let text = Time(time.0 - time.0.rem_euclid(1000)).to_string();
    text.trim_start_matches(DAY)
        .trim_start_matches('T')
        .trim_end_matches('Z')
        .to_owned()
}
