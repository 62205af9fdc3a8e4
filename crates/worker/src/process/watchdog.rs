//! The watchdog process: the parent of every command.
//!
//! It kills all commands when its worker's socket closes, and each one as its hold runs out, if
//! renewals stop coming. Neither depends on the worker reading: a frozen worker only holds back
//! output.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::sync::Arc;

use futures_util::{FutureExt, stream};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpid, setsid};
use quorate_model::{Code, Span, Ticket, Time};
use quorate_protocol::HoldDeadlines;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};

use super::launch::{self, Launched, Launcher};
use super::wire::{self, Ending, Event, Instruction, Invocation, OPEN_FILES_VARIABLE};
use crate::clock::{self, LastRenewal};

/// The time from TERM to KILL for the processes that a command leaves behind when it exits.
const TIME_FOR_STRAGGLERS: Span = Span::seconds(1);
/// How often to check whether those processes have gone.
const STRAGGLER_CHECK: Span = Span(5);
/// How long launches that are under way get to finish, once the worker has gone.
const TIME_FOR_LAUNCHES: Span = Span(500);
const READ_BYTES: usize = 64 * 1024;
/// The most that a pipe can hold. What comes after that is from a process that left the group.
const PIPE_BYTES: usize = 1024 * 1024;
const QUEUED_EVENTS: usize = 64;
const LAUNCH_THREADS: usize = 4;

type Events = mpsc::Sender<(Event, Vec<u8>)>;

/// The whole of `quorate watchdog`. Call it before any thread is started or file opened.
pub fn watchdog_main() -> ! {
    if let Err(error) = run() {
        eprintln!("quorate watchdog: {error}");
        std::process::exit(1);
    }
    std::process::exit(0)
}

