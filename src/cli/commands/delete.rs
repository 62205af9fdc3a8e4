//! `quorate delete` and `quorate undelete`, and the list of deleted jobs.

use std::num::NonZeroUsize;

use anyhow::Result;
use quorate_api::wire;
use quorate_model::limits;
use reqwest::Method;

use super::control::for_each_name;
use crate::cli::connect::ApiClient;
use crate::cli::output::{Table, counted, job_command, or_empty, print_line};

/// Delete jobs, which `undelete` can bring back for 30 days; running attempts finish
#[derive(clap::Args)]
#[command(
    after_help = "A deleted job's timers do not fire, and its waiting runs are cancelled.
A calendar or a pool cannot be brought back.

Examples:
  quorate delete old-report
  quorate delete --calendar holidays-2026
  quorate delete --pool orders-db"
)]
pub(crate) struct Delete {
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// The names are of calendars
    #[arg(long)]
    calendar: bool,
    /// The names are of pools
    #[arg(long, conflicts_with = "calendar")]
    pool: bool,
}

/// Bring back a deleted job, paused, with its timers and history
#[derive(clap::Args)]
#[command(
    after_help = "`quorate jobs --deleted` lists the jobs that can be brought back.

Examples:
  quorate undelete old-report
  quorate undelete old-report --id 12"
)]
pub(crate) struct Undelete {
    job: String,
    /// Which one, if several had this name [default: the last that was deleted]
    #[arg(long, value_name = "N")]
    id: Option<u64>,
}

impl Delete {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let kind = match (self.calendar, self.pool) {
            (true, _) => "calendars",
            (_, true) => "pools",
            _ => "jobs",
        };
        for_each_name(&self.names, async |name| {
            api.client
                .delete(api.request(Method::DELETE, &[kind, name]))
                .await?;
            match self.calendar || self.pool || api.json {
                true => api.confirm(format!("Deleted {name}.")),
                false => print_deletion(api, name).await,
            }
        })
        .await
    }
}

async fn print_deletion(api: &ApiClient, name: &str) -> Result<()> {
    let request = api.get(&["deleted-jobs"]).query("name", name).never_stale();
    // The job is deleted by now, so a failure to read the details must not fail the command.
    let deleted = api.pages(request, None).all::<wire::DeletedJob>().await;
    let Some(job) = deleted.ok().and_then(|mut jobs| jobs.pop()) else {
        return print_line(format!("Deleted {name}."));
    };
    let timers = (job.pending_timers > 0)
        .then(|| format!(", with {}", counted(job.pending_timers, "pending timer")));
    print_line(format!(
        "Deleted {name}{}. To bring it back within {} days: {}",
        or_empty(timers),
        days_kept(),
        job_command("undelete", &job.namespace, name)
    ))
}

/// How long a deleted job can be brought back.
pub(super) fn days_kept() -> u64 {
    limits::REMEMBERED.duration().as_secs() / (24 * 60 * 60)
}

impl Undelete {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        // A retry would be refused for the job that the first try had brought back.
        let request = api
            .post(&["jobs", &self.job, "undelete"])
            .json(&wire::Undelete { id: self.id })
            .no_retry_if(true);
        let print = |job: &wire::Job| {
            let namespace = job.definition.namespace.as_deref().unwrap_or_default();
            print_line(format!(
                "Brought back {}, paused, with {}. To let it fire: {}",
                self.job,
                counted(job.status.pending_timers, "pending timer"),
                job_command("resume", namespace, &self.job)
            ))
        };
        api.fetch(request).await?.print(print).map(drop)
    }
}

pub(super) async fn list(api: &ApiClient, limit: Option<NonZeroUsize>) -> Result<()> {
    let mut pages = api.pages(api.get(&["deleted-jobs"]), limit);
    if api.json {
        return pages.print_json().await;
    }
    let every_namespace = api.namespace.as_deref() == Some(wire::ALL_NAMESPACES);
    let zone = api.cluster_zone().await?;
    let mut table = Table::new([
        "NAMESPACE",
        "NAME",
        "ID",
        "TIMERS",
        "DELETED",
        "KEPT UNTIL",
        "BY",
    ]);
    while let Some(jobs) = pages.next::<wire::DeletedJob>().await? {
        for job in jobs {
            table.row([
                or_empty(every_namespace.then_some(job.namespace)),
                job.name,
                job.id.to_string(),
                job.pending_timers.to_string(),
                zone.format(job.deleted_at),
                zone.format(job.kept_until),
                job.deleted_by,
            ]);
        }
        table.print()?;
    }
    table.finish(match every_namespace {
        true => "There are no deleted jobs.",
        false => "There are no deleted jobs in this namespace. --namespace '*' lists all.",
    })
}
