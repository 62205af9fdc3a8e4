//! Starts a command as its user, in its folder, with nothing of the worker's.

use std::ffi::CString;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use nix::errno::Errno;
use nix::libc::{self, gid_t};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{self, Gid, Pid, Uid, User};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use quorate_model::Program;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::wire::Invocation;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The watchdog holds a command's output, its input, and a handle to wait on.
const FILES_PER_COMMAND: u64 = 3;
/// For the watchdog itself, and for launches under way.
const SPARE_FILES: u64 = 64;

pub(super) struct Launcher {
    own_account: Account,
    /// The limits on open files that commands get.
    soft: u64,
    hard: u64,
    /// Whether the watchdog's own limit is above the commands'. Restoring it in a command takes a
    /// fork, which is slower than a plain spawn, so it is raised only while many are running.
    raised: RwLock<bool>,
    /// Each running command holds a clone.
    running: Arc<()>,
}

/// Dropping it kills the group, unless the command has been waited for.
pub(super) struct Launched {
    pub(super) child: Child,
    pub(super) group: Pid,
    /// Standard output and standard error are one pipe, which keeps their order.
    pub(super) output: pipe::Receiver,
    _counted: Arc<()>,
}

#[derive(Clone)]
struct Account {
    name: String,
    home: PathBuf,
    /// `None` for the account that the watchdog has already.
    identity: Option<(Uid, Gid, Vec<gid_t>)>,
}

impl Launcher {
    pub(super) fn new(open_files: u64) -> io::Result<Launcher> {
        let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let uid = Uid::effective();
        // A container may run under a number that has no account.
        let (name, home) = match User::from_uid(uid) {
            Ok(Some(user)) => (user.name, user.dir),
            _ => (uid.to_string(), "/".into()),
        };
        let soft = open_files.min(hard);
        setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        Ok(Launcher {
            own_account: Account {
                name,
                home,
                identity: None,
            },
            soft,
            hard,
            raised: RwLock::new(false),
            running: Arc::new(()),
        })
    }

    /// This blocks. It asks `allowed` last thing before the start, and gives `None` if that says no.
    pub(super) fn launch(
        &self,
        process: &Invocation,
        piped_input: bool,
        allowed: impl Fn() -> bool,
    ) -> anyhow::Result<Option<Launched>> {
        let counted = self.running.clone();
        let raised = self.adjust_file_limit();
        let account = match &process.user {
            Some(name) if *name != self.own_account.name => Account::find(name)?,
            _ => self.own_account.clone(),
        };
        let dir = account.dir(process.dir.as_deref())?;
        let (program, arguments) = match &process.program {
            Program::Shell(script) => ("/bin/sh", vec!["-c", script]),
            Program::Command(words) => {
                let (program, rest) = words.split_first().context("the command is empty")?;
                (&**program, rest.iter().map(String::as_str).collect())
            }
        };
        let (reader, writer) = io::pipe().context("cannot make a pipe")?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        if let Some((uid, ..)) = account.identity {
            // The command can open /dev/stdout only if its user owns the pipe.
            let _ = unistd::fchown(&writer, Some(uid), None);
        }
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .env("PATH", PATH)
            .env("HOME", &account.home)
            .env("USER", &account.name)
            .env("LOGNAME", &account.name)
            .envs(&process.env)
            .current_dir(&dir)
            .stdin(match piped_input {
                true => Stdio::piped(),
                false => Stdio::null(),
            })
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0);
        if *raised || account.identity.is_some() {
            self.prepare_after_fork(&mut command, &account, &dir)?;
        }
        if !allowed() {
            return Ok(None);
        }
        let child = command.spawn().map_err(|error| {
            let (name, dir) = (&account.name, dir.display());
            if account.identity.is_some() && error.raw_os_error() == Some(Errno::EPERM as i32) {
                let own = &self.own_account.name;
                return anyhow!("cannot run as {name}: the worker runs as {own}, which is not permitted to change user");
            }
            anyhow!("cannot start {program:?} as {name} in {dir}: {error}")
        })?;
        let id = child.id().context("the command has no process id")?;
        Ok(Some(Launched {
            child,
            group: Pid::from_raw(id.cast_signed()),
            output,
            _counted: counted,
        }))
    }

    /// Sets the watchdog's limit to suit the number of commands, and keeps it there until the
    /// guard is dropped.
    fn adjust_file_limit(&self) -> RwLockReadGuard<'_, bool> {
        let needed = Arc::strong_count(&self.running) as u64 * FILES_PER_COMMAND + SPARE_FILES;
        let needs_more = needed > self.soft && self.hard > self.soft;
        let raised = self.raised.read();
        if *raised == needs_more {
            return raised;
        }
        drop(raised);
        let mut raised = self.raised.write();
        let limit = if needs_more { self.hard } else { self.soft };
        if setrlimit(Resource::RLIMIT_NOFILE, limit, self.hard).is_ok() {
            *raised = needs_more;
        }
        RwLockWriteGuard::downgrade(raised)
    }

    fn prepare_after_fork(
        &self,
        command: &mut Command,
        account: &Account,
        dir: &Path,
    ) -> io::Result<()> {
        let (soft, hard, identity) = (self.soft, self.hard, account.identity.clone());
        let dir = CString::new(dir.as_os_str().as_bytes())?;
        let prepare = move || {
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            if let Some((uid, gid, groups)) = &identity {
                set_groups(groups)?;
                unistd::setgid(*gid)?;
                unistd::setuid(*uid)?;
                // The folder is entered again, so that the user's own rights are checked.
                unistd::chdir(dir.as_c_str())?;
            }
            Ok(())
        };
        // SAFETY: `prepare` makes only system calls, on values that were built before the fork.
        unsafe { command.pre_exec(prepare) };
        Ok(())
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        if self.child.id().is_some() {
            let _ = killpg(self.group, Signal::SIGKILL);
        }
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

/// Kills every process of a session but its leader, on a host that lists processes in /proc.
pub(super) fn kill_session(session: Pid) {
    let mut killed = std::collections::HashSet::from([session]);
    // A process may fork between the listing and its death.
    loop {
        let known = killed.len();
        for id in numbered_entries("/proc").unwrap_or_default() {
            let process = Pid::from_raw(id);
            if unistd::getsid(Some(process)) == Ok(session) && killed.insert(process) {
                // A whole group is killed at once, so that no script sees its child die and goes on.
                let _ = match unistd::getpgid(Some(process)) {
                    Ok(group) if group != session => killpg(group, Signal::SIGKILL),
                    _ => kill(process, Signal::SIGKILL),
                };
            }
        }
        if killed.len() == known {
            return;
        }
    }
}

fn numbered_entries(dir: &str) -> io::Result<Vec<i32>> {
    let entries = std::fs::read_dir(dir)?;
    let numbers = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(numbers.collect())
}
