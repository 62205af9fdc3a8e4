//! The watchdog process: the parent of every command.
//!
//! It kills all commands when its worker's socket closes, and each one as its hold runs out, if
//! renewals stop coming. Neither depends on the worker reading: a frozen worker only holds back
//! output.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::pin::pin;
use std::sync::Arc;

use bytes::BytesMut;
use futures_util::{FutureExt, stream};
use nix::unistd::{getpid, setsid};
use quorate_model::{Code, Span, Ticket, Time};
use quorate_protocol::HoldDeadlines;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::runtime::Handle;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};

use super::children::Child;
use super::files::{AttemptFiles, CommandFiles};
use super::launch::{self, Launched, Launcher};
use super::ledger::Ledger;
use super::session::Session;
use super::spawn::STOP_SIGNALS;
use super::turns::Turns;
use super::wire::{self, Ending, Event, Instruction, Invocation, OPEN_FILES_VARIABLE};
use crate::clock::{self, LastRenewal};

/// The time from TERM to KILL for the processes that a command leaves behind when it exits.
const TIME_FOR_STRAGGLERS: Span = Span::seconds(1);
/// How long launches that are under way get to finish, once the worker has gone.
const TIME_FOR_LAUNCHES: Span = Span(500);
const READ_BYTES: usize = 64 * 1024;
/// The most that a pipe can hold. What comes after that is from a process that left the session.
const PIPE_BYTES: usize = 1024 * 1024;
const QUEUED_EVENTS: usize = 64;
const LAUNCH_THREADS: usize = 4;
const FILE_THREADS: usize = 2;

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
    // each command until that has a session of its own.
    setsid()?;
    // `pkill quorate` must not take the watchdog along with the worker that it cleans up after.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_name(c"job-watchdog")?;
    // Our allocator turns huge pages off, and commands would inherit that.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_thp_disable(false).ok();
    launch::close_inherited_files()?;
    let ledger = io::stdout().as_fd().try_clone_to_owned()?;
    let ledger = Arc::new(Ledger::open(ledger.into()));
    let files = Arc::new(CommandFiles::new());
    let launcher = Arc::new(Launcher::new(open_files, ledger.clone(), files.clone())?);
    // Results are read on threads of their own, so that none waits behind a launch that hangs.
    let file_threads = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(FILE_THREADS)
        .build()?;
    let sweeper = files.clone();
    file_threads.spawn_blocking(move || sweeper.remove_abandoned());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(LAUNCH_THREADS)
        .build()?;
    let served = runtime.block_on(serve(launcher, file_threads.handle()));
    // Each command's group dies as it is dropped, those being launched included. The ledger then
    // leads to whatever moved to a group of its own.
    runtime.shutdown_timeout(TIME_FOR_LAUNCHES.duration());
    ledger.kill_all(getpid());
    // The folder goes last, when no command is left that could add a file to it.
    file_threads.shutdown_timeout(TIME_FOR_LAUNCHES.duration());
    drop(files);
    served
}

