//! Checks that a node which connects is in this cluster, is still a member, and is not a copy.

use std::sync::Arc;
use std::time::Instant;

use openraft::LogIdOptionExt;

use super::founding::{Claim, Founding};
use crate::consensus::Consensus;
use crate::local::LocalNode;
use crate::net::peer::Peers;
use crate::net::transport::Transport;
use crate::net::wire::{Introduction, Refusal, Response};
use crate::shutdown::Shutdown;
use crate::types::ClusterId;

pub(crate) struct CallerChecks {
    pub local: Arc<LocalNode>,
    pub consensus: Arc<Consensus>,
    pub transport: Arc<Transport>,
    pub peers: Arc<Peers>,
    pub founding: Arc<Founding>,
    pub shutdown: Shutdown,
}

impl CallerChecks {
    /// Checks that the caller is a fellow member, and then records its current address.
    pub(crate) async fn verify_member(&self, from: &Introduction) -> Result<(), Refusal> {
        let its = self.local.cluster.get().ok_or(Refusal::Blank)?.id;
        let yours = from.cluster().ok_or(Refusal::Blank)?.id;
        if its != yours {
            return Err(Refusal::OtherCluster { its, yours });
        }
        if from.id == self.local.id {
            // A node dials itself if its own address is among its listed peers.
            if from.incarnation == self.local.incarnation {
                return Ok(());
            }
            return Err(Refusal::Copy(self.local.config.address.clone()));
        }
        self.check_not_removed(from)?;
        let peer = self.peers.get(from.id);
        if let Some(peer) = peer.filter(|peer| peer.incarnation() != Some(from.incarnation)) {
            // A new process means a restart or a move, unless the old process still answers.
            let address = peer.member().address;
            let is_copy =
                self.transport
                    .finds_other_incarnation(&address, from.id, from.incarnation);
            if is_copy.await {
                return Err(Refusal::Copy(address));
            }
        }
        self.peers.update_from_introduction(from);
        Ok(())
    }

    /// A connection stays open when its member is removed, so each ping is checked again.
    pub(crate) fn answer_ping(&self, from: &Introduction) -> Response {
        if let Err(refusal) = self.check_not_removed(from) {
            return Response::Refused(refusal);
        }
        let known = self.peers.get(from.id).and_then(|peer| peer.incarnation());
        if known == Some(from.incarnation) {
            self.peers.update_from_introduction(from);
        }
        Response::Done
    }

    fn check_not_removed(&self, from: &Introduction) -> Result<(), Refusal> {
        let member_since = from.cluster().map(|cluster| cluster.member_since);
        let refusal = self.consensus.metrics(|metrics| {
            let committed = &metrics.committed_membership_config;
            let newest = &metrics.membership_config;
            // A membership from before the caller joined says nothing about it.
            let removed = committed.log_id().index() > member_since
                && committed.get_node(&from.id).is_none()
                && newest.get_node(&from.id).is_none();
            let namesake = newest.nodes().find(|(_, it)| it.name == from.member.name);
            removed.then(|| match namesake {
                Some((_, replacement)) => Refusal::Replaced(replacement.address.clone()),
                None => Refusal::Removed,
            })
        });
        refusal.flatten().map_or(Ok(()), Err)
    }

    /// Acts on a [`Claim`] by the member of `cluster` that is at `address`.
    pub(crate) fn handle_claim(&self, cluster: ClusterId, address: &str) {
        let claim = Claim {
            cluster,
            address: address.to_owned(),
            received: Instant::now(),
        };
        let Some(own) = self.local.cluster.get() else {
            return self.founding.record_claim(claim);
        };
        // A wiped node may have founded a cluster alone while its old cluster was unreachable. It
        // stops now, so that the two clusters do not both go on.
        let members = self
            .consensus
            .metrics(|metrics| metrics.membership_config.nodes().count());
        if own.id != cluster && own.founders.keys().eq([&self.local.id]) && members == Some(1) {
            self.shutdown
                .fail(claim.into_fatal(&self.local.config.data_dir));
        }
    }
}
