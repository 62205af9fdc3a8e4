//! `quorate workers`.

use std::num::NonZeroUsize;

use anyhow::Result;
use quorate_api::wire;
use reqwest::Method;

use crate::cli::connect::ApiClient;
use crate::cli::output::{Table, counted, or_empty};

/// List the workers
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate workers
  quorate workers forget old-host")]
pub(crate) struct Workers {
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
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        if let Some(Command::Forget { name }) = self.command {
            api.client
                .delete(api.request(Method::DELETE, &["workers", &name]))
                .await?;
            return api.confirm(format!("Forgot {name}."));
        }
        let request = api
            .get(&["workers"])
            .query_if("namespace", api.namespace.as_ref());
        let mut pages = api.pages(request, self.limit);
        if api.json {
            return pages.print_json().await;
        }
        let zone = api.cluster_zone().await?;
        let mut table = Table::new([
            "NAME",
            "STATE",
            "SINCE",
            "BUSY",
            "RUNS",
            "NAMESPACE",
            "LABELS",
        ]);
        for worker in pages.all::<wire::Worker>().await? {
            let labels = worker
                .labels
                .iter()
                .map(|(name, value)| format!("{name}={value}"));
            table.row([
                worker.name.clone(),
                wire::variant_name(worker.state),
                zone.format(worker.down_since.unwrap_or(worker.since)),
                format!("{}/{}", worker.attempts, worker.slots),
                capabilities(&worker),
                or_empty(worker.namespace.as_ref()),
                Vec::from_iter(labels).join(","),
            ]);
        }
        table.finish("No worker has joined.")
    }
}

fn capabilities(worker: &wire::Worker) -> String {
    let handlers = |group| match worker.executor {
        true => format!("XXL-JOB handlers of {group}"),
        false => format!("{} of {group}", counted(worker.handlers.len(), "handler")),
    };
    let capabilities = [
        worker.node.then(|| "http".to_owned()),
        worker.shell.then(|| "shell".to_owned()),
        worker.group.as_ref().map(handlers),
    ];
    Vec::from_iter(capabilities.into_iter().flatten()).join(", ")
}
