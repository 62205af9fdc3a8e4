//! Issuing, listing and revoking tokens.

use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_api::document::check_name;
use quorate_api::wire::{self, IssuedToken, NewToken, Page, ProblemCode};
use quorate_engine::{Attribution, Request};
use quorate_model::{Name, Span, Time, Token};
use quorate_planner::view;

use super::call::{Body, Caller, Path, Reply};
use super::error::{Error, Result};
use crate::server::auth;
use crate::server::cluster::wall_clock;

/// Issue a token, whose text is shown this once
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = NewToken, responses((status = 201, body = IssuedToken)))]
pub async fn create_token(
    Extension(call): Caller,
    body: Body,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    let NewToken {
        name,
        role,
        namespace,
        expires,
    } = body.json()?;
    let now = wall_clock();
    // The record puts the actor in brackets, so such a name could pass for another token's.
    if name.contains('(') {
        return Err(Error::invalid(
            "name",
            "a token's name cannot hold a bracket",
        ));
    }
    let name = check_name("name", &name)?;
    refuse_admin(&name)?;
    namespace
        .as_deref()
        .map_or(Ok(()), |namespace| call.reach(namespace))?;
    let (text, digest) = auth::new_token();
    let token = Token {
        name,
        digest,
        role,
        namespace: namespace
            .map(|namespace| check_name("namespace", &namespace))
            .transpose()?,
        expires: expires.map(|text| expiry(&text, now)).transpose()?,
    };
    let about = view::token(
        &token,
        Some(&Attribution {
            by: call.by.clone(),
            at: now,
        }),
    );
    call.write(Request::IssueToken(token)).await?;
    Ok((
        StatusCode::CREATED,
        Json(IssuedToken { token: text, about }),
    ))
}

/// The issued tokens, by name, without their text
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", responses((status = 200, body = Page<wire::Token>)))]
pub async fn list_tokens(Extension(call): Caller) -> Reply<Page<wire::Token>> {
    call.read(|call, state| {
        let after = call.cursor::<Name>()?;
        let tokens = state
            .tokens()
            .filter(|issued| Some(&issued.token.name) > after.as_ref());
        call.page(tokens, |issued| {
            (
                &issued.token.name,
                0,
                view::token(&issued.token, Some(&issued.created)),
            )
        })
    })
    .await
}

/// Revoke a token, on every node at once
#[utoipa::path(delete, path = "/v1/tokens/{name}", tag = "tokens", params(("name" = String, Path)), responses((status = 204)))]
pub async fn revoke_token(Extension(call): Caller, Path(name): Path<Name>) -> Result<StatusCode> {
    refuse_admin(&name)?;
    call.write(Request::RevokeToken(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The token that this call carries
#[utoipa::path(get, path = "/v1/me", tag = "tokens", responses((status = 200, body = wire::Token)))]
pub async fn get_me(Extension(call): Caller) -> Json<wire::Token> {
    let token = &call.principal.token;
    Json(call.cluster.peek(|state| {
        view::token(
            token,
            state
                .token_with(&token.digest)
                .map(|issued| &issued.created),
        )
    }))
}

fn refuse_admin(name: &str) -> Result<()> {
    if name == auth::ADMIN {
        let detail = "\"admin\" is the token that follows from the cluster's secret, and changes only with it";
        return Err(Error::new(ProblemCode::Conflict, detail).in_field("name"));
    }
    Ok(())
}

fn expiry(text: &str, now: Time) -> Result<Time> {
    match text
        .parse()
        .map(|span: Span| now + span)
        .or_else(|_| text.parse())
    {
        Ok(time) if time > now => Ok(time),
        Ok(time) => Err(Error::invalid("expires", format!("{time} has passed"))),
        Err(_) => Err(Error::invalid(
            "expires",
            format!("{text:?} is neither a duration such as 90d nor a time with an offset"),
        )),
    }
}
