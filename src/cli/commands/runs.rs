//! `quorate runs`: lists, and one run with its shards and attempts.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use quorate_api::wire::{self, Stamp};
use quorate_client::{self as client, Request};
use quorate_model::{RunId, RunState, Span, Time};
use serde::de::DeserializeOwned;

use super::{runs_csv, shards};
use crate::cli::connect::{ApiClient, Pages};
use crate::cli::input;
use crate::cli::output::{
    Table, counted, full_name, or_empty, print_fields, print_stderr, run_state, shorten,
};
use crate::cli::time::{Prefer, Zone};

/// Without `--since` or `--limit`, a person wants only the latest runs, which come first.
const RUNS_SHOWN: Option<NonZeroUsize> = NonZeroUsize::new(30);
/// A run does not say its zone, so a table asks for each job's, this many at once.
const ZONE_LOOKUPS: usize = 16;

/// List runs, newest first, or show one with its shards and attempts
#[derive(clap::Args)]
#[command(
    after_help = "Times are read in the job's zone: 2027-01-05T02:00:00+08:00, '2027-01-05 02:00', 2027-01-05,
02:00, or 2h for two hours ago.

Examples:
  quorate runs settle
  quorate runs --state failed,lost,skipped --since 01:00 --until 03:00
  quorate runs settle --since 2027-01-01 --until 2027-01-31 --csv > january.csv
  quorate runs 12-4051
  quorate runs 12-4051 --shards --state failed"
)]
pub(crate) struct Runs {
    /// A job's name or a run's id [default: all jobs]
    #[arg(value_name = "JOB|RUN")]
    subject: Option<String>,
    /// pending, running, succeeded, failed, lost, cancelled or skipped; several with commas
    #[arg(long, value_delimiter = ',', value_parser = input::parse_word::<RunState>)]
    state: Vec<RunState>,
    /// Only runs due at or after this time
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only runs due at or before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// List at most this many [default: 30, but all with --since, --csv or --json]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// Print the list as CSV, with times in UTC
    #[arg(long)]
    csv: bool,
    /// List all the shards of one run, however many; it takes --state and --limit
    #[arg(long, requires = "subject", conflicts_with_all = ["since", "until", "csv"])]
    shards: bool,
}

impl Runs {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        ensure!(!(self.csv && api.json), "give --csv or --json, not both");
        let (request, zone) = match &self.subject {
            Some(subject) if self.shards => return self.list_shards(api, subject).await,
            Some(id) if is_run(api, id).await? => {
                let filtered =
                    !self.state.is_empty() || self.since.is_some() || self.until.is_some();
                ensure!(
                    !filtered && !self.csv,
                    "{id} is one run, and --csv, --state, --since and --until are for lists"
                );
                return print_run(api, id).await.map(drop);
            }
            Some(job) => (api.get(&["jobs", job, "runs"]), api.job_zone(job).await?),
            None => (api.get(&["runs"]), api.cluster_zone().await?),
        };
        let request = request
            .query_if("state", input::join_words(&self.state))
            .query_if(
                "since",
                zone.parse_optional(self.since.as_deref(), Prefer::Past)?,
            )
            .query_if(
                "until",
                zone.parse_optional(self.until.as_deref(), Prefer::EndOfDay)?,
            );
        let is_brief = self.since.is_none() && !self.csv && !api.json;
        let mut pages = api.pages(request, self.limit.or(RUNS_SHOWN.filter(|_| is_brief)));
        let mut earliest_shown = None;
        if api.json {
            pages.print_json().await?;
        } else if self.csv {
            print_csv(&mut pages).await?;
        } else {
            earliest_shown = print_table(api, &mut pages, self.subject.is_none()).await?;
        }
        if pages.has_more() && self.limit.is_none() {
            print_stderr("There may be older runs; --limit or --since shows them.");
        }
        // A table that the limit cut off before the gap lacks nothing.
        let reaches = |gap: &Stamp| !pages.has_more() || earliest_shown < Some(*gap);
        if let Some(since) = pages.complete_since().filter(reaches) {
            print_stderr(format!(
                "warning: history is complete only since {}; some earlier runs may be missing",
                zone.format(since)
            ));
        }
        Ok(())
    }

    async fn list_shards(&self, api: &ApiClient, subject: &str) -> Result<()> {
        let run = find(api, subject).await?;
        let request = api
            .get(&["runs", &run.id, "shards"])
            .query_if("state", input::join_words(&self.state));
        let mut pages = api.pages(request, self.limit);
        match api.json {
            true => pages.print_json().await,
            false => shards::print_pages(&mut pages, &api.run_zone(&run).await?).await,
        }
    }
}

