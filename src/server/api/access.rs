//! What stands before every handler: the token, then the role, the query and the namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use quorate_api::wire::{self, ProblemCode};
use quorate_model::{Name, Time, limits};
use tokio_util::sync::CancellationToken;

use super::call::{Call, Query};
use super::error::{Error, Result};
use super::session;
use crate::server::auth::{Credential, Gate, Permission, Principal};
use crate::server::cluster::{Cluster, ClusterError, wall_clock};

#[derive(Clone)]
pub struct Context {
    pub cluster: Cluster,
    pub gate: Gate,
    pub stop: CancellationToken,
}

/// What one route asks of a call.
pub struct Rule {
    pub permission: Permission,
    pub parameters: Vec<String>,
    /// It answers from this node alone, whatever the query says.
    pub local: bool,
}

/// Who is calling, before the route is known.
#[derive(Clone)]
struct Visitor {
    context: Context,
    principal: Principal,
    standing: Standing,
}

/// How far a token has been checked. Catching up with the leader first makes an issued token work,
/// and stop working, on every node at once.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    /// It is the admin token, which the state has no say in.
    Root,
    CaughtUp,
    /// This node's copy holds it. Only some calls need to wait until that copy has caught up.
    Unconfirmed,
    /// This node's copy holds it, and catching up has failed.
    CutOff,
}

/// It covers unknown paths too, so that a stranger learns nothing of the routes.
pub async fn authenticate(
    State(context): State<Context>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let advice = "send a token, as `Authorization: Bearer TOKEN`; `quorate token` prints one";
    let (Context { cluster, gate, .. }, headers) = (&context, request.headers());
    // A worker's calls are on the firing path, and get nowhere without the leader anyway.
    let hurried = request.uri().path().starts_with("/v1/worker/");
    let (principal, standing) = match bearer(headers).map(|token| gate.inspect(token)) {
        Some(Credential::Invalid) => return Err(Error::bad_token()),
        Some(Credential::Admin(principal)) => (principal, Standing::Root),
        Some(Credential::IssuedToken(digest)) => {
            look_up(cluster, hurried, |state| {
                Principal::issued(state, &digest, wall_clock())
            })
            .await?
        }
        None => {
            let cookie = session::cookie(headers, &gate.sessions.cookie)
                .ok_or_else(|| Error::new(ProblemCode::Unauthorized, advice))?;
            let (token, opened) = gate.sessions.open(cookie).ok_or_else(Error::bad_token)?;
            session::refuse_foreign_write(request.method(), headers)?;
            look_up(cluster, false, |state| {
                gate.signed_in(state, &token, opened, wall_clock())
            })
            .await?
        }
    };
    request.extensions_mut().insert(Visitor {
        context,
        principal,
        standing,
    });
    Ok(next.run(request).await)
}

async fn look_up(
    cluster: &Cluster,
    hurried: bool,
    find: impl Fn(&quorate_engine::State) -> Option<Principal>,
) -> Result<(Principal, Standing)> {
    let known = || cluster.peek(&find);
    if (hurried || !cluster.has_quorum())
        && let Some(principal) = known()
    {
        return Ok((principal, Standing::Unconfirmed));
    }
    match cluster.read().await {
        Ok(_) => Ok((known().ok_or_else(Error::bad_token)?, Standing::CaughtUp)),
        Err(failure) => Ok((known().ok_or(failure)?, Standing::CutOff)),
    }
}

pub async fn authorize(
    State(rule): State<Arc<Rule>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let visitor = request.extensions_mut().remove();
    let Visitor {
        context,
        principal,
        mut standing,
    } = visitor.ok_or_else(Error::bad_token)?;
    if !principal.may(rule.permission) {
        return Err(Error::new(
            ProblemCode::Forbidden,
            why_not(&principal, rule.permission),
        ));
    }
    let query = parse_query(request.uri().query().unwrap_or_default(), &rule.parameters)?;
    let stale = query.get::<bool>("stale")?.unwrap_or(false);
    match standing {
        _ if stale || rule.local => {}
        Standing::Root | Standing::CaughtUp => {}
        Standing::CutOff => return Err(ClusterError::NoQuorum.into()),
        Standing::Unconfirmed
            if principal.is_still_valid(&context.cluster.read().await?, wall_clock()) =>
        {
            standing = Standing::CaughtUp;
        }
        Standing::Unconfirmed => return Err(Error::bad_token()),
    }
    let call = Call {
        by: principal.signature(actor(request.headers())?.as_deref()),
        // The state is taken later, so it is at least as new as this.
        stale: stale.then(|| context.cluster.peek(|state| state.now())),
        caught_up: standing == Standing::CaughtUp,
        cluster: context.cluster,
        gate: context.gate,
        stop: context.stop,
        principal,
        query,
    };
    if let Some(namespace) = call
        .query
        .text("namespace")
        .filter(|namespace| *namespace != wire::ALL_NAMESPACES)
    {
        call.reach(namespace)?;
    }
    let label = call
        .stale
        .as_ref()
        .map(Time::to_string)
        .and_then(|time| HeaderValue::try_from(time).ok());
    request.extensions_mut().insert(Arc::new(call));
    let mut response = next.run(request).await;
    if let Some(label) = label {
        response.headers_mut().insert(wire::STALE_HEADER, label);
    }
    Ok(response)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn why_not(principal: &Principal, permission: Permission) -> String {
    let token = &principal.token;
    if permission.roles().contains(&token.role) {
        return format!(
            "token \"{}\" is for one namespace, and this call is for the whole cluster",
            token.name
        );
    }
    let roles: Vec<String> = permission.roles().iter().map(wire::variant_name).collect();
    format!(
        "token \"{}\" has the role {}, and this call needs {}",
        token.name,
        wire::variant_name(token.role),
        roles.join(" or ")
    )
}

fn actor(headers: &HeaderMap) -> Result<Option<Name>> {
    let Some(value) = headers.get(wire::ACTOR_HEADER) else {
        return Ok(None);
    };
    let text = percent_encoding::percent_decode(value.as_bytes()).decode_utf8_lossy();
    if text.chars().count() > limits::NAME_CHARACTERS || text.contains(char::is_control) {
        let most = limits::NAME_CHARACTERS;
        return Err(Error::invalid(
            "Quorate-Actor",
            format!("it must be one line of at most {most} characters"),
        ));
    }
    Ok((!text.is_empty()).then(|| text.into()))
}

fn parse_query(text: &str, known: &[String]) -> Result<Query> {
    let mut values = BTreeMap::new();
    for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
        if !known.iter().any(|known| *known == name) {
            let takes = if known.is_empty() {
                "none".into()
            } else {
                known.join(", ")
            };
            return Err(Error::invalid(
                &name,
                format!("unknown query parameter; this route takes {takes}"),
            ));
        }
        if values
            .insert(name.to_string(), value.into_owned())
            .is_some()
        {
            return Err(Error::invalid(&name, "it is given twice"));
        }
    }
    Ok(Query(values))
}
