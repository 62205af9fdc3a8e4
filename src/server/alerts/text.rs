//! The subject and text of an alert message, which are the same for every kind of destination.

use std::collections::BTreeSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use quorate_api::wire::{self, Stamp, variant_name};
use quorate_engine::{AlertMessage, State};
use quorate_model::{Alert, Cause, Occasion, Reason, Run, RunState, Verdict, limits};
use quorate_planner::{explain, view};
use quorate_schedule as schedule;

use super::slots::in_turns;

/// WeCom takes 2,048 bytes of text, the least of all.
const LIST_BYTES: usize = 1200;
const SHARDS_NAMED: usize = 3;
const OUTPUT_CHARACTERS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Whole,
    /// Only names and times: nothing that a job wrote, and no link in the text.
    Brief,
}

pub(super) fn subject(message: &AlertMessage) -> String {
    match &message.alerts[..] {
        [only] if only.count + message.unlisted == 1 => headline(only),
        alerts => {
            let count = alerts.iter().map(|alert| alert.count).sum::<u64>() + message.unlisted;
            let jobs = BTreeSet::from_iter(alerts.iter().map(|alert| &alert.job));
            match (jobs.first(), jobs.len(), message.unlisted) {
                (Some(job), 1, 0) => format!("{count} alerts of {job}"),
                (_, jobs, 0) => format!("{count} alerts of {jobs} jobs"),
                (_, jobs, _) => format!("{count} alerts of {jobs} or more jobs"),
            }
        }
    }
}

fn headline(alert: &Alert) -> String {
    let what = match alert.occasion {
        Occasion::Failed => "failed",
        Occasion::Lost => "was lost",
        Occasion::Skipped => "was skipped",
        Occasion::Late => "has not finished in time",
        Occasion::Recovered => "has recovered",
        Occasion::Cancelled => "was cancelled",
        Occasion::Succeeded => "succeeded",
    };
    match alert.verdict.and_then(Verdict::reason) {
        Some(reason) => format!("{} {what} ({})", alert.job, variant_name(reason)),
        None => format!("{} {what}", alert.job),
    }
}

/// `None` if the message has no alert.
pub(super) fn notification(
    state: &State,
    message: &AlertMessage,
    console: &str,
    detail: Detail,
) -> Option<wire::Notification> {
    let first = message.alerts.first()?;
    let record = state.run(first.run).map(|(_, run)| run);
    // It may have been dropped, folded into an earlier stretch, or run again since.
    let record = record
        .as_deref()
        .filter(|run| run.number == first.run.number);
    let mut bare = Run::bare(first.run.number, first.due, first.raised);
    let has_run = first.run.number > 0;
    if !has_run {
        bare.cause = Cause::After;
    }
    let mut run = view::run(state, first.run, &first.job, record.unwrap_or(&bare));
    let details = record.map(|record| details(record, &run.shards));
    if serde_json::to_vec(&run.shards).is_ok_and(|json| json.len() as u64 > limits::ALERT_RUN_BYTES)
    {
        run.shards.clear();
    }
    if let Some(verdict) = first.verdict {
        (run.state, run.reason) = (verdict.state(), verdict.reason());
    }
    let link = match has_run {
        true => format!("{console}/#/runs/{}", first.run),
        false => {
            let [namespace, name] = [&first.job.namespace, &first.job.name]
                .map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
            format!("{console}/#/jobs/{namespace}/{name}")
        }
    };
    let mut lines = vec![format!("Quorate: {}", subject(message))];
    let about = match has_run {
        true => format!("{}, due {}", first.run, local_due(state, first)),
        false => format!("not begun, due {}", local_due(state, first)),
    };
    if message.alerts.len() as u64 + message.unlisted == 1 {
        lines.push(format!("Run {about}"));
    } else {
        lines.extend(list(state, message));
        lines.push(format!("The first is {}, run {about}", first.job));
    }
    if detail == Detail::Brief {
        (run.shards, run.payload) = (Vec::new(), None);
        lines.push("The details were refused. The run has them.".into());
    } else {
        // The link comes before what a chat's limit might cut off.
        lines.push(link.clone());
        lines.extend(details.into_iter().flatten());
        lines.extend(about_the_job(state, first));
    }
    Some(wire::Notification {
        run,
        event: first.occasion,
        text: lines.join("\n"),
        link,
        alerts: message.alerts.iter().map(item).collect(),
        unlisted: message.unlisted,
        trial: false,
    })
}

fn about_the_job(state: &State, alert: &Alert) -> Vec<String> {
    let Some(job) = state.job(alert.run.job) else {
        return Vec::new();
    };
    let waits = alert.occasion == Occasion::Late
        || alert.verdict == Some(Verdict::Skipped(Reason::NoWorker));
    let cause = waits
        .then(|| explain::no_worker(state, job.spec()))
        .flatten();
    let cause = cause.map(|cause| one_line(&format!("No worker can run it: {cause}")));
    let cause = cause.or_else(|| {
        let (at, now) = (alert.due, state.now());
        let is_for_parents =
            alert.run.number == 0 || alert.verdict == Some(Verdict::Skipped(Reason::Parent));
        let question = explain::Question {
            state,
            job,
            at,
            now,
            quorum: true,
        };
        let finding = is_for_parents.then(|| explain::explain(question))?;
        let has_begun_since = alert.run.number == 0 && finding.run.is_some();
        let lead = if has_begun_since { "Since then: " } else { "" };
        Some(one_line(&format!("{lead}{}", finding.answer)))
    });
    let description = job.spec().description.as_deref().map(one_line);
    cause.into_iter().chain(description).collect()
}

