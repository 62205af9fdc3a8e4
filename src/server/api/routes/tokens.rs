//! Issuing, listing and revoking tokens.

use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_api::document::check_name;
use quorate_api::wire::{self, IssuedToken, NewToken, Page, ProblemCode};
use quorate_model::{Name, Role, Span, Time, Token};
use quorate_planner::view;

use crate::server::api::context::{Authorized, Reply};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::api::idempotency::IdempotencyKey;
use crate::server::auth::{self, Permission};
use crate::server::cluster::{wall_clock, write};

/// Issue a token, whose text is shown this once
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = NewToken,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat gives the same token, so keep the key as secret as that.")),
    responses((status = 201, body = IssuedToken)))]
pub(super) async fn create_token(
    Extension(context): Authorized,
    key: IdempotencyKey,
    body: Body,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    let NewToken {
        name,
        role,
        namespace,
        group,
        expires,
    } = body.json()?;
    let now = wall_clock();
    // The audit log puts the actor in brackets, so such a name could pass for another token's.
    if name.contains('(') {
        return Err(Error::invalid(
            "name",
            "a token's name cannot hold a bracket",
        ));
    }
    let name = check_name("name", &name)?;
    refuse_admin(&name)?;
    if group.is_some() && role != Role::App {
        return Err(Error::invalid(
            "group",
            "only a token with the role app can be limited to a group",
        ));
    }
    namespace
        .as_deref()
        .map_or(Ok(()), |namespace| context.check_access(namespace))?;
    let (text, digest) = match key.of(format_args!(
        "{:?} {name:?}",
        context.principal.token.digest
    )) {
        Some(seed) => context.authenticator.token_from(&seed),
        None => auth::new_token(),
    };
    let token = Token {
        name,
        digest,
        role,
        namespace: namespace
            .map(|namespace| check_name("namespace", &namespace))
            .transpose()?,
        group: (group.map(|group| check_name("group", &group))).transpose()?,
        expires: expires.map(|text| expiry(&text, now)).transpose()?,
    };
    // The key itself would give the token away, so the log gets the digest in its place.
    let once = key
        .0
        .map(|_| format!("token {}", hex::encode(digest)).into());
    context.write(write::issue_token(token).once(once)).await?;
    let about = context.read_back(move |_, state| {
        let detail = "the token that this Idempotency-Key made has been revoked";
        let issued = state
            .token_with(&digest)
            .ok_or_else(|| Error::new(ProblemCode::Conflict, detail))?;
        Ok(view::token(&issued.token, Some(&issued.created)))
    });
    let about = about.await?;
    Ok((
        StatusCode::CREATED,
        Json(IssuedToken { token: text, about }),
    ))
}

/// The issued tokens, by name, without their text
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", responses((status = 200, body = Page<wire::Token>)))]
pub(super) async fn list_tokens(Extension(context): Authorized) -> Reply<Page<wire::Token>> {
    context
        .read(|context, state| {
            let after = context.cursor::<Name>()?;
            let tokens = state
                .tokens()
                .filter(|issued| Some(&issued.token.name) > after.as_ref());
            context.page(tokens, |issued| {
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
pub(super) async fn revoke_token(
    Extension(context): Authorized,
    Path(name): Path<Name>,
) -> Result<StatusCode> {
    refuse_admin(&name)?;
    context.write(write::revoke_token(name)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The token that this call carries, or the person with their role
#[utoipa::path(get, path = "/v1/me", tag = "tokens", responses((status = 200, body = wire::Caller)))]
pub(super) async fn get_me(Extension(context): Authorized) -> Json<wire::Caller> {
    let token = &context.principal.token;
    Json(wire::Caller {
        token: context.cluster.peek(|state| {
            let issued = state.token_with(&token.digest);
            view::token(token, issued.map(|issued| &issued.created))
        }),
        may_maintain: context.principal.may(Permission::Maintain),
    })
}

fn refuse_admin(name: &str) -> Result<()> {
    if name == quorate_model::ADMIN {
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
