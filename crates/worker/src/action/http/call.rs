//! What an attempt sends, and where a redirect may take it. Nothing here connects.

use std::fmt::Display;
use std::io::Write;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, USER_AGENT,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use quorate_model::Http;
use quorate_model::limits::REDIRECTS;
use quorate_protocol::Grant;
use url::{Position, Url};

use super::address;
use super::response::words_of;
use crate::action::Revealed;
use crate::action::facts::{self, Value};

/// With all that is not ASCII: what a header cannot carry as it is, and the escape itself.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const AGENT: &str = concat!("quorate/", env!("CARGO_PKG_VERSION"));
/// Enough for most.
const HEAD_BYTES: usize = 512;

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
            private.insert(
                HeaderName::try_from(name).with_context(invalid)?,
                HeaderValue::try_from(revealed.text(value)).with_context(invalid)?,
            );
        }
        // A wrong length would spill one call into the next on its connection.
        private.remove(CONTENT_LENGTH);
        private.remove(TRANSFER_ENCODING);
        if !private.is_empty() {
            for fact in facts::of(grant, "").filter(|fact| fact.value.is_some()) {
                private.remove(fact.header);
            }
        }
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

    /// All that is written: the head and the body. Every part of the head has been checked or is
    /// escaped here, so none can hold a line's end.
    pub fn request(&self, grant: &Grant, worker: &str) -> Vec<u8> {
        let mut out = Vec::with_capacity(HEAD_BYTES + self.body.len());
        let path = &self.url[Position::BeforePath..Position::AfterQuery];
        for part in [self.method.as_str(), " ", path, " HTTP/1.1\r\n"] {
            out.extend_from_slice(part.as_bytes());
        }
        if !self.private.contains_key(HOST) {
            let host = &self.url[Position::BeforeHost..Position::AfterPort];
            add_header(&mut out, "Host", [host]);
        }
        if !self.private.contains_key(USER_AGENT) {
            add_header(&mut out, "User-Agent", [AGENT]);
        }
        for (name, value) in &self.private {
            add_header(&mut out, &title_case(name), [value]);
        }
        for fact in facts::of(grant, worker) {
            match fact.value {
                None => {}
                Some(Value::Text(text)) => {
                    add_header(&mut out, fact.header, utf8_percent_encode(text, ESCAPED))
                }
                Some(plain) => add_shown(&mut out, fact.header, plain),
            }
        }
        if let Some(kind) = &self.content_type {
            add_header(&mut out, "Content-Type", [kind]);
        }
        // Some servers refuse a POST that does not state its length, even an empty one.
        if !self.body.is_empty() || !self.only_reads() {
            add_shown(&mut out, "Content-Length", self.body.len());
        }
        out.extend_from_slice(b"\r\n");
        out.extend_from_slice(&self.body);
        out
    }

    pub fn asks_to_close(&self) -> bool {
        self.private.get(CONNECTION).is_some_and(|value| {
            words_of(value.as_bytes()).any(|word| word.eq_ignore_ascii_case(b"close"))
        })
    }

    /// Becomes the next call if the response is a redirect, and says whether it is.
    pub fn follow(&mut self, status: StatusCode, location: Option<&str>) -> anyhow::Result<bool> {
        let (301..=303 | 307 | 308, Some(location)) = (status.as_u16(), location) else {
            return Ok(false);
        };
        let url = self.url.join(location).map_err(anyhow::Error::from);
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

fn add_header(out: &mut Vec<u8>, name: &str, value: impl IntoIterator<Item: AsRef<[u8]>>) {
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b": ");
    for part in value {
        out.extend_from_slice(part.as_ref());
    }
    out.extend_from_slice(b"\r\n");
}

fn add_shown(out: &mut Vec<u8>, name: &str, value: impl Display) {
    // Writing to a vector cannot fail.
    let _ = write!(out, "{name}: {value}\r\n");
}

/// Some servers know `X-Key` and not `x-key`.
fn title_case(name: &HeaderName) -> String {
    let words = name.as_str().split_inclusive('-');
    words
        .map(|word| word[..1].to_ascii_uppercase() + &word[1..])
        .collect()
}

/// A URL that may be called, without its credentials.
fn destination(mut url: Url) -> anyhow::Result<Url> {
    ensure!(
        matches!(url.scheme(), "http" | "https"),
        "the URL is neither http nor https"
    );
    address::check_url(&url)?;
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
        call.follow(StatusCode::TEMPORARY_REDIRECT, Some(to))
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
