//! A cluster of real node processes, named `n1`, `n2`, ... and indexed from 0.

use std::fs;
use std::ops::{Index, IndexMut};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use nix::sys::signal::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Cli, Port, Process, Response, eventually, http};

/// Of each node's log, in the report of a failed test.
const LOG_LINES: usize = 60;

pub struct Cluster {
    // Dropped in this order: the processes end before their folder goes.
    nodes: Vec<Node>,
    folder: TempDir,
    token: String,
}

pub struct Node {
    pub name: String,
    /// Such as `http://127.0.0.1:12345`.
    pub url: String,
    pub config: PathBuf,
    pub data_dir: PathBuf,
    pub api: Port,
    pub raft: Port,
    token: String,
    process: Option<Process>,
    frozen: bool,
    earlier_logs: String,
}

impl Cluster {
    /// Started and ready. Its nodes run commands, and its zone is UTC.
    #[track_caller]
    pub fn start(size: usize) -> Cluster {
        Cluster::start_with(size, "")
    }

    /// The same, with more lines in each node file.
    #[track_caller]
    pub fn start_with(size: usize, lines: &str) -> Cluster {
        let mut cluster = Cluster::prepare(size, |_| lines.to_owned());
        cluster.start_all();
        cluster
    }

    /// Writes the files and starts nothing. `lines` are each node's own, and replace the usual
    /// ones with the same key.
    pub fn prepare(size: usize, lines: impl Fn(usize) -> String) -> Cluster {
        let folder = tempfile::Builder::new()
            .prefix("quorate-test-")
            .tempdir()
            .unwrap();
        // The folder's name is random, so no cluster takes another test's node for its own.
        let secret = format!("{} is the secret of one test", folder.path().display());
        fs::write(folder.path().join("cluster.secret"), secret).unwrap();
        let mut cluster = Cluster {
            nodes: (0..size)
                .map(|index| Node::new(folder.path(), index))
                .collect(),
            folder,
            token: String::new(),
        };
        cluster.configure(0, "");
        let token = Cli::new(cluster.folder(), &["token", "--config", "n1.toml"]).ok();
        cluster.token = token.trim().to_owned();
        for index in 0..size {
            cluster.configure(index, &lines(index));
            cluster.nodes[index].token = cluster.token.clone();
        }
        cluster
    }

    /// Adds a blank node, not yet started, that lists the others as its peers. Gives its index.
    pub fn add(&mut self, lines: &str) -> usize {
        let index = self.nodes.len();
        let mut node = Node::new(self.folder(), index);
        node.token = self.token.clone();
        self.nodes.push(node);
        self.configure(index, lines);
        index
    }

    /// Writes a node's file anew, for its next start.
    pub fn configure(&self, index: usize, lines: &str) {
        let node = &self.nodes[index];
        let peers: Vec<String> = self
            .nodes
            .iter()
            .map(|node| node.raft.address().to_string())
            .collect();
        let usual = [
            format!("name = {:?}", node.name),
            format!("data_dir = {:?}", node.data_dir),
            format!("api = \"{}\"", node.api.address()),
            format!("raft = \"{}\"", node.raft.address()),
            format!("peers = {peers:?}"),
            "secret_file = \"cluster.secret\"".to_owned(),
            "shell = true".to_owned(),
        ];
        let key = |line: &str| line.split('=').next().map(|key| key.trim().to_owned());
        let mut file: Vec<&str> = usual.iter().map(String::as_str).collect();
        file.retain(|line| !lines.lines().any(|given| key(given) == key(line)));
        file.push(lines);
        fs::write(&node.config, file.join("\n")).unwrap();
    }

    /// Starts those that are down, and waits until the cluster is ready.
    #[track_caller]
    pub fn start_all(&mut self) {
        for node in self.nodes.iter_mut().filter(|node| node.process.is_none()) {
            node.start();
        }
        self.wait_ready();
    }

    /// Every node gets its signal before any is waited for.
    pub fn kill_all(&mut self) {
        for process in self
            .nodes
            .iter_mut()
            .filter_map(|node| node.process.as_mut())
        {
            process.signal(Signal::SIGKILL);
        }
        self.nodes.iter_mut().for_each(Node::kill);
    }

    /// Until each live node sees a quorum, and its worker is up.
    #[track_caller]
    pub fn wait_ready(&self) {
        for node in self.live() {
            eventually(&format!("{} is ready", node.name), || {
                node.get("/health").success()?;
                let workers = node.get("/v1/workers").success()?;
                let mut items = workers["items"].as_array().into_iter().flatten();
                let up = items.any(|item| item["name"] == *node.name && item["state"] == "up");
                up.then_some(()).ok_or_else(|| workers.to_string())
            });
        }
    }

    /// The leader's index, once all live nodes name the same live one.
    #[track_caller]
    pub fn leader(&self) -> usize {
        eventually("the live nodes agree on a leader", || {
            let named: Vec<Value> = self
                .live()
                .map(|node| node.get("/v1/cluster").json["leader"].take())
                .collect();
            let agreed =
                |node: &Node| node.is_live() && named.iter().all(|name| *name == *node.name);
            self.nodes.iter().position(agreed).ok_or(named)
        })
    }

    /// The index of a live node that does not lead.
    #[track_caller]
    pub fn follower(&self) -> usize {
        let leader = self.leader();
        let follows = |index: &usize| *index != leader && self.nodes[*index].is_live();
        (0..self.nodes.len())
            .find(follows)
            .expect("a live follower")
    }

