//! Finds the cluster that a command talks to, from its options, the environment or `quorate dev`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use quorate::server::auth;
use quorate::server::node::Config;
use quorate_client::outbound::system_roots;
use quorate_client::{Target, server_url};
use reqwest::Certificate;
use url::Url;

use super::dev_folder;

/// The command's own options come first, then the environment, then a running `quorate dev`.
/// A token that comes from a secret never goes to a server that only the environment names.
pub(crate) fn find(servers: Option<&str>, config: Option<&Path>) -> Result<Target> {
    let from_environment = variable("QUORATE_SERVER").filter(|_| config.is_none());
    let listed = servers.map(str::to_owned).or(from_environment);
    let files = match (config, &listed) {
            (Some(path), _) => vec![path.to_owned()],
            (None, Some(_)) => Vec::new(),
            (None, None) => dev_folder::running()?.context(
                "no cluster to talk to: give --config NODE_FILE, set QUORATE_SERVER and QUORATE_TOKEN, or start `quorate dev`",
            )?,
        };
    let nodes: Vec<Config> = files
        .iter()
        .map(|file| Config::load(file))
        .collect::<Result<_>>()?;
    let listed = listed.unwrap_or_else(|| nodes.iter().map(|node| node.api_url() + ",").collect());
    let listed = listed
        .split(',')
        .map(str::trim)
        .filter(|url| !url.is_empty());
    let servers: Vec<Url> = listed.map(server_url).collect::<Result<_>>()?;
    ensure!(!servers.is_empty(), "the list of servers is empty");
    let (token, token_source) = match (variable("QUORATE_TOKEN"), nodes.first()) {
        (Some(token), _) => (token, "QUORATE_TOKEN".to_owned()),
        (None, Some(node)) => (
            auth::admin_token(&node.secret),
            files[0].display().to_string(),
        ),
        (None, None) => {
            bail!("QUORATE_TOKEN is not set; `quorate token --config NODE_FILE` prints the admin's")
        }
    };
    let secure = servers.iter().any(|url| url.scheme() == "https");
    Ok(Target {
        roots: if secure {
            roots(nodes.first())?
        } else {
            Vec::new()
        },
        servers,
        token,
        token_source,
    })
}

/// A target for the admin of these nodes on loopback, whatever the environment says.
pub(crate) fn local(nodes: &[Config]) -> Result<Target> {
    let first = nodes.first().context("no nodes")?;
    Ok(Target {
        servers: nodes
            .iter()
            .map(|node| server_url(&node.api_url()))
            .collect::<Result<_>>()?,
        token: auth::admin_token(&first.secret),
        token_source: "the cluster's secret".to_owned(),
        roots: Vec::new(),
    })
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The authorities to trust: only that of `QUORATE_CA` if it is set, or else the cluster's own if
/// the node serves its certificate, or else the system's.
fn roots(node: Option<&Config>) -> Result<Vec<Certificate>> {
    if let Some(path) = variable("QUORATE_CA") {
        let pem = std::fs::read(&path)
            .with_context(|| format!("cannot read {path}, the file that QUORATE_CA names"))?;
        let roots = Certificate::from_pem_bundle(&pem).unwrap_or_default();
        ensure!(
            !roots.is_empty(),
            "QUORATE_CA names {path}, which holds no PEM certificate; `quorate ca` prints the cluster's"
        );
        return Ok(roots);
    }
    if let Some(node) = node.filter(|node| node.tls_cert.is_none()) {
        return Ok(Certificate::from_pem_bundle(
            auth::ca_pem(&node.secret).as_bytes(),
        )?);
    }
    Ok(system_roots())
}
