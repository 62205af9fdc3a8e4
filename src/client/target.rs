//! Where the cluster is, and the token and certificates to reach it with.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::utf8_percent_encode;
use reqwest::Certificate;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use url::Url;

use super::{call, dev};
use crate::node::config::{Config, is_loopback};
use crate::outbound::{builder, system_roots};
use crate::{auth, wire};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Target {
    pub(super) servers: Vec<Url>,
    token: String,
    pub(super) token_source: String,
    roots: Vec<Certificate>,
}

impl Target {
    /// The command's own options come first, then the environment, then a running `quorate dev`.
    /// A token that comes from a secret never goes to a server that only the environment names.
    pub fn find(servers: Option<&str>, config: Option<&Path>) -> Result<Target> {
        let from_environment = variable("QUORATE_SERVER").filter(|_| config.is_none());
        let listed = servers.map(str::to_owned).or(from_environment);
        let files = match (config, &listed) {
            (Some(path), _) => vec![path.to_owned()],
            (None, Some(_)) => Vec::new(),
            (None, None) => dev::running()?.context(
                "no cluster to talk to: give --config NODE_FILE, set QUORATE_SERVER and QUORATE_TOKEN, or start `quorate dev`",
            )?,
        };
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
        let (token, token_source) = match (variable("QUORATE_TOKEN"), nodes.first()) {
            (Some(token), _) => (token, "QUORATE_TOKEN".to_owned()),
            (None, Some(node)) => (
                auth::admin_token(&node.secret),
                files[0].display().to_string(),
            ),
            (None, None) => bail!(
                "QUORATE_TOKEN is not set; `quorate token --config NODE_FILE` prints the admin's"
            ),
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

    /// The admin of these nodes on loopback, whatever the environment says.
    pub fn local(nodes: &[Config]) -> Result<Target> {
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

    pub(super) fn http_client(&self) -> Result<reqwest::Client> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", self.token))
            .with_context(|| format!("{} does not hold a token", self.token_source))?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::new();
        headers.insert(AUTHORIZATION, bearer);
        headers.insert(wire::ACTOR_HEADER, actor().try_into()?);
        let builder = builder()
            .default_headers(headers)
            .connect_timeout(CONNECT_TIMEOUT)
            .tls_certs_only(self.roots.clone());
        // A proxy cannot reach this host's loopback, and would see the token.
        let local = self
            .servers
            .iter()
            .filter_map(Url::host_str)
            .any(is_loopback);
        Ok(if local { builder.no_proxy() } else { builder }.build()?)
    }
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Without a scheme it is what a node serves by default: HTTP on loopback, and HTTPS elsewhere.
fn server_url(text: &str) -> Result<Url> {
    let url = match text.contains("://") {
        true => Url::parse(text),
        false => Url::parse(&format!("http://{text}")).and_then(|plain| {
            match plain.host_str().is_some_and(is_loopback) {
                true => Ok(plain),
                false => Url::parse(&format!("https://{text}")),
            }
        }),
    };
    url.ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .with_context(|| {
            format!("the server {text:?} is not a URL such as https://db1.example.com:7701")
        })
}

/// A named CA is the only one trusted. Only without one are the system's asked.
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

fn actor() -> String {
    let uid = nix::unistd::getuid();
    let account = nix::unistd::User::from_uid(uid).ok().flatten();
    let user = account.map_or_else(|| uid.to_string(), |account| account.name);
    let host = nix::unistd::gethostname().unwrap_or_default();
    utf8_percent_encode(&format!("{user}@{}", host.display()), call::RESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_address_is_plain_only_on_loopback() {
        let read = |text| server_url(text).map(String::from).ok();
        assert_eq!(read("localhost:7701").unwrap(), "http://localhost:7701/");
        assert_eq!(read("[::1]:7701").unwrap(), "http://[::1]:7701/");
        assert_eq!(read("db1:7701").unwrap(), "https://db1:7701/");
        assert_eq!(read("ftp://db1"), None);
    }
}
