//! A child starts only after its own round's parents have ended as `when` asks. It is given their
//! results, and no other run of the child is.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::wire::{Cause, Run};
use quorate_model::{RunState, Time, When};
use serde::Deserialize;
use serde_json::Value;

use super::graph::{Graph, Job};
use super::shards::result_of;
use super::{Act, End};
use crate::history::Execution;
use crate::report::{Promise, Report};

/// What an attempt is told of one parent.
#[derive(Debug, Deserialize)]
struct Input {
    state: RunState,
    results: Vec<Value>,
}

/// One parent in one round. It has no due time if its next run counts.
#[derive(Clone, Copy)]
struct Parent<'a> {
    job: &'a Job<'a>,
    due: Option<Time>,
}

/// Each item has the states in which one parent has ended.
pub(super) fn allows(when: When, parents: &[Vec<RunState>]) -> bool {
    let failed = |state: &RunState| matches!(state, RunState::Failed | RunState::Lost);
    parents.iter().all(|states| !states.is_empty())
        && match when {
            When::Succeeded => parents
                .iter()
                .all(|states| states.contains(&RunState::Succeeded)),
            When::Failed => parents.iter().flatten().any(failed),
            When::Finished => true,
        }
}

pub(super) fn check<'a>(graph: &'a Graph<'a>, job: &'a Job<'a>, report: &mut Report) {
    if job.is_reshaped {
        return;
    }
    let mut users = BTreeMap::<&str, BTreeSet<&str>>::new();
    let mut started = BTreeMap::<Time, BTreeSet<&str>>::new();
    for run in job.runs.iter().filter(|run| run.cause == Cause::After) {
        let due = run.scheduled_at.0;
        let parents = parents_in(graph, job, due);
        let attempts = Vec::from_iter(job.executions.iter().filter(|each| each.run == run.id));
        // A fan-out over an empty list has no attempt, and must still have waited.
        let successes =
            (job.ends.iter()).filter(|end| end.run == run.id && end.state == RunState::Succeeded);
        let times = attempts.iter().map(|each| each.started);
        let Some(start) = times.chain(successes.map(|end| end.time)).min() else {
            continue;
        };
        started.entry(due).or_default().insert(&run.id);
        let states = |parent: &Parent| parent.ends_by(start).map(|end| end.state).collect();
        let states = Vec::from_iter(parents.iter().map(states));
        report.expect(
            Promise::InOrder,
            "children's runs",
            allows(job.spec().when, &states),
            || {
                format!(
                    "run {} of {}, due {due}, started when its parents had ended as {states:?}",
                    run.id, job.name
                )
            },
        );
        for each in attempts {
            let sources = read_inputs(graph, job, run, each);
            report.expect(Promise::InOrder, "inputs", sources.is_ok(), || {
                format!("{} was given {:?}: {sources:?}", each.name(), each.inputs)
            });
            for source in sources.into_iter().flatten() {
                users.entry(&source.run).or_default().insert(&run.id);
            }
        }
        check_one_origin(graph, job, run, report);
    }
    check_once(graph, job, &started, report);
    for (source, runs) in users {
        let repeats = runs.iter().filter_map(|id| job.run(id));
        let asked: usize = repeats
            .map(|run| asked_again(graph, job, run.scheduled_at.0))
            .sum();
        report.expect(
            Promise::Once,
            "parents' runs",
            runs.len() <= 1 + asked,
            || format!("runs {runs:?} of {} all followed run {source}", job.name),
        );
    }
}

fn parents_in<'a>(graph: &'a Graph<'a>, child: &Job<'a>, due: Time) -> Vec<Parent<'a>> {
    let parent = |(job, due)| Parent {
        job,
        due: (!child.joins_next_runs).then_some(due),
    };
    graph.round(child, due).into_iter().map(parent).collect()
}

/// A re-run of a whole round counts for a fan-out whose list has been made anew.
fn asked_again<'a>(graph: &Graph<'a>, job: &Job<'a>, due: Time) -> usize {
    let has_new_list = graph.round(job, due).iter().any(|(parent, due)| {
        job.spec().shards_from.as_deref() == Some(parent.name) && parent.runs_at(*due).len() > 1
    });
    let counts = |act: &Act| {
        act.asks_again() || (has_new_list && matches!(act, Act::Rerun { whole: true, .. }))
    };
    let requests = graph.asked_of(job, due);
    requests.iter().filter(|each| counts(&each.act)).count()
}

/// A round gets another run only if every parent has had a new run of it, or a person asks again.
fn check_once<'a>(
    graph: &'a Graph<'a>,
    job: &Job<'a>,
    started: &BTreeMap<Time, BTreeSet<&str>>,
    report: &mut Report,
) {
    for (due, runs) in started {
        let count = |parent: Parent| {
            let counts =
                |end: &&End| job.spec().when != When::Succeeded || end.state == RunState::Succeeded;
            BTreeSet::from_iter(parent.ends_by(Time::MAX).filter(counts).map(|end| &end.run)).len()
        };
        let fewest = parents_in(graph, job, *due).into_iter().map(count).min();
        let most = fewest.unwrap_or(0).max(1) + asked_again(graph, job, *due);
        report.expect(Promise::Once, "rounds", runs.len() <= most, || {
            format!("{} has run {runs:?} for {due}", job.name)
        });
    }
}

