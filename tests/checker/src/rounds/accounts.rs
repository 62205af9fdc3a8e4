//! Once all has come to rest, each round of a child has run or has been skipped for a cause.

use std::collections::BTreeSet;

use quorate_api::wire::{Cause, Run};
use quorate_model::{Reason, RunId, RunState, Time, When};

use super::Act;
use super::graph::{Graph, Job};
use super::order::allows;
use crate::report::{Promise, Report};

pub(super) fn check<'a>(graph: &Graph<'a>, job: &Job<'a>, report: &mut Report) {
    for run in &job.runs {
        report.expect(
            Promise::NeverStuck,
            "runs finished",
            run.state.has_ended(),
            || format!("still unfinished: {run:?}"),
        );
        if (run.cause, run.state) == (Cause::After, RunState::Skipped) {
            let is_explained = match run.reason {
                Some(Reason::Overlap) => job.ever(|spec| spec.overlap.may_skip()),
                reason => reason == Some(Reason::Parent),
            };
            report.expect(
                Promise::AccountedFor,
                "children's skips",
                is_explained,
                || format!("nothing explains {run:?}"),
            );
        }
    }
    if job.is_reshaped || job.spec().parents().is_empty() {
        return;
    }
    if job.joins_next_runs {
        return check_next_runs_taken(graph, job, report);
    }
    for due in possible_rounds(graph, job) {
        check_round(graph, job, due, report);
    }
}

fn is_range(run: &Run) -> bool {
    run.through.is_some()
}

/// The due times of its parents' runs, and those that its schedules give in between.
fn possible_rounds<'a>(graph: &Graph<'a>, job: &Job<'a>) -> BTreeSet<Time> {
    let runs = graph.parents(job).flat_map(|parent| &parent.runs);
    let times = runs.flat_map(|run| {
        [
            run.scheduled_at.0,
            run.through.unwrap_or(run.scheduled_at).0,
        ]
    });
    let mut times = BTreeSet::from_iter(times);
    if let (Some(period), Some(first), Some(last)) =
        (job.periods.last(), times.first(), times.last())
    {
        let anchors = (first.0 / period..=last.0 / period + 1).map(|count| Time(count * period));
        times.extend(anchors.filter_map(|anchor| job.due_near(anchor)));
    }
    times
}

