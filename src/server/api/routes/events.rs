//! The cluster's events, as a server-sent stream that any node can resume.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use quorate_api::wire::{self, Stamp};
use quorate_engine::{EventKind, State};
use quorate_model::Name;
use quorate_planner::view;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::server::api::context::{Authorized, RequestContext};
use crate::server::api::error::{Error, Result};

/// Events looked at in one go, and the least time between two looks that find none.
const BATCH: usize = 1000;
const POLL_PAUSE: Duration = Duration::from_millis(20);
/// How often a quiet stream checks its token and its node's quorum.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A stream ends after this long without a quorum, so that its client tries another node.
const NO_QUORUM_LIMIT: Duration = Duration::from_secs(5);

struct EventStream {
    context: Arc<RequestContext>,
    changes: watch::Receiver<u64>,
    namespace: Option<Name>,
    job: Option<Name>,
    /// The id of the last event that was looked at.
    last: u64,
}

/// What happens, as server-sent events
///
/// Without `namespace` or `job` it covers all that the token reaches. It starts now, or after
/// `Last-Event-ID`.
#[utoipa::path(get, path = "/v1/events", tag = "runs",
    params(
        ("job" = Option<String>, Query, description = "Only this job's events."),
        ("Last-Event-ID" = Option<u64>, Header, description = "0 gives all that are kept."),
    ),
    responses((status = 200, body = wire::Event, content_type = "text/event-stream")))]
pub(super) async fn get_events(
    Extension(context): Authorized,
    headers: HeaderMap,
) -> Result<Response> {
    let resumed = headers
        .get("last-event-id")
        .filter(|id| !id.is_empty())
        .map(|id| {
            let id = id.to_str().ok().and_then(|id| id.parse::<u64>().ok());
            id.ok_or_else(|| Error::invalid("Last-Event-ID", "it is not the id of an event"))
        });
    let job = context.query.text("job").map(Name::from);
    let namespace = if job.is_some() {
        context.namespaces()?
    } else {
        context.namespaces_or_all()?
    };
    let (newest, now) = context
        .read(|_, state| Ok((state.last_event(), state.now())))
        .await?;
    let asked = resumed.transpose()?.unwrap_or(newest);
    let events = EventStream {
        changes: context.cluster.changes(),
        context,
        namespace,
        job,
        last: asked.min(newest),
    };
    // An id that this cluster has not reached is from before a restore. The bare id lets a client
    // that has seen no event yet resume from here.
    let opening = match asked > newest {
        true => to_sse(wire::Event {
            id: newest,
            at: Stamp(now),
            kind: wire::EventKind::Gap { dropped: 0 },
        }),
        false => Ok(Event::default().id(asked.to_string())),
    };
    let events = stream::unfold(events, EventStream::next)
        .flat_map(stream::iter)
        .map(to_sse);
    Ok(Sse::new(stream::iter([opening]).chain(events))
        .keep_alive(KeepAlive::default())
        .into_response())
}

fn to_sse(event: wire::Event) -> std::result::Result<Event, axum::Error> {
    let body = serde_json::to_value(&event).map_err(axum::Error::new)?;
    Event::default()
        .id(event.id.to_string())
        .event(body["type"].as_str().unwrap_or_default())
        .json_data(&event)
}

impl EventStream {
    async fn next(mut self) -> Option<(Vec<wire::Event>, EventStream)> {
        let mut had_quorum = Instant::now();
        while self.context.is_still_valid() && !self.context.stop.is_cancelled() {
            self.changes.mark_unchanged();
            let (events, more) = self.take(&self.context.cluster.local());
            if !events.is_empty() {
                return Some((events, self));
            }
            if self.context.cluster.has_quorum() || self.context.stale.is_some() {
                had_quorum = Instant::now();
            } else if had_quorum.elapsed() > NO_QUORUM_LIMIT {
                break;
            }
            if !more {
                sleep(POLL_PAUSE).await;
                if let Some(Ok(Err(_closed))) = self
                    .context
                    .stop
                    .run_until_cancelled(timeout(CHECK_INTERVAL, self.changes.changed()))
                    .await
                {
                    break;
                }
            }
        }
        None
    }

    /// The next events for this caller, and whether the state has more to look at.
    fn take(&mut self, state: &State) -> (Vec<wire::Event>, bool) {
        let mut events = Vec::new();
        for event in state.events_after(self.last).take(BATCH) {
            if let dropped @ 1.. = event.id - self.last - 1 {
                events.push(wire::Event {
                    id: event.id - 1,
                    at: Stamp(event.at),
                    kind: wire::EventKind::Gap { dropped },
                });
            }
            self.last = event.id;
            events.extend(self.wants(state, event).then(|| view::event(event)));
        }
        (events, self.last < state.last_event())
    }

    fn wants(&self, state: &State, event: &quorate_engine::Event) -> bool {
        let namespace = self.namespace.as_ref();
        match &event.kind {
            EventKind::JobChanged { job, .. }
            | EventKind::RunStarted { job, .. }
            | EventKind::RunFinished { job, .. } => {
                namespace.is_none_or(|only| *only == job.namespace)
                    && self.job.as_ref().is_none_or(|only| *only == job.name)
            }
            _ if self.job.is_some() => false,
            EventKind::WorkerUp { worker } | EventKind::WorkerDown { worker } => {
                namespace.is_none()
                    || state
                        .worker_named(worker)
                        .is_some_and(|worker| view::may_serve(worker, namespace))
            }
            EventKind::LeaderElected { .. } => true,
        }
    }
}
