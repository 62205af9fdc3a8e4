//! One request, in a form that can be sent again to another server.

use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quorate_model::limits::REQUEST_BYTES;
use reqwest::Method;
use url::Url;

pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'@');

#[derive(Clone)]
pub struct Request {
    pub(crate) method: Method,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: Option<Bytes>,
    pub(crate) repeatable: bool,
    pub(crate) may_be_stale: bool,
    /// Added to the usual time that a node has to answer.
    pub(crate) extra_time: Duration,
}

impl Request {
    /// `path` is the segments below `/v1`, not yet percent-encoded.
    pub fn new(method: Method, path: &[&str]) -> Request {
        Request {
            may_be_stale: method == Method::GET,
            method,
            path: path.iter().map(|segment| segment.to_string()).collect(),
            query: Vec::new(),
            headers: Vec::new(),
            body: None,
            repeatable: true,
            extra_time: Duration::ZERO,
        }
    }

    /// Allows the node this much longer than usual to answer.
    pub fn extra_time(self, extra_time: Duration) -> Request {
        Request { extra_time, ..self }
    }

    /// Sets a query parameter, replacing any earlier value of that name.
    pub fn query(mut self, name: &'static str, value: impl ToString) -> Request {
        self.query.retain(|(other, _)| *other != name);
        self.query.push((name, value.to_string()));
        self
    }

    pub fn query_if(self, name: &'static str, value: Option<impl ToString>) -> Request {
        match value {
            Some(value) => self.query(name, value),
            None => self,
        }
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Request {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn json(self, body: &impl serde::Serialize) -> Request {
        self.body(serde_json::to_vec(body).expect("bodies have only text as keys"))
    }

    /// Sets a body that is already encoded as JSON.
    pub fn body(mut self, json: Vec<u8>) -> Request {
        self.body = Some(json.into());
        self
    }

    /// If `unsafe_to_repeat`, the request is not sent again once it may have taken effect.
    pub fn no_retry_if(mut self, unsafe_to_repeat: bool) -> Request {
        self.repeatable = !unsafe_to_repeat;
        self
    }

    /// Never falls back to a node's own copy. This is for a read that an old answer would mislead,
    /// or whose route needs no quorum.
    pub fn never_stale(mut self) -> Request {
        self.may_be_stale = false;
        self
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        // A URL cannot hold these as a segment, so the request would reach another route.
        if let Some(name) = self
            .path
            .iter()
            .find(|name| ["", ".", ".."].contains(&name.as_str()))
        {
            return Err(format!("{name:?} cannot be a name or a key"));
        }
        if let Some((name, _)) =
            (self.headers.iter()).find(|(_, value)| value.contains(char::is_control))
        {
            return Err(format!("{name}: it cannot hold control characters"));
        }
        match self.body.as_ref().map_or(0, Bytes::len) {
            bytes if bytes > REQUEST_BYTES => Err(format!(
                "this makes a request of {bytes} bytes, and the limit is {REQUEST_BYTES}; send it in parts"
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn url(&self, server: &Url) -> Url {
        let mut path = format!("{}/v1", server.path().trim_end_matches('/'));
        for segment in &self.path {
            path.push('/');
            path.extend(utf8_percent_encode(segment, RESERVED));
        }
        let mut url = server.clone();
        url.set_path(&path);
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        url
    }
}
