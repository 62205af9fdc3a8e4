//! Carries out attempts: commands and HTTP calls, and the output that they leave.
//!
//! Each attempt that is started comes back once through [`Actions::finished`], and by then nothing
//! of it is running on this host. An attempt checks its hold last thing before it begins. One that
//! was cut short, for whatever reason, comes back as lost: only the caller knows why it was ended.
//!
//! An attempt's secrets are read first, and from then on are masked in all of its output.

pub mod clock;
mod facts;
mod http;
mod mask;
mod output;
mod process;
mod revealed;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use clock::{LeaderClock, Lease};
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
pub use http::address;
pub use output::{OutputStore, OutputWriter, Written};
use process::Commands;
pub use process::{raise_open_files, use_watchdog, watchdog_main};
use quorate_model::limits::WORKER_BATCH;
use quorate_model::{Action, Code, Name, Outcome, Reason, Span, Ticket, Time, Verdict};
use quorate_protocol::{Grant, HoldDeadlines};
use revealed::Revealed;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::secrets::Secrets;

/// An attempt that is over. It has no outcome if it surely never began.
pub type Finished = (Ticket, Option<Outcome>);

const CUT_SHORT: Verdict = Verdict::Lost(Reason::WorkerLost);

/// The attempts of one worker. No call here waits, and dropping it kills them all.
pub struct Actions {
    shared: Arc<Shared>,
    client: Arc<http::Client>,
    commands: Option<Commands>,
    secrets: Secrets,
    /// Attempts whose secrets are being read. They are begun by `finished`, and not by a task, so
    /// that `end` cannot slip in between.
    reading: FuturesUnordered<BoxFuture<'static, Option<Ready>>>,
    /// Dropping a guard ends its call, or its reading.
    calls: HashMap<Ticket, DropGuard>,
    /// Tells the client that calls have been ended, so it must be dropped after them.
    ends: watch::Sender<()>,
    leader_clock: LeaderClock,
    results: mpsc::UnboundedReceiver<Finished>,
}

struct Shared {
    worker: Name,
    lease: Lease,
    outputs: Arc<OutputStore>,
    results: mpsc::UnboundedSender<Finished>,
}

/// An attempt under way, and its output so far.
struct Underway {
    ticket: Ticket,
    started: Time,
    output: OutputWriter,
}

/// An attempt with all that it needs to begin.
type Ready = (Underway, Grant, HoldDeadlines, Revealed);

impl Actions {
    /// With `shell` it starts the watchdog, and fails if it cannot.
    pub async fn open(
        worker: Name,
        shell: bool,
        outputs: Arc<OutputStore>,
        secrets: Secrets,
    ) -> anyhow::Result<Actions> {
        raise_open_files();
        let (sender, results) = mpsc::unbounded_channel();
        let (ends, ended) = watch::channel(());
        let shared = Arc::new(Shared {
            worker,
            lease: Lease::default(),
            outputs,
            results: sender,
        });
        let commands = match shell {
            true => Some(Commands::open(shared.clone()).await?),
            false => None,
        };
        Ok(Actions {
            client: http::Client::new(shared.clone(), ended),
            shared,
            commands,
            secrets,
            reading: FuturesUnordered::new(),
            calls: HashMap::new(),
            ends,
            leader_clock: LeaderClock::default(),
            results,
        })
    }

    pub fn start(&mut self, grant: Grant, deadlines: HoldDeadlines) {
        let attempt = Underway {
            ticket: grant.ticket,
            started: clock::now(),
            output: self.shared.outputs.writer(grant.fence),
        };
        if grant.action.secrets().next().is_none() {
            return self.begin((attempt, grant, deadlines, Revealed::default()));
        }
        let (shared, secrets) = (self.shared.clone(), self.secrets.clone());
        let ended = self.until_ended(grant.ticket);
        let reading = attempt.read_secrets(shared, secrets, grant, deadlines, ended);
        self.reading.push(reading.boxed());
    }

    fn until_ended(&mut self, ticket: Ticket) -> CancellationToken {
        let ended = CancellationToken::new();
        self.calls.insert(ticket, ended.clone().drop_guard());
        ended
    }

