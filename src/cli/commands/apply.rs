//! `quorate apply` and `quorate export`: jobs as code.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use quorate_api::document::{CalendarDoc, FieldError, JobFile};
use quorate_api::wire::{self, Effect};
use quorate_client as client;
use quorate_model::limits;
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::{ChangeTag, DiffableStr};

use crate::cli::connect::{ApiClient, ClusterOptions};
use crate::cli::input::{self, TextFile};
use crate::cli::output::{
    self, escape_line, full_name, job_toml, print_line, print_stderr, without_defaults,
};

/// Create and change the jobs and calendars in a file, all or none
#[derive(clap::Args)]
#[command(
    after_help = "Applying an unchanged job changes nothing, and no change fires the past.

Examples:
  quorate apply jobs.toml --dry-run
  quorate apply jobs.toml --prune"
)]
pub(crate) struct Apply {
    /// TOML with [[job]] and [[calendar]] tables; `-` is standard input
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also delete jobs that were applied from a file, are in this file's namespaces, and are not in it
    #[arg(long)]
    prune: bool,
}

/// Print the jobs and calendars as a job file
#[derive(clap::Args)]
#[command(after_help = "It prints every namespace, unless --namespace names one.

Example:
  quorate export > jobs.toml")]
pub(crate) struct Export {}

impl Apply {
    pub(crate) async fn run(self, options: &ClusterOptions) -> Result<()> {
        let file = self.read(options)?;
        let api = options.connect()?;
        let body = wire::Apply {
            jobs: file.jobs.clone(),
            calendars: file.calendars.clone(),
            prune: self.prune,
            dry_run: self.dry_run,
        };
        let request = api.post(&["apply"]).json(&body);
        let applied = api.fetch(request).await;
        let applied = applied.and_then(|answer| answer.print(print_applied));
        for warning in applied
            .map_err(|error| locate_in_file(error, &file))?
            .warnings
        {
            print_stderr(format!(
                "warning: {}: {}",
                full_name(&warning.namespace, &warning.job),
                warning.message
            ));
        }
        Ok(())
    }

    fn read(&self, options: &ClusterOptions) -> Result<JobFile> {
        let TextFile { name, text } =
            input::read_text(&self.file, limits::JOB_FILE_BYTES, "apply")?;
        let file = JobFile::parse(&text, &name)?;
        let empty = file.jobs.is_empty() && file.calendars.is_empty();
        let prunes_namespace = self.prune && options.namespace.is_some();
        ensure!(
            !empty || prunes_namespace,
            "{name} has no [[job]] or [[calendar]] table"
        );
        Ok(file)
    }
}

/// Rewrites the API's refusal of one job or calendar so that it points at a line of the file.
fn locate_in_file(error: anyhow::Error, file: &JobFile) -> anyhow::Error {
    let problem = error.downcast_ref().and_then(client::Error::problem);
    let Some(wire::Problem {
        index: Some(index),
        field,
        detail,
        ..
    }) = problem
    else {
        return error;
    };
    let field = field.as_deref().unwrap_or_default();
    // The detail starts with the API's path to the field, which the file's line replaces.
    let is_path = |path: &str| !path.contains(' ');
    let parts = detail.split_once(": ").filter(|(path, _)| is_path(path));
    let message = parts.map_or(detail.as_str(), |(_, message)| message);
    match field.strip_prefix("calendars") {
        Some(field) => file
            .calendar_error(
                *index,
                &FieldError::new(field.trim_start_matches('.'), message),
            )
            .into(),
        None => file
            .job_error(*index, &FieldError::new(field, message))
            .into(),
    }
}

fn print_applied(applied: &wire::Applied) -> Result<()> {
    let calendar = |doc: &CalendarDoc| JobFile::new(Vec::new(), vec![doc.clone()]).to_toml();
    for item in &applied.calendars {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_ref().map(calendar));
        print_change(
            "calendar",
            &full_name(&item.namespace, &item.name),
            item.effect,
            before.zip(after),
        )?;
    }
    for item in &applied.jobs {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_deref().map(job_toml));
        print_change(
            "job",
            &full_name(&item.namespace, &item.name),
            item.effect,
            before.zip(after),
        )?;
    }
    let count = |effect: Effect| {
        let jobs = applied.jobs.iter().filter(|job| job.effect == effect);
        let calendars = applied
            .calendars
            .iter()
            .filter(|calendar| calendar.effect == effect);
        format!(
            "{} {}",
            jobs.count() + calendars.count(),
            wire::variant_name(effect)
        )
    };
    let counts = [
        Effect::Created,
        Effect::Updated,
        Effect::Unchanged,
        Effect::Deleted,
    ]
    .map(count);
    match applied.dry_run {
        true => print_line(format!(
            "Dry run, nothing was changed. It would be: {}.",
            counts.join(", ")
        )),
        false => print_line(format!("{}.", counts.join(", "))),
    }
}

fn print_change(
    kind: &str,
    name: &str,
    effect: Effect,
    texts: Option<(String, String)>,
) -> Result<()> {
    let sign = match effect {
        Effect::Created => '+',
        Effect::Updated => '~',
        Effect::Deleted => '-',
        Effect::Unchanged => return Ok(()),
    };
    print_line(format!("{sign} {kind} {}", escape_line(name)))?;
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

impl Export {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let namespace = api.namespace.as_deref().unwrap_or(wire::ALL_NAMESPACES);
        let list = |what| api.get(&[what]).query("namespace", namespace);
        let calendars = api.pages(list("calendars"), None).all().await?;
        let jobs: Vec<wire::Job> = api.pages(list("jobs"), None).all().await?;
        let jobs = jobs
            .into_iter()
            .map(|job| without_defaults(job.definition))
            .collect();
        if api.json {
            return output::print_json(&wire::Apply {
                jobs,
                calendars,
                ..Default::default()
            });
        }
        output::print_document(&JobFile::new(jobs, calendars).to_toml())
    }
}
