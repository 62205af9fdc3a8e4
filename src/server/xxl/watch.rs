//! One attempt on an executor, from its claim to its verdict. Pure: every time is passed in.
//!
//! An executor tells nothing of an attempt but its callback, which may never come: the executor may
//! have restarted, or the leader have died before `/run`. So every way of waiting here has an end.

use quorate_engine::{Claim, ExecutorResult, State};
use quorate_model::{Fence, Outcome, Reason, Span, Ticket, Time, Verdict, limits};

use super::SUCCESS;

const TIMED_OUT: i64 = 502;
/// `/idleBeat` is asked, or a failed `/kill` repeated, this many times in a lease.
const LOOKS: u64 = 10;
const LONGEST_LOOK: Span = Span::seconds(5);

#[derive(Debug)]
pub struct Watch {
    pub fence: Fence,
    /// The job's id as the executor knows it.
    pub job: u32,
    started: Time,
    timeout: Time,
    lease: Span,
    next_look: Time,
    idle_since: Option<Time>,
    /// Why it is being ended.
    ending: Option<Verdict>,
    /// When to stop waiting for the callback, from the first `/kill` on.
    give_up: Time,
    killed: bool,
    /// No callback is to be expected any more.
    gone: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait,
    AskIfIdle,
    Kill,
    End(Outcome),
}

impl Watch {
    /// Of a claim in the state, whichever reign made it.
    pub fn of(state: &State, ticket: Ticket, claim: &Claim, now: Time) -> Option<Watch> {
        let job = state.job(ticket.run.job)?;
        let run = job.run(ticket.run.number);
        let attempt = run.and_then(|run| run.attempts().find(|each| each.fence == claim.fence));
        let id = (job.spec().action.handler()).map_or(0, |handler| handler.xxl_id(job.id()));
        let started = attempt.map_or(now, |attempt| attempt.started);
        Some(Watch::new(
            claim.fence,
            id,
            started,
            job.spec().timeout,
            claim.lease,
        ))
    }

    fn new(fence: Fence, job: u32, started: Time, timeout: Option<Span>, lease: Span) -> Watch {
        Watch {
            fence,
            job,
            started,
            timeout: timeout.map_or(Time::MAX, |timeout| started + timeout),
            lease,
            next_look: started + pause(lease),
            idle_since: None,
            ending: None,
            give_up: Time::MAX,
            killed: false,
            gone: false,
        }
    }

    /// Notes whether the cluster wants it stopped, and whether its time is up.
    pub fn note(&mut self, stopped: bool, now: Time) {
        let verdict = match () {
            () if self.ending.is_some() => return,
            () if stopped => Verdict::Cancelled(Reason::ByHand),
            () if now >= self.timeout => Verdict::Failed(Reason::Timeout),
            () => return,
        };
        (self.ending, self.next_look) = (Some(verdict), now);
    }

    /// What to do, when no other call about its job is under way.
    pub fn step(&mut self, now: Time) -> Step {
        match self.ending {
            Some(verdict) if now >= self.give_up => {
                let note = "the executor was told to kill the job, and gave no result";
                return Step::End(self.remark(verdict, note, now));
            }
            None if self.gone => {
                let note = "the executor is not running the job, and gave no result";
                return Step::End(self.remark(Verdict::Lost(Reason::WorkerLost), note, now));
            }
            _ if now < self.next_look || self.killed => return Step::Wait,
            _ => self.next_look = now + pause(self.lease),
        }
        if self.ending.is_none() {
            return Step::AskIfIdle;
        }
        self.give_up = self.give_up.min(now + self.lease);
        Step::Kill
    }

    pub fn killed(&mut self) {
        self.killed = true;
    }

    /// An idle executor may still have the callback to send, unless the attempt was `lost` already
    /// and so has had its lease.
    pub fn heard(&mut self, idle: bool, lost: bool, now: Time) {
        self.idle_since = idle.then(|| self.idle_since.unwrap_or(now));
        self.gone = (self.idle_since).is_some_and(|since| lost || now - since >= self.lease);
    }

    /// `None` if the attempt never began.
    pub fn outcome(&self, ending: ExecutorResult, now: Time) -> Option<Outcome> {
        let ExecutorResult::Said { code, tail, bytes } = ending else {
            return None;
        };
        // Most executors report a kill or a timeout as a plain failure.
        let verdict = match (code, self.ending) {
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
        })
    }

    fn remark(&self, verdict: Verdict, note: &str, now: Time) -> Outcome {
        let tail = format!("[quorate: {note}]\n");
        Outcome {
            verdict,
            code: None,
            elapsed: now - self.started,
            output_bytes: tail.len() as u64,
            tail: tail.into(),
        }
    }
}

fn pause(lease: Span) -> Span {
    Span(lease.0 / LOOKS).min(LONGEST_LOOK)
}

/// An executor's code and message, cut to what a result keeps.
pub fn said(code: i64, message: &str) -> ExecutorResult {
    let start = message.ceil_char_boundary(message.len().saturating_sub(limits::TAIL_BYTES));
    ExecutorResult::Said {
        code,
        tail: message[start..].into(),
        bytes: message.len() as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Time {
        Time(seconds * 1000)
    }

    fn watch(timeout: Option<Span>) -> Watch {
        Watch::new(Fence(1), 7, at(0), timeout, Span::seconds(10))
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
            watch.heard(second % 9 != 0 || second >= 100, false, at(second));
        }
        let lost = Verdict::Lost(Reason::WorkerLost);
        assert_eq!(ended(watch.step(at(110))), Some(lost));
    }

    #[test]
    fn a_hold_ends_as_soon_as_its_executor_is_back_and_idle() {
        let mut watch = watch(None);
        watch.heard(false, true, at(60));
        assert_eq!(ended(watch.step(at(60))), None);
        watch.heard(true, true, at(61));
        assert!(ended(watch.step(at(61))).is_some());
    }

    #[test]
    fn a_kill_is_repeated_until_it_is_taken_and_waited_for_one_lease() {
        let mut watch = watch(Some(Span::seconds(5)));
        watch.note(false, at(5));
        assert_eq!(watch.step(at(5)), Step::Kill);
        assert_eq!(watch.step(at(5)), Step::Wait);
        assert_eq!(watch.step(at(6)), Step::Kill);
        watch.killed();
        watch.note(true, at(7));
        assert_eq!(watch.step(at(14)), Step::Wait);
        let timeout = Verdict::Failed(Reason::Timeout);
        assert_eq!(ended(watch.step(at(15))), Some(timeout));
    }

    #[test]
    fn a_failure_takes_the_reason_for_the_kill_and_a_success_stands() {
        let mut watch = watch(None);
        let verdict = |watch: &Watch, code| watch.outcome(said(code, ""), at(1)).unwrap().verdict;
        assert_eq!(verdict(&watch, 500), Verdict::Failed(Reason::Error));
        assert_eq!(verdict(&watch, 502), Verdict::Failed(Reason::Timeout));
        watch.note(true, at(1));
        assert_eq!(verdict(&watch, 500), Verdict::Cancelled(Reason::ByHand));
        assert_eq!(verdict(&watch, 200), Verdict::Succeeded);
    }

    #[test]
    fn a_long_message_keeps_its_end_in_whole_characters() {
        let ExecutorResult::Said { tail, bytes, .. } = said(200, &"账".repeat(1000)) else {
            panic!("an executor said it");
        };
        assert_eq!((tail.chars().count(), bytes), (682, 3000));
    }
}
