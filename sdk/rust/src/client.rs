//! The API's routes for jobs, runs and timers.

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};
use jiff::Timestamp;
use quorate_api::wire::{self, Page, Stamp};
use quorate_client::Request;
use quorate_worker::driver::random_number;
use reqwest::Method;
use serde::de::DeserializeOwned;

use crate::{Config, Error, Job, Timer, api, bulk};

/// Calls the cluster, and tries node after node through an election. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    nodes: Arc<quorate_client::Client>,
    namespace: Option<String>,
}

/// How to run a job by hand.
#[derive(Clone, Debug, Default)]
pub struct Trigger {
    /// Text that its attempts get.
    pub payload: Option<String>,
    /// The due time that the run is for. Default: now.
    pub at: Option<Timestamp>,
    /// A later trigger with the same key gives the same run. Default: a random one.
    pub idempotency_key: Option<String>,
}

impl Client {
    /// This does not contact the cluster.
    pub fn new(config: Config) -> Result<Client, Error> {
        let (nodes, namespace) = config.connect()?;
        let nodes = Arc::new(nodes);
        Ok(Client { nodes, namespace })
    }

    /// Creates a job. If the name is taken, the error's code is `PreconditionFailed`.
    pub async fn create_job(&self, job: Job) -> Result<api::Job, Error> {
        self.send(self.put(&job).header("if-none-match", "*")).await
    }

    /// Creates a job, or overwrites the one of that name. A paused job stays paused.
    pub async fn put_job(&self, job: Job) -> Result<api::Job, Error> {
        self.send(self.put(&job)).await
    }

    /// Puts any number of jobs, in parts that are each all or none. Give parents before their children.
    pub async fn put_jobs(
        &self,
        jobs: impl IntoIterator<Item = Job>,
    ) -> Result<api::Counts, Error> {
        let request = || Ok(self.request(Method::POST, &["jobs"]));
        let jobs = jobs.into_iter();
        bulk::send(self, request, jobs, |job| &job.0, bulk::JOBS).await
    }

    /// One job, with its status.
    pub async fn job(&self, name: &str) -> Result<api::Job, Error> {
        self.send(self.request(Method::GET, &["jobs", name])).await
    }

    /// Every job, by name.
    pub fn jobs(&self) -> impl Stream<Item = Result<api::Job, Error>> + Send + Unpin + use<> {
        self.list(self.request(Method::GET, &["jobs"]))
    }

    /// Deletes a job. For 30 days, [`Client::undelete_job`] brings it back.
    pub async fn delete_job(&self, name: &str) -> Result<(), Error> {
        let request = self.request(Method::DELETE, &["jobs", name]);
        Ok(self.nodes.delete(request).await?)
    }

    /// Brings back the job last deleted under a name, paused, with its timers and history.
    pub async fn undelete_job(&self, name: &str) -> Result<api::Job, Error> {
        (self.send(self.request(Method::POST, &["jobs", name, "undelete"]))).await
    }

    /// Keeps a job from firing.
    pub async fn pause(&self, job: &str) -> Result<api::Job, Error> {
        (self.send(self.request(Method::POST, &["jobs", job, "pause"]))).await
    }

    /// Lets a paused job fire again.
    pub async fn resume(&self, job: &str) -> Result<api::Job, Error> {
        (self.send(self.request(Method::POST, &["jobs", job, "resume"]))).await
    }

    /// Runs a job now, even if it is paused. This does not wait for the run.
    pub async fn trigger(&self, job: &str, trigger: Trigger) -> Result<api::Run, Error> {
        let body = wire::Trigger {
            payload: trigger.payload,
            at: trigger.at.map(|at| Stamp(at.into())),
            ..wire::Trigger::default()
        };
        let request = (self.request(Method::POST, &["jobs", job, "trigger"])).json(&body);
        self.send(once(request, trigger.idempotency_key)?).await
    }

    /// One run, with its shards and attempts.
    pub async fn run(&self, id: &str) -> Result<api::Run, Error> {
        self.send(self.request(Method::GET, &["runs", id])).await
    }

    /// A job's runs, newest first.
    pub fn runs(
        &self,
        job: &str,
    ) -> impl Stream<Item = Result<api::Run, Error>> + Send + Unpin + use<> {
        self.list(self.request(Method::GET, &["jobs", job, "runs"]))
    }

