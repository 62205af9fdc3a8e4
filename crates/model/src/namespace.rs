//! What is set for all the jobs of a namespace.

use serde::{Deserialize, Serialize};

use crate::time::Span;

/// What it leaves out comes from the settings of [`Namespace::ALL`], or else is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    /// How long finished runs are kept.
    pub keep: Option<Span>,
}

impl Namespace {
    /// The name that stands for every namespace.
    pub const ALL: &str = "*";
}
