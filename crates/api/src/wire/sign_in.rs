//! Single sign-on.

use quorate_model::Role;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::common::Stamp;

/// Both fields are null if the node has no `[oidc]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SignInProvider {
    pub issuer: Option<String>,
    /// The console that the provider sends a browser back to.
    pub console_url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SignInClient {
    /// It gets a cookie.
    Console,
    /// It gets a token.
    Terminal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartSignIn {
    pub client: SignInClient,
    /// For a terminal: the port on `127.0.0.1` to which the browser brings the provider's answer. Left
    /// out, the browser shows the answer for pasting.
    #[serde(default)]
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StartedSignIn {
    /// For the person's browser.
    pub url: String,
    /// The provider's answer repeats it.
    pub state: String,
    /// It finishes this sign-in on any node, so keep it secret.
    pub ticket: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishSignIn {
    pub ticket: String,
    /// The query with which the provider sent the browser back.
    pub answer: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SignedIn {
    pub name: String,
    /// The first is the role of calls that name no namespace.
    pub roles: Vec<NamespaceRole>,
    pub expires_at: Stamp,
    /// For a terminal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NamespaceRole {
    pub role: Role,
    /// Null for all.
    pub namespace: Option<String>,
}
