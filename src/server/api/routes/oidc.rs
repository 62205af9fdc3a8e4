//! Single sign-on. These routes need no token, so each reads a small body at most and keeps nothing.

use std::collections::BTreeMap;

use axum::extract::{RawQuery, State};
use axum::http::{HeaderMap, Method};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use quorate_api::wire::{self, ProblemCode, SignInClient, Stamp};
use quorate_engine::Target;
use quorate_model::ADMIN;
use url::form_urlencoded;

use crate::server::api::access::ApiState;
use crate::server::api::context::{Reply, audit};
use crate::server::api::cookie;
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::OpenBody;
use crate::server::auth::oidc::{CALLBACK_PATH, Oidc, Relay, SignInError};
use crate::server::cluster::wall_clock;

pub(in crate::server::api) fn router(api: ApiState) -> Router {
    Router::new()
        .route("/v1/oidc", get(get_provider))
        .route("/v1/oidc/start", post(start_sign_in))
        .route(CALLBACK_PATH, get(relay_answer))
        .route("/v1/oidc/finish", post(finish_sign_in))
        .with_state(api)
}

/// Whether this node offers single sign-on
#[utoipa::path(get, path = "/v1/oidc", tag = "sign-in", responses(
    (status = 200, description = "OK", body = wire::SignInProvider)))]
async fn get_provider(State(api): State<ApiState>) -> Json<wire::SignInProvider> {
    let oidc = api.authenticator.oidc.as_deref();
    Json(wire::SignInProvider {
        issuer: oidc.map(|oidc| oidc.issuer().to_owned()),
        console_url: oidc.map(|oidc| oidc.console_url.clone()),
    })
}

/// Begin a sign-in at the provider
#[utoipa::path(post, path = "/v1/oidc/start", tag = "sign-in", request_body = wire::StartSignIn,
    responses((status = 200, description = "OK", body = wire::StartedSignIn)))]
async fn start_sign_in(
    State(api): State<ApiState>,
    OpenBody(body): OpenBody,
) -> Reply<wire::StartedSignIn> {
    let wire::StartSignIn { client, port } = body.json()?;
    let relay = match (client, port) {
        (SignInClient::Console, None) => Relay::Console,
        (SignInClient::Console, Some(_)) => {
            return Err(Error::invalid("port", "it is only for a terminal"));
        }
        (SignInClient::Terminal, port) => port.map_or(Relay::Paste, Relay::Loopback),
    };
    let started = configured(&api)?.start(relay, wall_clock()).await?;
    Ok(Json(wire::StartedSignIn {
        url: started.url,
        state: started.state,
        ticket: started.ticket,
    }))
}

/// The redirect URI, which passes the provider's answer on to the client that began the sign-in
#[utoipa::path(get, path = "/v1/oidc/callback", tag = "sign-in", responses(
    (status = 303, description = "To the console, or to a terminal's port"),
    (status = 200, description = "The answer, for pasting")))]
async fn relay_answer(State(api): State<ApiState>, RawQuery(query): RawQuery) -> Result<Response> {
    configured(&api)?;
    let query = query.unwrap_or_default();
    let mut fields = BTreeMap::from_iter(form_urlencoded::parse(query.as_bytes()));
    fields.retain(|name, _| ["code", "state", "error", "error_description"].contains(&&**name));
    let answer = (form_urlencoded::Serializer::new(String::new()).extend_pairs(&fields)).finish();
    let state = fields.get("state").map_or("", |state| state);
    Ok(match Relay::of_state(state) {
        Relay::Console => Redirect::to(&format!("/#answer={answer}")).into_response(),
        Relay::Loopback(port) => {
            Redirect::to(&format!("http://127.0.0.1:{port}/?{answer}")).into_response()
        }
        Relay::Paste => format!(
            "Paste the line below into your own `quorate login`. Give it to nobody else: it signs in as you.\n\
             请把下面一行粘贴到你自己的 `quorate login` 中。它能以你的身份登录，不要交给他人。\n\n{answer}\n"
        )
        .into_response(),
    })
}

/// Trade the provider's answer for a session, which any node accepts
#[utoipa::path(post, path = "/v1/oidc/finish", tag = "sign-in", request_body = wire::FinishSignIn,
    responses((status = 200, description = "OK", body = wire::SignedIn)))]
async fn finish_sign_in(
    State(api): State<ApiState>,
    headers: HeaderMap,
    OpenBody(body): OpenBody,
) -> Result<Response> {
    let wire::FinishSignIn { ticket, answer } = body.json()?;
    let (oidc, now) = (configured(&api)?, wall_clock());
    let (person, relay) = oidc.finish(&ticket, &answer, now).await?;
    let is_console = relay == Relay::Console;
    if is_console {
        // Otherwise another site could sign the browser in as a person of its own choice.
        cookie::refuse_foreign_write(&Method::POST, &headers)?;
    }
    let mut session = person.session;
    // A token's name holds no slash, so the audit log cannot confuse the two.
    let name = &session.name;
    if **name == *ADMIN
        || (api.cluster).peek(|state| state.tokens().any(|it| it.token.name == *name))
    {
        session.name = format!("oidc/{name}").into();
    }
    let (name, text) = (&session.name, oidc.sign(&session));
    audit(&api.cluster, name, "signed_in", Target::Token(name.clone())).await;
    let expires = session.sign_in.expires;
    let cookie =
        is_console.then(|| cookie::set(&api.authenticator, &headers, &text, expires - now));
    let roles = person.grants.iter().map(|grant| wire::NamespaceRole {
        role: grant.role,
        namespace: grant.namespace.as_deref().map(String::from),
    });
    let signed_in = wire::SignedIn {
        name: name.to_string(),
        roles: roles.collect(),
        expires_at: Stamp(expires),
        token: (!is_console).then_some(text),
    };
    Ok((cookie, Json(signed_in)).into_response())
}

fn configured(api: &ApiState) -> Result<&Oidc> {
    api.authenticator.oidc.as_deref().ok_or_else(|| {
        let detail = "this node has no single sign-on; use a token, or add [oidc] to its node file";
        Error::not_found(detail.into())
    })
}

impl From<SignInError> for Error {
    fn from(error: SignInError) -> Error {
        match error {
            SignInError::Refused(_) => Error::new(ProblemCode::Forbidden, error),
            SignInError::Unavailable(_) => Error::new(ProblemCode::ProviderUnavailable, error),
            SignInError::Busy => Error::busy(error),
        }
    }
}
