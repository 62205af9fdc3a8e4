//! `quorate jobs`: the list, and one job in full.

use std::num::NonZeroUsize;

use anyhow::Result;
use quorate_api::document::JobDoc;
use quorate_api::wire::{self, Stamp};
use quorate_model::When;

use super::delete;
use crate::cli::connect::ApiClient;
use crate::cli::output::{
    Table, counted, job_toml, or_empty, print_fields, print_line, print_stderr, run_state,
    set_name, shell_word, shorten, without_defaults,
};
use crate::cli::time::Zone;

const CHANGES_SHOWN: Option<NonZeroUsize> = NonZeroUsize::new(5);

/// List the jobs, or show one with its status and last changes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate jobs
  quorate jobs --namespace '*'
  quorate jobs --deleted
  quorate jobs settle
  quorate jobs settle --next 10")]
pub(crate) struct Jobs {
    name: Option<String>,
    /// Show the job's next due times instead, and where its shards would go now
    #[arg(long, value_name = "N", requires = "name")]
    next: Option<u32>,
    /// List the deleted jobs instead, which `quorate undelete` can bring back
    #[arg(long, conflicts_with = "name")]
    deleted: bool,
    /// List at most this many
    #[arg(long, value_name = "N", conflicts_with = "name")]
    limit: Option<NonZeroUsize>,
}

impl Jobs {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        match (&self.name, self.next) {
            (None, _) if self.deleted => delete::list(api, self.limit).await,
            (None, _) => {
                list(api, self.limit).await?;
                super::maintenance::mention_windows(api, None).await;
                Ok(())
            }
            (Some(name), Some(count)) => {
                let request = api.get(&["jobs", name, "next"]).query("count", count);
                api.fetch(request).await?.print(print_next_times).map(drop)
            }
            (Some(name), None) => {
                let answer = api.fetch(api.get(&["jobs", name])).await?;
                let job = answer.print_if_json()?;
                match api.json {
                    true => Ok(()),
                    false => print_job(api, name, &job).await,
                }
            }
        }
    }
}

async fn list(api: &ApiClient, limit: Option<NonZeroUsize>) -> Result<()> {
    let mut pages = api.pages(api.get(&["jobs"]), limit);
    if api.json {
        return pages.print_json().await;
    }
    let every_namespace = api.namespace.as_deref() == Some(wire::ALL_NAMESPACES);
    let mut table = Table::new([
        "NAMESPACE",
        "NAME",
        "TRIGGER",
        "STATUS",
        "NEXT",
        "LAST RUN",
        "DUE",
    ]);
    while let Some(jobs) = pages.next::<wire::Job>().await? {
        for job in jobs {
            let (zone, last) = (Zone::of(&job), job.status.last_run.as_ref());
            table.row([
                or_empty(
                    job.definition
                        .namespace
                        .as_ref()
                        .filter(|_| every_namespace),
                ),
                or_empty(job.definition.name.as_ref()),
                shorten(&trigger(&job.definition, &zone), 40),
                status(&job),
                zone.format(next_at(&job)),
                or_empty(last.map(|run| run_state(run.state, run.reason))),
                zone.format(last.map(|run| run.scheduled_at)),
            ]);
        }
        table.print()?;
    }
    table.finish(match every_namespace {
        true => "There are no jobs. `quorate apply FILE` makes some.",
        false => "There are no jobs in this namespace. --namespace '*' lists all.",
    })
}

pub(crate) fn next_at(job: &wire::Job) -> Option<Stamp> {
    job.definition.next_at.flatten().map(Stamp)
}

fn trigger(job: &JobDoc, zone: &Zone) -> String {
    (job.cron.clone())
        .or(job.every.map(|step| format!("every {step}")))
        .or(job.delay.map(|delay| format!("delay {delay}")))
        .or(job.at.map(|at| format!("at {}", zone.format(Stamp(at)))))
        .or(job.after.as_ref().map(|parents| {
            let when = job.when.filter(|when| *when != When::default());
            let when = when.map(|when| format!(" ({})", wire::variant_name(when)));
            format!("after{} {}", or_empty(when), parents.join(", "))
        }))
        .unwrap_or("none".to_owned())
}

