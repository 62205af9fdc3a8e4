//! The two checks before every handler. Both run before a byte of the body is read.
//!
//! `authenticate` wraps the whole router and finds the caller's token. `authorize` wraps each route
//! and checks the role, the query and the namespace.

use std::sync::{Arc, OnceLock};

use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use axum::routing::MethodFilter;
use quorate_api::wire::{self, ProblemCode};
use quorate_model::{Name, Time, limits};
use tokio_util::sync::CancellationToken;

use super::capacity::{Capacity, hold_answer};
use super::connection::Connection;
use super::context::RequestContext;
use super::cookie;
use super::error::{Error, Result};
use super::extract::Query;
use crate::server::auth::{Authenticator, Credential, Permission, Principal};
use crate::server::cluster::{Cluster, ClusterError, wall_clock};

#[derive(Clone)]
pub(super) struct ApiState {
    pub cluster: Cluster,
    pub authenticator: Authenticator,
    pub capacity: Arc<Capacity>,
    pub stop: CancellationToken,
}

/// What one route asks of a call.
pub(super) struct AccessRule {
    pub permission: Permission,
    pub parameters: Vec<String>,
    /// The token is checked against this node's own copy of the state, so no quorum is needed.
    pub local: bool,
    /// The handler changes nothing but by `RequestContext::write`, which can finish the token's check.
    pub batched: bool,
}

/// The method and path of each route whose rule is `batched`. `authenticate` runs before any rule.
#[derive(Default)]
pub(super) struct BatchedRoutes(pub Vec<(MethodFilter, String)>);

fn is_batched(request: &Request) -> bool {
    let (extensions, method) = (request.extensions(), request.method().clone());
    let routes = extensions.get::<Arc<BatchedRoutes>>();
    let called = MethodFilter::try_from(method)
        .ok()
        .zip(extensions.get::<MatchedPath>());
    (routes.zip(called)).is_some_and(|(routes, (method, path))| {
        (routes.0.iter()).any(|route| route.0 == method && route.1 == path.as_str())
    })
}

/// Who is calling, before the route is known.
#[derive(Clone)]
struct Authenticated {
    api: ApiState,
    principal: Principal,
    token_check: TokenCheck,
}

/// How far a token has been checked. Catching up with the leader first makes an issued token work,
/// and stop working, on every node at once.
#[derive(Clone, Copy, PartialEq)]
enum TokenCheck {
    /// It is the admin token, which the state has no say in.
    Root,
    CaughtUp,
    /// This node's copy holds it. Only some calls need to wait until that copy has caught up.
    Unconfirmed,
    /// This node's copy holds it, and catching up has failed.
    NoQuorum,
}

/// Finds out who is calling. It covers unknown paths too, so that a stranger learns nothing of the
/// routes.
pub(super) async fn authenticate(
    State(api): State<ApiState>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let advice = "send a token, as `Authorization: Bearer TOKEN`; `quorate token` prints one";
    let (
        ApiState {
            cluster,
            authenticator,
            ..
        },
        headers,
    ) = (&api, request.headers());
    // A worker's calls are on the firing path, and get nowhere without the leader anyway.
    let is_worker_route = is_worker_route(request.uri().path());
    let (principal, token_check) = match bearer(headers).map(|token| authenticator.classify(token))
    {
        Some(Credential::Invalid) => return Err(Error::bad_token()),
        Some(Credential::Admin(principal)) => (principal, TokenCheck::Root),
        Some(Credential::IssuedToken(digest)) => {
            look_up(cluster, is_worker_route || is_batched(&request), |state| {
                Principal::issued(state, &digest, wall_clock())
            })
            .await?
        }
        Some(Credential::Person(person)) => look_up_person(cluster, person).await?,
        None => {
            let cookie = cookie::find(headers, &authenticator.sessions.cookie_name)
                .ok_or_else(|| Error::new(ProblemCode::Unauthorized, advice))?;
            if let Some(person) = authenticator.person(cookie) {
                cookie::refuse_foreign_write(request.method(), headers)?;
                look_up_person(cluster, person).await?
            } else {
                let (token, opened) = authenticator
                    .sessions
                    .verify(cookie)
                    .ok_or_else(Error::bad_token)?;
                cookie::refuse_foreign_write(request.method(), headers)?;
                look_up(cluster, false, |state| {
                    authenticator.signed_in(state, &token, opened, wall_clock())
                })
                .await?
            }
        }
    };
    request.extensions_mut().insert(Authenticated {
        api,
        principal,
        token_check,
    });
    Ok(next.run(request).await)
}

async fn look_up_person(cluster: &Cluster, person: Principal) -> Result<(Principal, TokenCheck)> {
    look_up(cluster, false, |state| {
        (person.is_still_valid(state, wall_clock())).then(|| person.clone())
    })
    .await
}

async fn look_up(
    cluster: &Cluster,
    trust_own_copy: bool,
    find: impl Fn(&quorate_engine::State) -> Option<Principal>,
) -> Result<(Principal, TokenCheck)> {
    let known = || cluster.peek(&find);
    if (trust_own_copy || !cluster.has_quorum())
        && let Some(principal) = known()
    {
        return Ok((principal, TokenCheck::Unconfirmed));
    }
    match cluster.read().await {
        Ok(_) => Ok((known().ok_or_else(Error::bad_token)?, TokenCheck::CaughtUp)),
        Err(failure) => Ok((known().ok_or(failure)?, TokenCheck::NoQuorum)),
    }
}

