//! `quorate backfill`.

use anyhow::{Result, bail};
use quorate_api::wire::{self, Past};
use reqwest::Method;

use crate::cli::connect::{ApiClient, once};
use crate::cli::output::{Table, counted, or_empty, print_line, print_stderr, shell_word};
use crate::cli::time::{Prefer, Zone};

/// Run a job's past due times, one at a time and oldest first
#[derive(clap::Args)]
#[command(
    after_help = "Times are read in the job's zone. A date after --through means the whole day.

Examples:
  quorate backfill settle --from 2027-01-04 --through 2027-01-08 --dry-run
  quorate backfill settle --at 02:00
  quorate backfill settle --from 2027-01-04 --through 2027-01-08 --round
  quorate backfill settle --cancel"
)]
#[command(group = clap::ArgGroup::new("times").required(true).args(["from", "at", "cancel"]))]
pub(crate) struct Backfill {
    job: String,
    /// The first instant to cover
    #[arg(long, value_name = "TIME", requires = "through")]
    from: Option<String>,
    /// The last instant to cover
    #[arg(long, value_name = "TIME", conflicts_with_all = ["at", "cancel"])]
    through: Option<String>,
    /// One due time
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Run each time's whole round: every job that is joined to this one by `after`, parents first
    #[arg(long)]
    round: bool,
    /// Also run the times that have run, or may have
    #[arg(long)]
    again: bool,
    /// Show the times, and run none
    #[arg(long)]
    dry_run: bool,
    /// Drop the times that still wait their turn
    #[arg(long, conflicts_with_all = ["again", "dry_run", "round"])]
    cancel: bool,
}

impl Backfill {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let path = ["jobs", &self.job, "backfill"];
        let range = self.from.as_ref().zip(self.through.as_ref());
        let Some((from, through)) = range.or(self.at.as_ref().map(|at| (at, at))) else {
            let print = |dropped: &wire::Count| {
                print_line(format!("Dropped {}.", counted(dropped.count, "due time")))
            };
            return api
                .fetch(api.request(Method::DELETE, &path))
                .await?
                .print(print)
                .map(drop);
        };
        let zone = api.job_zone(&self.job).await?;
        let body = wire::Backfill {
            from: zone.parse(from, Prefer::Past)?,
            through: zone.parse(through, Prefer::EndOfDay)?,
            round: self.round,
            again: self.again,
            dry_run: self.dry_run,
        };
        let request = once(api.post(&path)).json(&body);
        let result = api
            .fetch(request)
            .await?
            .print(|result| print_times(result, &zone))?;
        if result.times.is_empty() {
            let (from, through) = (zone.format(body.from), zone.format(body.through));
            let job = shell_word(&self.job);
            bail!(
                "the job has no due time from {from} through {through}; see: quorate why {job} --at '{from}'"
            );
        }
        if result.count > 0 {
            super::maintenance::mention_windows(api, None).await;
        }
        let lacks_parents =
            |time: &&wire::BackfillTime| time.past == Past::NotRun && !time.will_run;
        if let count @ 1.. = result.times.iter().filter(lacks_parents).count() {
            print_stderr(format!(
                "warning: left out {} for which the job's parents have not run; --round runs them first",
                counted(count, "due time")
            ));
        }
        let ran = result
            .times
            .iter()
            .filter(|time| matches!(time.past, Past::Ran | Past::Unknown))
            .filter(|time| time.will_run == self.again);
        match (ran.count(), self.again) {
            (0, _) => {}
            (count, true) => print_stderr(format!(
                "warning: this repeats {} that already ran, or may have",
                counted(count, "due time")
            )),
            (count, false) => print_stderr(format!(
                "warning: left out {} that already ran, or may have; --again includes them",
                counted(count, "due time")
            )),
        }
        Ok(())
    }
}

fn print_times(result: &wire::Backfilled, zone: &Zone) -> Result<()> {
    let mut table = Table::new(["DUE", "SO FAR", "RUN", "BACKFILL"]);
    for time in &result.times {
        table.row([
            zone.format(time.scheduled_at),
            wire::variant_name(time.past).replace('_', " "),
            or_empty(
                time.run
                    .as_ref()
                    .zip(time.state)
                    .map(|(id, state)| format!("{id} {}", wire::variant_name(state))),
            ),
            if time.will_run { "yes" } else { "no" }.to_owned(),
        ]);
    }
    table.print()?;
    match (counted(result.count, "due time"), result.dry_run) {
        (times, true) => print_line(format!("Dry run: {times} would be queued.")),
        (times, false) => print_line(format!("Queued {times}.")),
    }
}
