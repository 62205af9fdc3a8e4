//! Every answer, reached by applying commands to a state on a manual clock.

use std::sync::Arc;

use WhyCode::*;
use quorate_api::document::{CalendarDoc, Defaults, JobDoc};
use quorate_api::wire::WhyCode;
use quorate_engine::{
    Apply, Command, CommandKind, Condition, CursorPosition, Decision, Job, JobRequest, Put, Reply,
    Request, State,
};
use quorate_model::{
    Code, Key, Outcome, Profile, Reason, Span, Spec, Ticket, Time, Timer, Verdict,
};
use quorate_planner::explain::*;
use quorate_protocol::{Caller, Update};
use quorate_schedule::Schedule;
use serde_json::{Value, json};

/// A cluster in January 2027, whose 4th is a Monday. Its jobs are in Shanghai.
struct World {
    state: State,
    now: Time,
    sequence: u64,
}

/// From a day and a time such as `05 02:00`.
fn time(text: &str) -> Time {
    format!("2027-01-{text}+08:00").parse().unwrap()
}

fn key(name: &str) -> Key {
    Key::new("default", name)
}

fn spec(name: &str, fields: Value) -> Spec {
    let mut doc: JobDoc = serde_json::from_value(fields).unwrap();
    (doc.name, doc.timezone) = (Some(name.into()), Some("Asia/Shanghai".into()));
    doc.shell = doc.handler.is_none().then(|| "true".into());
    doc.into_spec(&Defaults::default()).unwrap().0
}

fn caller() -> Caller {
    Caller {
        worker: "w1".into(),
        incarnation: 1,
    }
}

impl World {
    /// With one worker, and job `settle` due daily at 02:00 unless `fields` say otherwise.
    fn new(mut fields: Value) -> World {
        let mut world = World {
            state: State::default(),
            now: time("04 12:00"),
            sequence: 0,
        };
        world.apply(CommandKind::Begin {
            leader: "n1".into(),
        });
        let profile = Arc::new(Profile {
            shell: true,
            slots: 10,
            ..Profile::default()
        });
        world.apply(CommandKind::Join {
            caller: caller(),
            profile,
            draining: false,
        });
        world.calendar(json!({"weekdays": "mon-fri", "remove": ["2027-01-06"]}));
        fields
            .as_object_mut()
            .unwrap()
            .entry("cron")
            .or_insert(json!("0 2 * * *"));
        world.put("settle", fields);
        world
    }

    fn at(&mut self, text: &str) -> &mut World {
        self.now = time(text);
        self
    }

    fn apply(&mut self, kind: CommandKind) -> &mut World {
        let (reply, _) = self.state.apply(Command {
            now: self.now,
            kind,
        });
        assert!(
            !matches!(reply, Reply::Request(Err(_)) | Reply::Worker(Err(_))),
            "{reply:?}"
        );
        self
    }

    fn request(&mut self, request: Request) -> &mut World {
        self.apply(CommandKind::Request {
            by: "ada".into(),
            request,
        })
    }

    fn job_request(&mut self, job_request: JobRequest) -> &mut World {
        self.request(Request::Job {
            job: key("settle"),
            request: job_request,
        })
    }

    fn put(&mut self, name: &str, fields: Value) -> &mut World {
        let put = Put {
            spec: Arc::new(spec(name, fields)),
            paused: None,
            condition: Condition::Any,
        };
        self.request(Request::Apply(Apply {
            jobs: vec![put],
            ..Apply::default()
        }))
    }

    fn calendar(&mut self, fields: Value) -> &mut World {
        let doc = CalendarDoc {
            name: Some("work".into()),
            ..serde_json::from_value(fields).unwrap()
        };
        let (key, calendar) = doc.into_calendar("default").unwrap();
        self.request(Request::Apply(Apply {
            calendars: vec![(key, Arc::new(calendar))],
            ..Apply::default()
        }))
    }

    fn job(&self, name: &str) -> &Job {
        self.state.job_named(&key(name)).unwrap()
    }

