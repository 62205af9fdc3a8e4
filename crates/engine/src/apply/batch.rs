//! Small requests of several callers that share a log entry. Each is taken or refused by itself.

use std::collections::BTreeMap;

use quorate_model::{Callback, JobId};

use crate::command::reply::Answer;
use crate::command::request::{BatchedRequest, Request};
use crate::refusal::Refusal;
use crate::state::State;

impl State {
    /// Gives the answers in the order of the requests. All their callers wait at the same time, so
    /// none can tell that the callbacks come last, by job.
    pub(super) fn apply_batch(
        &mut self,
        batch: Vec<BatchedRequest>,
    ) -> Vec<Result<Answer, Refusal>> {
        let mut answers = vec![Ok(Answer::Done); batch.len()];
        let mut by_job = BTreeMap::<JobId, (Vec<usize>, Vec<Callback>)>::new();
        for (place, BatchedRequest { by, token, request }) in batch.into_iter().enumerate() {
            match request {
                _ if token.is_some_and(|digest| self.tokens.with_digest(&digest).is_none()) => {
                    answers[place] = Err(Refusal::TokenRevoked)
                }
                Request::Callback(callback) => {
                    let (places, callbacks) = by_job.entry(callback.ticket.run.job).or_default();
                    places.push(place);
                    callbacks.push(callback);
                }
                request => answers[place] = self.request(&by, request),
            }
        }
        for (job, (places, callbacks)) in by_job {
            for (place, answer) in places
                .into_iter()
                .zip(self.call_back_together(job, callbacks))
            {
                answers[place] = answer;
            }
        }
        answers
    }
}
