//! Sets a worker up, starts it and stops it.

use std::collections::BTreeMap;
use std::time::Duration;

use quorate_api::document::{JobDoc, check_labels, check_name};
use quorate_model::{Profile, limits};
use quorate_worker::driver::random_number;
use quorate_worker::remote::Nodes;
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::declarations::Readiness;
use crate::handlers::{self, Handler};
use crate::serving::Serving;
use crate::{Attempt, BoxError, Config, Error, Job};

/// `timeout` and some supervisors send one signal both to a process and to its group.
const REPEATED_SIGNAL: Duration = Duration::from_secs(1);

/// Serves the handlers of one group. All instances of an application share the group.
#[must_use]
pub struct Worker {
    group: String,
    config: Config,
    name: Option<String>,
    labels: BTreeMap<String, String>,
    slots: u32,
    drain: Duration,
    handlers: Vec<(String, Handler)>,
    jobs: Vec<Job>,
}

/// A worker that has started. Dropping it drops every handler's future with no drain, and their
/// attempts are lost.
#[must_use = "dropping it stops the worker"]
pub struct RunningWorker {
    stop: CancellationToken,
    readiness: watch::Receiver<Readiness>,
    ended: oneshot::Receiver<Result<(), Error>>,
    _abort: DropGuard,
}

impl Worker {
    /// A worker with no handlers yet, which finds its cluster in the environment.
    pub fn new(group: impl Into<String>) -> Worker {
        Worker {
            group: group.into(),
            config: Config::default(),
            name: None,
            labels: BTreeMap::new(),
            slots: 16,
            drain: Duration::from_secs(30),
            handlers: Vec::new(),
            jobs: Vec::new(),
        }
    }

    /// How to reach the cluster.
    pub fn config(self, config: Config) -> Worker {
        Worker { config, ..self }
    }

    /// No two live processes may share a name. Default: the host's, the process id and a random part.
    pub fn name(self, name: impl Into<String>) -> Worker {
        let name = Some(name.into());
        Worker { name, ..self }
    }

    /// Adds a label for a job's `selector` to match.
    pub fn label(mut self, label: impl Into<String>, value: impl Into<String>) -> Worker {
        self.labels.insert(label.into(), value.into());
        self
    }

    /// The most attempts at once, up to 100,000. Default: 16.
    pub fn slots(self, slots: u32) -> Worker {
        Worker { slots, ..self }
    }

    /// How long attempts may go on once the worker is stopped. Default: 30 seconds.
    pub fn drain(self, drain: Duration) -> Worker {
        Worker { drain, ..self }
    }

    /// Serves a handler for jobs that are defined elsewhere.
    ///
    /// What it returns in `Ok` is the attempt's result, as JSON. An error or a panic fails the attempt.
    pub fn handle<F, T, E>(
        mut self,
        name: impl Into<String>,
        handler: impl Fn(Attempt) -> F + Send + Sync + 'static,
    ) -> Worker
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Serialize,
        E: Into<BoxError>,
    {
        self.handlers.push((name.into(), handlers::erase(handler)));
        self
    }

    /// Serves a handler under the job's name, and has the worker create or update the job.
    pub fn declare<F, T, E>(
        mut self,
        job: Job,
        handler: impl Fn(Attempt) -> F + Send + Sync + 'static,
    ) -> Worker
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Serialize,
        E: Into<BoxError>,
    {
        let name = job.name().to_owned();
        self.jobs.push(job);
        self.handle(name, handler)
    }

    /// Serves until SIGTERM or Ctrl-C, and then drains. Another signal, a second or more later, ends the
    /// process with status 1, and so does a handler that outlasts the drain and ignores its stop. This is
    /// for a program that does nothing else, since it takes over both signals.
    pub async fn run(self) -> Result<(), Error> {
        let listen = |kind| signal(kind).map_err(Error::invalid);
        let mut signals = (
            listen(SignalKind::terminate())?,
            listen(SignalKind::interrupt())?,
        );
        let stop = CancellationToken::new();
        let insisted = async {
            let mut next = async || {
                tokio::select! {
                    _ = signals.0.recv() => {}
                    _ = signals.1.recv() => {}
                }
                tokio::time::Instant::now()
            };
            let first = next().await;
            stop.cancel();
            while next().await - first < REPEATED_SIGNAL {}
        };
        let cause = tokio::select! {
            ended = self.run_until(stop.cancelled()) => match ended {
                Err(Error::Abandoned(cause)) => cause,
                ended => return ended,
            },
            () = insisted => "a second signal cut the drain short".into(),
        };
        // Returning would leave the runtime waiting for blocked threads, with no signal to end it.
        eprintln!("quorate: {cause}");
        std::process::exit(1)
    }

