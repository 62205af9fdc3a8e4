use std::future::pending;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use quorate_sdk::api::{ProblemCode, Reason, RunState};
use quorate_sdk::{Attempt, BoxError, Config, Error, Job, RunningWorker, Stopped, Worker};
use support::{eventually, now};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::App;

const LEASE: Duration = Duration::from_secs(3);

impl App {
    fn serve(&self, worker: Worker) -> RunningWorker {
        self.wait(async {
            let running = worker.start().unwrap();
            running.ready().await.unwrap();
            running
        })
    }

    /// A way to the node that can be cut.
    fn relay(&self) -> (Config, watch::Sender<bool>) {
        let listener = self.wait(TcpListener::bind("127.0.0.1:0")).unwrap();
        let config = Config {
            servers: vec![listener.local_addr().unwrap().to_string()],
            ..self.config.clone()
        };
        let (node, (cut, is_cut)) = (self.cluster.any().api.address(), watch::channel(false));
        self.runtime.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let (mut far, mut is_cut) =
                    (TcpStream::connect(node).await.unwrap(), is_cut.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
                    }
                });
            }
        });
        (config, cut)
    }

    fn logs(&self, run: &str) -> String {
        self.cluster.any().get(&format!("/v1/runs/{run}/logs")).text
    }
}

async fn nothing(_: Attempt) -> Result<(), BoxError> {
    Ok(())
}

/// A handler that ignores its stop. `held` has one more owner for as long as its future lives.
fn stuck(worker: Worker, job: Job, held: &Arc<Mutex<Option<Stopped>>>) -> Worker {
    let held = Arc::downgrade(held);
    worker.declare(job, move |attempt: Attempt| {
        let held = held.upgrade().unwrap();
        async move {
            let cause = attempt.stopped().await;
            *held.lock() = Some(cause);
            pending::<Result<(), BoxError>>().await
        }
    })
}

#[test]
fn a_panic_an_error_and_a_bad_result_each_fail_one_attempt_and_say_why() {
    async fn panics(attempt: Attempt) -> Result<(), BoxError> {
        panic!("shard {} is out", attempt.shard())
    }
    async fn fails(_: Attempt) -> anyhow::Result<()> {
        Err(anyhow!("no route")).context("cannot settle")
    }
    async fn overflows(_: Attempt) -> Result<String, BoxError> {
        Ok("x".repeat(2 << 20))
    }
    let app = App::start();
    let worker = (app.worker().declare(Job::new("panics"), panics))
        .declare(Job::new("fails"), fails)
        .declare(Job::new("overflows"), overflows);
    let running = app.serve(worker);
    for (job, reason, text) in [
        ("panics", Reason::Error, "panicked: shard 0 is out"),
        ("fails", Reason::Error, "cannot settle: no route"),
        ("overflows", Reason::BadResult, "the result is too large"),
    ] {
        let run = app.finished(&app.trigger(job));
        assert_eq!((run.state, run.reason), (RunState::Failed, Some(reason)));
        assert!(app.logs(&run.id).contains(text), "{}", app.logs(&run.id));
    }
    app.wait(running.stop()).unwrap();
}

#[test]
fn a_child_reads_every_digit_of_its_parents_result() {
    async fn parent(_: Attempt) -> Result<u128, BoxError> {
        Ok(u128::MAX)
    }
    async fn child(attempt: Attempt) -> Result<(), BoxError> {
        let results = attempt.inputs().await?["parent"].results::<u128>()?;
        attempt.log(results[0]);
        Ok(())
    }
    let app = App::start();
    let worker = (app.worker().declare(Job::new("parent"), parent))
        .declare(Job::new("child").after(["parent"]), child);
    let _running = app.serve(worker);
    app.trigger("parent");
    let run = eventually("the child has a run", || {
        app.cluster.any().list("/v1/jobs/child/runs").pop()
    });
    let run = app.finished(run["id"].as_str().unwrap());
    assert_eq!(app.logs(&run.id), format!("{}\n", u128::MAX));
}

#[test]
fn a_refused_job_is_named_and_costs_no_other() {
    let app = App::start();
    let worker = || {
        (app.worker()
            .declare(Job::new("child").after(["parent"]), nothing))
        .declare(Job::new("wrong").cron("61 * * * *"), nothing)
        .declare(Job::new("parent"), nothing)
    };
    let running = app.wait(async { worker().start().unwrap() });
    let Err(Error::Declaration(refused)) = app.wait(running.ready()) else {
        panic!("no job was refused");
    };
    assert_eq!((refused.len(), &*refused[0].0), (1, "wrong"));
    assert!(refused[0].1.detail.starts_with("cron: "), "{refused:?}");
    let run = app.finished(&app.trigger("child"));
    assert_eq!(run.state, RunState::Succeeded);

    let failed = app.wait(worker().run_until(pending()));
    assert!(matches!(failed, Err(Error::Declaration(_))), "{failed:?}");
}

