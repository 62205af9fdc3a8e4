//! The order in which commands are started.
//!
//! A start takes about a millisecond, so a thousand shards would hold up every other job for a second.
//! Only a few of one job's starts may be in its namespace's line, and only a few of one namespace's in
//! the worker's. A newcomer then waits for those few.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use quorate_model::JobId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Turns {
    at_once: usize,
    lines: HashMap<Line, Weak<Semaphore>>,
    /// The lines that nobody is in are cleared out when there are this many.
    clear_at: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Line {
    Job(JobId),
    Namespace(u64),
}

impl Turns {
    pub(super) fn new(at_once: usize) -> Turns {
        Turns {
            at_once,
            lines: HashMap::new(),
            clear_at: 0,
        }
    }

    /// The turn lasts until what the future gives is dropped.
    pub(super) fn wait(
        &mut self,
        namespace: u64,
        job: JobId,
    ) -> impl Future<Output = [Option<OwnedSemaphorePermit>; 2]> + use<> {
        if self.lines.len() >= self.clear_at {
            self.lines.retain(|_, line| line.strong_count() > 0);
            self.clear_at = 2 * self.lines.len() + 64;
        }
        let [job, namespace] = [Line::Job(job), Line::Namespace(namespace)].map(|line| {
            let known = self.lines.entry(line).or_default();
            let line = (known.upgrade()).unwrap_or_else(|| Arc::new(Semaphore::new(self.at_once)));
            *known = Arc::downgrade(&line);
            line
        });
        async {
            [
                job.acquire_owned().await.ok(),
                namespace.acquire_owned().await.ok(),
            ]
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_crowd_of_one_job_holds_up_no_namespace_and_its_own_for_one_start() {
        let mut turns = Turns::new(1);
        let first = turns.wait(0, JobId(0)).await;
        let mut crowd = Vec::from_iter((0..10).map(|_| turns.wait(0, JobId(0)).boxed()));
        let mut neighbour = turns.wait(0, JobId(1)).boxed();
        for waiting in crowd.iter_mut().chain([&mut neighbour]) {
            assert!(waiting.now_or_never().is_none());
        }
        assert!(turns.wait(1, JobId(2)).now_or_never().is_some());
        drop(first);
        assert!((&mut crowd[0]).now_or_never().is_none());
        assert!(neighbour.now_or_never().is_some());
    }
}
