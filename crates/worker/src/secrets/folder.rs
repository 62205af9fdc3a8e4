//! A host's secrets: one file each, in one folder.
//!
//! Nothing is cached, so a file that is replaced counts from its next use. Links are followed,
//! since a Kubernetes volume is made of them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use quorate_model::{is_secret_name, limits};

#[derive(Clone, Debug)]
pub struct Secrets {
    folder: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read the secret {name:?} in {}: {cause}", folder.display())]
pub struct SecretError {
    name: String,
    folder: PathBuf,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("that is not a plain file name")]
    InvalidName,
    #[error("there is no such file")]
    Missing,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it has more than {} bytes", limits::SECRET_BYTES)]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotUtf8,
    #[error("{0}")]
    Io(io::Error),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Cause {
        match error.kind() {
            io::ErrorKind::NotFound => Cause::Missing,
            _ => Cause::Io(error),
        }
    }
}

impl Secrets {
    /// The folder need not exist until a secret is read.
    pub fn new(folder: PathBuf) -> Secrets {
        Secrets { folder }
    }

    /// The file's text, without a byte order mark or a last line break. This blocks on the disk.
    pub fn read(&self, name: &str) -> Result<String, SecretError> {
        let text = match is_secret_name(name) {
            true => read_text(&self.folder.join(name)),
            false => Err(Cause::InvalidName),
        };
        text.map_err(|cause| SecretError {
            name: name.to_owned(),
            folder: self.folder.clone(),
            cause,
        })
    }
}

fn read_text(path: &Path) -> Result<String, Cause> {
    // Opening a pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(Cause::NotAFile);
    }
    let mut bytes = Vec::new();
    let most = limits::SECRET_BYTES as u64 + 1;
    File::open(path)?.take(most).read_to_end(&mut bytes)?;
    if bytes.len() > limits::SECRET_BYTES {
        return Err(Cause::TooLarge);
    }
    let text = std::str::from_utf8(&bytes).map_err(|_| Cause::NotUtf8)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let line = (text.strip_suffix("\r\n")).or_else(|| text.strip_suffix('\n'));
    Ok(line.unwrap_or(text).to_owned())
}
