//! Starts a command as its user, in its folder, with nothing of the worker's.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use nix::errno::Errno;
use nix::libc::{self, gid_t};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{self, Gid, Uid, User};
use quorate_model::Program;
use tokio::net::unix::pipe;

use super::children::{Child, Children};
use super::files::{self, AttemptFiles, CommandFiles};
use super::ledger::Ledger;
use super::session::{Scanner, Session};
use super::spawn::Exec;
use super::wire::Invocation;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub(super) struct Launcher {
    own_account: Account,
    /// The limits on open files that commands get.
    soft: u64,
    hard: u64,
    ledger: Arc<Ledger>,
    scanner: Scanner,
    pub(super) children: Children,
    files: Arc<CommandFiles>,
}

pub(super) struct Launched {
    pub(super) child: Child,
    pub(super) session: Session,
    pub(super) input: Option<pipe::Sender>,
    /// Standard output and standard error are one pipe, which keeps their order.
    pub(super) output: pipe::Receiver,
}

#[derive(Clone)]
struct Account {
    name: String,
    home: PathBuf,
    /// `None` for the account that the watchdog has already.
    identity: Option<(Uid, Gid, Vec<gid_t>)>,
}

impl Launcher {
    pub(super) fn new(
        open_files: u64,
        ledger: Arc<Ledger>,
        files: Arc<CommandFiles>,
    ) -> io::Result<Launcher> {
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let uid = Uid::effective();
        // A container may run under a number that has no account.
        let (name, home) = match User::from_uid(uid) {
            Ok(Some(user)) => (user.name, user.dir),
            _ => (uid.to_string(), "/".into()),
        };
        Ok(Launcher {
            own_account: Account {
                name,
                home,
                identity: None,
            },
            soft: open_files.min(hard),
            hard,
            ledger,
            scanner: Scanner::start()?,
            children: Children::default(),
            files,
        })
    }

    /// This blocks. It asks `allowed` last thing before the start, and gives `None` if that says no.
    pub(super) fn launch(
        &self,
        process: &Invocation,
        inputs: Option<&[u8]>,
        piped_input: bool,
        allowed: impl Fn() -> bool,
    ) -> anyhow::Result<Option<(Launched, Option<AttemptFiles>)>> {
        let account = match &process.user {
            Some(name) if *name != self.own_account.name => Account::find(name)?,
            _ => self.own_account.clone(),
        };
        let dir = account.dir(process.dir.as_deref())?;
        let words = match &process.program {
            Program::Shell(script) => vec!["/bin/sh", "-c", script],
            Program::Command(words) => words.iter().map(String::as_str).collect(),
        };
        let program = *words.first().context("the command is empty")?;
        let (reader, writer) = account.pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let (stdin, input): (OwnedFd, _) = match piped_input.then(|| account.pipe()).transpose()? {
            Some((stdin, input)) => (
                stdin.into(),
                Some(pipe::Sender::from_owned_fd(input.into())?),
            ),
            None => (File::open("/dev/null")?.into(), None),
        };
        let owner = (account.identity.as_ref()).map_or_else(Uid::effective, |(uid, ..)| *uid);
        let files = self.files.prepare(owner, inputs)?;
        let file_variables = files::variables(files.as_ref());
        let mut env = BTreeMap::<&str, &OsStr>::from([
            ("PATH", PATH.as_ref()),
            ("HOME", account.home.as_ref()),
            ("USER", account.name.as_ref()),
            ("LOGNAME", account.name.as_ref()),
        ]);
        env.extend((file_variables.iter()).map(|(name, path)| (*name, path.as_os_str())));
        env.extend((process.env.iter()).map(|(name, value)| (&**name, OsStr::new(value))));
        let failure = |error| account.explain(error, program, &dir, &self.own_account);
        let exec = Exec::new(&words, &env).map_err(failure)?;
        let dir_text = CString::new(dir.as_os_str().as_bytes())?;
        if !allowed() {
            return Ok(None);
        }
        let entry = self.ledger.reserve();
        let prepare = || {
            entry.begin_session()?;
            unistd::dup2_stdin(&stdin)?;
            unistd::dup2_stdout(&writer)?;
            unistd::dup2_stderr(&writer)?;
            setrlimit(Resource::RLIMIT_NOFILE, self.soft, self.hard)?;
            if let Some((uid, gid, groups)) = &account.identity {
                set_groups(groups)?;
                unistd::setgid(*gid)?;
                unistd::setuid(*uid)?;
            }
            // This comes last, so that the user's own rights to the folder are checked.
            Ok(unistd::chdir(dir_text.as_c_str())?)
        };
        // SAFETY: `prepare` makes only system calls, on values that were built before.
        let started =
            (self.children).spawn(|| unsafe { exec.spawn(account.identity.is_some(), prepare) });
        let (id, child) = started.map_err(|error| {
            entry.clone().erase();
            failure(error)
        })?;
        let launched = Launched {
            child,
            session: Session::new(id, self.scanner.clone(), entry),
            input,
            output,
        };
        Ok(Some((launched, files)))
    }
}

