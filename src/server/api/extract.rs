//! The parts of a request that handlers take: the query, the path and the body.
//!
//! These replace axum's own extractors, so that every failure is a `wire::Problem` and every read
//! has a limit.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header;
use axum::http::request::Parts;
use http_body_util::{BodyExt, Limited};
use hyper::body::Body as _;
use quorate_api::document::{Size, from_json};
use quorate_api::wire::ProblemCode;
use quorate_model::{Time, limits};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::connection::{Activity, Connection};
use super::context::RequestContext;
use super::error::{Error, Result};
use super::quota::{Holding, Quota, TokenId};

/// Holds only parameters that the route declares.
pub(super) struct Query(BTreeMap<String, String>);

/// The states that a list is narrowed to, if it is.
pub(super) struct States<T>(Option<Vec<T>>);

/// The variable parts of the path, decoded.
pub(super) struct Path<T>(pub T);

/// The whole body, within the limits of size and time. It is JSON, whatever its `Content-Type`.
pub(super) struct Body(Vec<u8>);

/// The body of a call that needs no token. It is too small to need a quota.
pub(super) struct OpenBody(pub Body);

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
        let context = request.extensions().get::<Arc<RequestContext>>().cloned();
        let context = context.ok_or_else(Error::bad_token)?;
        let quota = match request.uri().path() {
            "/v1/worker/poll" | "/v1/worker/update" => &context.capacity.worker_bodies,
            _ => &context.capacity.bodies,
        };
        let (body, room) = Body::receive(request, quota, context.token_id()).await?;
        if let Some(room) = room {
            context.body_room.get_or_init(|| room);
        }
        Ok(body)
    }
}

impl<S: Send + Sync> FromRequest<S> for OpenBody {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<OpenBody> {
        let connection: Connection = request.extensions().get().cloned().unwrap_or_default();
        let (most, wait) = (limits::OPEN_BODY_BYTES, limits::BODY_WAIT);
        let receiving = Limited::new(request.into_body(), most).collect();
        connection.set_activity(Activity::Waiting);
        let received = tokio::time::timeout(wait.duration(), receiving).await;
        connection.set_activity(Activity::Working);
        match received {
            Ok(Ok(body)) => Ok(OpenBody(Body(body.to_bytes().into()))),
            Ok(Err(error)) => Err(Error::new(
                ProblemCode::TooLarge,
                format!("this call takes a whole body of at most {most} bytes: {error}"),
            )),
            Err(_) => Err(Error::new(
                ProblemCode::Timeout,
                format!("the body did not arrive within {wait}"),
            )),
        }
    }
}

/// Room is taken as the bytes come, so that a length which is only claimed costs nobody anything.
async fn receive(
    mut body: axum::body::Body,
    quota: &Quota,
    token: TokenId,
    evicted: &CancellationToken,
) -> Result<(Vec<u8>, Option<Holding>)> {
    let claimed = body.size_hint().exact().map(|length| length as usize);
    check_length(claimed.unwrap_or(0))?;
    let (mut bytes, mut room) = (Vec::new(), None::<Holding>);
    while let Some(frame) = body.frame().await {
        let broke_off =
            |error| Error::new(ProblemCode::Invalid, format!("the body broke off: {error}"));
        let data = frame.map_err(broke_off)?.into_data().unwrap_or_default();
        let length = bytes.len() + data.len();
        check_length(length)?;
        let capacity = (length.next_power_of_two()).min(claimed.unwrap_or(usize::MAX).max(length));
        if capacity > limits::UNCOUNTED_BYTES {
            let now = Instant::now();
            let grown = match room {
                Some(room) => room.grow_to(capacity, now).then_some(room),
                None => quota.take(token, capacity, evicted.clone(), now),
            };
            room = Some(grown.ok_or_else(no_room)?);
        }
        bytes.reserve_exact(capacity - bytes.len());
        bytes.extend_from_slice(&data);
    }
    Ok((bytes, room))
}

fn check_length(length: usize) -> Result<()> {
    if length <= limits::REQUEST_BYTES {
        return Ok(());
    }
    let most = limits::REQUEST_BYTES >> 20;
    let detail = format!("a body holds at most {most} MiB; send it in parts");
    Err(Error::new(ProblemCode::TooLarge, detail))
}

fn no_room() -> Error {
    let most = limits::BODIES_BYTES >> 20;
    Error::busy(format!(
        "a node holds {most} MiB of bodies at once, and this one stalled or its token has its share"
    ))
}

impl Body {
    /// A large one comes with its room in the quota, which the caller keeps for as long as it needs it.
    pub(super) async fn receive(
        request: Request,
        quota: &Quota,
        sender: TokenId,
    ) -> Result<(Body, Option<Holding>)> {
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
        let connection: Connection = request.extensions().get().cloned().unwrap_or_default();
        let (evicted, wait) = (CancellationToken::new(), limits::BODY_WAIT);
        let receiving = receive(request.into_body(), quota, sender, &evicted);
        let receiving = tokio::time::timeout(wait.duration(), receiving);
        connection.set_activity(Activity::Waiting);
        let received = evicted.run_until_cancelled(receiving).await;
        connection.set_activity(Activity::Working);
        let (bytes, room) = received.ok_or_else(no_room)?.map_err(|_| {
            let detail = format!("the body did not arrive within {wait}");
            Error::new(ProblemCode::Timeout, detail)
        })??;
        Ok((Body(bytes), room.inspect(Holding::pin)))
    }

    pub(super) fn into_bytes(self) -> bytes::Bytes {
        self.0.into()
    }

    /// Tells one body from another that is sent under the same idempotency key.
    pub(super) fn fingerprint(&self) -> String {
        hex::encode(&ring::digest::digest(&ring::digest::SHA256, &self.0).as_ref()[..16])
    }

    /// An object. No body at all reads as `{}`.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        self.check_size(limits::JOBS_PER_REQUEST, "jobs or other tables in a list")?;
        self.object()
    }

    /// As `json`, for a type that builds no lists or tables, so that they need not be counted.
    pub(super) fn object<T: DeserializeOwned>(&self) -> Result<T> {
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

    /// A list of at most that many of `kind`.
    pub(super) fn list<T: DeserializeOwned>(&self, most: usize, kind: &str) -> Result<Vec<T>> {
        self.check_size(most, kind)?;
        Ok(from_json(&self.0)?)
    }

    fn check_size(&self, most: usize, kind: &str) -> Result<()> {
        let size = Size::of(&self.0).check(most, kind);
        size.map_err(|excess| Error::new(ProblemCode::TooLarge, excess))
    }

    /// For a route that takes no fields, so that none is silently ignored.
    pub(super) fn nothing(&self) -> Result<()> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Nothing {}
        self.json().map(|Nothing {}| ())
    }
}
