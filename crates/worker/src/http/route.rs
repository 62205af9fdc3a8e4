//! The way to a server: through which proxy, trusting whom, and showing which certificate.
//!
//! A connection is shared only by calls whose routes have the same settings.

use std::sync::{Arc, LazyLock};

use anyhow::Context;
use hyper::Uri;
use hyper::header::PROXY_AUTHORIZATION;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use quorate_api::document::check_proxy_url;
use ring::digest::{SHA256, digest};

use super::address;
use super::target::{Request, Target};
use super::tls::{self, Configs};
use crate::shared_values::SharedValues;

/// The texts of a job's `ca`, `client_cert` and `proxy`. This has no `Debug`, since they are secrets.
#[derive(Clone, Copy, Default)]
pub(crate) struct RouteSettings<'a> {
    pub(crate) ca: Option<&'a str>,
    pub(crate) client_cert: Option<&'a str>,
    pub(crate) proxy: Option<&'a str>,
}

#[derive(Default)]
pub(crate) struct Route {
    /// A digest of its settings.
    id: String,
    ca: Option<String>,
    client_cert: Option<String>,
    proxy: Option<Intercept>,
    /// Made at the first connection, if it has a `ca` or a `client_cert`.
    configs: tokio::sync::OnceCell<Configs>,
}

impl Route {
    /// `None` for the direct way, with the system's CAs. Thousands of calls may wait with the same
    /// settings, so they get one copy.
    pub(crate) fn shared(settings: RouteSettings) -> anyhow::Result<Option<Arc<Route>>> {
        static IN_USE: LazyLock<SharedValues<String, Route>> = LazyLock::new(SharedValues::default);
        let RouteSettings {
            ca,
            client_cert,
            proxy,
        } = settings;
        if ca.or(client_cert).or(proxy).is_none() {
            return Ok(None);
        }
        let id = hex::encode(digest(
            &SHA256,
            &serde_json::to_vec(&(ca, client_cert, proxy))?,
        ));
        let proxy = proxy.map(intercept).transpose()?;
        Ok(Some(IN_USE.get_or(id.clone(), || Route {
            id,
            ca: ca.map(Into::into),
            client_cert: client_cert.map(Into::into),
            proxy,
            ..Route::default()
        })))
    }

    pub(super) fn through(proxy: Intercept) -> Route {
        Route {
            proxy: Some(proxy),
            ..Route::default()
        }
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref()
    }

    pub(super) async fn configs(&self) -> anyhow::Result<&Configs> {
        match (self.ca.as_deref(), self.client_cert.as_deref()) {
            (None, None) => tls::system().await,
            (ca, client_cert) => (self.configs.get_or_try_init(|| tls::own(ca, client_cert))).await,
        }
    }

    /// Addresses the request to the proxy, unless there is none or it will go through a tunnel.
    pub(crate) fn address(&self, target: &Target, request: &mut Request) -> anyhow::Result<()> {
        let Some(proxy) = self.proxy().filter(|_| target.url().scheme() == "http") else {
            return Ok(());
        };
        *request.uri_mut() = format!("{}{}", target.origin(), request.uri()).parse()?;
        if let Some(credentials) = proxy.basic_auth() {
            let headers = request.headers_mut();
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        Ok(())
    }
}

fn intercept(text: &str) -> anyhow::Result<Intercept> {
    let url = check_proxy_url(text).map_err(|fault| anyhow::anyhow!("the proxy {fault}"))?;
    address::check_url(&url)?;
    // With no list of exceptions, the matcher gives this proxy for any URL.
    let matcher = Matcher::builder().all(url.to_string()).build_lossy();
    (matcher.intercept(&Uri::from_static("http://any/"))).context("the proxy's URL is not valid")
}
