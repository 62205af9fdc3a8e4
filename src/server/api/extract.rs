//! The parts of a request that handlers take: the query, the path and the body.
//!
//! These replace axum's own extractors, so that every failure is a `wire::Problem` and every read
//! has a limit.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header;
use axum::http::request::Parts;
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use quorate_api::document::from_json;
use quorate_api::wire::ProblemCode;
use quorate_model::{Time, limits};
use serde::de::DeserializeOwned;

use super::error::{Error, Result};

/// Holds only parameters that the route declares.
pub(super) struct Query(BTreeMap<String, String>);

/// The states that a list is narrowed to, if it is.
pub(super) struct States<T>(Option<Vec<T>>);

/// The variable parts of the path, decoded.
pub(super) struct Path<T>(pub T);

/// The whole body, within the limits of size and time. It is JSON, whatever its `Content-Type`.
pub(super) struct Body(Bytes);

impl Query {
    /// Refuses a parameter that is not among the `known` ones, or is given twice.
    pub(super) fn parse(text: &str, known: &[String]) -> Result<Query> {
        let mut values = BTreeMap::new();
        for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
            if !known.iter().any(|known| *known == name) {
                let takes = if known.is_empty() {
                    "none".into()
                } else {
                    known.join(", ")
                };
                return Err(Error::invalid(
                    &name,
                    format!("unknown query parameter; this route takes {takes}"),
                ));
            }
            if values
                .insert(name.to_string(), value.into_owned())
                .is_some()
            {
                return Err(Error::invalid(&name, "it is given twice"));
            }
        }
        Ok(Query(values))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn read<T, E: Display>(
        &self,
        name: &str,
        read: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        self.text(name)
            .map(read)
            .transpose()
            .map_err(|error| Error::invalid(name, error))
    }

    pub(super) fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    pub(super) fn time(&self, name: &str) -> Result<Option<Time>> {
        self.read(name, quorate_planner::explain::instant)
    }

    /// How many items are wanted.
    pub(super) fn count(&self, name: &str, default: usize) -> Result<usize> {
        let most = limits::PAGE_MOST;
        let count = self.read(name, |text| {
            let count = text.parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or(format!("{text:?} is not a number from 1 to {most}"))
        });
        Ok(count?.unwrap_or(default))
    }

    /// `?state=`, which separates them by commas.
    pub(super) fn states<T: DeserializeOwned>(&self) -> Result<States<T>> {
        let one = |word: &str| serde_json::from_value(word.trim().into());
        self.read("state", |text| text.split(',').map(one).collect())
            .map(States)
    }
}

impl<T: PartialEq> States<T> {
    /// Empty if the query names none.
    pub(super) fn into_list(self) -> Vec<T> {
        self.0.unwrap_or_default()
    }

    pub(super) fn admit(&self, state: T) -> bool {
        self.any(|wanted| *wanted == state)
    }

    pub(super) fn any(&self, fits: impl Fn(&T) -> bool) -> bool {
        self.0.as_ref().is_none_or(|states| states.iter().any(fits))
    }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Path<T>> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0))
            .map_err(|error| Error::new(ProblemCode::Invalid, error.body_text()))
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Body> {
        if request
            .headers()
            .get(header::CONTENT_ENCODING)
            .is_some_and(|encoding| encoding != "identity")
        {
            return Err(Error::new(
                ProblemCode::UnsupportedMediaType,
                "send the body without a Content-Encoding",
            ));
        }
        let (most, wait) = (limits::REQUEST_BYTES, limits::BODY_WAIT);
        let too_large = || {
            Error::new(
                ProblemCode::TooLarge,
                format!("a body holds at most {} MiB; send it in parts", most >> 20),
            )
        };
        if request.body().size_hint().lower() > most as u64 {
            return Err(too_large());
        }
        match tokio::time::timeout(
            wait.duration(),
            Limited::new(request.into_body(), most).collect(),
        )
        .await
        {
            Ok(Ok(body)) => Ok(Body(body.to_bytes())),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
            Ok(Err(error)) => Err(Error::new(
                ProblemCode::Invalid,
                format!("the body broke off: {error}"),
            )),
            Err(_) => Err(Error::new(
                ProblemCode::Timeout,
                format!("the body did not arrive within {wait}"),
            )),
        }
    }
}

impl Body {
    /// An object. No body at all reads as `{}`.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        match self.0.trim_ascii() {
            [] => Ok(from_json(b"{}")?),
            // serde would take a list's items for the fields, in their order.
            [b'[', ..] => Err(Error::new(
                ProblemCode::Invalid,
                "expected an object, found a list",
            )),
            _ => Ok(from_json(&self.0)?),
        }
    }

    pub(super) fn list<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        Ok(from_json(&self.0)?)
    }

    /// For a route that takes no fields, so that none is silently ignored.
    pub(super) fn nothing(&self) -> Result<()> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Nothing {}
        self.json().map(|Nothing {}| ())
    }
}
