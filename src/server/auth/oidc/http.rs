//! The HTTP client that calls the provider: over TLS, with no redirects, and with bounded answers.

use std::io;

use anyhow::{Result, ensure};
use futures_util::future::BoxFuture;
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use quorate_client::outbound::{builder, system_roots};
use quorate_model::{is_loopback, limits};
use url::Url;

use super::Settings;

#[derive(Clone)]
pub(super) struct Http {
    client: reqwest::Client,
    /// The issuer is on this host, so its endpoints here need no TLS.
    is_local: bool,
}

fn is_on_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

impl Http {
    pub(super) fn new(settings: &Settings) -> Result<Http> {
        let is_local = is_on_loopback(&Url::parse(&settings.issuer)?);
        let builder = builder()
            .timeout(limits::PROVIDER_WAIT.duration())
            // Sign-ins are rare, and a code cannot be sent again if a kept connection turns out dead.
            .pool_max_idle_per_host(0)
            .tls_certs_only(settings.roots.clone().unwrap_or_else(system_roots));
        let client = if is_local {
            builder.no_proxy()
        } else {
            builder
        }
        .build()?;
        Ok(Http { client, is_local })
    }

    pub(super) fn check_secure(&self, url: &Url) -> Result<()> {
        let is_local = self.is_local && url.scheme() == "http" && is_on_loopback(url);
        ensure!(url.scheme() == "https" || is_local, "{url} is not HTTPS");
        Ok(())
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let request = reqwest::Request::try_from(request)?;
        self.check_secure(request.url())?;
        let mut response = self.client.execute(request).await?;
        let mut answer = HttpResponse::new(Vec::new());
        *answer.status_mut() = response.status();
        *answer.headers_mut() = response.headers().clone();
        while let Some(chunk) = response.chunk().await? {
            ensure!(
                answer.body().len() + chunk.len() <= limits::PROVIDER_ANSWER_BYTES,
                "{} answered with more than {} KiB",
                response.url(),
                limits::PROVIDER_ANSWER_BYTES >> 10
            );
            answer.body_mut().extend_from_slice(&chunk);
        }
        Ok(answer)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let answer = self.send(request).await;
            answer.map_err(|error| io::Error::other(format!("{error:#}")))
        })
    }
}
