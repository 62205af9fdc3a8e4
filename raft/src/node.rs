//! One running member: what its parts share, and the thread that they run on.

use std::sync::{Arc, OnceLock};
use std::time::Instant;
use std::{net, thread};

use openraft::async_runtime::WatchReceiver;
use openraft::{LogIdOptionExt, SnapshotPolicy};
use parking_lot::Mutex;
use tokio::runtime::{self, Runtime};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::config::Config;
use crate::error::{Fatal, StartError, StorageError};
use crate::forward::IncomingRequest;
use crate::leadership::{self, Leadership};
use crate::limits::{
    ELECTION_MIN, HEARTBEAT, IDLE_TICK, LEASE, PURGE_DELAY, PURGE_PATIENCE, QUEUED_CALLS, TICK,
};
use crate::machine::AnyMachine;
use crate::membership::{changes, contact, founding};
use crate::net::peer::Peers;
use crate::net::replication::Network;
use crate::net::server;
use crate::net::tls::Tls;
use crate::secret::random;
use crate::signal::{Alarm, acquire, blocking};
use crate::storage::disk::Disk;
use crate::storage::folder::Folder;
use crate::storage::log::{Log, LogThread};
use crate::storage::state::{State, StateMachine};
use crate::storage::{Replay, recover};
use crate::types::{Body, Cluster, Id, Member, Membership, Metrics, Raft, Record, origin};

pub struct Node {
    pub config: Config,
    pub id: Id,
    /// Tells this process from another that runs on a copy of the data folder.
    pub incarnation: u64,
    pub machine: Arc<dyn AnyMachine>,
    pub tls: Tls,
    /// Runs Raft and the control lane.
    pub runtime: runtime::Handle,
    /// Encodes, encrypts and decodes for the other lanes, whose frames can be large.
    pub carrier: runtime::Handle,
    pub alarm: Alarm,
    /// Cancelled once the port and the data folder are free.
    pub stopped: CancellationToken,
    pub cluster: OnceLock<Cluster>,
    pub running: OnceLock<Running>,
    pub founding: Mutex<founding::Progress>,
    pub peers: Peers,
    pub leadership: Leadership,
    /// Held for the whole of a change of membership.
    pub changing: tokio::sync::Mutex<()>,
    /// All that this process has seen in the membership.
    pub ever_members: Mutex<std::collections::BTreeSet<Id>>,
    pub applied: watch::Sender<u64>,
    /// Weak, so that the application's receiver ends when the node does.
    pub calls: mpsc::WeakSender<IncomingRequest>,
}

/// What exists only once the node is in a cluster.
pub struct Running {
    pub raft: Raft,
    pub state: Arc<State>,
}

impl Running {
    pub fn metrics<T>(&self, pick: impl FnOnce(&Metrics) -> T) -> T {
        pick(&self.raft.metrics().borrow_watched())
    }
}

/// A member's data folder, checked and replayed.
struct Recovered {
    disk: Disk,
    state: Arc<State>,
    membership: Membership,
}

/// What the node's thread holds until it ends.
struct Owned {
    node: Arc<Node>,
    runtime: Runtime,
    carrier: Runtime,
    folder: Arc<Folder>,
    listener: net::TcpListener,
    recovered: Option<Recovered>,
    calls: mpsc::Sender<IncomingRequest>,
}

