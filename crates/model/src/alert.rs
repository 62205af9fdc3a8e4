//! Whom a job tells of its runs, and what it tells them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::name::Key;
use crate::run::{Reason, RunId, Verdict};
use crate::secret::Value;
use crate::time::{Span, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notify {
    pub destination: Arc<Destination>,
    pub on: BTreeSet<Occasion>,
    /// A run that is unfinished this long after its due time is late.
    pub finish_within: Option<Span>,
}

/// Where alerts go. Jobs that name the same one share its rate limit, and their alerts are grouped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub url: Value,
    pub format: Format,
    /// The key with which a webhook, DingTalk or Feishu wants messages signed.
    pub sign: Option<Value>,
    /// The sender and the recipients of e-mail.
    pub from: Option<String>,
    pub to: Vec<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, Value>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[schema(as = AlertFormat)]
pub enum Format {
    Webhook,
    Email,
    Slack,
    DingTalk,
    WeCom,
    Feishu,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Occasion {
    Failed,
    Lost,
    Skipped,
    /// A run is unfinished at `finish_within` after its due time.
    Late,
    /// The first success after an alert of one of those four.
    Recovered,
    Cancelled,
    Succeeded,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alert {
    pub occasion: Occasion,
    pub job: Key,
    pub run: RunId,
    pub due: Time,
    /// `None` if the run was late.
    pub verdict: Option<Verdict>,
    pub raised: Time,
    /// How many alerts it stands for. When many wait, those of one job and occasion are merged.
    pub count: u64,
}

impl Occasion {
    /// A skip that follows from a person's pause or edit is no news to anyone.
    pub fn of(verdict: Verdict) -> Option<Occasion> {
        Some(match verdict {
            Verdict::Skipped(Reason::Paused | Reason::JobChanged | Reason::Declined) => {
                return None;
            }
            Verdict::Skipped(_) => Occasion::Skipped,
            Verdict::Failed(_) => Occasion::Failed,
            Verdict::Lost(_) => Occasion::Lost,
            Verdict::Cancelled(_) => Occasion::Cancelled,
            Verdict::Succeeded => Occasion::Succeeded,
        })
    }

    pub fn is_trouble(self) -> bool {
        self < Occasion::Recovered
    }
}

impl Notify {
    /// A skipped run is never late, but whoever set a deadline must hear that it was not met.
    pub fn usual_occasions(finish_within: Option<Span>) -> BTreeSet<Occasion> {
        let deadline = finish_within.map(|_| [Occasion::Skipped, Occasion::Late]);
        let always = [Occasion::Failed, Occasion::Lost];
        always
            .into_iter()
            .chain(deadline.into_iter().flatten())
            .collect()
    }
}
