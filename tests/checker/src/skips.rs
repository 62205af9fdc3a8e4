//! The part of P3 that asks of each skip and cancel whether the job's policy called for it.
//!
//! History does not say when a shard was skipped, or where it waited. So each reason needs a cause that
//! lasted long enough: an earlier run of the shard, a full worker, or a fault that touched it.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use quorate_api::wire::{Attempt, Cause, Run, Shard};
use quorate_model::{
    Action, Missed, Overlap, Placement, Reason, RunState, Span, Spec, Time, Trigger, limits,
};

use crate::history::{Ask, Execution, Fault, Told};
use crate::job_history::{JobHistory, period};
use crate::report::{Promise, Report};

/// One due time's wait for its start, by the cluster's clock. A skipped range no longer has shards, so
/// `None` stands for any of them.
struct Wait<'a> {
    job: &'a JobHistory<'a>,
    run: &'a Run,
    due: Time,
    /// The latest that it can have taken its place in line.
    opens: Time,
    /// The earliest and the latest that its grace can have run out, over all of the job's definitions.
    grace_ends: (Time, Time),
    had_no_room: OnceCell<bool>,
}

pub(crate) fn check(job: &JobHistory, run: &Run, report: &mut Report) {
    let mut judge = |wait: &Wait, shard: Option<&Shard>, reason: Option<Reason>| {
        let allowed = reason.is_some_and(|reason| wait.explains(shard, reason));
        report.expect(Promise::AccountedFor, "skips and cancels", allowed, || {
            let (id, due, committed) = (&run.id, wait.due, run.committed_at.0);
            format!(
                "nothing explains {reason:?} in run {id} ({}, due {due}, committed {committed}): {shard:?}",
                job.name
            )
        });
    };
    let is_judged = |state| matches!(state, RunState::Skipped | RunState::Cancelled);
    if run.shards.is_empty() && is_judged(run.state) {
        for due in times_in_range(job, run) {
            judge(&Wait::of(job, run, due), None, run.reason);
        }
    }
    let wait = OnceCell::new();
    for shard in run.shards.iter().filter(|shard| is_judged(shard.state)) {
        let wait = wait.get_or_init(|| Wait::of(job, run, run.scheduled_at.0));
        judge(wait, Some(shard), shard.reason);
    }
}

/// Those of a skipped range's due times that its record shows. An edit or a pause needs only the first.
fn times_in_range(job: &JobHistory, run: &Run) -> Vec<Time> {
    let (first, last) = (
        run.scheduled_at.0,
        run.through.unwrap_or(run.scheduled_at).0,
    );
    match (run.reason, run.count) {
        (Some(Reason::Paused | Reason::JobChanged), _) | (_, None | Some(..2)) => vec![first],
        _ if has_delay(job) => vec![first, last],
        (_, Some(count)) => (0..count)
            .map(|place| first + Span((last - first).0 * place / (count - 1)))
            .collect(),
    }
}

fn has_delay(job: &JobHistory) -> bool {
    job.ever(|spec| matches!(spec.timing.trigger, Trigger::Delay(_)))
}

/// How many unfinished runs the job may have.
fn capacity(spec: &Spec) -> usize {
    limits::WAITING_RUNS.min(limits::WAITING_SHARDS / spec.shards.count().max(1) as usize)
}