    /// What each shard of a run gave.
    pub async fn results(&self, run: &str) -> Result<api::Results, Error> {
        (self.send(self.request(Method::GET, &["runs", run, "results"]))).await
    }

    /// Stops a run's attempts and retries.
    pub async fn cancel_run(&self, id: &str) -> Result<api::Run, Error> {
        (self.send(self.request(Method::POST, &["runs", id, "cancel"]))).await
    }

    /// Sets or moves a timer. The same key and time again changes nothing, even once it has fired.
    pub async fn set_timer(&self, job: &str, timer: Timer) -> Result<api::Timer, Error> {
        let key = timer.0.key.as_deref().unwrap_or_default();
        let request = self.request(Method::PUT, &["jobs", job, "timers", key]);
        self.send(request.json(&timer.0)).await
    }

    /// Sets any number of timers, in parts that are each all or none. Give each key once.
    pub async fn set_timers(
        &self,
        job: &str,
        timers: impl IntoIterator<Item = Timer>,
    ) -> Result<api::Counts, Error> {
        let request = || once(self.request(Method::POST, &["jobs", job, "timers"]), None);
        let timers = timers.into_iter();
        bulk::send(self, request, timers, |timer| &timer.0, bulk::TIMERS).await
    }

    /// One timer.
    pub async fn timer(&self, job: &str, key: &str) -> Result<api::Timer, Error> {
        (self.send(self.request(Method::GET, &["jobs", job, "timers", key]))).await
    }

    /// The timers whose keys start with `prefix`, by key.
    pub fn timers(
        &self,
        job: &str,
        prefix: &str,
    ) -> impl Stream<Item = Result<api::Timer, Error>> + Send + Unpin + use<> {
        let request = self.request(Method::GET, &["jobs", job, "timers"]);
        self.list(request.query("prefix", prefix))
    }

    /// Gives the timer, whose `state` says whether it had fired. With a version, a newer timer stays,
    /// and even an unknown key is remembered as cancelled. Without, an unknown key is not found.
    pub async fn cancel_timer(
        &self,
        job: &str,
        key: &str,
        version: Option<u64>,
    ) -> Result<api::Timer, Error> {
        let request = self.request(Method::DELETE, &["jobs", job, "timers", key]);
        self.send(request.query_if("version", version)).await
    }

    /// Cancels the pending timers whose keys start with `prefix`, which cannot be empty. The count
    /// leaves out any that a try with no answer had cancelled.
    pub async fn cancel_timers(&self, job: &str, prefix: &str) -> Result<u64, Error> {
        let request = self.request(Method::DELETE, &["jobs", job, "timers"]);
        let cancelled: wire::Count = self.send(request.query("prefix", prefix)).await?;
        Ok(cancelled.count)
    }

    fn put(&self, job: &Job) -> Request {
        let request = self.request(Method::PUT, &["jobs", job.name()]);
        (request.query_if("namespace", job.0.namespace.as_ref())).json(&job.0)
    }

    /// A program could not tell a node's old copy from the truth, so no read falls back to one.
    fn request(&self, method: Method, path: &[&str]) -> Request {
        let request = Request::new(method, path).never_stale();
        request.query_if("namespace", self.namespace.as_ref())
    }

    pub(crate) async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        Ok(self.nodes.json(request).await?)
    }

    fn list<T: DeserializeOwned + Send + 'static>(
        &self,
        first: Request,
    ) -> impl Stream<Item = Result<T, Error>> + Send + Unpin + use<T> {
        let pages = stream::try_unfold((self.clone(), Some(first)), |(client, request)| async {
            let Some(request) = request else {
                return Ok::<_, Error>(None);
            };
            let page: Page<T> = client.send(request.clone()).await?;
            let next = page.next.map(|cursor| request.query("cursor", cursor));
            let items = stream::iter(page.items.into_iter().map(Ok::<T, Error>));
            Ok(Some((items, (client, next))))
        });
        Box::pin(pages.try_flatten())
    }
}

/// Gives a request an idempotency key, so that it is safe to send again when its answer is lost.
fn once(request: Request, key: Option<String>) -> Result<Request, Error> {
    let random = || random_number().map_err(Error::invalid);
    let key = match key {
        Some(key) => key,
        None => format!("{:016x}{:016x}", random()?, random()?),
    };
    Ok(request.header(wire::IDEMPOTENCY_HEADER, key))
}
