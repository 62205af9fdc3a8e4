//! BullMQ on one Valkey that flushes every write, which is the peer for timers. Its client and its
//! worker are `bullmq/peer.js`.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde::de::DeserializeOwned;
use support::{Port, eventually};
use tempfile::TempDir;

use crate::Options;

pub struct BullMq {
    valkey: Child,
    port: Port,
    script: PathBuf,
    _folder: TempDir,
}

impl BullMq {
    /// `None` unless `scripts/bench` has installed it, and it is wanted.
    pub fn start(options: &Options) -> Option<BullMq> {
        let script = std::env::var_os("BULLMQ_PEER").filter(|_| !options.alone)?;
        let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
        let valkey = Command::new("valkey-server")
            .args(["--bind", "127.0.0.1", "--port", &port.number().to_string()])
            .args([
                "--appendonly",
                "yes",
                "--appendfsync",
                "always",
                "--save",
                "",
            ])
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .spawn()
            .expect("valkey-server is on PATH");
        eventually("Valkey listens", || {
            TcpStream::connect(port.address()).is_ok()
        });
        Some(BullMq {
            valkey,
            port,
            script: script.into(),
            _folder: folder,
        })
    }

    pub fn pids(&self) -> Vec<u32> {
        vec![self.valkey.id()]
    }

    pub fn run<T: DeserializeOwned>(&self, mode: &str, numbers: &[u64]) -> T {
        let output = Command::new("node")
            .arg(&self.script)
            .args([mode, &self.port.number().to_string()])
            .args(numbers.iter().map(u64::to_string))
            .stderr(Stdio::inherit())
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

impl Drop for BullMq {
    fn drop(&mut self) {
        self.valkey.kill().ok();
        self.valkey.wait().ok();
    }
}