impl<'a> Wait<'a> {
    fn of(job: &'a JobHistory<'a>, run: &'a Run, due: Time) -> Wait<'a> {
        // A child has its parent's due time, but takes its place in line when that parent succeeds.
        // A timer takes it when there is room.
        let opens = match run.cause {
            Cause::After | Cause::Timer => due.max(run.committed_at.0),
            _ => due + job.longest(Spec::offset),
        };
        let grace = |spec: &Spec| spec.grace;
        Wait {
            job,
            run,
            due,
            opens,
            grace_ends: (due + job.shortest(grace), opens + job.longest(grace)),
            had_no_room: OnceCell::new(),
        }
    }

    fn explains(&self, shard: Option<&Shard>, reason: Reason) -> bool {
        let (job, run, due) = (self.job, self.run, self.due);
        let asked = |kind: &dyn Fn(&Ask) -> bool| job.asked(kind).next().is_some();
        let edited_since = |kind: &dyn Fn(&Ask) -> bool| {
            let jitter = job.longest(|spec| spec.timing.jitter);
            let early = jitter + job.history.skew() + Span::seconds(1);
            job.asked(kind).any(|call| call.latest() + early >= due)
        };
        let pauses = |ask: &Ask| match ask {
            Ask::Put { paused, .. } => *paused == Some(true),
            ask => matches!(ask, Ask::Pause),
        };
        match (reason, shard) {
            (Reason::Overlap, _) => self.explains_overlap(shard),
            (Reason::Missed, Some(_)) => self.explains_missed(shard),
            // Only a range of several times can have been made of runs that were fired.
            (Reason::Missed, None) => {
                self.may_be_passed_over() || (run.count > Some(1) && self.explains_missed(None))
            }
            (Reason::NoWorker, _) => self.explains_no_worker(shard),
            (Reason::Backlog, _) => job.ever(|spec| job.runs.len() > capacity(spec)),
            (Reason::Replaced, _) => job.ever(|spec| spec.overlap == Overlap::Replace),
            // A paused child's run waits, but the release of format 1 skipped it.
            (Reason::Paused, _) if run.cause == Cause::After => {
                asked(&pauses) && Some(run.committed_at.0) <= job.history.old_rules_until
            }
            (Reason::Parent, _) => run.cause == Cause::After && self.explains_parent(),
            (Reason::Paused, _) => edited_since(&pauses),
            (Reason::JobChanged, _) => edited_since(&|ask| matches!(ask, Ask::Put { .. })),
            (Reason::ByHand, _) => {
                asked(&|ask| matches!(ask, Ask::Cancel { run: id } if *id == run.id))
            }
            (Reason::TimerChanged, _) => asked(&|ask| match ask {
                Ask::PutTimer { key, at, .. } => run.timer.as_deref() == Some(key) && *at != due,
                Ask::CancelTimer { key, .. } => run.timer.as_deref() == Some(key),
                _ => false,
            }),
            (Reason::Expired, _) => asked(
                &|ask| matches!(ask, Ask::PutTimer { at, expires: Some(_), .. } if *at == due),
            ),
            _ => false,
        }
    }

    /// The workload's children have one parent, whose run of that due time must not have succeeded in
    /// the end. A job that has been given a schedule since gives up its rounds, and mends none.
    fn explains_parent(&self) -> bool {
        let (job, due) = (self.job, self.due);
        let is_cause = |other: &Run| {
            job.ever(|spec| spec.parents().iter().any(|name| **name == *other.job))
                && (other.scheduled_at.0..=other.through.unwrap_or(other.scheduled_at).0)
                    .contains(&due)
                && (other.state != RunState::Succeeded
                    || job.ever(|spec| spec.parents().is_empty()))
        };
        // A parent's run is committed early, and leaves no record if it is withdrawn before its time.
        let was_given_up_early =
            self.run.committed_at.0 < due && job.ever(|spec| spec.parents().is_empty());
        was_given_up_early || job.history.runs.iter().any(is_cause)
    }

    fn explains_overlap(&self, shard: Option<&Shard>) -> bool {
        let busy_at = match self.job.ever(|spec| spec.overlap.may_skip()) {
            true => self.due,
            false => self.grace_ends.0,
        };
        self.job.ever(|spec| spec.overlap != Overlap::Allow)
            && (self.was_behind_another(shard, busy_at) || self.had_no_room())
    }

    fn explains_missed(&self, shard: Option<&Shard>) -> bool {
        self.job.ever(|spec| spec.missed != Missed::All)
            && !self.was_skipped_within_grace(shard)
            && (self.faults().any(|fault| self.may_delay(fault, shard)) || self.was_blocked(shard))
    }

    /// The leader alone passes over due times, so no fault of a worker explains that. But a job with
    /// `delay` learns its next due time from a worker's report.
    fn may_be_passed_over(&self) -> bool {
        let (job, run) = (self.job, self.run);
        let patience = job.shortest(|spec| {
            let backlog = period(spec).map(|period| period as u64 * (capacity(spec) as u64 - 1));
            let grace = (spec.missed != Missed::All).then_some(spec.grace);
            (grace.into_iter().chain(backlog.map(Span)).min()).unwrap_or(limits::LONGEST_SPAN)
        });
        // A range keeps the time at which its first part was committed.
        (self.due > run.scheduled_at.0 || run.committed_at.0 >= self.due + patience)
            && self.faults().any(|fault| fault.quorum || has_delay(job))
    }

    fn explains_no_worker(&self, shard: Option<&Shard>) -> bool {
        let (job, run) = (self.job, self.run);
        let is_cause = |fault: &Fault| self.may_delay(fault, shard);
        let mut reruns = job.asked(|ask| matches!(ask, Ask::Rerun { run: id } if *id == run.id));
        let mut later_faults = job.history.faults_near(self.due, Time::MAX);
        self.faults().any(is_cause)
            // A shard that is run again, or that had to wait, may lose its worker at any later time.
            || ((reruns.next().is_some() || self.was_blocked(shard)) && later_faults.any(is_cause))
            || (job.ever(|spec| spec.per_worker.is_some()) && self.had_no_room())
    }

    fn faults(&self) -> impl Iterator<Item = &'a Fault> {
        (self.job.history).faults_near(self.due, self.grace_ends.1)
    }

