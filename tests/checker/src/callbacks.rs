//! What callbacks mean for their attempts.
//!
//! The execution of such an attempt is only its call, which succeeds if the receiver accepts it. How the
//! attempt ends, and how long it keeps its shard, follow from the callbacks that the receiver sent.

use quorate_api::wire::Attempt;
use quorate_model::{Overlap, Reason, RunState, Span, Time};

use crate::history::{Ask, Callback, Execution, Receipt};
use crate::job_history::JobHistory;
use crate::report::{Promise, Report};

/// An attempt whose call reached a receiver that was to call back.
pub(crate) struct Handover<'a> {
    job: &'a JobHistory<'a>,
    call: &'a Execution,
    callbacks: &'a [Callback],
    /// The cluster's record, unless that is gone.
    attempt: Option<&'a Attempt>,
}

pub(crate) fn check(job: &JobHistory, report: &mut Report) {
    for handover in (job.executions.iter()).filter_map(|call| Handover::of(job, call)) {
        for callback in handover.callbacks {
            handover.check_receipt(callback, report);
        }
        handover.check_timeout(report);
    }
}

/// What a callback said, if the attempt ended by one.
fn ending_by_callback(attempt: &Attempt) -> Option<bool> {
    match (attempt.state, attempt.reason) {
        (RunState::Succeeded, _) => Some(true),
        (RunState::Failed, Some(Reason::Callback)) => Some(false),
        _ => None,
    }
}

impl<'a> Handover<'a> {
    pub(crate) fn of(job: &'a JobHistory<'a>, call: &'a Execution) -> Option<Handover<'a>> {
        Some(Handover {
            job,
            call,
            callbacks: job.history.callbacks.get(&call.fence)?,
            attempt: job.attempt(&call.run, call.shard, call.attempt),
        })
    }

    /// P3: whether the attempt can have been ended by a callback that said so.
    pub(crate) fn may_have_said(&self, succeeded: bool) -> bool {
        (self.callbacks.iter()).any(|each| each.succeeded == succeeded && each.may_have_counted())
    }

    /// P6: an acknowledged callback decides its attempt for good. P3: one is refused only for a reason.
    fn check_receipt(&self, callback: &Callback, report: &mut Report) {
        let said = Some(callback.succeeded);
        let complaint = || {
            let (name, all, attempt) = (self.call.name(), self.callbacks, self.attempt);
            format!("{name} has {callback:?} among {all:?}, and is {attempt:?}")
        };
        let is_right = match callback.receipt {
            Receipt::Unknown | Receipt::Unavailable => return,
            Receipt::Counted | Receipt::Repeated => {
                let all = || self.callbacks.iter();
                let with = |receipt: Receipt| all().filter(move |each| each.receipt == receipt);
                let mut acknowledged = with(Receipt::Counted).chain(with(Receipt::Repeated));
                let stands = with(Receipt::Counted).count() <= 1
                    && acknowledged.all(|other| other.succeeded == callback.succeeded)
                    && (self.attempt).is_none_or(|attempt| ending_by_callback(attempt) == said);
                let unit = match callback.receipt {
                    Receipt::Counted => "callbacks",
                    _ => "repeated callbacks",
                };
                return report.expect(Promise::Durable, unit, stands, complaint);
            }
            Receipt::Conflict => self.attempt.is_none_or(|attempt| {
                attempt.state != RunState::Running && ending_by_callback(attempt) != said
            }),
            Receipt::NotFound => !self.job.has_all_runs(),
            Receipt::Unexpected(_) => false,
        };
        report.expect(
            Promise::AccountedFor,
            "refused callbacks",
            is_right,
            complaint,
        );
    }

    /// P3: the wait for a callback is as long as `timeout` says.
    fn check_timeout(&self, report: &mut Report) {
        let (Some(attempt), (earliest, latest)) = (self.attempt, self.times_out()) else {
            return;
        };
        let (unit, is_right) = match (attempt.reason, attempt.finished_at) {
            (Some(Reason::Timeout), Some(end)) => ("callback timeouts", end.0 >= earliest),
            // The cluster times the wait only once it has heard the answer, or given the node up.
            _ if ending_by_callback(attempt).is_some() && !self.may_be_in_doubt() => {
                let mut counted = self.callbacks.iter().filter(|each| each.may_have_counted());
                ("callbacks in time", counted.any(|each| each.sent <= latest))
            }
            _ => return,
        };
        report.expect(Promise::AccountedFor, unit, is_right, || {
            let (name, callbacks) = (self.call.name(), self.callbacks);
            format!(
                "{name} had until {earliest} or {latest}, and is {attempt:?} after {callbacks:?}"
            )
        });
    }

    /// The earliest and the latest that its `timeout` can have run out.
    fn times_out(&self) -> (Time, Time) {
        let (history, specs) = (self.job.history, self.job.specs.iter());
        let timeouts = specs
            .filter(|spec| spec.action.completes_by_callback())
            .filter_map(|spec| spec.timeout);
        // One clock may have been behind at the claim, and another ahead at the end.
        let margin = history.latency + Span(2 * history.skew().0);
        let claimed = self.attempt.map_or(self.call.due, |each| each.started_at.0);
        (
            claimed + timeouts.clone().min().unwrap_or_default() - margin,
            self.call.started + timeouts.max().unwrap_or_default() + margin,
        )
    }

    /// Whether a fault can have kept the receiver's answer from the leader.
    fn may_be_in_doubt(&self) -> bool {
        let (history, call) = (self.job.history, self.call);
        let mut faults = history.faults_near(call.started, call.alive + history.latency);
        faults.any(|fault| fault.touches(&call.worker))
    }

    /// P4: whether a later attempt of its shard may start when it did.
    pub(crate) fn makes_way_for(&self, next: &Execution) -> bool {
        let (job, call) = (self.job, self.call);
        let mut cancels = job.asked(|ask| match ask {
            Ask::Cancel { run } => *run == call.run,
            ask => matches!(ask, Ask::Delete),
        });
        let mut counted = self.callbacks.iter().filter(|each| each.may_have_counted());
        let may_be_replaced = job.ever(|spec| spec.overlap == Overlap::Replace)
            && (next.run != call.run || job.reruns(&call.run) > 0);
        let may_have_ended = counted.any(|each| each.sent <= next.started)
            || (call.succeeded == Some(false) && call.alive <= next.started)
            || self.times_out().0 <= next.started
            || cancels.any(|cancel| cancel.sent <= next.started && call.due <= cancel.latest())
            || may_be_replaced;
        match self.may_be_in_doubt() {
            true => may_have_ended || (next.is_scheduled() && next.attempt == 1),
            false => may_have_ended && call.started <= next.started,
        }
    }
}
