//! Reading the audit log, as far as a token reaches.

use axum::Extension;
use quorate_api::wire::{self, Page, Stamp};
use quorate_engine::{AuditEntry, AuditFilter, Target};
use quorate_model::{Name, Time};

use crate::server::api::context::{Authorized, Reply};

/// Who changed what, and who did what by hand, newest first
///
/// It covers all namespaces by default. With `namespace`, or a token for one, it has only that
/// namespace's entries. Those about tokens and sign-ins belong to no namespace.
#[utoipa::path(get, path = "/v1/audit", tag = "audit",
    params(
        ("job" = Option<String>, Query, description = "Only about jobs of this name, deleted ones too."),
        ("search" = Option<String>, Query, description = "Text in `by` or in `NAMESPACE/TARGET`, in any case."),
        ("kind" = Option<String>, Query, description = "Only entries of this `kind`, such as `token`."),
        ("action" = Option<String>, Query, description = "Only entries of this `action`, such as `deleted`."),
        ("since" = Option<Stamp>, Query, description = "The earliest time."),
    ),
    responses((status = 200, body = Page<wire::AuditEntry>)))]
pub(super) async fn list_audit(Extension(context): Authorized) -> Reply<Page<wire::AuditEntry>> {
    context
        .read(|context, state| {
            let job = context.query.text("job").map(|name| context.key(name));
            let filter = AuditFilter {
                job: job.transpose()?,
                since: context.query.time("since")?.unwrap_or(Time::MIN),
                before: context.cursor()?,
            };
            let namespace = context.namespaces_or_all()?;
            let is_visible =
                |target: &Target| namespace.is_none() || target.namespace() == namespace.as_ref();
            let (kind, action) = (context.query.text("kind"), context.query.text("action"));
            let search = context.query.text("search").map(str::to_lowercase);
            let is_wanted = |entry: &AuditEntry| {
                kind.is_none_or(|kind| kind == kind_and_name(&entry.target).0)
                    && action.is_none_or(|action| *action == *entry.action)
                    && search.as_ref().is_none_or(|text| mentions(entry, text))
            };
            context.filtered_page(
                state.audit(filter),
                |(_, entry)| is_visible(&entry.target) && is_wanted(entry),
                |(place, _)| *place,
                |(_, entry)| (0, show(entry)),
            )
        })
        .await
}

/// `text` is in lower case.
fn mentions(entry: &AuditEntry, text: &str) -> bool {
    let (_, name) = kind_and_name(&entry.target);
    let namespace = entry.target.namespace().map_or("", |namespace| namespace);
    format!("{namespace}/{name}").to_lowercase().contains(text)
        || entry.by.to_lowercase().contains(text)
}

fn kind_and_name(target: &Target) -> (&'static str, &str) {
    match target {
        Target::Cluster => ("cluster", "cluster"),
        Target::Job(key) => ("job", &*key.name),
        Target::Calendar(key) => ("calendar", &*key.name),
        Target::Pool(name) => ("pool", &**name),
        Target::Namespace(name) => ("namespace", &**name),
        Target::Token(name) => ("token", &**name),
        Target::Node(name) => ("node", &**name),
        Target::Worker(name) => ("worker", &**name),
    }
}

fn show(entry: AuditEntry) -> wire::AuditEntry {
    let (kind, target) = kind_and_name(&entry.target);
    wire::AuditEntry {
        at: Stamp(entry.at),
        by: entry.by.to_string(),
        action: entry.action.to_string(),
        target: target.to_owned(),
        kind: kind.to_owned(),
        namespace: entry.target.namespace().map(Name::to_string),
        detail: entry.detail,
    }
}
