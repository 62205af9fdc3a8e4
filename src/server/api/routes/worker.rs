//! The worker protocol's routes: they check what a worker says, and pass it on to the leader.
//!
//! The incarnation that a worker sends is hashed with its token before the cluster sees it, so no
//! call with one token can speak for a process that joined with another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use quorate_api::document::{check_labels, check_name, inherit_zones};
use quorate_api::wire::{self, DeclaredEffect, ProblemCode};
use quorate_engine::{Declare, DeclareResult, PutResult, State};
use quorate_model::{Fence, Profile, Role, Span, Ticket, limits};
use quorate_protocol::{self as protocol, LONGEST_WAIT, WorkerRejection};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use tokio::time::timeout;

use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::draft::{check_calendar, check_job, defaults, stored_zone};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::Body;
use crate::server::api::uploads::{Uploads, attempt_of};
use crate::server::cluster::{ClusterError, DEADLINE, wall_clock, write};

/// Most elections end within this. After it, the worker is better off trying another node.
const LEADER_WAIT: Duration = Duration::from_millis(250);
const INCARNATION_BYTES: std::ops::RangeInclusive<usize> = 16..=64;

/// Send a worker's heartbeat, and wait for offers
#[utoipa::path(post, path = "/v1/worker/poll", tag = "worker", request_body = wire::Poll, responses((status = 200, body = wire::Work)))]
pub(super) async fn poll(Extension(context): Authorized, body: Body) -> Reply<wire::Work> {
    let poll: wire::Poll = body.json()?;
    let poll = protocol::Poll {
        caller: identify(&context, &poll.worker, &poll.incarnation)?,
        draining: poll.draining.unwrap_or(false),
        wait: Span(poll.wait_ms).min(LONGEST_WAIT),
        profile: Arc::new(profile(&context, poll)?),
    };
    // A node's own worker may not have joined yet.
    let name = &*poll.caller.worker;
    if context
        .cluster
        .peek(|state| state.worker_named(name).is_none())
        && context.cluster.node_names().iter().any(|node| node == name)
    {
        return Err(WorkerRejection::NotYours.into());
    }
    wait_for_leader(&context).await?;
    Ok(Json(
        context.cluster.ask_leader(poll, DEADLINE).await??.into(),
    ))
}

/// Report a worker's results, and claim offers
#[utoipa::path(post, path = "/v1/worker/update", tag = "worker", request_body = wire::Update, responses((status = 200, body = wire::Grants)))]
pub(super) async fn update(Extension(context): Authorized, body: Body) -> Reply<wire::Grants> {
    let update: wire::Update = body.json()?;
    let reports = update.reports.unwrap_or_default();
    at_most("reports", reports.len(), limits::WORKER_BATCH)?;
    for (index, report) in reports.iter().enumerate() {
        let bytes = report.tail.as_ref().map_or(0, |tail| tail.0.len());
        at_most("tail", bytes, limits::TAIL_BYTES).map_err(|error| error.at(Some(index)))?;
    }
    let tickets = |field, texts: Option<Vec<wire::TicketText>>| {
        let tickets = Vec::from_iter(texts.into_iter().flatten().map(|text| text.0));
        at_most(field, tickets.len(), limits::WORKER_BATCH).map(|()| tickets)
    };
    let update = protocol::Update {
        caller: identify(&context, &update.worker, &update.incarnation)?,
        sequence: update.sequence,
        reports: reports.into_iter().map(Into::into).collect(),
        disowned: tickets("disowned", update.disowned)?,
        claims: tickets("claims", update.claims)?,
        leaving: update.leaving.unwrap_or(false),
    };
    wait_for_leader(&context).await?;
    let grants = context.cluster.ask_leader(update, DEADLINE).await??;
    Ok(Json(wire::Grants {
        grants: grants.into_iter().map(Into::into).collect(),
    }))
}

