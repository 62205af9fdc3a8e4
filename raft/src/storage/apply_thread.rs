//! The one thread that applies entries.
//!
//! On a pool, each batch would be applied by another thread. The state's memory would then be spread
//! over all their heaps, which takes a tenth more at the peak of an overload.

use std::io;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

type Task = Box<dyn FnOnce() + Send>;

/// Dropping it waits for the work that it was given.
pub(super) struct ApplyThread(Option<(mpsc::Sender<Task>, JoinHandle<()>)>);

impl ApplyThread {
    pub(super) fn start() -> io::Result<Self> {
        let (tasks, inbox) = mpsc::channel::<Task>();
        let thread = thread::Builder::new().name("raft-apply".into());
        let thread = thread.spawn(move || inbox.into_iter().for_each(|task| task()))?;
        Ok(Self(Some((tasks, thread))))
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (done, result) = oneshot::channel();
        if let Some((tasks, _)) = &self.0 {
            tasks.send(Box::new(move || drop(done.send(work())))).ok();
        }
        result.await.expect("applying an entry does not panic")
    }
}

impl Drop for ApplyThread {
    fn drop(&mut self) {
        if let Some((tasks, thread)) = self.0.take() {
            drop(tasks);
            thread.join().ok();
        }
    }
}
