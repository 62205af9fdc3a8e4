//! How late each due time started, and where the time went.

use std::collections::BTreeMap;

use checker::{Ask, Execution, History};
use quorate_api::wire::{Attempt, Cause, Run};
use quorate_model::{RunState, Span, Time};

use crate::pulse;
use crate::trial::Record;

/// An upgrade should delay nothing by more.
const LIMIT: Span = Span::seconds(5);

/// The attempt that started first for each due time of each job.
pub fn first_starts(history: &History) -> impl Iterator<Item = &Execution> {
    let mut starts = BTreeMap::new();
    for each in history.executions.iter().filter(|each| each.is_scheduled()) {
        let first = starts.entry((&each.job, each.due)).or_insert(each);
        if each.started < first.started {
            *first = each;
        }
    }
    starts.into_values()
}

fn lateness(execution: &Execution) -> Span {
    execution.started - execution.due
}

/// A line for each job, and under it the story of its latest start if that is past the limit.
pub fn summary(record: &Record) -> String {
    let mut jobs = BTreeMap::<_, Vec<&Execution>>::new();
    for each in first_starts(&record.history) {
        let order = (*each.job != *pulse::NAME, &each.job);
        jobs.entry(order).or_default().push(each);
    }
    let mut text = String::new();
    for ((_, job), starts) in jobs {
        let Some(latest) = starts.iter().max_by_key(|each| lateness(each)) else {
            continue;
        };
        let (late, count) = (lateness(latest), starts.len());
        let over = starts.iter().filter(|each| lateness(each) > LIMIT).count();
        text += &format!(
            "  {job:<5}  latest start {:>7} late; {over} of {count} due times more than {LIMIT} late\n",
            seconds(late),
        );
        if over > 0 {
            for line in explain(record, latest) {
                text += &format!("           {line}\n");
            }
        }
    }
    text
}

fn seconds(span: Span) -> String {
    format!("{:.2}s", span.0 as f64 / 1000.0)
}

/// What the history shows between a due time and its start.
fn explain(record: &Record, start: &Execution) -> Vec<String> {
    let (history, due) = (&record.history, start.due);
    let mut events: Vec<(Time, String)> = Vec::new();
    for fault in history.faults_between(due, start.started) {
        events.push((fault.from, format!("{}: {}", fault.kind, fault.detail)));
    }
    for call in (history.calls.iter()).filter(|call| call.may_have_acted()) {
        match &call.ask {
            _ if call.job != start.job || call.sent > start.started => {}
            Ask::Rerun { run } if *run == start.run => {
                events.push((call.sent, "a client asked to run it again".into()));
            }
            Ask::Pause if call.latest() >= due => events.push((call.sent, "paused".into())),
            Ask::Resume if call.latest() >= due => events.push((call.sent, "resumed".into())),
            _ => {}
        }
    }
    let runs = || history.runs.iter().filter(|run| *run.job == *start.job);
    let ended = |run: &Run, attempt: &Attempt| {
        let Attempt { worker, state, .. } = attempt;
        let what = format!(
            "an attempt of run {} on {worker} ended as {state:?}",
            run.id
        );
        let end = attempt.finished_at?.0;
        (end <= start.started).then_some((end, what))
    };
    let last_end = |run: &Run| {
        let attempts = run.shards.iter().flat_map(|shard| &shard.attempts);
        attempts.filter_map(|attempt| ended(run, attempt)).max()
    };
    match runs().find(|run| run.id == start.run) {
        Some(run) => {
            let what = match run.cause {
                Cause::After => "its parent succeeded",
                _ => "the firing was committed",
            };
            events.push((run.committed_at.0, what.into()));
            let attempts = run.shards.iter().flat_map(|shard| &shard.attempts);
            let lost = attempts.filter(|attempt| attempt.state == RunState::Lost);
            events.extend(lost.filter_map(|attempt| ended(run, attempt)));
            let earlier = runs().filter(|other| other.id != run.id && other.scheduled_at.0 <= due);
            let last = earlier.filter_map(last_end).max();
            events.extend(last.map(|(end, what)| (end, format!("before it in line, {what}"))));
        }
        None => events.push((due, "its job has been deleted since, with its runs".into())),
    }
    let (attempt, worker) = (start.attempt, &start.worker);
    events.push((
        start.started,
        format!("attempt {attempt} started on {worker}"),
    ));
    events.sort();
    let (run, into_trial) = (&start.run, seconds(due - record.began));
    let line = |(time, what): (Time, String)| {
        format!("{:+7.2}s  {what}", (time.0 - due.0) as f64 / 1000.0)
    };
    let heading = format!("run {run} was due {into_trial} into the trial");
    std::iter::once(heading)
        .chain(events.into_iter().map(line))
        .collect()
}
