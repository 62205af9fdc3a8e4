//! The audit log.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

/// Something that someone changed, or did by hand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub at: Stamp,
    /// The token's name, then the `Quorate-Actor` in brackets if there was one. It is a node's name
    /// for what the cluster did by itself.
    pub by: String,
    /// A word such as `created`, `edited`, `deleted`, `triggered`, `revoked` or `signed_in`.
    pub action: String,
    /// The name of what it was done to, or `cluster`.
    pub target: String,
    /// What the target is: `job`, `calendar`, `pool`, `namespace`, `token`, `node`, `worker` or
    /// `cluster`.
    pub kind: String,
    /// Null for what belongs to the cluster as a whole.
    pub namespace: Option<String>,
    /// For a person, such as which run was cancelled.
    pub detail: Option<String>,
}
