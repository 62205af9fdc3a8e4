//! Fetches what a run's parents gave it, once for all of its shards on this worker.
//!
//! Nothing here waits for memory. The leader offers an attempt only when its inputs have room.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use quorate_model::limits::{CACHED_INPUT_BYTES, CACHED_INPUTS};
use quorate_model::{JobId, RunId, Time};
use tokio::sync::{OnceCell, Semaphore};
use tracing::debug;

use crate::driver::Unanswered;
use crate::shared_values::SharedValues;

/// The inputs of a run that has no parents.
pub(crate) const NO_INPUTS: &str = "{}";
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// Each may take a connection. They are counted by job, so that no job waits behind another's burst.
const FETCHES_PER_JOB: usize = 64;

/// The JSON of a run's inputs, or why the cluster will not give them.
pub type InputsAnswer = Result<Result<String, String>, Unanswered>;
/// Asks the cluster once.
pub type InputsSource = Box<dyn Fn(RunId) -> BoxFuture<'static, InputsAnswer> + Send + Sync>;

/// A run, and the version of its inputs that a grant names.
pub type Version = (RunId, Time);

pub struct InputsFetcher {
    source: InputsSource,
    in_use: SharedValues<Version, OnceCell<String>>,
    fetches: SharedValues<JobId, Semaphore>,
    /// These stay in use for their runs' later shards. The latest come first.
    cache: Mutex<VecDeque<Inputs>>,
}

/// The one copy of a run's inputs that its attempts share.
#[derive(Clone)]
pub struct Inputs(Arc<OnceCell<String>>);

impl InputsFetcher {
    pub fn new(source: InputsSource) -> InputsFetcher {
        InputsFetcher {
            source,
            in_use: SharedValues::default(),
            fetches: SharedValues::default(),
            cache: Mutex::default(),
        }
    }

    /// This waits without limit for a leader, and is safe to cancel.
    pub async fn fetch(&self, version: Version) -> Result<Inputs, String> {
        let inputs = Inputs(self.in_use.get_or(version, OnceCell::new));
        let asking = || self.ask_until_answered(version.0);
        inputs.0.get_or_try_init(asking).await?;
        self.cache(&inputs);
        Ok(inputs)
    }

    async fn ask_until_answered(&self, run: RunId) -> Result<String, String> {
        let fetches = (self.fetches).get_or(run.job, || Semaphore::new(FETCHES_PER_JOB));
        let _turn = fetches.acquire().await;
        loop {
            match (self.source)(run).await {
                Ok(answer) => return answer,
                Err(cause) => debug!(%run, "asking again for a run's inputs: {cause}"),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn cache(&self, inputs: &Inputs) {
        if inputs.json().len() > CACHED_INPUT_BYTES {
            return;
        }
        let (mut cache, mut bytes) = (self.cache.lock(), 0);
        cache.retain(|each| !Arc::ptr_eq(&each.0, &inputs.0));
        cache.push_front(inputs.clone());
        let fitting = cache.iter().take(CACHED_INPUTS).take_while(|each| {
            bytes += each.json().len();
            bytes <= CACHED_INPUT_BYTES
        });
        let kept = fitting.count();
        cache.truncate(kept);
    }
}

impl Inputs {
    pub fn json(&self) -> &str {
        self.0.get().expect("only fetched inputs are given out")
    }
}

impl AsRef<[u8]> for Inputs {
    fn as_ref(&self) -> &[u8] {
        self.json().as_bytes()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::FutureExt;

    use super::*;

    fn version(job: u64, number: u64) -> Version {
        let job = JobId(job);
        (RunId { job, number }, Time(0))
    }

    /// With the count of its requests.
    fn fetcher(
        answer: fn() -> BoxFuture<'static, InputsAnswer>,
    ) -> (InputsFetcher, Arc<AtomicUsize>) {
        let asked = Arc::new(AtomicUsize::new(0));
        let counter = asked.clone();
        let source = move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            answer()
        };
        (InputsFetcher::new(Box::new(source)), asked)
    }

    #[test]
    fn a_job_fetches_for_many_runs_at_once_and_holds_up_no_other_job() {
        let (fetcher, asked) = fetcher(|| std::future::pending().boxed());
        let versions = (0..1000).map(|number| version(1, number));
        let fetches = (versions.chain([version(2, 0)])).map(|each| Box::pin(fetcher.fetch(each)));
        let mut fetches = Vec::from_iter(fetches);
        assert!(fetches.iter_mut().all(|each| each.now_or_never().is_none()));
        assert_eq!(asked.load(Ordering::Relaxed), FETCHES_PER_JOB + 1);
    }

    #[test]
    fn inputs_too_large_for_the_cache_are_shared_while_in_use_and_then_dropped() {
        let (fetcher, asked) =
            fetcher(|| async { Ok(Ok("1".repeat(CACHED_INPUT_BYTES + 1))) }.boxed());
        let fetch = || fetcher.fetch(version(1, 1)).now_or_never().unwrap();
        let held = [fetch(), fetch()];
        assert_eq!(asked.load(Ordering::Relaxed), 1);
        drop(held);
        fetch().unwrap();
        assert_eq!(asked.load(Ordering::Relaxed), 2);
    }
}
