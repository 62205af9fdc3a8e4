//! The files that `$QUORATE_INPUTS` and `$QUORATE_RESULT` name. Everything here blocks.
//!
//! A watchdog has one folder for them, in the host's temporary folder. Any user may add a file to it,
//! but none may list it or remove another's file, and each name is random. So a command that uses
//! neither variable costs no write to the disk: its result's file is not made in advance, and all
//! runs without parents share one file of inputs.
//!
//! The watchdog may be root, and a command may put anything at its result's path. So the result is
//! read only from a regular file that the command's user owns, and never through a link.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use nix::unistd::{Uid, UnlinkatFlags, fchown, unlinkat};
use parking_lot::Mutex;

use crate::inputs::NO_INPUTS;
use crate::result::{self, CheckedResult, RAW_RESULT_BYTES};

const FOLDER_PREFIX: &str = "quorate-files-";
const FOLDER_MODE: u32 = 0o1733;
const NO_INPUTS_NAME: &str = "no-inputs.json";
/// Both variables name this if there is no folder. No file can be here, so a command that uses
/// either one fails, and its own error shows why.
const UNAVAILABLE: &str = "/dev/null/the-worker-cannot-write-to-its-temporary-folder";

pub(super) struct CommandFiles {
    temporary: PathBuf,
    folder: Mutex<Option<Arc<Folder>>>,
}

struct Folder {
    path: PathBuf,
    /// It is locked, which tells other watchdogs and systemd-tmpfiles that the folder is in use.
    handle: File,
    /// Of the shared file of inputs, as it was made.
    no_inputs: Option<Metadata>,
}

/// One attempt's files, which are removed when this is dropped.
pub(super) struct AttemptFiles {
    folder: Arc<Folder>,
    owner: Uid,
    result: String,
    /// `None` if it has the shared file.
    inputs: Option<String>,
}

impl CommandFiles {
    pub(super) fn new() -> CommandFiles {
        // Commands start in other folders, so a relative path would not reach the files.
        let temporary = std::env::temp_dir();
        CommandFiles {
            temporary: std::path::absolute(temporary).unwrap_or("/tmp".into()),
            folder: Mutex::default(),
        }
    }

