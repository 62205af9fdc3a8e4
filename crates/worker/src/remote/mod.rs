//! Workers outside the Raft group, which reach the cluster over HTTP.
//!
//! [`HttpLink`] is their link, and also uploads the attempts' output. [`run`] is `quorate worker`:
//! `driver::run` with that link, which then keeps results that the cluster has not acknowledged in a
//! file, for the next process to deliver.

mod link;
mod nodes;
mod unsent;
mod uploads;

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures_util::future::LocalBoxFuture;
pub use link::HttpLink;
pub use nodes::Nodes;
use quorate_client::Client;
use quorate_model::{Name, Profile, Span};
use tokio_util::sync::CancellationToken;
use unsent::UnsentResults;
pub use uploads::OutputSource;

use crate::driver;
use crate::output::OutputStore;
use crate::secrets::Secrets;

pub struct Options {
    pub name: Name,
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub slots: u32,
    pub drain: Option<Span>,
    /// The user for commands that name none.
    pub user: Option<String>,
    pub data_dir: PathBuf,
    pub secrets_dir: PathBuf,
}

/// Works until `stop`, then drains. It fails if the cluster refuses it before it has ever joined.
///
/// The future is boxed so that the worker is compiled here, and not again in the crate that awaits it.
pub fn run(
    client: Client,
    options: Options,
    stop: CancellationToken,
) -> LocalBoxFuture<'static, Result<()>> {
    Box::pin(serve(client, options, stop))
}

async fn serve(client: Client, options: Options, stop: CancellationToken) -> Result<()> {
    let folder = &options.data_dir;
    let unusable = || {
        format!(
            "cannot use {}; --data-dir names another folder",
            folder.display()
        )
    };
    let outputs = OutputStore::open(folder.join("output")).with_context(unusable)?;
    let lock = File::create(folder.join("lock")).with_context(unusable)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => bail!("another worker is using {}", folder.display()),
        locked => locked.with_context(unusable)?,
    }
    outputs.mark_all_copied();
    let folder_id = identify(&folder.join("id")).with_context(unusable)?;
    let nodes = Nodes::new(client, options.namespace);
    let unsent = UnsentResults::new(folder.join("unsent.json"));
    // These must go first: joining as a new incarnation marks the old one's attempts as lost.
    let Some(delivered) = stop.run_until_cancelled(unsent.deliver(&nodes)).await else {
        return Ok(());
    };
    delivered?;

    let mut link = HttpLink::new(nodes, outputs.clone());
    (link.unsent, link.user) = (Some(unsent), options.user);
    let link = Arc::new(link);
    let options = driver::Options {
        callback_urls: None,
        name: options.name,
        profile: Profile {
            folder: folder_id,
            shell: true,
            labels: options.labels,
            slots: options.slots,
            ..Profile::default()
        },
        drain: options.drain,
        outputs,
        secrets: Secrets::new(options.secrets_dir),
    };
    match (link.upload_during(driver::run(link.clone(), options, stop))).await {
        Ok(worked) => worked.map(drop),
        Err(refusal) => bail!("the cluster refuses this worker: {refusal}"),
    }
}

/// Tells this folder from another host's. If it is lost, the last process's holds just last until they expire.
fn identify(path: &Path) -> Result<u64> {
    let known = std::fs::read_to_string(path).ok();
    if let Some(id) = known.and_then(|text| text.parse().ok()) {
        return Ok(id);
    }
    let id = driver::random_number()?;
    std::fs::write(path, id.to_string())?;
    Ok(id)
}
