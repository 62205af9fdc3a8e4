//! `quorate notify test`.

use anyhow::{Result, ensure};
use quorate_api::wire::{Trials, variant_name};
use quorate_model::limits;

use crate::cli::connect::ApiClient;
use crate::cli::output::{Table, counted};

/// Try the destinations of alerts
#[derive(clap::Args)]
#[command(after_help = "Example:
  quorate notify test settle")]
pub(crate) struct Notify {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Send a trial message to each destination; fail unless all take it
    #[command(after_help = "Examples:
  quorate notify test settle
  quorate notify test --namespace billing
  quorate notify test --namespace '*'")]
    Test {
        /// Whose alerts to try [default: the namespace's default alerts]
        job: Option<String>,
    },
}

impl Notify {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let Action::Test { job } = self.action;
        let request = match &job {
            Some(job) => api.post(&["jobs", job, "notify", "test"]),
            None => api.post(&["notify", "test"]),
        };
        let request = request.extra_time(limits::ALERT_ATTEMPT.duration());
        let Trials { items } = api.fetch(request).await?.print(print)?;
        if job.is_none() {
            super::maintenance::mention_empty_namespace(api).await;
        }
        let failed = items.iter().filter(|trial| trial.error.is_some()).count();
        ensure!(
            failed == 0,
            "{} did not take it",
            counted(failed, "destination")
        );
        Ok(())
    }
}

fn print(trials: &Trials) -> Result<()> {
    let mut table = Table::new(["DESTINATION", "FORMAT", "RESULT"]);
    for (index, trial) in trials.items.iter().enumerate() {
        let result = trial.error.clone().unwrap_or("sent".into());
        table.row([
            format!("notify[{index}]"),
            variant_name(trial.format),
            result,
        ]);
    }
    table.print()
}
