//! An attempt under way, whatever its action, and the ways in which it can end.

use std::sync::Arc;

use quorate_model::{Code, Name, Outcome, Reason, Span, Ticket, Time, Verdict};
use quorate_protocol::{Grant, HoldDeadlines};
use tokio::sync::mpsc;

use crate::clock::{self, LastRenewal};
use crate::inputs::Inputs;
use crate::output::{OutputStore, OutputSummary, OutputWriter};
use crate::result::CheckedResult;
use crate::secrets::SecretValues;

/// An attempt that is over. It has no outcome if it surely never began.
pub type Finished = (Ticket, Option<Outcome>);

/// The verdict of every attempt that was ended from outside. The session knows why it was ended,
/// and puts that reason in its place.
pub const INTERRUPTED: Verdict = Verdict::Lost(Reason::WorkerLost);

/// What all attempts of one worker share.
pub(crate) struct WorkerContext {
    pub(crate) name: Name,
    pub(crate) renewal: LastRenewal,
    pub(crate) outputs: Arc<OutputStore>,
    pub(crate) results: mpsc::UnboundedSender<Finished>,
}

/// Each way of ending consumes it, so it is reported at most once.
pub(crate) struct Attempt {
    pub(crate) worker: Arc<WorkerContext>,
    pub(crate) ticket: Ticket,
    pub(crate) started: Time,
    pub(crate) output: OutputWriter,
    /// What its receiver asked for, should it fail.
    pub(crate) retry_after: Option<Span>,
}

/// An attempt with all that its action needs to begin.
pub(crate) struct ReadyAttempt {
    pub(crate) attempt: Attempt,
    pub(crate) grant: Grant,
    pub(crate) deadlines: HoldDeadlines,
    pub(crate) secrets: SecretValues,
    /// `None` if the run has no parents, or the action has no use for them.
    pub(crate) inputs: Option<Inputs>,
}

impl Attempt {
    pub(crate) fn new(worker: Arc<WorkerContext>, grant: &Grant) -> Attempt {
        Attempt {
            ticket: grant.ticket,
            started: clock::now(),
            output: worker.outputs.writer(grant.fence),
            retry_after: None,
            worker,
        }
    }

    pub(crate) async fn finish(self, verdict: Verdict, code: Option<Code>) {
        self.report(verdict, code, None).await;
    }

    /// Finishes an action that went well. It still fails if it gave a result that cannot be used.
    pub(crate) async fn succeed(mut self, code: Code, result: CheckedResult) {
        match result {
            Ok(result) => self.report(Verdict::Succeeded, Some(code), result).await,
            Err(cause) => {
                self.output.write_note(&cause).await;
                (self.finish(Verdict::Failed(Reason::BadResult), Some(code))).await;
            }
        }
    }

    async fn report(self, verdict: Verdict, code: Option<Code>, result: Option<Box<str>>) {
        let elapsed = clock::now() - self.started;
        let OutputSummary { tail, bytes } = self.output.finish().await;
        let outcome = Outcome {
            verdict,
            code,
            elapsed,
            tail,
            output_bytes: bytes,
            result,
            retry_after: self.retry_after,
        };
        // Nobody listens once the worker has gone.
        let _ = self.worker.results.send((self.ticket, Some(outcome)));
    }

    /// Finishes with the reason `error`, and with the cause as the last line of the output.
    pub(crate) async fn fail(mut self, cause: String) {
        self.output.write_note(&cause).await;
        self.finish(Verdict::Failed(Reason::Error), None).await;
    }

    /// Reports that nothing was sent or run, so that the leader may grant the attempt again.
    pub(crate) fn disown(self) {
        drop(self.output);
        let _ = self.worker.results.send((self.ticket, None));
    }
}
