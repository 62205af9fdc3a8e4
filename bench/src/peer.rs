//! Three ratch-job nodes with default settings, for which the receiver plays an XXL-JOB executor.

use std::ops::Range;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use support::{Port, Value, eventually, json};
use tempfile::TempDir;

use crate::executor::{APP, Executor};
use crate::receiver::Receiver;
use crate::scheduler::Scheduler;

const PROGRAM: &str = "ratchjob";

pub struct Peer {
    children: Vec<Child>,
    /// Each node's API, console and Raft ports.
    ports: Vec<[Port; 3]>,
    folder: TempDir,
    /// It listens on all addresses, so it gets a secret that nobody can know.
    secret: String,
    executor: Option<Executor>,
}

impl Peer {
    pub fn is_installed() -> bool {
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| folder.join(PROGRAM).is_file())
    }

    pub fn start(receiver: &Receiver) -> Peer {
        let folder = tempfile::Builder::new().rand_bytes(24).tempdir().unwrap();
        let secret = folder
            .path()
            .file_name()
            .unwrap()
            .to_string_lossy()
            .into_owned();
        let ports = (0..3).map(|_| [(); 3].map(|()| Port::reserve())).collect();
        let mut peer = Peer {
            children: Vec::new(),
            ports,
            folder,
            secret,
            executor: None,
        };
        for node in 0..3 {
            let child = peer.spawn(node);
            peer.children.push(child);
            eventually("a ratch-job node joins", || {
                let metrics = peer.metrics(0);
                (metrics["membership_config"]["members"]
                    .as_array()
                    .map(Vec::len)
                    == Some(node + 1))
                .then_some(())
                .ok_or(metrics)
            });
        }
        let admins = (0..3).map(|node| peer.url(node)).collect();
        peer.executor = Some(Executor::start(admins, peer.secret.clone(), receiver));
        peer
    }

    fn spawn(&self, node: usize) -> Child {
        let [api, console, raft] = &self.ports[node];
        let mut command = Command::new(PROGRAM);
        command
            .current_dir(self.folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command.env("RATCH_DATA_DIR", self.folder.path().join(node.to_string()));
        command.env("RATCH_RAFT_NODE_ID", (node + 1).to_string());
        command.env("RATCH_HTTP_API_PORT", api.number().to_string());
        command.env("RATCH_HTTP_CONSOLE_PORT", console.number().to_string());
        command.env("RATCH_GRPC_CLUSTER_PORT", raft.number().to_string());
        for name in [
            "RATCH_XXL_DEFAULT_ACCESS_TOKEN",
            "RATCH_INIT_ADMIN_PASSWORD",
            "RATCH_CLUSTER_TOKEN",
        ] {
            command.env(name, &self.secret);
        }
        if node > 0 {
            command.env(
                "RATCH_RAFT_JOIN_ADDR",
                self.ports[0][2].address().to_string(),
            );
        }
        command.spawn().unwrap()
    }

    fn url(&self, node: usize) -> String {
        format!("http://{}", self.ports[node][0].address())
    }

    fn metrics(&self, node: usize) -> Value {
        support::call(
            "GET",
            &format!("{}/ratch/v1/raft/metrics", self.url(node)),
            &[],
            None,
        )
        .json
    }
}

impl Scheduler for Peer {
    fn name(&self) -> &'static str {
        "ratch-job"
    }

    fn add_jobs(&mut self, numbers: Range<usize>) {
        let url = format!("{}/ratch/v1/job/create", self.url(self.leader()));
        let numbers = Mutex::new(numbers);
        let create = || {
            while let Some(number) = { numbers.lock().next() } {
                let job = json!({
                    "appName": APP, "namespace": "xxl", "handleName": "empty", "triggerParam": number.to_string(),
                    "scheduleType": "CRON", "cronValue": "* * * * * *", "blockingStrategy": "SERIAL_EXECUTION",
                });
                eventually("ratch-job takes a job", || {
                    support::call("POST", &url, &[], Some(&job)).json["code"] == 200
                });
            }
        };
        std::thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(create))));
    }

    fn pids(&self) -> Vec<u32> {
        self.children.iter().map(Child::id).collect()
    }

    fn leader(&self) -> usize {
        eventually("ratch-job has a leader", || {
            (0..3).find(|node| self.metrics(*node)["state"] == "Leader")
        })
    }

    fn kill(&mut self, node: usize) {
        self.children[node].kill().ok();
        self.children[node].wait().ok();
    }

    fn revive(&mut self, node: usize) {
        self.children[node] = self.spawn(node);
        eventually("a ratch-job node returns", || {
            self.metrics(node)["current_leader"].is_u64()
        });
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        (0..self.children.len()).for_each(|node| self.kill(node));
    }
}
