//! Maintenance windows.

use quorate_model::Span;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::common::Stamp;
use crate::document::optional_text;

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PauseAll {
    /// How long the window lasts. Default: until someone ends it.
    #[serde(rename = "for", with = "optional_text")]
    #[schema(value_type = Option<String>, example = "2h")]
    pub length: Option<Span>,
}

/// A time in which nothing starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct MaintenanceWindow {
    /// `*` stands for the cluster.
    pub namespace: String,
    /// Who last began it, or changed its end.
    pub by: String,
    pub since: Stamp,
    /// Null if it lasts until someone ends it.
    pub until: Option<Stamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Maintenance {
    /// Those that are open, and stop any of the namespaces that were asked about.
    pub windows: Vec<MaintenanceWindow>,
    /// Their attempts that are still running.
    pub running: u64,
}