/// Get what the parents of an unfinished run gave it
#[utoipa::path(post, path = "/v1/worker/inputs", tag = "worker", request_body = wire::InputsRequest, responses((status = 200, description = "Each parent's `state` and `results`, by its name", body = Object)))]
pub(super) async fn inputs(Extension(context): Authorized, body: Body) -> Result<Response> {
    let json = context.read(move |context, state| {
        let request: wire::InputsRequest = body.json()?;
        context.recheck_token()?;
        let (_, run) = context.run(state, &request.run)?;
        // A token that only runs work has no right to read history.
        if run.state().has_ended() {
            let detail = format!("run {} has ended", request.run);
            return Err(Error::new(ProblemCode::Conflict, detail));
        }
        Ok(state.inputs(&run)?)
    });
    Ok(([(CONTENT_TYPE, "application/json")], json.await?).into_response())
}

/// Declare an application's handler jobs, all or none
#[utoipa::path(post, path = "/v1/worker/declare", tag = "worker", request_body = wire::Declare, responses((status = 200, body = wire::Declared)))]
pub(super) async fn declare(Extension(context): Authorized, body: Body) -> Reply<wire::Declared> {
    wait_for_leader(&context).await?;
    let (declare, unchanged) = context
        .read(move |context, state| {
            let mut body: wire::Declare = body.json()?;
            at_most("jobs", body.jobs.len(), limits::JOBS_PER_REQUEST)?;
            let (defaults, mut names) = (defaults(context)?, BTreeSet::new());
            let digests = Vec::from_iter(body.jobs.iter().map(fingerprint));
            inherit_zones(&mut body.jobs, &defaults, |key| stored_zone(state, key));
            let jobs = body.jobs.into_iter().enumerate().map(|(index, doc)| {
                let digest = digests[index];
                let put = check_job(doc, &defaults, state)
                    .and_then(|put| {
                        check_calendar(&put.spec, state.calendar_of(&put.spec)).map(|()| put)
                    })
                    .map_err(|invalid| invalid.in_item(index))?;
                let key = &put.spec.key;
                context.check_access(&key.namespace)?;
                if !names.insert(key.clone()) {
                    return Err(
                        Error::invalid("name", format!("\"{key}\" is given twice")).at(Some(index))
                    );
                }
                Ok((put, digest))
            });
            let declare = Declare {
                caller: identify(context, &body.worker, &body.incarnation)?,
                jobs: jobs.collect::<Result<_>>()?,
            };
            let unchanged = state.preview_declare(&declare, wall_clock())?;
            Ok((declare, unchanged))
        })
        .await?;
    let keys = Vec::from_iter(declare.jobs.iter().map(|(put, _)| put.spec.key.clone()));
    let results = match unchanged {
        Some(results) => results,
        None => context.write(write::declare(declare)).await?,
    };
    let jobs = keys
        .iter()
        .zip(results)
        .map(|(key, result)| wire::DeclaredJob {
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            effect: match result {
                DeclareResult::Taken(PutResult::Created) => DeclaredEffect::Created,
                DeclareResult::Taken(PutResult::Updated) => DeclaredEffect::Updated,
                DeclareResult::Taken(PutResult::Unchanged) => DeclaredEffect::Unchanged,
                DeclareResult::Superseded => DeclaredEffect::Superseded,
                DeclareResult::Deleted => DeclaredEffect::Deleted,
            },
        });
    Ok(Json(wire::Declared {
        jobs: jobs.collect(),
    }))
}

/// The worker's identity in the cluster. This checks the token again, since a client can hold its
/// body back until after the token is revoked.
fn identify(context: &RequestContext, worker: &str, incarnation: &str) -> Result<protocol::Caller> {
    context.recheck_token()?;
    if !INCARNATION_BYTES.contains(&incarnation.len()) {
        let (least, most) = INCARNATION_BYTES.into_inner();
        return Err(Error::invalid(
            "incarnation",
            format!("it must be {least} to {most} random characters"),
        ));
    }
    let token = &context.principal.token;
    Ok(protocol::Caller {
        worker: check_name("worker", worker)?,
        incarnation: fingerprint(&(&token.name, token.role, &token.namespace, incarnation)),
    })
}

fn at_most(field: &str, size: usize, most: usize) -> Result<()> {
    if size <= most {
        return Ok(());
    }
    let detail = format!("{field}: its size is {size}, and the limit is {most}");
    Err(Error::new(ProblemCode::TooLarge, detail).in_field(field))
}

