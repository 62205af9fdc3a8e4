//! The attempts of `http` jobs: when each is sent, and what its verdict is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use hyper::StatusCode;
use hyper::header::LOCATION;
use parking_lot::Mutex;
use quorate_model::limits::{CONNECT_TIME, RETRY_AFTER, TAIL_BYTES};
use quorate_model::{Action, Code, Http, Reason, Span, Time, Verdict};
use quorate_protocol::{Grant, HoldDeadlines};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::http_request::JobRequest;
use crate::attempt::{Attempt, INTERRUPTED, ReadyAttempt};
use crate::clock::{self, LeaderClock};
use crate::http::{
    Call, Connection, Ending, Flow, Next, Pool, Reply, Request, Reuse, Route, retry_after,
};
use crate::result::{self, RAW_RESULT_BYTES};

/// Removing cancelled calls takes a pass over every queue, so it is done no more often than this.
const REMOVAL_INTERVAL: Duration = Duration::from_millis(10);
/// Of the body of an answer that accepts a call, and leaves its attempt to a callback.
const ACCEPTANCE_BYTES: usize = TAIL_BYTES / 2;
const ENDED_IN_FLIGHT: &str =
    "it was ended after its request was sent, and before the whole answer had come";

/// The calls that were granted ahead of their time, by that time.
type EarlyCalls = BTreeMap<Time, Vec<Box<HttpCall>>>;

pub(super) struct HttpCalls {
    pool: Arc<Pool<HttpCall>>,
    early: Arc<Mutex<EarlyCalls>>,
    leader_clock: LeaderClock,
    /// A change or a close of this asks for the cancelled calls to be removed.
    removals: watch::Sender<()>,
}

struct HttpCall {
    attempt: Attempt,
    grant: Grant,
    deadlines: HoldDeadlines,
    cancellation: CancellationToken,
    job_request: JobRequest,
    /// A call that is granted early has its request built while it waits. Any other builds it when
    /// its turn comes, since in a burst thousands of built requests would push each other out of the
    /// processor's cache.
    request: Option<Box<Request>>,
    /// How many requests may have reached a server. Each redirect adds one.
    sent: usize,
    /// The status of the response that decides the verdict, which is not a redirect that is followed.
    status: Option<StatusCode>,
    /// The response's body so far, if it is to be the result.
    result: Option<Vec<u8>>,
}

impl HttpCalls {
    pub(super) fn new() -> HttpCalls {
        let pool = Pool::new(CONNECT_TIME, Reuse::WhileIdle);
        let (removals, asked) = watch::channel(());
        tokio::spawn(keep_removing_cancelled(pool.clone(), asked));
        HttpCalls {
            pool,
            early: Arc::default(),
            leader_clock: LeaderClock::default(),
            removals,
        }
    }

    pub(super) fn set_leader_time(&mut self, time: Duration) {
        self.leader_clock.set(time);
    }

    pub(super) fn start(
        &self,
        ready: ReadyAttempt,
        http: &Http,
        callback: Option<String>,
        cancellation: CancellationToken,
    ) {
        let ReadyAttempt {
            mut attempt,
            grant,
            deadlines,
            secrets,
            inputs,
        } = ready;
        let early = (grant.opens).and_then(|opens| Some((opens, self.leader_clock.until(opens)?)));
        let worker = &attempt.worker.name;
        let built = JobRequest::new(http, &grant, worker, &secrets, inputs, callback).and_then(
            |job_request| {
                let request = early.map(|_| job_request.build(&grant, worker));
                Ok((job_request, request.transpose()?))
            },
        );
        let (job_request, request) = match built {
            Ok(built) => built,
            Err(error) => return drop(tokio::spawn(attempt.fail(format!("{error:#}")))),
        };
        attempt.started = attempt.started + early.map_or(Span::ZERO, |(_, wait)| wait.into());
        let call = Box::new(HttpCall {
            attempt,
            grant,
            deadlines,
            cancellation,
            job_request,
            request: request.map(Box::new),
            sent: 0,
            status: None,
            result: http.result.then(Vec::new),
        });
        match early {
            Some((opens, wait)) => self.submit_later(call, opens, wait),
            None => self.pool.submit(call),
        }
    }

    /// Finishes the cancelled calls that are still waiting for a connection, soon.
    pub(super) fn remove_cancelled(&self) {
        self.removals.send_replace(());
    }

    /// All calls that open at one time share one timer.
    fn submit_later(&self, call: Box<HttpCall>, opens: Time, wait: Duration) {
        let mut early = self.early.lock();
        let together = early.entry(opens).or_default();
        together.push(call);
        if together.len() == 1 {
            let (pool, early, at) = (self.pool.clone(), self.early.clone(), Instant::now() + wait);
            tokio::spawn(async move {
                clock::sleep_precisely_until(at).await;
                let calls = early.lock().remove(&opens);
                for call in calls.into_iter().flatten() {
                    pool.submit(call);
                }
            });
        }
    }
}