    /// The index of the node, or node's worker, with that name.
    #[track_caller]
    pub fn index_of(&self, name: &str) -> usize {
        let index = self.nodes.iter().position(|node| node.name == name);
        index.unwrap_or_else(|| panic!("no node is named {name:?}"))
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Those that have been started, and not since stopped or frozen.
    pub fn live(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.is_live())
    }

    /// The first live node.
    #[track_caller]
    pub fn any(&self) -> &Node {
        self.live().next().expect("a live node")
    }

    /// Holds the node files, and is free for the test's own.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file into the folder, where `cli` finds it by its name.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.folder().join(name), content).unwrap();
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The command line, as the admin, with every node in `QUORATE_SERVER`.
    pub fn cli(&self, arguments: &[&str]) -> Cli {
        let urls: Vec<&str> = self.nodes.iter().map(|node| &*node.url).collect();
        Cli::new(self.folder(), arguments)
            .env("QUORATE_SERVER", urls.join(","))
            .env("QUORATE_TOKEN", &self.token)
    }

    /// Applies the text of a job file, and gives what the command printed.
    #[track_caller]
    pub fn apply(&self, jobs: &str) -> String {
        self.cli(&["apply", "-"]).stdin(jobs).ok()
    }
}

impl Index<usize> for Cluster {
    type Output = Node;
    fn index(&self, index: usize) -> &Node {
        &self.nodes[index]
    }
}

impl IndexMut<usize> for Cluster {
    fn index_mut(&mut self, index: usize) -> &mut Node {
        &mut self.nodes[index]
    }
}

impl Node {
    fn new(folder: &Path, index: usize) -> Node {
        let (name, api) = (format!("n{}", index + 1), Port::reserve());
        Node {
            url: format!("http://{}", api.address()),
            config: folder.join(format!("{name}.toml")),
            data_dir: folder.join("data").join(&name),
            name,
            api,
            raft: Port::reserve(),
            token: String::new(),
            process: None,
            frozen: false,
            earlier_logs: String::new(),
        }
    }

    /// The call that runs this node, for a test that expects it to fail or changes its environment.
    pub fn command(&self) -> Cli {
        let arguments = ["node", "--config", self.config.to_str().unwrap()];
        Cli::new(self.config.parent().unwrap(), &arguments)
    }

    /// It does not wait; `Cluster::wait_ready` does.
    pub fn start(&mut self) {
        self.start_as(self.command());
    }

    pub fn start_as(&mut self, command: Cli) {
        assert!(self.process.is_none(), "{} is running already", self.name);
        self.process = Some(command.spawn());
    }

    /// `kill -9`. It has ended when this returns.
    pub fn kill(&mut self) {
        if self.process.is_some() {
            self.signal(Signal::SIGKILL);
            self.wait();
        }
    }

    /// `kill -9`, and a new start.
    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    /// SIGTERM, and the wait for its drain.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    /// SIGSTOP.
    pub fn freeze(&mut self) {
        self.signal(Signal::SIGSTOP);
        self.frozen = true;
    }

    pub fn thaw(&mut self) {
        self.signal(Signal::SIGCONT);
        self.frozen = false;
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process
            .as_mut()
            .expect("a started node")
            .signal(signal);
    }

    /// Until it exits.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let output = self.process.as_mut().expect("a started node").wait();
        self.earlier_logs += &format!("{}[{}]\n", output.stderr, output.status);
        (self.process, self.frozen) = (None, false);
        output.status
    }

    pub fn is_live(&self) -> bool {
        self.process.is_some() && !self.frozen
    }

    pub fn pid(&self) -> u32 {
        self.process.as_ref().expect("a started node").id()
    }

    /// Of all its starts.
    pub fn log(&self) -> String {
        let current = self.process.as_ref().map(Process::stderr);
        self.earlier_logs.clone() + &current.unwrap_or_default()
    }

    pub fn get(&self, path: &str) -> Response {
        self.call("GET", path, &[], None)
    }

    pub fn put(&self, path: &str, body: Value) -> Response {
        self.call("PUT", path, &[], Some(&body))
    }

    pub fn post(&self, path: &str, body: Value) -> Response {
        self.call("POST", path, &[], Some(&body))
    }

    /// For a body that is JSON text already.
    pub fn post_text(&self, path: &str, body: String) -> Response {
        let admin = format!("Bearer {}", self.token);
        http::call_with_text(
            "POST",
            &format!("{}{path}", self.url),
            &[("Authorization", &admin)],
            Some(body),
        )
    }

    pub fn delete(&self, path: &str) -> Response {
        self.call("DELETE", path, &[], None)
    }

    /// As the admin, unless the headers have an `Authorization` of their own.
    pub fn call(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Response {
        let (admin, mut headers) = (format!("Bearer {}", self.token), headers.to_vec());
        if !headers
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
        {
            headers.push(("Authorization", &admin));
        }
        http::call(method, &format!("{}{path}", self.url), &headers, body)
    }

    /// The items of every page of a list.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page = self
                .get(&format!("{path}{separator}limit=1000{cursor}"))
                .ok();
            items.append(page["items"].as_array_mut().expect("a list"));
            let Some(next) = page["next"].as_str() else {
                return items;
            };
            let next =
                percent_encoding::utf8_percent_encode(next, percent_encoding::NON_ALPHANUMERIC);
            cursor = format!("&cursor={next}");
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let tail = &lines[lines.len().saturating_sub(LOG_LINES)..];
            eprintln!("---- the log of {} ----\n{}", self.name, tail.join("\n"));
        }
    }
}
