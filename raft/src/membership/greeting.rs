//! Whom a node lets in, and what it tells those that it does not.

use std::sync::Arc;
use std::time::Instant;

use openraft::LogIdOptionExt;
use tokio::time::timeout;

use crate::error::Fatal;
use crate::limits::ANSWER_TIMEOUT;
use crate::net::wire::{Greeting, Hello, Introduction, Purpose, Refusal, Request, Response};
use crate::node::Node;
use crate::types::{Cluster, ClusterId, Id};

impl Node {
    pub async fn greet(self: &Arc<Self>, hello: &Hello) -> Result<Greeting, Refusal> {
        let from = &hello.from;
        match &hello.purpose {
            Purpose::Look => {}
            Purpose::Join => return self.sponsor(from).await.map(Greeting::Admitted),
            Purpose::Announce => self.recognise(from).await?,
            Purpose::Call {
                cluster, id, name, ..
            } => {
                if *id != self.id && *name == self.config.name {
                    self.note_claim(*cluster, &from.member.address);
                }
                self.recognise(from).await?;
                if *id != self.id {
                    return Err(Refusal::OtherMember(self.config.name.clone()));
                }
                self.running.get().ok_or(Refusal::Starting)?;
            }
        }
        Ok(Greeting::Welcome(self.introduction()))
    }

    /// A connection outlives a removal, so each ping is checked again.
    pub fn pinged(&self, from: &Introduction) -> Response {
        if let Err(refusal) = self.check_not_removed(from) {
            return Response::Refused(refusal);
        }
        let known = self.peers.get(from.id).and_then(|peer| peer.incarnation());
        if known == Some(from.incarnation) {
            self.peers.learn(from);
        }
        Response::Done
    }

    pub fn claimed(&self, cluster: ClusterId, address: String) -> Fatal {
        Fatal::Claimed {
            cluster: cluster.to_string(),
            address,
            data_dir: self.config.data_dir.clone(),
        }
    }

    /// Who at `address` has the id `id`, if anyone answers soon.
    pub async fn find(&self, id: Id, address: &str) -> Option<Introduction> {
        let found = timeout(ANSWER_TIMEOUT, self.look(address)).await;
        found.ok()?.ok().filter(|found| found.id == id)
    }

    /// Accepts a fellow member, and learns where it is.
    async fn recognise(&self, from: &Introduction) -> Result<(), Refusal> {
        let its = self.cluster.get().ok_or(Refusal::Blank)?.id;
        let yours = from.cluster().ok_or(Refusal::Blank)?.id;
        if its != yours {
            return Err(Refusal::OtherCluster { its, yours });
        }
        if from.id == self.id {
            let same = from.incarnation == self.incarnation;
            return same
                .then_some(())
                .ok_or(Refusal::Copy(self.member().address));
        }
        self.check_not_removed(from)?;
        let peer = self.peers.get(from.id);
        if let Some(peer) = peer.filter(|peer| peer.incarnation() != Some(from.incarnation)) {
            // A new process is a restart or a move, unless the old one still answers.
            let address = peer.member().address;
            let found = self.find(from.id, &address).await;
            if found.is_some_and(|found| found.incarnation != from.incarnation) {
                return Err(Refusal::Copy(address));
            }
        }
        self.peers.learn(from);
        Ok(())
    }

    fn check_not_removed(&self, from: &Introduction) -> Result<(), Refusal> {
        let since = from.cluster().map(|cluster| cluster.since);
        let refusal = self.metrics(|metrics| {
            let (committed, newest) = (
                &metrics.committed_membership_config,
                &metrics.membership_config,
            );
            // A membership from before the caller joined says nothing about it.
            let removed = committed.log_id().index() > since
                && committed.get_node(&from.id).is_none()
                && newest.get_node(&from.id).is_none();
            let heir = newest.nodes().find(|(_, it)| it.name == from.member.name);
            removed.then(|| match heir {
                Some((_, heir)) => Refusal::Replaced(heir.address.clone()),
                None => Refusal::Removed,
            })
        });
        refusal.flatten().map_or(Ok(()), Err)
    }

    /// Some cluster has a member of this node's name at this address, but with another id.
    fn note_claim(&self, claimant: ClusterId, address: &str) {
        let Some(own) = self.cluster.get() else {
            self.founding.lock().claim = Some((claimant, address.to_owned(), Instant::now()));
            return;
        };
        // It founded alone while the rest of its old cluster could not be heard.
        let alone = self.metrics(|metrics| metrics.membership_config.nodes().count() == 1);
        if own.id != claimant && own.founders.keys().eq([&self.id]) && alone == Some(true) {
            self.alarm.raise(self.claimed(claimant, address.to_owned()));
        }
    }

    /// Asks the leader to admit a blank node.
    async fn sponsor(self: &Arc<Self>, from: &Introduction) -> Result<Cluster, Refusal> {
        let cluster = self.cluster.get().ok_or(Refusal::Blank)?;
        let admit = Request::Admit(from.id, from.member.clone());
        match self.call_leader(admit, 2 * ANSWER_TIMEOUT).await {
            Response::Index(since) => Ok(Cluster {
                since,
                ..cluster.clone()
            }),
            Response::Refused(refusal) => Err(refusal),
            _ => Err(Refusal::NoLeader),
        }
    }
}
