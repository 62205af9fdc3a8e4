//! The members, and how each is doing, as seen from this node.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_model::Time;

use super::clock::wall_clock;
use super::handle::Cluster;
use super::peer::GetStatus;
use super::status::NodeStatus;

/// A node that takes longer than this to answer is shown as unreachable.
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub(crate) struct Overview {
    /// `None` until this node has founded or joined a cluster.
    pub id: Option<String>,
    pub leader: Option<String>,
    /// What keeps this node from founding or joining, or whose upgrade it waits for.
    pub waiting: Option<String>,
    /// In the order of their names.
    pub nodes: Vec<NodeOverview>,
}

#[derive(Clone, Debug)]
pub(crate) struct NodeOverview {
    pub name: String,
    pub address: String,
    pub voter: bool,
    pub reachable: bool,
    /// How many log entries it is behind the node that has applied the most.
    pub lag: Option<u64>,
    /// How many milliseconds its clock is ahead of this node's.
    pub clock_offset: Option<i64>,
    pub status: Option<NodeStatus>,
}

impl Overview {
    /// How many more voters can fail before the quorum is lost. `None` if it is lost.
    pub(crate) fn tolerates(&self) -> Option<usize> {
        let voters = self.nodes.iter().filter(|node| node.voter);
        voters
            .clone()
            .filter(|node| node.reachable)
            .count()
            .checked_sub(voters.count() / 2 + 1)
    }

    /// How many milliseconds this node's clock is ahead of the voters that answer. It takes the
    /// majority whose clocks are nearest to this one, and gives the largest offset among them, so
    /// one wrong clock shows only on its own node.
    pub(crate) fn clock_ahead(&self) -> i64 {
        let voters = self.nodes.iter().filter(|node| node.voter);
        let mut offsets = Vec::from_iter(voters.filter_map(|node| node.clock_offset));
        offsets.sort_by_key(|offset| offset.unsigned_abs());
        let furthest = offsets.get(offsets.len() / 2);
        furthest.map_or(0, |offset| offset.saturating_neg())
    }
}

impl Cluster {
    /// Asks every member for its status, which needs no quorum.
    pub(crate) async fn overview(&self) -> Overview {
        let raft = self.replica().status();
        let answers = join_all(raft.members.iter().map(|member| async {
            if member.reachable {
                self.vitals(&member.name, STATUS_TIMEOUT).await
            } else {
                None
            }
        }))
        .await;
        let furthest = answers
            .iter()
            .flatten()
            .map(|(status, _)| status.applied)
            .max()
            .unwrap_or(0);
        let nodes = raft
            .members
            .into_iter()
            .zip(answers)
            .map(|(member, answer)| NodeOverview {
                name: member.name,
                address: member.address,
                voter: member.voter,
                reachable: answer.is_some(),
                lag: answer.as_ref().map(|(status, _)| furthest - status.applied),
                clock_offset: answer.as_ref().map(|(_, offset)| *offset),
                status: answer.map(|(status, _)| status),
            });
        Overview {
            id: raft.cluster,
            leader: raft.leader,
            waiting: raft.waiting,
            nodes: nodes.collect(),
        }
    }

    /// A node's status, and how many milliseconds its clock is ahead, taking the question and the
    /// answer to have travelled equally long.
    pub(crate) async fn vitals(&self, node: &str, within: Duration) -> Option<(NodeStatus, i64)> {
        let Time(asked) = wall_clock();
        let status = self.ask(node, GetStatus, within).await?;
        let offset = status
            .clock
            .0
            .saturating_sub(asked.midpoint(wall_clock().0));
        Some((status, offset))
    }

    pub(crate) fn local_status(&self, zone_data: &str) -> NodeStatus {
        let status = self.replica().status();
        NodeStatus {
            clock: wall_clock(),
            applied: status.applied,
            log_start: status.purged.map_or(0, |index| index + 1),
            disk_space: self.replica().disk_space().ok(),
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
            status: None,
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
