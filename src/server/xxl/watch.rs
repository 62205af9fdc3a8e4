//! One attempt on an executor, from its claim to its verdict. Pure: every time is passed in.
//!
//! An executor tells nothing of an attempt but its callback, which may never come: the executor may
//! have restarted, or the leader may have died before `/run`. So every wait here has an end.
//!
//! ```text
//!              idle              still idle after a lease
//!   Running  -------->  Idle  ----------------------------->  ends as lost
//!      |     <--------    |
//!      |       busy       |
//!      +--------+---------+
//!               | cancelled, or timed out
//!               v
//!           Stopping  ----------------------------------->  ends as cancelled or timed out
//!                        a lease after the first /kill
//! ```
//!
//! While Running or Idle, the proxy asks `/idleBeat` ten times a lease. While Stopping, it repeats
//! `/kill` at that pace until the executor answers. A callback ends the attempt from any state. A
//! success always stands, and a failure while Stopping takes the reason for the kill.

use quorate_engine::{Claim, ExecutorResult, State};
use quorate_model::{Fence, Outcome, Reason, Span, Ticket, Time, Verdict};

use super::protocol::SUCCESS;

const TIMED_OUT: i64 = 502;
/// `/idleBeat` is asked, or a failed `/kill` repeated, this many times in a lease.
const CHECKS_PER_LEASE: u64 = 10;
const LONGEST_CHECK_INTERVAL: Span = Span::seconds(5);

#[derive(Debug)]
pub(super) struct AttemptWatch {
    pub fence: Fence,
    /// The job's id as the executor knows it.
    pub job: u32,
    started: Time,
    timeout: Time,
    lease: Span,
    next_check: Time,
    idle_since: Option<Time>,
    /// Set once the attempt must be killed: the verdict that it gets unless it succeeds first.
    stop_verdict: Option<Verdict>,
    /// When to stop waiting for the callback, from the first `/kill` on.
    give_up: Time,
    killed: bool,
    /// No callback is to be expected any more.
    gone: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Wait,
    AskIfIdle,
    Kill,
    End(Outcome),
}

impl AttemptWatch {
    /// Starts watching a claim in the state, which an earlier term may have made.
    pub(super) fn of(
        state: &State,
        ticket: Ticket,
        claim: &Claim,
        now: Time,
    ) -> Option<AttemptWatch> {
        let job = state.job(ticket.run.job)?;
        let run = state.runs(job).get(ticket.run.number);
        let attempt = run
            .as_ref()
            .and_then(|run| run.attempts().find(|each| each.fence == claim.fence));
        let id = (job.spec().action.handler()).map_or(0, |handler| handler.xxl_id(job.id()));
        let started = attempt.map_or(now, |attempt| attempt.started);
        Some(AttemptWatch::new(
            claim.fence,
            id,
            started,
            job.spec().timeout,
            claim.lease,
        ))
    }

    fn new(
        fence: Fence,
        job: u32,
        started: Time,
        timeout: Option<Span>,
        lease: Span,
    ) -> AttemptWatch {
        AttemptWatch {
            fence,
            job,
            started,
            timeout: timeout.map_or(Time::MAX, |timeout| started + timeout),
            lease,
            next_check: started + check_interval(lease),
            idle_since: None,
            stop_verdict: None,
            give_up: Time::MAX,
            killed: false,
            gone: false,
        }
    }

    /// Moves to Stopping if the cluster has `stopped` the attempt, or its timeout has passed.
    pub(super) fn check_stop(&mut self, stopped: bool, now: Time) {
        let verdict = match () {
            () if self.stop_verdict.is_some() => return,
            () if stopped => Verdict::Cancelled(Reason::ByHand),
            () if now >= self.timeout => Verdict::Failed(Reason::Timeout),
            () => return,
        };
        (self.stop_verdict, self.next_check) = (Some(verdict), now);
    }

    /// If not, [`AttemptWatch::step`] would say to wait.
    pub(super) fn may_have_step(&self, now: Time) -> bool {
        self.gone || now >= self.next_check.min(self.give_up)
    }

    /// The next thing to do. Ask only while no other call about the job is under way.
    pub(super) fn step(&mut self, now: Time) -> Step {
        match self.stop_verdict {
            Some(verdict) if now >= self.give_up => {
                let note = "the executor was told to kill the job, and gave no result";
                return Step::End(self.outcome_without_result(verdict, note, now));
            }
            None if self.gone => {
                let note = "the executor is not running the job, and gave no result";
                return Step::End(self.outcome_without_result(
                    Verdict::Lost(Reason::WorkerLost),
                    note,
                    now,
                ));
            }
            _ if now < self.next_check || self.killed => return Step::Wait,
            _ => self.next_check = now + check_interval(self.lease),
        }
        if self.stop_verdict.is_none() {
            return Step::AskIfIdle;
        }
        self.give_up = self.give_up.min(now + self.lease);
        Step::Kill
    }

