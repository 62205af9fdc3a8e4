//! How to reach a cluster.

use std::path::PathBuf;

use quorate_client::outbound::{roots_in, system_roots};
use quorate_client::{Target, server_url};
use quorate_worker::driver::random_number;

use crate::Error;

/// How to reach a cluster. Whatever is left empty is read from the environment.
// It has no `Debug`, which would print the token.
#[derive(Clone, Default)]
pub struct Config {
    /// The nodes' URLs. Default: `QUORATE_SERVER`, with commas between them.
    pub servers: Vec<String>,
    /// Default: `QUORATE_TOKEN`.
    pub token: Option<String>,
    /// Default: `QUORATE_NAMESPACE`, or else the token's, or else `default`.
    pub namespace: Option<String>,
    /// A file with what `quorate ca` prints. No other CA is then trusted. Default: `QUORATE_CA`, or
    /// else the system's CAs.
    pub ca_file: Option<PathBuf>,
}

impl Config {
    /// A client that starts at a random node, and its namespace.
    pub(crate) fn connect(self) -> Result<(quorate_client::Client, Option<String>), Error> {
        let listed = match self.servers.is_empty() {
            true => variable("QUORATE_SERVER").unwrap_or_default(),
            false => self.servers.join(","),
        };
        let servers = listed.split(',').filter_map(trimmed);
        let servers: Result<Vec<_>, _> = servers.map(|text| server_url(&text)).collect();
        let servers = servers.map_err(Error::invalid)?;
        if servers.is_empty() {
            return Err(Error::invalid("set QUORATE_SERVER, or Config::servers"));
        }
        let (token, token_source) = match self.token.as_deref().and_then(trimmed) {
            Some(token) => (Some(token), "Config::token"),
            None => (variable("QUORATE_TOKEN"), "QUORATE_TOKEN"),
        };
        let roots = match (self.ca_file, variable("QUORATE_CA")) {
            (Some(file), _) => roots_in(&file, "Config::ca_file"),
            (None, Some(file)) => roots_in(file.as_ref(), "QUORATE_CA"),
            (None, None) => Ok(system_roots()),
        };
        let target = Target {
            servers,
            token: token.ok_or_else(|| Error::invalid("set QUORATE_TOKEN, or Config::token"))?,
            token_source: token_source.into(),
            roots: roots.map_err(Error::invalid)?,
        };
        let client = quorate_client::Client::new(target).map_err(Error::invalid)?;
        let namespace = self.namespace.as_deref().and_then(trimmed);
        Ok((
            client.starting_at(random_number().map_err(Error::invalid)?),
            namespace.or_else(|| variable("QUORATE_NAMESPACE")),
        ))
    }
}

fn variable(name: &str) -> Option<String> {
    trimmed(&std::env::var(name).ok()?)
}

fn trimmed(text: &str) -> Option<String> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
