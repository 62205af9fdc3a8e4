//! One attempt of an HTTP action: each request and response on its way, and its verdict.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use quorate_model::{Action, Code, Reason, Verdict};
use quorate_protocol::{Grant, HoldDeadlines};
use tokio_util::sync::CancellationToken;

use super::call::Call;
use super::connection::Connection;
use super::host::{Host, Rank};
use crate::action::{CUT_SHORT, Ready, Shared, Underway, clock};

pub struct Attempt {
    pub ended: CancellationToken,
    pub rank: Rank,
    underway: Underway,
    grant: Grant,
    deadlines: HoldDeadlines,
    call: Call,
    /// Made beforehand, so that little is left to do when its time comes.
    request: Vec<u8>,
    sent: bool,
    /// Of the last response, once it is known not to lead on to another.
    status: Option<http::StatusCode>,
}

/// What follows an exchange.
pub enum Next {
    /// It was redirected, or its connection was found closed.
    Again,
    /// It has its last response, or its hold has run out.
    Done,
    CutShort,
}

impl Attempt {
    /// `None` if it has failed instead.
    pub fn prepare(
        (underway, grant, deadlines, revealed): Ready,
        ended: CancellationToken,
        shared: &Arc<Shared>,
    ) -> Option<Box<Attempt>> {
        let call = match &*grant.action {
            Action::Http(action) => Call::new(action, &grant, &revealed),
            _ => Err(anyhow!("this is not an HTTP action")),
        };
        match call {
            Ok(call) => Some(Box::new(Attempt {
                request: call.request(&grant, &shared.worker),
                ended,
                rank: grant.timer.as_ref().map_or(Rank::Run, |_| Rank::Timer),
                underway,
                grant,
                deadlines,
                call,
                sent: false,
                status: None,
            })),
            Err(error) => {
                let shared = shared.clone();
                tokio::spawn(async move { underway.fail(&shared, &format!("{error:#}")).await });
                None
            }
        }
    }

    /// Where its next request goes.
    pub fn origin(&self) -> &str {
        self.call.origin()
    }

    pub async fn exchange(
        &mut self,
        mut connection: Connection,
        host: &Mutex<Host<Box<Attempt>>>,
        shared: &Shared,
    ) -> anyhow::Result<Next> {
        self.rank = Rank::Again;
        if connection.is_reused() && !connection.is_usable() {
            return Ok(Next::Again);
        }
        if clock::now() >= self.deadlines.end_at(shared.lease.renewed()) {
            return Ok(Next::Done);
        }
        self.sent = true;
        let answer = connection.send(std::mem::take(&mut self.request)).await;
        let mut head = answer.with_context(|| format!("no answer from {}", self.origin()))?;
        let followed = self.call.follow(head.status, head.location.as_deref());
        if let Ok(true) = followed {
            self.request = self.call.request(&self.grant, &shared.worker);
            return Ok(Next::Again);
        }
        self.status = Some(head.status);
        while let Some(bytes) =
            (connection.content(&mut head.body).await).context("the response broke off")?
        {
            self.underway.output.write(bytes).await;
        }
        head.persists &= !self.call.asks_to_close();
        let _unwanted = host.lock().put_back(connection, &head);
        followed.map(|_| Next::Done)
    }

    pub async fn conclude(mut self: Box<Self>, last: anyhow::Result<Next>, shared: &Shared) {
        let remark = match &last {
            Err(error) => Some(format!("{error:#}")),
            Ok(Next::CutShort) if self.sent => Some(
                "it was ended after its request was sent, and before the whole answer had come"
                    .into(),
            ),
            Ok(_) => None,
        };
        if let Some(remark) = remark {
            self.underway.output.remark(&remark).await;
        }
        let verdict = match self.status {
            Some(_) if matches!(last, Ok(Next::CutShort)) => CUT_SHORT,
            Some(status) if status.is_success() => Verdict::Succeeded,
            Some(_) => Verdict::Failed(Reason::HttpStatus),
            None if last.is_err() => Verdict::Failed(Reason::Error),
            None if self.sent => CUT_SHORT,
            None => return self.underway.withdraw(shared),
        };
        let code = self.status.map(|status| Code::Http(status.as_u16()));
        self.underway.finish(shared, verdict, code).await;
    }
}
