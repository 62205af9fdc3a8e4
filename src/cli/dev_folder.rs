//! How client commands find a running `quorate dev`.
//!
//! Its files are in a folder that only its user can enter, and it holds a lock there while it
//! lives. So a folder that a killed one left behind never sends a token to whoever has the port now.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};

pub const NODES: usize = 3;
const LOCK: &str = "lock";
const CLUSTER: &str = "cluster";

/// An empty folder for one `quorate dev`, which clients find until this is dropped.
pub struct Lease {
    pub folder: PathBuf,
    _lock: File,
}

impl Lease {
    pub fn take(port: u16) -> Result<Lease> {
        let home = state_folder().context("there is no home folder; set HOME or XDG_STATE_HOME")?;
        let place = home.join(format!("dev-{port}"));
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&place)
            .and_then(|()| fs::set_permissions(&place, PermissionsExt::from_mode(0o700)))
            .and_then(|()| File::create(place.join(LOCK)))
            .with_context(|| {
                format!(
                    "cannot write to {}; set XDG_STATE_HOME to a folder of your own",
                    place.display()
                )
            })?;
        // A client that is looking holds the lock for an instant.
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
        let folder = place.join(CLUSTER);
        if folder.exists() {
            fs::remove_dir_all(&folder)
                .with_context(|| format!("cannot clear {}", folder.display()))?;
        }
        Ok(Lease {
            folder,
            _lock: lock,
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // What cannot be removed now is cleared at the next start.
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// The node files of this user's `quorate dev`, if one is running.
pub fn running() -> Result<Option<Vec<PathBuf>>> {
    let entries = state_folder().and_then(|folder| fs::read_dir(folder).ok());
    let places = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let places: Vec<PathBuf> = places
        .filter(|place| is_dev(place) && is_held(place))
        .collect();
    let file = |place: &Path, number: usize| place.join(CLUSTER).join(format!("n{number}.toml"));
    match &places[..] {
        [] => Ok(None),
        [place] => Ok(Some(
            (1..=NODES).map(|number| file(place, number)).collect(),
        )),
        _ => {
            let choice = |place: &PathBuf| format!("\n  --config {}", file(place, 1).display());
            let choices: String = places.iter().map(choice).collect();
            bail!("more than one `quorate dev` is running; choose with one of:{choices}")
        }
    }
}

/// Workers keep their own locked folders beside these.
fn is_dev(place: &Path) -> bool {
    place
        .file_name()
        .is_some_and(|name| name.to_string_lossy().starts_with("dev-"))
}

fn is_held(place: &Path) -> bool {
    let lock = File::open(place.join(LOCK));
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn state_folder() -> Option<PathBuf> {
    let stated = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let stated = stated.filter(|folder| folder.is_absolute());
    let base = stated.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    Some(base.join("quorate"))
}