impl Account {
    fn find(name: &str) -> anyhow::Result<Account> {
        let user = User::from_name(name)
            .with_context(|| format!("cannot look up the user {name:?}"))?
            .with_context(|| format!("this host has no user {name:?}"))?;
        let groups = groups_of(&user).with_context(|| format!("cannot list {name}'s groups"))?;
        Ok(Account {
            name: user.name,
            home: user.dir,
            identity: Some((user.uid, user.gid, groups)),
        })
    }

    fn explain(&self, error: io::Error, program: &str, dir: &Path, own: &Account) -> anyhow::Error {
        let exists = program.contains('/') && dir.join(program).is_file();
        let (name, own, dir) = (&self.name, &own.name, dir.display());
        if exists && error.kind() == io::ErrorKind::NotFound {
            return anyhow!(
                "cannot start {program:?}: the interpreter that it names is missing. A script's first line must not end in a carriage return"
            );
        }
        if self.identity.is_some() && error.raw_os_error() == Some(Errno::EPERM as i32) {
            return anyhow!(
                "cannot run as {name}: the worker runs as {own}, which is not permitted to change user"
            );
        }
        anyhow!("cannot start {program:?} as {name} in {dir}: {error}")
    }

    /// The command can open it as /dev/stdin or /dev/stdout only if its user owns it.
    fn pipe(&self) -> anyhow::Result<(io::PipeReader, io::PipeWriter)> {
        let (reader, writer) = io::pipe().context("cannot make a pipe")?;
        if let Some((uid, ..)) = self.identity {
            let _ = unistd::fchown(&writer, Some(uid), None);
        }
        Ok((reader, writer))
    }

    /// A relative folder starts from the home. Service accounts often have none, and get `/`.
    fn dir(&self, asked: Option<&str>) -> anyhow::Result<PathBuf> {
        let Some(asked) = asked else {
            let home = Some(&*self.home).filter(|home| home.is_dir());
            return Ok(home.unwrap_or(Path::new("/")).into());
        };
        let dir = self.home.join(asked);
        match dir.metadata() {
            Ok(metadata) if metadata.is_dir() => Ok(dir),
            Ok(_) => bail!("cannot run in {}: it is not a folder", dir.display()),
            Err(error) => bail!("cannot run in {}: {error}", dir.display()),
        }
    }
}

#[cfg(not(target_vendor = "apple"))]
fn groups_of(user: &User) -> io::Result<Vec<gid_t>> {
    let groups = unistd::getgrouplist(&CString::new(&*user.name)?, user.gid)?;
    Ok(groups.into_iter().map(Gid::as_raw).collect())
}

/// On macOS the directory service adds the other groups by itself.
#[cfg(target_vendor = "apple")]
fn groups_of(user: &User) -> io::Result<Vec<gid_t>> {
    Ok(vec![user.gid.as_raw()])
}

fn set_groups(groups: &[gid_t]) -> nix::Result<()> {
    // SAFETY: the pointer and the length are those of a live slice.
    let result = unsafe { libc::setgroups(groups.len() as _, groups.as_ptr()) };
    Errno::result(result).map(drop)
}

/// Closes what the worker's own parent left open, which commands would inherit in turn.
pub(super) fn close_inherited_files() -> io::Result<()> {
    for file in numbered_entries("/dev/fd")? {
        if file > 2 {
            // SAFETY: nothing in this process has opened a file yet, so nothing owns this one.
            unsafe { libc::close(file as RawFd) };
        }
    }
    Ok(())
}

fn numbered_entries(dir: &str) -> io::Result<Vec<i32>> {
    let entries = std::fs::read_dir(dir)?;
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(numbers.collect())
}
