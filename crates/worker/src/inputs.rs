//! Fetches what a run's parents gave it, once for all of its shards on this worker.
//!
//! A job's attempts take turns to fetch, and each then waits for room in the job's budget, which it
//! keeps for as long as it holds its inputs. So however many attempts wait, a job has only that
//! budget in memory, and the inputs of the one whose turn it is. No job waits for another.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use quorate_model::limits::{CACHED_INPUT_BYTES, CACHED_INPUTS, HELD_INPUT_BYTES};
use quorate_model::{JobId, RunId, Time};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tracing::debug;

use crate::driver::Unanswered;

/// The inputs of a run that has no parents.
pub(crate) const NO_INPUTS: &str = "{}";
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// The JSON of a run's inputs, or why the cluster will not give them.
pub type InputsAnswer = Result<Result<String, String>, Unanswered>;
/// Asks the cluster once.
pub type InputsSource = Box<dyn Fn(RunId) -> BoxFuture<'static, InputsAnswer> + Send + Sync>;

/// A run, and the version of its inputs that a grant names.
type Version = (RunId, Time);

pub(crate) struct InputsFetcher {
    source: InputsSource,
    /// The most recently used come first.
    cache: parking_lot::Mutex<VecDeque<(Version, Arc<str>)>>,
    budgets: parking_lot::Mutex<HashMap<JobId, Weak<Budget>>>,
}

struct Budget {
    turn: Mutex<()>,
    bytes: Arc<Semaphore>,
}

/// One attempt's inputs. Dropping them makes room for another's.
pub(crate) struct Inputs {
    json: Arc<str>,
    _room: (OwnedSemaphorePermit, Arc<Budget>),
}

impl InputsFetcher {
    pub(crate) fn new(source: InputsSource) -> InputsFetcher {
        InputsFetcher {
            source,
            cache: Default::default(),
            budgets: Default::default(),
        }
    }

    /// This waits without limit for a leader, and is safe to cancel. The attempt will make that many
    /// `copies` of its inputs.
    pub(crate) async fn fetch(&self, version: Version, copies: usize) -> Result<Inputs, String> {
        let budget = self.budget_of(version.0.job);
        let _turn = budget.turn.lock().await;
        let json = match self.take_cached(version) {
            Some(json) => json,
            None => self.ask_until_answered(version.0).await?.into(),
        };
        self.cache(version, json.clone());
        let size = json.len().saturating_mul(copies).min(HELD_INPUT_BYTES);
        let room = budget.bytes.clone().acquire_many_owned(size as u32).await;
        let _room = (room.expect("it is never closed"), budget.clone());
        Ok(Inputs { json, _room })
    }

    async fn ask_until_answered(&self, run: RunId) -> Result<String, String> {
        loop {
            match (self.source)(run).await {
                Ok(answer) => return answer,
                Err(cause) => debug!(%run, "asking again for a run's inputs: {cause}"),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn budget_of(&self, job: JobId) -> Arc<Budget> {
        let mut budgets = self.budgets.lock();
        if let Some(budget) = budgets.get(&job).and_then(Weak::upgrade) {
            return budget;
        }
        // Idle jobs are dropped only when the table would otherwise grow.
        if budgets.len() == budgets.capacity() {
            budgets.retain(|_, budget| budget.strong_count() > 0);
        }
        let budget = Arc::new(Budget {
            turn: Mutex::new(()),
            bytes: Arc::new(Semaphore::new(HELD_INPUT_BYTES)),
        });
        budgets.insert(job, Arc::downgrade(&budget));
        budget
    }

    fn take_cached(&self, version: Version) -> Option<Arc<str>> {
        let mut cache = self.cache.lock();
        let position = cache.iter().position(|(each, _)| *each == version)?;
        cache.remove(position).map(|(_, json)| json)
    }

    /// The newest stays whatever its size, since its run's other shards are likely to follow.
    fn cache(&self, version: Version, json: Arc<str>) {
        let mut cache = self.cache.lock();
        let mut bytes = json.len();
        let fitting = cache
            .iter()
            .take(CACHED_INPUTS - 1)
            .take_while(|(_, each)| {
                bytes += each.len();
                bytes <= CACHED_INPUT_BYTES
            });
        let kept = fitting.count();
        cache.truncate(kept);
        cache.push_front((version, json));
    }
}

impl Inputs {
    pub(crate) fn json(&self) -> &str {
        &self.json
    }
}

impl AsRef<[u8]> for Inputs {
    fn as_ref(&self) -> &[u8] {
        self.json.as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_job_whose_budget_is_full_waits_for_room_and_holds_up_no_other_job() {
        let source = |_| async { Ok(Ok("x".repeat(1024))) }.boxed();
        let fetcher = InputsFetcher::new(Box::new(source));
        let half = |job| {
            let (job, number) = (JobId(job), 1);
            fetcher.fetch((RunId { job, number }, Time(0)), HELD_INPUT_BYTES / 2048)
        };
        let held = [half(1), half(1)].map(|fetch| fetch.now_or_never().unwrap());
        let mut third = Box::pin(half(1));
        assert!((&mut third).now_or_never().is_none());
        assert!(half(2).now_or_never().is_some());
        drop(held);
        assert!(third.now_or_never().is_some());
    }
}