    fn after(&self, time: Time) -> CursorPosition {
        let spec = &self.job("settle").spec();
        let schedule = Schedule::new(&spec.timing, self.state.calendar_of(spec)).unwrap();
        schedule
            .next(time)
            .map_or(CursorPosition::Idle, CursorPosition::Next)
    }

    fn advance(&mut self, to: CursorPosition, missed: Option<(Time, u64)>) -> &mut World {
        let job = self.job("settle");
        let decision = Decision::Advance {
            job: job.id(),
            revision: job.definition().revision(),
            from: job.cursor().position(),
            to,
            missed,
        };
        self.apply(CommandKind::Plan(vec![decision]))
    }

    /// Gives the job's next due time.
    fn plan(&mut self) -> Time {
        match self.job("settle").cursor().position() {
            CursorPosition::Next(due) => due,
            CursorPosition::PlanFrom(time) => self.advance(self.after(time), None).plan(),
            cursor => panic!("{cursor:?}"),
        }
    }

    /// Goes to the next due time, and fires it.
    fn fire(&mut self) -> &mut World {
        let due = self.plan();
        self.now = self.now.max(due);
        let job = self.job("settle");
        let worker = self
            .state
            .workers()
            .find(|worker| worker.serves(job.spec()))
            .map(|worker| worker.id);
        let (workers, next) = ([worker].into_iter().collect(), self.after(due));
        self.apply(CommandKind::Plan(vec![Decision::Fire {
            job: job.id(),
            revision: job.definition().revision(),
            due,
            next,
            start_delay: Span::ZERO,
            workers,
        }]))
    }

    fn wake(&mut self) -> &mut World {
        self.apply(CommandKind::Plan(vec![Decision::Wake(
            self.job("settle").id(),
        )]))
    }

    fn ticket(&self) -> Ticket {
        let job = self.job("settle");
        Ticket {
            run: job.run_id(job.live_runs().iter().next().unwrap()),
            shard: 0,
            attempt: 1,
        }
    }

    fn update(&mut self, claims: Vec<Ticket>, reports: Vec<(Ticket, Outcome)>) -> &mut World {
        self.sequence += 1;
        let (caller, sequence) = (caller(), self.sequence);
        self.apply(CommandKind::Update(Update {
            caller,
            sequence,
            reports,
            disowned: Vec::new(),
            claims,
            leaving: false,
        }))
    }

    fn start(&mut self) -> &mut World {
        let (ticket, worker) = (
            self.ticket(),
            self.state.worker_named("w1").map(|worker| worker.id),
        );
        self.apply(CommandKind::Plan(vec![Decision::Assign { ticket, worker }]))
            .update(vec![ticket], Vec::new())
    }

    fn exit(&mut self, status: i32) -> &mut World {
        let verdict = if status == 0 {
            Verdict::Succeeded
        } else {
            Verdict::Failed(Reason::Exit)
        };
        let outcome = Outcome {
            verdict,
            code: Some(Code::Exit(status)),
            elapsed: Span::seconds(5),
            tail: "".into(),
            output_bytes: 0,
            result: None,
            retry_after: None,
        };
        self.now = self.now + outcome.elapsed;
        self.update(Vec::new(), vec![(self.ticket(), outcome)])
    }

    fn lose_worker(&mut self) -> &mut World {
        let (worker, silence) = (self.state.worker_named("w1").unwrap(), Span::seconds(10));
        let decision = Decision::Silent {
            worker: worker.id,
            contacts: worker.contacts,
            silence,
        };
        self.now = self.now + silence;
        self.apply(CommandKind::Plan(vec![decision]))
    }

    fn ask(&self, job: &str, at: &str, quorum: bool) -> Finding {
        explain(Question {
            state: &self.state,
            job: self.job(job),
            at: time(at),
            now: self.now,
            quorum,
        })
    }

    #[track_caller]
    fn says_of(&self, job: &str, at: &str, code: WhyCode, words: &str) -> Finding {
        let finding = self.ask(job, at, true);
        assert!(
            finding.code == code && finding.answer.contains(words),
            "{:?}: {}",
            finding.code,
            finding.answer
        );
        finding
    }

    #[track_caller]
    fn says(&self, at: &str, code: WhyCode, words: &str) -> Finding {
        self.says_of("settle", at, code, words)
    }
}

