//! A recurring timer fires once for each due time, and goes on until it is cancelled.

use std::collections::{BTreeMap, BTreeSet};

use quorate_model::{Span, Time};

use super::graph::{Graph, Job};
use super::{Act, Request};
use crate::report::{Promise, Report};

/// The requests about each key that has ever recurred.
fn timers<'a>(job: &Job<'a>) -> BTreeMap<&'a str, Vec<&'a Request>> {
    let mut timers = BTreeMap::<&str, Vec<&Request>>::new();
    for request in &job.requests {
        if let Act::PutTimer { key, .. } | Act::CancelTimer { key } = &request.act {
            timers.entry(key).or_default().push(request);
        }
    }
    timers.retain(|_, requests| requests.iter().any(|each| period_of(each).is_some()));
    timers
}

fn period_of(request: &Request) -> Option<Span> {
    match request.act {
        Act::PutTimer { period, .. } => period,
        _ => None,
    }
}

pub(super) fn check_once(graph: &Graph, job: &Job, report: &mut Report) {
    let skew = graph.pipeline.history.skew();
    for (key, requests) in timers(job) {
        let mut runs = BTreeMap::<Time, BTreeSet<&str>>::new();
        for each in job
            .executions
            .iter()
            .filter(|each| each.timer.as_deref() == Some(key))
        {
            runs.entry(each.due).or_default().insert(&each.run);
        }
        for (due, runs) in runs {
            let gives_it = |request: &&Request| {
                request.sent <= due + skew
                    && period_of(request).is_some_and(|period| due.0 % period.0 as i64 == 0)
            };
            report.expect(
                Promise::CommittedFirst,
                "recurrences",
                requests.iter().any(gives_it),
                || {
                    format!(
                        "timer {key} of {} fired for {due}, which none of its schedules gives",
                        job.name
                    )
                },
            );
            // A timer that is cancelled or given another schedule begins afresh, by the clock of that put.
            let was_put_back = skew > Span::ZERO
                && requests.windows(2).any(|pair| {
                    period_of(pair[0]) != period_of(pair[1])
                        && pair[1].sent <= due + skew + skew
                        && due - skew <= pair[1].latest
                });
            report.expect(
                Promise::Once,
                "recurrences",
                runs.len() == 1 || was_put_back,
                || format!("timer {key} of {} has runs {runs:?} for {due}", job.name),
            );
        }
    }
}

/// Since the healing, a timer has fired twice if it was last put, and not at all if it was last cancelled.
pub(super) fn check_goes_on(graph: &Graph, job: &Job, report: &mut Report) {
    let history = &graph.pipeline.history;
    for (key, requests) in timers(job) {
        // One request that got no answer may have been lost, but cannot overtake a later one.
        let last = requests.iter().rfind(|each| each.sent <= history.healed);
        let Some(last) = last.filter(|last| last.latest < Time::MAX) else {
            continue;
        };
        let fired = job
            .executions
            .iter()
            .filter(|each| each.timer.as_deref() == Some(key));
        let times = BTreeSet::from_iter(fired.map(|each| each.due));
        let since = |time: Time| times.iter().filter(|due| **due > time).count();
        let holds = match period_of(last) {
            Some(_) => since(history.healed) >= 2,
            None => since(history.healed + history.skew() + Span::seconds(1)) == 0,
        };
        report.expect(Promise::NeverStuck, "recurring timers", holds, || {
            format!(
                "timer {key} of {} fired for {times:?}, after {last:?}",
                job.name
            )
        });
    }
}
