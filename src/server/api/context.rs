//! What a handler knows of an authorized request, and its way to the state.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Json};
use quorate_api::wire::{self, Page, ProblemCode};
use quorate_engine::{Job, Refusal, State, Target};
use quorate_model::{DEFAULT_NAMESPACE, Key, Name, Run, RunId, Time, limits};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::error::{Error, Result};
use super::extract::Query;
use crate::server::auth::{Authenticator, Principal};
use crate::server::cluster::write::{self, Write};
use crate::server::cluster::{Cluster, wall_clock};

/// How long a call that has done its work waits for its entry in the audit log.
const AUDIT_WAIT: Duration = Duration::from_secs(2);

/// What every handler takes first. The `access` middleware puts it into the request.
pub(super) type Authorized = Extension<Arc<RequestContext>>;
pub(super) type Reply<T> = Result<Json<T>>;

type Erased = Result<Box<dyn Any + Send>>;

/// A handler's closure with its types erased. `spawn_blocking` compiles a large amount of task code
/// for each type that it is given, so all handlers share this one.
type BlockingWork = Box<dyn FnOnce(&RequestContext) -> Erased + Send>;

pub(super) struct RequestContext {
    pub cluster: Cluster,
    pub authenticator: Authenticator,
    pub stop: CancellationToken,
    pub principal: Principal,
    /// How the audit log names the caller.
    pub by: Name,
    pub query: Query,
    /// Set if the request accepts this node's own copy of the state: the time of its last command.
    pub stale: Option<Time>,
    /// This node has caught up with the leader since the call began.
    pub caught_up: bool,
}

impl RequestContext {
    /// The namespace that the call names, or else the token's own, or else the default.
    pub(super) fn namespace(&self) -> Result<Name> {
        match (
            self.query.text("namespace"),
            &self.principal.token.namespace,
        ) {
            (Some(""), _) => Err(Error::invalid("namespace", "it is empty")),
            (Some(named), _) => self.check_access(named).map(|()| named.into()),
            (None, Some(own)) => Ok(own.clone()),
            (None, None) => Ok(DEFAULT_NAMESPACE.into()),
        }
    }

    /// The namespace that a list is limited to. `None` is every namespace.
    pub(super) fn namespaces(&self) -> Result<Option<Name>> {
        match self.query.text("namespace") {
            Some(wire::ALL_NAMESPACES) => Ok(self.principal.token.namespace.clone()),
            _ => self.namespace().map(Some),
        }
    }

    /// As `namespaces`, but a request that names none gets all that its token can access.
    pub(super) fn namespaces_or_all(&self) -> Result<Option<Name>> {
        match self.query.text("namespace") {
            None => Ok(self.principal.token.namespace.clone()),
            Some(_) => self.namespaces(),
        }
    }

    pub(super) fn check_access(&self, namespace: &str) -> Result<()> {
        if namespace == wire::ALL_NAMESPACES {
            return Err(Error::invalid(
                "namespace",
                "* is for lists; name one namespace",
            ));
        }
        if self.principal.can_access(namespace) {
            return Ok(());
        }
        let detail = format!(
            "token \"{}\" does not reach namespace {namespace:?}",
            self.principal.token.name
        );
        Err(Error::new(ProblemCode::Forbidden, detail).in_field("namespace"))
    }

