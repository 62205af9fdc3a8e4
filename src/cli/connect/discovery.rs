//! Finds the cluster that a command talks to, from its options, the environment, `quorate dev` or
//! `quorate login`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use quorate::server::auth;
use quorate::server::node::Config;
use quorate_client::outbound::{roots_in, system_roots};
use quorate_client::{Target, server_url};
use reqwest::Certificate;
use url::Url;

use super::dev_folder;
use super::logins::{self, Login};
use crate::cli::time::now;

const NO_CLUSTER: &str = "no cluster to talk to: give --config NODE_FILE, set QUORATE_SERVER and QUORATE_TOKEN, run `quorate login --server URL`, or start `quorate dev`";

/// The servers that a command is meant for, and the first of their node files if it has any.
struct Place {
    servers: Vec<Url>,
    node: Option<(PathBuf, Config)>,
}

/// The command's own options come first, then the environment, then a running `quorate dev`, then the
/// last login. A token that comes from a secret never goes to a server that only the environment names.
pub(crate) fn find(servers: Option<&str>, config: Option<&Path>) -> Result<Target> {
    let place = match Place::named(servers, config)? {
        Some(place) => Some(place),
        None => (dev_folder::running()?.map(|files| Place::of(None, &files))).transpose()?,
    };
    if let Some(token) = variable("QUORATE_TOKEN") {
        return (place.context(NO_CLUSTER)?).target(token, "QUORATE_TOKEN".into(), ca_file());
    }
    if let Some(place) = &place
        && let Some((file, node)) = &place.node
    {
        let token = auth::admin_token(&node.secret);
        return place.target(token, file.display().to_string(), ca_file());
    }
    let missing = match place {
        Some(_) => {
            "QUORATE_TOKEN is not set; run `quorate login`, or set it to a token. `quorate token --config NODE_FILE` prints the admin's"
        }
        None => NO_CLUSTER,
    };
    let (target, login) = logged_in(place)?.context(missing)?;
    ensure!(
        now() < login.expires,
        "your session at {} has ended; run `quorate login`",
        target.servers[0]
    );
    Ok(target)
}

/// A target with no token, and the file of the CA that it trusts. It is the last login's unless a
/// cluster is named.
pub(crate) fn for_login(
    servers: Option<&str>,
    config: Option<&Path>,
) -> Result<(Target, Option<PathBuf>)> {
    let named = Place::named(servers, config)?;
    let last = logins::find(named.as_ref().map(|place| &*place.servers))?;
    let place = match (named, &last) {
        (Some(place), _) => place,
        (None, last) => Place::of_login(
            last.as_ref()
                .context("name the cluster, with --server URL")?,
        )?,
    };
    let ca = ca_file().or(last.and_then(|login| login.ca));
    let ca = ca.map(std::path::absolute).transpose()?;
    Ok((place.target(String::new(), String::new(), ca.clone())?, ca))
}

/// The login that the options mean, whatever token the environment has.
pub(crate) fn for_logout(servers: Option<&str>, config: Option<&Path>) -> Result<(Target, Login)> {
    logged_in(Place::named(servers, config)?)?.context("you are not signed in")
}

fn logged_in(place: Option<Place>) -> Result<Option<(Target, Login)>> {
    let Some(login) = logins::find(place.as_ref().map(|place| &*place.servers))? else {
        return Ok(None);
    };
    let mut place = place.map_or_else(|| Place::of_login(&login), Ok)?;
    place.servers.retain(|server| login.covers(server));
    let (source, ca) = ("`quorate login`".into(), ca_file().or(login.ca.clone()));
    Ok(Some((
        place.target(login.token.clone(), source, ca)?,
        login,
    )))
}

impl Place {
    /// What the options or the environment name.
    fn named(servers: Option<&str>, config: Option<&Path>) -> Result<Option<Place>> {
        let from_environment = variable("QUORATE_SERVER").filter(|_| config.is_none());
        let listed = servers.map(str::to_owned).or(from_environment);
        let files = Vec::from_iter(config.map(Path::to_owned));
        (listed.is_some() || config.is_some())
            .then(|| Place::of(listed, &files))
            .transpose()
    }

    fn of_login(login: &Login) -> Result<Place> {
        Place::of(Some(login.servers.join(",")), &[])
    }

    fn of(listed: Option<String>, files: &[PathBuf]) -> Result<Place> {
        let nodes: Vec<Config> = files
            .iter()
            .map(|file| Config::load(file))
            .collect::<Result<_>>()?;
        let listed =
            listed.unwrap_or_else(|| nodes.iter().map(|node| node.api_url() + ",").collect());
        let listed = listed
            .split(',')
            .map(str::trim)
            .filter(|url| !url.is_empty());
        let servers: Vec<Url> = listed.map(server_url).collect::<Result<_>>()?;
        ensure!(!servers.is_empty(), "the list of servers is empty");
        let node = files.iter().cloned().zip(nodes).next();
        Ok(Place { servers, node })
    }

    fn target(&self, token: String, token_source: String, ca: Option<PathBuf>) -> Result<Target> {
        let secure = self.servers.iter().any(|url| url.scheme() == "https");
        Ok(Target {
            roots: if secure {
                roots(ca.as_deref(), self.node.as_ref().map(|(_, node)| node))?
            } else {
                Vec::new()
            },
            servers: self.servers.clone(),
            token,
            token_source,
        })
    }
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

fn ca_file() -> Option<PathBuf> {
    variable("QUORATE_CA").map(PathBuf::from)
}

pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The authorities to trust: only that of `QUORATE_CA` if it is set, or else the cluster's own if
/// the node serves its certificate, or else the system's.
fn roots(ca: Option<&Path>, node: Option<&Config>) -> Result<Vec<Certificate>> {
    if let Some(file) = ca {
        return roots_in(file, "QUORATE_CA");
    }
    if let Some(node) = node.filter(|node| node.tls_cert.is_none()) {
        return Ok(Certificate::from_pem_bundle(
            auth::ca_pem(&node.secret).as_bytes(),
        )?);
    }
    Ok(system_roots())
}