#[test]
fn a_wrong_setting_or_token_fails_the_start() {
    let app = App::start();
    let failure = |worker: Worker| app.wait(worker.run_until(pending())).unwrap_err();
    let twice = app.worker().handle("a", nothing).handle("a", nothing);
    assert_eq!(failure(twice).to_string(), "two handlers are named \"a\"");
    assert!(failure(app.worker().slots(0)).to_string().contains("slots"));
    let config = Config {
        token: Some("wrong".into()),
        ..app.config.clone()
    };
    let refused = failure(app.worker().config(config));
    assert_eq!(refused.code(), Some(ProblemCode::Unauthorized));
}

#[test]
fn a_handler_that_blocks_the_runtime_keeps_its_hold() {
    let app = App::start();
    let (release, released) = mpsc::channel::<()>();
    let released = Arc::new(Mutex::new(released));
    let job = Job::new("blocks")
        .failover(true)
        .lease(LEASE)
        .start_paused(true);
    let _running = app.serve(app.worker().declare(job, move |_| {
        let released = released.clone();
        async move { released.lock().recv() }
    }));
    let path = "/v1/jobs/blocks/trigger";
    let run = app.cluster.any().post(path, support::json!({})).ok();
    let run = run["id"].as_str().unwrap();
    let started = eventually("it starts", || app.run(run).started_at);
    let outlasted = started.0.0 + LEASE.as_millis() as i64 * 3 / 2;
    eventually("it has outlasted its lease", || now() > outlasted);
    release.send(()).unwrap();
    let run = app.finished(run);
    assert_eq!(run.state, RunState::Succeeded);
    assert_eq!(run.shards[0].attempts.len(), 1);
}

#[test]
fn a_handler_that_ignores_its_stop_is_dropped_as_its_hold_runs_out() {
    let (mut app, held) = (App::start(), Arc::default());
    let job = Job::new("stuck").failover(true).lease(LEASE);
    let _running = app.serve(stuck(app.worker(), job, &held));
    app.trigger("stuck");
    eventually("it starts", || Arc::strong_count(&held) == 2);
    app.cluster.kill_all();
    eventually("it is dropped", || Arc::strong_count(&held) == 1);
    assert_eq!(*held.lock(), Some(Stopped::WorkerLost));
}

#[test]
fn a_replaced_worker_drops_its_handlers_at_once_and_serves_again() {
    let (app, held) = (App::start(), Arc::default());
    let (config, is_cut) = app.relay();
    let job = Job::new("stuck").lease(Duration::from_secs(3600));
    let worker = app
        .worker()
        .config(config)
        .name("w")
        .declare(Job::new("next"), nothing);
    let _running = app.serve(stuck(worker, job, &held));
    app.trigger("stuck");
    eventually("it starts", || Arc::strong_count(&held) == 2);
    is_cut.send_replace(true);
    let rival = app.serve(app.worker().name("w"));
    drop(rival);
    is_cut.send_replace(false);
    eventually("it is dropped", || Arc::strong_count(&held) == 1);
    assert_eq!(*held.lock(), Some(Stopped::WorkerLost));
    assert_eq!(
        app.finished(&app.trigger("next")).state,
        RunState::Succeeded
    );
}

#[test]
fn a_stop_that_cannot_deliver_a_result_says_so() {
    let (mut app, gate) = (App::start(), Arc::new(tokio::sync::Semaphore::new(0)));
    let held = Arc::downgrade(&gate);
    let running = app.serve(app.worker().declare(Job::new("waits"), move |_| {
        let gate = held.upgrade().unwrap();
        async move { gate.acquire().await.map(drop) }
    }));
    app.trigger("waits");
    eventually("it starts", || Arc::strong_count(&gate) == 2);
    app.cluster.kill_all();
    gate.add_permits(1);
    let stopped = app.wait(running.stop());
    assert!(matches!(stopped, Err(Error::Unfinished(_))), "{stopped:?}");
}

#[test]
fn a_stop_gives_up_on_a_handler_that_never_returns_and_does_not_report_it() {
    let (app, held) = (App::start(), Arc::default());
    let job = Job::new("stuck").lease(Duration::from_secs(120));
    let running = app.serve(stuck(app.worker().drain(Duration::ZERO), job, &held));
    let run = app.trigger("stuck");
    eventually("it starts", || Arc::strong_count(&held) == 2);
    let error = app.wait(running.stop()).unwrap_err().to_string();
    assert!(error.contains(&format!("stuck (run {run}")), "{error}");
    assert_eq!(*held.lock(), Some(Stopped::WorkerStopped));
    eventually("it is dropped", || Arc::strong_count(&held) == 1);
    assert_eq!(app.run(&run).state, RunState::Running);
}

#[test]
fn a_long_output_keeps_its_start_and_its_end() {
    async fn chatty(attempt: Attempt) -> Result<(), BoxError> {
        (0..10_000).for_each(|line| attempt.log(format_args!("{line:01023}")));
        Ok(())
    }
    let app = App::start();
    let running = app.serve(app.worker().declare(Job::new("chatty"), chatty));
    let run = app.finished(&app.trigger("chatty"));
    app.wait(running.stop()).unwrap();
    let logs = app.logs(&run.id);
    let numbers = Vec::from_iter(logs.lines().filter_map(|line| line.parse::<u32>().ok()));
    assert_eq!(numbers, Vec::from_iter((0..8192).chain(9998..10_000)));
}
