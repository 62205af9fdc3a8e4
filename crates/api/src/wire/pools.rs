//! Pools as they are read.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pool {
    pub name: String,
    /// The most attempts at once.
    pub size: u32,
    /// Attempts that are running, or are lost and still held. It can be over `size` for a while after
    /// that was lowered.
    pub used: u32,
}
