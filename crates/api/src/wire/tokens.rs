//! Tokens and roles.

use quorate_model::Role;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub role: Role,
    /// The only namespace that it reaches. Left out, it reaches all.
    #[serde(default)]
    pub namespace: Option<String>,
    /// For the role `app`: the only group whose jobs it changes and runs. Left out, it has no such limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// A duration such as `90d`, or a time. Left out, it lasts until it is revoked.
    #[serde(default)]
    pub expires: Option<String>,
}

/// A token without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub name: String,
    pub role: Role,
    pub namespace: Option<String>,
    #[serde(default)]
    pub group: Option<String>,
    pub expires_at: Option<Stamp>,
    /// Null for the admin token, which comes from the cluster's secret, and for a person.
    pub created_by: Option<String>,
    pub created_at: Option<Stamp>,
}

/// Who makes a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Caller {
    #[serde(flatten)]
    pub token: Token,
    /// Whether it may begin a maintenance window, and send trial alerts.
    pub may_maintain: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// Shown this once.
    pub token: String,
    #[serde(flatten)]
    pub about: Token,
}
