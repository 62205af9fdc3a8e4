//! `quorate pause --all` and `quorate resume --all`.

use anyhow::{Result, ensure};
use quorate_api::wire::{self, Maintenance, MaintenanceWindow};
use quorate_model::Span;
use serde::de::IgnoredAny;

use crate::cli::connect::{ApiClient, once};
use crate::cli::output::{counted, print_line, print_stderr, shell_word};
use crate::cli::time::Zone;

pub(super) async fn begin(api: &ApiClient, length: Option<Span>) -> Result<()> {
    let zone = api.cluster_zone().await?;
    let request = once(api.post(&["pause"])).json(&wire::PauseAll { length });
    let print = |now: &Maintenance| {
        for window in &now.windows {
            print_line(describe(window, &zone))?;
        }
        print_line(format!(
            "Still running: {}.",
            counted(now.running, "attempt")
        ))
    };
    api.fetch(request).await?.print(print)?;
    mention_empty_namespace(api).await;
    Ok(())
}

/// A namespace needs no table to exist, so a mistyped one is no error.
pub(super) async fn mention_empty_namespace(api: &ApiClient) {
    let request = api.get(&["jobs"]).query("limit", 1);
    if api.namespace.as_deref() != Some(wire::ALL_NAMESPACES)
        && let Ok(page) = api.client.json::<wire::Page<IgnoredAny>>(request).await
        && page.items.is_empty()
    {
        print_stderr(
            "warning: that namespace has no jobs. `quorate jobs --namespace '*'` lists those of all, and '*' names the cluster",
        );
    }
}

pub(super) async fn end(api: &ApiClient) -> Result<()> {
    let zone = api.cluster_zone().await?;
    let answer = api.fetch(once(api.post(&["resume"]))).await?;
    let left: Maintenance = answer.print(|left: &Maintenance| match left.windows.is_empty() {
        true => print_line("No maintenance window stops these jobs now."),
        false => Ok(()),
    })?;
    for window in &left.windows {
        print_stderr(format!("warning: {}", describe(window, &zone)));
    }
    let is_the_clusters = |window: &MaintenanceWindow| window.namespace == wire::ALL_NAMESPACES;
    ensure!(
        !left.windows.iter().any(is_the_clusters),
        "the cluster's maintenance window still stops these jobs"
    );
    Ok(())
}

/// Warns of the windows over the namespace, for a command whose work would seem to do nothing. With
/// none given it is the command's own, or else any.
pub(super) async fn mention_windows(api: &ApiClient, namespace: Option<&str>) {
    let request = api.get(&["pause"]).query_if("namespace", namespace);
    // The command has done its work, so it does not fail for want of this.
    if let Ok(Maintenance { windows, .. }) = api.client.json(request).await
        && !windows.is_empty()
        && let Ok(zone) = api.cluster_zone().await
    {
        for window in &windows {
            print_stderr(format!("warning: {}", describe(window, &zone)));
        }
    }
}

fn describe(window: &MaintenanceWindow, zone: &Zone) -> String {
    let place = match &*window.namespace {
        wire::ALL_NAMESPACES => "the cluster".into(),
        name => format!("namespace {name}"),
    };
    let namespace = shell_word(&window.namespace);
    let until = match window.until {
        Some(until) => zone.format(until),
        None => format!("`quorate resume --all --namespace {namespace}`"),
    };
    let (by, since) = (&window.by, zone.format(window.since));
    format!("Nothing starts in {place} until {until}; paused by {by} at {since}.")
}
