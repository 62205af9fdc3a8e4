//! What an attempt sends, and where a redirect may take it. Nothing here connects.

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{
    AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION, TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use http_body_util::Full;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::{Host, Position, Url};

use super::address;
use crate::action::{Revealed, facts};
use crate::model::Http;
use crate::model::limits::REDIRECTS;
use crate::protocol::Grant;

/// With all that is not ASCII: what a header cannot carry as it is, and the escape itself.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const AGENT: &str = concat!("quorate/", env!("CARGO_PKG_VERSION"));

pub struct Call {
    /// Without user or password.
    url: Url,
    method: Method,
    /// The job's own headers and credentials, which only its own origin gets.
    private: HeaderMap,
    /// Any origin gets this.
    content_type: Option<HeaderValue>,
    body: Bytes,
    redirects: usize,
}

impl Call {
    pub fn new(action: &Http, grant: &Grant, revealed: &Revealed) -> anyhow::Result<Call> {
        let url = Url::parse(&action.url).context("the URL is not valid")?;
        let mut private = HeaderMap::new();
        for (name, value) in &action.headers {
            let invalid = || format!("the header {name:?} is not valid");
            private.append(
                HeaderName::try_from(name).with_context(invalid)?,
                HeaderValue::try_from(revealed.text(value)).with_context(invalid)?,
            );
        }
        // A wrong length would spill one call into the next on its connection.
        private.remove(CONTENT_LENGTH);
        private.remove(TRANSFER_ENCODING);
        if let Some(credentials) = basic_credentials(&url) {
            private
                .entry(AUTHORIZATION)
                .or_insert(credentials.try_into()?);
        }

        let body = grant.payload.as_deref().or(action.body.as_deref());
        let body = body.unwrap_or_default();
        // The body's type goes wherever the body does, unless it is a secret.
        let is_secret = action.headers.iter().any(|(name, value)| {
            value.secret().is_some() && name.eq_ignore_ascii_case(CONTENT_TYPE.as_str())
        });
        let content_type = match is_secret {
            true => None,
            false => private.remove(CONTENT_TYPE).or_else(|| content_type(body)),
        };
        Ok(Call {
            url: destination(url)?,
            method: action.method.parse().context("the method is not valid")?,
            private,
            content_type,
            body: Bytes::copy_from_slice(body.as_bytes()),
            redirects: 0,
        })
    }

    /// Scheme, host and port.
    pub fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    /// Made only once there is a connection: thousands of calls may wait for one, and would each
    /// hold a few kilobytes that are out of the cache when their turn comes.
    pub fn request(&self, grant: &Grant, worker: &str) -> anyhow::Result<Request<Full<Bytes>>> {
        let mut headers = HeaderMap::with_capacity(20);
        let host = &self.url[Position::BeforeHost..Position::AfterPort];
        headers.insert(HOST, host.try_into()?);
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        for (name, value) in &self.private {
            headers.insert(name, value.clone());
        }
        for fact in facts::of(grant, worker) {
            let Some(value) = fact.value else { continue };
            let value = match fact.header {
                facts::IDEMPOTENCY_KEY => (*value).into(),
                _ => std::borrow::Cow::from(utf8_percent_encode(&value, ESCAPED)),
            };
            let name = HeaderName::from_static(fact.header);
            headers.insert(name, HeaderValue::from_str(&value)?);
        }
        if let Some(kind) = &self.content_type {
            headers.insert(CONTENT_TYPE, kind.clone());
        }
        // Some servers refuse a POST that does not state its length, even an empty one.
        if !self.body.is_empty() || !self.only_reads() {
            headers.insert(CONTENT_LENGTH, self.body.len().into());
        }
        let path = &self.url[Position::BeforePath..Position::AfterQuery];
        let mut request = Request::new(Full::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = path.parse().context("the URL's path is not valid")?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    /// Becomes the next call if the response is a redirect, and says whether it is.
    pub fn follow(&mut self, status: StatusCode, headers: &HeaderMap) -> anyhow::Result<bool> {
        let (301..=303 | 307 | 308, Some(location)) = (status.as_u16(), headers.get(LOCATION))
        else {
            return Ok(false);
        };
        let location = String::from_utf8_lossy(location.as_bytes());
        let url = self.url.join(&location).map_err(anyhow::Error::from);
        let url = url.and_then(destination).context("redirect not followed")?;
        let refusal = format!("redirect to {} not followed", &url[..Position::AfterPath]);
        ensure!(
            self.redirects < REDIRECTS,
            "{refusal}: there were {REDIRECTS} before it"
        );
        ensure!(
            url.scheme() == "https" || self.url.scheme() == "http",
            "{refusal}: it leads from https to http"
        );
        match status {
            // Servers send these both for work that they did and for work that they turned away.
            // Sending it again could double it, and a GET could pass off a sign-in page as success.
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND if !self.only_reads() => bail!(
                "{refusal}: status {} does not keep a {}. Give the job the final URL, or have the server answer 307 or 308",
                status.as_u16(),
                self.method
            ),
            StatusCode::SEE_OTHER if self.method != Method::HEAD => {
                self.method = Method::GET;
                self.body = Bytes::new();
                self.content_type = None;
            }
            _ => {}
        }
        if url.origin() != self.url.origin() {
            self.private.clear();
        }
        self.url = url;
        self.redirects += 1;
        Ok(true)
    }

    fn only_reads(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }
}

/// A URL that may be called, without its credentials. A name is checked when it is resolved.
fn destination(mut url: Url) -> anyhow::Result<Url> {
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "the URL is neither http nor https"
    );
    match url.host() {
        Some(Host::Ipv4(literal)) => address::check(literal.into())?,
        Some(Host::Ipv6(literal)) => address::check(literal.into())?,
        _ => {}
    }
    // These fail only for a URL without a host, and http has none such.
    let _ = url.set_password(None);
    let _ = url.set_username("");
    Ok(url)
}

fn basic_credentials(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

fn content_type(body: &str) -> Option<HeaderValue> {
    if body.is_empty() {
        return None;
    }
    let is_json = body.trim_start().starts_with(['{', '['])
        && serde_json::from_str::<serde::de::IgnoredAny>(body).is_ok();
    Some(HeaderValue::from_static(match is_json {
        true => "application/json",
        false => "text/plain; charset=utf-8",
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redirect(from: &str, to: &str) -> anyhow::Result<bool> {
        let mut call = Call {
            url: from.parse().unwrap(),
            method: Method::POST,
            private: HeaderMap::new(),
            content_type: None,
            body: Bytes::new(),
            redirects: 0,
        };
        let headers = HeaderMap::from_iter([(LOCATION, to.parse().unwrap())]);
        call.follow(StatusCode::TEMPORARY_REDIRECT, &headers)
    }

    #[test]
    fn a_metadata_address_is_refused_however_it_is_spelt_and_on_redirects() {
        for url in [
            "http://169.254.169.254/",
            "http://2852039166/",
            "http://0xa9fea9fe/",
            "http://0251.0376.0251.0376/",
            "http://169.254.43518./",
            "http://app.example@169.254.169.254:8080/",
            "https://[::ffff:a9fe:a9fe]/",
            "http://[fd00:ec2::254]/",
        ] {
            let direct = destination(url.parse().unwrap()).unwrap_err();
            let redirected = redirect("http://app.example/", url).unwrap_err();
            for error in [direct, redirected] {
                assert!(format!("{error:#}").contains("metadata address"), "{url}");
            }
        }
    }

    #[test]
    fn a_redirect_may_lead_to_https_but_never_away_from_it() {
        assert!(redirect("http://app.example/", "https://app.example/").unwrap());
        let error = redirect("https://app.example/", "http://u:pw@app.example/a?key=1");
        assert_eq!(
            error.unwrap_err().to_string(),
            "redirect to http://app.example/a not followed: it leads from https to http"
        );
        assert!(redirect("http://app.example/", "file:///etc/hostname").is_err());
    }
}