fn run() -> io::Result<()> {
    let open_files = std::env::var(OPEN_FILES_VARIABLE).ok();
    let open_files = open_files
        .and_then(|limit| limit.parse().ok())
        .ok_or_else(|| io::Error::other("a worker starts this by itself; it is not for people"))?;
    // A new session is out of reach of the worker's terminal and process group. It also marks
    // every process that descends from this one.
    setsid()?;
    // `pkill quorate` must not take the watchdog along with the worker that it cleans up after.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_name(c"job-watchdog")?;
    // Our allocator turns huge pages off, and commands would inherit that.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_thp_disable(false).ok();
    launch::close_inherited_files()?;
    let launcher = Arc::new(Launcher::new(open_files)?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(LAUNCH_THREADS)
        .build()?;
    let served = runtime.block_on(serve(launcher));
    // Each command's group dies as it is dropped, those being launched included. Killing the session
    // then catches whatever moved to a group of its own.
    runtime.shutdown_timeout(TIME_FOR_LAUNCHES.duration());
    launch::kill_session(getpid());
    served
}

/// Returns when the worker has gone.
async fn serve(launcher: Arc<Launcher>) -> io::Result<()> {
    // These are caught and not ignored, since a command would inherit an ignored signal.
    for kind in [
        SignalKind::hangup(),
        SignalKind::interrupt(),
        SignalKind::quit(),
        SignalKind::terminate(),
    ] {
        drop(signal(kind)?);
    }
    let socket = std::os::unix::net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let (reader, writer) = UnixStream::from_std(socket)?.into_split();
    let mut instructions = wire::Receiver::new(reader);
    let (events, mut queue) = mpsc::channel(QUEUED_EVENTS);
    let queue = stream::poll_fn(move |context| queue.poll_recv(context));
    tokio::spawn(wire::send_all(writer, queue));
    let _ = events.send((Event::Ready, Vec::new())).await;

    let renewal = LastRenewal::default();
    let mut kill_times = HashMap::<Ticket, watch::Sender<Time>>::new();
    let mut attempts = JoinSet::new();
    loop {
        tokio::select! {
            instruction = instructions.next() => match instruction {
                Some((Instruction::Start(ticket, process, deadlines), _)) => {
                    let (end, kill_by) = watch::channel(Time::MAX);
                    kill_times.insert(ticket, end);
                    let limit = TimeLimit { deadlines, renewal: renewal.clone(), kill_by };
                    attempts.spawn(run_command(ticket, process, limit, launcher.clone(), events.clone()));
                }
                Some((Instruction::End(ticket, by), _)) => {
                    if let Some(end) = kill_times.get(&ticket) {
                        end.send_modify(|time| *time = by.min(*time));
                    }
                }
                Some((Instruction::Renew(time), _)) => renewal.advance(time),
                None => return Ok(()),
            },
            Some(ticket) = attempts.join_next() => {
                // An unstarted ticket may have been granted again already.
                let ticket = ticket?;
                if kill_times.get(&ticket).is_some_and(watch::Sender::is_closed) {
                    kill_times.remove(&ticket);
                }
            }
        }
    }
}

/// How long a command may go on.
#[derive(Clone)]
struct TimeLimit {
    deadlines: HoldDeadlines,
    renewal: LastRenewal,
    /// The time by which the worker wants it killed, or `Time::MAX`.
    kill_by: watch::Receiver<Time>,
}

impl TimeLimit {
    fn end_at(&self) -> Time {
        match *self.kill_by.borrow() {
            Time::MAX => self.deadlines.end_at(self.renewal.get()),
            _ => Time::MIN,
        }
    }

    fn allows_start(&self) -> bool {
        let worker_is_there = self.kill_by.has_changed().is_ok();
        worker_is_there && clock::now() < self.end_at()
    }

    fn kill_at(&self) -> Time {
        let by_hold = self.deadlines.kill_at(self.renewal.get());
        by_hold.min(*self.kill_by.borrow())
    }

    /// Waits until `time` at the latest, and less if the worker ends the command.
    async fn sleep_towards(&mut self, time: Time) {
        tokio::select! {
            Ok(()) = self.kill_by.changed() => {}
            () = clock::sleep_towards(time) => {}
        }
    }
}

async fn run_command(
    ticket: Ticket,
    mut process: Box<Invocation>,
    limit: TimeLimit,
    launcher: Arc<Launcher>,
    events: Events,
) -> Ticket {
    let (input, launch_limit) = (process.stdin.take(), limit.clone());
    let piped = input.is_some();
    let launching =
        spawn_blocking(move || launcher.launch(&process, piped, || launch_limit.allows_start()));
    let ending = match launching.await.map_err(anyhow::Error::from).flatten() {
        Ok(Some(launched)) => relay_until_exit(ticket, launched, input, limit, &events).await,
        Ok(None) => Ending::Unstarted,
        Err(error) => Ending::Failed(format!("{error:#}")),
    };
    let ended = Event::Ended(ticket, ending);
    let _ = events.send((ended, Vec::new())).await;
    ticket
}

/// Feeds a command and relays its output until its group has gone.
async fn relay_until_exit(
    ticket: Ticket,
    mut launched: Launched,
    input: Option<String>,
    limit: TimeLimit,
    events: &Events,
) -> Ending {
    let stdin = launched.child.stdin.take();
    let mut feeding = pin!(
        async {
            if let (Some(mut stdin), Some(input)) = (stdin, input) {
                // A command need not read its input.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
        }
        .fuse()
    );
    let output = &launched.output;
    let ending = {
        let mut supervising = pin!(supervise(&mut launched.child, launched.group, limit));
        let mut relaying = pin!(relay_output(ticket, output, events).fuse());
        loop {
            tokio::select! {
                ending = &mut supervising => break ending,
                () = &mut feeding => {}
                () = &mut relaying => {}
            }
        }
    };
    // The rest is read straight from the pipe, since the runtime may not have seen it yet. The end
    // of the file is not waited for, since a process that left the group may keep the pipe open.
    let mut left = PIPE_BYTES;
    while left > 0
        && let Ok(room) = events.reserve().await
        && let Ok(bytes) = read(output)
        && !bytes.is_empty()
    {
        left = left.saturating_sub(bytes.len());
        room.send((Event::Output(ticket), bytes));
    }
    ending
}

/// Safe to cancel: it reads only what it has room to send.
async fn relay_output(ticket: Ticket, output: &pipe::Receiver, events: &Events) {
    while output.readable().await.is_ok()
        && let Ok(room) = events.reserve().await
    {
        match output.try_io(|| read(output)) {
            Ok(bytes) if !bytes.is_empty() => room.send((Event::Output(ticket), bytes)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => return,
        }
    }
}

fn read(output: &pipe::Receiver) -> io::Result<Vec<u8>> {
    let mut buffer = [0; READ_BYTES];
    let length = nix::unistd::read(output, &mut buffer)?;
    Ok(buffer[..length].to_vec())
}

/// Waits for the command, ends it if its time is up, and leaves nothing of its group.
async fn supervise(child: &mut Child, group: Pid, mut limit: TimeLimit) -> Ending {
    // Set once TERM is sent. No later renewal moves it.
    let mut kill_at = None::<Time>;
    let status = loop {
        let now = clock::now();
        if kill_at.is_none() && limit.end_at() <= now {
            if let Some(status) = child.try_wait().transpose() {
                break status;
            }
            terminate(group);
            let kill_by = *limit.kill_by.borrow();
            kill_at = Some(match kill_by {
                Time::MAX => limit.kill_at(),
                _ => kill_by,
            });
        }
        let wake = kill_at.map_or(limit.end_at(), |time| time.min(limit.kill_at()));
        if kill_at.is_some() && wake <= now {
            let _ = killpg(group, Signal::SIGKILL);
            break child.wait().await;
        }
        tokio::select! {
            status = child.wait() => break status,
            () = limit.sleep_towards(wake) => {}
        }
    };
    if kill_at.is_some() || terminate(group) {
        let last = kill_at.unwrap_or(clock::now() + TIME_FOR_STRAGGLERS);
        while killpg(group, None).is_ok() {
            let (now, last) = (clock::now(), last.min(limit.kill_at()));
            if last <= now {
                let _ = killpg(group, Signal::SIGKILL);
                break;
            }
            limit.sleep_towards(last.min(now + STRAGGLER_CHECK)).await;
        }
    }
    let code = status.map(|status| match status.signal() {
        Some(signal) => Code::Signal(signal),
        None => Code::Exit(status.code().unwrap_or(-1)),
    });
    match code {
        Ok(code) if kill_at.is_some() => Ending::Interrupted(code),
        Ok(code) => Ending::Exited(code),
        Err(error) => Ending::Failed(format!("cannot wait for the command: {error}")),
    }
}

/// Says whether the group has any process left. A stopped one is woken to hear it.
fn terminate(group: Pid) -> bool {
    killpg(group, Signal::SIGTERM).is_ok() && killpg(group, Signal::SIGCONT).is_ok()
}
