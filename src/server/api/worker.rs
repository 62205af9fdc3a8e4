//! The worker protocol's routes: they check what a worker says, and pass it on to the leader.
//!
//! A worker's word for its incarnation is mixed with its token before the cluster sees it, so no
//! call with one token can speak for a process that joined with another.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Json};
use quorate_api::document::{check_labels, check_name};
use quorate_api::wire::{self, DeclaredEffect, ProblemCode};
use quorate_engine::{Answer, Declare, DeclareResult, PutResult, Request};
use quorate_model::{Profile, Role, Span, limits};
use quorate_protocol::{self as protocol, LONGEST_WAIT, WorkerRejection};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use tokio::time::timeout;

use super::apply::{checked, defaults, fits_calendar};
use super::call::{Body, Call, Caller, Reply};
use super::error::{Error, Result};
use crate::server::cluster::{ClusterError, wall_clock};

/// Most elections end within this. After it, the worker is better off trying another node.
const LEADER_WAIT: Duration = Duration::from_millis(250);
const INCARNATION_BYTES: std::ops::RangeInclusive<usize> = 16..=64;

/// Send a worker's heartbeat, and wait for offers
#[utoipa::path(post, path = "/v1/worker/poll", tag = "worker", request_body = wire::Poll, responses((status = 200, body = wire::Work)))]
pub async fn poll(Extension(call): Caller, body: Body) -> Reply<wire::Work> {
    let poll: wire::Poll = body.json()?;
    let poll = protocol::Poll {
        caller: identify(&call, &poll.worker, &poll.incarnation)?,
        draining: poll.draining.unwrap_or(false),
        wait: Span(poll.wait_ms).min(LONGEST_WAIT),
        profile: Arc::new(profile(&call, poll)?),
    };
    // A node's own worker may not have joined yet.
    let name = &*poll.caller.worker;
    if call
        .cluster
        .peek(|state| state.worker_named(name).is_none())
        && call.cluster.node_names().iter().any(|node| node == name)
    {
        return Err(WorkerRejection::NotYours.into());
    }
    expect_leader(&call).await?;
    Ok(Json(call.cluster.poll(poll).await??.into()))
}

/// Report a worker's results, and claim offers
#[utoipa::path(post, path = "/v1/worker/update", tag = "worker", request_body = wire::Update, responses((status = 200, body = wire::Grants)))]
pub async fn update(Extension(call): Caller, body: Body) -> Reply<wire::Grants> {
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
        caller: identify(&call, &update.worker, &update.incarnation)?,
        sequence: update.sequence,
        reports: reports.into_iter().map(Into::into).collect(),
        disowned: tickets("disowned", update.disowned)?,
        claims: tickets("claims", update.claims)?,
        leaving: update.leaving.unwrap_or(false),
    };
    expect_leader(&call).await?;
    let grants = call.cluster.update(update).await??;
    Ok(Json(wire::Grants {
        grants: grants.into_iter().map(Into::into).collect(),
    }))
}

