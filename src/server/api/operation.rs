//! Turns one row of the route table into both its access rule and its OpenAPI operation, so that
//! the two cannot disagree.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use futures_util::future::BoxFuture;
use quorate_api::wire;
use utoipa::PartialSchema;
use utoipa::openapi::path::{Operation, Parameter, ParameterIn};
use utoipa::openapi::security::SecurityRequirement;
use utoipa::openapi::{self as spec, Content, Ref, RefOr, Required};

use super::access::{AccessRule, BatchedRoutes, authorize};
use crate::server::auth::Permission;

/// Which of the shared query parameters a route takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum RouteKind {
    /// It takes `?namespace=`.
    Scoped,
    /// It takes `?namespace=`, `?limit=` and `?cursor=`.
    List,
    Global,
    GlobalList,
    /// It answers from this node alone.
    Local,
    /// It takes `?namespace=`, and its token is checked against this node's own copy.
    Worker,
    /// It takes `?namespace=`, and the log entry that it writes checks its token.
    Batched,
}

/// One row of the route table.
pub(super) struct Route {
    permission: Permission,
    kind: RouteKind,
    operation_id: &'static str,
    /// axum compiles a stack of services for each type of handler. With the type erased, all routes
    /// share one stack.
    handler: Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>,
}

impl Route {
    pub(super) fn new<T>(
        permission: Permission,
        kind: RouteKind,
        operation_id: &'static str,
        handler: impl Handler<T, ()>,
    ) -> Route {
        Route {
            permission,
            kind,
            operation_id,
            handler: Arc::new(move |request| Box::pin(handler.clone().call(request, ()))),
        }
    }

    /// Serves the route behind its access rule, and writes that rule into `document`.
    pub(super) fn add_to(
        self,
        router: Router,
        document: &mut spec::OpenApi,
        batched: &mut BatchedRoutes,
    ) -> Router {
        let (path, method, operation) = find_operation(document, self.operation_id)
            .expect("a handler's name is its operation id");
        let rule = AccessRule {
            permission: self.permission,
            parameters: describe(
                operation,
                self.permission,
                self.kind,
                method == MethodFilter::GET,
            ),
            local: matches!(self.kind, RouteKind::Local | RouteKind::Worker),
            batched: self.kind == RouteKind::Batched,
        };
        (batched.0).extend(rule.batched.then(|| (method, path.to_owned())));
        let handler = self.handler;
        let service = on(method, move |request: Request| handler(request));
        router.route(
            path,
            service.route_layer(from_fn_with_state(Arc::new(rule), authorize)),
        )
    }
}

fn find_operation<'a>(
    document: &'a mut spec::OpenApi,
    id: &str,
) -> Option<(&'a str, MethodFilter, &'a mut Operation)> {
    for (path, item) in &mut document.paths.paths {
        for (method, operation) in [
            (MethodFilter::GET, &mut item.get),
            (MethodFilter::PUT, &mut item.put),
            (MethodFilter::POST, &mut item.post),
            (MethodFilter::DELETE, &mut item.delete),
        ] {
            if let Some(operation) = operation
                && operation.operation_id.as_deref() == Some(id)
            {
                return Some((path, method, operation));
            }
        }
    }
    None
}

/// Adds what routes share, and gives the names of all the operation's query parameters.
fn describe(
    operation: &mut Operation,
    permission: Permission,
    kind: RouteKind,
    reads: bool,
) -> Vec<String> {
    let (scoped, list) = (
        matches!(
            kind,
            RouteKind::Scoped | RouteKind::List | RouteKind::Worker | RouteKind::Batched
        ),
        matches!(kind, RouteKind::List | RouteKind::GlobalList),
    );
    let shared = [
        (
            scoped,
            "namespace",
            String::schema(),
            "The token's own by default, or else `default`. In a list, `*` is all.",
        ),
        (
            list,
            "limit",
            u32::schema(),
            "From 1 to 1000; 100 by default.",
        ),
        (
            list,
            "cursor",
            String::schema(),
            "The `next` of the page before.",
        ),
        (
            reads,
            "stale",
            bool::schema(),
            "Answer from this node even without a quorum, with a `Quorate-Stale` header.",
        ),
    ];
    let parameters = operation.parameters.get_or_insert_default();
    for (_, name, schema, meaning) in shared.into_iter().filter(|(wanted, ..)| *wanted) {
        let parameter = Parameter::builder()
            .name(name)
            .parameter_in(ParameterIn::Query)
            .required(Required::False);
        parameters.push(
            parameter
                .schema(Some(schema))
                .description(Some(meaning))
                .build()
                .into(),
        );
    }
    let names = parameters.iter().filter_map(|parameter| match parameter {
        RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query => {
            Some(parameter.name.clone())
        }
        _ => None,
    });
    let names = names.collect();

    let roles = permission
        .roles()
        .iter()
        .map(|role| SecurityRequirement::new("token", [wire::variant_name(role)]));
    operation.security = Some(roles.collect());
    for (status, response) in &mut operation.responses.responses {
        if let RefOr::T(response) = response
            && response.description.is_empty()
        {
            let reason = status
                .parse()
                .ok()
                .and_then(|status: StatusCode| status.canonical_reason());
            response.description = reason.unwrap_or_default().into();
        }
    }
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = spec::Response::builder()
        .description("A problem")
        .content("application/problem+json", problem);
    operation
        .responses
        .responses
        .insert("default".into(), problem.into());
    names
}
