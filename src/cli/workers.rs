//! `quorate workers`.

use std::num::NonZeroUsize;

use anyhow::Result;
use quorate_api::wire;
use reqwest::Method;

use super::output::{Table, cell, counted};
use super::session::Session;

/// List the workers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate workers
  quorate workers forget old-host")]
pub struct Workers {
    #[command(subcommand)]
    command: Option<Command>,
    /// List at most this many
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Stop expecting a worker that is gone for good
    Forget { name: String },
}

impl Workers {
    pub async fn run(self, session: &Session) -> Result<()> {
        if let Some(Command::Forget { name }) = self.command {
            session
                .client
                .remove(session.call(Method::DELETE, &["workers", &name]))
                .await?;
            return session.confirm(format!("Forgot {name}."));
        }
        let call = session
            .get(&["workers"])
            .query_if("namespace", session.namespace.as_ref());
        let pages = session.pages::<wire::Worker>(call, self.limit);
        if session.json {
            return pages.print_json().await;
        }
        let zone = session.cluster_zone().await?;
        let mut table = Table::new([
            "NAME",
            "STATE",
            "SINCE",
            "BUSY",
            "RUNS",
            "NAMESPACE",
            "LABELS",
        ]);
        for worker in pages.all().await? {
            let labels = worker
                .labels
                .iter()
                .map(|(name, value)| format!("{name}={value}"));
            table.row([
                worker.name.clone(),
                wire::word(worker.state),
                zone.show(worker.down_since.unwrap_or(worker.since)),
                format!("{}/{}", worker.attempts, worker.slots),
                abilities(&worker),
                cell(worker.namespace.as_ref()),
                Vec::from_iter(labels).join(","),
            ]);
        }
        table.finish("No worker has joined.")
    }
}

fn abilities(worker: &wire::Worker) -> String {
    let handlers = |group| match worker.executor {
        true => format!("XXL-JOB handlers of {group}"),
        false => format!("{} of {group}", counted(worker.handlers.len(), "handler")),
    };
    let abilities = [
        worker.node.then(|| "http".to_owned()),
        worker.shell.then(|| "shell".to_owned()),
        worker.group.as_ref().map(handlers),
    ];
    Vec::from_iter(abilities.into_iter().flatten()).join(", ")
}
