//! The worker's side of the watchdog: it passes commands on, and collects their output and results.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use futures_util::stream;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use quorate_model::{Code, Process, Reason, Ticket, Time, Verdict};
use quorate_protocol::HoldDeadlines;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::warn;

use super::ledger::Ledger;
use super::wire::{self, Ending, Event, Instruction, Invocation, OPEN_FILES_VARIABLE};
use crate::attempt::{Attempt, INTERRUPTED, ReadyAttempt};
use crate::clock::LastRenewal;
use crate::metadata::{self, Field};

const STARTUP_TIME: Duration = Duration::from_secs(20);
const EXIT_TIME: Duration = Duration::from_secs(3);
const RESTART_PAUSE: Duration = Duration::from_millis(500);
/// The longest that a running command's output is only in memory. A quick command is over by then,
/// and needs no file.
const SAVE_DELAY: Duration = Duration::from_millis(100);

static EXECUTABLE: OnceLock<PathBuf> = OnceLock::new();

/// Names the `quorate` binary, for a program that runs a worker and is not that binary itself.
pub fn use_watchdog(executable: impl Into<PathBuf>) {
    EXECUTABLE.get_or_init(|| executable.into());
}

/// Lets this process open as many files as it may, and gives the limit that it began with, which
/// commands get. Nothing else may raise that limit.
pub fn raise_open_files() -> u64 {
    static ORIGINAL: OnceLock<u64> = OnceLock::new();
    *ORIGINAL.get_or_init(|| {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).expect("limits can be read");
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        soft
    })
}

pub(crate) struct Commands {
    requests: mpsc::UnboundedSender<Request>,
    supervisor: JoinHandle<()>,
}

enum Request {
    Start(Attempt, Box<Invocation>, HoldDeadlines, Bytes),
    End(Ticket, Time),
    Renew(Time),
}

struct Watchdog {
    child: Child,
    ledger: Ledger,
    events: wire::Receiver<Event>,
    instructions: mpsc::UnboundedSender<(Instruction, Bytes)>,
}

impl Commands {
    pub(crate) async fn open(renewal: LastRenewal) -> anyhow::Result<Commands> {
        let watchdog = Watchdog::start().await?;
        let (requests, inbox) = mpsc::unbounded_channel();
        Ok(Commands {
            supervisor: tokio::spawn(keep_watchdog_running(renewal, watchdog, inbox)),
            requests,
        })
    }

    pub(crate) fn start(&self, ready: ReadyAttempt, process: &Process) {
        let (grant, worker) = (&ready.grant, &ready.attempt.worker.name);
        let own = (process.env.iter())
            .map(|(name, value)| (name.clone(), ready.secrets.resolve(value).to_owned()));
        let is_overridden =
            |field: &Field| field.is_default && process.env.contains_key(field.variable);
        let fields = metadata::fields(grant, worker).filter(|field| !is_overridden(field));
        let metadata = fields.map(|field| {
            let value = field.value.map(|value| value.to_string());
            (field.variable.to_owned(), value.unwrap_or_default())
        });
        let payload = grant.payload.as_deref().unwrap_or_default();
        let mut env = BTreeMap::from_iter(own);
        env.extend(metadata);
        env.insert("QUORATE_PAYLOAD".into(), payload.into());
        let invocation = Box::new(Invocation {
            namespace: ready.grant.job.namespace_hash(),
            program: process.program.clone(),
            env,
            dir: process.dir.clone(),
            user: process.user.clone(),
            stdin: process.stdin.clone(),
        });
        let inputs = ready.inputs.map_or(Bytes::new(), Bytes::from_owner);
        let request = Request::Start(ready.attempt, invocation, ready.deadlines, inputs);
        let _ = self.requests.send(request);
    }

    pub(crate) fn end(&self, ticket: Ticket, by: Time) {
        let _ = self.requests.send(Request::End(ticket, by));
    }

    pub(crate) fn renew(&self, time: Time) {
        let _ = self.requests.send(Request::Renew(time));
    }

    pub(crate) async fn close(self) {
        drop(self.requests);
        let _ = self.supervisor.await;
    }
}

/// Returns when the worker has gone.
async fn keep_watchdog_running(
    renewal: LastRenewal,
    first: Watchdog,
    mut inbox: mpsc::UnboundedReceiver<Request>,
) {
    let mut next = Ok(first);
    while !inbox.is_closed() {
        match next {
            Ok(mut watchdog) => {
                let mut running = HashMap::new();
                watchdog.serve(&renewal, &mut inbox, &mut running).await;
                watchdog.clean_up().await;
                if inbox.is_closed() {
                    return;
                }
                warn!("the watchdog died; its commands were killed, and it is being started again");
                for mut attempt in running.into_values() {
                    let note = "the command was killed because its watchdog died";
                    attempt.output.write_note(note).await;
                    attempt.finish(INTERRUPTED, None).await;
                }
            }
            Err(error) => {
                let cause = format!("{error:#}");
                warn!("{cause}");
                while let Ok(request) = inbox.try_recv() {
                    if let Request::Start(attempt, ..) = request {
                        attempt.fail(cause.clone()).await;
                    }
                }
                tokio::time::sleep(RESTART_PAUSE).await;
            }
        }
        next = Watchdog::start().await;
    }
}