    /// Serves until `shutdown` completes, and then drains. While the cluster is down it keeps trying.
    ///
    /// If the cluster refuses the token or a declared job at the start, this drains and fails, since a
    /// job that never runs must not go unseen. To serve the other jobs instead, use [`Worker::start`].
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        let running = self.start()?;
        let refusal = tokio::select! {
            () = shutdown => Ok(()),
            Err(refusal) = running.ready() => Err(refusal),
        };
        match running.stop().await {
            abandoned @ Err(Error::Abandoned(_)) => abandoned,
            stopped => refusal.and(stopped),
        }
    }

    /// Starts serving in the background. Handlers run on the Tokio runtime that calls this.
    pub fn start(self) -> Result<RunningWorker, Error> {
        let serving = self.check()?;
        let (stop, abort) = (CancellationToken::new(), CancellationToken::new());
        let (ready, readiness) = watch::channel(None);
        let (end, ended) = oneshot::channel();
        let running = RunningWorker {
            stop: stop.clone(),
            readiness,
            ended,
            _abort: abort.clone().drop_guard(),
        };
        // A runtime that shuts down drops this task, and the worker then takes no more work for it.
        let (guard, aborted) = (abort.clone().drop_guard(), abort.clone().cancelled_owned());
        serving.runtime.spawn(async move {
            aborted.await;
            drop(guard);
        });
        let serve = move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build().map_err(Error::invalid)?;
            let ended = runtime.block_on(abort.run_until_cancelled(serving.run(stop, &ready)));
            // A name lookup that hangs must not keep the worker from ending.
            runtime.shutdown_background();
            if let Some(Err(cause)) = &ended {
                tracing::error!("the worker has stopped: {cause}");
            }
            let ended = ended.unwrap_or_else(|| Err(has_stopped()));
            ready.send_replace(Some(ended.clone().and(Err(has_stopped()))));
            ended
        };
        let thread = std::thread::Builder::new().name("quorate".into());
        (thread.spawn(move || drop(end.send(serve())))).map_err(Error::invalid)?;
        Ok(running)
    }

    /// Refuses at once what the cluster would refuse only when it can be reached.
    fn check(self) -> Result<Serving, Error> {
        let checked = |field, name: &str| check_name(field, name).map_err(Error::invalid);
        let group = checked("group", &self.group)?;
        let name = self.name.map_or_else(unique_name, Ok)?;
        check_labels("label", &self.labels).map_err(Error::invalid)?;
        if !(1..=limits::SLOTS).contains(&self.slots) {
            let (slots, most) = (self.slots, limits::SLOTS);
            return Err(Error::Invalid(format!(
                "slots: {slots} is not from 1 to {most}"
            )));
        }
        let mut handlers = BTreeMap::new();
        for (name, handler) in self.handlers {
            if handlers
                .insert(checked("handler", &name)?, handler)
                .is_some()
            {
                return Err(Error::Invalid(format!("two handlers are named {name:?}")));
            }
        }
        let jobs = self.jobs.into_iter().map(|job| declaration(job, &group));
        let jobs = jobs.collect::<Result<_, _>>()?;
        let (client, namespace) = self.config.connect()?;
        Ok(Serving {
            nodes: Nodes::new(client, namespace),
            name: checked("name", &name)?,
            profile: Profile {
                group: Some(group),
                handlers: handlers.keys().cloned().collect(),
                labels: self.labels,
                slots: self.slots,
                ..Profile::default()
            },
            drain: self.drain,
            handlers,
            jobs,
            runtime: Handle::try_current().map_err(Error::invalid)?,
        })
    }
}

impl RunningWorker {
    /// Waits until the worker has joined the cluster and its declared jobs exist, or gives the cluster's
    /// refusal. A worker with a refused job still serves the others, and keeps declaring that one.
    pub async fn ready(&self) -> Result<(), Error> {
        let mut readiness = self.readiness.clone();
        let known = readiness.wait_for(Option::is_some).await;
        (known.ok().and_then(|known| known.clone())).unwrap_or_else(|| Err(has_stopped()))
    }

    /// Drains: takes no more work, lets attempts finish, and delivers their results. Keep what the
    /// handlers use open until this returns. It fails if a handler or a result had to be left behind.
    pub async fn stop(self) -> Result<(), Error> {
        self.stop.cancel();
        self.ended.await.unwrap_or_else(|_| Err(has_stopped()))
    }
}

fn has_stopped() -> Error {
    Error::Unfinished("the worker has stopped".into())
}

fn declaration(job: Job, group: &str) -> Result<JobDoc, Error> {
    let name = job.name().to_owned();
    let is_other = |given: &str, own: &str| !given.is_empty() && given != own;
    match &job.0.handler {
        Some(handler) if is_other(&handler.group, group) || is_other(&handler.name, &name) => {
            Err(Error::Invalid(format!(
                "the declared job {name:?} names a handler other than its own"
            )))
        }
        _ => Ok(job.handler(group, name).0),
    }
}

fn unique_name() -> Result<String, Error> {
    let host = nix::unistd::gethostname().unwrap_or_default();
    let random = random_number().map_err(Error::invalid)? as u32;
    let (host, process) = (host.to_string_lossy(), std::process::id());
    Ok(format!("{host:.150}-{process}-{random:08x}"))
}