async fn print_csv(pages: &mut Pages<'_>) -> Result<()> {
    // The first page comes before the header, so that a refusal prints nothing.
    let mut page = pages.next().await?;
    runs_csv::print_header()?;
    while let Some(runs) = page {
        runs_csv::print_rows(&runs)?;
        page = pages.next().await?;
    }
    Ok(())
}

/// Returns the earliest due time that it showed.
async fn print_table(
    api: &ApiClient,
    pages: &mut Pages<'_>,
    with_jobs: bool,
) -> Result<Option<Stamp>> {
    let mut table = Table::new(["RUN", "JOB", "DUE", "STATE", "CAUSE", "TOOK", "DETAIL"]);
    let (mut zones, mut earliest) = (BTreeMap::new(), None);
    while let Some(runs) = pages.next::<wire::Run>().await? {
        earliest = runs
            .iter()
            .map(|run| run.scheduled_at)
            .chain(earliest)
            .min();
        add_zones(api, &runs, &mut zones).await?;
        for run in runs {
            let job = full_name(&run.namespace, &run.job);
            let zone = &zones[&job];
            table.row([
                run.id.clone(),
                or_empty(with_jobs.then_some(&job)),
                zone.format(run.scheduled_at),
                run_state(run.state, run.reason),
                cause(&run),
                took(&run),
                detail(&run, zone),
            ]);
        }
        table.print()?;
    }
    table.finish("There are no such runs in history.")?;
    Ok(earliest)
}

/// Looks up the zones of these runs' jobs, by their full names, unless they are known.
async fn add_zones(
    api: &ApiClient,
    runs: &[wire::Run],
    zones: &mut BTreeMap<String, Zone>,
) -> Result<()> {
    let named = runs
        .iter()
        .map(|run| (full_name(&run.namespace, &run.job), run));
    let unknown = BTreeMap::from_iter(named.filter(|(job, _)| !zones.contains_key(job)));
    let found: Vec<(String, Zone)> = stream::iter(unknown)
        .map(|(job, run)| async move { api.run_zone(run).await.map(|zone| (job, zone)) })
        .buffer_unordered(ZONE_LOOKUPS)
        .try_collect()
        .await?;
    zones.extend(found);
    Ok(())
}

/// Whether `subject` means a run. A job may be named like a run's id, and then the job is meant.
pub(crate) async fn is_run(api: &ApiClient, subject: &str) -> Result<bool> {
    if subject.parse::<RunId>().is_err() {
        return Ok(false);
    }
    match api.client.send(api.get(&["jobs", subject])).await {
        Ok(_) => Ok(false),
        Err(error) if error.problem().is_some() => Ok(true),
        Err(error) => Err(error.into()),
    }
}

fn cause(run: &wire::Run) -> String {
    match &run.timer {
        Some(key) => format!("timer {}", shorten(key, 40)),
        None => wire::variant_name(run.cause),
    }
}

pub(super) fn duration(started: Option<Stamp>, finished: Option<Stamp>) -> String {
    or_empty(
        started
            .zip(finished)
            .map(|(started, finished)| finished.0 - started.0),
    )
}

/// How long at least one attempt was under way, so without the waits before retries and re-runs.
/// Those cannot be told if the run's body does not hold every shard.
fn took(run: &wire::Run) -> String {
    if run.started_at.and(run.finished_at).is_none() || run.shards.len() < shards::total(run) {
        return duration(run.started_at, run.finished_at);
    }
    let attempts = run.shards.iter().flat_map(|shard| &shard.attempts);
    let spans = attempts.filter_map(|each| Some((each.started_at.0, each.finished_at?.0)));
    time_covered(spans.collect()).to_string()
}

fn time_covered(mut spans: Vec<(Time, Time)>) -> Span {
    spans.sort_unstable();
    let (mut total, mut reached) = (0, Time::MIN);
    for (start, end) in spans {
        let start = start.max(reached);
        reached = end.max(start);
        total += (reached - start).0;
    }
    Span(total)
}

/// The last column of the list: which workers took part, how many due times were skipped, why
/// there are no shards, where a lone shard ran, or how many shards succeeded.
fn detail(run: &wire::Run, zone: &Zone) -> String {
    if let Some(workers) = run.workers.as_ref().filter(|workers| workers.expected > 1) {
        return describe_workers(workers);
    }
    if let Some(error) = &run.error {
        return shorten(error, 100);
    }
    if let Some(counts) = &run.shard_counts {
        return format!("shards: {}", shards::describe_counts(counts));
    }
    match (&run.shards[..], run.through) {
        (_, Some(through)) => {
            let count = run
                .count
                .map_or("all".to_owned(), |count| counted(count, "due time"));
            format!("{count} through {}", zone.format(through))
        }
        ([shard], _) if shard.attempts.len() > 1 => {
            format!(
                "attempt {} on {}",
                shard.attempts.len(),
                or_empty(shard.worker.as_ref())
            )
        }
        ([shard], _) => or_empty(shard.worker.as_ref().map(|worker| format!("on {worker}"))),
        ([], _) => String::new(),
        (all, _) => format!(
            "{} of {} shards succeeded",
            shards::succeeded(run),
            all.len()
        ),
    }
}

