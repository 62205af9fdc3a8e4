//! A call that has been let in, and what handlers take from it: the state, the query, pages and the body.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header;
use axum::http::request::Parts;
use axum::{Extension, Json};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Body as _;
use quorate_api::document::from_json;
use quorate_api::wire::{self, Count, Page, ProblemCode};
use quorate_engine::{Answer, Job, JobRequest, Refusal, State};
use quorate_model::{DEFAULT_NAMESPACE, Key, Name, Run, RunId, Time, limits};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::error::{Error, Result};
use crate::server::auth::{Gate, Principal};
use crate::server::cluster::{Cluster, wall_clock};

pub type Caller = Extension<Arc<Call>>;
pub type Reply<T> = Result<Json<T>>;

pub struct Call {
    pub cluster: Cluster,
    pub gate: Gate,
    pub stop: CancellationToken,
    pub principal: Principal,
    /// How the record names the caller.
    pub by: Name,
    pub query: Query,
    /// Set if this node's own copy will do: the time of its last command.
    pub stale: Option<Time>,
    /// This node has caught up with the leader since the call began.
    pub caught_up: bool,
}

/// Holds only parameters that the route declares.
pub struct Query(pub BTreeMap<String, String>);

/// The states that a list is narrowed to, if it is.
pub struct States<T>(Option<Vec<T>>);

/// The variable parts of the path, decoded.
pub struct Path<T>(pub T);

/// The whole body, within the limits of size and time. It is JSON, whatever its `Content-Type`.
pub struct Body(Bytes);

impl Call {
    /// The namespace that the call names, or else the token's own, or else the default.
    pub fn namespace(&self) -> Result<Name> {
        match (
            self.query.text("namespace"),
            &self.principal.token.namespace,
        ) {
            (Some(""), _) => Err(Error::invalid("namespace", "it is empty")),
            (Some(named), _) => self.reach(named).map(|()| named.into()),
            (None, Some(own)) => Ok(own.clone()),
            (None, None) => Ok(DEFAULT_NAMESPACE.into()),
        }
    }

    /// For a list. `None` is every namespace.
    pub fn namespaces(&self) -> Result<Option<Name>> {
        match self.query.text("namespace") {
            Some(wire::ALL_NAMESPACES) => Ok(self.principal.token.namespace.clone()),
            _ => self.namespace().map(Some),
        }
    }

    /// For what is about the cluster, where naming no namespace means all that the token reaches.
    pub fn namespaces_or_all(&self) -> Result<Option<Name>> {
        match self.query.text("namespace") {
            None => Ok(self.principal.token.namespace.clone()),
            Some(_) => self.namespaces(),
        }
    }

    pub fn reach(&self, namespace: &str) -> Result<()> {
        if namespace == wire::ALL_NAMESPACES {
            return Err(Error::invalid(
                "namespace",
                "* is for lists; name one namespace",
            ));
        }
        if self.principal.reaches(namespace) {
            return Ok(());
        }
        let detail = format!(
            "token \"{}\" does not reach namespace {namespace:?}",
            self.principal.token.name
        );
        Err(Error::new(ProblemCode::Forbidden, detail).in_field("namespace"))
    }

    /// As `from_url`, for a document at a URL of its own.
    pub fn name_in_url(
        &self,
        name: &str,
        written: &mut Option<String>,
        namespace: &mut Option<String>,
    ) -> Result<()> {
        from_url("name", written, name)?;
        self.query
            .text("namespace")
            .map_or(Ok(()), |given| from_url("namespace", namespace, given))
    }

    pub fn key(&self, name: &str) -> Result<Key> {
        Ok(Key::new(&self.namespace()?, name))
    }

