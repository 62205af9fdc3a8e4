//! Finds the cluster that a command is meant for, and calls its API.
//!
//! A token that is derived from a cluster's secret never goes to a server that only the environment
//! names, nor to the port of a `quorate dev` that has ended. The token of `quorate login` goes only to
//! the servers that it was got from.

mod answers;
mod api;
pub(crate) mod dev_folder;
pub(crate) mod discovery;
pub(crate) mod logins;
mod options;

pub(crate) use answers::Pages;
pub(crate) use api::{ApiClient, once};
pub(crate) use options::ClusterOptions;
