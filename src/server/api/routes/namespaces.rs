//! Namespaces' settings, which `POST /v1/apply` writes.

use axum::Extension;
use quorate_api::document::NamespaceDoc;
use quorate_api::wire::Page;
use quorate_model::Name;

use crate::server::api::context::{Authorized, Reply};
use crate::server::api::redact;

/// The settings that namespaces have been given, by name
///
/// It covers all namespaces by default. With `namespace`, or a token for one, it leaves out the
/// others and `*`, so that whoever reads a list could also apply it.
#[utoipa::path(get, path = "/v1/namespace-settings", tag = "jobs", responses((status = 200, body = Page<NamespaceDoc>)))]
pub(super) async fn list_namespace_settings(
    Extension(context): Authorized,
) -> Reply<Page<NamespaceDoc>> {
    context
        .read(|context, state| {
            let (only, after) = (context.namespaces_or_all()?, context.cursor::<Name>()?);
            let listed = state.namespaces().filter(|(name, _)| {
                Some(*name) > after.as_ref() && only.as_ref().is_none_or(|only| only == *name)
            });
            context.page(listed, |(name, settings)| {
                (
                    name,
                    0,
                    redact::namespace(&context.principal, name, settings),
                )
            })
        })
        .await
}
