//! `quorate events`.

use anyhow::Result;
use quorate_api::wire::EventKind;
use quorate_client as client;

use super::output::{self, counted, inline, remark, say};
use super::session::{Session, Zone};
use super::{jobs, runs};

/// Follow what happens in the cluster, until Ctrl-C
#[derive(clap::Args)]
#[command(
    after_help = "It goes on through elections and outages, and misses nothing. With --json each line is one event.

Examples:
  quorate events
  quorate events --after 0 --limit 100 --json"
)]
pub struct Events {
    /// Start after the event with this id; 0 is the oldest that is kept [default: now]
    #[arg(long, value_name = "ID")]
    after: Option<u64>,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
}

impl Events {
    pub async fn run(self, session: &Session) -> Result<()> {
        let zone = session.cluster_zone().await?;
        let mut events =
            client::Events::new(&session.client, session.namespace.as_deref(), self.after);
        for _ in 0..self.limit.unwrap_or(u64::MAX) {
            let event = loop {
                match events.next().await {
                    Err(client::Error::Unavailable(cause)) => {
                        remark(format!("Still trying; {cause}"))
                    }
                    other => break other?,
                }
            };
            match session.json {
                true => output::json(&event)?,
                false => say(format!(
                    "{}  {}",
                    zone.show(event.at),
                    inline(&describe(&event.kind, &zone))
                ))?,
            }
        }
        Ok(())
    }
}

pub fn describe(event: &EventKind, zone: &Zone) -> String {
    match event {
        EventKind::JobChanged {
            namespace,
            job,
            by,
            what,
        } => {
            format!(
                "{}: {} by {by}",
                jobs::full_name(namespace, job),
                what.replace('_', " ")
            )
        }
        EventKind::RunStarted {
            namespace,
            job,
            run,
            scheduled_at,
        } => {
            let (job, due) = (jobs::full_name(namespace, job), zone.show(*scheduled_at));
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
                jobs::full_name(namespace, job),
                runs::state(*state, *reason)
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