    /// Removes the folders of this user's watchdogs that were killed.
    pub(super) fn remove_abandoned(&self) {
        for entry in fs::read_dir(&self.temporary)
            .into_iter()
            .flatten()
            .flatten()
        {
            // A folder gets its mode only after its lock, so one that is being made is left alone.
            if entry
                .file_name()
                .to_string_lossy()
                .starts_with(FOLDER_PREFIX)
                && let Ok(handle) = open_folder(&entry.path())
                && let Ok(found) = handle.metadata()
                && found.uid() == Uid::effective().as_raw()
                && found.mode() & FOLDER_MODE == FOLDER_MODE
                && handle.try_lock().is_ok()
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    /// Gives `None` if there can be no files, and the run has no parents that would need one.
    pub(super) fn prepare(
        &self,
        owner: Uid,
        inputs: Option<&[u8]>,
    ) -> anyhow::Result<Option<AttemptFiles>> {
        let prepared = (self.folder()).and_then(|folder| AttemptFiles::new(folder, owner, inputs));
        if inputs.is_none() {
            return Ok(prepared.ok());
        }
        let place = self.temporary.display();
        prepared.map(Some).with_context(|| {
            format!("cannot write its inputs in {place}; the worker's TMPDIR names another folder")
        })
    }

    /// A cleaner or a command may have damaged the last one. It stays until its attempts have ended.
    fn folder(&self) -> io::Result<Arc<Folder>> {
        let mut current = self.folder.lock();
        match current.as_ref().filter(|folder| folder.is_intact()) {
            Some(folder) => Ok(folder.clone()),
            None => Ok(current
                .insert(Folder::create(&self.temporary)?.into())
                .clone()),
        }
    }
}

impl Folder {
    fn create(temporary: &Path) -> io::Result<Folder> {
        let path = temporary.join(random_name(FOLDER_PREFIX, "")?);
        DirBuilder::new().mode(0o700).create(&path)?;
        let handle = open_folder(&path).inspect_err(|_| drop(fs::remove_dir(&path)))?;
        let mut folder = Folder {
            path,
            handle,
            no_inputs: None,
        };
        // Where there are no locks, no other watchdog can take one either.
        let _ = folder.handle.try_lock();
        let file = folder.write(NO_INPUTS_NAME, NO_INPUTS.as_bytes())?;
        file.set_permissions(Permissions::from_mode(0o444))?;
        folder.no_inputs = Some(file.metadata()?);
        (folder.handle).set_permissions(Permissions::from_mode(FOLDER_MODE))?;
        Ok(folder)
    }

    fn is_in_place(&self) -> bool {
        let identity = |folder: Metadata| (folder.dev(), folder.ino());
        let found = fs::symlink_metadata(&self.path).map(identity);
        found.is_ok_and(|found| Some(found) == self.handle.metadata().map(identity).ok())
    }

    fn is_intact(&self) -> bool {
        let version = |file: &Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        let found = fs::symlink_metadata(self.path.join(NO_INPUTS_NAME));
        found.is_ok_and(|found| Some(version(&found)) == self.no_inputs.as_ref().map(version))
            && self.is_in_place()
    }

    fn open(&self, name: &str, flags: OFlag) -> nix::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        openat(&self.handle, name, flags, Mode::S_IRUSR | Mode::S_IWUSR).map(File::from)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<File> {
        let mut file = self.open(name, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
        file.write_all(bytes)?;
        Ok(file)
    }

    fn remove(&self, name: &str) {
        let removed = unlinkat(&self.handle, name, UnlinkatFlags::NoRemoveDir);
        if removed.is_err_and(|error| error != Errno::ENOENT) && self.is_in_place() {
            let _ = fs::remove_dir_all(self.path.join(name));
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl AttemptFiles {
    fn new(folder: Arc<Folder>, owner: Uid, inputs: Option<&[u8]>) -> io::Result<AttemptFiles> {
        let files = AttemptFiles {
            folder,
            owner,
            result: random_name("result-", ".json")?,
            inputs: (inputs.map(|_| random_name("inputs-", ".json"))).transpose()?,
        };
        if let Some((name, inputs)) = files.inputs.as_ref().zip(inputs) {
            let file = files.folder.write(name, inputs)?;
            // A worker may be permitted to change user and not to give files away. Then only the
            // random name keeps others out.
            if fchown(&file, Some(owner), None).is_err() {
                file.set_permissions(Permissions::from_mode(0o444))?;
            }
        }
        Ok(files)
    }

    pub(super) fn read_result(&self) -> CheckedResult {
        let unreadable =
            |cause: &dyn std::fmt::Display| format!("cannot read $QUORATE_RESULT: {cause}");
        // Without these flags, a pipe would block the opening, and a terminal would become ours.
        let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let file = match self.folder.open(&self.result, flags) {
            Ok(file) => file,
            Err(Errno::ENOENT) => return Ok(None),
            Err(Errno::ELOOP) => {
                return Err(unreadable(&"it is a link, and must be a regular file"));
            }
            Err(error) => return Err(unreadable(&io::Error::from(error))),
        };
        let found = file.metadata().map_err(|error| unreadable(&error))?;
        if !found.is_file() {
            return Err(unreadable(&"it is not a regular file"));
        }
        if found.uid() != self.owner.as_raw() {
            let (actual, owner) = (found.uid(), self.owner);
            let cause = format!("it belongs to user {actual}, and the command ran as user {owner}");
            return Err(unreadable(&cause));
        }
        let mut bytes = Vec::new();
        let mut start = file.take(RAW_RESULT_BYTES as u64 + 1);
        (start.read_to_end(&mut bytes)).map_err(|error| unreadable(&error))?;
        result::check(&bytes)
    }
}

impl Drop for AttemptFiles {
    fn drop(&mut self) {
        for name in self.inputs.iter().chain([&self.result]) {
            self.folder.remove(name);
        }
    }
}

/// The two variables, with their paths.
pub(super) fn variables(files: Option<&AttemptFiles>) -> [(&'static str, PathBuf); 2] {
    let [inputs, result] = match files {
        Some(files) => {
            let inputs = files.inputs.as_deref().unwrap_or(NO_INPUTS_NAME);
            [inputs, &files.result].map(|name| files.folder.path.join(name))
        }
        None => [UNAVAILABLE; 2].map(PathBuf::from),
    };
    [("QUORATE_INPUTS", inputs), ("QUORATE_RESULT", result)]
}

fn open_folder(path: &Path) -> io::Result<File> {
    let flags = (OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW).bits();
    File::options().read(true).custom_flags(flags).open(path)
}

fn random_name(prefix: &str, suffix: &str) -> io::Result<String> {
    let random = ring::rand::generate(&ring::rand::SystemRandom::new())
        .map_err(|_| io::Error::other("the system gave no random numbers"))?;
    let number = u128::from_le_bytes(random.expose());
    Ok(format!("{prefix}{number:032x}{suffix}"))
}
