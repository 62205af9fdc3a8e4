//! `quorate runs`: lists, and one run with its shards and attempts.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use anyhow::{Result, ensure};
use quorate_api::wire::{self, Stamp};
use quorate_client as client;
use quorate_model::{Reason, RunId, RunState};

use super::jobs::full_name;
use super::output::{Table, cell, counted, facts, remark, say, shorten};
use super::session::{Session, Zone};
use super::times::Sense;

/// A person who names no stretch of time wants the latest, and they come first.
const RUNS_SHOWN: Option<NonZeroUsize> = NonZeroUsize::new(30);

/// List runs, newest first, or show one with its shards and attempts
#[derive(clap::Args)]
#[command(
    after_help = "Times are read in the job's zone: 2027-01-05T02:00:00+08:00, '2027-01-05 02:00', 2027-01-05,
02:00, or 2h for two hours ago.

Examples:
  quorate runs settle
  quorate runs --state failed,lost,skipped --since 01:00 --until 03:00
  quorate runs 12-4051"
)]
pub struct Runs {
    /// A job's name or a run's id [default: all jobs]
    #[arg(value_name = "JOB|RUN")]
    subject: Option<String>,
    /// pending, running, succeeded, failed, lost, cancelled or skipped; several with commas
    #[arg(long, value_delimiter = ',', value_parser = super::word::<RunState>)]
    state: Vec<RunState>,
    /// Only runs due at or after this time
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only runs due at or before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// List at most this many [default: 30, but all with --since or --json]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl Runs {
    pub async fn run(self, session: &Session) -> Result<()> {
        let (call, zone) = match &self.subject {
            Some(id) if is_run(session, id).await? => {
                let filtered =
                    !self.state.is_empty() || self.since.is_some() || self.until.is_some();
                ensure!(
                    !filtered,
                    "{id} is one run, and --state, --since and --until are for lists"
                );
                return show(session, id).await.map(drop);
            }
            Some(job) => (
                session.get(&["jobs", job, "runs"]),
                session.zone(job).await?,
            ),
            None => (session.get(&["runs"]), session.cluster_zone().await?),
        };
        let call = call
            .query_if("state", super::words(&self.state))
            .query_if("since", zone.read_if(self.since.as_deref(), Sense::Past)?)
            .query_if(
                "until",
                zone.read_if(self.until.as_deref(), Sense::Through)?,
            );
        if session.json {
            return session
                .pages::<wire::Run>(call, self.limit)
                .print_json()
                .await;
        }
        let limit = self.limit.or(RUNS_SHOWN.filter(|_| self.since.is_none()));
        let mut pages = session.pages::<wire::Run>(call, limit);
        let mut table = Table::new(["RUN", "JOB", "DUE", "STATE", "CAUSE", "TOOK", "DETAIL"]);
        let mut zones = BTreeMap::new();
        while let Some(runs) = pages.next().await? {
            for run in runs {
                let job = full_name(&run.namespace, &run.job);
                if !zones.contains_key(&job) {
                    zones.insert(job.clone(), session.zone_of(&run).await?);
                }
                let zone = &zones[&job];
                table.row([
                    run.id.clone(),
                    cell(self.subject.is_none().then_some(&job)),
                    zone.show(run.scheduled_at),
                    state(run.state, run.reason),
                    cause(&run),
                    took(run.started_at, run.finished_at),
                    detail(&run, zone),
                ]);
            }
            table.print()?;
        }
        if pages.has_more() && self.limit.is_none() {
            remark("There may be older runs; --limit or --since shows them.");
        }
        table.finish("There are no such runs in history.")
    }
}

/// A job may be named like a run's id, and then the job is meant.
pub async fn is_run(session: &Session, subject: &str) -> Result<bool> {
    if subject.parse::<RunId>().is_err() {
        return Ok(false);
    }
    match session.client.send(session.get(&["jobs", subject])).await {
        Ok(_) => Ok(false),
        Err(error) if error.problem().is_some() => Ok(true),
        Err(error) => Err(error.into()),
    }
}

pub fn state(state: RunState, reason: Option<Reason>) -> String {
    match reason {
        Some(reason) => format!("{} ({})", wire::word(state), wire::word(reason)),
        None => wire::word(state),
    }
}

fn cause(run: &wire::Run) -> String {
    match &run.timer {
        Some(key) => format!("timer {}", shorten(key, 40)),
        None => wire::word(run.cause),
    }
}

fn took(started: Option<Stamp>, finished: Option<Stamp>) -> String {
    cell(
        started
            .zip(finished)
            .map(|(started, finished)| finished.0 - started.0),
    )
}