impl Watchdog {
    async fn start() -> anyhow::Result<Watchdog> {
        let started = async {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let (ledger, ledger_file) = Ledger::create()?;
            let mut command = Command::new(executable()?);
            command
                .arg0("quorate")
                .arg("watchdog")
                .env(OPEN_FILES_VARIABLE, raise_open_files().to_string())
                .stdin(OwnedFd::from(theirs))
                .stdout(ledger_file);
            let mut child = tokio::task::spawn_blocking(move || command.spawn()).await??;
            ours.set_nonblocking(true)?;
            let (reader, writer) = UnixStream::from_std(ours)?.into_split();
            let mut events = wire::Receiver::new(reader);
            let greeting = timeout(STARTUP_TIME, events.next()).await;
            if !matches!(greeting, Ok(Some((Event::Ready, _)))) {
                child.kill().await?;
                anyhow::bail!("it did not answer");
            }
            let (instructions, mut queue) = mpsc::unbounded_channel();
            let messages = stream::poll_fn(move |context| queue.poll_recv(context));
            tokio::spawn(wire::send_all(writer, messages));
            Ok(Watchdog {
                child,
                ledger,
                events,
                instructions,
            })
        };
        started.await.context("cannot start the watchdog")
    }

    /// Returns when the watchdog or the worker has gone.
    async fn serve(
        &mut self,
        renewal: &LastRenewal,
        inbox: &mut mpsc::UnboundedReceiver<Request>,
        running: &mut HashMap<Ticket, Attempt>,
    ) {
        let running = parking_lot::Mutex::new(running);
        let Watchdog {
            events,
            instructions,
            ..
        } = self;
        let _ = instructions.send((Instruction::Renew(renewal.get()), Bytes::new()));
        // This runs beside the events, so that a slow disk never holds back a kill or a renewal.
        let instructing = async {
            while let Some(request) = inbox.recv().await {
                let instruction = match request {
                    Request::Start(attempt, process, deadlines, inputs) => {
                        let ticket = attempt.ticket;
                        running.lock().insert(ticket, attempt);
                        (Instruction::Start(ticket, process, deadlines), inputs)
                    }
                    Request::End(ticket, by) => (Instruction::End(ticket, by), Bytes::new()),
                    Request::Renew(time) => (Instruction::Renew(time), Bytes::new()),
                };
                let _ = instructions.send(instruction);
            }
        };
        let listening = async {
            let (mut unsaved, mut save_at) = (HashSet::new(), Instant::now());
            loop {
                let next = tokio::select! {
                    biased;
                    () = sleep_until(save_at), if !unsaved.is_empty() => {
                        save_outputs(unsaved.drain(), &running).await;
                        continue;
                    }
                    next = events.next() => next,
                };
                let Some((event, bytes)) = next else {
                    return;
                };
                let (Event::Output(ticket) | Event::Ended(ticket, _)) = event else {
                    continue;
                };
                let Some(mut attempt) = running.lock().remove(&ticket) else {
                    continue;
                };
                if let Event::Ended(_, ending) = event {
                    unsaved.remove(&ticket);
                    report(attempt, ending, &bytes).await;
                } else {
                    attempt.output.write(&bytes).await;
                    running.lock().insert(ticket, attempt);
                    if unsaved.is_empty() {
                        save_at = Instant::now() + SAVE_DELAY;
                    }
                    unsaved.insert(ticket);
                }
            }
        };
        tokio::select! {
            () = instructing => {}
            () = listening => {}
        }
    }

    /// Makes sure that neither the watchdog nor anything that it started is left.
    async fn clean_up(mut self) {
        // A watchdog that is still alive cleans up and exits when its socket closes.
        drop((self.instructions, self.events));
        // Until it is reaped, no other process can take its id, which is also its session's.
        if let Some(id) = self.child.id() {
            let (ledger, watchdog) = (self.ledger, Pid::from_raw(id.cast_signed()));
            let _ = tokio::task::spawn_blocking(move || ledger.kill_all(watchdog)).await;
        }
        if timeout(EXIT_TIME, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }
}

async fn save_outputs(
    tickets: impl Iterator<Item = Ticket>,
    running: &parking_lot::Mutex<&mut HashMap<Ticket, Attempt>>,
) {
    for ticket in tickets {
        let Some(mut attempt) = running.lock().remove(&ticket) else {
            continue;
        };
        attempt.output.save().await;
        running.lock().insert(ticket, attempt);
    }
}

async fn report(attempt: Attempt, ending: Ending, result: &[u8]) {
    let (verdict, code) = match ending {
        Ending::Unstarted => return attempt.disown(),
        Ending::Failed(cause) => return attempt.fail(cause).await,
        Ending::Interrupted(code) => (INTERRUPTED, code),
        Ending::Exited(code @ Code::Exit(0)) => {
            let result = (!result.is_empty()).then(|| String::from_utf8_lossy(result).into());
            return attempt.succeed(code, Ok(result)).await;
        }
        Ending::BadResult(cause) => return attempt.succeed(Code::Exit(0), Err(cause)).await,
        Ending::Exited(code) => (Verdict::Failed(Reason::Exit), code),
    };
    attempt.finish(verdict, Some(code)).await;
}

fn executable() -> std::io::Result<PathBuf> {
    match EXECUTABLE.get() {
        Some(path) => Ok(path.clone()),
        // This names the running binary, even after an upgrade has put another at its path.
        None if cfg!(target_os = "linux") => Ok("/proc/self/exe".into()),
        None => std::env::current_exe(),
    }
}
