//! The node file. A [`Config`] is complete and consistent, so a node that has one can start.
//!
//! `keys` lists the keys, `file` reads them, `variables` fills in `${NAME}`, and `values`, `size`
//! and `oidc` check each value. What involves several keys is checked here.

mod file;
mod keys;
mod oidc;
mod size;
mod values;
mod variables;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use file::NodeFile;
pub use keys::{KEYS, NodeKey};
use quorate_model::{Name, Span, is_loopback, limits};
use quorate_raft::Secret;
use values::{
    address, base_url, is_wildcard, labels, log_bytes, max_executors, node_name, peers, secret,
    secret_name_of, slots, split_host_port, timezone, xxl_token,
};
pub use values::{host_timezone, peer_address};

const DEFAULT_SECRETS_DIR: &str = "secrets";

/// A checked node file, with every default filled in and every path absolute.
#[derive(Clone)]
pub struct Config {
    pub name: Name,
    pub data_dir: PathBuf,
    /// As clients reach it.
    pub api: String,
    pub api_bind: String,
    /// As peers reach it.
    pub raft: String,
    pub raft_bind: String,
    pub peers: Vec<String>,
    pub secret: Secret,
    /// The folder of the secrets that jobs name. It does not hold the cluster's secret or the TLS
    /// key.
    pub secrets_dir: PathBuf,
    pub shell: bool,
    pub timezone: Name,
    pub labels: BTreeMap<String, String>,
    /// `None` also gives HTTP calls slots of their own.
    pub slots: Option<u32>,
    /// `None` waits for every attempt.
    pub drain: Option<Span>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub plain_http: bool,
    /// For the links in alerts and for single sign-on, with no slash at its end.
    pub console_url: Option<String>,
    /// Where receivers reach the cluster, with no slash at its end.
    pub callback_url: Option<String>,
    pub snapshot_log_bytes: Option<u64>,
    /// The archive's budget, which holds for the whole cluster while this node leads.
    pub history_bytes: u64,
    pub xxl: Option<XxlConfig>,
    pub oidc: Option<crate::server::auth::oidc::Settings>,
}

/// Where XXL-JOB executors call this node, and the token that both sides send.
#[derive(Clone)]
pub struct XxlConfig {
    pub listen: String,
    pub token: String,
    pub max_executors: usize,
    /// Apps, by the ids that programs know them by.
    pub groups: BTreeMap<u32, Name>,
}

impl Config {
    pub fn load(path: &Path) -> Result<Config> {
        let text = fs::read_to_string(path)
            .with_context(|| format!("cannot read the node file {}", path.display()))?;
        let file = NodeFile::parse(path, &text)?;
        let api = file.required("api", address)?;
        let raft = file.required("raft", peer_address)?;
        let config = Config {
            name: file.required("name", node_name)?,
            data_dir: file.required("data_dir", |path| file.path(path))?,
            api_bind: file.optional("api_bind", address)?.unwrap_or(api.clone()),
            raft_bind: file.optional("raft_bind", address)?.unwrap_or(raft.clone()),
            api,
            raft,
            peers: file.optional("peers", peers)?.unwrap_or_default(),
            secret: file.required("secret_file", |path| secret(&file.path(path)?))?,
            secrets_dir: secrets_dir(&file)?,
            shell: file.optional("shell", Ok)?.unwrap_or(false),
            timezone: (file.optional("timezone", timezone)?).unwrap_or_else(host_timezone),
            labels: file.optional("labels", labels)?.unwrap_or_default(),
            slots: file.optional("slots", slots)?,
            drain: file.optional("drain", |text: String| text.parse())?,
            tls_cert: file.optional("tls_cert", |path| file.path(path))?,
            tls_key: file.optional("tls_key", |path| file.path(path))?,
            plain_http: file.optional("plain_http", Ok)?.unwrap_or(false),
            console_url: file.optional("console_url", base_url)?,
            callback_url: file.optional("callback_url", base_url)?,
            snapshot_log_bytes: file.optional("snapshot_log_bytes", log_bytes)?,
            history_bytes: (file.optional("history_bytes", size::history_bytes)?)
                .unwrap_or(limits::DEFAULT_HISTORY_BYTES),
            xxl: xxl(&file)?,
            oidc: oidc::settings(&file)?,
        };
        match config.contradiction() {
            Some((key, message)) => Err(file.mistake(key, message)),
            None => Ok(config),
        }
    }

    /// Where a client on this host reaches the API.
    pub fn api_url(&self) -> String {
        let (host, port) = split_host_port(&self.api_bind);
        let secure = self.tls_cert.is_some() || !(is_loopback(host) || self.plain_http);
        let scheme = if secure { "https" } else { "http" };
        match is_wildcard(&self.api) {
            true => format!("{scheme}://localhost:{port}"),
            false => format!("{scheme}://{}", self.api),
        }
    }

    fn contradiction(&self) -> Option<(&'static str, &'static str)> {
        let lists_api = self.api != self.raft && self.peers.contains(&self.api);
        Some(match (&self.tls_cert, &self.tls_key) {
            (Some(_), None) => ("tls_cert", "it needs tls_key beside it"),
            (None, Some(_)) => ("tls_key", "it needs tls_cert beside it"),
            (Some(_), _) if self.plain_http => (
                "plain_http",
                "tls_cert is set too; remove the one that you do not want",
            ),
            _ if self.api_bind == self.raft_bind => (
                "raft",
                "the API listens on this address too; give each its own port",
            ),
            _ if (self.xxl.iter())
                .any(|xxl| [&self.api_bind, &self.raft_bind].contains(&&xxl.listen)) =>
            {
                (
                    "xxl.listen",
                    "the node listens on this address already; give executors their own port",
                )
            }
            _ if lists_api => (
                "peers",
                "this lists the node's api address; list each node's raft address",
            ),
            _ => return None,
        })
    }
}

fn xxl(file: &NodeFile) -> Result<Option<XxlConfig>> {
    if !file.has_table("xxl") {
        return Ok(None);
    }
    let listen = file.required("xxl.listen", address)?;
    let local = is_loopback(split_host_port(&listen).0);
    let token = file.required("xxl.token_file", |path| xxl_token(&file.path(path)?, local))?;
    let max_executors = file.optional("xxl.max_executors", max_executors)?;
    Ok(Some(XxlConfig {
        listen,
        token,
        groups: (file.optional("xxl.groups", values::xxl_groups)?).unwrap_or_default(),
        max_executors: max_executors.unwrap_or(limits::XXL_EXECUTORS),
    }))
}

/// Whoever may write a job can read any file in this folder, so the node's own keys must not be
/// there.
fn secrets_dir(file: &NodeFile) -> Result<PathBuf> {
    let stated = file.optional("secrets_dir", Ok::<String, String>)?;
    let folder = (file.path(stated.unwrap_or_else(|| DEFAULT_SECRETS_DIR.to_owned())))
        .map_err(|message| file.mistake("secrets_dir", message))?;
    for key in ["secret_file", "tls_key", "oidc.client_secret_file"] {
        let path = file.optional(key, |path| file.path(path))?;
        if let Some(name) = path.and_then(|path| secret_name_of(&folder, &path)) {
            let message = format!(
                "any job could read this as the secret {name:?}; keep it out of {}, or set secrets_dir to another folder",
                folder.display()
            );
            return Err(file.mistake(key, message));
        }
    }
    Ok(folder)
}