fn check_round<'a>(graph: &Graph<'a>, job: &Job<'a>, due: Time, report: &mut Report) {
    let round = graph.round(job, due);
    let parents = Vec::from_iter(round.iter().map(|(parent, due)| parent.runs_at(*due)));
    let (own, is_scheduled) = (job.runs_at(due), job.anchor_of(due).is_some());
    let fewest = parents.iter().map(Vec::len).min().unwrap_or(0);
    // Runs that share a time which no schedule gave are rounds of their own, unless a person named it.
    let are_apart =
        !is_scheduled && !(graph.asked_above(job, due).iter()).any(|each| each.act.asks_again());
    let was_made_up = (graph.asked_of(job, due).iter())
        .any(|each| matches!(each.act, Act::TriggerAt { due: named, whole: true } if named == due));
    let owed = match (is_scheduled, are_apart) {
        // A time that one parent passed over and the others never had needs no further record.
        (true, _) => usize::from(fewest > 0 || parents.iter().flatten().any(|run| !is_range(run))),
        // Different schedules make rounds only of the slowest one's times.
        _ if !graph.has_one_schedule(job) && !was_made_up => 0,
        (false, true) => fewest,
        (false, false) => fewest.min(1),
    };
    if owed == 0 {
        return;
    }
    let show = |runs: &[&Run]| {
        Vec::from_iter(
            runs.iter()
                .map(|run| format!("{} {:?} {:?}", run.id, run.state, run.reason)),
        )
    };
    let complaint = || {
        let parents = Vec::from_iter(parents.iter().map(|runs| show(runs)));
        format!(
            "{} has {:?} for {due}, and its parents {parents:?}",
            job.name,
            show(&own)
        )
    };
    let has_extra = are_apart && own.iter().filter(|run| run.cause == Cause::After).count() > owed;
    report.expect(
        Promise::AccountedFor,
        "rounds",
        own.len() >= owed && !has_extra,
        complaint,
    );

    let has_run = |run: &&&Run| run.reason != Some(Reason::Parent);
    let is_met = |runs: &[&Run]| {
        let states = Vec::from_iter(runs.iter().map(|run| vec![run.state]));
        // Under `finished`, a fan-out still needs its list, which only a success gives.
        let lacks_list = |run: &&Run| {
            job.spec().when == When::Finished
                && job.spec().shards_from.as_deref() == Some(&*run.job)
                && run.state != RunState::Succeeded
        };
        // A range of any length is skipped as one, whatever `when` is.
        allows(job.spec().when, &states) && !runs.iter().any(|run| is_range(run) || lacks_list(run))
    };
    let newest = parents.iter().map(|runs| {
        let number = |run: &&Run| run.id.parse::<RunId>().ok().map(|id| id.number);
        runs.iter().copied().max_by_key(number)
    });
    let Some(newest) = newest.collect::<Option<Vec<&Run>>>() else {
        return;
    };
    let is_plain = is_scheduled || parents.iter().all(|runs| runs.len() == 1);
    let met = match &parents[..] {
        _ if is_plain => usize::from(is_met(&newest)),
        [runs] if are_apart => runs.iter().filter(|run| is_met(&[run])).count(),
        _ => 0,
    };
    // A fan-out that got no list is owed shards once its parent has given one.
    let has_list = (job.spec().shards_from.as_ref()).is_some_and(|name| {
        is_plain
            && newest
                .iter()
                .any(|run| *run.job == **name && run.state == RunState::Succeeded)
    });
    if met > 0 {
        let ran = own
            .iter()
            .filter(has_run)
            .filter(|run| !has_list || run.error.is_none());
        report.expect(
            Promise::NeverStuck,
            "rounds that were to run",
            ran.count() >= met,
            complaint,
        );
    }
}

/// A join of unrelated jobs has taken its turn unless some parent has had no new success since.
fn check_next_runs_taken<'a>(graph: &Graph<'a>, job: &Job<'a>, report: &mut Report) {
    let own = job.runs.iter().filter(|run| run.cause == Cause::After);
    let last = own.map(|run| run.committed_at.0).max();
    let since = last.map_or(Time::MIN, |time| time + graph.pipeline.history.skew());
    let has_news = |parent: &Job| {
        parent.runs.iter().any(|run| {
            let ends = parent.ends.iter().filter(|end| end.run == run.id);
            ends.map(|end| end.state).eq([RunState::Succeeded])
                && run.finished_at.is_some_and(|time| time.0 > since)
        })
    };
    let is_taken = !graph.parents(job).all(has_news);
    report.expect(Promise::NeverStuck, "joins of next runs", is_taken, || {
        format!(
            "each parent of {} has succeeded since {since}, and it has no run of that",
            job.name
        )
    });
}

/// Only a round that a person began waits long for a parent that has no run, and that for an hour.
pub(super) fn check_waits(graph: &Graph, report: &mut Report) {
    let pipeline = graph.pipeline;
    for (name, due) in &pipeline.lingering {
        let is_by_hand = !graph.asked_above(graph.job(name), *due).is_empty();
        report.expect(Promise::NeverStuck, "long waits", is_by_hand, || {
            format!("{name} waited long in its round of {due}, which no person had asked for")
        });
    }
    let waiting = &pipeline.waiting;
    report.expect(
        Promise::NeverStuck,
        "pipelines at rest",
        waiting.is_empty(),
        || format!("these rounds are left waiting: {waiting:?}"),
    );
}

pub(super) fn check_schedule_goes_on(graph: &Graph, job: &Job, report: &mut Report) {
    let healed = graph.pipeline.history.healed;
    if job.spec().parents().is_empty() && !job.periods.is_empty() {
        let fired = job.executions.iter().any(|each| each.due > healed);
        report.expect(Promise::NeverStuck, "schedules resumed", fired, || {
            format!("{} has run no due time after {healed}", job.name)
        });
    }
}
