//! How the parts of a node wait for each other, and stop together.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::error::{Fatal, StorageError};
use crate::limits::{RELEASE, RETRY};

/// Stops a node, and remembers the first reason.
#[derive(Clone, Default)]
pub struct Alarm {
    pub stop: CancellationToken,
    fatal: Arc<watch::Sender<Option<Fatal>>>,
}

impl Alarm {
    pub fn raise(&self, fatal: Fatal) {
        // Whatever breaks while the node stops is an effect, not a cause.
        if !self.stop.is_cancelled() {
            self.fatal.send_modify(|first| {
                first.get_or_insert(fatal);
            });
            self.stop.cancel();
        }
    }

    /// Raises a storage fault, and gives it back in the form that Raft takes.
    pub fn storage(&self, error: StorageError) -> io::Error {
        self.raise(error.clone().into());
        io::Error::other(error)
    }

    pub async fn raised(&self) -> Fatal {
        until(&self.fatal, Clone::clone).await
    }
}

/// Waits until `pick` finds something in the watched value.
pub async fn until<T, R>(watched: &watch::Sender<T>, pick: impl Fn(&T) -> Option<R>) -> R {
    let mut receiver = watched.subscribe();
    loop {
        if let Some(found) = pick(&receiver.borrow_and_update()) {
            return found;
        }
        receiver.changed().await.expect("the sender is borrowed");
    }
}

/// Runs work that may block, away from the asynchronous threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this future.
        Err(_) => std::future::pending().await,
    }
}

/// Takes a lock or a port, and blocks briefly if it is held. A process that is exiting still
/// holds its own, and so does a child that it forked, until that runs its program.
pub fn acquire<T>(take: impl Fn() -> io::Result<T>) -> io::Result<T> {
    use io::ErrorKind::{AddrInUse, WouldBlock};
    let deadline = Instant::now() + RELEASE;
    loop {
        match take() {
            Err(error)
                if matches!(error.kind(), AddrInUse | WouldBlock) && Instant::now() < deadline =>
            {
                std::thread::sleep(RETRY);
            }
            outcome => return outcome,
        }
    }
}
