//! How the commands show a run's shards.
//!
//! A run with `shards_from` may have 100,000, of which its body holds only some. So its totals come
//! from `shard_counts`, and only a few shards are shown unless all are asked for.

use anyhow::Result;
use quorate_api::wire;
use quorate_model::{Reason, RunState};

use super::runs::duration;
use crate::cli::connect::Pages;
use crate::cli::output::{Table, or_empty, print_line, print_stderr, run_state, shorten};
use crate::cli::time::Zone;

pub(super) const SHARDS_SHOWN: usize = 20;

type ShardTable = Table<9>;

pub(super) fn total(run: &wire::Run) -> usize {
    (run.shard_counts.as_ref()).map_or(run.shards.len(), |counts| counts.total as usize)
}

pub(super) fn succeeded(run: &wire::Run) -> usize {
    let is_success = |shard: &&wire::Shard| shard.state == RunState::Succeeded;
    match &run.shard_counts {
        Some(counts) => counts.succeeded as usize,
        None => run.shards.iter().filter(is_success).count(),
    }
}

/// Such as `997 of 1000 succeeded, 2 failed, 1 running`.
pub(super) fn describe_counts(counts: &wire::ShardCounts) -> String {
    let others = [
        (counts.failed, "failed"),
        (counts.lost, "lost"),
        (counts.cancelled, "cancelled"),
        (counts.skipped, "skipped"),
        (counts.running, "running"),
        (counts.pending, "pending"),
    ];
    let mut text = format!("{} of {} succeeded", counts.succeeded, counts.total);
    for (count, state) in others.iter().filter(|(count, _)| *count > 0) {
        text += &format!(", {count} {state}");
    }
    text
}

/// The shards to show, by index. Of a fan-out, they are the few that most need a look.
pub(super) fn shown(run: &wire::Run) -> Vec<&wire::Shard> {
    let mut shards = Vec::from_iter(&run.shards);
    if run.shard_counts.is_some() {
        shards.sort_by_key(|shard| match shard.state {
            RunState::Failed | RunState::Lost => 0,
            RunState::Running => 1,
            RunState::Succeeded => 3,
            _ if shard.attempts.is_empty() => 4,
            _ => 2,
        });
        shards.truncate(SHARDS_SHOWN);
        shards.sort_by_key(|shard| shard.index);
    }
    shards
}

pub(super) fn print_shown(run: &wire::Run, zone: &Zone) -> Result<()> {
    let (shards, mut table) = (shown(run), new_table());
    if !shards.is_empty() {
        print_line("")?;
    }
    for shard in &shards {
        add_rows(&mut table, shard, zone);
    }
    table.print()?;
    if shards.len() < total(run) {
        print_stderr(format!(
            "These are {} of {} shards, with any failures first. For all: quorate runs {} --shards",
            shards.len(),
            total(run),
            run.id
        ));
    }
    Ok(())
}

pub(super) async fn print_pages(pages: &mut Pages<'_>, zone: &Zone) -> Result<()> {
    let mut table = new_table();
    while let Some(shards) = pages.next().await? {
        for shard in &shards {
            add_rows(&mut table, shard, zone);
        }
        table.print()?;
    }
    table.finish("The run has no such shards.")
}

fn new_table() -> ShardTable {
    Table::new([
        "SHARD", "PARAM", "ATTEMPT", "WORKER", "FENCE", "STATE", "STARTED", "TOOK", "RESULT",
    ])
}

/// Adds a row for each attempt, and one more if the shard's state is not that of its last attempt.
fn add_rows(table: &mut ShardTable, shard: &wire::Shard, zone: &Zone) {
    let index = shard.index.to_string();
    let param = shorten(&or_empty(shard.param.as_ref()), 30);
    for attempt in &shard.attempts {
        table.row([
            index.clone(),
            param.clone(),
            attempt.number.to_string(),
            attempt.worker.clone(),
            attempt.fence.to_string(),
            match shard.stopping.filter(|_| attempt.finished_at.is_none()) {
                Some(reason) => format!("running, told to end ({})", wire::variant_name(reason)),
                None if attempt.finished_at.is_none()
                    && let Some(end) = shard.callback_by =>
                {
                    let state = attempt.http_status.map_or("unanswered", |_| "running");
                    format!("{state}, awaits a callback until {}", zone.format(end))
                }
                None => run_state(attempt.state, attempt.reason),
            },
            zone.format(attempt.started_at),
            duration(Some(attempt.started_at), attempt.finished_at),
            result(attempt),
        ]);
    }
    if (shard.attempts.last()).is_none_or(|last| last.state != shard.state) {
        let retry = (shard.retry_at).map(|time| format!("next attempt at {}", zone.format(time)));
        let none = String::new;
        table.row([
            index,
            param,
            none(),
            or_empty(shard.worker.as_ref()),
            none(),
            run_state(shard.state, shard.reason),
            none(),
            none(),
            or_empty(retry),
        ]);
    }
}

/// How an attempt ended, and the last line that it printed.
fn result(attempt: &wire::Attempt) -> String {
    let output = attempt.output.as_deref().unwrap_or_default();
    // The line that names a bad result's fault has the fault at its end.
    let characters = match attempt.reason {
        Some(Reason::BadResult) => 300,
        _ => 60,
    };
    let parts = [
        attempt
            .late
            .map(|late| format!("reported late as {}", wire::variant_name(late.state))),
        attempt
            .exit_code
            .filter(|code| *code != 0)
            .map(|code| format!("exit {code}")),
        attempt.signal.map(|signal| format!("signal {signal}")),
        attempt.http_status.map(|status| format!("HTTP {status}")),
        output
            .trim_end()
            .lines()
            .last()
            .map(|line| shorten(line, characters)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(": ")
}