#[test]
fn a_due_time_from_before_it_is_due_to_its_end() {
    let mut world = World::new(json!({}));
    world.says(
        "04 02:00",
        NotCreated,
        "created at 2027-01-04 12:00:00+08:00",
    );
    world.says("05 02:00", NotDueYet, "in 14h");
    world
        .at("05 02:00")
        .says("05 02:00", Pending, "about to fire");
    world.fire().says("05 02:00", Pending, "committed");
    world
        .at("05 02:00:03")
        .start()
        .says("05 02:00", Running, "3s late");
    let finding = world.exit(0).says(
        "05 02:00",
        Ran,
        "succeeded: run 1-1 started at 2027-01-05 02:00:03+08:00",
    );
    assert_eq!(
        (finding.planned, finding.revision),
        (Some(time("05 02:00")), Some(1))
    );
    world
        .fire()
        .start()
        .exit(3)
        .says("06 02:00", Ran, "Shard 0 exited with status 3 on worker w1");
}

#[test]
fn a_time_that_is_not_due_names_the_nearest_that_are() {
    let mut world = World::new(
        json!({"start": time("05 00:00").to_string(), "end": time("09 00:00").to_string()}),
    );
    let finding = world
        .at("10 00:00")
        .says("06 10:00", NotScheduled, "in Asia/Shanghai");
    assert_eq!(
        (finding.previous, finding.next),
        (Some(time("06 02:00")), Some(time("07 02:00")))
    );
    world.says("04 22:00", OutOfBounds, "before the job's start");
    world.says("09 02:00", OutOfBounds, "after the job's end");
    world
        .put("by-hand", json!({}))
        .says_of("by-hand", "11 02:00", NotScheduled, "no schedule");
    world.put("poll", json!({"delay": "5m"})).says_of(
        "poll",
        "11 02:00",
        NotScheduled,
        "5m after its last run",
    );
}

#[test]
fn a_time_is_judged_by_the_definition_that_the_job_had_then() {
    let mut world = World::new(json!({}));
    world
        .fire()
        .start()
        .exit(0)
        .at("05 12:00")
        .put("settle", json!({"cron": "0 3 * * *"}));
    assert_eq!(
        world
            .says("05 03:00", NotScheduled, "before it is 2027-01-05 02:00")
            .revision,
        Some(1)
    );
    assert_eq!(
        world
            .says("06 02:00", NotScheduled, "after it is 2027-01-06 03:00")
            .revision,
        Some(2)
    );
}

#[test]
fn a_holiday_stays_one_after_its_calendar_changes() {
    let mut world = World::new(json!({"calendar": "work"}));
    world.fire().start().exit(0).at("06 12:00");
    assert_eq!(
        world
            .says("06 02:00", Calendar, "2027-01-06 is not a day")
            .next,
        Some(time("07 02:00"))
    );
    world
        .calendar(json!({"weekdays": "mon-fri"}))
        .says("06 02:00", Calendar, "changed since");
}

#[test]
fn a_pause_is_named_while_it_lasts_and_after() {
    let mut world = World::new(json!({}));
    world
        .at("04 18:00")
        .job_request(JobRequest::Pause)
        .at("05 12:00");
    assert_eq!(
        world
            .says("05 02:00", Paused, "by ada at 2027-01-04 18:00")
            .by
            .as_deref(),
        Some("ada")
    );
    world
        .job_request(JobRequest::Resume {
            from: Some(time("07 00:00")),
        })
        .at("06 12:00");
    world.says("05 02:00", Paused, "by ada");
    world.says("06 02:00", Paused, "by ada");
    world.says("07 02:00", NotDueYet, "");
    world
        .fire()
        .at("07 02:00:05")
        .job_request(JobRequest::Pause)
        .says("07 02:00", Paused, "by ada at 2027-01-07 02:00:05");
}

#[test]
fn a_backfilled_time_tells_both_stories() {
    let mut world = World::new(json!({}));
    world
        .job_request(JobRequest::Pause)
        .at("05 12:00")
        .job_request(JobRequest::Backfill {
            times: vec![time("05 02:00")],
            again: false,
        });
    let finding = world
        .start()
        .exit(0)
        .says("05 02:00", Ran, "ada backfilled it");
    assert!(
        finding.answer.contains("At the time: The job was paused"),
        "{}",
        finding.answer
    );
}

