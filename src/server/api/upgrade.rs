//! Holds calls back while this node's state is of an older format. Until it is converted the state
//! reads as empty, so any answer from it, even a refusal of a token, could be wrong.

use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::Response;

use super::error::Result;
use crate::server::cluster::Cluster;

pub(super) async fn await_conversion(
    State(cluster): State<Cluster>,
    request: Request,
    next: Next,
) -> Result<Response> {
    // This call says whom the node waits for. The admin token needs no state, and a bearer of any
    // other waits for a quorum by itself. A cookie would need the state's list of sign-outs.
    let needs_no_state = request.uri().path() == "/v1/cluster"
        && (request.headers().get(header::AUTHORIZATION))
            .is_some_and(|value| value.as_bytes().starts_with(b"Bearer "));
    if !needs_no_state && !cluster.is_converted() {
        cluster.read().await?;
    }
    Ok(next.run(request).await)
}
