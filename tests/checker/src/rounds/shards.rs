//! Each end of a run is borne out by its attempts, and no shard runs again without a cause.

use std::collections::BTreeMap;

use quorate_api::wire::{Attempt, Cause};
use quorate_model::{RunState, Span, Time};
use serde_json::Value;

use super::graph::{Graph, Job};
use super::{Act, End};
use crate::history::Execution;
use crate::report::{Promise, Report};
use crate::starts::CLOCK_TOLERANCE;

/// What it gave, if it succeeded. A result that is no JSON fails its attempt.
pub(super) fn result_of(execution: &Execution) -> Option<Value> {
    let result = execution
        .result
        .as_deref()
        .filter(|_| execution.succeeded == Some(true));
    serde_json::from_str(result?).ok()
}

/// A hold that is longer than the lease ends by the cluster's clock, so it needs most clocks right.
pub(super) fn has_sure_holds(graph: &Graph, job: &Job) -> bool {
    graph.pipeline.history.skew() <= CLOCK_TOLERANCE || !job.ever(|spec| !spec.failover)
}

pub(super) fn check(graph: &Graph, job: &Job, report: &mut Report) {
    let mut shards = BTreeMap::<(&str, u32), Vec<&Execution>>::new();
    for each in &job.executions {
        shards
            .entry((&each.run, each.shard))
            .or_default()
            .push(each);
    }
    for attempts in shards.values() {
        check_attempts(graph, job, attempts, report);
    }
    for end in &job.ends {
        let ended = |shard: u32| {
            let attempts = shards.get(&(&*end.run, shard)).into_iter().flatten();
            attempts.filter(|each| each.alive <= end.time && each.succeeded.is_some())
        };
        let is_true = match end.state {
            RunState::Succeeded => {
                (0..end.shards).all(|shard| ended(shard).any(|each| result_of(each).is_some()))
            }
            // A fan-out fails with no shards if its parent has given no list of them.
            RunState::Failed if end.shards == 0 => job.ever(|spec| spec.shards_from.is_some()),
            RunState::Failed => (0..end.shards)
                .flat_map(ended)
                .any(|each| result_of(each).is_none()),
            RunState::Lost => graph
                .pipeline
                .history
                .faults
                .iter()
                .any(|fault| fault.from <= end.time),
            RunState::Cancelled => was_cancelled(job, end),
            _ => true,
        };
        report.expect(Promise::AccountedFor, "ends of runs", is_true, || {
            format!("its attempts do not bear out {end:?}")
        });
    }
    check_pauses(graph, job, report);
}

fn was_cancelled(job: &Job, end: &End) -> bool {
    job.requests.iter().any(|request| match &request.act {
        Act::Cancel { run } => *run == end.run,
        Act::CancelTimer { .. } | Act::PutTimer { .. } => {
            job.run(&end.run).is_some_and(|run| run.timer.is_some())
        }
        _ => false,
    })
}

/// `attempts` are those of one shard, in the order in which they started.
fn check_attempts(graph: &Graph, job: &Job, attempts: &[&Execution], report: &mut Report) {
    let (id, index, due) = (&attempts[0].run, attempts[0].shard, attempts[0].due);
    let shard = job
        .run(id)
        .and_then(|run| run.shards.iter().find(|shard| shard.index == index));
    let recorded: &[Attempt] = shard.map_or(&[], |shard| &shard.attempts);
    let is_rerun = |act: &Act| matches!(act, Act::Rerun { run, whole, .. } if *whole || run == id);
    for (place, each) in attempts.iter().enumerate() {
        let claim = recorded.get(each.attempt as usize - 1);
        let is_found = claim.is_some_and(|claim| {
            claim.fence == each.fence
                && (claim.state != RunState::Succeeded || result_of(each).is_some())
        });
        report.expect(Promise::CommittedFirst, "claims found", is_found, || {
            format!("{} is in the history as {claim:?}", each.name())
        });

        let earlier = || recorded.iter().take(each.attempt as usize - 1);
        let count = |state| earlier().filter(|attempt| attempt.state == state).count() as u32;
        let (failed, lost) = (count(RunState::Failed), count(RunState::Lost));
        let follows_policy = failed + lost + 1 == each.attempt
            && job.ever(|spec| spec.retries >= failed)
            && (lost == 0 || job.ever(|spec| spec.failover));
        let was_asked = || match count(RunState::Succeeded) {
            0 => (graph.asked_of(job, due).iter())
                .any(|request| request.sent <= each.started && is_rerun(&request.act)),
            _ => job.shard_was_rerun(id, each.started),
        };
        let is_new = attempts[..place]
            .iter()
            .all(|other| other.attempt != each.attempt);
        report.expect(
            Promise::Once,
            "starts",
            is_new && (follows_policy || was_asked()),
            || format!("{} had no cause, after {recorded:?}", each.name()),
        );

        if let Some(before) = attempts[..place]
            .last()
            .filter(|_| has_sure_holds(graph, job))
        {
            report.expect(
                Promise::NoRivals,
                "successions",
                before.alive <= each.started,
                || format!("{} rivals {}", each.name(), before.name()),
            );
        }
    }
}

/// A child's run waits for as long as the child is paused.
fn check_pauses(graph: &Graph, job: &Job, report: &mut Report) {
    let skew: Span = graph.pipeline.history.skew();
    let is_paused_at = |time: Time| {
        let mut pauses = job
            .requests
            .iter()
            .filter(|each| matches!(each.act, Act::Pause));
        pauses.any(|pause| {
            let mut resumes = job
                .requests
                .iter()
                .filter(|each| matches!(each.act, Act::Resume));
            pause.latest < time - skew
                && !resumes.any(|resume| pause.sent <= resume.latest && resume.sent <= time + skew)
        })
    };
    for run in job.runs.iter().filter(|run| run.cause == Cause::After) {
        let Some(started) = run.started_at else {
            continue;
        };
        let was_rerun = || {
            let requests = graph.asked_of(job, run.scheduled_at.0);
            requests
                .iter()
                .any(|each| matches!(each.act, Act::Rerun { .. }))
        };
        let waited = !is_paused_at(started.0) || was_rerun();
        report.expect(Promise::CommittedFirst, "children's starts", waited, || {
            format!("{run:?} started while its job was paused")
        });
    }
}
