//! Ways to wait: for a watched value, for blocking work, and for a lock or port to be released.

use std::io;
use std::time::Instant;

use tokio::sync::watch;

use crate::limits::{RELEASE_TIMEOUT, RETRY_DELAY};

/// Waits until `pick` finds something in the watched value.
pub(crate) async fn until<T, R>(watched: &watch::Sender<T>, pick: impl Fn(&T) -> Option<R>) -> R {
    let mut receiver = watched.subscribe();
    loop {
        if let Some(found) = pick(&receiver.borrow_and_update()) {
            return found;
        }
        receiver.changed().await.expect("the sender is borrowed");
    }
}

/// Runs work that may block, away from the asynchronous threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this future.
        Err(_) => std::future::pending().await,
    }
}

/// Takes a file lock or a port, and blocks for a moment if another process holds it. After a
/// restart the old process may still be exiting, or a child that it forked may not have called
/// `exec` yet, and either still has the old descriptors.
pub(crate) fn retry_while_held<T>(take: impl Fn() -> io::Result<T>) -> io::Result<T> {
    use io::ErrorKind::{AddrInUse, WouldBlock};
    let deadline = Instant::now() + RELEASE_TIMEOUT;
    loop {
        match take() {
            Err(error)
                if matches!(error.kind(), AddrInUse | WouldBlock) && Instant::now() < deadline =>
            {
                std::thread::sleep(RETRY_DELAY);
            }
            outcome => return outcome,
        }
    }
}
