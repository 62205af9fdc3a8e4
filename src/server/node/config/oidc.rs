//! The `[oidc]` table of a node file.

use std::fs;
use std::path::Path;

use anyhow::Result;
use quorate_api::document::check_name;
use quorate_api::wire::ALL_NAMESPACES;
use quorate_model::{Role, Span, is_loopback, limits};
use reqwest::Certificate;
use url::Url;

use super::file::NodeFile;
use crate::server::auth::oidc::{GroupRole, RoleBinding, Settings};

/// A working day. Someone who leaves a group keeps its role for this long at most.
const DEFAULT_SESSION: Span = Span::hours(12);
const SHORTEST_SESSION: Span = Span::seconds(1);

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct RoleEntry {
    group: String,
    role: Role,
    namespace: Option<String>,
}

pub(super) fn settings(file: &NodeFile) -> Result<Option<Settings>> {
    if !file.has_table("oidc") {
        return Ok(None);
    }
    let client_secret = |path| client_secret(&file.path(path)?);
    Ok(Some(Settings {
        issuer: file.required("oidc.issuer", issuer)?,
        client_id: file.required("oidc.client_id", filled)?,
        client_secret: file.optional("oidc.client_secret_file", client_secret)?,
        roots: file.optional("oidc.ca_file", |path| roots(&file.path(path)?))?,
        scopes: file.optional("oidc.scopes", Ok)?,
        groups_claim: (file.optional("oidc.groups_claim", filled)?).unwrap_or("groups".into()),
        name_claim: file.optional("oidc.name_claim", filled)?,
        session: (file.optional("oidc.session", session)?).unwrap_or(DEFAULT_SESSION),
        roles: file.required("oidc.roles", roles)?,
    }))
}

fn issuer(text: String) -> Result<String, String> {
    let url = Url::parse(&text).ok();
    let url = url.filter(|url| url.query().is_none() && url.fragment().is_none());
    match url.as_ref().map(|url| (url.scheme(), url.host_str())) {
        _ if text.contains("/.well-known/") => {
            Err("leave out /.well-known/ and what follows".into())
        }
        Some(("https", Some(_))) => Ok(text),
        Some(("http", Some(host))) if is_loopback(host) => Ok(text),
        _ => Err(format!(
            "{text:?} is not an HTTPS URL such as https://login.example.com; only loopback may use HTTP"
        )),
    }
}

fn filled(text: String) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty".into()),
        _ => Ok(text),
    }
}

fn client_secret(path: &Path) -> Result<String, String> {
    let text = fs::read_to_string(path).map_err(|error| error.to_string());
    let secret = text.and_then(|text| filled(text.trim_start_matches('\u{feff}').trim().into()));
    secret.map_err(|cause| format!("{}: {cause}", path.display()))
}

fn roots(path: &Path) -> Result<Vec<Certificate>, String> {
    let pem = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    (Certificate::from_pem_bundle(&pem).ok())
        .filter(|roots| !roots.is_empty())
        .ok_or_else(|| format!("{} holds no PEM certificate", path.display()))
}

fn session(text: String) -> Result<Span, String> {
    match text.parse()? {
        span if (SHORTEST_SESSION..=limits::SESSION).contains(&span) => Ok(span),
        span => Err(format!(
            "{span} is not from {SHORTEST_SESSION} to {}",
            limits::SESSION
        )),
    }
}

fn roles(entries: Vec<RoleEntry>) -> Result<Vec<GroupRole>, String> {
    if !(1..=limits::GROUP_ROLES).contains(&entries.len()) {
        let (count, most) = (entries.len(), limits::GROUP_ROLES);
        return Err(format!("it has {count} entries, and takes 1 to {most}"));
    }
    entries.into_iter().map(group_role).collect()
}

fn group_role(entry: RoleEntry) -> Result<GroupRole, String> {
    let group = filled(entry.group).map_err(|cause| format!("group: {cause}"))?;
    if entry.role == Role::Worker {
        return Err(format!(
            "group {group:?}: a person's role is read, operator, app or admin; a worker needs a token"
        ));
    }
    let namespace = entry.namespace.filter(|name| name != ALL_NAMESPACES);
    let namespace = namespace.map(|name| check_name("namespace", &name));
    let grant = RoleBinding {
        role: entry.role,
        namespace: (namespace.transpose())
            .map_err(|invalid| format!("group {group:?}: {invalid}"))?,
    };
    Ok(GroupRole { group, grant })
}
