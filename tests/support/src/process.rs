//! Starting the binary, with none of the caller's settings and no way to outlive the test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::eventually;

/// One call of `quorate`.
pub struct Cli(Command);

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// It is killed when dropped.
pub struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Cli {
    /// `folder` is its working folder and its home, so it finds no one else's `quorate dev`.
    pub fn new(folder: &Path, arguments: &[&str]) -> Cli {
        let mut command = Command::new(binary());
        command
            .args(arguments)
            .current_dir(folder)
            .stdin(Stdio::null());
        command.env_clear().env("HOME", folder).env("TZ", "UTC");
        for name in ["PATH", "QUORATE_LOG", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        Cli(command)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Cli {
        self.0.env(name, value);
        self
    }

    pub fn stdin(mut self, text: &str) -> Cli {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    pub fn spawn(self) -> Process {
        self.spawn_to(None)
    }

    /// Sends standard output there, instead of keeping it.
    pub fn spawn_to(mut self, sink: Option<Stdio>) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        self.0
            .stdout(sink.unwrap_or_else(|| append(&stdout).into()));
        self.0.stderr(append(&stderr));
        Process {
            child: spawn_dying_with_test(self.0),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn output(self) -> Output {
        self.spawn().wait()
    }

    /// Its standard output, once it has succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        let call = format!("{:?}", self.0.get_args());
        let output = self.output();
        assert!(output.status.success(), "{call} failed: {output:#?}");
        output.stdout
    }

    /// Its standard error, once it has failed without a crash.
    #[track_caller]
    pub fn fails(self) -> String {
        let call = format!("{:?}", self.0.get_args());
        let output = self.output();
        let refused = matches!(output.status.code(), Some(1 | 2));
        assert!(refused, "{call} should have been refused: {output:#?}");
        output.stderr
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"))
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Does nothing to one that has ended, whose id may be another's by now.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill(Pid::from_raw(self.id() as i32), signal).expect("a signal to our own child");
        }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has written so far.
    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let status = eventually("quorate exits", || {
            self.child.try_wait().unwrap().ok_or_else(|| self.stderr())
        });
        Output {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn text(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

fn binary() -> PathBuf {
    let path = ["QUORATE_BIN", "CARGO_BIN_EXE_quorate"]
        .into_iter()
        .find_map(std::env::var_os);
    let path = path.expect("run the test through Cargo, or set QUORATE_BIN");
    std::path::absolute(path).unwrap()
}

/// Linux kills the child when the thread that started it ends, so one lasting thread starts all.
fn spawn_dying_with_test(mut command: Command) -> Child {
    type Order = (Command, mpsc::Sender<std::io::Result<Child>>);
    static PARENT: LazyLock<mpsc::Sender<Order>> = LazyLock::new(|| {
        let (orders, queue) = mpsc::channel::<Order>();
        std::thread::spawn(move || {
            for (mut command, answer) in queue {
                let _ = answer.send(command.spawn());
            }
        });
        orders
    });
    #[cfg(target_os = "linux")]
    // SAFETY: between fork and exec it makes one system call, and allocates nothing.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
    let (answer, child) = mpsc::channel();
    PARENT.send((command, answer)).unwrap();
    child.recv().unwrap().expect("the quorate binary starts")
}
