//! Where the cluster is, and the token and certificates to reach it with.

use std::time::Duration;

use anyhow::{Context, Result};
use percent_encoding::utf8_percent_encode;
use quorate_api::wire;
use quorate_model::is_loopback;
use reqwest::Certificate;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use url::Url;

use crate::outbound::builder;
use crate::request::RESERVED;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Target {
    pub servers: Vec<Url>,
    pub token: String,
    /// Where the token came from, for the message that says it was refused.
    pub token_source: String,
    /// The only authorities that are trusted.
    pub roots: Vec<Certificate>,
}

impl Target {
    pub(crate) fn http_client(&self) -> Result<reqwest::Client> {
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

/// Parses a server's address. With no scheme it takes what a node serves by default: HTTP on
/// loopback, and HTTPS elsewhere.
pub fn server_url(text: &str) -> Result<Url> {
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

/// `user@host`, which the cluster records as the author of a change.
fn actor() -> String {
    let uid = nix::unistd::getuid();
    let account = nix::unistd::User::from_uid(uid).ok().flatten();
    let user = account.map_or_else(|| uid.to_string(), |account| account.name);
    let host = nix::unistd::gethostname().unwrap_or_default();
    utf8_percent_encode(&format!("{user}@{}", host.display()), RESERVED).to_string()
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
