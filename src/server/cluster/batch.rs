//! Sends single timer writes to the leader together.
//!
//! Most of a small write's cost is its commit. So one batch is in flight at a time, and the writes
//! that arrive meanwhile share the next. A write that arrives alone does not wait.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use quorate_engine::{Answer, BatchedRequest};
use quorate_model::limits::WRITES_PER_BATCH;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::handle::{Cluster, ClusterError, DEADLINE};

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
            let batch = self.take_batch();
            let Some(deadline) = batch.first().map(|oldest| oldest.deadline) else {
                return;
            };
            let (requests, callers): (Vec<_>, Vec<_>) = (batch.into_iter())
                .map(|each| (each.request, each.answer))
                .unzip();
            let answers = match cluster.submit_batch(requests, deadline).await {
                Ok(answers) => Vec::from_iter(answers.into_iter().map(|each| Ok(each?))),
                Err(error) => vec![Err(error); callers.len()],
            };
            for (caller, answer) in callers.into_iter().zip(answers) {
                caller.send(answer).ok();
            }
        }
    }

    /// An empty batch ends the sending.
    fn take_batch(&self) -> Vec<Waiting> {
        let mut queue = self.0.lock();
        let count = queue.waiting.len().min(WRITES_PER_BATCH);
        queue.is_sending = count > 0;
        queue.waiting.drain(..count).collect()
    }
}