    /// A shard that is not pinned to a worker may have been offered to any.
    fn may_delay(&self, fault: &Fault, shard: Option<&Shard>) -> bool {
        let pinned = shard
            .and_then(|shard| shard.param.as_ref())
            .filter(|_| self.run.workers.is_some());
        pinned.is_none_or(|worker| fault.touches(worker))
    }

    fn was_blocked(&self, shard: Option<&Shard>) -> bool {
        let takes_turns = self.job.ever(|spec| spec.overlap != Overlap::Allow);
        (takes_turns && self.was_behind_another(shard, self.grace_ends.0)) || self.had_no_room()
    }

    /// Whether the shards of one index start strictly in the order of their runs.
    fn is_in_order(&self) -> bool {
        !(self.job)
            .ever(|spec| spec.overlap == Overlap::Allow || spec.action.outruns_silent_attempts())
    }

    /// With `placement = "every"`, an index does not say which shards take turns.
    fn has_lanes(&self) -> bool {
        !self.job.ever(|spec| spec.placement == Placement::Every)
    }

    /// The shards of other runs that this one takes turns with.
    fn lane(&self, shard: Option<&Shard>) -> impl Iterator<Item = (&'a Run, &'a Shard)> {
        let lane = match shard.filter(|_| self.has_lanes()) {
            Some(shard) => shard.index as usize..shard.index as usize + 1,
            // A range was skipped in every shard, and so in the first.
            None if self.has_lanes() => 0..1,
            None => 0..usize::MAX,
        };
        let others = (self.job.runs.values().copied())
            .filter(|other| other.id != self.run.id && other.cause != Cause::Timer);
        others.flat_map(move |other| {
            let shards = other.shards.iter().skip(lane.start).take(lane.len());
            shards.map(move |shard| (other, shard))
        })
    }

    /// Whether a client saw it skipped, or a later due time had its turn, while its grace still ran.
    fn was_skipped_within_grace(&self, shard: Option<&Shard>) -> bool {
        let (job, limit) = (self.job, self.grace_ends.0 - self.job.history.skew());
        let shows_it = |shown: &Run| {
            let own = shown
                .shards
                .get(shard.map_or(0, |shard| shard.index as usize));
            shown.id == self.run.id
                && shown.through.unwrap_or(shown.scheduled_at).0 >= self.due
                && own.map_or(shown.reason, |own| own.reason) == Some(Reason::Missed)
        };
        let was_shown = job.calls.iter().any(|call| {
            call.answered < limit
                && matches!(&call.told, Told::Runs(runs) if runs.iter().any(shows_it))
        });
        // A due time is committed early, so a run that is asked for meanwhile is rightly ahead of it.
        let is_behind = |other: &Run| match other.cause {
            Cause::Schedule => other.committed_at.0 > self.run.committed_at.0,
            _ => other.committed_at.0 > self.run.committed_at.0.max(self.opens),
        };
        let overtook = |(other, own): (&Run, &Shard)| {
            is_behind(other)
                && (own.attempts.first()).is_some_and(|first| first.started_at.0 < limit)
        };
        let is_serial = self.is_in_order() && self.has_lanes();
        was_shown || (is_serial && self.lane(shard).any(overtook))
    }

