//! Runs as CSV, one row for each. Times are in UTC, as the API gives them.

use anyhow::Result;
use quorate_api::wire::{self, Run};

use super::shards;
use crate::cli::output::{or_empty, print_document};

/// A title, and what a run has under it.
type Column = (&'static str, fn(&Run) -> String);

const COLUMNS: [Column; 19] = [
    ("id", |run| run.id.clone()),
    ("namespace", |run| run.namespace.clone()),
    ("job", |run| run.job.clone()),
    ("scheduled_at", |run| run.scheduled_at.to_string()),
    ("state", |run| wire::variant_name(run.state)),
    ("reason", |run| or_empty(run.reason.map(wire::variant_name))),
    ("cause", |run| wire::variant_name(run.cause)),
    ("triggered_by", |run| or_empty(run.triggered_by.as_ref())),
    ("timer", |run| or_empty(run.timer.as_ref())),
    ("started_at", |run| or_empty(run.started_at)),
    ("finished_at", |run| or_empty(run.finished_at)),
    ("duration_ms", duration),
    ("shards", |run| shards::total(run).to_string()),
    ("shards_succeeded", |run| shards::succeeded(run).to_string()),
    ("attempts", attempts),
    ("revision", |run| run.revision.to_string()),
    ("skipped_through", |run| or_empty(run.through)),
    ("skipped_count", |run| or_empty(run.count)),
    ("error", |run| or_empty(run.error.as_ref())),
];

pub(super) fn print_header() -> Result<()> {
    print_document(&format!("{}\n", COLUMNS.map(|(title, _)| title).join(",")))
}

pub(super) fn print_rows(runs: &[Run]) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for run in runs {
        writer.write_record(COLUMNS.map(|(_, cell)| without_formula(cell(run))))?;
    }
    print_document(&String::from_utf8(writer.into_inner()?)?)
}

fn duration(run: &Run) -> String {
    let times = run.started_at.zip(run.finished_at);
    or_empty(times.map(|(started, finished)| (finished.0 - started.0).0))
}

/// Empty for a fan-out whose body does not hold every shard, since a part would pass for the whole.
fn attempts(run: &Run) -> String {
    let counts = run.shards.iter().map(|shard| shard.attempts.len());
    or_empty((run.shards.len() == shards::total(run)).then(|| counts.sum::<usize>()))
}

/// A spreadsheet evaluates a cell that starts like a formula, even in quotes. Names and timers' keys
/// come from other people, so such a cell gets an apostrophe in front, which makes it text.
fn without_formula(cell: String) -> String {
    let signs = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    match cell.trim_start().starts_with(signs) {
        true => format!("'{cell}"),
        false => cell,
    }
}