    /// Fills in a document's name and namespace from its URL, as `from_url` does.
    pub(super) fn name_in_url(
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

    pub(super) fn key(&self, name: &str) -> Result<Key> {
        Ok(Key::new(&self.namespace()?, name))
    }

    pub(super) fn job<'a>(&self, state: &'a State, name: &str) -> Result<&'a Job> {
        let key = self.key(name)?;
        Ok(state.job_named(&key).ok_or_else(|| state.no_job(&key))?)
    }

    /// A run outside the token's namespace is reported as not found, which hides that it exists.
    pub(super) fn run<'a>(&self, state: &'a State, id: &str) -> Result<(&'a Job, Cow<'a, Run>)> {
        let id: RunId = id.parse().map_err(Error::not_found)?;
        let found = state
            .run(id)
            .filter(|(job, _)| self.principal.can_access(&job.spec().key.namespace));
        Ok(found.ok_or_else(|| Refusal::no_run(id))?)
    }

    /// Works on the state with every write that was acknowledged before the call, unless it is
    /// `stale`.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&RequestContext, &State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let state = self.current_state().await?;
        let output = self.run_blocking(Box::new(move |context| erase(work(context, &state))));
        unerase(output.await)
    }

    /// Works on the state with a write that this call has made.
    pub(super) async fn read_back<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&RequestContext, &State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let state = self.state_after_write().await?;
        let output = self.run_blocking(Box::new(move |context| erase(work(context, &state))));
        unerase(output.await)
    }

    /// Runs `work` on a blocking thread, so that it cannot delay a firing.
    pub(super) async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&RequestContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let output = self.run_blocking(Box::new(|context| erase(work(context))));
        unerase(output.await)
    }

    async fn run_blocking(self: &Arc<Self>, work: BlockingWork) -> Erased {
        let context = self.clone();
        let done = tokio::task::spawn_blocking(move || work(&context)).await;
        done.map_err(|error| Error::new(ProblemCode::Internal, error))?
    }

    async fn current_state(&self) -> Result<State> {
        match self.caught_up || self.stale.is_some() {
            true => Ok(self.cluster.local()),
            false => Ok(self.cluster.read().await?),
        }
    }

    async fn state_after_write(&self) -> Result<State> {
        let detail = "the change was made, but the quorum was lost before it could be read back";
        let state = self.cluster.read().await;
        state.map_err(|_| Error::new(ProblemCode::OutcomeUnknown, detail))
    }

    /// A client can hold its body back, so the token is looked at again before anything is changed.
    pub(super) fn recheck_token(&self) -> Result<()> {
        self.is_still_valid()
            .then_some(())
            .ok_or_else(Error::bad_token)
    }

    pub(super) async fn write<A>(&self, write: Write<A>) -> Result<A> {
        self.recheck_token()?;
        Ok(self.cluster.write(&self.by, write).await?)
    }

    /// Adds to the audit log something that was done outside the state. It has been done whether or
    /// not the entry is committed, so a failure goes to this node's log and not to the caller.
    pub(super) async fn audit(&self, action: &'static str, target: Target) {
        let (cluster, by) = (self.cluster.clone(), self.by.clone());
        let recording = tokio::spawn(async move {
            let entry = write::audit(action.into(), target);
            if let Err(error) = cluster.write(&by, entry).await {
                warn!("the audit log may lack {action} by {by:?}: {error}");
            }
        });
        if self.cluster.has_quorum() {
            tokio::time::timeout(AUDIT_WAIT, recording).await.ok();
        }
    }

    pub(super) fn is_still_valid(&self) -> bool {
        self.cluster
            .peek(|state| self.principal.is_still_valid(state, wall_clock()))
    }

    pub(super) fn limit(&self) -> Result<usize> {
        self.query.count("limit", limits::PAGE_DEFAULT)
    }

    /// The sort key of the last item of the page before.
    pub(super) fn cursor<P: DeserializeOwned>(&self) -> Result<Option<P>> {
        self.query.read("cursor", |text| {
            let place = hex::decode(text)
                .ok()
                .and_then(|json| serde_json::from_slice(&json).ok());
            place.ok_or("it is not the `next` of a page of this list")
        })
    }

    /// The first page of `items`. `show` gives an item's sort key, its rough size in bytes, and its
    /// body.
    pub(super) fn page<I, P: Serialize, T>(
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
                page.next = cursor_after(&last);
                break;
            }
            let (place, size, body) = show(item);
            (last, bytes) = (Some(place), bytes + size);
            page.items.push(body);
        }
        Ok(Json(page))
    }
}

/// The `next` of a page whose last item has this sort key.
pub(super) fn cursor_after(place: &impl Serialize) -> Option<String> {
    serde_json::to_vec(place).ok().map(hex::encode)
}

fn erase<T: Send + 'static>(output: Result<T>) -> Erased {
    output.map(|value| Box::new(value) as _)
}

fn unerase<T: 'static>(output: Erased) -> Result<T> {
    output.map(|value| *value.downcast().expect("it was erased from this type"))
}

/// Fills in what the URL says of a document, which the document may repeat but not contradict.
pub(super) fn from_url(field: &str, written: &mut Option<String>, given: &str) -> Result<()> {
    match written.get_or_insert_with(|| given.into()) {
        written if written == given => Ok(()),
        written => Err(Error::invalid(
            field,
            format!("the body says {written:?}, but the URL says {given:?}"),
        )),
    }
}
