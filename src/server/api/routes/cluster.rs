//! Nodes and workers.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use quorate_api::wire::{self, Count, NodeRole, Page};
use quorate_engine::Target;
use quorate_model::Name;
use quorate_planner::view;
use tokio_util::io::ReaderStream;

use crate::server::api::context::{Authorized, Reply};
use crate::server::api::error::Result;
use crate::server::api::extract::{Body, Path};
use crate::server::api::page::json_bytes;
use crate::server::cluster::peer::{RemoveNode, TransferLeadership};
use crate::server::cluster::{DEADLINE, digest, write};

/// The nodes, as this one sees them, with or without a quorum
#[utoipa::path(get, path = "/v1/cluster", tag = "cluster", responses((status = 200, body = wire::Cluster)))]
pub(super) async fn get_cluster(Extension(context): Authorized) -> Json<wire::Cluster> {
    let overview = context.cluster.overview().await;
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
        log_start: node.status.as_ref().map(|status| status.log_start),
        disk_free_bytes: node
            .status
            .as_ref()
            .and_then(|status| Some(status.disk_space?.free)),
        disk_reserve_bytes: node
            .status
            .as_ref()
            .and_then(|status| Some(status.disk_space?.reserve)),
        zone_data: node.status.as_ref().map(|status| status.zone_data.clone()),
        version: node.status.map(|status| status.version),
    });
    Json(wire::Cluster {
        id: overview.id,
        node: context.cluster.name().into(),
        leader: overview.leader,
        has_quorum: context.cluster.has_quorum(),
        tolerates,
        waiting: overview.waiting,
        not_upgraded: context.cluster.replica().older_members(),
        timezone: context.cluster.timezone().to_string(),
        nodes: nodes.collect(),
    })
}

/// A digest of this node's copy of the state. Nodes at the same index have the same digest
#[utoipa::path(get, path = "/v1/cluster/digest", tag = "cluster", responses((status = 200, body = wire::Digest)))]
pub(super) async fn get_digest(Extension(context): Authorized) -> Reply<wire::Digest> {
    context
        .compute(|context| {
            let (machine, index) = context.cluster.replica().copy();
            Ok(Json(wire::Digest {
                node: context.cluster.name().into(),
                index,
                digest: digest(&machine.state),
            }))
        })
        .await
}

/// Remove a node, unless that would lose the quorum
#[utoipa::path(delete, path = "/v1/cluster/nodes/{name}", tag = "cluster", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn remove_node(
    Extension(context): Authorized,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    let (is_this_node, node) = (*name == *context.cluster.name(), Target::Node(name.clone()));
    // A node that has been removed can commit nothing, so it records the request beforehand.
    if is_this_node {
        context.audit("removal_requested", node.clone()).await;
    }
    context
        .cluster
        .ask_leader(RemoveNode(name), DEADLINE)
        .await??;
    if !is_this_node {
        context.audit("removed", node).await;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Hand leadership to another node
#[utoipa::path(post, path = "/v1/cluster/transfer", tag = "cluster", request_body = Option<wire::Transfer>, responses((status = 204)))]
pub(super) async fn transfer_leadership(
    Extension(context): Authorized,
    body: Body,
) -> Result<StatusCode> {
    let wire::Transfer { to } = body.json()?;
    context.recheck_token()?;
    let to = to.map(Name::from);
    let leader = context.cluster.replica().status().leader;
    let leads_already = to.is_some() && to.as_deref() == leader.as_deref();
    let transfer = TransferLeadership(to.clone());
    context.cluster.ask_leader(transfer, DEADLINE).await??;
    if !leads_already {
        let target = to.map_or(Target::Cluster, Target::Node);
        context.audit("leadership_transferred", target).await;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Plan every job from now, after all clocks ran ahead
#[utoipa::path(post, path = "/v1/cluster/repair-cursors", tag = "cluster", responses((status = 200, body = Count)))]
pub(super) async fn repair_cursors(Extension(context): Authorized, body: Body) -> Reply<Count> {
    body.nothing()?;
    let count = context.write(write::repair_cursors()).await?;
    Ok(Json(Count { count }))
}

/// Resume the jobs that a restore paused
#[utoipa::path(post, path = "/v1/cluster/resume", tag = "cluster", responses((status = 200, body = Count)))]
pub(super) async fn resume_restored(Extension(context): Authorized, body: Body) -> Reply<Count> {
    body.nothing()?;
    let count = context.write(write::resume_restored()).await?;
    Ok(Json(Count { count }))
}

/// The whole state, with every write that was acknowledged before the call
#[utoipa::path(get, path = "/v1/backup", tag = "cluster", responses(
    (status = 200, description = "A file for `quorate restore`", content_type = "application/octet-stream")))]
pub(super) async fn get_backup(Extension(context): Authorized) -> Result<impl IntoResponse> {
    let backup = context.cluster.backup().await?;
    context.audit("backed_up", Target::Cluster).await;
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
pub(super) async fn list_workers(Extension(context): Authorized) -> Reply<Page<wire::Worker>> {
    context
        .read(|context, state| {
            let (namespace, after) = (context.namespaces_or_all()?, context.cursor::<Name>()?);
            let workers = state.workers().filter(|worker| {
                Some(&worker.name) > after.as_ref() && view::may_serve(worker, namespace.as_ref())
            });
            context.page(workers, |worker| {
                let body = view::worker(worker);
                (&worker.name, json_bytes(&body), body)
            })
        })
        .await
}

/// Stop expecting a worker that is gone
#[utoipa::path(delete, path = "/v1/workers/{name}", tag = "cluster", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn forget_worker(
    Extension(context): Authorized,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    context.write(write::forget_worker(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
