//! The global options, which say where the cluster is and how to print its answers.

use std::path::PathBuf;

use anyhow::Result;
use quorate_client::{Client, Target};

use super::api::ApiClient;
use super::discovery;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster options")]
pub(crate) struct ClusterOptions {
    /// Connect as the admin to the node that has this node file
    #[arg(long, short, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// URLs of nodes, separated by commas [default: QUORATE_SERVER]
    #[arg(long, global = true, value_name = "URLS")]
    server: Option<String>,
    /// The jobs' namespace; in a list, '*' is all of them
    #[arg(
        long,
        short,
        global = true,
        env = "QUORATE_NAMESPACE",
        hide_env_values = true,
        value_name = "NAME"
    )]
    pub(crate) namespace: Option<String>,
    /// Print the API's answer as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

impl ClusterOptions {
    pub(crate) fn server(&self) -> Option<&str> {
        self.server.as_deref()
    }

    pub(crate) fn target(&self) -> Result<Target> {
        discovery::find(self.server(), self.config.as_deref())
    }

    pub(crate) fn connect(&self) -> Result<ApiClient> {
        Ok(ApiClient {
            client: Client::new(self.target()?)?,
            namespace: self.namespace.clone().filter(|name| !name.is_empty()),
            json: self.json,
        })
    }
}
