//! Actions and the worker, on real processes and loopback servers.

mod calls;
mod commands;
mod driver;
mod fairness;
mod https;
mod options;
mod output;
mod placeholders;
mod results;
mod secrets;
mod server;
mod watchdog;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use quorate_model::*;
use quorate_protocol::{Grant, HoldDeadlines};
use quorate_worker::action::{Actions, Finished};
use quorate_worker::clock;
use quorate_worker::driver::{InputsAnswer, Runner, Unanswered};
use quorate_worker::output::OutputStore;
use quorate_worker::process::use_watchdog;
use quorate_worker::secrets::Secrets;
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);
const LOST: Verdict = Verdict::Lost(Reason::WorkerLost);
const ERROR: Verdict = Verdict::Failed(Reason::Error);
const BAD_RESULT: Verdict = Verdict::Failed(Reason::BadResult);
const APART: &str = "QUORATE_TEST_APART";

/// A worker's actions, with no leader.
struct TestWorker {
    actions: Actions,
    outputs: Arc<OutputStore>,
    /// Each request for inputs takes one of these. With none left, it finds no leader.
    inputs: Arc<Mutex<VecDeque<InputsAnswer>>>,
    dir: TempDir,
}

impl TestWorker {
    async fn new() -> TestWorker {
        TestWorker::with_shell(true).await
    }

    async fn with_shell(shell: bool) -> TestWorker {
        use_watchdog(env!("CARGO_BIN_EXE_quorate"));
        let dir = tempfile::tempdir().or_else(|_| tempfile::tempdir_in("."));
        let dir = dir.unwrap();
        let outputs = OutputStore::open(dir.path().join("output")).unwrap();
        let secrets = Secrets::new(dir.path().join("secrets"));
        let inputs = Arc::new(Mutex::new(VecDeque::new()));
        let answers = inputs.clone();
        let source = Box::new(move |_| {
            let answer = answers.lock().pop_front();
            std::future::ready(answer.unwrap_or(Err(Unanswered("no leader".into())))).boxed()
        });
        let actions = Actions::open("w1".into(), shell, outputs.clone(), secrets, source, None);
        TestWorker {
            actions: actions.await.unwrap(),
            outputs,
            inputs,
            dir,
        }
    }

    fn answer_inputs(&self, answers: impl IntoIterator<Item = InputsAnswer>) {
        self.inputs.lock().extend(answers);
    }

    fn start(&mut self, grant: Grant) {
        let deadlines = HoldDeadlines {
            claimed: clock::now(),
            hold: grant.hold,
        };
        self.actions.start(grant, deadlines);
    }

    async fn finished(&mut self, count: usize) -> Vec<Finished> {
        let mut batch = Vec::new();
        while batch.len() < count {
            let finished = tokio::time::timeout(PATIENCE, self.actions.finished(&mut batch));
            finished.await.expect("an attempt finishes");
        }
        batch
    }

    async fn outcome(&mut self) -> Outcome {
        self.finished(1).await.remove(0).1.expect("it started")
    }

    async fn run(&mut self, action: Action) -> Outcome {
        self.start(grant(1, action));
        self.outcome().await
    }

    /// Runs this many at once, and expects all to succeed.
    async fn run_many(&mut self, count: usize, action: Action) -> Vec<Outcome> {
        (1..=count as u64).for_each(|number| self.start(grant(number, action.clone())));
        self.succeeded(count).await
    }

    async fn succeeded(&mut self, count: usize) -> Vec<Outcome> {
        let finished = self.finished(count).await.into_iter();
        let outcomes: Vec<_> = finished.map(|(_, outcome)| outcome.unwrap()).collect();
        for outcome in &outcomes {
            assert_eq!(outcome.verdict, Verdict::Succeeded, "{outcome:?}");
        }
        outcomes
    }
}

fn ticket(number: u64) -> Ticket {
    let job = JobId(4);
    Ticket {
        run: RunId { job, number },
        shard: 1,
        attempt: 2,
    }
}

fn grant(number: u64, action: Action) -> Grant {
    Grant {
        ticket: ticket(number),
        fence: Fence(number),
        hold: Hold {
            after_renewal: Span::ZERO,
            after_claim: Span::seconds(120),
            limit: None,
        },
        job: Key::new("default", "对账 1%"),
        action: Arc::new(action),
        timeout: None,
        due: "2027-01-31T01:00:00Z".parse().unwrap(),
        timezone: "America/New_York".into(),
        inputs: None,
        opens: None,
        has_children: false,
        prompt: false,
        shards: 3,
        param: None,
        timer: None,
        payload: None,
        manual: false,
    }
}

/// A grant of a run that has parents.
fn child(number: u64, action: Action) -> Grant {
    Grant {
        inputs: Some(Time(1)),
        ..grant(number, action)
    }
}

fn process(script: &str) -> Process {
    Process {
        program: Program::Shell(script.into()),
        env: Default::default(),
        dir: None,
        user: None,
        stdin: None,
    }
}

fn shell(script: &str) -> Action {
    Action::Process(process(script))
}

fn shell_in(dir: &Path, script: &str) -> Action {
    Action::Process(Process {
        dir: Some(dir.display().to_string()),
        ..process(script)
    })
}

fn call(method: &str, url: String) -> Http {
    Http {
        url,
        method: method.into(),
        headers: Default::default(),
        body: None,
        result: false,
        options: None,
    }
}

fn post(url: String) -> Action {
    Action::Http(call("POST", url))
}

async fn until<T>(what: &str, mut found: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = found().await {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The process ids that a command writes, on one line, to the file `ids`.
async fn ids(dir: &Path) -> Vec<i32> {
    let line = until("the command is ready", async || {
        let text = std::fs::read_to_string(dir.join("ids")).ok();
        text.filter(|text| text.ends_with('\n'))
    });
    let line = line.await;
    let ids = line.split_whitespace().map(|id| id.parse().unwrap());
    ids.collect()
}

fn is_dead(id: &i32) -> bool {
    match std::fs::read_to_string(format!("/proc/{id}/stat")) {
        Ok(status) => status.contains(") Z "),
        Err(_) => true,
    }
}

async fn all_die(ids: &[i32]) {
    until("all die", async || ids.iter().all(is_dead).then_some(())).await;
}

/// In a test that is running apart, the folder that its parent gave it.
fn apart() -> Option<PathBuf> {
    std::env::var_os(APART).map(PathBuf::from)
}

/// Runs the calling test again in a process and group of its own, in `dir`, after `prelude`.
fn run_apart(dir: &Path, prelude: &str) -> tokio::process::Child {
    let test = std::thread::current();
    tokio::process::Command::new("/bin/sh")
        .args(["-ec", &format!("{prelude}\nexec \"$0\" --exact \"$1\"")])
        .arg(std::env::current_exe().unwrap())
        .arg(test.name().unwrap())
        .env(APART, dir)
        .current_dir(dir)
        .process_group(0)
        .stdout(std::process::Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

/// Says whether the caller is done: it has been run apart, and has passed there.
async fn passed_apart(prelude: &str) -> bool {
    if apart().is_some() {
        return false;
    }
    let dir = tempfile::tempdir().unwrap();
    let output = run_apart(dir.path(), prelude).wait_with_output().await;
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    true
}
