//! `quorate jobs`: the list, and one job in full.

use std::num::NonZeroUsize;

use anyhow::Result;
use quorate_api::document::JobDoc;
use quorate_api::wire::{self, Stamp};
use quorate_model::Key;

use super::apply::{brief, job_toml};
use super::output::{Table, cell, counted, facts, remark, say, shorten};
use super::session::{Session, Zone};
use super::{runs, shell_word};

const CHANGES_SHOWN: Option<NonZeroUsize> = NonZeroUsize::new(5);

/// List the jobs, or show one with its status and last changes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate jobs
  quorate jobs --namespace '*'
  quorate jobs settle
  quorate jobs settle --next 10")]
pub struct Jobs {
    name: Option<String>,
    /// Show the job's next due times instead, and where its shards would go now
    #[arg(long, value_name = "N", requires = "name")]
    next: Option<u32>,
    /// List at most this many
    #[arg(long, value_name = "N", conflicts_with = "name")]
    limit: Option<NonZeroUsize>,
}

impl Jobs {
    pub async fn run(self, session: &Session) -> Result<()> {
        match (&self.name, self.next) {
            (None, _) => list(session, self.limit).await,
            (Some(name), Some(count)) => {
                let call = session.get(&["jobs", name, "next"]).query("count", count);
                session
                    .show(call, async |next| preview(next))
                    .await
                    .map(drop)
            }
            (Some(name), None) => {
                let print = async |job: &wire::Job| details(session, name, job).await;
                session
                    .show(session.get(&["jobs", name]), print)
                    .await
                    .map(drop)
            }
        }
    }
}

pub fn full_name(namespace: &str, name: &str) -> String {
    Key::new(namespace, name).to_string()
}

async fn list(session: &Session, limit: Option<NonZeroUsize>) -> Result<()> {
    let mut pages = session.pages::<wire::Job>(session.get(&["jobs"]), limit);
    if session.json {
        return pages.print_json().await;
    }
    let every_namespace = session.namespace.as_deref() == Some(wire::ALL_NAMESPACES);
    let mut table = Table::new([
        "NAMESPACE",
        "NAME",
        "TRIGGER",
        "STATUS",
        "NEXT",
        "LAST RUN",
        "DUE",
    ]);
    while let Some(jobs) = pages.next().await? {
        for job in jobs {
            let (zone, last) = (Zone::of(&job), job.status.last_run.as_ref());
            table.row([
                cell(
                    job.definition
                        .namespace
                        .as_ref()
                        .filter(|_| every_namespace),
                ),
                cell(job.definition.name.as_ref()),
                shorten(&trigger(&job.definition, &zone), 40),
                status(&job),
                zone.show(next_at(&job)),
                cell(last.map(|run| runs::state(run.state, run.reason))),
                zone.show(last.map(|run| run.scheduled_at)),
            ]);
        }
        table.print()?;
    }
    table.finish(match every_namespace {
        true => "There are no jobs. `quorate apply FILE` makes some.",
        false => "There are no jobs in this namespace. --namespace '*' lists all.",
    })
}

pub fn next_at(job: &wire::Job) -> Option<Stamp> {
    job.definition.next_at.flatten().map(Stamp)
}

fn trigger(job: &JobDoc, zone: &Zone) -> String {
    (job.cron.clone())
        .or(job.every.map(|step| format!("every {step}")))
        .or(job.delay.map(|delay| format!("delay {delay}")))
        .or(job.at.map(|at| format!("at {}", zone.show(Stamp(at)))))
        .or(job
            .after
            .as_ref()
            .map(|parents| format!("after {}", parents.join(", "))))
        .unwrap_or("none".to_owned())
}

fn status(job: &wire::Job) -> String {
    let status = &job.status;
    let some = |count: u64, what: &str| (count > 0).then(|| format!("{count} {what}"));
    let parts = [
        (job.definition.paused == Some(true)).then(|| "paused".to_owned()),
        status.broken.then(|| "broken".to_owned()),
        some(status.running, "running"),
        some(status.waiting, "waiting"),
        some(status.holds.len() as u64, "held"),
        some(status.backfill_queued, "to backfill"),
        (status.pending_timers > 0).then(|| counted(status.pending_timers, "timer")),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    if parts.is_empty() {
        "idle".to_owned()
    } else {
        parts.join(", ")
    }
}

async fn details(session: &Session, name: &str, job: &wire::Job) -> Result<()> {
    let (zone, state) = (Zone::of(job), &job.status);
    say(job_toml(&brief(job.definition.clone())))?;
    let paused = |by| format!("by {by} at {}", zone.show(state.paused_at));
    let last = |run: &wire::LastRun| {
        let (state, due) = (
            runs::state(run.state, run.reason),
            zone.show(run.scheduled_at),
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
        let until = until.map_or("its worker reports".to_owned(), |time| zone.show(time));
        let worker = worker.as_deref().unwrap_or("its worker");
        (
            "Held",
            format!("shard {shard} until {until}, since run {run} may still be going on {worker}"),
        )
    };
    let summary = [
        ("Status", status(job)),
        ("Paused", cell(state.paused_by.as_ref().map(paused))),
        ("Next", zone.show(next_at(job))),
        ("Last run", cell(state.last_run.as_ref().map(last))),
        ("Revision", cell(job.definition.revision)),
    ];
    facts(summary.into_iter().chain(state.holds.iter().map(hold)))?;
    say("")?;
    let changes =
        session.pages::<wire::Change>(session.get(&["jobs", name, "changes"]), CHANGES_SHOWN);
    let mut table = Table::new(["CHANGED", "WHAT", "REVISION", "BY"]);
    for change in changes.all().await? {
        table.row([
            zone.show(change.at),
            describe(&change, &zone),
            change.revision.to_string(),
            change.by,
        ]);
    }
    table.print()?;
    if !state.holds.is_empty() {
        remark(format!(
            "If you know that a held attempt is dead: quorate release {}",
            shell_word(name)
        ));
    }
    warn(&state.warnings);
    Ok(())
}

fn describe(change: &wire::Change, zone: &Zone) -> String {
    let parts = [
        Some(change.what.replace('_', " ")),
        change.run.as_ref().map(|run| format!("run {run}")),
        change.shard.map(|shard| format!("shard {shard}")),
        change.from.map(|from| format!("from {}", zone.show(from))),
        change
            .through
            .map(|through| format!("through {}", zone.show(through))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

fn preview(next: &wire::Next) -> Result<()> {
    let zone = Zone::named(&next.timezone);
    let mut times = Table::new(["DAY", &format!("DUE ({})", next.timezone)]);
    for time in &next.times {
        let day = zone.0.to_datetime(time.0.timestamp()).strftime("%a");
        times.row([day.to_string(), zone.show(*time)]);
    }
    times.finish("It has no due time to come.")?;
    say("")?;
    let mut shards = Table::new(["SHARD", "PARAM", "WORKER"]);
    for shard in &next.shards {
        let worker = shard.worker.as_deref().unwrap_or("none can run it");
        shards.row([
            shard.index.to_string(),
            cell(shard.param.as_ref()),
            worker.to_owned(),
        ]);
    }
    if next.paused {
        remark("warning: the job is paused, so none of these fires");
    }
    warn(&next.warnings);
    shards.print()
}

pub fn warn(warnings: &[String]) {
    for warning in warnings {
        remark(format!("warning: {warning}"));
    }
}
