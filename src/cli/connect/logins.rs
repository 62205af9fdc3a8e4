//! The sessions that `quorate login` has saved, in a file that only its user can read.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use quorate_model::Time;
use serde::{Deserialize, Serialize};
use url::Url;

use super::dev_folder::state_folder;

const FILE: &str = "logins.json";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Login {
    /// The token goes to no other server.
    pub(crate) servers: Vec<String>,
    /// The file that `QUORATE_CA` named.
    pub(crate) ca: Option<PathBuf>,
    pub(crate) name: String,
    pub(crate) token: String,
    pub(crate) expires: Time,
}

impl Login {
    pub(crate) fn covers(&self, server: &Url) -> bool {
        self.servers.iter().any(|own| own == server.as_str())
    }
}

/// The latest login to any of these servers, or with none given the latest of all.
pub(crate) fn find(servers: Option<&[Url]>) -> Result<Option<Login>> {
    let fits = |login: &Login| servers.is_none_or(|urls| urls.iter().any(|url| login.covers(url)));
    Ok(read()?.into_iter().rfind(fits))
}

/// It replaces the logins to the same servers.
pub(crate) fn save(login: Login) -> Result<()> {
    let mut logins = read()?;
    logins.retain(|old| !old.servers.iter().any(|url| login.servers.contains(url)));
    logins.push(login);
    write(&logins)
}

pub(crate) fn forget(login: &Login) -> Result<()> {
    let mut logins = read()?;
    logins.retain(|other| other != login);
    write(&logins)
}

fn read() -> Result<Vec<Login>> {
    let Some(path) = state_folder().map(|folder| folder.join(FILE)) else {
        return Ok(Vec::new());
    };
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    serde_json::from_slice(&bytes)
        .with_context(|| format!("{} is damaged; remove it, and log in again", path.display()))
}

fn write(logins: &[Login]) -> Result<()> {
    let folder = state_folder().context("there is no home folder; set HOME or XDG_STATE_HOME")?;
    let path = folder.join(FILE);
    let replace = || {
        (DirBuilder::new().recursive(true).mode(0o700)).create(&folder)?;
        // A temporary file is created with mode 600, and keeps it when it is renamed.
        let mut staged = tempfile::NamedTempFile::new_in(&folder)?;
        staged.write_all(&serde_json::to_vec_pretty(logins)?)?;
        staged.as_file().sync_all()?;
        anyhow::Ok(staged.persist(&path).map(drop)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
