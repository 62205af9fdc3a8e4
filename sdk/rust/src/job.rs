//! A builder of the API's definition of a job.

use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Dialect, HandlerDoc, JobDoc, Missed, Overlap, Placement, ShardsDoc, When};

/// A job to declare or put. Each method sets the field of that name in a job file. The cluster checks
/// the values. For a field that has no method, such as `http` or `notify`, use [`Job::with`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Job(pub(crate) JobDoc);

/// Defines a method for each optional field of the document that a builder wraps.
macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $value:ty;)*) => {$(
        $(#[$doc])*
        pub fn $field(mut self, $field: $value) -> Self {
            self.0.$field = Some($field.into());
            self
        }
    )*};
}
pub(crate) use setters;

impl Job {
    /// A job with no trigger runs by hand, or by its timers.
    pub fn new(name: impl Into<String>) -> Job {
        Job(JobDoc {
            name: Some(name.into()),
            ..JobDoc::default()
        })
    }

    setters! {
        /// A note for people.
        description: impl Into<String>;
        /// Makes it due by a cron expression.
        cron: impl Into<String>;
        /// How `cron` is read.
        dialect: Dialect;
        /// Makes it due at a fixed rate.
        every: Duration;
        /// Makes it due this long after its last run ends.
        delay: Duration;
        /// Makes it due once.
        at: Timestamp;
        /// How the jobs in `after` must have ended.
        when: When;
        /// No due time is earlier.
        start: Timestamp;
        /// No due time is later.
        end: Timestamp;
        /// Keeps only the due times on the days of this calendar.
        calendar: impl Into<String>;
        /// Starts each run late by a fixed part of this.
        jitter: Duration;
        /// An IANA name or an offset.
        timezone: impl Into<String>;
        /// A parent whose result is an array of strings, each of which makes one shard.
        shards_from: impl Into<String>;
        /// Which workers get the shards.
        placement: Placement;
        /// The most attempts that one worker runs at once.
        per_worker: u32;
        /// Its attempts count against this pool's size.
        pool: impl Into<String>;
        /// What a shard does while its last attempt still runs.
        overlap: Overlap;
        /// How late a due time still starts.
        grace: Duration;
        /// What becomes of due times older than `grace`.
        missed: Missed;
        /// Further attempts after one fails.
        retries: u32;
        /// The wait before the first retry, which then doubles.
        backoff: Duration;
        /// An attempt is told to stop after this long.
        timeout: Duration;
        /// Whether an attempt starts again elsewhere once its worker has been silent for `lease`.
        failover: bool;
        /// How long a worker may be silent before its attempts are lost.
        lease: Duration;
        /// The most runs of its timers, or shards from `shards_from`, under way at once.
        concurrency: u32;
        /// The most attempts of its timers that start in a second.
        rate: u32;
        /// Whether it has series of its own in the cluster's metrics.
        metrics: bool;
        /// Creates it paused, and leaves one that exists as it is.
        start_paused: bool;
    }

    /// Makes it due once these jobs have ended.
    pub fn after(self, parents: impl IntoIterator<Item: Into<String>>) -> Job {
        self.with(|job| job.after = Some(parents.into_iter().map(Into::into).collect()))
    }

    /// Gives each run this many shards.
    pub fn shards(self, count: u32) -> Job {
        self.with(|job| job.shards = Some(ShardsDoc::Count(count)))
    }

    /// Gives each run one shard for each parameter.
    pub fn shard_params(self, params: impl IntoIterator<Item: Into<String>>) -> Job {
        let params = params.into_iter().map(Into::into).collect();
        self.with(|job| job.shards = Some(ShardsDoc::Params(params)))
    }

    /// Adds a label that a worker must have.
    pub fn selector(self, label: impl Into<String>, value: impl Into<String>) -> Job {
        self.with(|job| {
            (job.selector.get_or_insert_default()).insert(label.into(), value.into());
        })
    }

    /// Names the function that runs it. A declared job needs none.
    pub fn handler(self, group: impl Into<String>, name: impl Into<String>) -> Job {
        self.with(|job| {
            let handler: &mut HandlerDoc = job.handler.get_or_insert_default();
            (handler.group, handler.name) = (group.into(), name.into());
        })
    }

    /// Text that the handler gets on every run.
    pub fn param(self, param: impl Into<String>) -> Job {
        self.with(|job| job.handler.get_or_insert_default().param = Some(param.into()))
    }

    /// Changes any field.
    pub fn with(mut self, change: impl FnOnce(&mut JobDoc)) -> Job {
        change(&mut self.0);
        self
    }

    pub(crate) fn name(&self) -> &str {
        self.0.name.as_deref().unwrap_or_default()
    }
}

impl From<JobDoc> for Job {
    fn from(definition: JobDoc) -> Job {
        Job(definition)
    }
}
