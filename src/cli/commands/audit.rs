//! `quorate audit`.

use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use quorate_api::wire;

use crate::cli::connect::ApiClient;
use crate::cli::output::{Table, full_name, print_stderr};
use crate::cli::time::Prefer;

/// Without `--since` or `--limit`, a person wants only the latest entries, which come first.
const ENTRIES_SHOWN: Option<NonZeroUsize> = NonZeroUsize::new(50);

/// List who changed what, and who did what by hand, newest first
#[derive(clap::Args)]
#[command(
    after_help = "It covers all that the token reaches, unless --namespace names one namespace.
Times are in the cluster's zone.

Examples:
  quorate audit --since yesterday
  quorate audit --job settle"
)]
pub(crate) struct Audit {
    /// Only about the job of this name, even if it has been deleted
    #[arg(long)]
    job: Option<String>,
    /// Only at or after this time
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// List at most this many [default: 50, but all with --since or --json]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl Audit {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        if let Some((namespace, job)) = self.job.as_ref().and_then(|job| job.split_once('/')) {
            bail!("a job's name has no /; give --job {job} --namespace {namespace}");
        }
        let zone = api.cluster_zone().await?;
        let since = zone.parse_optional(self.since.as_deref(), Prefer::Past)?;
        let request = api
            .get(&["audit"])
            .query_if("job", self.job)
            .query_if("since", since);
        if api.json {
            return api.pages(request, self.limit).print_json().await;
        }
        let limit = self.limit.or(ENTRIES_SHOWN.filter(|_| since.is_none()));
        let mut pages = api.pages(request, limit);
        let mut table = Table::new(["AT", "BY", "ACTION", "TARGET", "DETAIL"]);
        while let Some(entries) = pages.next::<wire::AuditEntry>().await? {
            for entry in entries {
                let target = target(&entry);
                table.row([
                    zone.format(entry.at),
                    entry.by,
                    entry.action,
                    target,
                    entry.detail.unwrap_or_default(),
                ]);
            }
            table.print()?;
        }
        if pages.has_more() && self.limit.is_none() {
            print_stderr("There may be older entries; --limit or --since shows them.");
        }
        table.finish("The audit log has no such entries.")
    }
}

fn target(entry: &wire::AuditEntry) -> String {
    match (entry.kind.as_str(), &entry.namespace) {
        ("cluster", _) => entry.target.clone(),
        (kind @ "namespace", _) | (kind, None) => format!("{kind} {}", entry.target),
        (kind, Some(namespace)) => format!("{kind} {}", full_name(namespace, &entry.target)),
    }
}
