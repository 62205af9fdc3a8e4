//! Three ratch-job nodes with default settings, for which the receiver plays an XXL-JOB executor.

use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use support::{Port, Value, eventually, json};
use tempfile::TempDir;

use crate::receiver::{Receiver, Records};
use crate::scheduler::Scheduler;

const PROGRAM: &str = "ratchjob";

pub struct Peer {
    children: Vec<Child>,
    /// Each node's API, console and Raft ports.
    ports: Vec<[Port; 3]>,
    folder: TempDir,
    /// It listens on all addresses, so it gets a secret that nobody can know.
    secret: String,
    _executor_lives: Arc<()>,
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
        let lives = Arc::new(());
        let mut peer = Peer {
            children: Vec::new(),
            ports,
            folder,
            secret,
            _executor_lives: lives.clone(),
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
        let admins: Vec<String> = (0..3)
            .map(|node| format!("{}/xxl-job-admin/api", peer.url(node)))
            .collect();
        let (address, records, secret) = (
            receiver.address.clone(),
            receiver.records.clone(),
            peer.secret.clone(),
        );
        let lives = Arc::downgrade(&lives);
        std::thread::spawn(move || play_executor(&admins, &address, &secret, &records, &lives));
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

/// Registers now and then, and reports each run as a success, in batches.
fn play_executor(
    admins: &[String],
    address: &str,
    secret: &str,
    records: &Mutex<Records>,
    lives: &Weak<()>,
) {
    let tell = |what: &str, body: Value| {
        let headers = [("XXL-JOB-ACCESS-TOKEN", secret)];
        admins.iter().any(|admin| {
            support::call("POST", &format!("{admin}/{what}"), &headers, Some(&body)).json["code"]
                == 200
        })
    };
    for round in (0..).take_while(|_| lives.strong_count() > 0) {
        if round % 50 == 0 {
            tell(
                "registry",
                json!({ "registryGroup": "EXECUTOR", "registryKey": "bench", "registryValue": format!("http://{address}/") }),
            );
        }
        let runs = std::mem::take(&mut records.lock().unanswered);
        for batch in runs.chunks(1000) {
            tell("callback", batch.iter().map(|id| json!({ "logId": id, "logDateTim": support::now(), "handleCode": 200 })).collect());
        }
        std::thread::sleep(Duration::from_millis(100));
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
                    "appName": "bench", "namespace": "xxl", "handleName": "empty", "triggerParam": number.to_string(),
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
