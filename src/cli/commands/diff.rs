//! What `quorate apply` prints: each change, and how many there are.

use std::collections::BTreeMap;

use anyhow::Result;
use quorate_api::document::{CalendarDoc, JobFile, NamespaceDoc, PoolDoc};
use quorate_api::wire::{self, Effect};
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{ChangeTag, DiffableStr};

use super::delete::days_kept;
use crate::cli::output::{
    counted, escape_line, full_name, job_command, job_toml, or_empty, print_line, print_stderr,
    set_name,
};

const WARNINGS_SHOWN: usize = 100;

pub(super) fn print_applied(applied: &wire::Applied) -> Result<()> {
    let namespace = |doc: &NamespaceDoc| {
        JobFile::default()
            .with_namespaces(vec![doc.clone()])
            .to_toml()
    };
    for item in &applied.namespaces {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_ref().map(namespace));
        print_change(
            &format!("namespace {}", item.name),
            item.effect,
            before.zip(after),
        )?;
    }
    let pool = |doc: &PoolDoc| JobFile::default().with_pools(vec![doc.clone()]).to_toml();
    for item in &applied.pools {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_ref().map(pool));
        print_change(
            &format!("pool {}", item.name),
            item.effect,
            before.zip(after),
        )?;
    }
    let calendar = |doc: &CalendarDoc| JobFile::new(Vec::new(), vec![doc.clone()]).to_toml();
    for item in &applied.calendars {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_ref().map(calendar));
        let title = format!("calendar {}", full_name(&item.namespace, &item.name));
        print_change(&title, item.effect, before.zip(after))?;
    }
    for item in &applied.jobs {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_deref().map(job_toml));
        let timers = (item.pending_timers.filter(|count| *count > 0))
            .map(|count| format!(", with {}", counted(count, "pending timer")));
        let name = full_name(&item.namespace, &item.name);
        print_change(
            &format!("job {name}{}", or_empty(timers)),
            item.effect,
            before.zip(after),
        )?;
    }
    print_totals(applied)
}

fn print_totals(applied: &wire::Applied) -> Result<()> {
    let effects = (applied.jobs.iter().map(|job| job.effect))
        .chain(applied.calendars.iter().map(|calendar| calendar.effect))
        .chain(applied.pools.iter().map(|pool| pool.effect))
        .chain(applied.namespaces.iter().map(|namespace| namespace.effect));
    let count = |effect: Effect| {
        let count = effects.clone().filter(|each| *each == effect).count();
        format!("{count} {}", wire::variant_name(effect))
    };
    let counts = [
        Effect::Created,
        Effect::Updated,
        Effect::Unchanged,
        Effect::Deleted,
    ];
    let counts = counts.map(count).join(", ");
    if applied.dry_run {
        return print_line(format!(
            "Dry run, nothing was changed. It would be: {counts}."
        ));
    }
    print_line(format!("{counts}."))?;
    if let Some(job) = applied
        .jobs
        .iter()
        .find(|job| job.effect == Effect::Deleted)
    {
        print_stderr(format!(
            "A deleted job can be brought back for {} days, as in: {}",
            days_kept(),
            job_command("undelete", &job.namespace, &job.name)
        ));
    }
    Ok(())
}

/// A job that changes its set is otherwise unchanged, but from now on another file's prune deletes it.
pub(super) fn print_moves(applied: &wire::Applied, set: &str) {
    let mut moves = BTreeMap::<&str, u64>::new();
    for previous in applied
        .jobs
        .iter()
        .filter_map(|job| job.previous_set.as_deref())
    {
        *moves.entry(previous).or_default() += 1;
    }
    let verb = if applied.dry_run {
        "would move"
    } else {
        "moved"
    };
    for (previous, count) in moves {
        let (jobs, previous) = (counted(count, "job"), set_name(previous));
        print_stderr(format!(
            "warning: {jobs} {verb} from set {previous} to set {set}"
        ));
    }
}

/// `pruned` is what a prune would do, where none was asked for.
pub(super) fn print_leftovers(pruned: &wire::Applied) {
    let mut left = (pruned.jobs.iter()).filter(|job| job.effect == Effect::Deleted);
    if let Some(first) = left.next() {
        let (name, count) = (full_name(&first.namespace, &first.name), 1 + left.count());
        print_stderr(format!(
            "warning: this leaves {} that the file no longer has, such as {name}; --prune deletes them",
            counted(count, "job")
        ));
    }
}

pub(super) fn print_warnings(applied: &wire::Applied) {
    let mut messages = Vec::<(&wire::Warning, usize)>::new();
    let mut unshown = 0;
    for warning in &applied.warnings {
        match messages
            .iter()
            .position(|(first, _)| first.message == warning.message)
        {
            Some(place) => messages[place].1 += 1,
            None if messages.len() < WARNINGS_SHOWN => messages.push((warning, 0)),
            None => unshown += 1,
        }
    }
    for (first, others) in messages {
        let mut jobs = full_name(&first.namespace, &first.job).to_string();
        if others > 0 {
            jobs += &format!(" and {}", counted(others, "other job"));
        }
        print_stderr(format!("warning: {jobs}: {}", first.message));
    }
    if unshown > 0 {
        print_stderr(format!("warning: and {unshown} more, which --json lists"));
    }
}

fn print_change(title: &str, effect: Effect, texts: Option<(String, String)>) -> Result<()> {
    let sign = match effect {
        Effect::Created => '+',
        Effect::Updated => '~',
        Effect::Deleted => '-',
        Effect::Unchanged => return Ok(()),
    };
    print_line(format!("{sign} {}", escape_line(title)))?;
    let (before, after) = texts.unwrap_or_default();
    for line in changed_lines(&before, &after) {
        print_line(format!("    {line}"))?;
    }
    Ok(())
}

/// The lines that differ, each after a `-` or a `+`.
///
/// This is what `similar::TextDiff` does by default. But that chooses its algorithm at run time, so
/// using it would compile all six here, each for several types.
fn changed_lines(before: &str, after: &str) -> Vec<String> {
    let (old, new) = (before.tokenize_lines(), after.tokenize_lines());
    let mut hook = Compact::new(Replace::new(Capture::new()), &old, &new);
    let Ok(()) = myers::diff(&mut hook, &old, 0..old.len(), &new, 0..new.len());
    let edits = hook.into_inner().into_inner().into_ops();
    (edits.iter().flat_map(|edit| edit.iter_changes(&old, &new)))
        .filter(|line| line.tag() != ChangeTag::Equal)
        .map(|line| format!("{} {}", line.tag(), line.value().trim_end_matches('\n')))
        .collect()
}
