//! `quorate cluster`.

use anyhow::Result;
use reqwest::Method;

use super::output::{Table, cell, counted, say};
use super::session::Session;
use crate::wire::{self, NodeRole};

/// A smaller difference between clocks may be only the time that asking took.
const SKEW_SHOWN_MS: i64 = 100;

/// Show the nodes, the leader, and how many more failures the cluster can bear
#[derive(clap::Args)]
#[command(after_help = "Examples:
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
}

impl Cluster {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self.command {
            None => status(session).await,
            Some(Command::Remove { name }) => {
                let call = session.call(Method::DELETE, &["cluster", "nodes", &name]);
                session.client.remove(call).await?;
                session.confirm(format!("Removed {name}.\n"))?;
                status(session).await
            }
            Some(Command::Transfer { name }) => {
                let call = session
                    .post(&["cluster", "transfer"])
                    .once_if(name.is_none());
                session
                    .client
                    .send(call.json(&wire::Transfer { to: name }))
                    .await?;
                status(session).await
            }
            Some(Command::RepairCursors) => {
                let print = async |repaired: &wire::Count| {
                    say(format!(
                        "Planned {} afresh from now.",
                        counted(repaired.count, "job")
                    ))
                };
                session
                    .show(session.post(&["cluster", "repair-cursors"]), print)
                    .await
                    .map(drop)
            }
        }
    }
}

async fn status(session: &Session) -> Result<()> {
    let print = async |cluster: &wire::Cluster| {
        let mut table = Table::new([
            "NAME",
            "ROLE",
            "REACHABLE",
            "ADDRESS",
            "VERSION",
            "BEHIND",
            "CLOCK",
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
            ]);
        }
        table.print()?;
        say(format!("\n{}", verdict(cluster)))
    };
    session
        .show(session.get(&["cluster"]).fresh(), print)
        .await
        .map(drop)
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
        (None, Some(0)) => format!("{count}: no further failure can be borne."),
        (None, Some(spare)) => format!(
            "{count}: the cluster can bear {}.",
            counted(spare, "more failure")
        ),
    }
}
