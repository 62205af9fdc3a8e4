//! Lets the leader alone find out that a request's timers are all new.
//!
//! In a large store, looking for a key that is not there is most of what a put costs, and every
//! replica would do it while firing waits. So the leader looks first, in a copy of the state, and
//! says in the command what it saw. That still holds when the command is applied unless the job has
//! gained a key since, and then the command is an ordinary put.

use quorate_model::Timer;
use serde::{Deserialize, Serialize};

use crate::command::request::{JobRequest, Request};
use crate::state::State;
use crate::store::key::OwnerId;

/// Changes whenever a job's timers gain a key, and is never the same for two jobs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeysVersion {
    pub(super) owner: OwnerId,
    pub(super) added: u64,
}

impl State {
    /// Marks a large put of timers whose keys all differ and are all unknown. It reads the store for each.
    pub fn mark_new_timers(&self, request: &mut Request) {
        let is_bulk = request.is_bulk();
        match request {
            Request::Once { request, .. } | Request::WithinGroup { request, .. } => {
                self.mark_new_timers(request)
            }
            Request::Job { job, request } if is_bulk => {
                if let JobRequest::PutTimers(timers) = request
                    && let Some(job) = self.job_named(job)
                    && are_new(timers, |key| job.timers.has(self.store(), key))
                {
                    *request = JobRequest::PutNewTimers {
                        timers: std::mem::take(timers),
                        unknown_at: job.timers.keys_version(),
                    };
                }
            }
            _ => {}
        }
    }
}

/// In the order of the keys, look-ups share their blocks of the store.
fn are_new(timers: &[Timer], is_known: impl Fn(&str) -> bool) -> bool {
    let mut keys = Vec::from_iter(timers.iter().map(Timer::key));
    keys.sort_unstable();
    keys.windows(2).all(|pair| pair[0] != pair[1]) && !keys.into_iter().any(is_known)
}
