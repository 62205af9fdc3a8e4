//! The route at which a receiver says how an attempt ended. Its URL is its credential.

use axum::extract::{Request, State};
use axum::routing::post;
use axum::{Json, Router};
use quorate_api::attempt::result_text;
use quorate_api::wire::{self, CallbackState, ProblemCode};
use quorate_engine::Refusal;
use quorate_model::{Callback, Fence, Ticket, Time, limits};

use crate::server::api::access::ApiState;
use crate::server::api::context::Reply;
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::api::quota::TokenId;
use crate::server::cluster::{ClusterError, write};

/// What comes between a node's address and the credential.
pub(crate) const CALLBACKS_PATH: &str = "/v1/callbacks/";

pub(in crate::server::api) fn router(api: ApiState) -> Router {
    let path = format!("{CALLBACKS_PATH}{{*credential}}");
    Router::new().route(&path, post(call_back)).with_state(api)
}

/// End an attempt of a job with `complete = "callback"`
///
/// The call's `Quorate-Callback` header has the whole URL. It needs no token, any node takes it, and
/// it is safe to repeat.
#[utoipa::path(post, path = "/v1/callbacks/{credential}", tag = "runs",
    params(("credential" = String, Path)), request_body = wire::Callback,
    responses(
        (status = 200, description = "OK", body = wire::CallbackReceipt),
        (status = "default", description = "A problem", body = wire::Problem, content_type = "application/problem+json")))]
async fn call_back(
    State(api): State<ApiState>,
    Path(credential): Path<String>,
    request: Request,
) -> Reply<wire::CallbackReceipt> {
    let (ticket, fence, due) = api.authenticator.callbacks.verify(&credential).ok_or_else(
        || {
            let detail =
                "this cluster did not issue that URL; use the Quorate-Callback header as it came";
            Error::new(ProblemCode::Forbidden, detail)
        },
    )?;
    // A job's receivers share one part of the room for bodies, as a token's clients do.
    let mut sender = TokenId::default();
    sender[..8].copy_from_slice(&ticket.run.job.0.to_be_bytes());
    let (body, _room) = Body::receive(request, &api.capacity.bodies, sender).await?;
    let reading =
        (api.capacity.threads.calls).spawn_blocking(move || checked(ticket, fence, due, &body));
    let callback = (reading.await).map_err(|error| Error::new(ProblemCode::Internal, error))??;
    let (cluster, by, write) = (
        &api.cluster,
        "(callback)".into(),
        write::call_back(callback),
    );
    let written = match cluster.can_batch(&write) {
        true => cluster.write_in_batch(&by, None, write).await,
        false => cluster.write(&by, write).await,
    };
    let changed = written.map_err(|error| match error {
        ClusterError::Refused(Refusal::Invalid { field, message, .. }) => {
            Error::invalid(&field, message.trim_start_matches("quorate: "))
        }
        other => other.into(),
    })?;
    Ok(Json(wire::CallbackReceipt {
        run: ticket.run.to_string(),
        repeated: changed == 0,
    }))
}

fn checked(ticket: Ticket, fence: Fence, due: Time, body: &Body) -> Result<Callback> {
    let wire::Callback {
        state,
        output,
        result,
    } = body.object()?;
    let succeeded = state == CallbackState::Succeeded;
    let result = result
        .as_ref()
        .filter(|_| succeeded)
        .map_or("", |json| json.get());
    let result = result_text(result.as_bytes())
        .map_err(|fault| Error::new(ProblemCode::TooLarge, fault).in_field("result"))?;
    let output = output.unwrap_or_default();
    let start = output.len().saturating_sub(limits::CALLBACK_OUTPUT_BYTES);
    Ok(Callback {
        ticket,
        fence,
        due,
        succeeded,
        tail: output[output.ceil_char_boundary(start)..].into(),
        output_bytes: output.len() as u64,
        result: result.map(Into::into),
    })
}