fn describe_workers(workers: &wire::Attendance) -> String {
    let count = format!("{} of {} succeeded", workers.succeeded, workers.expected);
    match workers.absent.is_empty() {
        true => count,
        false => format!(
            "{count}; absent: {}",
            shorten(&workers.absent.join(", "), 200)
        ),
    }
}

pub(crate) async fn print_run(api: &ApiClient, id: &str) -> Result<wire::Run> {
    let answer = api.fetch(api.get(&["runs", id])).await?;
    let run: wire::Run = answer.print_if_json()?;
    if !api.json {
        let zone = api.run_zone(&run).await?;
        print_fields(&[
            ("Run", run.id.clone()),
            (
                "Job",
                format!(
                    "{}, revision {}",
                    full_name(&run.namespace, &run.job),
                    run.revision
                ),
            ),
            ("State", run_state(run.state, run.reason)),
            ("Error", or_empty(run.error.as_ref())),
            (
                "Shards",
                or_empty(run.shard_counts.as_ref().map(shards::describe_counts)),
            ),
            (
                "Workers",
                or_empty(run.workers.as_ref().map(describe_workers)),
            ),
            ("Cause", cause(&run)),
            ("By", or_empty(run.triggered_by.as_ref())),
            (
                "Payload",
                shorten(run.payload.as_deref().unwrap_or_default(), 200),
            ),
            ("Due", zone.format(run.scheduled_at)),
            (
                "Skipped",
                or_empty(run.through.map(|_| detail(&run, &zone))),
            ),
            ("Committed", zone.format(run.committed_at)),
            ("Started", zone.format(run.started_at)),
            ("Finished", zone.format(run.finished_at)),
        ])?;
        shards::print_shown(&run, &zone)?;
    }
    Ok(run)
}

pub(crate) fn has_finished(state: RunState) -> bool {
    !matches!(state, RunState::Pending | RunState::Running)
}

/// The run with this id, or the latest run of the job with this name.
pub(super) async fn find(api: &ApiClient, subject: &str) -> Result<wire::Run> {
    if is_run(api, subject).await? {
        return Ok(api.client.json(api.get(&["runs", subject])).await?);
    }
    let latest = async |states| {
        let request = api.get(&["jobs", subject, "runs"]).query("state", states);
        anyhow::Ok(api.pages(request, NonZeroUsize::new(1)).all().await?.pop())
    };
    let mut run: Option<wire::Run> = latest("running,succeeded,failed,lost,cancelled").await?;
    let skipped: Option<wire::Run> = latest("skipped").await?;
    let is_later = |skipped: &wire::Run, run: &Option<wire::Run>| {
        (run.as_ref()).is_none_or(|run| skipped.scheduled_at > run.scheduled_at)
    };
    // A run has output though it was skipped, if its handler said so or other shards ran.
    match skipped {
        Some(skipped) if skipped.started_at.is_some() && is_later(&skipped, &run) => {
            return Ok(skipped);
        }
        _ if run.is_none() => run = latest("pending").await?,
        _ => {}
    }
    // An earlier day's output would otherwise pass for that of the latest due time.
    if let Some((later, run)) = skipped
        .filter(|each| is_later(each, &run))
        .zip(run.as_ref())
    {
        print_stderr(format!(
            "warning: this is run {}; a later one, {}, was skipped",
            run.id, later.id
        ));
    }
    run.with_context(|| format!("history holds no run of {subject:?} that has started"))
}

/// Repeats a read until its answer shows an end, and for as long as the cluster is unavailable.
pub(super) async fn poll_until<T: DeserializeOwned>(
    api: &ApiClient,
    request: Request,
    has_ended: impl Fn(&T) -> bool,
) -> Result<()> {
    let mut pause = Duration::from_millis(20);
    loop {
        match api.client.json(request.clone().never_stale()).await {
            Ok(answer) if has_ended(&answer) => return Ok(()),
            Ok(_) => {}
            Err(client::Error::Unavailable { cause, .. }) => {
                print_stderr(format!("Still trying; {cause}"))
            }
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_that_overlap_count_once_and_the_waits_between_them_not_at_all() {
        let spans = [(900, 950), (0, 30), (10, 20), (25, 40)];
        let spans = spans.map(|(start, end)| (Time(start), Time(end)));
        assert_eq!(time_covered(spans.into()), Span(90));
    }
}