#[test]
fn a_timer_answers_for_its_instant_only_if_that_is_no_due_time() {
    let mut world = World::new(json!({"calendar": "work"}));
    let timers = ["06 02:00", "06 03:00"].map(|at| Timer::new(at, "", time(at), None, 0));
    world
        .job_request(JobRequest::PutTimers(timers.into()))
        .at("06 12:00")
        .wake();
    world.says("06 02:00", Calendar, "");
    world.says("06 03:00", Pending, "");
}

#[test]
fn the_run_that_stood_in_the_way_is_named() {
    for (overlap, words) in [
        ("skip", "skipped: run 1-1 was still going"),
        ("queue", "waits its turn: run 1-1"),
    ] {
        let mut world = World::new(json!({"overlap": overlap}));
        let first = world.fire().start().ticket().run;
        assert_eq!(
            world.fire().says("06 02:00", Overlap, words).blocked_by,
            Some(first)
        );
    }
    // The second and third are folded into one skipped range.
    let mut world = World::new(json!({"overlap": "skip"}));
    world
        .fire()
        .start()
        .fire()
        .fire()
        .says("07 02:00", Overlap, "run 1-1");
    world.says("06 12:00", NotScheduled, "");
}

#[test]
fn a_lost_attempt_is_unknown_and_holds_its_shard() {
    let mut world = World::new(json!({}));
    world.fire().start().lose_worker().says(
        "05 02:00",
        OutcomeUnknown,
        "worker w1 claimed shard 0",
    );
    // Back in touch, the worker may still be running it.
    world
        .update(Vec::new(), Vec::new())
        .fire()
        .says("06 02:00", Held, "until its worker reports");
    world
        .put("settle", json!({"cron": "0 2 * * *", "overlap": "skip"}))
        .fire()
        .says("07 02:00", Held, "run 1-1");
}

#[test]
fn no_worker_says_what_is_lacking() {
    let mut world = World::new(json!({"selector": {"disk": "ssd"}, "missed": "skip"}));
    world.fire().says(
        "05 02:00",
        NoWorker,
        "its selector (disk=ssd) matches no worker that runs commands",
    );
    world
        .at("05 02:01")
        .wake()
        .says("05 02:00", NoWorker, "within its grace of 30s");
}

#[test]
fn a_child_names_the_parent_that_it_waits_for() {
    let mut world = World::new(json!({}));
    world
        .put("report", json!({"after": ["settle"]}))
        .fire()
        .start();
    assert_eq!(
        world
            .says_of("report", "05 02:00", ParentPending, "settle")
            .parents,
        ["settle".into()]
    );
    world
        .exit(1)
        .says_of("report", "05 02:00", ParentFailed, "failed (run 1-1)");
    world
        .fire()
        .start()
        .exit(0)
        .says_of("report", "06 02:00", Pending, "committed");
}

#[test]
fn an_outage_is_told_from_when_to_when() {
    let mut world = World::new(json!({"missed": "skip"}));
    world.at("05 01:50").plan();
    let during = world.at("05 02:05").ask("settle", "05 02:00", false);
    assert_eq!(
        (during.code, during.outage),
        (NoQuorum, Some((time("05 01:50"), None)))
    );
    world.at("06 02:10").apply(CommandKind::Begin {
        leader: "n2".into(),
    });
    world.advance(
        CursorPosition::Next(time("07 02:00")),
        Some((time("06 02:00"), 2)),
    );
    for at in ["05 02:00", "06 02:00"] {
        world.says(
            at,
            NoQuorum,
            "from 2027-01-05 01:50:00+08:00 to 2027-01-06 02:10:00+08:00",
        );
    }
    world.at("07 02:00:09").apply(CommandKind::Begin {
        leader: "n3".into(),
    });
    world.fire().start().says(
        "07 02:00",
        Running,
        "9s late, since the cluster had no quorum",
    );
}

