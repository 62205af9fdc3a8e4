//! One job's part of a history, and what follows from it about how the job was defined.

use std::collections::BTreeMap;

use quorate_api::wire;
use quorate_model::{Span, Spec, Time, Trigger};
use quorate_protocol::CLAIM_LEAD;

use crate::history::{Ask, Call, Execution, History, Sighting, Told};

/// How long after its sender gave up a request can still arrive, through resent packets.
pub(crate) const LATEST_ARRIVAL: Span = Span::seconds(10);

pub(crate) struct JobHistory<'a> {
    pub(crate) history: &'a History,
    pub(crate) name: &'a str,
    pub(crate) calls: Vec<&'a Call>,
    /// In the order in which they started.
    pub(crate) executions: Vec<&'a Execution>,
    pub(crate) runs: BTreeMap<&'a str, &'a wire::Run>,
    /// Every definition that it may ever have had. It may do what any of them allows.
    pub(crate) specs: Vec<&'a Spec>,
    /// Nobody tried to delete it.
    pub(crate) never_deleted: bool,
}

/// Between two reads of one revision the job surely did not change. Times are the cluster's.
pub(crate) struct StablePeriod<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) paused: bool,
    pub(crate) after: Time,
    pub(crate) before: Time,
}

impl<'a> JobHistory<'a> {
    pub(crate) fn all(history: &'a History) -> impl Iterator<Item = JobHistory<'a>> {
        let mut subjects = BTreeMap::<&str, JobHistory>::new();
        let blank = |name| JobHistory {
            history,
            name,
            calls: Vec::new(),
            executions: Vec::new(),
            runs: BTreeMap::new(),
            specs: Vec::new(),
            never_deleted: true,
        };
        for call in &history.calls {
            let job = subjects.entry(&call.job).or_insert(blank(&call.job));
            job.calls.push(call);
            match &call.ask {
                Ask::Put { spec, .. } if call.may_have_acted() => job.specs.push(spec),
                Ask::Delete if call.may_have_acted() => job.never_deleted = false,
                _ => {}
            }
        }
        for each in &history.executions {
            let job = subjects.entry(&each.job).or_insert(blank(&each.job));
            job.executions.push(each);
        }
        for run in &history.runs {
            let job = subjects.entry(&run.job).or_insert(blank(&run.job));
            job.runs.insert(&run.id, run);
        }
        subjects.into_values().map(|mut job| {
            job.executions
                .sort_by_key(|each| (each.started, each.fence));
            job
        })
    }

    /// Whether the cluster must still have every run that the job had.
    pub(crate) fn has_all_runs(&self) -> bool {
        self.never_deleted && !self.history.trimmed
    }

    /// If so, the last call may have reached a new job, which knows nothing of the first.
    pub(crate) fn may_be_deleted_between(&self, first: &Call, last: &Call) -> bool {
        let mut deletes = self.asked(|ask| matches!(ask, Ask::Delete));
        deletes.any(|delete| delete.may_lie_between(first, last))
    }

    pub(crate) fn ever(&self, holds: impl Fn(&Spec) -> bool) -> bool {
        self.specs.iter().any(|spec| holds(spec))
    }

    /// Some of its runs may have a parent's due time.
    pub(crate) fn has_parents(&self) -> bool {
        self.ever(|spec| !spec.parents().is_empty())
    }

    pub(crate) fn longest(&self, span: impl Fn(&Spec) -> Span) -> Span {
        let spans = self.specs.iter().map(|spec| span(spec));
        spans.max().unwrap_or_default()
    }

    pub(crate) fn shortest(&self, span: impl Fn(&Spec) -> Span) -> Span {
        let spans = self.specs.iter().map(|spec| span(spec));
        spans.min().unwrap_or_default()
    }

    /// The calls of some kind that may have taken effect.
    pub(crate) fn asked(&self, kind: impl Fn(&Ask) -> bool) -> impl Iterator<Item = &'a Call> {
        let calls = self.calls.iter().copied();
        calls.filter(move |call| call.may_have_acted() && kind(&call.ask))
    }

    pub(crate) fn reruns(&self, id: &str) -> usize {
        self.asked(|ask| matches!(ask, Ask::Rerun { run } if run == id))
            .count()
    }

    pub(crate) fn attempt(&self, run: &str, shard: u32, number: u32) -> Option<&'a wire::Attempt> {
        let shard = self.runs.get(run)?.shards.get(shard as usize)?;
        shard.attempts.get(number.checked_sub(1)? as usize)
    }

    /// Oldest first.
    pub(crate) fn stable_periods(&self) -> Vec<StablePeriod<'a>> {
        let mut seen = BTreeMap::<&Sighting, (Time, Time)>::new();
        let makes_calls = self.ever(|spec| spec.action.may_be_claimed_early());
        for call in &self.calls {
            if let Told::Job(sighting) = &call.told {
                // A write is not answered until the calls that were claimed ahead of it have started,
                // but a read shows it at once.
                let in_force = match call.ask {
                    Ask::Get if makes_calls => call.answered + CLAIM_LEAD,
                    _ => call.answered,
                };
                let (first, last) = seen.entry(sighting).or_insert((Time::MAX, Time::MIN));
                (*first, *last) = (in_force.min(*first), call.sent.max(*last));
            }
        }
        let skew = self.history.skew();
        let stable_periods = seen.into_iter().filter_map(|(sighting, (first, last))| {
            let described =
                |spec: &&&Spec| spec.description.as_ref() == Some(&sighting.description);
            // A write counts from when the leader took it, though reads show it only once it commits.
            let writes = self.asked(Ask::changes_job);
            // One that got no answer may commit under the next leader, unless this is its own result.
            let open = |call: &&Call| match (&call.told, &call.ask) {
                (Told::Unknown, Ask::Put { spec, .. }) if described(&&spec.as_ref()) => false,
                (Told::Unknown, _) => call.answered + LATEST_ARRIVAL >= last,
                _ => call.answered >= last,
            };
            let under_way = writes.filter(open).map(|call| call.sent);
            let last = under_way.fold(last, Time::min);
            Some(StablePeriod {
                spec: self.specs.iter().find(described)?,
                paused: sighting.paused,
                after: first + skew,
                before: last - skew,
            })
        });
        let mut stable_periods: Vec<StablePeriod> = stable_periods.collect();
        stable_periods.sort_by_key(|stable| stable.after);
        stable_periods
    }
}

impl StablePeriod<'_> {
    /// Those that lie before `end`.
    pub(crate) fn due_times(&self, end: Time) -> impl Iterator<Item = Time> {
        let (after, end) = (self.after, self.before.min(end));
        let period = period(self.spec).filter(|_| !self.paused);
        (period.into_iter())
            .flat_map(move |period| (after.0 / period + 1..).map(move |count| Time(count * period)))
            .take_while(move |due| *due < end)
    }
}

/// The job is due at every multiple of this. The workload's cron expressions are all `*/N` seconds.
pub(crate) fn period(spec: &Spec) -> Option<i64> {
    match &spec.timing.trigger {
        Trigger::Every(span) => Some(span.0 as i64),
        Trigger::Cron { expression, .. } => {
            let (seconds, _) = expression.strip_prefix("*/")?.split_once(' ')?;
            Some(seconds.parse::<i64>().ok()? * 1000)
        }
        _ => None,
    }
}
