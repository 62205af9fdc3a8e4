//! What a handler knows of an authorized request, and its way to the state.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::{Extension, Json};
use quorate_api::document::check_name;
use quorate_api::wire::{self, ProblemCode};
use quorate_engine::{Job, Refusal, State, Target};
use quorate_model::{DEFAULT_NAMESPACE, Key, Name, Namespace, Run, RunId, Time, limits};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::capacity::Capacity;
use super::connection::{Activity, Connection};
use super::error::{Error, Result};
use super::extract::Query;
use super::quota::{Holding, Quota, TokenId};
use crate::server::auth::{self, Authenticator, Principal};
use crate::server::cluster::write::{self, Write};
use crate::server::cluster::{Cluster, ClusterError, wall_clock};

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
    /// The token may have been revoked in an entry that this node has yet to apply.
    pub token_unconfirmed: bool,
    pub capacity: Arc<Capacity>,
    pub connection: Connection,
    /// The call changes nothing.
    pub is_read: bool,
    /// The room of a large body. It is kept to the end of the call, as what was parsed from it is.
    pub body_room: OnceLock<Holding>,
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

    /// The namespace that the call names, or `*`.
    pub(super) fn namespace_or_cluster(&self) -> Result<Name> {
        if self.query.text("namespace") != Some(wire::ALL_NAMESPACES) {
            return Ok(check_name("namespace", &self.namespace()?)?);
        }
        if self.principal.token.namespace.is_some() {
            let detail = "only a token for the whole cluster can name *";
            return Err(Error::new(ProblemCode::Forbidden, detail).in_field("namespace"));
        }
        Ok(Namespace::ALL.into())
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
        let detail = format!("{} does not reach namespace {namespace:?}", self.principal);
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
        if !self.caught_up && self.stale.is_none() {
            self.catch_up().await?;
        }
        self.compute_on_state(work).await
    }

    async fn catch_up(&self) -> Result<()> {
        self.cluster.read().await?;
        self.recheck_token()
    }

    /// Works on the state with a write that this call has made.
    pub(super) async fn read_back<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&RequestContext, &State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let detail = "the change was made, but the quorum was lost before it could be read back";
        let caught_up = self.cluster.read().await.map(drop);
        caught_up.map_err(|_| Error::new(ProblemCode::OutcomeUnknown, detail))?;
        self.compute_on_state(work).await
    }

    /// The copy is taken only once it is this call's turn, so that calls which wait hold no old ones.
    async fn compute_on_state<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&RequestContext, &State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        (self.compute(|context| work(context, &context.cluster.local()))).await
    }

    /// Runs `work` on one of the API's blocking threads, in this token's turn.
    pub(super) async fn compute<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&RequestContext) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let output = self.run_blocking(Box::new(|context| erase(work(context))));
        unerase(output.await)
    }

    async fn run_blocking(self: &Arc<Self>, work: BlockingWork) -> Erased {
        let Capacity { turns, threads, .. } = &*self.capacity;
        let turn = (turns.wait(self.token_id(), self.is_read).await).ok_or_else(|| {
            let most = limits::READS_PER_TOKEN;
            Error::busy(format!(
                "this token has {most} reads under way on this node"
            ))
        })?;
        let runtime = if self.is_read {
            &threads.reads
        } else {
            &threads.calls
        };
        let context = self.clone();
        // The work goes on if its client hangs up, so the turn goes with it.
        let done = runtime.spawn_blocking(move || {
            let _turn = turn;
            work(&context)
        });
        (done.await).map_err(|error| Error::new(ProblemCode::Internal, error))?
    }

    pub(super) fn token_id(&self) -> TokenId {
        self.principal.token.digest
    }

    /// Takes room for a stream. Its connection is closed if a token with fewer needs the room.
    pub(super) fn open_stream(&self, streams: &Quota, kind: &str) -> Result<Holding> {
        let evict = self.connection.closed.clone();
        let room = streams.take(self.token_id(), 1, evict, Instant::now());
        let room = room.ok_or_else(|| {
            let most = streams.total();
            Error::busy(format!(
                "this token has its share of the {most} {kind} that a node serves at once"
            ))
        })?;
        self.connection.set_activity(Activity::Streaming);
        Ok(room)
    }

    /// A client can hold its body back, so the token is looked at again before anything is changed.
    pub(super) fn recheck_token(&self) -> Result<()> {
        self.is_still_valid()
            .then_some(())
            .ok_or_else(Error::bad_token)
    }

    pub(super) async fn write<A>(&self, write: Write<A>) -> Result<A> {
        self.recheck_token()?;
        let write = write.within(self.principal.token.group.clone());
        if self.cluster.can_batch(&write) {
            let token = self.token_unconfirmed.then(|| self.token_id());
            return Ok(self.cluster.write_in_batch(&self.by, token, write).await?);
        }
        if self.token_unconfirmed {
            self.catch_up().await?;
        }
        Ok(self.cluster.write(&self.by, write).await?)
    }

    /// As [`audit`], by this caller.
    pub(super) async fn audit(&self, action: &'static str, target: Target) {
        audit(&self.cluster, &self.by, action, target).await
    }

    pub(super) fn is_still_valid(&self) -> bool {
        self.cluster
            .peek(|state| self.principal.is_still_valid(state, wall_clock()))
    }
}

/// Adds to the audit log something that was done outside the state. It has been done whether or not
/// the entry is committed, so the caller does not wait while this node tries again.
pub(super) async fn audit(cluster: &Cluster, by: &Name, action: &'static str, target: Target) {
    static WAITING: Semaphore = Semaphore::const_new(limits::WAITING_AUDIT_ENTRIES);
    let (writer, by, room) = (cluster.clone(), by.clone(), WAITING.try_acquire());
    let recording = tokio::spawn(async move {
        let entry = write::audit(action.into(), target).once(Some(auth::random_text().into()));
        // Each try waits some seconds for a leader.
        while let Err(error) = writer.write(&by, entry.clone()).await {
            if room.is_err() || matches!(error, ClusterError::Refused(_)) {
                return warn!("the audit log may lack {action} by {by:?}: {error}");
            }
            tokio::time::sleep(AUDIT_WAIT).await;
        }
    });
    if cluster.has_quorum() {
        tokio::time::timeout(AUDIT_WAIT, recording).await.ok();
    }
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