/// Applies the route's rule, and gives the handler its context.
pub(super) async fn authorize(
    State(rule): State<Arc<AccessRule>>,
    Extension(connection): Extension<Connection>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let authenticated = request.extensions_mut().remove();
    let Authenticated {
        api,
        mut principal,
        mut token_check,
    } = authenticated.ok_or_else(Error::bad_token)?;
    let query = Query::parse(request.uri().query().unwrap_or_default(), &rule.parameters);
    let named = (query.as_ref().ok()).and_then(|query| query.text("namespace"));
    principal.select_namespace(named);
    if !principal.may(rule.permission) {
        let could_name = named.is_none() && rule.parameters.iter().any(|name| name == "namespace");
        return Err(Error::new(
            ProblemCode::Forbidden,
            forbidden_detail(&principal, rule.permission, could_name),
        ));
    }
    let query = query?;
    let stale = query.get::<bool>("stale")?.unwrap_or(false);
    match token_check {
        _ if stale || rule.local => {}
        TokenCheck::Root | TokenCheck::CaughtUp => {}
        TokenCheck::NoQuorum => return Err(ClusterError::NoQuorum.into()),
        // Only apply sees a revocation that this node has not, and it knows nothing of sessions.
        TokenCheck::Unconfirmed if rule.batched && principal.session.is_none() => {}
        TokenCheck::Unconfirmed
            if principal.is_still_valid(&api.cluster.read().await?, wall_clock()) =>
        {
            token_check = TokenCheck::CaughtUp;
        }
        TokenCheck::Unconfirmed => return Err(Error::bad_token()),
    }
    let context = Arc::new(RequestContext {
        by: principal.audit_name(actor(request.headers())?.as_deref()),
        // The state is taken later, so it is at least as new as this.
        stale: stale.then(|| api.cluster.peek(|state| state.now())),
        caught_up: token_check == TokenCheck::CaughtUp,
        token_unconfirmed: rule.batched && token_check == TokenCheck::Unconfirmed,
        cluster: api.cluster,
        authenticator: api.authenticator,
        stop: api.stop,
        capacity: api.capacity,
        connection,
        is_read: request.method().is_safe(),
        body_room: OnceLock::new(),
        principal,
        query,
    });
    if let Some(namespace) = context
        .query
        .text("namespace")
        .filter(|namespace| *namespace != wire::ALL_NAMESPACES)
    {
        context.check_access(namespace)?;
    }
    let label = context
        .stale
        .as_ref()
        .map(Time::to_string)
        .and_then(|time| HeaderValue::try_from(time).ok());
    request.extensions_mut().insert(context.clone());
    // A worker's answer may hold grants, which must not be dropped. It has one such call at a time.
    let is_worker_call = is_worker_route(request.uri().path());
    let mut response = next.run(request).await;
    if !is_worker_call {
        response = hold_answer(&context, response).await?;
    }
    if let Some(label) = label {
        response.headers_mut().insert(wire::STALE_HEADER, label);
    }
    Ok(response)
}

/// A run's inputs may be large, and a worker may ask for many at once, so they are served as any call is.
pub(super) fn is_worker_route(path: &str) -> bool {
    path.starts_with("/v1/worker/") && path != "/v1/worker/inputs"
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// `could_name` says that the call names no namespace, and its route takes one.
fn forbidden_detail(principal: &Principal, permission: Permission, could_name: bool) -> String {
    let token = &principal.token;
    if permission == Permission::RunWork && principal.person().is_some() {
        return "a worker needs a token, and not a person's session; set QUORATE_TOKEN".into();
    }
    if principal.has_role_for(permission) {
        return format!("{principal} is for one namespace, and this call is for the whole cluster");
    }
    let roles: Vec<String> = permission.roles().iter().map(wire::variant_name).collect();
    let hint = match principal.person() {
        Some(person) if could_name && person.has_several_namespaces() => {
            "; name a namespace to have your role there"
        }
        _ => "",
    };
    format!(
        "{principal} has the role {}, and this call needs {}{hint}",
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

#[cfg(test)]
mod tests {
    use axum::body::{Body, to_bytes};
    use axum::middleware::from_fn;
    use hyper::service::Service;
    use hyper_util::service::TowerToHyperService;

    use super::*;
    use crate::server::api::routes;

    #[tokio::test]
    async fn the_route_table_says_which_calls_are_batched() {
        let (router, _, batched) = routes::build();
        let tell = async |request: Request, _: Next| is_batched(&request).to_string();
        let router = (router.layer(from_fn(tell))).layer(Extension(Arc::new(batched)));
        let router = TowerToHyperService::new(router);
        for (method, path, expected) in [
            ("PUT", "/v1/jobs/j/timers/acme/41", "true"),
            ("DELETE", "/v1/jobs/j/timers/41", "true"),
            ("GET", "/v1/jobs/j/timers/41", "false"),
            ("DELETE", "/v1/jobs/timers/backfill", "false"),
        ] {
            let request = Request::builder().method(method).uri(path);
            let answer = router.call(request.body(Body::empty()).unwrap()).await;
            let body = to_bytes(answer.unwrap().into_body(), 100).await.unwrap();
            assert_eq!(body, expected, "{method} {path}");
        }
    }
}
