//! A URL that may be called, and the requests that go to it.

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::Full;
use hyper::Method;
use hyper::header::{CONTENT_LENGTH, HOST, HeaderMap, HeaderValue, USER_AGENT};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::address;

const AGENT: &str = concat!("quorate/", env!("CARGO_PKG_VERSION"));
/// Leaves room for the headers that a job's call adds, so that the map is allocated once.
const SPARE_HEADERS: usize = 21;

pub(crate) type Request = hyper::Request<Full<Bytes>>;

/// An `http` or `https` URL that has passed the address check, without its user and password.
#[derive(Debug)]
pub(crate) struct Target(Url);

impl Target {
    pub(crate) fn new(mut url: Url) -> anyhow::Result<Target> {
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the URL is neither http nor https"
        );
        address::check_url(&url)?;
        // These fail only for a URL without a host, and every HTTP URL has one.
        let _ = url.set_password(None);
        let _ = url.set_username("");
        Ok(Target(url))
    }

    pub(crate) fn url(&self) -> &Url {
        &self.0
    }

    /// The scheme, host and port.
    pub(crate) fn origin(&self) -> &str {
        &self.0[..Position::BeforePath]
    }

    /// `headers` may replace `Host` and `User-Agent`, and must not state the body's length.
    pub(crate) fn request(
        &self,
        method: Method,
        headers: &HeaderMap,
        body: Bytes,
    ) -> anyhow::Result<Request> {
        let mut all = HeaderMap::with_capacity(headers.len() + SPARE_HEADERS);
        let host = &self.0[Position::BeforeHost..Position::AfterPort];
        all.insert(HOST, host.try_into()?);
        all.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        for (name, value) in headers {
            all.insert(name, value.clone());
        }
        // hyper states the length of every body but an empty one, and some servers refuse a POST
        // that has none.
        if body.is_empty() && !matches!(method, Method::GET | Method::HEAD) {
            all.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let path = &self.0[Position::BeforePath..Position::AfterQuery];
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = path.parse().context("the URL is not valid")?;
        *request.headers_mut() = all;
        Ok(request)
    }
}

/// The `Authorization` header for the user and password in a URL, if it has either.
pub(crate) fn basic_credentials(url: &Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    let value = format!("Basic {}", BASE64_STANDARD.encode(pair));
    Some(value.try_into().expect("base64 is valid in a header"))
}
