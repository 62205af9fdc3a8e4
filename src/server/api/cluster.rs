//! Nodes and workers.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use quorate_api::wire::{self, Count, NodeRole, Page};
use quorate_engine::Request;
use quorate_model::Name;
use quorate_planner::view;
use tokio_util::io::ReaderStream;

use super::call::{Body, Caller, Path, Reply, counted};
use super::error::Result;

/// The nodes, as this one sees them, with or without a quorum
#[utoipa::path(get, path = "/v1/cluster", tag = "cluster", responses((status = 200, body = wire::Cluster)))]
pub async fn get_cluster(Extension(call): Caller) -> Json<wire::Cluster> {
    let overview = call.cluster.overview().await;
    let tolerates = overview.tolerates().map(|count| count as u64);
    let nodes = overview.nodes.into_iter().map(|node| wire::Node {
        name: node.name,
        role: if node.voter {
            NodeRole::Voter
        } else {
            NodeRole::Learner
        },
        reachable: node.reachable,
        address: node.address,
        lag: node.lag,
        clock_offset_ms: node.clock_offset,
        log_start: node.vitals.as_ref().map(|vitals| vitals.log_start),
        disk_free_bytes: node
            .vitals
            .as_ref()
            .and_then(|vitals| Some(vitals.room?.free)),
        disk_reserve_bytes: node
            .vitals
            .as_ref()
            .and_then(|vitals| Some(vitals.room?.reserve)),
        zone_data: node.vitals.as_ref().map(|vitals| vitals.zone_data.clone()),
        version: node.vitals.map(|vitals| vitals.version),
    });
    Json(wire::Cluster {
        id: overview.id,
        node: call.cluster.name().into(),
        leader: overview.leader,
        has_quorum: call.cluster.has_quorum(),
        tolerates,
        waiting: overview.waiting,
        timezone: call.cluster.timezone().to_string(),
        nodes: nodes.collect(),
    })
}

/// A digest of this node's copy of the state. Nodes at the same index have the same digest
#[utoipa::path(get, path = "/v1/cluster/digest", tag = "cluster", responses((status = 200, body = wire::Digest)))]
pub async fn get_digest(Extension(call): Caller) -> Reply<wire::Digest> {
    call.compute(|call| {
        let (state, index) = call.cluster.replica().copy();
        Ok(Json(wire::Digest {
            node: call.cluster.name().into(),
            index,
            digest: crate::server::cluster::digest(&state.0),
        }))
    })
    .await
}

/// Remove a node, unless that would lose the quorum
#[utoipa::path(delete, path = "/v1/cluster/nodes/{name}", tag = "cluster", params(("name" = String, Path)), responses((status = 204)))]
pub async fn remove_node(Extension(call): Caller, Path(name): Path<String>) -> Result<StatusCode> {
    call.cluster.remove_node(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Hand leadership to another node
#[utoipa::path(post, path = "/v1/cluster/transfer", tag = "cluster", request_body = Option<wire::Transfer>, responses((status = 204)))]
pub async fn transfer_leadership(Extension(call): Caller, body: Body) -> Result<StatusCode> {
    let wire::Transfer { to } = body.json()?;
    call.confirm()?;
    call.cluster.transfer(to.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Plan every job from now, after all clocks ran ahead
#[utoipa::path(post, path = "/v1/cluster/repair-cursors", tag = "cluster", responses((status = 200, body = Count)))]
pub async fn repair_cursors(Extension(call): Caller, body: Body) -> Reply<Count> {
    body.nothing()?;
    counted(call.write(Request::RepairCursors).await?)
}

/// Resume the jobs that a restore paused
#[utoipa::path(post, path = "/v1/cluster/resume", tag = "cluster", responses((status = 200, body = Count)))]
pub async fn resume_restored(Extension(call): Caller, body: Body) -> Reply<Count> {
    body.nothing()?;
    counted(call.write(Request::ResumeRestored).await?)
}

/// The whole state, with every write that was acknowledged before the call
#[utoipa::path(get, path = "/v1/backup", tag = "cluster", responses(
    (status = 200, description = "A file for `quorate restore`", content_type = "application/octet-stream")))]
pub async fn get_backup(Extension(call): Caller) -> Result<impl IntoResponse> {
    let backup = call.cluster.backup().await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, backup.bytes.to_string()),
    ];
    let bytes = ReaderStream::with_capacity(tokio::fs::File::from_std(backup.file), 1 << 20);
    Ok((headers, axum::body::Body::from_stream(bytes)))
}

/// The workers, by name
///
/// With `namespace`, or a token for one, only those that may run its jobs.
#[utoipa::path(get, path = "/v1/workers", tag = "cluster", responses((status = 200, body = Page<wire::Worker>)))]
pub async fn list_workers(Extension(call): Caller) -> Reply<Page<wire::Worker>> {
    call.read(|call, state| {
        let (namespace, after) = (call.namespaces_or_all()?, call.cursor::<Name>()?);
        let workers = state.workers().filter(|worker| {
            Some(&worker.name) > after.as_ref() && view::may_serve(worker, namespace.as_ref())
        });
        call.page(workers, |worker| {
            (
                &worker.name,
                32 * worker.profile.handlers.len() as u64,
                view::worker(worker),
            )
        })
    })
    .await
}

/// Stop expecting a worker that is gone
#[utoipa::path(delete, path = "/v1/workers/{name}", tag = "cluster", params(("name" = String, Path)), responses((status = 204)))]
pub async fn forget_worker(Extension(call): Caller, Path(name): Path<Name>) -> Result<StatusCode> {
    call.write(Request::ForgetWorker(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
