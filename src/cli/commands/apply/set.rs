//! Which set a job file's jobs join, and where that file is.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use quorate_api::document::check_name;
use quorate_model::{SourceFile, limits};

use crate::cli::input;

/// The set of what comes from standard input or a pipe, which have no name of their own.
const PIPED_SET: &str = "stdin";

pub(super) struct Set {
    pub name: String,
    /// `None` for a pipe.
    pub source: Option<SourceFile>,
    /// Nobody chose the name, so another file may have it too.
    pub is_default: bool,
}

impl Set {
    /// The default name leaves out the file's folder, which differs from one checkout to the next.
    pub(super) fn of(file: &Path, named: Option<&str>, prune: bool) -> Result<Set> {
        let path = absolute(file);
        let name = match (named, path.as_deref().and_then(Path::file_name)) {
            (Some(name), _) => check_name("--set", name)?,
            (None, Some(name)) => check_name("", &name.to_string_lossy())
                .context("the file's name cannot name its set; give --set")?,
            (None, None) => {
                ensure!(
                    !prune,
                    "--prune from a pipe needs --set NAME, since all pipes share the set {PIPED_SET}"
                );
                PIPED_SET.into()
            }
        };
        Ok(Set {
            name: name.to_string(),
            source: path.as_deref().map(source_file),
            is_default: named.is_none(),
        })
    }
}

/// `None` for a pipe, and for a name such as `/dev/stdin`, which stands for another file each time.
fn absolute(file: &Path) -> Option<PathBuf> {
    if input::is_stdin(file) || !file.is_file() {
        return None;
    }
    let file = std::path::absolute(file).ok()?;
    let folder = file.parent()?.canonicalize().ok()?;
    let is_descriptor = folder == Path::new("/dev") || folder.starts_with("/proc");
    (!is_descriptor).then_some(folder.join(file.file_name()?))
}

fn source_file(path: &Path) -> SourceFile {
    let root = (path.ancestors().skip(1)).find(|folder| folder.join(".git").exists());
    let repository = root.and_then(repository_name);
    let within =
        (root.filter(|_| repository.is_some())).and_then(|root| path.strip_prefix(root).ok());
    SourceFile {
        path: last_characters(&within.unwrap_or(path).to_string_lossy()),
        repository,
    }
}

/// Many repositories have a `jobs.toml` at the same path. Only the end of the remote's URL is used,
/// since the rest differs between SSH and HTTPS, and may hold a password.
///
/// It does not ask `git`, which an image may lack, and which ignores a checkout of another user.
fn repository_name(root: &Path) -> Option<String> {
    let mut folder = root.join(".git");
    // In a worktree or a submodule, `.git` is a file that names the folder.
    if let Ok(link) = fs::read_to_string(&folder) {
        folder = root.join(link.strip_prefix("gitdir:")?.trim());
    }
    if let Ok(common) = fs::read_to_string(folder.join("commondir")) {
        folder.push(common.trim());
    }
    let config = fs::read_to_string(folder.join("config")).ok()?;
    let lines = config.lines().map(str::trim);
    let section = lines
        .skip_while(|line| *line != r#"[remote "origin"]"#)
        .skip(1);
    let url = (section.take_while(|line| !line.starts_with('[')))
        .find_map(|line| line.strip_prefix("url")?.trim_start().strip_prefix('='))?;
    let url = url.trim_matches([' ', '"', '/']).trim_end_matches(".git");
    let name = url.rsplit(['/', ':', '@']).find(|part| !part.is_empty())?;
    Some(last_characters(name))
}

/// As much of the text's end as the cluster takes.
fn last_characters(text: &str) -> String {
    let excess = (text.chars().count()).saturating_sub(limits::NAME_CHARACTERS);
    String::from_iter(text.chars().skip(excess)).replace(char::is_control, "?")
}
