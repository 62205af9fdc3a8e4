//! The members, and how each is doing, as seen from this node.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_model::Time;

use super::{Cluster, NodeStatus, PeerRequest, wall_clock};

/// A node that takes longer than this to answer is shown as unreachable.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Overview {
    /// `None` until this node has founded or joined a cluster.
    pub id: Option<String>,
    pub leader: Option<String>,
    /// What keeps this node from founding or joining.
    pub waiting: Option<String>,
    /// In the order of their names.
    pub nodes: Vec<NodeOverview>,
}

#[derive(Clone, Debug)]
pub struct NodeOverview {
    pub name: String,
    pub address: String,
    pub voter: bool,
    pub reachable: bool,
    /// How many log entries it has applied fewer than the node that is furthest on.
    pub lag: Option<u64>,
    /// How many milliseconds its clock is ahead of this node's.
    pub clock_offset: Option<i64>,
    pub vitals: Option<NodeStatus>,
}

impl Overview {
    /// How many more voters can fail before the quorum is lost. `None` if it is lost.
    pub fn tolerates(&self) -> Option<usize> {
        let voters = self.nodes.iter().filter(|node| node.voter);
        voters
            .clone()
            .filter(|node| node.reachable)
            .count()
            .checked_sub(voters.count() / 2 + 1)
    }

    /// How many milliseconds this node's clock is ahead of a majority of the voters that answer: of
    /// the majority nearest to it, the furthest. So one wrong clock shows only on its own node.
    pub fn clock_ahead(&self) -> i64 {
        let voters = self.nodes.iter().filter(|node| node.voter);
        let mut offsets = Vec::from_iter(voters.filter_map(|node| node.clock_offset));
        offsets.sort_by_key(|offset| offset.unsigned_abs());
        let furthest = offsets.get(offsets.len() / 2);
        furthest.map_or(0, |offset| offset.saturating_neg())
    }
}

impl Cluster {
    /// It answers without a quorum too.
    pub async fn overview(&self) -> Overview {
        let status = self.replica.status();
        let answers = join_all(status.members.iter().map(|member| async {
            if member.reachable {
                self.vitals(&member.name, PATIENCE).await
            } else {
                None
            }
        }))
        .await;
        let furthest = answers
            .iter()
            .flatten()
            .map(|(vitals, _)| vitals.applied)
            .max()
            .unwrap_or(0);
        let nodes = status
            .members
            .into_iter()
            .zip(answers)
            .map(|(member, answer)| NodeOverview {
                name: member.name,
                address: member.address,
                voter: member.voter,
                reachable: answer.is_some(),
                lag: answer.as_ref().map(|(vitals, _)| furthest - vitals.applied),
                clock_offset: answer.as_ref().map(|(_, offset)| *offset),
                vitals: answer.map(|(vitals, _)| vitals),
            });
        Overview {
            id: status.cluster,
            leader: status.leader,
            waiting: status.waiting,
            nodes: nodes.collect(),
        }
    }

    /// A node's vitals, and how many milliseconds its clock is ahead, taking the question and the
    /// answer to have travelled equally long.
    pub async fn vitals(&self, node: &str, within: Duration) -> Option<(NodeStatus, i64)> {
        let Time(asked) = wall_clock();
        let vitals: NodeStatus = self.ask(node, &PeerRequest::NodeStatus, within).await?;
        let offset = vitals
            .clock
            .0
            .saturating_sub(asked.midpoint(wall_clock().0));
        Some((vitals, offset))
    }

    pub fn own_vitals(&self, zone_data: &str) -> NodeStatus {
        let status = self.replica.status();
        NodeStatus {
            clock: wall_clock(),
            applied: status.applied,
            log_start: status.purged.map_or(0, |index| index + 1),
            room: self.replica.disk_space().ok(),
            zone_data: zone_data.into(),
            version: env!("CARGO_PKG_VERSION").into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ahead(offsets: &[Option<i64>]) -> i64 {
        let node = |offset: &Option<i64>| NodeOverview {
            name: String::new(),
            address: String::new(),
            voter: true,
            reachable: offset.is_some(),
            lag: None,
            clock_offset: *offset,
            vitals: None,
        };
        let overview = Overview {
            id: None,
            leader: None,
            waiting: None,
            nodes: offsets.iter().map(node).collect(),
        };
        overview.clock_ahead()
    }

    #[test]
    fn a_wrong_clock_shows_on_its_own_node_unless_none_can_tell_whose_it_is() {
        assert_eq!(ahead(&[Some(0), Some(-3), Some(5000)]), 3);
        assert_eq!(ahead(&[Some(0), Some(-5003), Some(-5000)]), 5000);
        assert_eq!(ahead(&[Some(0), None, Some(5000)]), -5000);
        assert_eq!(ahead(&[Some(0), None, None]), 0);
        assert_eq!(ahead(&[]), 0);
    }
}