    /// Records that the executor has answered `/kill`.
    pub(super) fn kill_answered(&mut self) {
        self.killed = true;
    }

    /// Records an answer to `/idleBeat`. An idle executor may still be about to send the callback,
    /// so it gets a whole lease, unless the attempt is already `lost` and has had one.
    pub(super) fn idle_answered(&mut self, idle: bool, lost: bool, now: Time) {
        self.idle_since = idle.then(|| self.idle_since.unwrap_or(now));
        self.gone = (self.idle_since).is_some_and(|since| lost || now - since >= self.lease);
    }

    /// Turns the executor's result into an outcome. `None` if `/run` was never sent.
    pub(super) fn outcome(&self, result: ExecutorResult, now: Time) -> Option<Outcome> {
        let ExecutorResult::Said { code, tail, bytes } = result else {
            return None;
        };
        // Most executors report a kill or a timeout as a plain failure.
        let verdict = match (code, self.stop_verdict) {
            (SUCCESS, _) => Verdict::Succeeded,
            (_, Some(verdict)) => verdict,
            (TIMED_OUT, None) => Verdict::Failed(Reason::Timeout),
            (_, None) => Verdict::Failed(Reason::Error),
        };
        Some(Outcome {
            verdict,
            code: None,
            elapsed: now - self.started,
            tail,
            output_bytes: bytes,
            result: None,
            retry_after: None,
        })
    }

    fn outcome_without_result(&self, verdict: Verdict, note: &str, now: Time) -> Outcome {
        let tail = format!("[quorate: {note}]\n");
        Outcome {
            verdict,
            code: None,
            elapsed: now - self.started,
            output_bytes: tail.len() as u64,
            tail: tail.into(),
            result: None,
            retry_after: None,
        }
    }
}

fn check_interval(lease: Span) -> Span {
    Span(lease.0 / CHECKS_PER_LEASE).min(LONGEST_CHECK_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::xxl::protocol::executor_result;

    fn at(seconds: i64) -> Time {
        Time(seconds * 1000)
    }

    fn watch(timeout: Option<Span>) -> AttemptWatch {
        AttemptWatch::new(Fence(1), 7, at(0), timeout, Span::seconds(10))
    }

    fn ended(step: Step) -> Option<Verdict> {
        match step {
            Step::End(outcome) => Some(outcome.verdict),
            _ => None,
        }
    }

    #[test]
    fn only_a_whole_lease_of_idleness_loses_an_attempt() {
        let mut watch = watch(None);
        assert_eq!(watch.step(at(0)), Step::Wait);
        for second in 1..=110 {
            assert_eq!(watch.step(at(second)), Step::AskIfIdle, "{second}");
            watch.idle_answered(second % 9 != 0 || second >= 100, false, at(second));
        }
        let lost = Verdict::Lost(Reason::WorkerLost);
        assert_eq!(ended(watch.step(at(110))), Some(lost));
    }

    #[test]
    fn a_hold_ends_as_soon_as_its_executor_is_back_and_idle() {
        let mut watch = watch(None);
        watch.idle_answered(false, true, at(60));
        assert_eq!(ended(watch.step(at(60))), None);
        watch.idle_answered(true, true, at(61));
        assert!(ended(watch.step(at(61))).is_some());
    }

    #[test]
    fn a_kill_is_repeated_until_it_is_taken_and_waited_for_one_lease() {
        let mut watch = watch(Some(Span::seconds(5)));
        watch.check_stop(false, at(5));
        assert_eq!(watch.step(at(5)), Step::Kill);
        assert_eq!(watch.step(at(5)), Step::Wait);
        assert_eq!(watch.step(at(6)), Step::Kill);
        watch.kill_answered();
        watch.check_stop(true, at(7));
        assert_eq!(watch.step(at(14)), Step::Wait);
        let timeout = Verdict::Failed(Reason::Timeout);
        assert_eq!(ended(watch.step(at(15))), Some(timeout));
    }

    #[test]
    fn a_failure_takes_the_reason_for_the_kill_and_a_success_stands() {
        let mut watch = watch(None);
        let verdict = |watch: &AttemptWatch, code| {
            watch
                .outcome(executor_result(code, ""), at(1))
                .unwrap()
                .verdict
        };
        assert_eq!(verdict(&watch, 500), Verdict::Failed(Reason::Error));
        assert_eq!(verdict(&watch, 502), Verdict::Failed(Reason::Timeout));
        watch.check_stop(true, at(1));
        assert_eq!(verdict(&watch, 500), Verdict::Cancelled(Reason::ByHand));
        assert_eq!(verdict(&watch, 200), Verdict::Succeeded);
    }

    #[test]
    fn a_long_message_keeps_its_end_in_whole_characters() {
        let ExecutorResult::Said { tail, bytes, .. } = executor_result(200, &"账".repeat(1000))
        else {
            panic!("an executor said it");
        };
        assert_eq!((tail.chars().count(), bytes), (682, 3000));
    }
}