/// How long a stretch is, where a lone shard ran, or how the shards stand.
fn detail(run: &wire::Run, zone: &Zone) -> String {
    if let Some(workers) = run.workers.as_ref().filter(|workers| workers.expected > 1) {
        return attendance(workers);
    }
    let succeeded = run
        .shards
        .iter()
        .filter(|shard| shard.state == RunState::Succeeded);
    match (&run.shards[..], run.through) {
        (_, Some(through)) => {
            let count = run
                .count
                .map_or("all".to_owned(), |count| counted(count, "due time"));
            format!("{count} through {}", zone.show(through))
        }
        ([shard], _) if shard.attempts.len() > 1 => {
            format!(
                "attempt {} on {}",
                shard.attempts.len(),
                cell(shard.worker.as_ref())
            )
        }
        ([shard], _) => cell(shard.worker.as_ref().map(|worker| format!("on {worker}"))),
        ([], _) => String::new(),
        (shards, _) => format!("{} of {} shards succeeded", succeeded.count(), shards.len()),
    }
}

fn attendance(workers: &wire::Attendance) -> String {
    let count = format!("{} of {} succeeded", workers.succeeded, workers.expected);
    match workers.absent.is_empty() {
        true => count,
        false => format!(
            "{count}; absent: {}",
            shorten(&workers.absent.join(", "), 200)
        ),
    }
}

pub async fn show(session: &Session, id: &str) -> Result<wire::Run> {
    let print = async |run: &wire::Run| {
        let zone = session.zone_of(run).await?;
        facts([
            ("Run", run.id.clone()),
            (
                "Job",
                format!(
                    "{}, revision {}",
                    full_name(&run.namespace, &run.job),
                    run.revision
                ),
            ),
            ("State", state(run.state, run.reason)),
            ("Workers", cell(run.workers.as_ref().map(attendance))),
            ("Cause", cause(run)),
            ("By", cell(run.triggered_by.as_ref())),
            (
                "Payload",
                shorten(run.payload.as_deref().unwrap_or_default(), 200),
            ),
            ("Due", zone.show(run.scheduled_at)),
            ("Skipped", cell(run.through.map(|_| detail(run, &zone)))),
            ("Committed", zone.show(run.committed_at)),
            ("Started", zone.show(run.started_at)),
            ("Finished", zone.show(run.finished_at)),
        ])?;
        shards(run, &zone)
    };
    session.show(session.get(&["runs", id]), print).await
}

/// A row for each attempt, and one for a shard whose attempts do not tell how it stands.
pub fn shards(run: &wire::Run, zone: &Zone) -> Result<()> {
    let mut table = Table::new([
        "SHARD", "PARAM", "ATTEMPT", "WORKER", "FENCE", "STATE", "STARTED", "TOOK", "RESULT",
    ]);
    for shard in &run.shards {
        let (index, param) = (
            shard.index.to_string(),
            shorten(&cell(shard.param.as_ref()), 30),
        );
        for attempt in &shard.attempts {
            table.row([
                index.clone(),
                param.clone(),
                attempt.number.to_string(),
                attempt.worker.clone(),
                attempt.fence.to_string(),
                state(attempt.state, attempt.reason),
                zone.show(attempt.started_at),
                took(Some(attempt.started_at), attempt.finished_at),
                result(attempt),
            ]);
        }
        if shard
            .attempts
            .last()
            .is_none_or(|last| last.state != shard.state)
        {
            let retry = cell(
                shard
                    .retry_at
                    .map(|time| format!("next attempt at {}", zone.show(time))),
            );
            let (worker, state) = (
                cell(shard.worker.as_ref()),
                state(shard.state, shard.reason),
            );
            let none = String::new;
            table.row([
                index,
                param,
                none(),
                worker,
                none(),
                state,
                none(),
                none(),
                retry,
            ]);
        }
    }
    if !run.shards.is_empty() {
        say("")?;
    }
    table.print()
}

/// How it ended, and the last thing that it printed.
fn result(attempt: &wire::Attempt) -> String {
    let output = attempt.output.as_deref().unwrap_or_default();
    let parts = [
        attempt
            .late
            .map(|late| format!("reported late as {}", wire::word(late.state))),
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
            .map(|line| shorten(line, 60)),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(": ")
}

pub fn has_finished(state: RunState) -> bool {
    !matches!(state, RunState::Pending | RunState::Running)
}

/// For commands that wait on a run, and so also wait out a loss of quorum.
pub async fn current(session: &Session, id: &str) -> Result<wire::Run> {
    loop {
        match session
            .client
            .json(session.get(&["runs", id]).fresh())
            .await
        {
            Err(client::Error::Unavailable(cause)) => remark(format!("Still trying; {cause}")),
            other => return Ok(other?),
        }
    }
}
