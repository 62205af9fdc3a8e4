//! `quorate round`, and waiting for a round to end.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};
use quorate_api::wire::{self, Stamp, StepState};
use quorate_client::Request;
use quorate_model::RunId;

use super::{runs, shards};
use crate::cli::connect::ApiClient;
use crate::cli::output::{Table, or_empty, print_fields, print_line, print_stderr, shorten};
use crate::cli::time::{self, Prefer, Zone};

/// A step may have very many parents, and `--json` has them all.
const NAMES_CHARACTERS: usize = 60;
/// How many of a day's runs are read to learn whether they share one due time.
const RUNS_OF_A_DAY: Option<NonZeroUsize> = NonZeroUsize::new(10);

/// Show a round: the runs that jobs joined by `after` have for one due time
#[derive(clap::Args)]
#[command(
    after_help = "Parents come before their children. Without --at or --run, it shows the latest round.

Examples:
  quorate round settle
  quorate round settle --at yesterday
  quorate round settle --at '2027-01-05 02:00'
  quorate round --run 12-4051"
)]
pub(crate) struct Round {
    /// Any job of the round
    #[arg(required_unless_present = "run")]
    job: Option<String>,
    /// The due time, or just its date if the job has one run that day [default: the latest]
    #[arg(long, value_name = "TIME", conflicts_with = "run")]
    at: Option<String>,
    /// The round that this run belongs to, such as one that a trigger or a timer began
    #[arg(long, value_name = "ID")]
    run: Option<RunId>,
}

impl Round {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let request = match &self.job {
            Some(job) => {
                let at = match &self.at {
                    Some(text) => Some(due_time(api, job, text).await?),
                    None => None,
                };
                let request = api.get(&["jobs", job, "round"]);
                request.query_if("at", at).query_if("run", self.run)
            }
            None => {
                let run = api.get(&["runs", &or_empty(self.run)]);
                round_of(api, &api.client.json(run).await?)
            }
        };
        api.fetch(request).await?.print(print_round).map(drop)
    }
}

/// Reads `--at`. A date alone means the due time of the job's run on that day. Taking it for
/// midnight would name another round than the day's, and a trigger would do that day's work twice.
pub(super) async fn due_time(api: &ApiClient, job: &str, text: &str) -> Result<Stamp> {
    match read_time(api, job, text).await? {
        Named::Time(due) => Ok(due),
        Named::BusyDay(_) => bail!("the job has several runs for {text}; give the time of day too"),
        Named::EmptyDay(_) => {
            bail!("history holds no run of the job for {text}; give the time of day too")
        }
    }
}

/// What `--at` names: one time, or a day with several runs or none, by its start.
pub(super) enum Named {
    Time(Stamp),
    BusyDay(Stamp),
    EmptyDay(Stamp),
}

pub(super) async fn read_time(api: &ApiClient, job: &str, text: &str) -> Result<Named> {
    let (zone, now) = (api.job_zone(job).await?, time::now());
    let read = |prefer| time::parse_argument(text, &zone.0, now, prefer).map(Stamp);
    let (start, end) = (read(Prefer::Past)?, read(Prefer::EndOfDay)?);
    if start == end {
        return Ok(Named::Time(start));
    }
    let request = api.get(&["jobs", job, "runs"]).query("since", start);
    let mut pages = api.pages(request.query("until", end), RUNS_OF_A_DAY);
    let mut times = BTreeSet::new();
    while let Some(runs) = pages.next::<wire::Run>().await? {
        let bounds = |run: &wire::Run| [run.scheduled_at, run.through.unwrap_or(run.scheduled_at)];
        times.extend(runs.iter().flat_map(bounds));
    }
    Ok(match times.first() {
        Some(due) if times.len() == 1 && !pages.has_more() => Named::Time(*due),
        Some(_) => Named::BusyDay(start),
        None => Named::EmptyDay(start),
    })
}

fn round_of(api: &ApiClient, run: &wire::Run) -> Request {
    api.get(&["jobs", &run.job, "round"])
        .query("namespace", &run.namespace)
        .query("run", &run.id)
}

/// Prints the round that a run belongs to.
pub(super) async fn print_round_of(api: &ApiClient, run: &wire::Run) -> Result<wire::Round> {
    api.fetch(round_of(api, run)).await?.print(print_round)
}

/// Waits for every step of a run's round, prints the round, and fails unless it succeeded.
pub(super) async fn wait_for(api: &ApiClient, run: &wire::Run) -> Result<()> {
    print_stderr(format!(
        "Waiting for the round of run {}; Ctrl-C leaves it going.",
        run.id
    ));
    let has_ended = |round: &wire::Round| !round.steps.iter().any(is_under_way);
    runs::poll_until(api, round_of(api, run), has_ended).await?;
    let round = print_round_of(api, run).await?;
    ensure!(
        round.state == StepState::Succeeded,
        "the round ended as {}",
        words(round.state)
    );
    Ok(())
}

fn is_under_way(step: &wire::RoundStep) -> bool {
    matches!(
        step.state,
        StepState::Waiting | StepState::Pending | StepState::Running
    )
}

/// The id of a job's run for one due time. With `or_any`, another step's run does if it has none.
pub(super) async fn run_at(api: &ApiClient, job: &str, at: &str, or_any: bool) -> Result<String> {
    let at = due_time(api, job, at).await?;
    let request = api.get(&["jobs", job, "round"]).query("at", at);
    let round: wire::Round = api.client.json(request.never_stale()).await?;
    let own = round.steps.iter().find(|step| step.job == job);
    let mut steps = own.into_iter().chain(round.steps.iter().filter(|_| or_any));
    steps.find_map(|step| step.run.clone()).with_context(|| {
        let at = Zone::named(&round.timezone).format(at);
        format!("history holds no run that was due at {at}; if that is a due time, backfill it")
    })
}

fn print_round(round: &wire::Round) -> Result<()> {
    let zone = Zone::named(&round.timezone);
    let due = format!("{} ({})", zone.format(round.scheduled_at), round.timezone);
    print_fields(&[("Due", due), ("State", words(round.state))])?;
    print_line("")?;
    let mut table = Table::new([
        "JOB",
        "AFTER",
        "DUE",
        "RUN",
        "STATE",
        "WAITS FOR",
        "STARTED",
        "FINISHED",
        "SHARDS",
    ]);
    let names = |jobs: &[String]| shorten(&jobs.join(", "), NAMES_CHARACTERS);
    // Only jobs on different schedules have different due times in one round.
    let dues_differ = (round.steps.iter()).any(|step| step.scheduled_at != round.scheduled_at);
    for step in &round.steps {
        table.row([
            step.job.clone(),
            names(&step.after),
            zone.format(dues_differ.then_some(step.scheduled_at)),
            or_empty(step.run.as_ref()),
            match step.reason {
                Some(reason) => format!("{} ({})", words(step.state), wire::variant_name(reason)),
                None => words(step.state),
            },
            names(&step.waits_for),
            zone.format(step.started_at),
            zone.format(step.finished_at),
            or_empty(step.shard_counts.as_ref().map(shards::describe_counts)),
        ]);
    }
    table.print()
}

fn words(state: StepState) -> String {
    wire::variant_name(state).replace('_', " ")
}
