//! What puts and cancels mean for a timer, when they may be repeated or overtake each other.
//!
//! A timer is spent once it has fired, expired or been cancelled. A put less than a second from a
//! spent timer's time is that same timer. A request with a version outranks the puts with lower
//! ones, and a cancel also outranks the put with its own.

use std::collections::BTreeMap;

use quorate_model::{RunState, Span, Time, TimerState};

use crate::history::{Ask, Call, Execution, Told};
use crate::job_history::JobHistory;
use crate::report::{Promise, Report};

const SAME_TIME: Span = Span::seconds(1);

/// The requests about one key that may have taken effect.
pub(crate) struct TimerHistory<'a> {
    job: &'a JobHistory<'a>,
    key: &'a str,
    calls: Vec<&'a Call>,
}

pub(crate) fn check(job: &JobHistory, report: &mut Report) {
    for timer in TimerHistory::all(job) {
        timer.check_one_run_each(report);
        timer.check_ignored_puts(report);
    }
    // Without a job, any request is answered so.
    if job.never_deleted {
        check_cancels_remembered(job, report);
    }
}

fn check_cancels_remembered(job: &JobHistory, report: &mut Report) {
    for call in &job.calls {
        if matches!(call.ask, Ask::CancelTimer { version, .. } if version.is_some())
            && matches!(call.told, Told::Timer { .. } | Told::NotFound)
            && !job.history.may_follow_old_rules(call)
        {
            report.expect(Promise::Durable, "cancels", call.may_have_acted(), || {
                format!("nothing was kept of {call:?}")
            });
        }
    }
}

impl<'a> TimerHistory<'a> {
    pub(crate) fn of(job: &'a JobHistory<'a>, key: &'a str) -> TimerHistory<'a> {
        let calls = job.asked(|ask| ask.timer().is_some_and(|own| **own == *key));
        let calls = calls.collect();
        TimerHistory { job, key, calls }
    }

    pub(crate) fn all(job: &'a JobHistory<'a>) -> impl Iterator<Item = TimerHistory<'a>> {
        let mut keys = BTreeMap::<&str, Vec<&Call>>::new();
        for call in job.calls.iter().filter(|call| call.may_have_acted()) {
            if let Some(key) = call.ask.timer() {
                keys.entry(key).or_default().push(call);
            }
        }
        (keys.into_iter()).map(move |(key, calls)| TimerHistory { job, key, calls })
    }

