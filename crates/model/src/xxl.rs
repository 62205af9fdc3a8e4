//! What a job that XXL-JOB executors run has beyond a handler's group, name and parameter.

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::time::Span;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Xxl {
    /// The `jobId` that executors see. Jobs that share one take turns on an executor.
    pub id: Option<u32>,
    pub route: Option<Route>,
    pub glue: Option<Glue>,
    /// If there are any, only these executors run the job, and they need not register.
    pub addresses: Vec<Name>,
}

/// XXL-JOB's routing strategies. Its broadcast is `Placement::Every`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    First,
    Last,
    Round,
    Random,
    ConsistentHash,
    LeastFrequentlyUsed,
    LeastRecentlyUsed,
    Failover,
    Busyover,
}

/// Code that the executor is sent with each attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Glue {
    pub language: Language,
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Groovy,
    Shell,
    Python,
    Python2,
    Php,
    Nodejs,
    Powershell,
}

impl Xxl {
    /// Longer than the 30 s after which a Java executor sends a failed callback again.
    pub const DEFAULT_LEASE: Span = Span::seconds(45);

    /// Whether the executor at that address may run the job.
    pub(crate) fn admits(&self, executor: &str) -> bool {
        let same = |address: &Name| {
            (address.trim_end_matches('/')).eq_ignore_ascii_case(executor.trim_end_matches('/'))
        };
        self.addresses.is_empty() || self.addresses.iter().any(same)
    }

    pub(crate) fn size(&self) -> usize {
        let addresses = self.addresses.iter().map(|address| address.len());
        self.glue.as_ref().map_or(0, |glue| glue.source.len()) + addresses.sum::<usize>()
    }
}
