//! How client commands find a running `quorate dev`.
//!
//! Its node files are in a folder that only its user can enter, and it holds a lock there while it
//! runs. Clients ignore a folder that is not locked. Otherwise the files that a killed `quorate
//! dev` left behind would make them send an admin token to whatever program has its port now.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

pub(crate) const NODES: usize = 3;
const LOCK: &str = "lock";
const CLUSTER: &str = "cluster";

/// An empty folder for one `quorate dev`, which clients find until this is dropped.
pub(crate) struct DevFolder {
    pub(crate) path: PathBuf,
    _lock: File,
}

impl DevFolder {
    pub(crate) fn claim(port: u16) -> Result<DevFolder> {
        let home = state_folder().context("there is no home folder; set HOME or XDG_STATE_HOME")?;
        let directory = home.join(format!("dev-{port}"));
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&directory)
            .and_then(|()| fs::set_permissions(&directory, PermissionsExt::from_mode(0o700)))
            .and_then(|()| File::create(directory.join(LOCK)))
            .with_context(|| {
                format!(
                    "cannot write to {}; set XDG_STATE_HOME to a folder of your own",
                    directory.display()
                )
            })?;
        // A client that checks the lock holds it for an instant, so one failure proves nothing.
        let locked = (0..20).any(|_| {
            let locked = lock.try_lock().is_ok();
            if !locked {
                std::thread::sleep(Duration::from_millis(10));
            }
            locked
        });
        if !locked {
            bail!(
                "`quorate dev` is running on port {port} already; use that one, or give another --port"
            );
        }
        let folder = directory.join(CLUSTER);
        if folder.exists() {
            fs::remove_dir_all(&folder)
                .with_context(|| format!("cannot clear {}", folder.display()))?;
        }
        Ok(DevFolder {
            path: folder,
            _lock: lock,
        })
    }
}

impl Drop for DevFolder {
    fn drop(&mut self) {
        // What cannot be removed now is cleared at the next start.
        let _ = fs::remove_dir_all(&self.path);
    }
}

/// The node files of this user's `quorate dev`, if one is running.
pub(crate) fn running() -> Result<Option<Vec<PathBuf>>> {
    let entries = state_folder().and_then(|folder| fs::read_dir(folder).ok());
    let directories = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let directories: Vec<PathBuf> = directories
        .filter(|directory| is_dev(directory) && is_locked(directory))
        .collect();
    let file =
        |directory: &Path, number: usize| directory.join(CLUSTER).join(format!("n{number}.toml"));
    match &directories[..] {
        [] => Ok(None),
        [directory] => Ok(Some(
            (1..=NODES).map(|number| file(directory, number)).collect(),
        )),
        _ => {
            let choice =
                |directory: &PathBuf| format!("\n  --config {}", file(directory, 1).display());
            let choices: String = directories.iter().map(choice).collect();
            bail!("more than one `quorate dev` is running; choose with one of:{choices}")
        }
    }
}

/// Workers keep locked folders in the same place, so the name must be checked too.
fn is_dev(directory: &Path) -> bool {
    directory
        .file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with("dev-"))
}

fn is_locked(directory: &Path) -> bool {
    let lock = File::open(directory.join(LOCK));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub(crate) fn state_folder() -> Option<PathBuf> {
    let configured = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let configured = configured.filter(|folder| folder.is_absolute());
    let base = configured.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    Some(base.join("quorate"))
}