    fn begin(&mut self, (mut attempt, grant, deadlines, revealed): Ready) {
        let refusal = match (&*grant.action, &self.commands) {
            (Action::Process(process), Some(commands)) => {
                return commands.start(attempt, process, &grant, &revealed, deadlines);
            }
            (Action::Http(_), _) => {
                let wait = grant
                    .opens
                    .and_then(|opens| Some((opens, self.leader_clock.until(opens)?)));
                attempt.started =
                    attempt.started + wait.map_or(Span::ZERO, |(_, wait)| wait.into());
                let ended = self.until_ended(grant.ticket);
                return self
                    .client
                    .start((attempt, grant, deadlines, revealed), wait, ended);
            }
            (Action::Process(_), None) => "this worker runs no commands: it lacks `shell = true`",
            (Action::Handler(_), _) => "this worker serves no handlers",
        };
        let shared = self.shared.clone();
        tokio::spawn(async move { attempt.fail(&shared, refusal).await });
    }

    /// A call is dropped at once. A command gets TERM now, and KILL at `by`.
    pub fn end(&mut self, ticket: Ticket, by: Time) {
        if self.calls.remove(&ticket).is_some() {
            self.ends.send_replace(());
        } else if let Some(commands) = &self.commands {
            commands.end(ticket, by);
        }
    }

    /// The leader's wall clock has passed this, as a time since the Unix epoch.
    pub fn leader_said(&mut self, time: Duration) {
        self.leader_clock.set(time);
    }

    pub fn renew(&self, time: Time) {
        self.shared.lease.renew(time);
        if let Some(commands) = &self.commands {
            commands.renew(time);
        }
    }

    /// Waits for an attempt to finish, and adds all that have to `batch`. Safe to cancel.
    pub async fn finished(&mut self, batch: &mut Vec<Finished>) {
        let known = batch.len();
        loop {
            let read = tokio::select! {
                Some(read) = self.reading.next(), if !self.reading.is_empty() => read,
                _ = self.results.recv_many(batch, WORKER_BATCH) => break,
            };
            if let Some(ready) = read {
                self.calls.remove(&ready.0.ticket);
                self.begin(ready);
            }
        }
        for (ticket, _) in &batch[known..] {
            self.calls.remove(ticket);
        }
    }

    /// Kills what still runs, and waits for the watchdog to exit.
    pub async fn close(self) {
        if let Some(commands) = self.commands {
            commands.close().await;
        }
    }
}

impl Underway {
    /// `None` if the attempt is over instead.
    async fn read_secrets(
        mut self,
        shared: Arc<Shared>,
        secrets: Secrets,
        grant: Grant,
        deadlines: HoldDeadlines,
        ended: CancellationToken,
    ) -> Option<Ready> {
        let read = tokio::select! {
            biased;
            () = ended.cancelled() => None,
            read = Revealed::read(secrets, grant.action.clone()) => Some(read),
        };
        match read {
            Some(Ok((revealed, mask))) => {
                self.output.mask_with(mask);
                return Some((self, grant, deadlines, revealed));
            }
            Some(Err(error)) => {
                let cause = format!("not started on worker {}: {error:#}", shared.worker);
                self.fail(&shared, &cause).await;
            }
            None => self.withdraw(&shared),
        }
        None
    }

    async fn finish(self, shared: &Shared, verdict: Verdict, code: Option<Code>) {
        let elapsed = clock::now() - self.started;
        let Written { tail, bytes } = self.output.finish().await;
        let outcome = Outcome {
            verdict,
            code,
            elapsed,
            tail,
            output_bytes: bytes,
        };
        // Nobody listens once the worker has gone.
        let _ = shared.results.send((self.ticket, Some(outcome)));
    }

    async fn fail(mut self, shared: &Shared, cause: &str) {
        self.output.remark(cause).await;
        let verdict = Verdict::Failed(Reason::Error);
        self.finish(shared, verdict, None).await;
    }

    fn withdraw(self, shared: &Shared) {
        drop(self.output);
        let _ = shared.results.send((self.ticket, None));
    }
}
