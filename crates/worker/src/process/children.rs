//! Waits for the watchdog's child processes. One task does so for all, since one SIGCHLD stands for any
//! number of them.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use nix::libc;
use nix::unistd::Pid;
use parking_lot::Mutex;
use quorate_model::Code;
use tokio::signal::unix::Signal;
use tokio::sync::watch;

/// A process is here from its exit or its adoption, whichever comes first, until the other.
#[derive(Clone, Default)]
pub(super) struct Children(Arc<Mutex<HashMap<Pid, watch::Sender<Option<Code>>>>>);

pub(super) struct Child {
    all: Children,
    code: watch::Receiver<Option<Code>>,
}

impl Children {
    pub(super) fn adopt(&self, id: Pid) -> Child {
        Child {
            all: self.clone(),
            code: self.exit_channel(id).subscribe(),
        }
    }

    pub(super) async fn keep_reaping(self, mut exits: Signal) {
        while exits.recv().await.is_some() {
            self.reap();
        }
    }

    fn reap(&self) {
        let mut status = 0;
        // SAFETY: it writes only to `status`. nix's wrapper fails on a death by a real-time signal.
        while let id @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            let status = ExitStatus::from_raw(status);
            let code = match status.signal() {
                Some(signal) => Code::Signal(signal),
                None => Code::Exit(status.code().unwrap_or(-1)),
            };
            self.exit_channel(Pid::from_raw(id))
                .send_replace(Some(code));
        }
    }

    /// Gives both of its callers for one process the same channel.
    fn exit_channel(&self, id: Pid) -> watch::Sender<Option<Code>> {
        let mut channels = self.0.lock();
        (channels.remove(&id)).unwrap_or_else(|| channels.entry(id).or_default().clone())
    }
}

impl Child {
    pub(super) fn is_running(&self) -> bool {
        self.all.reap();
        self.code.borrow().is_none()
    }

    pub(super) async fn wait(&mut self) -> Code {
        let code = self.code.wait_for(Option::is_some).await.ok();
        (code.and_then(|code| *code)).expect("the channel stays open until it has the code")
    }
}