fn profile(context: &RequestContext, poll: wire::Poll) -> Result<Profile> {
    let (token, shell) = (&context.principal.token, poll.shell.unwrap_or(false));
    if shell && token.role == Role::App {
        let detail = format!(
            "token \"{}\" has the role app, and running commands needs worker",
            token.name
        );
        return Err(Error::new(ProblemCode::Forbidden, detail).in_field("shell"));
    }
    if let Some(own) = (token.group.as_deref()).filter(|own| poll.group.as_deref() != Some(own)) {
        let detail = format!("token \"{}\" serves only group \"{own}\"", token.name);
        return Err(Error::new(ProblemCode::Forbidden, detail).in_field("group"));
    }
    if !(1..=limits::SLOTS).contains(&poll.slots) {
        return Err(Error::invalid(
            "slots",
            format!("{} is not from 1 to {}", poll.slots, limits::SLOTS),
        ));
    }
    let (handlers, labels) = (
        poll.handlers.unwrap_or_default(),
        poll.labels.unwrap_or_default(),
    );
    at_most("handlers", handlers.len(), limits::HANDLERS)?;
    check_labels("labels", &labels)?;
    if poll.group.is_none() && !handlers.is_empty() {
        return Err(Error::invalid("group", "is required with handlers"));
    }
    let handlers = handlers.iter().map(|name| check_name("handlers", name));
    let namespace = match poll.one_namespace {
        true => context.namespaces()?,
        false => context.namespaces_or_all()?,
    };
    Ok(Profile {
        call_slots: 0,
        folder: poll.folder.map_or(0, |folder| folder.0),
        start: 0,
        node: false,
        shell,
        group: poll
            .group
            .map(|group| check_name("group", &group))
            .transpose()?,
        handlers: handlers.collect::<std::result::Result<_, _>>()?,
        labels,
        namespace: namespace
            .map(|name| check_name("namespace", &name))
            .transpose()?,
        slots: poll.slots,
        executor: None,
        owner: Some(token.name.clone()),
    })
}

async fn wait_for_leader(context: &RequestContext) -> Result<()> {
    let mut leader = context.cluster.replica().leader();
    match timeout(LEADER_WAIT, leader.wait_for(Option::is_some)).await {
        Ok(Ok(_)) => Ok(()),
        _ => Err(ClusterError::NoQuorum.into()),
    }
}

/// A hash that no caller can choose, and that nodes of all versions agree on.
fn fingerprint(value: &impl Serialize) -> u64 {
    let json = serde_json::to_vec(value).expect("it has only text as keys");
    let mut first = [0; 8];
    first.copy_from_slice(&digest(&SHA256, &json).as_ref()[..8]);
    u64::from_le_bytes(first)
}

/// Upload the output of a worker's attempts
#[utoipa::path(post, path = "/v1/worker/output", tag = "worker", request_body = wire::Upload, responses((status = 200, body = wire::Uploaded)))]
pub(super) async fn upload(
    Extension(context): Authorized,
    Extension(uploads): Extension<Arc<Uploads>>,
    body: Body,
) -> Reply<wire::Uploaded> {
    let upload: wire::Upload = context.compute(move |_| body.json()).await?;
    at_most("parts", upload.parts.len(), limits::WORKER_BATCH)?;
    let caller = identify(&context, &upload.worker, &upload.incarnation)?;
    let fences = |state: State| {
        let tickets = upload.parts.iter().map(|part| part.ticket.0);
        Vec::from_iter(tickets.map(|ticket| fence_of_callers_attempt(&state, &caller, ticket)))
    };
    let mut found = fences(context.cluster.local());
    if found.contains(&None) {
        // This node may not have applied the claim yet.
        found = fences(context.cluster.read().await?);
    }
    let mut next = Vec::with_capacity(found.len());
    for (part, fence) in upload.parts.into_iter().zip(found) {
        next.push(match fence {
            Some(fence) => uploads.append(fence, part).await,
            None => None,
        });
    }
    Ok(Json(wire::Uploaded { next }))
}

/// The attempt's fence, if this very process made it.
fn fence_of_callers_attempt(
    state: &State,
    caller: &protocol::Caller,
    ticket: Ticket,
) -> Option<Fence> {
    let (worker, attempt) = (
        state.worker_named(&caller.worker)?,
        attempt_of(state, ticket)?,
    );
    (worker.incarnation == caller.incarnation
        && attempt.worker == worker.name
        && attempt.started >= worker.since)
        .then_some(attempt.fence)
}
