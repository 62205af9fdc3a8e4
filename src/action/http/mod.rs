//! HTTP actions.
//!
//! A request is never sent twice: it moves to another connection only if none of it was written.
//! No error repeats a header's value, or a URL's password or query.

pub mod address;
mod call;
mod dial;
mod pool;

use std::sync::Arc;

use anyhow::Context;
use http_body_util::BodyExt;
use tokio::sync::oneshot;

use super::{CUT_SHORT, OutputWriter, Revealed, Shared, Underway, clock};
use crate::model::{Action, Code, Reason, Verdict};
use crate::protocol::{Grant, Tenure};
use call::Call;
use pool::Pool;

pub(super) struct Client {
    pool: Arc<Pool>,
}

/// How far a call has come.
#[derive(Default)]
struct Progress {
    sent: bool,
    /// Of the last response, once it is known not to lead on to another.
    status: Option<http::StatusCode>,
}

impl Client {
    pub fn new() -> Arc<Client> {
        Arc::new(Client { pool: Pool::new() })
    }

    pub async fn attempt(
        self: Arc<Self>,
        shared: Arc<Shared>,
        mut attempt: Underway,
        grant: Grant,
        revealed: Revealed,
        tenure: Tenure,
        ended: oneshot::Receiver<()>,
    ) {
        let mut progress = Progress::default();
        let allowed = || clock::now() < tenure.end_at(shared.lease.renewed());
        let calling = async {
            let Action::Http(action) = &*grant.action else {
                anyhow::bail!("this is not an HTTP action");
            };
            let call = Call::new(action, &grant, &revealed)?;
            self.call(
                call,
                (&grant, &shared.worker),
                allowed,
                &mut progress,
                &mut attempt.output,
            )
            .await
        };
        // Dropping the call closes its connection there and then.
        let (result, interrupted) = tokio::select! {
            biased;
            _ = ended => (Ok(()), true),
            result = calling => (result, false),
        };
        if let Err(error) = &result {
            attempt.output.remark(&format!("{error:#}")).await;
        }
        let verdict = match progress.status {
            _ if interrupted => CUT_SHORT,
            Some(status) if status.is_success() => Verdict::Succeeded,
            Some(_) => Verdict::Failed(Reason::HttpStatus),
            None if result.is_err() => Verdict::Failed(Reason::Error),
            None if progress.sent => CUT_SHORT,
            None => return attempt.withdraw(&shared),
        };
        let code = progress.status.map(|status| Code::Http(status.as_u16()));
        attempt.finish(&shared, verdict, code).await;
    }

    /// Returns with no status if `allowed` says no before a request.
    async fn call(
        &self,
        mut call: Call,
        (grant, worker): (&Grant, &str),
        allowed: impl Fn() -> bool,
        progress: &mut Progress,
        output: &mut OutputWriter,
    ) -> anyhow::Result<()> {
        loop {
            let host = self.pool.host(call.origin());
            let (mut connection, response) = loop {
                let mut connection = self.pool.connection(&host).await?;
                let request = call.request(grant, worker)?;
                if !allowed() {
                    return Ok(());
                }
                let mut error = match connection.send(request).await {
                    Ok(response) => break (connection, response),
                    Err(error) => error,
                };
                if error.take_message().is_none() || !connection.is_reused() {
                    let origin = call.origin();
                    return Err(error.into_error())
                        .with_context(|| format!("no answer from {origin}"));
                }
            };
            progress.sent = true;
            let (head, mut body) = response.into_parts();
            let refusal = match call.follow(head.status, &head.headers) {
                Ok(true) => continue,
                Ok(false) => Ok(()),
                Err(refusal) => Err(refusal),
            };
            progress.status = Some(head.status);
            while let Some(frame) = connection.drive(body.frame()).await {
                let frame = frame.context("the response broke off")?;
                if let Some(bytes) = frame.data_ref() {
                    output.write(bytes).await;
                }
            }
            host.put_back(connection, &head.headers);
            return refusal;
        }
    }
}