/// Returns when the worker has gone.
async fn serve(launcher: Arc<Launcher>, file_threads: &Handle) -> io::Result<()> {
    // These are caught and not ignored, since a command would inherit an ignored signal.
    for each in STOP_SIGNALS {
        drop(signal(SignalKind::from_raw(each as i32))?);
    }
    tokio::spawn((launcher.children.clone()).keep_reaping(signal(SignalKind::child())?));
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
    let (mut attempts, mut turns) = (JoinSet::new(), Turns::new(LAUNCH_THREADS));
    loop {
        tokio::select! {
            instruction = instructions.next() => match instruction {
                Some((Instruction::Start(ticket, process, deadlines), inputs)) => {
                    let (end, kill_by) = watch::channel(Time::MAX);
                    kill_times.insert(ticket, end);
                    let limit = TimeLimit { deadlines, renewal: renewal.clone(), kill_by };
                    let (launcher, file_threads) = (launcher.clone(), file_threads.clone());
                    let (turn, events) = (turns.wait(process.namespace, ticket.run.job), events.clone());
                    attempts.spawn(async move {
                        let launch = (turn.await, launcher);
                        run_command(ticket, process, inputs, limit, launch, file_threads, events).await
                    });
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
    inputs: BytesMut,
    limit: TimeLimit,
    (turn, launcher): (impl Send + 'static, Arc<Launcher>),
    file_threads: Handle,
    events: Events,
) -> Ticket {
    let (input, launch_limit) = (process.stdin.take(), limit.clone());
    let (piped, has_inputs) = (input.is_some(), !inputs.is_empty());
    let launching = spawn_blocking(move || {
        let _turn = turn;
        let inputs = has_inputs.then_some(&inputs[..]);
        launcher.launch(&process, inputs, piped, || launch_limit.allows_start())
    });
    let launched = launching.await.map_err(anyhow::Error::from).flatten();
    let (ending, result) = match launched {
        Ok(Some((launched, files))) => {
            let ending = relay_until_exit(ticket, launched, input, limit, &events).await;
            let collecting = file_threads.spawn_blocking(move || collect_result(ending, files));
            let failed = |error| {
                (
                    Ending::BadResult(format!("cannot read the result: {error}")),
                    None,
                )
            };
            collecting.await.unwrap_or_else(failed)
        }
        Ok(None) => (Ending::Unstarted, None),
        Err(error) => (Ending::Failed(format!("{error:#}")), None),
    };
    let result = result.unwrap_or_default().into_boxed_bytes().into();
    let _ = events.send((Event::Ended(ticket, ending), result)).await;
    ticket
}

/// Reads the result of a command that succeeded, and removes the files of any. This blocks.
fn collect_result(ending: Ending, files: Option<AttemptFiles>) -> (Ending, Option<Box<str>>) {
    match (&ending, files) {
        (Ending::Exited(Code::Exit(0)), Some(files)) => match files.read_result() {
            Ok(result) => (ending, result),
            Err(cause) => (Ending::BadResult(cause), None),
        },
        _ => (ending, None),
    }
}

/// Feeds a command and relays its output until its session has gone.
async fn relay_until_exit(
    ticket: Ticket,
    mut launched: Launched,
    input: Option<String>,
    limit: TimeLimit,
    events: &Events,
) -> Ending {
    let stdin = launched.input.take();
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
        let mut supervising = pin!(supervise(&mut launched.child, &mut launched.session, limit));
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
    // of the file is not waited for, since a process that left the session may keep the pipe open.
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

/// Waits for the command, ends it if its time is up, and leaves nothing of its session.
async fn supervise(child: &mut Child, session: &mut Session, mut limit: TimeLimit) -> Ending {
    let interrupted = loop {
        let end_at = limit.end_at();
        if end_at <= clock::now() {
            break child.is_running();
        }
        tokio::select! {
            _ = child.wait() => break false,
            () = limit.sleep_towards(end_at) => {}
        }
    };
    // No later renewal moves this.
    let kill_at = match (interrupted, *limit.kill_by.borrow()) {
        (false, _) => clock::now() + TIME_FOR_STRAGGLERS,
        (true, Time::MAX) => limit.kill_at(),
        (true, kill_by) => kill_by,
    };
    let obeying = async {
        if session.terminate().await {
            child.wait().await;
            session.emptied().await;
        }
    };
    let time_to_kill = async {
        while let kill_at = kill_at.min(limit.kill_at())
            && clock::now() < kill_at
        {
            limit.sleep_towards(kill_at).await;
        }
    };
    tokio::select! {
        biased;
        () = obeying => {}
        () = time_to_kill => session.kill().await,
    }
    let code = child.wait().await;
    session.close();
    match interrupted {
        true => Ending::Interrupted(code),
        false => Ending::Exited(code),
    }
}
