//! `quorate apply` and `quorate export`: jobs as code.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use quorate_api::document::{CalendarDoc, Invalid, JobDoc, JobFile};
use quorate_api::wire::{self, Effect};
use quorate_client as client;
use quorate_model::limits;
use similar::{ChangeTag, TextDiff};

use super::jobs::full_name;
use super::output::{self, inline, remark, say};
use super::session::{Options, Session};

/// Create and change the jobs and calendars in a file, all or none
#[derive(clap::Args)]
#[command(
    after_help = "Applying an unchanged job changes nothing, and no change fires the past.

Examples:
  quorate apply jobs.toml --dry-run
  quorate apply jobs.toml --prune"
)]
pub struct Apply {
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
pub struct Export {}

impl Apply {
    pub async fn run(self, options: &Options) -> Result<()> {
        let file = self.read(options)?;
        let session = options.connect()?;
        let request = wire::Apply {
            jobs: file.jobs.clone(),
            calendars: file.calendars.clone(),
            prune: self.prune,
            dry_run: self.dry_run,
        };
        let call = session.post(&["apply"]).json(&request);
        let applied = session.show(call, async |applied| report(applied)).await;
        for warning in applied.map_err(|error| locate(error, &file))?.warnings {
            remark(format!(
                "warning: {}: {}",
                full_name(&warning.namespace, &warning.job),
                warning.message
            ));
        }
        Ok(())
    }

    fn read(&self, options: &Options) -> Result<JobFile> {
        let (name, input) = super::input(&self.file)?;
        let (mut text, limit) = (String::new(), limits::JOB_FILE_BYTES);
        (input.take(limit as u64 + 1).read_to_string(&mut text))
            .with_context(|| format!("cannot read {name} as UTF-8 text"))?;
        ensure!(
            text.len() <= limit,
            "{name} is over the limit of {limit} bytes; apply it in parts"
        );
        let file = JobFile::parse(&text, &name)?;
        let empty = file.jobs.is_empty() && file.calendars.is_empty();
        let clears = self.prune && options.namespace.is_some();
        ensure!(
            !empty || clears,
            "{name} has no [[job]] or [[calendar]] table"
        );
        Ok(file)
    }
}

/// Puts a refusal of one job or calendar at its line in the file.
fn locate(error: anyhow::Error, file: &JobFile) -> anyhow::Error {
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
                &Invalid::new(field.trim_start_matches('.'), message),
            )
            .into(),
        None => file.job_error(*index, &Invalid::new(field, message)).into(),
    }
}

fn report(applied: &wire::Applied) -> Result<()> {
    let calendar = |doc: &CalendarDoc| JobFile::new(Vec::new(), vec![doc.clone()]).to_toml();
    for item in &applied.calendars {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_ref().map(calendar));
        change(
            "calendar",
            &full_name(&item.namespace, &item.name),
            item.effect,
            before.zip(after),
        )?;
    }
    for item in &applied.jobs {
        let [before, after] = [&item.before, &item.after].map(|doc| doc.as_deref().map(job_toml));
        change(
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
            wire::word(effect)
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
        true => say(format!(
            "Dry run, nothing was changed. It would be: {}.",
            counts.join(", ")
        )),
        false => say(format!("{}.", counts.join(", "))),
    }
}

pub fn job_toml(job: &JobDoc) -> String {
    JobFile::new(vec![job.clone()], Vec::new()).to_toml()
}

fn change(kind: &str, name: &str, effect: Effect, texts: Option<(String, String)>) -> Result<()> {
    let sign = match effect {
        Effect::Created => '+',
        Effect::Updated => '~',
        Effect::Deleted => '-',
        Effect::Unchanged => return Ok(()),
    };
    say(format!("{sign} {kind} {}", inline(name)))?;
    let (before, after) = texts.unwrap_or_default();
    for line in TextDiff::from_lines(&before, &after).iter_all_changes() {
        if line.tag() != ChangeTag::Equal {
            say(format!(
                "    {} {}",
                line.tag(),
                line.value().trim_end_matches('\n')
            ))?;
        }
    }
    Ok(())
}

impl Export {
    pub async fn run(self, session: &Session) -> Result<()> {
        let namespace = session.namespace.as_deref().unwrap_or(wire::ALL_NAMESPACES);
        let list = |what| session.get(&[what]).query("namespace", namespace);
        let calendars = session.pages(list("calendars"), None).all().await?;
        let jobs: Vec<wire::Job> = session.pages(list("jobs"), None).all().await?;
        let jobs = jobs.into_iter().map(|job| brief(job.definition)).collect();
        if session.json {
            return output::json(&wire::Apply {
                jobs,
                calendars,
                ..Default::default()
            });
        }
        output::document(&JobFile::new(jobs, calendars).to_toml())
    }
}

/// Without the values that are defaults. A job that this version cannot check is left whole.
pub fn brief(job: JobDoc) -> JobDoc {
    match job.clone().into_spec(&Default::default()) {
        Ok((spec, paused)) => JobDoc::brief(&spec, paused.unwrap_or(false)),
        Err(_) => job,
    }
}
