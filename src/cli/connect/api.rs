//! The API as a command uses it: a client, with the namespace and the output format that were asked
//! for.

use std::num::NonZeroUsize;

use anyhow::Result;
use quorate::server::auth;
use quorate_api::wire;
use quorate_client::{Client, Request};
use reqwest::Method;

use super::answers::{Answer, Pages};
use crate::cli::output::{print_line, print_stderr};
use crate::cli::time::Zone;

const NAMESPACED_ROUTES: [&str; 10] = [
    "apply",
    "audit",
    "calendars",
    "deleted-jobs",
    "jobs",
    "namespace-settings",
    "notify",
    "pause",
    "resume",
    "runs",
];

pub(crate) struct ApiClient {
    pub(crate) client: Client,
    pub(crate) namespace: Option<String>,
    pub(crate) json: bool,
}

impl ApiClient {
    pub(crate) fn get(&self, path: &[&str]) -> Request {
        self.request(Method::GET, path)
    }

    pub(crate) fn post(&self, path: &[&str]) -> Request {
        self.request(Method::POST, path)
    }

    /// Starts a request, with the namespace if its route takes one.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> Request {
        let namespaced = NAMESPACED_ROUTES.contains(&path[0]);
        Request::new(method, path)
            .query_if("namespace", self.namespace.as_ref().filter(|_| namespaced))
    }

    pub(crate) async fn job(&self, name: &str) -> Result<wire::Job> {
        Ok(self.client.json(self.get(&["jobs", name])).await?)
    }

    pub(crate) async fn job_zone(&self, job: &str) -> Result<Zone> {
        Ok(Zone::of(&self.job(job).await?))
    }

    /// The zone of a run's job, which may be in another namespace, or deleted.
    pub(crate) async fn run_zone(&self, run: &wire::Run) -> Result<Zone> {
        let request = self
            .get(&["jobs", &run.job])
            .query("namespace", &run.namespace);
        match self.client.json(request).await {
            Ok(job) => Ok(Zone::of(&job)),
            Err(error) if error.is_not_found() => self.cluster_zone().await,
            Err(error) => Err(error.into()),
        }
    }

    /// The cluster's own zone, for times that belong to no one job.
    pub(crate) async fn cluster_zone(&self) -> Result<Zone> {
        let cluster: wire::Cluster = self
            .client
            .json(self.get(&["cluster"]).never_stale())
            .await?;
        Ok(Zone::named(&cluster.timezone))
    }

    /// Sends a request whose answer is the command's result.
    pub(crate) async fn fetch(&self, request: Request) -> Result<Answer> {
        Ok(Answer::new(self.client.json(request).await?, self.json))
    }

    pub(crate) fn pages(&self, request: Request, limit: Option<NonZeroUsize>) -> Pages<'_> {
        Pages::new(&self.client, request, limit)
    }

    /// Says what was done, unless the output is for a program.
    pub(crate) fn confirm(&self, text: String) -> Result<()> {
        if self.json { Ok(()) } else { print_line(text) }
    }
}

/// Gives a request an idempotency key, so that it is safe to send again when its answer is lost.
pub(crate) fn once(request: Request) -> Request {
    request.header(wire::IDEMPOTENCY_HEADER, auth::random_text())
}

impl Drop for ApiClient {
    fn drop(&mut self) {
        // However the command ends, its user must learn that what it showed may be out of date.
        if let Some(time) = self.client.stale_as_of() {
            print_stderr(format!(
                "warning: the cluster has no quorum, so nothing fires. This is one node's copy, as of {time}, and may be stale."
            ));
        }
    }
}
