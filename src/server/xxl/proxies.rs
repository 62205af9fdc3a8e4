//! One reign's proxies: starts one for each executor that it learns of, and brings each its mail.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_engine::{ExecutorNotice, ExecutorResult, State, Worker};
use quorate_model::{Fence, Name, Ticket, limits};
use quorate_protocol::WorkerRejection;
use tokio::sync::{mpsc, oneshot};

use super::client::Client;
use super::fixed::Fixed;
use super::proxy::{Mail, Proxy};
use crate::server::leader::LeaderTerm;

const ROUND: Duration = Duration::from_millis(500);

pub struct Proxies {
    reign: Arc<LeaderTerm>,
    client: Client,
    max_executors: usize,
    /// Held from counting the executors until a new one has its mailbox.
    admission: Mutex<()>,
    /// By worker name. A proxy that has nothing left to do closes its own.
    mailboxes: Mutex<HashMap<Name, mpsc::UnboundedSender<Mail>>>,
}

/// An executor's group and address.
type Executor = (Name, Name);

impl Proxies {
    pub fn new(reign: Arc<LeaderTerm>, client: Client, max_executors: usize) -> Proxies {
        Proxies {
            reign,
            client,
            max_executors,
            admission: Mutex::default(),
            mailboxes: Mutex::default(),
        }
    }

    /// Takes over the executors that the state knows, then looks after the fixed ones for good.
    pub async fn keep(&self) {
        let known = |state: &State| Vec::from_iter(state.workers().filter_map(executor));
        for (group, address) in self.reign.cluster.peek(known) {
            self.mailbox(&group, &address);
        }
        let mut fixed = Fixed::default();
        loop {
            let state = self.reign.cluster.local();
            let refreshing = tokio::task::spawn_blocking(move || {
                fixed.refresh(&state);
                fixed
            });
            let Ok(refreshed) = refreshing.await else {
                return;
            };
            fixed = refreshed;
            self.mailboxes.lock().retain(|_, each| !each.is_closed());
            for (group, address) in fixed.executors() {
                if let Some(mailbox) = self.mailbox(group, address) {
                    mailbox.send(Mail::Listed).ok();
                }
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    /// `None` if a proxy ended before the notice was committed.
    pub async fn take(&self, notice: ExecutorNotice) -> Option<Result<(), String>> {
        match notice {
            ExecutorNotice::Registry {
                group,
                address,
                present,
            } => {
                let mailbox = match self.admit(&group, &address, present) {
                    Ok(mailbox) => mailbox,
                    Err(refusal) => return Some(Err(refusal)),
                };
                let (receipt, answer) = oneshot::channel();
                mailbox.send(Mail::Registry { present, receipt }).ok()?;
                let answer = answer.await.ok()?;
                Some(answer.map_err(|rejection| rejection.to_string()))
            }
            ExecutorNotice::Ended(endings) => {
                // The first word on an attempt counts, so it goes in last.
                let endings = BTreeMap::from_iter(endings.into_iter().rev());
                let owned = self.reign.cluster.peek(|state| owners(state, endings));
                let mut answers = Vec::new();
                for ((group, address), ticket, fence, ending) in owned {
                    let (receipt, answer) = oneshot::channel();
                    let mail = Mail::Ended {
                        ticket,
                        fence,
                        ending,
                        receipt,
                    };
                    self.mailbox(&group, &address)?.send(mail).ok()?;
                    answers.push(answer);
                }
                futures_util::future::try_join_all(answers).await.ok()?;
                // That an id is unknown means something only if this node still leads.
                self.reign.term.confirm().await.ok().map(Ok)
            }
        }
    }

    /// The mailbox for a registration. One that is leaving takes no room.
    fn admit(
        &self,
        group: &Name,
        address: &Name,
        present: bool,
    ) -> Result<mpsc::UnboundedSender<Mail>, String> {
        let _admission = self.admission.lock();
        if present && !self.has_room_for(&worker_name(group, address)) {
            return Err(format!(
                "the cluster has reached its limit of {} executors; raise xxl.max_executors in the node files, or remove those that are gone with `quorate workers forget`",
                self.max_executors
            ));
        }
        (self.mailbox(group, address)).ok_or_else(|| WorkerRejection::Full.to_string())
    }

    /// Executors that are gone count until they are forgotten, since their records take room too.
    fn has_room_for(&self, name: &Name) -> bool {
        let state = self.reign.cluster.local();
        let mailboxes = self.mailboxes.lock();
        let is_open = |name: &Name| mailboxes.get(name).is_some_and(|each| !each.is_closed());
        if is_open(name) || state.worker_named(name).is_some() {
            return true;
        }
        let recorded = state
            .workers()
            .filter(|each| each.profile.executor.is_some());
        let joining =
            (mailboxes.keys()).filter(|name| is_open(name) && state.worker_named(name).is_none());
        recorded.count() + joining.count() < self.max_executors
    }

    /// `None` if there is no room for another.
    fn mailbox(&self, group: &Name, address: &Name) -> Option<mpsc::UnboundedSender<Mail>> {
        let name = worker_name(group, address);
        let mut mailboxes = self.mailboxes.lock();
        match mailboxes.get(&name) {
            Some(mailbox) if !mailbox.is_closed() => return Some(mailbox.clone()),
            None if mailboxes.len() >= limits::WORKERS => return None,
            _ => {}
        }
        let (mailbox, mail) = mpsc::unbounded_channel();
        let (reign, client) = (self.reign.clone(), self.client.clone());
        let proxy = Proxy::new(reign, client, name.clone(), group.clone(), address.clone());
        tokio::spawn(proxy.run(mail));
        mailboxes.insert(name, mailbox.clone());
        Some(mailbox)
    }
}

fn executor(worker: &Worker) -> Option<Executor> {
    let profile = &worker.profile;
    Some((profile.group.clone()?, profile.executor.clone()?))
}

/// The endings that are of executors' attempts. The XXL token can end no other worker's.
fn owners(
    state: &State,
    mut endings: BTreeMap<Fence, ExecutorResult>,
) -> Vec<(Executor, Ticket, Fence, ExecutorResult)> {
    let mut owned = Vec::new();
    for (worker, owner) in state
        .workers()
        .filter_map(|each| Some((each, executor(each)?)))
    {
        owned.extend(worker.claims.iter().filter_map(|(ticket, claim)| {
            let ending = endings.remove(&claim.fence)?;
            Some((owner.clone(), *ticket, claim.fence, ending))
        }));
    }
    owned
}

/// Such as `billing@10.0.0.7:9999`. Addresses that `Xxl::admits` takes as the same get one name.
fn worker_name(group: &str, address: &str) -> Name {
    let address = address.to_ascii_lowercase();
    let place = address.trim_start_matches("http://").trim_end_matches('/');
    format!("{group}@{}", place.replace('/', "~")).into()
}
