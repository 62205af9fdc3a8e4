//! Which of two versions' declarations stands, on a manual clock.

use std::sync::Arc;

use quorate_api::document::{Defaults, JobDoc, from_json};
use quorate_engine::DeclareResult::{Deleted, Superseded, Taken};
use quorate_engine::PutResult::{Created, Unchanged, Updated};
use quorate_engine::{
    Answer, Apply, Command, CommandKind, Condition, Declare, DeclareResult, Job, JobRequest, Put,
    Refusal, Reply, Request, SnapshotLoader, State,
};
use quorate_model::{Key, Profile, Span, Time, Trigger};
use quorate_protocol::{Caller, Update};
use support::json;

#[derive(Default)]
struct Deploy {
    state: State,
    now: Time,
    incarnations: u64,
}

/// Version `n` of the job runs every `n` minutes.
fn version(minutes: u64, group: &str) -> Put {
    let job = json!({"name": "sync", "every": format!("{minutes}m"), "handler": {"group": group, "name": "sync"}});
    let job: JobDoc = from_json(job.to_string().as_bytes()).unwrap();
    let defaults = Defaults {
        namespace: "default".into(),
        timezone: "UTC".into(),
    };
    Put {
        spec: Arc::new(job.into_spec(&defaults).unwrap().0),
        paused: Some(false),
        condition: Condition::Any,
    }
}

fn key() -> Key {
    Key::new("default", "sync")
}

impl Deploy {
    fn apply(&mut self, step: CommandKind) -> Reply {
        self.state
            .apply(Command {
                now: self.now,
                kind: step,
            })
            .0
    }

    fn request(&mut self, request: Request) -> Result<Answer, Refusal> {
        match self.apply(CommandKind::Request {
            by: "test".into(),
            request,
        }) {
            Reply::Request(answer) => answer,
            other => panic!("{other:?}"),
        }
    }

    fn order(&mut self, order: JobRequest) {
        self.request(Request::Job {
            job: key(),
            request: order,
        })
        .unwrap();
    }

    fn put(&mut self, put: Put) {
        self.request(Request::Apply(Apply {
            jobs: vec![put],
            ..Apply::default()
        }))
        .unwrap();
    }

    fn start(&mut self, name: &str) -> Caller {
        self.incarnations += 1;
        let caller = Caller {
            worker: name.into(),
            incarnation: self.incarnations,
        };
        let profile = Arc::new(Profile {
            group: Some("shop".into()),
            slots: 1,
            ..Profile::default()
        });
        self.apply(CommandKind::Join {
            caller: caller.clone(),
            profile,
            draining: false,
        });
        caller
    }

    fn stop(&mut self, caller: &Caller) {
        self.apply(CommandKind::Update(Update {
            caller: caller.clone(),
            sequence: 1,
            reports: Vec::new(),
            disowned: Vec::new(),
            claims: Vec::new(),
            leaving: true,
        }));
    }

    /// Also checks that a preview spares the log only what would change nothing.
    fn try_declare(
        &mut self,
        caller: &Caller,
        put: Put,
        digest: u64,
    ) -> Result<DeclareResult, Refusal> {
        let declare = Declare {
            caller: caller.clone(),
            jobs: vec![(put, digest)],
        };
        self.apply(CommandKind::Plan(Vec::new()));
        let (before, preview) = (
            self.state.clone(),
            self.state.preview_declare(&declare, self.now),
        );
        let answer = self.request(Request::Declare(declare));
        assert_eq!(matches!(preview, Ok(None)), before != self.state);
        match answer? {
            Answer::Declared(rulings) => Ok(rulings[0]),
            other => panic!("{other:?}"),
        }
    }

    fn declare(&mut self, caller: &Caller, minutes: u64) -> DeclareResult {
        self.try_declare(caller, version(minutes, "shop"), minutes)
            .unwrap()
    }

    fn wait(&mut self, seconds: u64) {
        self.now = self.now + Span::seconds(seconds);
    }

    fn reload(&mut self) {
        let mut loader = SnapshotLoader::default();
        let loaded = self.state.records().find_map(|record| {
            let bytes = quorate_raft::codec::encode(&record);
            loader.add(quorate_raft::codec::decode(&bytes).unwrap())
        });
        self.state = loaded.unwrap();
    }

    fn job(&self) -> &Job {
        self.state.job_named(&key()).unwrap()
    }

    fn minutes(&self) -> u64 {
        match self.job().spec().timing.trigger {
            Trigger::Every(span) => span.0 / 60_000,
            _ => panic!("another trigger"),
        }
    }
}

