//! Single sign-on on real nodes, with a provider that the tests control.

mod cli;
mod provider;
mod refusals;
mod sessions;
mod settings;

use provider::{CLIENT_SECRET, Provider};
use support::{Cluster, Node, Response, Value, json};

const ROLES: &str = r#"roles = [
    { group = "platform", role = "admin" },
    { group = "staff", role = "read" },
    { group = "billing", role = "operator", namespace = "billing" },
    { group = "shop", role = "admin", namespace = "shop" },
    { group = "developers", role = "app" },
    { group = "billing-developers", role = "app", namespace = "billing" },
    { group = "on-call", role = "operator" },
]"#;

fn oidc_table(issuer: &str, lines: &str) -> String {
    format!(
        "[oidc]\nissuer = {issuer:?}\nclient_id = 'quorate'\nclient_secret_file = 'oidc.secret'\n{lines}"
    )
}

fn cluster_of(size: usize, provider: &Provider) -> Cluster {
    let mut cluster = Cluster::prepare(size, |_| oidc_table(&provider.issuer, ROLES));
    cluster.write("oidc.secret", format!("{CLIENT_SECRET}\n"));
    cluster.start_all();
    cluster
}

fn company(size: usize) -> (Cluster, Provider) {
    let mut provider = Provider::new();
    provider.start();
    (cluster_of(size, &provider), provider)
}

fn post_openly(node: &Node, step: &str, body: Value) -> Response {
    let url = format!("{}/v1/oidc/{step}", node.url);
    support::call("POST", &url, &[], Some(&body))
}

fn start(node: &Node) -> Response {
    post_openly(node, "start", json!({"client": "terminal"}))
}

/// Goes through the provider, and gives the body that finishes the sign-in.
fn approve(provider: &Provider, started: Response) -> Value {
    let started = started.ok();
    let answer = provider.answer(started["url"].as_str().unwrap());
    json!({"ticket": started["ticket"], "answer": answer})
}

fn sign_in(node: &Node, provider: &Provider, claims: Value) -> Response {
    provider.set().claims = claims;
    post_openly(node, "finish", approve(provider, start(node)))
}

#[track_caller]
fn token_of(signed_in: Response) -> String {
    signed_in.ok()["token"].as_str().unwrap().into()
}

fn call(node: &Node, token: &str, line: &str) -> Response {
    call_with(node, token, line, None)
}

fn call_with(node: &Node, token: &str, line: &str, body: Option<&Value>) -> Response {
    let ((method, path), bearer) = (line.split_once(' ').unwrap(), format!("Bearer {token}"));
    node.call(method, path, &[("Authorization", &bearer)], body)
}

#[track_caller]
fn refused(response: Response, status: u16, cause: &str) {
    let detail = response.json["detail"].as_str().unwrap_or_default();
    assert!(
        response.status == status && detail.contains(cause),
        "expected {status} with {cause:?}: {response:?}"
    );
    assert!(!response.headers.contains_key("set-cookie"));
}

/// What the audit log has by this name, oldest first.
fn acts(node: &Node, by: &str) -> Vec<String> {
    let entries = node.list("/v1/audit");
    let own = entries.iter().rev().filter(|entry| entry["by"] == by);
    own.map(|entry| format!("{} {}", entry["action"], entry["target"]).replace('"', ""))
        .collect()
}
