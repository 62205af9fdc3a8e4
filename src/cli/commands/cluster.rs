//! `quorate cluster`.

use anyhow::{Result, ensure};
use quorate_api::wire::{self, NodeRole};
use reqwest::Method;

use super::maintenance::mention_windows;
use crate::cli::connect::ApiClient;
use crate::cli::output::{Table, counted, or_empty, print_line};

/// A smaller difference between clocks is not shown, since it may be only network delay.
const SKEW_SHOWN_MS: i64 = 100;
/// A leader fires only while a majority's clocks are this near its own.
const SKEW_TOLERATED_MS: i64 = 1000;

/// Show the nodes, the leader, and how many more nodes may fail; exit with 1 if there is no quorum
#[derive(clap::Args)]
#[command(after_help = "It fails if the node that answers sees no quorum.

Examples:
  quorate cluster --config n1.toml
  quorate cluster transfer n2
  quorate cluster remove n3")]
pub(crate) struct Cluster {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Remove a node; refused if that would lose the quorum
    Remove { name: String },
    /// Hand leadership to another node
    Transfer {
        /// The node that is to lead [default: the leader chooses]
        name: Option<String>,
    },
    /// Reschedule jobs from now, after all the nodes' clocks ran ahead and were corrected
    RepairCursors,
    /// Resume the jobs that `quorate restore` paused, from now
    Resume,
}

impl Cluster {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        match self.command {
            None => {
                let cluster = print_status(api).await?;
                if old_nodes_carry_on(&cluster) {
                    return Ok(());
                }
                let quorum = cluster.has_quorum && cluster.tolerates.is_some();
                ensure!(quorum, "{} sees no quorum", cluster.node);
                mention_windows(api, None).await;
                Ok(())
            }
            Some(Command::Remove { name }) => {
                let request = api.request(Method::DELETE, &["cluster", "nodes", &name]);
                api.client.delete(request).await?;
                api.confirm(format!("Removed {name}.\n"))?;
                print_status(api).await.map(drop)
            }
            Some(Command::Transfer { name }) => {
                let request = api
                    .post(&["cluster", "transfer"])
                    .no_retry_if(name.is_none());
                api.client
                    .send(request.json(&wire::Transfer { to: name }))
                    .await?;
                print_status(api).await.map(drop)
            }
            Some(Command::RepairCursors) => {
                post_for_all_jobs(api, "repair-cursors", "Planned afresh from now").await
            }
            Some(Command::Resume) => {
                post_for_all_jobs(api, "resume", "Resumed").await?;
                mention_windows(api, None).await;
                Ok(())
            }
        }
    }
}

async fn post_for_all_jobs(api: &ApiClient, route: &str, done: &str) -> Result<()> {
    let print = |jobs: &wire::Count| print_line(format!("{done}: {}.", counted(jobs.count, "job")));
    api.fetch(api.post(&["cluster", route]))
        .await?
        .print(print)
        .map(drop)
}

async fn print_status(api: &ApiClient) -> Result<wire::Cluster> {
    let print = |cluster: &wire::Cluster| {
        let mut table = Table::new([
            "NAME",
            "ROLE",
            "REACHABLE",
            "ADDRESS",
            "VERSION",
            "BEHIND",
            "CLOCK",
            "DISK FREE",
        ]);
        for node in &cluster.nodes {
            let leads = cluster.leader.as_ref() == Some(&node.name);
            let skew = node
                .clock_offset_ms
                .filter(|millis| millis.abs() >= SKEW_SHOWN_MS);
            let is_older = cluster.not_upgraded.contains(&node.name);
            table.row([
                node.name.clone(),
                if leads {
                    "leader".to_owned()
                } else {
                    wire::variant_name(node.role)
                },
                if node.reachable || is_older {
                    "yes"
                } else {
                    "no"
                }
                .to_owned(),
                node.address.clone(),
                or_empty(node.version.as_deref().or(is_older.then_some("older"))),
                or_empty(node.lag.filter(|lag| *lag > 0)),
                or_empty(skew.map(|millis| format!("{millis:+}ms"))),
                or_empty(node.disk_free_bytes.map(indicatif::HumanBytes)),
            ]);
        }
        table.print()?;
        print_line(format!("\n{}", quorum_summary(cluster)))?;
        warnings(cluster).try_for_each(|warning| print_line(format!("Warning: {warning}.")))
    };
    api.fetch(api.get(&["cluster"]).never_stale())
        .await?
        .print(print)
}