/// Gives an attempt of each parent's run that the inputs can be traced to, or what is wrong with them.
fn read_inputs<'a>(
    graph: &'a Graph<'a>,
    job: &Job<'a>,
    run: &Run,
    execution: &Execution,
) -> Result<Vec<&'a Execution>, String> {
    let text = execution.inputs.as_deref().ok_or("it had none")?;
    let inputs: BTreeMap<String, Input> =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    let (parents, time) = (parents_in(graph, job, execution.due), execution.started);
    if inputs.len() != parents.len() {
        return Err("they are not of its parents".into());
    }
    // Inputs show a parent as it now is, and a person may have had it run again since the child's run opened.
    let may_have_moved = |parent: &Parent| {
        let (requests, opened) = match parent.due {
            Some(due) => (
                graph.asked_above(parent.job, due),
                run.committed_at.0 - graph.pipeline.history.skew(),
            ),
            // A next success counts from the moment at which it came.
            None => (graph.asked_above(job, execution.due), Time::MIN),
        };
        requests
            .iter()
            .any(|each| each.sent <= time && opened <= each.latest)
    };
    let (mut sources, mut states) = (Vec::new(), Vec::new());
    for parent in &parents {
        let name = parent.job.name;
        let input = inputs.get(name).ok_or(format!("{name} is missing"))?;
        let is_whole = |end: &End| {
            end.state != RunState::Succeeded
                || (end.shards as usize == input.results.len()
                    && !input.results.contains(&Value::Null))
        };
        let has_ended = (parent.ends_by(time)).any(|end| end.state == input.state && is_whole(end));
        if !has_ended && (input.state.has_ended() || !may_have_moved(parent)) {
            return Err(format!("no run of {name} in its round had ended so"));
        }
        sources.extend(parent.source_of(input, time)?);
        states.push(vec![input.state]);
    }
    if !allows(job.spec().when, &states) && !parents.iter().any(may_have_moved) {
        return Err("that is not what `when` asks".into());
    }
    if let Some(name) = &job.spec().shards_from {
        let lists = inputs[&**name].results.iter().filter_map(Value::as_array);
        let params = Vec::from_iter(lists.flatten().map(Value::as_str));
        let ends = job.ends.iter().filter(|end| end.run == run.id);
        let is_listed = params.get(execution.shard as usize) == Some(&execution.param.as_deref())
            && ends.map(|end| end.shards as usize).next_back() == Some(params.len());
        let feeder = graph.job(name);
        if !is_listed
            && !feeder
                .runs
                .iter()
                .any(|run| feeder.shard_was_rerun(&run.id, time))
        {
            return Err(format!(
                "its shard, {:?}, is not as they list it",
                execution.param
            ));
        }
    }
    Ok(sources)
}

/// Timers may share a due time, so the parents of a join must also descend from one timer's run.
fn check_one_origin<'a>(graph: &'a Graph<'a>, job: &'a Job<'a>, run: &'a Run, report: &mut Report) {
    let is_by_hand = || {
        graph
            .asked_above(job, run.scheduled_at.0)
            .iter()
            .any(|each| each.act.asks_again())
    };
    if job.periods.is_empty() && job.spec().parents().len() > 1 && !is_by_hand() {
        let origins = origins(graph, job, &run.id);
        report.expect(
            Promise::InOrder,
            "joins of timers' rounds",
            origins.len() <= 1,
            || {
                format!(
                    "run {} of {} mixes the rounds of runs {origins:?}",
                    run.id, job.name
                )
            },
        );
    }
}

/// The runs that began the rounds from which this one has its inputs, as far as results show.
fn origins<'a>(graph: &'a Graph<'a>, job: &'a Job<'a>, id: &'a str) -> BTreeSet<&'a str> {
    let follows = |run: &&Run| run.cause == Cause::After && !job.joins_next_runs;
    let Some(run) = job.run(id).filter(follows) else {
        return [id].into();
    };
    let first = job.executions.iter().find(|each| each.run == id);
    let sources = first.and_then(|first| read_inputs(graph, job, run, first).ok());
    let of = |source: &'a Execution| origins(graph, graph.job(&source.job), &source.run);
    sources.into_iter().flatten().flat_map(of).collect()
}

impl<'a> Parent<'a> {
    fn ends_by(self, time: Time) -> impl Iterator<Item = &'a End> {
        let ends = self
            .job
            .ends
            .iter()
            .copied()
            .filter(move |end| end.time <= time);
        ends.filter(move |end| self.due.is_none_or(|due| self.job.covers(&end.times, due)))
    }

    /// The results must be those of one run of its round. Gives an attempt of that, if they tell which.
    fn source_of(self, input: &Input, time: Time) -> Result<Option<&'a Execution>, String> {
        let mut candidates: Option<BTreeMap<&str, &Execution>> = None;
        for (shard, result) in (0..)
            .zip(&input.results)
            .filter(|(_, result)| !result.is_null())
        {
            let givers = self.job.executions.iter().copied().filter(|each| {
                (each.shard == shard
                    && each.alive <= time
                    && self.due.is_none_or(|due| due == each.due))
                    && (candidates.as_ref()).is_none_or(|runs| runs.contains_key(&*each.run))
                    && result_of(each).as_ref() == Some(result)
            });
            candidates = Some(givers.map(|each| (&*each.run, each)).collect());
        }
        match candidates {
            Some(runs) if runs.is_empty() => Err(format!(
                "no run of {} in its round gave that",
                self.job.name
            )),
            Some(runs) if runs.len() == 1 => Ok(runs.into_values().next()),
            _ => Ok(None),
        }
    }
}