/// Declare an application's handler jobs, all or none
#[utoipa::path(post, path = "/v1/worker/declare", tag = "worker", request_body = wire::Declare, responses((status = 200, body = wire::Declared)))]
pub async fn declare(Extension(call): Caller, body: Body) -> Reply<wire::Declared> {
    expect_leader(&call).await?;
    let (declare, idle) = call
        .read(move |call, state| {
            let body: wire::Declare = body.json()?;
            at_most("jobs", body.jobs.len(), limits::JOBS_PER_REQUEST)?;
            let (defaults, mut names) = (defaults(call)?, BTreeSet::new());
            let jobs = body.jobs.into_iter().enumerate().map(|(index, doc)| {
                let digest = fingerprint(&doc);
                let put = checked(doc, &defaults, state)
                    .and_then(|put| {
                        fits_calendar(&put.spec, state.calendar_of(&put.spec)).map(|()| put)
                    })
                    .map_err(|invalid| invalid.in_item(index))?;
                let key = &put.spec.key;
                call.reach(&key.namespace)?;
                if !names.insert(key.clone()) {
                    return Err(
                        Error::invalid("name", format!("\"{key}\" is given twice")).at(Some(index))
                    );
                }
                Ok((put, digest))
            });
            let declare = Declare {
                caller: identify(call, &body.worker, &body.incarnation)?,
                jobs: jobs.collect::<Result<_>>()?,
            };
            let idle = state.preview_declare(&declare, wall_clock())?;
            Ok((declare, idle))
        })
        .await?;
    let keys = Vec::from_iter(declare.jobs.iter().map(|(put, _)| put.spec.key.clone()));
    let rulings = match idle {
        Some(rulings) => rulings,
        None => match call.write(Request::Declare(declare)).await? {
            Answer::Declared(rulings) => rulings,
            _ => return Err(Error::unexpected()),
        },
    };
    let jobs = keys
        .iter()
        .zip(rulings)
        .map(|(key, ruling)| wire::DeclaredJob {
            namespace: key.namespace.to_string(),
            name: key.name.to_string(),
            effect: match ruling {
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

/// Who the cluster takes this process for. The token is looked at again, as a body can be held back.
pub fn identify(call: &Call, worker: &str, incarnation: &str) -> Result<protocol::Caller> {
    if !call.is_still_valid() {
        return Err(Error::bad_token());
    }
    if !INCARNATION_BYTES.contains(&incarnation.len()) {
        let (least, most) = INCARNATION_BYTES.into_inner();
        return Err(Error::invalid(
            "incarnation",
            format!("it must be {least} to {most} random characters"),
        ));
    }
    let token = &call.principal.token;
    Ok(protocol::Caller {
        worker: check_name("worker", worker)?,
        incarnation: fingerprint(&(&token.name, token.role, &token.namespace, incarnation)),
    })
}

pub fn at_most(field: &str, size: usize, most: usize) -> Result<()> {
    if size <= most {
        return Ok(());
    }
    let detail = format!("{field}: its size is {size}, and the limit is {most}");
    Err(Error::new(ProblemCode::TooLarge, detail).in_field(field))
}

fn profile(call: &Call, poll: wire::Poll) -> Result<Profile> {
    let (token, shell) = (&call.principal.token, poll.shell.unwrap_or(false));
    if shell && token.role == Role::App {
        let detail = format!(
            "token \"{}\" has the role app, and running commands needs worker",
            token.name
        );
        return Err(Error::new(ProblemCode::Forbidden, detail).in_field("shell"));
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
    let namespace = call.namespaces_or_all()?;
    Ok(Profile {
        folder: 0,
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

async fn expect_leader(call: &Call) -> Result<()> {
    let mut leader = call.cluster.replica().leader();
    match timeout(LEADER_WAIT, leader.wait_for(Option::is_some)).await {
        Ok(Ok(_)) => Ok(()),
        _ => Err(ClusterError::NoQuorum.into()),
    }
}

/// No caller can choose it, and nodes of all versions agree on it.
fn fingerprint(value: &impl Serialize) -> u64 {
    let json = serde_json::to_vec(value).expect("it has only text as keys");
    let mut first = [0; 8];
    first.copy_from_slice(&digest(&SHA256, &json).as_ref()[..8]);
    u64::from_le_bytes(first)
}

impl From<WorkerRejection> for Error {
    fn from(rejection: WorkerRejection) -> Error {
        let code = match rejection {
            WorkerRejection::Replaced => ProblemCode::Replaced,
            WorkerRejection::NotYours => ProblemCode::Forbidden,
            WorkerRejection::NameTaken | WorkerRejection::Full | WorkerRejection::Repeated => {
                ProblemCode::Conflict
            }
        };
        Error::new(code, rejection)
    }
}
