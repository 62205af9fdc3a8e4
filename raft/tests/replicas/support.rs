use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use quorate_raft::{
    Config, FatalError, IncomingRequest, Machine, MembershipError, Origin, Replica, Secret,
    SnapshotReader, SnapshotWriter,
};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

/// Only a failing test ever waits this long.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(60);

/// A set of lines in the order they came, so that a write is safe to repeat.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lines(pub Vec<Arc<str>>);

impl Machine for Lines {
    type Command = Arc<str>;
    type Reply = usize;
    const FORMAT: u16 = 1;
    const FOUNDING_SETTINGS_LABEL: &str = "time zone";

    fn apply(&mut self, line: Arc<str>) -> usize {
        if !self.0.contains(&line) {
            self.0.push(line);
        }
        self.0.len()
    }

    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        out.put(&self.0.len())?;
        self.0.iter().try_for_each(|line| out.put(line))
    }

    fn load(input: &mut SnapshotReader, _: Origin) -> io::Result<Self> {
        let lines = (0..input.take::<usize>()?).map(|_| input.take());
        lines.collect::<io::Result<_>>().map(Self)
    }
}

pub type Node = Replica<Lines>;

/// Data folders, and a subnet of 127.0.0.0/8 that no other test uses.
pub struct TestNetwork {
    pub folder: TempDir,
    subnet: [u8; 2],
}

impl TestNetwork {
    pub fn new() -> Self {
        let [a, b, ..] = RandomState::new().hash_one(()).to_le_bytes();
        Self {
            folder: tempfile::tempdir().unwrap(),
            subnet: [a | 1, b],
        }
    }

    pub fn address(&self, host: u8) -> String {
        format!("127.{}.{}.{host}:17801", self.subnet[0], self.subnet[1])
    }

    pub fn config(&self, host: u8, peers: &[u8]) -> Config {
        Config {
            name: format!("n{host}"),
            data_dir: self.folder.path().join(format!("n{host}")),
            address: self.address(host),
            bind: self.address(host),
            peers: peers.iter().map(|peer| self.address(*peer)).collect(),
            secret: Secret::new(&format!("{:?}", self.folder.path()).repeat(4)).unwrap(),
            founding_settings: "UTC".into(),
            snapshot_log_bytes: None,
        }
    }

    /// The configuration of node `host`, at the address of `to`.
    pub fn moved(&self, host: u8, to: u8, peers: &[u8]) -> Config {
        Config {
            address: self.address(to),
            bind: self.address(to),
            ..self.config(host, peers)
        }
    }

    pub async fn start(&self, host: u8, peers: &[u8]) -> Node {
        start(self.config(host, peers)).await
    }

    pub async fn three(&self) -> Vec<Node> {
        start_all([1, 2, 3].map(|host| self.config(host, &[1, 2, 3]))).await
    }

    pub fn wipe(&self, host: u8) {
        fs::remove_dir_all(self.config(host, &[]).data_dir).unwrap();
    }
}

/// Starts a node that writes each request as a line.
pub async fn start(config: Config) -> Node {
    let (node, inbox) = Node::start(config).await.unwrap();
    tokio::spawn(serve(node.clone(), inbox));
    node
}

pub async fn start_all(configs: impl IntoIterator<Item = Config>) -> Vec<Node> {
    let nodes = futures_util::future::join_all(configs.into_iter().map(start)).await;
    until_all_vote(&nodes, nodes.len()).await;
    nodes
}

async fn serve(node: Node, mut inbox: mpsc::Receiver<IncomingRequest>) {
    while let Some(incoming) = inbox.recv().await {
        let node = node.clone();
        tokio::spawn(async move {
            let Some(term) = futures_util::FutureExt::now_or_never(node.lead()) else {
                return incoming.decline();
            };
            let line = std::str::from_utf8(&incoming.request).unwrap().into();
            match term.write(&line).await {
                Ok(count) => incoming.answer(count.to_string().into()),
                Err(quorate_raft::WriteError::NotLeader) => incoming.decline(),
                Err(_) => {}
            }
        });
    }
}

/// Writes through any node, and returns once that is acknowledged.
pub async fn write(node: &Node, line: &str) {
    let request = Bytes::copy_from_slice(line.as_bytes());
    or_time_out(async {
        while node
            .ask_leader(request.clone(), TEST_TIMEOUT)
            .await
            .is_err()
        {}
    })
    .await;
}

