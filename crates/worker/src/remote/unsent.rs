//! Results that the cluster has not acknowledged, kept in a file so that they outlive the process.

use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use quorate_api::wire::{self, ProblemCode};
use tracing::{info, warn};

use super::nodes::{CALL_TIME, Nodes};
use crate::results_file;

/// This is above any number that the process which wrote the file went on to use. No update follows
/// a final one, so none needs a higher number.
const FINAL_SEQUENCE: u64 = (1 << 53) - 1;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct UnsentResults {
    path: PathBuf,
    /// How many results the file holds. Until an update is answered, its results only grow.
    saved: AtomicUsize,
}

impl UnsentResults {
    pub(super) fn new(path: PathBuf) -> UnsentResults {
        let saved = AtomicUsize::new(0);
        UnsentResults { path, saved }
    }

    /// Keeps the results of an update that got no answer, as this process's final update.
    pub(super) async fn save(&self, update: wire::Update) {
        let count = update.reports.as_ref().map_or(0, Vec::len);
        if self.saved.swap(count, Relaxed) == count {
            return;
        }
        // The file may be stale when it is read, and disowning then could make an attempt run twice.
        let final_update = wire::Update {
            sequence: FINAL_SEQUENCE,
            disowned: None,
            claims: None,
            leaving: Some(true),
            ..update
        };
        let path = self.path.clone();
        let written =
            tokio::task::spawn_blocking(move || results_file::write(&path, &final_update)).await;
        if let Err(error) = written.map_err(io::Error::from).flatten() {
            warn!("cannot keep results in {}: {error}", self.path.display());
        }
    }

    pub(super) async fn clear(&self) {
        if self.saved.swap(0, Relaxed) > 0 {
            // A file that is left over only repeats what the cluster knows.
            let _ = tokio::fs::remove_file(&self.path).await;
        }
    }

    /// Sends what the last process left, however long the cluster takes to come back.
    pub(super) async fn deliver(&self, nodes: &Nodes) -> Result<()> {
        let unreadable = || {
            format!(
                "cannot read the results in {}; remove it to give them up",
                self.path.display()
            )
        };
        let left = results_file::read::<wire::Update>(&self.path).with_context(unreadable)?;
        let Some(final_update) = left else {
            return Ok(());
        };
        info!("delivering the results that the last process left");
        while let Err(error) = nodes
            .post::<wire::Grants>("update", &final_update, CALL_TIME)
            .await
        {
            match error.problem().map(|problem| problem.code) {
                None => tokio::time::sleep(RETRY_PAUSE).await,
                Some(ProblemCode::Replaced) => {
                    warn!("the cluster no longer takes them: {error}");
                    break;
                }
                Some(_) => bail!("the cluster refuses this worker: {error}"),
            }
        }
        fs::remove_file(&self.path)
            .with_context(|| format!("cannot remove {}", self.path.display()))
    }
}
