//! Pools, which belong to the whole cluster.

use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_api::document::PoolDoc;
use quorate_api::wire::{self, Page};
use quorate_engine::{Apply, Quota, State};
use quorate_model::{Name, Pool};

use super::apply::{commit, status_of};
use crate::server::api::context::{Authorized, Reply, from_url};
use crate::server::api::error::Result;
use crate::server::api::extract::{Body, Path};
use crate::server::cluster::write;

/// The pools by name, and how full each is
///
/// A job of any namespace may use any pool, so a token for one namespace sees them all too.
#[utoipa::path(get, path = "/v1/pools", tag = "pools", responses((status = 200, body = Page<wire::Pool>)))]
pub(super) async fn list_pools(Extension(context): Authorized) -> Reply<Page<wire::Pool>> {
    context
        .read(|context, state| {
            let after = context.cursor::<Name>()?;
            let pools = (state.pools()).filter(|(name, _)| Some(*name) > after.as_ref());
            context.page(pools, |(name, pool)| (name, 0, show(state, name, pool)))
        })
        .await
}

/// Create a pool, or change its size
///
/// A smaller size stops no attempt. Others wait until enough have ended.
#[utoipa::path(put, path = "/v1/pools/{name}", tag = "pools", params(("name" = String, Path)), request_body = PoolDoc,
    responses((status = 200, body = wire::Pool), (status = 201, description = "It is new", body = wire::Pool)))]
pub(super) async fn put_pool(
    Extension(context): Authorized,
    Path(name): Path<String>,
    body: Body,
) -> Result<(StatusCode, Json<wire::Pool>)> {
    let mut doc: PoolDoc = body.json()?;
    from_url("name", &mut doc.name, &name)?;
    let (name, pool) = doc.into_pool()?;
    let apply = Apply {
        pools: vec![(name.clone(), pool.clone())],
        ..Apply::default()
    };
    let status = status_of(&commit(&context, apply).await?.pools);
    context
        .read_back(move |_, state| Ok((status, Json(show(state, &name, &pool)))))
        .await
}

/// Delete a pool that no job uses
#[utoipa::path(delete, path = "/v1/pools/{name}", tag = "pools", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn delete_pool(
    Extension(context): Authorized,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    context.write(write::delete_pool(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) fn show(state: &State, name: &Name, pool: &Pool) -> wire::Pool {
    let (used, _) = state.usage(&Quota::Pool(name.clone()));
    wire::Pool {
        name: name.to_string(),
        size: pool.size,
        used,
    }
}
