//! `quorate cluster`.

use anyhow::{Result, ensure};
use quorate_api::wire::{self, NodeRole};
use reqwest::Method;

use super::output::{Table, cell, counted, say};
use super::session::Session;

/// A smaller difference between clocks may be only the time that asking took.
const SKEW_SHOWN_MS: i64 = 100;
/// A leader fires only while a majority's clocks are this near its own.
const SKEW_TOLERATED_MS: i64 = 1000;

/// Show the nodes, the leader, and how many more failures the cluster can bear
#[derive(clap::Args)]
#[command(after_help = "It fails if the node that answers sees no quorum.

Examples:
  quorate cluster --config n1.toml
  quorate cluster transfer n2
  quorate cluster remove n3")]
pub struct Cluster {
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
    /// After all clocks ran ahead and were put right: plan from now the jobs that wait for that future
    RepairCursors,
    /// Resume the jobs that `quorate restore` paused, from now
    Resume,
}

impl Cluster {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self.command {
            None => {
                let cluster = status(session).await?;
                let quorum = cluster.has_quorum && cluster.tolerates.is_some();
                ensure!(quorum, "{} sees no quorum", cluster.node);
                Ok(())
            }
            Some(Command::Remove { name }) => {
                let call = session.call(Method::DELETE, &["cluster", "nodes", &name]);
                session.client.remove(call).await?;
                session.confirm(format!("Removed {name}.\n"))?;
                status(session).await.map(drop)
            }
            Some(Command::Transfer { name }) => {
                let call = session
                    .post(&["cluster", "transfer"])
                    .once_if(name.is_none());
                session
                    .client
                    .send(call.json(&wire::Transfer { to: name }))
                    .await?;
                status(session).await.map(drop)
            }
            Some(Command::RepairCursors) => {
                on_jobs(session, "repair-cursors", "Planned afresh from now").await
            }
            Some(Command::Resume) => on_jobs(session, "resume", "Resumed").await,
        }
    }
}

async fn on_jobs(session: &Session, route: &str, done: &str) -> Result<()> {
    let print = async |jobs: &wire::Count| say(format!("{done}: {}.", counted(jobs.count, "job")));
    session
        .show(session.post(&["cluster", route]), print)
        .await
        .map(drop)
}

async fn status(session: &Session) -> Result<wire::Cluster> {
    let print = async |cluster: &wire::Cluster| {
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
            table.row([
                node.name.clone(),
                if leads {
                    "leader".to_owned()
                } else {
                    wire::word(node.role)
                },
                if node.reachable { "yes" } else { "no" }.to_owned(),
                node.address.clone(),
                cell(node.version.as_ref()),
                cell(node.lag.filter(|lag| *lag > 0)),
                cell(skew.map(|millis| format!("{millis:+}ms"))),
                cell(node.disk_free_bytes.map(indicatif::HumanBytes)),
            ]);
        }
        table.print()?;
        say(format!("\n{}", verdict(cluster)))?;
        warnings(cluster).try_for_each(|warning| say(format!("Warning: {warning}.")))
    };
    session.show(session.get(&["cluster"]).fresh(), print).await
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

fn verdict(cluster: &wire::Cluster) -> String {
    let voters = || {
        cluster
            .nodes
            .iter()
            .filter(|node| node.role == NodeRole::Voter)
    };
    let (all, up) = (
        voters().count(),
        voters().filter(|node| node.reachable).count(),
    );
    let (node, needed) = (&cluster.node, all / 2 + 1);
    let count = format!("{up} of {} up", counted(all, "voter"));
    match (&cluster.waiting, cluster.tolerates) {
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