impl Node {
    /// Starts a node that runs until the guard is dropped.
    pub async fn start(
        config: Config,
        machine: Arc<dyn AnyMachine>,
    ) -> Result<(Arc<Self>, DropGuard, mpsc::Receiver<IncomingRequest>), StartError> {
        config.check()?;
        let alarm = Alarm::default();
        let guard = alarm.stop.clone().drop_guard();
        let (calls, inbox) = mpsc::channel(QUEUED_CALLS);
        let (report, started) = oneshot::channel();
        let body = move || match Owned::open(config, machine, alarm, calls) {
            Ok(owned) => {
                let _stopped = owned.node.stopped.clone().drop_guard();
                report.send(Ok(owned.node.clone())).ok();
                owned.run();
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = thread::Builder::new().name("raft".into());
        thread.spawn(body).map_err(StartError::Thread)?;
        let panicked = |_| StartError::Thread(std::io::Error::other("it panicked"));
        Ok((started.await.map_err(panicked)??, guard, inbox))
    }

    /// This node as the membership should describe it.
    pub fn member(&self) -> Member {
        Member {
            name: self.config.name.clone(),
            address: self.config.address.clone(),
            format: self.machine.format(),
        }
    }

    /// `None` until the node is in a cluster.
    pub fn metrics<T>(&self, pick: impl FnOnce(&Metrics) -> T) -> Option<T> {
        Some(self.running.get()?.metrics(pick))
    }

    pub fn member_named(&self, name: &str) -> Option<Id> {
        self.metrics(|metrics| {
            let mut members = metrics.membership_config.nodes();
            members.find_map(|(id, member)| (member.name == name).then_some(*id))
        })?
    }

    pub fn common_format(&self) -> u16 {
        let own = self.machine.format();
        let common = self.metrics(|metrics| {
            let members = metrics.membership_config.nodes();
            members.fold(own, |least, (_, member)| least.min(member.format))
        });
        common.unwrap_or(own)
    }

    fn recover(&self, cluster: Cluster, disk: Disk) -> Result<Recovered, StorageError> {
        let state = Arc::new(State::new(
            self.machine.clone(),
            cluster.clone(),
            &self.config.data_dir,
            self.alarm.clone(),
            self.applied.clone(),
        ));
        let membership = recover(&state, &disk, Replay::Committed)?;
        self.cluster.get_or_init(|| cluster);
        Ok(Recovered {
            disk,
            state,
            membership,
        })
    }

    /// Makes a blank folder a member's. Every founder writes the same first entry by itself, so
    /// none depends on a particular other to begin.
    fn enrol(&self, folder: &Folder, cluster: Cluster) -> Result<Recovered, StorageError> {
        let mut disk = Disk::create(&folder.path)?;
        if cluster.founders.contains_key(&self.id) {
            let first = Record {
                id: origin(0),
                body: Body::Roster((&Membership::from(cluster.founders.clone())).into()),
            };
            let written = disk.append(&first).and_then(|()| disk.flush());
            written.map_err(StorageError::at(disk.path()))?;
        }
        folder.enrol(&cluster)?;
        self.recover(cluster, disk)
    }
}

impl Owned {
    fn open(
        config: Config,
        machine: Arc<dyn AnyMachine>,
        alarm: Alarm,
        calls: mpsc::Sender<IncomingRequest>,
    ) -> Result<Self, StartError> {
        let listener = acquire(|| net::TcpListener::bind(&config.bind));
        let listener = listener.map_err(|cause| StartError::Bind {
            address: config.bind.clone(),
            cause,
        });
        // A port in use leaves no new folder behind. If the folder exists, its lock says more.
        let listener = match listener {
            Err(error) if !config.data_dir.exists() => return Err(error),
            listener => listener,
        };
        let folder = Arc::new(Folder::open(&config.data_dir, &config.name)?);
        let listener = listener?;
        let build = || {
            let mut builder = runtime::Builder::new_current_thread();
            builder.thread_name("raft-work").enable_io().enable_time();
            builder.build().map_err(StartError::Thread)
        };
        let (runtime, carrier) = (build()?, build()?);
        let node = Arc::new(Node {
            id: folder.identity.id,
            incarnation: random(),
            machine,
            tls: Tls::new(&config.secret),
            runtime: runtime.handle().clone(),
            carrier: carrier.handle().clone(),
            alarm,
            stopped: CancellationToken::new(),
            cluster: OnceLock::new(),
            running: OnceLock::new(),
            founding: Mutex::default(),
            ever_members: Mutex::default(),
            peers: Peers::default(),
            leadership: Leadership::default(),
            changing: Default::default(),
            applied: Default::default(),
            calls: calls.downgrade(),
            config,
        });
        let recovered = match folder.identity.cluster.clone() {
            Some(cluster) => Some(node.recover(cluster, Disk::open(&folder.path)?)?),
            None => None,
        };
        Ok(Self {
            node,
            runtime,
            carrier,
            folder,
            listener,
            recovered,
            calls,
        })
    }

    fn run(self) {
        let node = &self.node;
        let stop = node.alarm.stop.clone();
        let carrier = thread::Builder::new().name("raft-carrier".into());
        let carrier = carrier.spawn(move || self.carrier.block_on(stop.cancelled()));
        let carrier = carrier.map_err(|error| node.alarm.raise(internal(error)));
        let mut log_thread = None;
        self.runtime.block_on(async {
            let member = Box::pin(take_part(
                node,
                &self.folder,
                self.recovered,
                &mut log_thread,
            ));
            let work = async { tokio::try_join!(server::listen(node, self.listener), member) };
            if let Some(Err(fatal)) = node.alarm.stop.run_until_cancelled(work).await {
                node.alarm.raise(fatal);
            }
            node.leadership.clear();
        });
        // Raft is safe against a crash at any point, so dropping its tasks is a clean stop.
        node.alarm.stop.cancel();
        drop(self.runtime);
        carrier.map(thread::JoinHandle::join).ok();
        drop((log_thread, self.folder, self.calls));
    }
}

/// Becomes a member if need be, and then is one. Ends only with a fault.
async fn take_part(
    node: &Arc<Node>,
    folder: &Arc<Folder>,
    recovered: Option<Recovered>,
    log_thread: &mut Option<LogThread>,
) -> Result<(), Fatal> {
    let recovered = match recovered {
        Some(recovered) => {
            contact::check_not_a_copy(node, &recovered.membership).await?;
            recovered
        }
        None => {
            let cluster = founding::found_or_join(node).await?;
            let (node, folder) = (node.clone(), folder.clone());
            blocking(move || node.enrol(&folder, cluster)).await?
        }
    };
    node.peers.record(node.id, &recovered.membership);
    let (log, thread) = Log::start(recovered.disk, node.alarm.clone()).map_err(internal)?;
    *log_thread = Some(thread);
    let state = recovered.state;
    let machine = StateMachine(state.clone());
    let raft = Raft::new(node.id, raft_config(), Network(node.clone()), log, machine);
    let raft = raft.await.map_err(internal)?;
    let running = node.running.get_or_init(|| Running { raft, state });
    tokio::select! {
        fatal = leadership::follow(node, running) => Err(fatal),
        () = contact::keep(node, running) => Ok(()),
        () = contact::seek(node) => Ok(()),
        () = changes::tend(node, running) => Ok(()),
        () = compact(node, running) => Ok(()),
    }
}

pub fn internal(error: impl ToString) -> Fatal {
    Fatal::Internal(error.to_string())
}

fn raft_config() -> Arc<openraft::Config> {
    let config = openraft::Config {
        heartbeat_interval: HEARTBEAT.as_millis() as u64,
        election_timeout_min: ELECTION_MIN.as_millis() as u64,
        election_timeout_max: LEASE.as_millis() as u64,
        enable_pre_vote: Some(true),
        // A restarted leader campaigns like any node, or it would depose its successor.
        enable_leader_restore: Some(false),
        // Otherwise a follower started on an old copy of its folder makes the leader panic.
        allow_log_reversion: Some(true),
        // A backlog of entries to apply must not hold up heartbeats.
        enable_unbounded_state_machine_buffer: Some(true),
        broadcast_submitted_on_append: Some(true),
        backoff: Some("20ms 40ms ...100ms".into()),
        max_payload_entries: 1024,
        // `compact` decides on snapshots and purging, and each part of a snapshot has a deadline.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        install_snapshot_timeout: 24 * 60 * 60 * 1000,
        ..Default::default()
    };
    Arc::new(config.validate().expect("the timings are consistent"))
}

/// Takes a snapshot when the log has grown enough, and later drops the entries in it.
async fn compact(node: &Node, running: &Running) {
    let (state, trigger) = (&running.state, running.raft.trigger());
    let mut purge: Option<(u64, Instant)> = None;
    let mut applied = node.applied.subscribe();
    loop {
        if purge.is_none() {
            timeout(IDLE_TICK, applied.changed()).await.ok();
        }
        sleep(TICK).await;
        if state.log_bytes() > node.most_log_bytes() {
            trigger.snapshot().await.ok();
        }
        let Some((through, since)) = purge else {
            let unpurged =
                running.metrics(|now| now.snapshot.filter(|_| now.purged < now.snapshot));
            purge = unpurged.map(|last| (last.index, Instant::now()));
            continue;
        };
        let needed = running.metrics(|metrics| {
            let mut followers = metrics.replication.iter().flatten();
            followers.any(|(id, matched)| matched.next_index() <= through && node.reaches(*id))
        });
        if since.elapsed() > if needed { PURGE_PATIENCE } else { PURGE_DELAY } {
            trigger.purge_log(through).await.ok();
            purge = None;
        }
    }
}