/// E-mail has room for the end of each failed shard's output.
pub(super) fn with_output(whole: wire::Notification) -> String {
    let failed = whole
        .run
        .shards
        .iter()
        .filter(|shard| shard.state == RunState::Failed);
    let tails = failed.take(SHARDS_NAMED).filter_map(|shard| {
        let tail = shard.attempts.last()?.output.as_deref()?.trim_end();
        (tail.lines().count() > 1)
            .then(|| format!("\n\nThe end of shard {}'s output:\n{tail}", shard.index))
    });
    let tails = String::from_iter(tails);
    whole.text + &tails
}

fn item(alert: &Alert) -> wire::Alert {
    wire::Alert {
        event: alert.occasion,
        namespace: alert.job.namespace.to_string(),
        job: alert.job.name.to_string(),
        run: alert.run.to_string(),
        scheduled_at: Stamp(alert.due),
        reason: alert.verdict.and_then(Verdict::reason),
        count: alert.count,
    }
}

fn local_due(state: &State, alert: &Alert) -> String {
    let job = state.job(alert.run.job);
    match job.and_then(|job| schedule::zone(&job.spec().timing.timezone).ok()) {
        Some(zone) => alert
            .due
            .timestamp()
            .to_zoned_datetime(zone)
            .strftime("%F %T %:z")
            .to_string(),
        None => alert.due.to_string(),
    }
}

/// A line for each job and occasion, in the order of their newest alerts. Namespaces take turns, so
/// that one's storm does not push another's alert off the end.
fn list(state: &State, message: &AlertMessage) -> Vec<String> {
    let mut kinds = Vec::<(&Alert, u64)>::new();
    for alert in &message.alerts {
        let alike = |(other, _): &(&Alert, u64)| {
            (&other.job, other.occasion) == (&alert.job, alert.occasion)
        };
        let earlier = kinds
            .iter()
            .position(alike)
            .map_or(0, |place| kinds.remove(place).1);
        kinds.push((alert, earlier + alert.count));
    }
    let kinds = in_turns(kinds, |(alert, _)| (&alert.job.namespace, 0));
    let (mut lines, mut bytes, mut left_out) = (Vec::new(), 0, message.unlisted);
    for (alert, count) in kinds {
        let (what, due) = (headline(alert), local_due(state, alert));
        let line = match count {
            1 => format!("- {what}, due {due}"),
            _ => format!("- {what}, {count} times, last due {due}"),
        };
        bytes += line.len();
        if bytes <= LIST_BYTES {
            lines.push(line);
        } else {
            left_out += count;
        }
    }
    lines.extend((left_out > 0).then(|| format!("and {left_out} more")));
    lines
}

fn details(run: &Run, shards: &[wire::Shard]) -> Vec<String> {
    let timer = run.timer().map(|timer| format!("Timer {}", timer.key()));
    let skipped_range = run
        .skipped_range
        .as_ref()
        .and_then(|skipped_range| skipped_range.count)
        .filter(|count| *count > 1);
    let skipped_range =
        skipped_range.map(|count| format!("{count} due times in a row were skipped"));
    let wire::ShardCounts {
        total, succeeded, ..
    } = view::shard_counts(run);
    let share = (total > 1 && succeeded < total)
        .then(|| format!("{} of {total} shards have not succeeded", total - succeeded));
    let error = run.fan_out.as_ref().and_then(|each| each.error.as_deref());
    let unsuccessful = shards
        .iter()
        .filter(|each| each.state != RunState::Succeeded);
    let shards =
        (error.map(one_line).into_iter()).chain(unsuccessful.take(SHARDS_NAMED).map(shard_line));
    timer
        .into_iter()
        .chain(skipped_range)
        .chain(share)
        .chain(shards)
        .collect()
}

fn shard_line(shard: &wire::Shard) -> String {
    let mut line = format!("Shard {}", shard.index);
    if let Some(param) = &shard.param {
        line += &format!(" ({})", one_line(param));
    }
    line += &format!(": {}", variant_name(shard.state));
    let Some(attempt) = shard.attempts.last() else {
        return line;
    };
    line += &format!(", attempt {} on {}", attempt.number, attempt.worker);
    match (attempt.exit_code, attempt.signal, attempt.http_status) {
        (Some(code), ..) => line += &format!(", exit {code}"),
        (_, Some(signal), _) => line += &format!(", signal {signal}"),
        (.., Some(status)) => line += &format!(", status {status}"),
        _ => {}
    }
    let lines = attempt.output.iter().flat_map(|output| output.lines());
    if let Some(last) = lines.rev().find(|text| !text.trim().is_empty()) {
        line += &format!(": {}", one_line(last));
    }
    line
}

fn one_line(text: &str) -> String {
    let text = text.trim().replace(char::is_control, " ");
    match text.char_indices().nth(OUTPUT_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
