//! `quorate apply` and `quorate export`: jobs as code.

mod large;
mod parts;
mod set;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use large::LargeApply;
use parts::Part;
use quorate_api::document::{FieldError, JobDoc, JobFile, PoolDoc};
use quorate_api::wire;
use quorate_client as client;
use quorate_model::limits;
use set::Set;

use super::diff;
use crate::cli::connect::{ApiClient, ClusterOptions};
use crate::cli::input::{self, TextFile};
use crate::cli::output::{self, print_stderr, without_defaults};

/// A calendar's edit is answered once it has reached all its jobs, of which there may be a million.
const RESCHEDULING_TIME: Duration = Duration::from_secs(120);

/// Create and change the jobs, calendars, pools and namespaces in a file, and show a diff
#[derive(clap::Args)]
#[command(
    after_help = "Applying an unchanged job changes nothing, and no change fires the past.

A file that is too large for one request is checked whole, and then applied in parts.

Files of the same name share a set, whatever their folders. So without --set, --prune refuses to
delete jobs that came from another file, and refuses a pipe.

Examples:
  quorate apply jobs.toml --dry-run
  quorate apply jobs.toml --prune
  cat billing/*.toml | quorate apply - --set billing --prune"
)]
pub(crate) struct Apply {
    /// TOML with [[job]], [[calendar]], [[pool]] and [[namespace]] tables; `-` is standard input
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also delete this set's jobs that the file no longer has, in the file's namespaces
    #[arg(long)]
    prune: bool,
    /// The set that these jobs belong to from now on [default: the file's name, or stdin]
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
}

/// Print the jobs, calendars, pools and settings as a job file, by default of all namespaces
#[derive(clap::Args)]
#[command(
    after_help = "It prints every namespace, unless --namespace names one. One namespace comes with the
pools that its jobs use.

Example:
  quorate export > jobs.toml"
)]
pub(crate) struct Export {}

impl Apply {
    pub(crate) async fn run(self, options: &ClusterOptions) -> Result<()> {
        let file = self.read(options)?;
        let set = Set::of(&self.file, self.set.as_deref(), self.prune)?;
        let api = options.connect()?;
        let whole = match parts::fits_one_request(&file) {
            true => self.apply_whole(&api, &file, &set).await?,
            false => None,
        };
        let applied = match whole {
            Some(applied) => applied,
            None => self.apply_in_parts(&api, &file, &set).await?,
        };
        diff::print_moves(&applied, &set.name);
        diff::print_warnings(&applied);
        Ok(())
    }

    /// Gives `None`, having changed nothing, if the file prunes more than one request may.
    async fn apply_whole(
        &self,
        api: &ApiClient,
        file: &JobFile,
        set: &Set,
    ) -> Result<Option<wire::Applied>> {
        let whole = Part::whole(file);
        let body = wire::Apply {
            prune: self.prune,
            ..whole.request(file, set, self.dry_run)
        };
        let applied = api.fetch(apply_request(api, &body)).await;
        match applied.and_then(|answer| answer.print(diff::print_applied)) {
            Ok(applied) => {
                mention_leftovers(api, body, &applied).await;
                Ok(Some(applied))
            }
            Err(error) if prunes_too_many(&error) => Ok(None),
            Err(error) => Err(locate_in_file(error, file, &whole)),
        }
    }

    async fn apply_in_parts(
        &self,
        api: &ApiClient,
        file: &JobFile,
        set: &Set,
    ) -> Result<wire::Applied> {
        let large = LargeApply {
            api,
            file,
            set,
            prune: self.prune,
            dry_run: self.dry_run,
        };
        let applied = large.run().await?;
        match api.json {
            true => output::print_json(&applied)?,
            false => diff::print_applied(&applied)?,
        }
        Ok(applied)
    }

    fn read(&self, options: &ClusterOptions) -> Result<JobFile> {
        ensure!(
            input::is_stdin(&self.file) || !self.file.is_dir(),
            "{} is a folder; apply each of its files, or pipe them all to `quorate apply - --set NAME`",
            self.file.display()
        );
        let TextFile { name, text } =
            input::read_text(&self.file, limits::JOB_FILE_BYTES, "apply")?;
        let file = JobFile::parse(&text, &name)?;
        let prunes_namespace = self.prune && options.namespace.is_some();
        ensure!(
            !file.is_empty() || prunes_namespace,
            "{name} has no [[job]], [[calendar]], [[pool]] or [[namespace]] table"
        );
        Ok(file)
    }
}

/// A job that was renamed, as an imported line is when it is edited, would fire under both its names.
async fn mention_leftovers(api: &ApiClient, sent: wire::Apply, applied: &wire::Applied) {
    let has_new_job = (applied.jobs.iter()).any(|job| job.effect == wire::Effect::Created);
    if sent.prune || sent.source.is_none() || !has_new_job {
        return;
    }
    let trial = wire::Apply {
        prune: true,
        dry_run: true,
        ..sent
    };
    // The command has done its work, so it does not fail for want of this.
    if let Ok(pruned) = api.client.json(apply_request(api, &trial)).await {
        diff::print_leftovers(&pruned);
    }
}

fn apply_request(api: &ApiClient, body: &wire::Apply) -> client::Request {
    let request = api.post(&["apply"]).json(body);
    match body.calendars.is_empty() {
        true => request,
        false => request.extra_time(RESCHEDULING_TIME),
    }
}

fn prunes_too_many(error: &anyhow::Error) -> bool {
    let problem = error.downcast_ref().and_then(client::Error::problem);
    problem.is_some_and(|problem| {
        problem.code == wire::ProblemCode::TooLarge && problem.field.as_deref() == Some("prune")
    })
}

/// Rewrites the API's refusal of one table so that it points at a line of the file.
fn locate_in_file(error: anyhow::Error, file: &JobFile, part: &Part) -> anyhow::Error {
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
    let (list, within) = field.split_once('.').unwrap_or((field, ""));
    let located = match list {
        "calendars" => (part.calendars.get(*index))
            .map(|index| file.calendar_error(*index, &FieldError::new(within, message))),
        "pools" => (part.pools.get(*index))
            .map(|index| file.pool_error(*index, &FieldError::new(within, message))),
        "namespaces" => (part.namespaces.get(*index))
            .map(|index| file.namespace_error(*index, &FieldError::new(within, message))),
        _ => (part.jobs.get(*index))
            .map(|index| file.job_error(*index, &FieldError::new(field, message))),
    };
    located.map_or(error, Into::into)
}

impl Export {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let namespace = api.namespace.as_deref().unwrap_or(wire::ALL_NAMESPACES);
        let list = |what| api.get(&[what]).query("namespace", namespace);
        let namespaces = api.pages(list("namespace-settings"), None).all().await?;
        let calendars = api.pages(list("calendars"), None).all().await?;
        let (mut pages, mut jobs) = (api.pages(list("jobs"), None), Vec::new());
        while let Some(page) = pages.next().await? {
            jobs.extend(page.into_iter().map(exported));
        }
        let pools = exported_pools(api, namespace, &jobs).await?;
        if api.json {
            return output::print_json(&wire::Apply {
                jobs,
                calendars,
                namespaces,
                pools,
                ..Default::default()
            });
        }
        let file = JobFile::new(jobs, calendars).with_pools(pools);
        let text = file.with_namespaces(namespaces).to_toml();
        if text.len() > limits::JOB_FILE_BYTES {
            print_stderr(
                "warning: this is too large for `quorate apply`; export one namespace at a time",
            );
        }
        output::print_document(&text)
    }
}

/// An export of one namespace leaves out the pools that only others use.
async fn exported_pools(api: &ApiClient, namespace: &str, jobs: &[JobDoc]) -> Result<Vec<PoolDoc>> {
    let mut pools: Vec<wire::Pool> = api.pages(api.get(&["pools"]), None).all().await?;
    let token: wire::Token = api.client.json(api.get(&["me"])).await?;
    if namespace != wire::ALL_NAMESPACES || token.namespace.is_some() {
        let used = BTreeSet::from_iter(jobs.iter().filter_map(|job| job.pool.as_ref()));
        pools.retain(|pool| used.contains(&pool.name));
    }
    let doc = |pool: wire::Pool| PoolDoc {
        name: Some(pool.name),
        size: pool.size,
    };
    Ok(pools.into_iter().map(doc).collect())
}

/// A job that can no longer fire states `paused`, which tells `apply` that it is no mistake.
fn exported(job: wire::Job) -> JobDoc {
    let has_had_its_time =
        job.definition.at.is_some() && job.definition.next_at.flatten().is_none();
    let lacks_a_day = job.definition.calendar.is_some() && job.status.broken;
    let mut doc = without_defaults(job.definition);
    if has_had_its_time || lacks_a_day {
        doc.paused.get_or_insert(false);
    }
    doc
}
