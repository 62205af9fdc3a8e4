//! Who may call the API, apart from the holder of the cluster's secret.

use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::time::Time;

/// The name of the token that follows from the secret. No other token can take it.
pub const ADMIN: &str = "admin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Reads jobs, runs, logs and timers.
    Read,
    /// Also triggers, pauses and cancels.
    Operator,
    /// Also serves handlers, and manages handler jobs and timers.
    App,
    /// Only runs what it is assigned.
    Worker,
    Admin,
}

/// What the cluster keeps of a token. Its text is shown once, and never stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub name: Name,
    /// The SHA-256 of its text.
    pub digest: [u8; 32],
    pub role: Role,
    /// It reaches this namespace only.
    pub namespace: Option<Name>,
    pub expires: Option<Time>,
    /// It changes only this group's handler jobs, and joins only this group. Only for `App`.
    #[serde(default)]
    pub group: Option<Name>,
}

/// One sign-in to the console with a token. Sign-ins are ordered by when they expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SignIn {
    pub expires: Time,
    pub id: u64,
}

impl Token {
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }
}
