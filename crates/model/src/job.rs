//! What a user asks for: a trigger, an action, and the policies between them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::action::Action;
use crate::alert::Notify;
use crate::hash::stable_hash;
use crate::name::{Key, Name};
use crate::round::When;
use crate::time::{Span, Time};

/// A validated job with every default filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spec {
    pub key: Key,
    pub description: Option<Name>,
    pub timing: Timing,
    pub action: Arc<Action>,
    pub shards: Shards,
    pub placement: Placement,
    pub selector: BTreeMap<String, String>,
    /// The most attempts of this job that one worker runs at once.
    pub per_worker: Option<u32>,
    pub overlap: Overlap,
    pub grace: Span,
    pub missed: Missed,
    pub retries: u32,
    pub backoff: Span,
    pub timeout: Option<Span>,
    pub failover: bool,
    pub lease: Span,
    /// The most runs of this job's timers, or shards from a parent's result, under way at once.
    pub concurrency: u32,
    /// The most attempts of this job's timers that start in a second.
    pub rate: Option<u32>,
    pub notify: Box<[Notify]>,
    #[serde(default)]
    pub when: When,
    /// The parent whose result lists the shards. It takes the place of `shards`.
    #[serde(default)]
    pub shards_from: Option<Name>,
    #[serde(default)]
    pub pool: Option<Name>,
    /// It has series of its own among its namespace's metrics.
    #[serde(default)]
    pub metrics: bool,
}

/// Everything that decides a job's due times. Changing any of it reschedules the job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timing {
    pub trigger: Trigger,
    /// An IANA name, or an offset such as `+08:00`.
    pub timezone: Name,
    /// Both bounds are inclusive.
    pub start: Option<Time>,
    pub end: Option<Time>,
    /// A calendar in the job's namespace.
    pub calendar: Option<Name>,
    pub jitter: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trigger {
    /// Runs by hand, or by timers.
    None,
    Cron {
        expression: Name,
        dialect: Dialect,
    },
    Every(Span),
    Delay(Span),
    At(Time),
    /// Jobs in the same namespace.
    After(Vec<Name>),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    Unix,
    Quartz,
    Spring,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shards {
    Count(u32),
    Params(Vec<Name>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    #[default]
    Spread,
    Oldest,
    Every,
    Hash,
    LeastBusy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Overlap {
    #[default]
    Queue,
    Latest,
    Skip,
    Replace,
    Allow,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    #[default]
    Latest,
    All,
    Skip,
}

impl Overlap {
    pub fn may_skip(self) -> bool {
        !matches!(self, Overlap::Queue | Overlap::Allow)
    }
}

impl Spec {
    pub const DEFAULT_GRACE: Span = Span::seconds(30);
    pub const DEFAULT_BACKOFF: Span = Span::seconds(1);
    pub const DEFAULT_LEASE: Span = Span::seconds(10);
    pub const DEFAULT_HTTP_TIMEOUT: Span = Span::seconds(60);
    pub const DEFAULT_CALLBACK_TIMEOUT: Span = Span::hours(24);
    pub const DEFAULT_CONCURRENCY: u32 = 256;

    /// How long after each due time this job starts. It follows from the name, so it is stable.
    pub fn offset(&self) -> Span {
        match self.timing.jitter.0 {
            0 => Span::ZERO,
            jitter => Span(self.hash() % jitter),
        }
    }

    pub fn hash(&self) -> u64 {
        stable_hash(&[self.key.namespace.as_bytes(), self.key.name.as_bytes()])
    }

    pub fn parents(&self) -> &[Name] {
        match &self.timing.trigger {
            Trigger::After(parents) => parents,
            _ => &[],
        }
    }
}

impl Shards {
    pub fn count(&self) -> u32 {
        match self {
            Shards::Count(count) => *count,
            Shards::Params(params) => params.len() as u32,
        }
    }

    pub fn param(&self, index: u32) -> Option<&Name> {
        match self {
            Shards::Count(_) => None,
            Shards::Params(params) => params.get(index as usize),
        }
    }
}
