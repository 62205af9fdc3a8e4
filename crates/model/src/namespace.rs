//! What is set for many jobs at once: those of a namespace, and those that share a pool.

use serde::{Deserialize, Serialize};

use crate::alert::Notify;
use crate::time::Span;

/// What it leaves out comes from the settings of [`Namespace::ALL`], or else is the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    /// How long finished runs are kept.
    pub keep: Option<Span>,
    /// The most attempts of its jobs at once.
    #[serde(default)]
    pub slots: Option<u32>,
    /// For its jobs that have none of their own. An empty list keeps that of `*` from them.
    #[serde(default)]
    pub notify: Option<Box<[Notify]>>,
}

/// Room for attempts, which jobs of any namespace may share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub size: u32,
}

impl Pool {
    /// A pool whose name starts with this is a lock. It is never defined, has room for one attempt, and belongs to
    /// its job's namespace. So an application can keep its own jobs apart without an admin.
    pub const LOCK_PREFIX: &str = "lock:";

    pub fn is_lock(name: &str) -> bool {
        name.starts_with(Pool::LOCK_PREFIX)
    }
}

impl Namespace {
    /// The name that stands for every namespace.
    pub const ALL: &str = "*";
}