/// A linearizable read.
pub async fn read(node: &Node) -> Vec<String> {
    node.read_barrier(TEST_TIMEOUT).await.unwrap();
    node.read(|lines| lines.0.iter().map(|line| line.to_string()).collect())
}

#[track_caller]
pub fn or_time_out<T>(future: impl Future<Output = T>) -> impl Future<Output = T> {
    let caller = std::panic::Location::caller();
    async move {
        let outcome = timeout(TEST_TIMEOUT, future).await;
        outcome.unwrap_or_else(|_| panic!("timed out at {caller}"))
    }
}

/// Waits until the status of each of `nodes` passes the check.
pub async fn until(nodes: &[Node], check: impl Fn(&quorate_raft::Status) -> bool) {
    let deadline = Instant::now() + TEST_TIMEOUT;
    while let Some(status) = nodes.iter().map(Node::status).find(|it| !check(it)) {
        assert!(Instant::now() < deadline, "stuck at {status:#?}");
        sleep(Duration::from_millis(10)).await;
    }
}

/// Waits until each node has a leader, and sees `count` members that all vote and answer.
pub async fn until_all_vote(nodes: &[Node], count: usize) {
    until(nodes, |status| {
        let ready = status.members.iter().all(|it| it.voter && it.reachable);
        status.has_quorum && status.members.len() == count && ready
    })
    .await;
}

pub async fn waiting_for(node: &Node, reason: &str) {
    let gives_reason = |why: &String| why.contains(reason);
    until(std::slice::from_ref(node), |status| {
        assert_eq!(status.cluster, None);
        status.waiting.as_ref().is_some_and(gives_reason)
    })
    .await;
}

/// The position of the node that leads.
pub async fn leader(nodes: &[Node]) -> usize {
    let terms = nodes.iter().map(|node| Box::pin(node.lead()));
    or_time_out(futures_util::future::select_all(terms)).await.1
}

/// Gets a definite answer from whichever node leads.
pub async fn on_leader(
    nodes: &[Node],
    change: impl AsyncFn(&Node) -> Result<(), MembershipError>,
) -> Result<(), MembershipError> {
    or_time_out(async {
        loop {
            match change(&nodes[leader(nodes).await]).await {
                Err(MembershipError::NotLeader | MembershipError::Unknown) => {}
                outcome => return outcome,
            }
        }
    })
    .await
}

pub async fn remove(nodes: &[Node], name: &str) {
    match on_leader(nodes, async |node| node.remove(name).await).await {
        // An earlier try of unknown outcome may have done it.
        Ok(()) | Err(MembershipError::UnknownName(_)) => {}
        Err(error) => panic!("{error}"),
    }
}

/// Makes the first node lead.
pub async fn lead_from_first(nodes: &[Node]) {
    let name = nodes[0].status().name;
    or_time_out(async {
        while let at @ 1.. = leader(nodes).await {
            nodes[at].transfer(Some(&name)).await.ok();
        }
    })
    .await;
}

pub async fn stop(nodes: &[Node]) {
    futures_util::future::join_all(nodes.iter().map(Node::shutdown)).await;
}

pub async fn failure(node: &Node) -> FatalError {
    let fatal = or_time_out(node.failed()).await;
    node.shutdown().await;
    fatal
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// Stands at a node's address and passes bytes to where it listens, unless frozen.
pub struct Relay {
    pub frozen: watch::Sender<bool>,
    _task: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(address: &str, target: String) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let (frozen, state) = watch::channel(false);
        let task = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay_bytes(client, target.clone(), state.clone()));
            }
        });
        Self {
            frozen,
            _task: AbortOnDropHandle::new(task),
        }
    }
}

async fn relay_bytes(
    mut client: TcpStream,
    target: String,
    mut frozen: watch::Receiver<bool>,
) -> Option<()> {
    let mut server = TcpStream::connect(target).await.ok()?;
    client
        .set_nodelay(true)
        .and(server.set_nodelay(true))
        .ok()?;
    let mut copy = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        frozen.wait_for(|frozen| !frozen).await.ok()?;
        tokio::select! {
            biased;
            changed = frozen.changed() => changed.ok()?,
            _ = &mut copy => return None,
        }
    }
}
