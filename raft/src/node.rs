//! One running node: wires its parts together, and runs them on threads of their own.
//!
//! | Thread | Runs |
//! |---|---|
//! | `raft` | openraft, the background tasks, the listener and the control connections |
//! | `raft-io` | the connections that carry entries, snapshots and the application's requests |
//! | `raft-log` | the log's writes and syncs |
//! | `raft-work` | a pool for what blocks: applying entries, and reading and writing snapshots |

use std::net::TcpListener;
use std::sync::Arc;
use std::{io, thread};

use tokio::runtime::{self, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::compaction::compact;
use crate::config::Config;
use crate::consensus::{Consensus, Raft, raft_config};
use crate::error::{FatalError, StartError, StorageError};
use crate::forward::Forwarder;
use crate::handler::{IncomingRequest, RequestHandler};
use crate::leadership::Leadership;
use crate::limits::QUEUED_REQUESTS;
use crate::local::LocalNode;
use crate::machine::UntypedMachine;
use crate::membership::callers::CallerChecks;
use crate::membership::changes::MembershipChanges;
use crate::membership::founding::Founding;
use crate::membership::pings::Pinger;
use crate::net::peer::Peers;
use crate::net::transport::Transport;
use crate::replication::Network;
use crate::server::Server;
use crate::shutdown::Shutdown;
use crate::storage::disk_log::DiskLog;
use crate::storage::folder::Folder;
use crate::storage::log::{Log, LogThread};
use crate::storage::recovery::{Replay, recover};
use crate::storage::state::AppliedState;
use crate::storage::state_machine::StateMachine;
use crate::transfer::Transfers;
use crate::types::{Cluster, EntryRecord, Membership, Payload, initial_log_id};
use crate::wait::{blocking, retry_while_held};

/// The parts of a node. None of them refers back to this type: each holds only the parts it uses.
pub(crate) struct Node {
    pub local: Arc<LocalNode>,
    pub consensus: Arc<Consensus>,
    pub peers: Arc<Peers>,
    pub leadership: Arc<Leadership>,
    pub founding: Arc<Founding>,
    pub changes: Arc<MembershipChanges>,
    pub forwarder: Arc<Forwarder>,
    pub shutdown: Shutdown,
    /// Cancelled once the port and the data folder are free.
    pub stopped: CancellationToken,
    pub pinger: Arc<Pinger>,
    machine: Arc<dyn UntypedMachine>,
    server: Arc<Server>,
}

/// A member's data folder, checked and replayed.
struct Recovered {
    disk: DiskLog,
    state: Arc<AppliedState>,
    membership: Membership,
}

impl Node {
    /// Starts a node that runs until the guard is dropped.
    pub(crate) async fn start(
        config: Config,
        machine: Arc<dyn UntypedMachine>,
    ) -> Result<(Arc<Self>, DropGuard, mpsc::Receiver<IncomingRequest>), StartError> {
        config.check_addresses()?;
        let shutdown = Shutdown::default();
        let stop_on_drop = shutdown.token().clone().drop_guard();
        let (application, requests) = mpsc::channel(QUEUED_REQUESTS);
        let (report, started) = oneshot::channel();
        let body = move || match RaftThread::open(config, machine, shutdown, application) {
            Ok(thread) => {
                let _stopped = thread.node.stopped.clone().drop_guard();
                report.send(Ok(thread.node.clone())).ok();
                thread.run();
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = thread::Builder::new().name("raft".into());
        thread.spawn(body).map_err(StartError::Thread)?;
        let panicked = |_| StartError::Thread(io::Error::other("it panicked"));
        Ok((started.await.map_err(panicked)??, stop_on_drop, requests))
    }

    /// Builds each part after the parts that it uses.
    fn new(
        local: Arc<LocalNode>,
        transport: Arc<Transport>,
        machine: Arc<dyn UntypedMachine>,
        shutdown: Shutdown,
        application: mpsc::WeakSender<IncomingRequest>,
    ) -> Self {
        let consensus = Arc::new(Consensus::new(local.format));
        let peers = Arc::new(Peers::new(local.clone(), transport.clone()));
        let leadership = Arc::new(Leadership::new(
            local.id,
            consensus.clone(),
            peers.clone(),
            shutdown.clone(),
        ));
        let label = machine.founding_settings_label();
        let founding = Arc::new(Founding::new(local.clone(), transport.clone(), label));
        let changes = Arc::new(MembershipChanges::new(leadership.clone(), peers.clone()));
        let pinger = Arc::new(Pinger {
            local: local.clone(),
            transport: transport.clone(),
            peers: peers.clone(),
            leadership: leadership.clone(),
            shutdown: shutdown.clone(),
        });
        let checks = CallerChecks {
            local: local.clone(),
            consensus: consensus.clone(),
            transport: transport.clone(),
            peers: peers.clone(),
            founding: founding.clone(),
            shutdown: shutdown.clone(),
        };
        let handler = Arc::new(RequestHandler {
            consensus: consensus.clone(),
            leadership: leadership.clone(),
            changes: changes.clone(),
            application,
        });
        let forwarder = Arc::new(Forwarder {
            own_id: local.id,
            consensus: consensus.clone(),
            leadership: leadership.clone(),
            peers: peers.clone(),
            handler: handler.clone(),
            shutdown: shutdown.clone(),
        });
        let server = Arc::new(Server {
            local: local.clone(),
            consensus: consensus.clone(),
            transport,
            checks,
            handler,
            forwarder: forwarder.clone(),
            shutdown: shutdown.clone(),
        });
        Self {
            local,
            consensus,
            peers,
            leadership,
            founding,
            changes,
            forwarder,
            shutdown,
            stopped: CancellationToken::new(),
            machine,
            pinger,
            server,
        }
    }

    fn recover(&self, cluster: Cluster, disk: DiskLog) -> Result<Recovered, StorageError> {
        let state = Arc::new(AppliedState::new(
            self.machine.clone(),
            cluster.clone(),
            &self.local.config.data_dir,
            self.shutdown.clone(),
            self.consensus.applied.clone(),
        ));
        let membership = recover(&state, &disk, Replay::Committed)?;
        self.local.cluster.get_or_init(|| cluster);
        Ok(Recovered {
            disk,
            state,
            membership,
        })
    }

    /// Makes a blank folder a member's. Every founder writes the same first entry by itself, so
    /// that none has to wait for a particular other one.
    fn initialize_folder(
        &self,
        folder: &Folder,
        cluster: Cluster,
    ) -> Result<Recovered, StorageError> {
        let mut disk = DiskLog::create(&folder.path)?;
        if cluster.founders.contains_key(&self.local.id) {
            let first = EntryRecord {
                id: initial_log_id(0),
                payload: Payload::Membership((&Membership::from(cluster.founders.clone())).into()),
            };
            let written = disk.append(&first).and_then(|()| disk.flush());
            written.map_err(StorageError::at(disk.path()))?;
        }
        folder.bind_to_cluster(&cluster)?;
        self.recover(cluster, disk)
    }

    /// Founds or joins a cluster if the node is blank, and then runs Raft and the background tasks.
    /// It returns only with a fault. The log's thread is handed out through `log_thread`, because
    /// it must outlive Raft's tasks.
    async fn run_as_member(
        self: &Arc<Self>,
        folder: &Arc<Folder>,
        recovered: Option<Recovered>,
        log_thread: &mut Option<LogThread>,
    ) -> Result<(), FatalError> {
        let Recovered {
            disk,
            state,
            membership,
        } = match recovered {
            Some(recovered) => {
                self.pinger.check_not_a_copy(&recovered.membership).await?;
                recovered
            }
            None => {
                let cluster = self.founding.found_or_join().await?;
                let (node, folder) = (self.clone(), folder.clone());
                blocking(move || node.initialize_folder(&folder, cluster)).await?
            }
        };
        self.peers.update_from_membership(&membership);
        let (log, thread) =
            Log::start(disk, self.shutdown.clone()).map_err(FatalError::internal)?;
        *log_thread = Some(thread);
        let transfers = Arc::new(Transfers::default());
        let network = Network {
            peers: self.peers.clone(),
            leadership: self.leadership.clone(),
            state: state.clone(),
            transfers: transfers.clone(),
        };
        let machine = StateMachine::start(state.clone()).map_err(FatalError::internal)?;
        let raft = Raft::new(self.local.id, raft_config(), network, log, machine).await;
        let running = self
            .consensus
            .set_running(raft.map_err(FatalError::internal)?, state);
        let applied = self.consensus.applied.subscribe();
        tokio::select! {
            fatal = self.leadership.monitor(&running.raft) => Err(fatal),
            () = self.pinger.ping_members(&running.raft) => Ok(()),
            () = self.pinger.announce_while_members_missing(running) => Ok(()),
            () = self.changes.reconcile(running) => Ok(()),
            fault = compact(&self.local, running, &self.peers, &transfers, applied) => Err(fault.into()),
        }
    }
}

/// What the `raft` thread owns. It is all released when the node stops, even though the application
/// may still hold the [`Node`].
struct RaftThread {
    node: Arc<Node>,
    raft_runtime: Runtime,
    io_runtime: Runtime,
    folder: Arc<Folder>,
    listener: TcpListener,
    /// `None` if the node is blank.
    recovered: Option<Recovered>,
    application: mpsc::Sender<IncomingRequest>,
}

impl RaftThread {
    fn open(
        config: Config,
        machine: Arc<dyn UntypedMachine>,
        shutdown: Shutdown,
        application: mpsc::Sender<IncomingRequest>,
    ) -> Result<Self, StartError> {
        let listener = retry_while_held(|| TcpListener::bind(&config.bind));
        let listener = listener.map_err(|cause| StartError::Bind {
            address: config.bind.clone(),
            cause,
        });
        // A port in use must not leave a new folder behind. If the folder exists it is opened
        // first, because "locked by another process" explains more than "port in use".
        let listener = match listener {
            Err(error) if !config.data_dir.exists() => return Err(error),
            listener => listener,
        };
        let folder = Arc::new(Folder::open(&config.data_dir, &config.name)?);
        let listener = listener?;
        let new_runtime = || {
            let mut builder = runtime::Builder::new_current_thread();
            builder.thread_name("raft-work").enable_io().enable_time();
            builder.build().map_err(StartError::Thread)
        };
        let (raft_runtime, io_runtime) = (new_runtime()?, new_runtime()?);
        let local = Arc::new(LocalNode::new(config, folder.identity.id, machine.format()));
        let transport = Arc::new(Transport::new(
            local.clone(),
            raft_runtime.handle().clone(),
            io_runtime.handle().clone(),
        ));
        let node = Node::new(local, transport, machine, shutdown, application.downgrade());
        let recovered = match folder.identity.cluster.clone() {
            Some(cluster) => Some(node.recover(cluster, DiskLog::open(&folder.path)?)?),
            None => None,
        };
        Ok(Self {
            node: Arc::new(node),
            raft_runtime,
            io_runtime,
            folder,
            listener,
            recovered,
            application,
        })
    }

    fn run(self) {
        let (node, shutdown) = (&self.node, &self.node.shutdown);
        let stop = shutdown.token().clone();
        let io_thread = thread::Builder::new().name("raft-io".into());
        let io_thread = io_thread.spawn(move || self.io_runtime.block_on(stop.cancelled()));
        let io_thread = io_thread.map_err(|error| shutdown.fail(FatalError::internal(error)));
        let mut log_thread = None;
        self.raft_runtime.block_on(async {
            let member =
                Box::pin(node.run_as_member(&self.folder, self.recovered, &mut log_thread));
            let listen = node.server.clone().listen(self.listener);
            let work = async { tokio::try_join!(listen, member) };
            if let Some(Err(fatal)) = shutdown.token().run_until_cancelled(work).await {
                shutdown.fail(fatal);
            }
            node.leadership.clear();
        });
        // Raft is safe against a crash at any point, so dropping its tasks is a clean stop.
        shutdown.token().cancel();
        drop(self.raft_runtime);
        io_thread.map(thread::JoinHandle::join).ok();
        // The log is closed before the folder's lock is released.
        drop((log_thread, self.folder, self.application));
    }
}