#[test]
fn unclaimed_past_its_grace_is_too_late() {
    let mut world = World::new(json!({"missed": "skip"}));
    world
        .fire()
        .at("05 02:01")
        .wake()
        .says("05 02:00", TooLate, "grace of 30s");
}

#[test]
fn cancelling_and_rescheduling_name_who_did_it() {
    let mut world = World::new(json!({}));
    let run = world.fire().ticket().run;
    world.at("05 02:00:01").request(Request::Cancel(run)).says(
        "05 02:00",
        Cancelled,
        "by ada at 2027-01-05 02:00:01",
    );
    world
        .at("06 02:00:01")
        .put("settle", json!({"cron": "0 3 * * *"}))
        .says("06 02:00", JobChanged, "by ada");
}

#[test]
fn a_full_job_sheds_its_oldest_run() {
    let mut world = World::new(json!({"shards": 1000, "missed": "all"}));
    for _ in 0..=world.job("settle").run_capacity() {
        world.fire();
    }
    world.says("05 02:00", Backlog, "20 unfinished runs");
}

#[test]
fn a_broken_schedule_is_not_called_pending() {
    World::new(json!({}))
        .advance(
            CursorPosition::Broken {
                from: Time::MIN,
                retry: Time::MAX,
            },
            None,
        )
        .at("05 12:00")
        .says("05 02:00", Broken, "apply it again");
}

#[test]
fn what_history_dropped_is_not_guessed() {
    let mut world = World::new(json!({"cron": "* * * * *"}));
    world.request(Request::SetHistoryBytes(0));
    for _ in 0..50 {
        world.fire().start().exit(0);
    }
    world.apply(CommandKind::Plan(vec![Decision::Upkeep]));
    world.says("04 12:01", HistoryExpired, "complete only after");
    world.says("04 12:50", Ran, "");
}

#[test]
fn times_read_as_people_type_them() {
    let (shanghai, now) = (
        quorate_schedule::zone("Asia/Shanghai").unwrap(),
        time("05 12:00"),
    );
    for text in [
        "02:00",
        "2:00",
        " 02:00:00",
        "2027-01-05 02:00",
        "2027/1/5 2:00",
        "2027-01-05T02:00:00",
        "2027-01-04T18:00:00Z",
        "2027-01-05T02:00:00 08:00",
    ] {
        assert_eq!(moment(text, &shanghai, now), Ok(time("05 02:00")), "{text}");
    }
    assert_eq!(moment("23:30", &shanghai, now), Ok(time("04 23:30")));
    for text in [
        "",
        "2",
        "25:00",
        "2027-01-05",
        "05/01/27 02:00",
        "yesterday",
    ] {
        assert!(moment(text, &shanghai, now).is_err(), "{text}");
    }
    let berlin = quorate_schedule::zone("Europe/Berlin").unwrap();
    assert_eq!(
        moment("2027-03-28 02:30", &berlin, now),
        "2027-03-28T03:00:00+02:00".parse()
    );
    assert_eq!(
        moment("2027-10-31 02:30", &berlin, now),
        "2027-10-31T02:30:00+02:00".parse()
    );
}

#[test]
fn warnings_name_the_cause() {
    let mut world = World::new(json!({}));
    world.calendar(json!({"weekdays": "mon-fri", "add": ["2027-01-02", "2027-01-09"]}));
    let warned = |state: &State, fields| {
        let spec = spec("job", fields);
        warnings(state, &spec, state.calendar_of(&spec), time("04 12:00")).join("; ")
    };
    assert_eq!(
        warned(
            &world.state,
            json!({"cron": "0 2 * * *", "calendar": "work"})
        ),
        ""
    );
    assert!(
        warned(
            &world.state,
            json!({"cron": "0 2 * * MON-FRI", "calendar": "work"})
        )
        .contains("never fires on (2027-01-09)")
    );
    assert!(
        warned(
            &world.state,
            json!({"handler": {"group": "shop", "name": "mail"}})
        )
        .contains("no worker of group \"shop\"")
    );
    assert!(warned(&State::default(), json!({})).contains("shell = true"));
    assert!(warned(&world.lose_worker().state, json!({})).contains("down or draining (w1)"));
}
