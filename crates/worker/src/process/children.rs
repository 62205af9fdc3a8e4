//! Waits for the watchdog's child processes. One task does so for all, since one SIGCHLD stands for any
//! number of them.
//!
//! On Linux a command's orphans become its children too. A zombie counts as part of its session, and the
//! first process of a container may never wait for one.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use nix::libc;
use nix::unistd::Pid;
use parking_lot::Mutex;
use quorate_model::Code;
use tokio::signal::unix::Signal;
use tokio::sync::watch;

use super::spawn::Spawned;

#[derive(Clone, Default)]
pub(super) struct Children(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    running: HashMap<Pid, watch::Sender<Option<Code>>>,
    /// Spawns are numbered as they begin.
    last_spawn: u64,
    spawning: BTreeSet<u64>,
    /// Each is an orphan, or a process whose spawn has yet to return. It has the last spawn's number then.
    unknown_exits: HashMap<Pid, (u64, Code)>,
}

pub(super) struct Child {
    all: Children,
    code: watch::Receiver<Option<Code>>,
}

impl Children {
    /// Runs `spawn`, and follows the process that it makes, even if that has exited by then.
    pub(super) fn spawn(
        &self,
        spawn: impl FnOnce() -> io::Result<Spawned>,
    ) -> io::Result<(Pid, Child)> {
        let number = self.0.lock().begin_spawn();
        let spawned = spawn();
        let mut table = self.0.lock();
        let followed =
            spawned.and_then(|(id, executed)| executed.map(|()| (id, table.follow(id, number))));
        table.end_spawn(number);
        let all = self.clone();
        followed.map(|(id, code)| (id, Child { all, code }))
    }

    pub(super) async fn keep_reaping(self, mut exits: Signal) {
        #[cfg(target_os = "linux")]
        if let Err(error) = nix::sys::prctl::set_child_subreaper(true) {
            tracing::warn!("commands' orphans are left to the host's first process: {error}");
        }
        while exits.recv().await.is_some() {
            self.reap();
        }
    }

    fn reap(&self) {
        let (mut table, mut status) = (self.0.lock(), 0);
        // SAFETY: it writes only to `status`. nix's wrapper fails on a death by a real-time signal.
        while let id @ 1.. = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
            let status = ExitStatus::from_raw(status);
            let code = match status.signal() {
                Some(signal) => Code::Signal(signal),
                None => Code::Exit(status.code().unwrap_or(-1)),
            };
            table.record_exit(Pid::from_raw(id), code);
        }
    }
}

impl Table {
    fn begin_spawn(&mut self) -> u64 {
        self.last_spawn += 1;
        self.spawning.insert(self.last_spawn);
        self.last_spawn
    }

    /// An exit from before that spawn began is an orphan's, whose id has been used again.
    fn follow(&mut self, id: Pid, spawn: u64) -> watch::Receiver<Option<Code>> {
        let exit = (self.unknown_exits.remove(&id)).filter(|(last_spawn, _)| *last_spawn >= spawn);
        let (sender, receiver) = watch::channel(exit.map(|(_, code)| code));
        if exit.is_none() {
            self.running.insert(id, sender);
        }
        receiver
    }

    fn end_spawn(&mut self, number: u64) {
        self.spawning.remove(&number);
        let first = self.spawning.first().copied().unwrap_or(u64::MAX);
        (self.unknown_exits).retain(|_, (last_spawn, _)| *last_spawn >= first);
    }

    fn record_exit(&mut self, id: Pid, code: Code) {
        match self.running.remove(&id) {
            Some(sender) => _ = sender.send_replace(Some(code)),
            None if self.spawning.is_empty() => {}
            None => _ = self.unknown_exits.insert(id, (self.last_spawn, code)),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_early_exit_counts_but_not_an_orphans_under_the_same_id() {
        let (mut table, [own, reused]) = (Table::default(), [7, 8].map(Pid::from_raw));
        let first = table.begin_spawn();
        table.record_exit(reused, Code::Exit(1));
        table.record_exit(Pid::from_raw(9), Code::Exit(1));
        let second = table.begin_spawn();
        table.record_exit(own, Code::Exit(2));
        assert_eq!(*table.follow(reused, second).borrow(), None);
        table.end_spawn(second);
        assert_eq!(*table.follow(own, first).borrow(), Some(Code::Exit(2)));
        table.end_spawn(first);
        assert!(table.unknown_exits.is_empty());
    }
}