async fn keep_removing_cancelled(pool: Arc<Pool<HttpCall>>, mut asked: watch::Receiver<()>) {
    while asked.changed().await.is_ok() {
        pool.remove_cancelled();
        tokio::time::sleep(REMOVAL_INTERVAL).await;
    }
    pool.remove_cancelled();
}

impl HttpCall {
    /// Says whether there is a request left to send: a redirect's, or this one, if it was returned.
    async fn send(&mut self, connection: &mut Connection) -> anyhow::Result<bool> {
        if clock::now() >= self.deadlines.end_at(self.attempt.worker.renewal.get()) {
            return Ok(false);
        }
        let request = match self.request.take() {
            Some(request) => *request,
            None => (self.job_request).build(&self.grant, &self.attempt.worker.name)?,
        };
        self.sent += 1;
        let reply = connection.send(request).await;
        let head = match reply.with_context(|| format!("no answer from {}", self.origin()))? {
            Reply::Head(head) => head,
            Reply::Returned(request) => {
                self.sent -= 1;
                self.request = Some(Box::new(request));
                return Ok(true);
            }
        };
        let location = head.headers.get(LOCATION);
        let location = location.map(|value| String::from_utf8_lossy(value.as_bytes()));
        let is_success = self.is_success(head.status);
        let followed = match is_success {
            true => Ok(false),
            false => self.job_request.follow(head.status, location.as_deref()),
        };
        if let Ok(true) = followed {
            return Ok(true);
        }
        self.status = Some(head.status);
        if !is_success {
            let asked = retry_after(&head.headers, || jiff::Timestamp::now().into());
            self.attempt.retry_after = asked.map(|wait| wait.min(RETRY_AFTER));
        } else if self.grant.action.completes_by_callback() {
            return self.read_acceptance(connection).await.map(|()| false);
        }
        while let Some(bytes) = (connection.read_body().await).context("the response broke off")? {
            if let Some(result) = &mut self.result
                && result.len() <= RAW_RESULT_BYTES
            {
                result.extend_from_slice(&bytes);
            }
            self.attempt.output.write(&bytes).await;
        }
        followed
    }

    /// The callback's output is added to this in the cluster, so none of it may go to a file here.
    async fn read_acceptance(&mut self, connection: &mut Connection) -> anyhow::Result<()> {
        let mut body = Vec::new();
        while let Some(bytes) = (connection.read_body().await).context("the response broke off")? {
            body.extend_from_slice(&bytes);
            if body.len() > ACCEPTANCE_BYTES {
                let note = format!("the answer has over {ACCEPTANCE_BYTES} bytes, and is not kept");
                self.attempt.output.write_note(&note).await;
                return Ok(());
            }
        }
        self.attempt.output.write(&body).await;
        Ok(())
    }

    fn is_success(&self, status: StatusCode) -> bool {
        matches!(&*self.grant.action, Action::Http(http) if http.options().is_success(status.as_u16()))
    }
}

impl Call for HttpCall {
    type Output = anyhow::Result<()>;

    fn origin(&self) -> &str {
        self.job_request.origin()
    }

    fn route(&self) -> Option<&Arc<Route>> {
        self.job_request.route()
    }

    fn flow(&self) -> Flow {
        [self.grant.job.namespace_hash(), self.grant.ticket.run.job.0]
    }

    fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    async fn exchange(&mut self, connection: &mut Connection) -> Next<Self::Output> {
        match self.send(connection).await {
            Ok(true) => Next::Requeue,
            done => Next::Finish(done.map(drop)),
        }
    }

    async fn finish(mut self: Box<Self>, ending: Ending<Self::Output>) {
        let (error, cancelled) = match ending {
            Ending::Finished(result) => (result.err(), false),
            Ending::Unreachable(error) => (Some(error), false),
            Ending::Cancelled => (None, true),
        };
        if let Some(error) = &error {
            self.attempt.output.write_note(&format!("{error:#}")).await;
        } else if cancelled && self.sent > 0 {
            self.attempt.output.write_note(ENDED_IN_FLIGHT).await;
        }
        // Once there is a status it decides, even if the body then broke off, unless that body is the result.
        let verdict = match self.status {
            Some(_) if cancelled => INTERRUPTED,
            Some(status) if self.is_success(status) => {
                let result = match (&self.result, error) {
                    (None, _) => Ok(None),
                    (Some(body), None) => result::check(body),
                    (Some(_), Some(_)) => Err("the result is not whole".into()),
                };
                return self
                    .attempt
                    .succeed(Code::Http(status.as_u16()), result)
                    .await;
            }
            Some(_) => Verdict::Failed(Reason::HttpStatus),
            None if error.is_some() => Verdict::Failed(Reason::Error),
            None if self.sent > 0 => INTERRUPTED,
            None => return self.attempt.disown(),
        };
        let code = self.status.map(|status| Code::Http(status.as_u16()));
        self.attempt.finish(verdict, code).await;
    }
}
