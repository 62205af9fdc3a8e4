//! Sends single timer writes and callbacks to the leader together.
//!
//! Most of a small write's cost is its commit. So one batch is in flight at a time, and the writes
//! that arrive meanwhile share the next. A write that arrives alone does not wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use quorate_engine::{Answer, BatchedRequest};
use quorate_model::limits::WRITES_PER_BATCH;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::handle::{Cluster, ClusterError, DEADLINE};

/// A batch has the deadline of its oldest write, so one with less time left than this is not sent.
const LEAST_TIME: Duration = Duration::from_millis(500);

type Answered = Result<Answer, ClusterError>;

#[derive(Default)]
pub(super) struct Batcher(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Waiting>,
    is_sending: bool,
}

struct Waiting {
    request: BatchedRequest,
    deadline: Instant,
    answer: oneshot::Sender<Answered>,
}

impl Batcher {
    pub(super) async fn submit(
        self: &Arc<Self>,
        cluster: &Cluster,
        request: BatchedRequest,
    ) -> Answered {
        let (answer, answered) = oneshot::channel();
        let was_sending = {
            let mut queue = self.0.lock();
            queue.waiting.push_back(Waiting {
                request,
                deadline: Instant::now() + DEADLINE,
                answer,
            });
            std::mem::replace(&mut queue.is_sending, true)
        };
        if !was_sending {
            // It is a task of its own, since this caller may hang up while others wait.
            tokio::spawn(self.clone().send_all(cluster.clone()));
        }
        answered.await.unwrap_or(Err(ClusterError::OutcomeUnknown))
    }

    async fn send_all(self: Arc<Self>, cluster: Cluster) {
        loop {
            // This lets the calls that have arrived already join the batch.
            tokio::task::yield_now().await;
            let batch = self.0.lock().take_batch(Instant::now());
            let Some(deadline) = batch.first().map(|oldest| oldest.deadline) else {
                return;
            };
            let requests = batch.iter().map(|each| each.request.clone()).collect();
            let answers = match cluster.submit_batch(requests, deadline).await {
                Ok(answers) => Vec::from_iter(answers.into_iter().map(|each| Ok(each?))),
                // Nothing was changed, and the newer writes still have time.
                Err(ClusterError::NoQuorum) if Instant::now() + LEAST_TIME >= deadline => {
                    let waiting = &mut self.0.lock().waiting;
                    batch
                        .into_iter()
                        .rev()
                        .for_each(|each| waiting.push_front(each));
                    continue;
                }
                Err(error) => vec![Err(error); batch.len()],
            };
            for (caller, answer) in batch.into_iter().zip(answers) {
                caller.answer.send(answer).ok();
            }
        }
    }
}

impl Queue {
    /// Refuses the writes that are out of time. An empty batch ends the sending.
    fn take_batch(&mut self, now: Instant) -> Vec<Waiting> {
        let is_late = |each: &mut Waiting| each.deadline <= now + LEAST_TIME;
        while let Some(late) = self.waiting.pop_front_if(is_late) {
            late.answer.send(Err(ClusterError::NoQuorum)).ok();
        }
        let count = self.waiting.len().min(WRITES_PER_BATCH);
        self.is_sending = count > 0;
        self.waiting.drain(..count).collect()
    }
}

#[cfg(test)]
mod tests {
    use quorate_engine::Request;

    use super::*;

    #[test]
    fn a_write_that_is_nearly_out_of_time_does_not_cut_a_newer_ones_short() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        let [mut old, mut new] = [Duration::from_millis(10), DEADLINE].map(|left| {
            let (answer, answered) = oneshot::channel();
            let request = BatchedRequest {
                by: "shop".into(),
                token: None,
                request: Request::RepairCursors,
            };
            queue.waiting.push_back(Waiting {
                request,
                deadline: now + left,
                answer,
            });
            answered
        });
        let batch = queue.take_batch(now);
        assert_eq!(batch[0].deadline, now + DEADLINE);
        assert_eq!(old.try_recv(), Ok(Err(ClusterError::NoQuorum)));
        assert!(new.try_recv().is_err());
    }
}