fn warnings(cluster: &wire::Cluster) -> impl Iterator<Item = String> {
    let newest = cluster
        .nodes
        .iter()
        .filter_map(|node| node.zone_data.as_ref())
        .max();
    cluster.nodes.iter().flat_map(move |node| {
        let name = &node.name;
        let skewed = node
            .clock_offset_ms
            .is_some_and(|millis| millis.abs() > SKEW_TOLERATED_MS);
        let older = node.zone_data.as_ref().filter(|data| Some(*data) != newest);
        [
            (node.disk_free_bytes < node.disk_reserve_bytes).then(|| {
                format!("{name} is down to its disk reserve, and refuses new jobs and timers")
            }),
            skewed.then(|| {
                format!(
                    "the clocks of {name} and {} are more than a second apart",
                    cluster.node
                )
            }),
            older.map(|data| format!("{name} has older time zone data ({data}); upgrade it")),
        ]
        .into_iter()
        .flatten()
    })
}

fn voters(cluster: &wire::Cluster) -> impl Iterator<Item = &wire::Node> {
    (cluster.nodes.iter()).filter(|node| node.role == NodeRole::Voter)
}

/// An upgraded node has no part in the old nodes' quorum, but it sees whether they are a majority.
fn old_nodes_carry_on(cluster: &wire::Cluster) -> bool {
    let older = voters(cluster).filter(|node| cluster.not_upgraded.contains(&node.name));
    older.count() > voters(cluster).count() / 2
}

fn quorum_summary(cluster: &wire::Cluster) -> String {
    let (all, up) = (
        voters(cluster).count(),
        voters(cluster).filter(|node| node.reachable).count(),
    );
    let (node, needed) = (&cluster.node, all / 2 + 1);
    let count = format!("{up} of {} up", counted(all, "voter"));
    match (&cluster.waiting, cluster.tolerates) {
        _ if old_nodes_carry_on(cluster) => format!(
            "An upgrade is under way. {} are a majority, and carry on with the old release. {node} waits for a majority to be upgraded.",
            cluster.not_upgraded.join(", ")
        ),
        (Some(waiting), _) if cluster.id.is_some() => format!("{node} has no quorum: {waiting}"),
        (Some(waiting), _) => format!("{node} is not in a cluster yet: {waiting}"),
        (None, None) => format!(
            "No quorum, as {node} sees it: {count}. Nothing fires until {needed} agree on a leader."
        ),
        (None, Some(_)) if !cluster.has_quorum => {
            format!("{count}, but {node} hears no leader. Nothing fires until one is elected.")
        }
        (None, Some(0)) => format!("{count}: no further failure can be borne."),
        (None, Some(spare)) => format!(
            "{count}: the cluster can bear {}.",
            counted(spare, "more failure")
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_upgraded_node_reports_no_quorum_only_if_the_old_nodes_are_no_majority() {
        let voter = |name| json!({ "name": name, "role": "voter", "reachable": name == "n1", "address": "" });
        let summary = |older: &[&str]| {
            let cluster = json!({
                "id": "c", "node": "n1", "has_quorum": false, "waiting": "it is upgraded", "timezone": "UTC",
                "not_upgraded": older, "nodes": (["n1", "n2", "n3"].map(voter)),
            });
            quorum_summary(&serde_json::from_value(cluster).unwrap())
        };
        assert!(summary(&["n2", "n3"]).contains("n2, n3 are a majority"));
        assert!(summary(&["n2"]).starts_with("n1 has no quorum"));
    }
}
