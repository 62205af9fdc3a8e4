//! One job's part of a history, and what follows from it about how the job was defined.

use std::collections::BTreeMap;

use quorate_api::wire;
use quorate_model::{Span, Spec, Time, Trigger};

use super::{Ask, Call, Execution, History, Sighting, Told};

/// How long a fault can still be felt after its end, through timeouts and resent packets.
pub const AFTERMATH: Span = Span::seconds(10);

pub struct Subject<'a> {
    pub history: &'a History,
    pub name: &'a str,
    pub calls: Vec<&'a Call>,
    /// In the order in which they started.
    pub executions: Vec<&'a Execution>,
    pub runs: BTreeMap<&'a str, &'a wire::Run>,
    /// Every definition that it may ever have had. It may do what any of them allows.
    pub specs: Vec<&'a Spec>,
    /// Nobody tried to delete it, so the cluster still has all its runs.
    pub lasting: bool,
}

/// Between two reads of one revision the job surely did not change. Times are the cluster's.
pub struct Stretch<'a> {
    pub spec: &'a Spec,
    pub paused: bool,
    pub after: Time,
    pub before: Time,
}

impl<'a> Subject<'a> {
    pub fn all(history: &'a History) -> impl Iterator<Item = Subject<'a>> {
        let mut subjects = BTreeMap::<&str, Subject>::new();
        let blank = |name| Subject {
            history,
            name,
            calls: Vec::new(),
            executions: Vec::new(),
            runs: BTreeMap::new(),
            specs: Vec::new(),
            lasting: true,
        };
        for call in &history.calls {
            let subject = subjects.entry(&call.job).or_insert(blank(&call.job));
            subject.calls.push(call);
            match &call.ask {
                Ask::Put { spec, .. } if call.may_have_acted() => subject.specs.push(spec),
                Ask::Delete if call.may_have_acted() => subject.lasting = false,
                _ => {}
            }
        }
        for each in &history.executions {
            let subject = subjects.entry(&each.job).or_insert(blank(&each.job));
            subject.executions.push(each);
        }
        for run in &history.runs {
            let subject = subjects.entry(&run.job).or_insert(blank(&run.job));
            subject.runs.insert(&run.id, run);
        }
        subjects.into_values().map(|mut subject| {
            subject
                .executions
                .sort_by_key(|each| (each.started, each.fence));
            subject
        })
    }

    pub fn ever(&self, holds: impl Fn(&Spec) -> bool) -> bool {
        self.specs.iter().any(|spec| holds(spec))
    }

    /// Some of its runs may have a parent's due time.
    pub fn follows(&self) -> bool {
        self.ever(|spec| !spec.parents().is_empty())
    }

    pub fn longest(&self, span: impl Fn(&Spec) -> Span) -> Span {
        let spans = self.specs.iter().map(|spec| span(spec));
        spans.max().unwrap_or_default()
    }

    /// The calls of some kind that may have taken effect.
    pub fn asked(&self, kind: impl Fn(&Ask) -> bool) -> impl Iterator<Item = &'a Call> {
        let calls = self.calls.iter().copied();
        calls.filter(move |call| call.may_have_acted() && kind(&call.ask))
    }

    pub fn reruns(&self, id: &str) -> usize {
        self.asked(|ask| matches!(ask, Ask::Rerun { run } if run == id))
            .count()
    }

    pub fn attempt(&self, run: &str, shard: u32, number: u32) -> Option<&'a wire::Attempt> {
        let shard = self.runs.get(run)?.shards.get(shard as usize)?;
        shard.attempts.get(number.checked_sub(1)? as usize)
    }

    /// Oldest first.
    pub fn stretches(&self) -> Vec<Stretch<'a>> {
        let mut seen = BTreeMap::<&Sighting, (Time, Time)>::new();
        for call in &self.calls {
            if let Told::Job(sighting) = &call.told {
                let (first, last) = seen.entry(sighting).or_insert((Time::MAX, Time::MIN));
                (*first, *last) = (call.answered.min(*first), call.sent.max(*last));
            }
        }
        let skew = self.history.skew();
        let stretches = seen.into_iter().filter_map(|(sighting, (first, last))| {
            let described =
                |spec: &&&Spec| spec.description.as_ref() == Some(&sighting.description);
            // A write counts from when the leader took it, though reads show it only once it commits.
            let writes = self.asked(|ask| {
                matches!(
                    ask,
                    Ask::Put { .. } | Ask::Pause | Ask::Resume | Ask::Delete
                )
            });
            // One that got no answer may commit under the next leader, unless this is its own result.
            let open = |call: &&Call| match (&call.told, &call.ask) {
                (Told::Unknown, Ask::Put { spec, .. }) if described(&&spec.as_ref()) => false,
                (Told::Unknown, _) => call.answered + AFTERMATH >= last,
                _ => call.answered >= last,
            };
            let under_way = writes.filter(open).map(|call| call.sent);
            let last = under_way.fold(last, Time::min);
            Some(Stretch {
                spec: self.specs.iter().find(described)?,
                paused: sighting.paused,
                after: first + skew,
                before: last - skew,
            })
        });
        let mut stretches: Vec<Stretch> = stretches.collect();
        stretches.sort_by_key(|stretch| stretch.after);
        stretches
    }
}

/// The job is due at every multiple of this. The workload's cron expressions are all `*/N` seconds.
pub fn period(spec: &Spec) -> Option<i64> {
    match &spec.timing.trigger {
        Trigger::Every(span) => Some(span.0 as i64),
        Trigger::Cron { expression, .. } => {
            let (seconds, _) = expression.strip_prefix("*/")?.split_once(' ')?;
            Some(seconds.parse::<i64>().ok()? * 1000)
        }
        _ => None,
    }
}
