//! Commands, from the worker's side.
//!
//! The worker starts no command itself. The watchdog, a small process of its own, starts them,
//! relays their output and ends them. So there is no moment at which a command runs unwatched, and
//! starting one costs the same however large the worker is. If the watchdog dies, everything in its
//! session is killed and another is started.

mod launch;
mod watchdog;
mod wire;

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Context;
use futures_util::{StreamExt, stream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use quorate_model::{Code, Process, Reason, Ticket, Time, Verdict};
use quorate_protocol::{Grant, HoldDeadlines};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::warn;
pub use watchdog::watchdog_main;
use wire::{Ending, Event, Invocation, Order};

use super::{CUT_SHORT, Revealed, Shared, Underway, facts};

/// Tells the watchdog the limit on open files that commands get.
const OPEN_FILES_VARIABLE: &str = "QUORATE_OPEN_FILES";
const STARTUP_TIME: Duration = Duration::from_secs(20);
const EXIT_TIME: Duration = Duration::from_secs(3);
const RESTART_PAUSE: Duration = Duration::from_millis(500);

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

pub(super) struct Commands {
    shared: Arc<Shared>,
    requests: mpsc::UnboundedSender<Request>,
    keeper: JoinHandle<()>,
}

enum Request {
    Start(Underway, Box<Invocation>, HoldDeadlines),
    End(Ticket, Time),
    Renew(Time),
}

struct Watchdog {
    child: Child,
    events: wire::Receiver<Event>,
    orders: mpsc::UnboundedSender<Order>,
}

impl Commands {
    pub async fn open(shared: Arc<Shared>) -> anyhow::Result<Commands> {
        let watchdog = Watchdog::start().await?;
        let (requests, inbox) = mpsc::unbounded_channel();
        Ok(Commands {
            keeper: tokio::spawn(keep(shared.clone(), watchdog, inbox)),
            shared,
            requests,
        })
    }

    pub fn start(
        &self,
        attempt: Underway,
        process: &Process,
        grant: &Grant,
        revealed: &Revealed,
        deadlines: HoldDeadlines,
    ) {
        let env =
            (process.env.iter()).map(|(name, value)| (name.clone(), revealed.text(value).into()));
        let mut process = Box::new(Invocation {
            program: process.program.clone(),
            env: env.collect(),
            dir: process.dir.clone(),
            user: process.user.clone(),
            stdin: process.stdin.clone(),
        });
        let facts = facts::of(grant, &self.shared.worker).map(|fact| (fact.variable, fact.value));
        let payload = (
            "QUORATE_PAYLOAD",
            grant.payload.as_deref().map(facts::Value::Text),
        );
        for (variable, value) in facts.chain([payload]) {
            let value = value.map(|value| value.to_string()).unwrap_or_default();
            process.env.insert(variable.into(), value);
        }
        let _ = self
            .requests
            .send(Request::Start(attempt, process, deadlines));
    }

    pub fn end(&self, ticket: Ticket, by: Time) {
        let _ = self.requests.send(Request::End(ticket, by));
    }

    pub fn renew(&self, time: Time) {
        let _ = self.requests.send(Request::Renew(time));
    }

    pub async fn close(self) {
        drop(self.requests);
        let _ = self.keeper.await;
    }
}

/// Keeps a watchdog running until the worker has gone.
async fn keep(shared: Arc<Shared>, first: Watchdog, mut inbox: mpsc::UnboundedReceiver<Request>) {
    let mut next = Ok(first);
    while !inbox.is_closed() {
        match next {
            Ok(mut watchdog) => {
                let mut running = HashMap::new();
                watchdog.serve(&shared, &mut inbox, &mut running).await;
                watchdog.bury().await;
                if inbox.is_closed() {
                    return;
                }
                warn!("the watchdog died; its commands were killed, and it is being started again");
                for mut attempt in running.into_values() {
                    let remark = "the command was killed because its watchdog died";
                    attempt.output.remark(remark).await;
                    attempt.finish(&shared, CUT_SHORT, None).await;
                }
            }
            Err(error) => {
                let cause = format!("{error:#}");
                warn!("{cause}");
                while let Ok(request) = inbox.try_recv() {
                    if let Request::Start(attempt, ..) = request {
                        attempt.fail(&shared, &cause).await;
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
            let mut command = Command::new(executable()?);
            command
                .arg0("quorate")
                .arg("watchdog")
                .env(OPEN_FILES_VARIABLE, raise_open_files().to_string())
                .stdin(OwnedFd::from(theirs))
                .stdout(Stdio::null());
            let mut child = tokio::task::spawn_blocking(move || command.spawn()).await??;
            ours.set_nonblocking(true)?;
            let (reader, writer) = UnixStream::from_std(ours)?.into_split();
            let mut events = wire::Receiver::new(reader);
            let greeting = timeout(STARTUP_TIME, events.next()).await;
            if !matches!(greeting, Ok(Some((Event::Ready, _)))) {
                child.kill().await?;
                anyhow::bail!("it did not answer");
            }
            let (orders, mut queue) = mpsc::unbounded_channel();
            let queue = stream::poll_fn(move |context| queue.poll_recv(context));
            let messages = queue.map(|order| (order, Vec::new()));
            tokio::spawn(wire::send_all(writer, messages));
            Ok(Watchdog {
                child,
                events,
                orders,
            })
        };
        started.await.context("cannot start the watchdog")
    }

    /// Returns when the watchdog or the worker has gone.
    async fn serve(
        &mut self,
        shared: &Shared,
        inbox: &mut mpsc::UnboundedReceiver<Request>,
        running: &mut HashMap<Ticket, Underway>,
    ) {
        let running = parking_lot::Mutex::new(running);
        let Watchdog { events, orders, .. } = self;
        let _ = orders.send(Order::Renew(shared.lease.renewed()));
        // Apart from the events, so that a slow disk never holds back an order or a renewal.
        let ordering = async {
            while let Some(request) = inbox.recv().await {
                let order = match request {
                    Request::Start(attempt, process, deadlines) => {
                        let ticket = attempt.ticket;
                        running.lock().insert(ticket, attempt);
                        Order::Start(ticket, process, deadlines)
                    }
                    Request::End(ticket, by) => Order::End(ticket, by),
                    Request::Renew(time) => Order::Renew(time),
                };
                let _ = orders.send(order);
            }
        };
        let listening = async {
            while let Some((event, bytes)) = events.next().await {
                let (Event::Output(ticket) | Event::Ended(ticket, _)) = event else {
                    continue;
                };
                let Some(mut attempt) = running.lock().remove(&ticket) else {
                    continue;
                };
                if let Event::Ended(_, ending) = event {
                    conclude(shared, attempt, ending).await;
                } else {
                    attempt.output.write(&bytes).await;
                    running.lock().insert(ticket, attempt);
                }
            }
        };
        tokio::select! {
            () = ordering => {}
            () = listening => {}
        }
    }

    /// Makes sure that neither it nor anything that it started is left.
    async fn bury(mut self) {
        // One that is still alive takes the closing of its socket as the order to clean up and exit.
        drop((self.orders, self.events));
        // Until it is reaped, no other process can take its id, which is also its session's.
        if let Some(id) = self.child.id() {
            let session = Pid::from_raw(id.cast_signed());
            let _ = tokio::task::spawn_blocking(move || launch::kill_session(session)).await;
        }
        if timeout(EXIT_TIME, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }
}

async fn conclude(shared: &Shared, attempt: Underway, ending: Ending) {
    let (verdict, code) = match ending {
        Ending::Unstarted => return attempt.withdraw(shared),
        Ending::Failed(cause) => return attempt.fail(shared, &cause).await,
        Ending::CutShort(code) => (CUT_SHORT, code),
        Ending::Exited(code @ Code::Exit(0)) => (Verdict::Succeeded, code),
        Ending::Exited(code) => (Verdict::Failed(Reason::Exit), code),
    };
    attempt.finish(shared, verdict, Some(code)).await;
}

fn executable() -> std::io::Result<PathBuf> {
    match EXECUTABLE.get() {
        Some(path) => Ok(path.clone()),
        // This very binary, even after an upgrade has put another at its path.
        None if cfg!(target_os = "linux") => Ok("/proc/self/exe".into()),
        None => std::env::current_exe(),
    }
}