    pub fn job<'a>(&self, state: &'a State, name: &str) -> Result<&'a Job> {
        let key = self.key(name)?;
        Ok(state.job_named(&key).ok_or_else(|| Refusal::no_job(&key))?)
    }

    /// A run that the token does not reach is one that does not exist.
    pub fn run<'a>(&self, state: &'a State, id: &str) -> Result<(&'a Job, &'a Run)> {
        let id: RunId = id.parse().map_err(Error::not_found)?;
        let found = state
            .run(id)
            .filter(|(job, _)| self.principal.reaches(&job.spec().key.namespace));
        Ok(found.ok_or_else(|| Refusal::no_run(id))?)
    }

    /// Works on the state with every write that was acknowledged before the call, unless it is `stale`.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Call, &State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let state = match self.caught_up || self.stale.is_some() {
            true => self.cluster.local(),
            false => self.cluster.read().await?,
        };
        self.compute(move |call| work(call, &state)).await
    }

    /// Works on the state with a write that this call has made.
    pub async fn read_back<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Call, &State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let unread = |_| {
            Error::new(
                ProblemCode::OutcomeUnknown,
                "the change was made, but the quorum was lost before it could be read back",
            )
        };
        let state = self.cluster.read().await.map_err(unread)?;
        self.compute(move |call| work(call, &state)).await
    }

    pub async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Call) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let call = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&call)).await;
        done.map_err(|error| Error::new(ProblemCode::Internal, error))?
    }

    /// A client can hold its body back, so the token is looked at again before anything is changed.
    pub fn confirm(&self) -> Result<()> {
        self.is_still_valid()
            .then_some(())
            .ok_or_else(Error::bad_token)
    }

    pub async fn write(&self, request: quorate_engine::Request) -> Result<Answer> {
        self.confirm()?;
        Ok(self.cluster.request(&self.by, request).await?)
    }

    pub async fn order(&self, name: &str, order: JobRequest) -> Result<Answer> {
        self.write(quorate_engine::Request::Job {
            job: self.key(name)?,
            request: order,
        })
        .await
    }

    pub fn is_still_valid(&self) -> bool {
        self.cluster
            .peek(|state| self.principal.is_still_valid(state, wall_clock()))
    }

    pub fn limit(&self) -> Result<usize> {
        self.query.count("limit", limits::PAGE_DEFAULT)
    }

    /// The place of the last item of the page before.
    pub fn cursor<P: DeserializeOwned>(&self) -> Result<Option<P>> {
        self.query.read("cursor", |text| {
            let place = hex::decode(text)
                .ok()
                .and_then(|json| serde_json::from_slice(&json).ok());
            place.ok_or("it is not the `next` of a page of this list")
        })
    }

    /// The first page of `items`. `show` gives an item's place, its rough size in bytes, and its body.
    pub fn page<I, P: Serialize, T>(
        &self,
        items: impl Iterator<Item = I>,
        show: impl Fn(I) -> (P, u64, T),
    ) -> Reply<Page<T>> {
        let (limit, mut bytes, mut last) = (self.limit()?, 0, None);
        let mut page = Page {
            items: Vec::new(),
            next: None,
        };
        for item in items {
            if page.items.len() == limit || bytes >= limits::PAGE_BYTES {
                page.next = serde_json::to_vec(&last).ok().map(hex::encode);
                break;
            }
            let (place, size, body) = show(item);
            (last, bytes) = (Some(place), bytes + size);
            page.items.push(body);
        }
        Ok(Json(page))
    }
}

/// Fills in what the URL says of a document, which the document may repeat but not contradict.
pub fn from_url(field: &str, written: &mut Option<String>, given: &str) -> Result<()> {
    match written.get_or_insert_with(|| given.into()) {
        written if written == given => Ok(()),
        written => Err(Error::invalid(
            field,
            format!("the body says {written:?}, but the URL says {given:?}"),
        )),
    }
}

pub fn counted(answer: Answer) -> Reply<Count> {
    match answer {
        Answer::Count(count) => Ok(Json(Count { count })),
        _ => Err(Error::unexpected()),
    }
}

impl Query {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn read<T, E: Display>(
        &self,
        name: &str,
        read: impl FnOnce(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        self.text(name)
            .map(read)
            .transpose()
            .map_err(|error| Error::invalid(name, error))
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.read(name, str::parse)
    }

    pub fn time(&self, name: &str) -> Result<Option<Time>> {
        self.read(name, quorate_planner::explain::instant)
    }

    /// How many items are wanted.
    pub fn count(&self, name: &str, default: usize) -> Result<usize> {
        let most = limits::PAGE_MOST;
        let count = self.read(name, |text| {
            let count = text.parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or(format!("{text:?} is not a number from 1 to {most}"))
        });
        Ok(count?.unwrap_or(default))
    }

    /// `?state=`, which separates them by commas.
    pub fn states<T: DeserializeOwned>(&self) -> Result<States<T>> {
        let one = |word: &str| serde_json::from_value(word.trim().into());
        self.read("state", |text| text.split(',').map(one).collect())
            .map(States)
    }
}

impl<T: PartialEq> States<T> {
    pub fn admit(&self, state: T) -> bool {
        self.any(|wanted| *wanted == state)
    }

    pub fn any(&self, fits: impl Fn(&T) -> bool) -> bool {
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
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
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

    pub fn list<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        Ok(from_json(&self.0)?)
    }

    /// For a route that takes no fields, so that none is silently ignored.
    pub fn nothing(&self) -> Result<()> {
        #[derive(serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Nothing {}
        self.json().map(|Nothing {}| ())
    }
}
