//! One term's proxies: starts one for each executor that it learns of, and routes messages to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use quorate_engine::{ExecutorNotice, ExecutorResult, State, Worker};
use quorate_model::{Fence, Name, Ticket, limits};
use quorate_protocol::WorkerRejection;
use tokio::sync::{mpsc, oneshot};

use super::client::Client;
use super::fixed::FixedExecutors;
use super::proxy::{Proxy, ProxyMessage};
use crate::server::leader::LeaderTerm;

const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Proxies {
    term: Arc<LeaderTerm>,
    client: Client,
    max_executors: usize,
    /// Held from counting the executors until a new one has its mailbox.
    admission: Mutex<()>,
    /// By worker name. A proxy that has nothing left to do closes its own.
    mailboxes: Mutex<HashMap<Name, mpsc::UnboundedSender<ProxyMessage>>>,
}

/// An executor's group and address.
type Executor = (Name, Name);

impl Proxies {
    pub(super) fn new(term: Arc<LeaderTerm>, client: Client, max_executors: usize) -> Proxies {
        Proxies {
            term,
            client,
            max_executors,
            admission: Mutex::default(),
            mailboxes: Mutex::default(),
        }
    }

    /// Takes over the executors that the state knows, then keeps the fixed ones up to date until
    /// dropped.
    pub(super) async fn run(&self) {
        let known = |state: &State| Vec::from_iter(state.workers().filter_map(executor));
        for (group, address) in self.term.cluster.peek(known) {
            self.mailbox(&group, &address);
        }
        let mut fixed = FixedExecutors::default();
        loop {
            let state = self.term.cluster.local();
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
                    mailbox.send(ProxyMessage::Listed).ok();
                }
            }
            tokio::time::sleep(REFRESH_INTERVAL).await;
        }
    }

    /// `None` if a proxy ended before the notice was committed.
    pub(super) async fn on_notice(&self, notice: ExecutorNotice) -> Option<Result<(), String>> {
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
                let (ack, answer) = oneshot::channel();
                mailbox.send(ProxyMessage::Registry { present, ack }).ok()?;
                let answer = answer.await.ok()?;
                Some(answer.map_err(|rejection| rejection.to_string()))
            }
            ExecutorNotice::Ended(results) => {
                // An attempt's first result counts. A map keeps the last of equal keys, hence
                // `rev`.
                let results = BTreeMap::from_iter(results.into_iter().rev());
                let owned = self.term.cluster.peek(|state| owners(state, results));
                let mut answers = Vec::new();
                for ((group, address), ticket, fence, result) in owned {
                    let (ack, answer) = oneshot::channel();
                    let message = ProxyMessage::Ended {
                        ticket,
                        fence,
                        result,
                        ack,
                    };
                    self.mailbox(&group, &address)?.send(message).ok()?;
                    answers.push(answer);
                }
                futures_util::future::try_join_all(answers).await.ok()?;
                // That an id is unknown means something only if this node still leads.
                self.term.term.confirm().await.ok().map(Ok)
            }
        }
    }

    /// The mailbox for a registration. The limit does not apply to an executor that is leaving.
    fn admit(
        &self,
        group: &Name,
        address: &Name,
        present: bool,
    ) -> Result<mpsc::UnboundedSender<ProxyMessage>, String> {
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
        let state = self.term.cluster.local();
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
    fn mailbox(&self, group: &Name, address: &Name) -> Option<mpsc::UnboundedSender<ProxyMessage>> {
        let name = worker_name(group, address);
        let mut mailboxes = self.mailboxes.lock();
        match mailboxes.get(&name) {
            Some(mailbox) if !mailbox.is_closed() => return Some(mailbox.clone()),
            None if mailboxes.len() >= limits::WORKERS => return None,
            _ => {}
        }
        let (mailbox, messages) = mpsc::unbounded_channel();
        let (term, client) = (self.term.clone(), self.client.for_executor_of(group));
        let proxy = Proxy::new(term, client, name.clone(), group.clone(), address.clone());
        tokio::spawn(proxy.run(messages).boxed());
        mailboxes.insert(name, mailbox.clone());
        Some(mailbox)
    }
}

fn executor(worker: &Worker) -> Option<Executor> {
    let profile = &worker.profile;
    Some((profile.group.clone()?, profile.executor.clone()?))
}

/// Finds the executor that each result is for, and drops the rest: the XXL-JOB token must not end
/// another kind of worker's attempt.
fn owners(
    state: &State,
    mut results: BTreeMap<Fence, ExecutorResult>,
) -> Vec<(Executor, Ticket, Fence, ExecutorResult)> {
    let mut owned = Vec::new();
    for (worker, owner) in state
        .workers()
        .filter_map(|each| Some((each, executor(each)?)))
    {
        owned.extend(worker.claims.iter().filter_map(|(ticket, claim)| {
            let result = results.remove(&claim.fence)?;
            Some((owner.clone(), *ticket, claim.fence, result))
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