#[test]
fn a_rolling_deploy_changes_a_job_once() {
    let mut deploy = Deploy::default();
    let (a, b) = (deploy.start("a"), deploy.start("b"));
    assert_eq!(deploy.declare(&a, 1), Taken(Created));
    assert_eq!(deploy.declare(&b, 1), Taken(Unchanged));
    let c = deploy.start("c");
    assert_eq!(deploy.declare(&c, 2), Taken(Updated));
    deploy.wait(600);
    deploy.reload();
    assert_eq!(deploy.declare(&a, 1), Superseded);
    let restarted = deploy.start("b");
    assert_eq!(deploy.declare(&restarted, 1), Superseded);

    deploy.stop(&c);
    deploy.wait(10);
    assert_eq!(deploy.declare(&a, 1), Superseded);
    let c = deploy.start("c");
    assert_eq!(deploy.declare(&a, 1), Superseded);
    assert_eq!(deploy.declare(&c, 2), Taken(Unchanged));
    deploy.wait(600);
    assert_eq!(deploy.declare(&a, 1), Superseded);
    assert_eq!(
        (deploy.minutes(), deploy.job().definition().revision()),
        (2, 2)
    );
}

#[test]
fn a_rollback_takes_effect_once_the_newer_instances_are_gone() {
    for same_name in [false, true] {
        let mut deploy = Deploy::default();
        let (old, canary) = (deploy.start("old"), deploy.start("canary"));
        deploy.declare(&old, 1);
        deploy.declare(&canary, 2);
        match same_name {
            true => drop(deploy.start("canary")),
            false => deploy.stop(&canary),
        }
        deploy.wait(14);
        assert_eq!(deploy.declare(&old, 1), Superseded);
        deploy.wait(1);
        assert_eq!(deploy.declare(&old, 1), Taken(Updated));
        assert_eq!(deploy.minutes(), 1);
    }
}

#[test]
fn what_an_operator_did_outlasts_declarations() {
    let mut deploy = Deploy::default();
    let a = deploy.start("a");
    deploy.declare(&a, 1);
    deploy.put(version(7, "shop"));
    deploy.order(JobRequest::Pause);
    let b = deploy.start("b");
    assert_eq!(
        (deploy.declare(&b, 1), deploy.minutes()),
        (Taken(Unchanged), 7)
    );
    let c = deploy.start("c");
    assert_eq!(
        (deploy.declare(&c, 2), deploy.minutes()),
        (Taken(Updated), 2)
    );
    assert!(deploy.job().definition().paused().is_some());

    deploy.order(JobRequest::Delete(Condition::Any));
    assert_eq!(
        (deploy.declare(&c, 2), deploy.declare(&a, 1)),
        (Deleted, Superseded)
    );
    let d = deploy.start("d");
    assert_eq!(deploy.declare(&d, 2), Taken(Created));
}

#[test]
fn an_application_declares_only_its_own_jobs() {
    let mut deploy = Deploy::default();
    let a = deploy.start("a");
    let foreign = deploy.try_declare(&a, version(1, "bank"), 1);
    assert!(
        matches!(foreign, Err(Refusal::Invalid { .. })),
        "{foreign:?}"
    );
    deploy.put(version(5, "bank"));
    let taken = deploy.try_declare(&a, version(1, "shop"), 1);
    assert!(matches!(taken, Err(Refusal::Conflict(_))), "{taken:?}");
    assert_eq!(deploy.minutes(), 5);
}

#[test]
fn a_job_that_was_imported_as_switched_off_stays_so_until_it_is_resumed() {
    let mut deploy = Deploy::default();
    let imported =
        json!({"name": "sync", "handler": {"group": "shop", "name": "sync", "stopped": true}});
    let imported: JobDoc = from_json(imported.to_string().as_bytes()).unwrap();
    deploy.put(Put {
        spec: Arc::new(imported.into_spec(&Defaults::default()).unwrap().0),
        paused: Some(true),
        condition: Condition::Any,
    });
    let stopped = |deploy: &Deploy| deploy.job().spec().action.handler().unwrap().stopped;
    let a = deploy.start("a");
    assert_eq!(deploy.declare(&a, 1), Taken(Updated));
    assert!(stopped(&deploy) && deploy.job().definition().paused().is_some());
    deploy.order(JobRequest::Resume { from: None });
    let b = deploy.start("b");
    assert_eq!(deploy.declare(&b, 2), Taken(Updated));
    assert!(!stopped(&deploy));
}