fn status(job: &wire::Job) -> String {
    let status = &job.status;
    let if_any = |count: u64, what: &str| (count > 0).then(|| format!("{count} {what}"));
    let parts = [
        (job.definition.paused == Some(true)).then(|| "paused".to_owned()),
        status.broken.then(|| "broken".to_owned()),
        if_any(status.running, "running"),
        if_any(status.waiting, "waiting"),
        if_any(status.holds.len() as u64, "held"),
        if_any(status.backfill_queued, "to backfill"),
        (status.pending_timers > 0).then(|| counted(status.pending_timers, "timer")),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    if parts.is_empty() {
        "idle".to_owned()
    } else {
        parts.join(", ")
    }
}

async fn print_job(api: &ApiClient, name: &str, job: &wire::Job) -> Result<()> {
    let (zone, state) = (Zone::of(job), &job.status);
    print_line(job_toml(&without_defaults(job.definition.clone())))?;
    let paused = |by| format!("by {by} at {}", zone.format(state.paused_at));
    let last = |run: &wire::LastRun| {
        let (state, due) = (
            run_state(run.state, run.reason),
            zone.format(run.scheduled_at),
        );
        format!("{} {state}, due {due}", run.id)
    };
    let hold = |hold: &wire::Hold| {
        let wire::Hold {
            run,
            shard,
            worker,
            until,
            ..
        } = hold;
        let until = until.map_or("its worker reports".to_owned(), |time| zone.format(time));
        let worker = worker.as_deref().unwrap_or("its worker");
        (
            "Held",
            format!("shard {shard} until {until}, since run {run} may still be going on {worker}"),
        )
    };
    let summary = [
        ("Status", status(job)),
        ("Paused", or_empty(state.paused_by.as_ref().map(paused))),
        ("Next", zone.format(next_at(job))),
        ("Last run", or_empty(state.last_run.as_ref().map(last))),
        ("Revision", or_empty(job.definition.revision)),
        ("Set", or_empty(state.set.as_deref().map(set_name))),
        ("File", or_empty(state.source.as_ref())),
        ("Keep", state.keep.clone()),
    ];
    print_fields(&Vec::from_iter(
        summary.into_iter().chain(state.holds.iter().map(hold)),
    ))?;
    print_line("")?;
    let changes = api.pages(api.get(&["jobs", name, "changes"]), CHANGES_SHOWN);
    let mut table = Table::new(["CHANGED", "WHAT", "REVISION", "BY"]);
    for change in changes.all::<wire::Change>().await? {
        table.row([
            zone.format(change.at),
            describe_change(&change, &zone),
            change.revision.to_string(),
            change.by,
        ]);
    }
    table.print()?;
    if !state.holds.is_empty() {
        print_stderr(format!(
            "If you know that a held attempt is dead: quorate release {}",
            shell_word(name)
        ));
    }
    print_warnings(&state.warnings);
    Ok(())
}

fn describe_change(change: &wire::Change, zone: &Zone) -> String {
    let parts = [
        Some(change.what.replace('_', " ")),
        change.run.as_ref().map(|run| format!("run {run}")),
        change.shard.map(|shard| format!("shard {shard}")),
        change
            .from
            .map(|from| format!("from {}", zone.format(from))),
        change
            .through
            .map(|through| format!("through {}", zone.format(through))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

fn print_next_times(next: &wire::Next) -> Result<()> {
    let zone = Zone::named(&next.timezone);
    let mut times = Table::new(["DAY", &format!("DUE ({})", next.timezone)]);
    for time in &next.times {
        let day = zone.0.to_datetime(time.0.timestamp()).strftime("%a");
        times.row([day.to_string(), zone.format(*time)]);
    }
    times.finish("It has no due time to come.")?;
    print_line("")?;
    let mut shards = Table::new(["SHARD", "PARAM", "WORKER"]);
    for shard in &next.shards {
        let worker = shard.worker.as_deref().unwrap_or("none can run it");
        shards.row([
            shard.index.to_string(),
            or_empty(shard.param.as_ref()),
            worker.to_owned(),
        ]);
    }
    if next.paused {
        print_stderr("warning: the job is paused, so none of these fires");
    }
    print_warnings(&next.warnings);
    shards.print()
}

fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        print_stderr(format!("warning: {warning}"));
    }
}
