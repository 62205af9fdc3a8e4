//! Makes a process, lets it prepare itself, and has it execute a program.
//!
//! `std::process::Command` forks whenever there is something to prepare, and `posix_spawn` cannot write
//! to the ledger. A fork halves the rate at which commands start, so this shares memory until the exec.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, c_char, c_int};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::unistd::{ForkResult, Pid, fork};

/// The watchdog catches these, so that they do not end it.
pub(super) const STOP_SIGNALS: [Signal; 4] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
];

/// What to execute. It is built in advance, since the new process must not allocate.
pub(super) struct Exec {
    /// Where the program may be, in the order of `PATH`.
    paths: Vec<CString>,
    words: Vec<CString>,
    variables: Vec<CString>,
}

/// The new process's id, and whether it has become the program. It must be waited for in either case.
pub(super) type Spawned = (Pid, io::Result<()>);

impl Exec {
    pub(super) fn new(words: &[&str], env: &BTreeMap<&str, &OsStr>) -> io::Result<Exec> {
        let program = words.first().copied().unwrap_or_default();
        let folders = match env.get("PATH") {
            Some(path) if !program.contains('/') => std::env::split_paths(path).collect(),
            _ => vec![Path::new("").into()],
        };
        let paths = (folders.iter())
            .map(|folder| CString::new(folder.join(program).as_os_str().as_bytes()));
        let variables = (env.iter())
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        Ok(Exec {
            paths: paths.collect::<Result<_, _>>()?,
            words: (words.iter().copied().map(CString::new)).collect::<Result<_, _>>()?,
            variables: variables.collect::<Result<_, _>>()?,
        })
    }

    /// This blocks until the exec. A process that `changes_user` gets its own memory, where that user
    /// cannot reach the watchdog's.
    ///
    /// # Safety
    ///
    /// `prepare` runs in the new process, and must make only system calls.
    pub(super) unsafe fn spawn(
        &self,
        changes_user: bool,
        prepare: impl Fn() -> io::Result<()>,
    ) -> io::Result<Spawned> {
        // The first place is for the shell, if the program turns out to be a script with no `#!`.
        let mut words = vec![c"/bin/sh".as_ptr()];
        words.extend(pointers(&self.words));
        let variables = Vec::from_iter(pointers(&self.variables));
        // A handler that ran in the new process would act on the watchdog's state.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        let mut child = || match prepare().and_then(|()| Ok(restore_signals(&mask)?)) {
            Ok(()) => self.execute(&mut words, &variables) as c_int,
            Err(error) => error.raw_os_error().unwrap_or(libc::EIO),
        };
        // SAFETY: `child` makes only system calls.
        let spawned = unsafe {
            match changes_user {
                #[cfg(target_os = "linux")]
                false => in_shared_memory(&mut child),
                _ => in_a_fork(&mut child),
            }
        };
        mask.thread_set_mask()?;
        spawned
    }

    /// Searches as `execvp` does, and returns only if it fails.
    fn execute(&self, words: &mut [*const c_char], variables: &[*const c_char]) -> Errno {
        let mut cause = Errno::ENOENT;
        for path in &self.paths {
            // SAFETY: both lists end in a null pointer, and point to strings that `self` owns.
            unsafe {
                libc::execve(path.as_ptr(), words[1..].as_ptr(), variables.as_ptr());
                if Errno::last() == Errno::ENOEXEC {
                    words[1] = path.as_ptr();
                    libc::execve(words[0], words.as_ptr(), variables.as_ptr());
                    return Errno::last();
                }
            }
            match Errno::last() {
                Errno::ENOENT | Errno::ENOTDIR => {}
                Errno::EACCES => cause = Errno::EACCES,
                other => return other,
            }
        }
        cause
    }
}

fn pointers(strings: &[CString]) -> impl Iterator<Item = *const c_char> {
    (strings.iter().map(|string| string.as_ptr())).chain([ptr::null()])
}

fn restore_signals(mask: &SigSet) -> nix::Result<()> {
    // Rust ignores SIGPIPE, and a program would inherit that.
    for each in STOP_SIGNALS
        .into_iter()
        .chain([Signal::SIGCHLD, Signal::SIGPIPE])
    {
        // SAFETY: no handler is installed.
        unsafe { signal(each, SigHandler::SigDfl) }?;
    }
    mask.thread_set_mask()
}

/// # Safety
///
/// `child` must make only system calls. If it returns, it gives the number of its error.
#[cfg(target_os = "linux")]
unsafe fn in_shared_memory(child: &mut dyn FnMut() -> c_int) -> io::Result<Spawned> {
    type Shared<'a> = (&'a mut dyn FnMut() -> c_int, Option<c_int>);
    extern "C" fn run(shared: *mut libc::c_void) -> c_int {
        // SAFETY: the thread that owns it is suspended until this process executes or exits.
        let (child, error) = unsafe { &mut *shared.cast::<Shared>() };
        *error = Some(child());
        127
    }
    // The elements give the stack its alignment. It takes 128 KiB.
    let mut stack = Vec::<u128>::with_capacity(8192);
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let mut shared: Shared = (child, None);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: with CLONE_VFORK, the stack and `shared` outlast the new process's use of them.
    let id =
        Errno::result(unsafe { libc::clone(run, top.cast(), flags, (&raw mut shared).cast()) })?;
    Ok((Pid::from_raw(id), as_result(shared.1)))
}

/// # Safety
///
/// `child` must make only system calls.
unsafe fn in_a_fork(child: &mut dyn FnMut() -> c_int) -> io::Result<Spawned> {
    // An exec closes the pipe, so it carries nothing unless there is an error.
    let (mut reader, mut writer) = io::pipe()?;
    // SAFETY: the new process makes only system calls.
    let ForkResult::Parent { child: id } = (unsafe { fork() })? else {
        let _ = writer.write_all(&child().to_ne_bytes());
        // SAFETY: this runs no destructor or exit handler of the watchdog's.
        unsafe { libc::_exit(127) }
    };
    drop(writer);
    let mut bytes = [0; size_of::<c_int>()];
    let error = (reader.read_exact(&mut bytes).ok()).map(|()| c_int::from_ne_bytes(bytes));
    Ok((id, as_result(error)))
}

fn as_result(error: Option<c_int>) -> io::Result<()> {
    error.map_or(Ok(()), |number| Err(io::Error::from_raw_os_error(number)))
}
