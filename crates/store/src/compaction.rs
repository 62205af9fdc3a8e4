//! The thread that merges a store's files. It sleeps until a checkpoint wakes it.

use std::sync::Weak;
use std::sync::mpsc::Receiver;
use std::{io, thread};

use crate::disk::Disk;
use crate::fault::stop;

/// The thread ends when the disk is dropped.
pub(crate) fn spawn(disk: Weak<Disk>, wakes: Receiver<()>) -> io::Result<()> {
    let compact = move || {
        lower_priority();
        for () in wakes {
            while (disk.upgrade()).is_some_and(|disk| disk.compact().unwrap_or_else(|e| stop(e))) {}
        }
    };
    let thread = thread::Builder::new().name("store-merge".into());
    thread.spawn(compact).map(drop)
}

/// Only Linux gives a thread a priority of its own. Elsewhere this would slow the whole node.
fn lower_priority() {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes a number, and touches no memory.
    unsafe {
        nix::libc::nice(10);
    }
}