    fn puts_for(&self, time: Time) -> impl Iterator<Item = &'a Call> {
        let calls = self.calls.iter().copied();
        calls.filter(move |call| time_of(call) == Some(time))
    }

    /// Whether `later` may have left a new timer, although the one that `earlier` left at `time` was
    /// spent. That takes a move to another time, which may be `later` itself, or a new job.
    fn may_start_afresh(&self, earlier: &Call, time: Time, later: &Call) -> bool {
        let moves = |call: &&Call| {
            let is_exact = self.job.history.may_follow_old_rules(call);
            time_of(call).is_some_and(|at| at != time && (is_exact || !is_near(at, time)))
                && (earlier.ask.version()..=later.ask.version()).contains(&call.ask.version())
                && call.may_lie_between(earlier, later)
        };
        self.calls.iter().any(moves) || self.job.may_be_deleted_between(earlier, later)
    }

    /// P1: two runs less than a second apart are of one timer, unless it was moved away and back.
    fn check_one_run_each(&self, report: &mut Report) {
        let is_own = |timer: Option<&str>| timer == Some(self.key);
        let recorded = (self.job.runs.values())
            .filter(|run| is_own(run.timer.as_deref()))
            .map(|run| (&run.id, (run.scheduled_at.0, false)));
        let started = (self.job.executions.iter())
            .filter(|each| is_own(each.timer.as_deref()))
            .map(|each| (&each.run, (each.due, true)));
        let mut runs = BTreeMap::new();
        runs.extend(recorded.chain(started));
        let may_follow = |first: Time, second: Time| {
            self.puts_for(first).any(|earlier| {
                (self.puts_for(second))
                    .any(|put| !put.is(earlier) && self.may_start_afresh(earlier, first, put))
            })
        };
        for (id, &(due, has_started)) in &runs {
            // A run that never started may have been cancelled, which a higher version undoes.
            let twin = runs.range::<&String, _>(..id).find(|(_, (other, too))| {
                (*other == due || (has_started && *too && is_near(*other, due)))
                    && !(may_follow(*other, due) || may_follow(due, *other))
            });
            report.expect(Promise::Once, "timers", twin.is_none(), || {
                let (job, key) = (self.job.name, self.key);
                format!("timer {key} of {job} has run {id} for {due}, and also {twin:?}")
            });
        }
    }

    /// P2: some put asked for the attempt, and was not surely withdrawn in time.
    pub(crate) fn was_current(&self, execution: &Execution) -> bool {
        let due = execution.due;
        self.puts_for(due).any(|put| {
            let may_have_queued = match put.told {
                Told::Timer { at, state } => {
                    at == due && matches!(state, TimerState::Pending | TimerState::Expired)
                }
                _ => true,
            };
            may_have_queued
                && put.sent <= execution.started
                && !self.calls.iter().any(|call| self.withdraws(call, put, due))
        })
    }

    fn withdraws(&self, call: &Call, put: &Call, due: Time) -> bool {
        let Told::Timer { at, state } = call.told else {
            return false;
        };
        let history = self.job.history;
        let in_time = call.answered + history.skew() < due;
        if at != due && call.sent > put.latest() && in_time {
            return true;
        }
        // The timer that was cancelled may be one that another copy of the put made.
        let may_be_another = self.puts_for(due).count() > 1
            && (self.may_start_afresh(call, due, put) || self.may_start_afresh(put, due, call));
        let shows_cancelled = at == due && state == TimerState::Cancelled && !may_be_another;
        if put.ask.version().is_none() {
            return shows_cancelled;
        }
        let is_higher = call.ask.version() > put.ask.version();
        let stands = match state {
            // A cancel leaves no mark on an expired timer but its version.
            TimerState::Expired => is_higher && !history.may_follow_old_rules(call),
            TimerState::Fired => is_higher || !history.may_follow_old_rules(call),
            TimerState::Pending | TimerState::Cancelled => true,
        };
        outranks(call, put)
            && stands
            && (shows_cancelled || in_time || call.answered < put.sent)
            && !self.job.may_be_deleted_between(call, put)
    }

    /// P6: a put is answered with another timer, or with a cancelled one, only for a reason.
    fn check_ignored_puts(&self, report: &mut Report) {
        for put in &self.calls {
            let (Some(wanted), Told::Timer { at, state }) = (time_of(put), &put.told) else {
                continue;
            };
            if was_taken(put) {
                continue;
            }
            let outranked =
                (self.calls.iter()).any(|call| outranks(call, put) && call.may_precede(put));
            let same_timer = is_near(*at, wanted) && self.may_be_spent(*at, *state, put);
            let allowed = outranked || same_timer;
            report.expect(Promise::Durable, "puts ignored", allowed, || {
                format!("nothing explains the answer to {put:?}")
            });
        }
    }

    /// Whether `put` can have met a timer that was spent in this way, and had to leave it so.
    fn may_be_spent(&self, time: Time, state: TimerState, put: &Call) -> bool {
        let mut earlier = (self.puts_for(time)).filter(|call| !call.is(put));
        earlier.any(|earlier| match state {
            _ if !earlier.may_precede(put) => false,
            TimerState::Pending => false,
            TimerState::Fired | TimerState::Expired => {
                time <= put.answered + self.job.history.skew()
                    && (!self.job.has_all_runs() || self.has_run_for(time))
            }
            TimerState::Cancelled => {
                let cancels = |ask: &Ask| match ask {
                    Ask::CancelTimer { key, .. } => **key == *self.key,
                    Ask::Cancel { run } => (self.job.runs.get(&**run))
                        .is_none_or(|run| run.timer.as_deref() == Some(self.key)),
                    _ => false,
                };
                put.ask.version() <= earlier.ask.version()
                    && (self.job.asked(cancels)).any(|call| call.may_lie_between(earlier, put))
            }
        })
    }

    /// P6: a put that was taken fires, unless something else may have come after it.
    pub(crate) fn check_fired(&self, report: &mut Report) {
        for put in self.calls.iter().filter(|put| was_taken(put)) {
            let is_harmless = |other: &&Call| {
                other.ask == put.ask || !put.may_precede(other) || outranks(put, other)
            };
            if let Some(at) = time_of(put).filter(|_| self.calls.iter().all(is_harmless)) {
                report.expect(Promise::Durable, "timers", self.has_run_for(at), || {
                    format!("nothing came of {put:?}")
                });
            }
        }
    }

    fn has_run_for(&self, time: Time) -> bool {
        self.job.runs.values().any(|run| {
            (run.timer.as_deref(), run.scheduled_at.0) == (Some(self.key), time)
                && run.state != RunState::Pending
        })
    }
}

/// `None` unless it is a put.
fn time_of(call: &Call) -> Option<Time> {
    match call.ask {
        Ask::PutTimer { at, .. } => Some(at),
        _ => None,
    }
}

fn is_near(one: Time, other: Time) -> bool {
    one.0.abs_diff(other.0) < SAME_TIME.0
}

/// Whether it is a put whose answer shows the timer that it asked for.
fn was_taken(call: &Call) -> bool {
    matches!(call.told, Told::Timer { at, state }
        if Some(at) == time_of(call) && state != TimerState::Cancelled)
}

/// Whether `other` changes nothing once `call` has taken effect.
fn outranks(call: &Call, other: &Call) -> bool {
    let versions = call.ask.version().zip(other.ask.version());
    versions.is_some_and(|(own, others)| match call.ask {
        Ask::CancelTimer { .. } => own >= others,
        _ => own > others,
    })
}
