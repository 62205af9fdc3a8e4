//! `quorate events`.

use anyhow::Result;
use quorate_api::wire::{EventKind, ProblemCode};
use quorate_client as client;

use crate::cli::connect::ApiClient;
use crate::cli::output::{
    self, counted, escape_line, full_name, print_line, print_stderr, run_state,
};
use crate::cli::time::Zone;

/// Follow what happens in the cluster, until Ctrl-C
#[derive(clap::Args)]
#[command(
    after_help = "It goes on through elections and outages, and misses nothing. With --json each line is one event.

Examples:
  quorate events
  quorate events --after 0 --limit 100 --json"
)]
pub(crate) struct Events {
    /// Start after the event with this id; 0 is the oldest that is kept [default: now]
    #[arg(long, value_name = "ID")]
    after: Option<u64>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

impl Events {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let zone = api.cluster_zone().await?;
        let mut events = client::Events::new(&api.client, api.namespace.as_deref(), self.after);
        for _ in 0..self.limit.unwrap_or(u64::MAX) {
            let event = loop {
                match events.next().await {
                    Err(client::Error::Unavailable { cause, .. }) => {
                        print_stderr(format!("Still trying; {cause}"))
                    }
                    Err(client::Error::Refused { problem, .. })
                        if problem.code == ProblemCode::Busy =>
                    {
                        print_stderr(format!("Still trying; {problem}"))
                    }
                    other => break other?,
                }
            };
            match api.json {
                true => output::print_json(&event)?,
                false => print_line(format!(
                    "{}  {}",
                    zone.format(event.at),
                    escape_line(&describe(&event.kind, &zone))
                ))?,
            }
        }
        Ok(())
    }
}

pub(crate) fn describe(event: &EventKind, zone: &Zone) -> String {
    match event {
        EventKind::JobChanged {
            namespace,
            job,
            by,
            what,
        } => {
            format!(
                "{}: {} by {by}",
                full_name(namespace, job),
                what.replace('_', " ")
            )
        }
        EventKind::RunStarted {
            namespace,
            job,
            run,
            scheduled_at,
        } => {
            let (job, due) = (full_name(namespace, job), zone.format(*scheduled_at));
            format!("{job}: run {run} started, due {due}")
        }
        EventKind::RunFinished {
            namespace,
            job,
            run,
            state,
            reason,
            ..
        } => {
            format!(
                "{}: run {run} {}",
                full_name(namespace, job),
                run_state(*state, *reason)
            )
        }
        EventKind::WorkerUp { worker } => format!("worker {worker} is up"),
        EventKind::WorkerDown { worker } => format!("worker {worker} is down"),
        EventKind::LeaderElected { leader } => format!("{leader} is the leader"),
        EventKind::Gap { dropped } => {
            format!("missed {}, no longer kept", counted(dropped, "event"))
        }
    }
}