    /// Whether another run that was ahead of this one may still have had the shard's turn at `time`.
    fn was_behind_another(&self, shard: Option<&Shard>, time: Time) -> bool {
        let (job, history) = (self.job, self.job.history);
        let since = time - history.skew() - history.latency;
        let latest_ahead = match self.is_in_order() {
            true => self.opens,
            false => self.grace_ends.1,
        };
        let is_ahead = |other: &Run| {
            other.scheduled_at.0 <= latest_ahead || other.committed_at.0 <= self.run.committed_at.0
        };
        // A start proves that all earlier attempts of its lane were over, and known to be.
        let attempts = self.lane(shard).flat_map(|(_, own)| &own.attempts);
        let is_serial = self.is_in_order() && self.has_lanes();
        let over_before = (attempts.filter(|each| is_serial && each.started_at.0 < since))
            .map(|each| each.fence)
            .max();
        let retry_wait = job.longest(|spec| match spec.retries {
            0 => Span::ZERO,
            retries => Span(spec.backoff.0 << retries.min(20)),
        });
        let may_last = |attempt: &Attempt| {
            let end = attempt.finished_at.map_or(Time::MAX, |end| end.0);
            let unheard = || (self.faults()).any(|fault| fault.touches(&attempt.worker));
            end >= since
                || (attempt.state == RunState::Failed && end + retry_wait >= since)
                || (Some(attempt.fence) >= over_before
                    && (attempt.state == RunState::Lost || unheard()))
        };
        self.lane(shard).any(|(other, own)| {
            let mut cancels =
                job.asked(|ask| matches!(ask, Ask::Cancel { run } if *run == other.id));
            is_ahead(other)
                && (own.attempts.iter().any(may_last)
                    // It may have waited for a worker, or had a claim that was disowned and left no record.
                    || (!matches!(own.state, RunState::Succeeded | RunState::Failed)
                        && self.faults().any(|fault| self.may_delay(fault, Some(own))))
                    || cancels.any(|call| call.latest() >= since))
        })
    }

    /// Whether some worker was seen to be full, or at the job's `per_worker`, as the grace ran out.
    fn had_no_room(&self) -> bool {
        *self.had_no_room.get_or_init(|| {
            let (job, history) = (self.job, self.job.history);
            let margin = history.latency + history.skew();
            let (from, to) = (self.grace_ends.0 - margin, self.grace_ends.1 + margin);
            let reaches = |most: u32, among: &mut dyn Iterator<Item = &Execution>| {
                let near = among.filter(|each| each.started <= to && each.alive >= from);
                most_at_once(near, history.latency) >= most
            };
            // Shares keep up to a quarter of 16 or more slots from a job.
            let is_full = |slots: u32| {
                let most = if slots < 16 { slots } else { slots - slots / 4 };
                reaches(most, &mut history.executions.iter())
            };
            let calls = job.ever(|spec| matches!(*spec.action, Action::Http(_)));
            history.slots.is_some_and(is_full)
                || (calls && history.call_slots.is_some_and(is_full))
                || job.ever(|spec| {
                    (spec.per_worker)
                        .is_some_and(|most| reaches(most, &mut job.executions.iter().copied()))
                })
        })
    }
}

/// On any one worker. An attempt has its slot from a little before its start.
fn most_at_once<'a>(executions: impl Iterator<Item = &'a Execution>, lead: Span) -> u32 {
    let mut changes = BTreeMap::<(&str, Time), i32>::new();
    for each in executions {
        *changes
            .entry((&each.worker, each.started - lead))
            .or_default() += 1;
        *changes
            .entry((&each.worker, each.alive + Span(1)))
            .or_default() -= 1;
    }
    let counts = changes.values().scan(0, |count, change| {
        *count += change;
        Some(*count as u32)
    });
    counts.max().unwrap_or(0)
}
