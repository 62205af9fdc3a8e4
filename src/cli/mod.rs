//! The `quorate` command. Apart from `node`, `worker` and `dev`, each is a thin client of the HTTP API.
//!
//! A command's result goes to standard output, and everything else to standard error. It exits with
//! 0 on success, 1 on failure and 2 for a mistake in its arguments. Nothing that a user wrote or a
//! job printed reaches a terminal as a control character.
//!
//! This file lists the subcommands and runs the chosen one. Each is a file in `commands`, and the
//! other modules are what they share:
//!
//! - `connect` finds the cluster and calls its API.
//! - `input` reads files and arguments, and `output` writes to the terminal.
//! - `time` reads and shows times in a zone.
//! - `node` and `logging` are the runtime, signals and log of a process that keeps running.

mod commands;
mod connect;
mod input;
mod logging;
mod output;
mod service;
mod time;

use std::pin::Pin;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use commands::{
    apply, audit, backfill, backup, cluster, control, delete, dev, events, import, init, jobs,
    logs, next, pools, reference, results, round, runs, timer, token, why, worker, workers,
};
use connect::ClusterOptions;

/// These use no cluster, so their help leaves out the options that find one.
const LOCAL_COMMANDS: &[&str] = &[
    "dev",
    "init",
    "node",
    "next",
    "import",
    "schema",
    "completions",
    "man",
];

/// Cron for a cluster, in one binary
#[derive(clap::Parser)]
#[command(name = "quorate", version, max_term_width = 100)]
#[command(
    after_help = "Start with `quorate dev`, then try `quorate jobs` in another terminal.

Commands find their cluster by --config, or else by QUORATE_SERVER (URLs, separated by commas),
QUORATE_TOKEN and QUORATE_CA (a PEM file), or else they use a running `quorate dev`, or else your
last `quorate login`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: ClusterOptions,
}

#[derive(clap::Subcommand)]
enum Command {
    Dev(dev::Dev),
    Init(init::Init),
    Node(commands::node::Node),
    Worker(worker::Worker),
    Next(next::Next),
    Import(import::Import),
    Apply(apply::Apply),
    Export(apply::Export),
    Jobs(jobs::Jobs),
    Runs(runs::Runs),
    Logs(logs::Logs),
    Results(results::Results),
    Round(round::Round),
    Why(why::Why),
    Trigger(control::Trigger),
    Pause(control::Pause),
    Resume(control::Resume),
    Cancel(control::Cancel),
    Rerun(control::Rerun),
    Release(control::Release),
    Delete(delete::Delete),
    Undelete(delete::Undelete),
    Backfill(backfill::Backfill),
    Timer(timer::Timer),
    Events(events::Events),
    Audit(audit::Audit),
    Workers(workers::Workers),
    Pools(pools::Pools),
    Notify(commands::notify::Notify),
    Cluster(cluster::Cluster),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Login(commands::login::Login),
    Logout(commands::login::Logout),
    Token(token::Token),
    Ca(token::Ca),
    Schema(reference::Schema),
    Completions(reference::Completions),
    Man(reference::Man),
}

pub(crate) fn main() -> ExitCode {
    let Cli { command, options } = parse();
    match command.run(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) if error.is::<logging::AlreadyLogged>() => ExitCode::FAILURE,
        Err(error) => {
            output::print_stderr(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn parse() -> Cli {
    let matches = hide_unused_options(Cli::command()).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// The commands as the man pages and the manual show them.
pub(crate) fn documented_commands() -> clap::Command {
    hide_unused_options(Cli::command().disable_help_subcommand(true))
}

/// Hides the cluster options from the help of `LOCAL_COMMANDS`.
fn hide_unused_options(mut root: clap::Command) -> clap::Command {
    root.build();
    let hide_global = |argument: clap::Arg| {
        let hidden = argument.is_global_set() || argument.is_hide_set();
        argument.hide(hidden)
    };
    for name in LOCAL_COMMANDS {
        if let Some(command) = root.find_subcommand_mut(name) {
            *command = std::mem::take(command).mut_args(hide_global);
        }
    }
    root
}

impl Command {
    fn run(self, options: &ClusterOptions) -> Result<()> {
        match self {
            Command::Dev(command) => block_on(command.run()),
            Command::Init(command) => command.run(),
            Command::Node(command) => command.run(),
            Command::Import(command) => command.run(options),
            Command::Worker(command) => command.run(options),
            Command::Next(command) => command.run(),
            Command::Apply(command) => block_on(command.run(options)),
            Command::Export(command) => block_on(command.run(&options.connect()?)),
            Command::Jobs(command) => block_on(command.run(&options.connect()?)),
            Command::Runs(command) => block_on(command.run(&options.connect()?)),
            Command::Logs(command) => block_on(command.run(&options.connect()?)),
            Command::Results(command) => block_on(command.run(&options.connect()?)),
            Command::Round(command) => block_on(command.run(&options.connect()?)),
            Command::Why(command) => block_on(command.run(&options.connect()?)),
            Command::Trigger(command) => block_on(command.run(&options.connect()?)),
            Command::Pause(command) => block_on(command.run(&options.connect()?)),
            Command::Resume(command) => block_on(command.run(&options.connect()?)),
            Command::Cancel(command) => block_on(command.run(&options.connect()?)),
            Command::Rerun(command) => block_on(command.run(&options.connect()?)),
            Command::Release(command) => block_on(command.run(&options.connect()?)),
            Command::Delete(command) => block_on(command.run(&options.connect()?)),
            Command::Undelete(command) => block_on(command.run(&options.connect()?)),
            Command::Backfill(command) => block_on(command.run(&options.connect()?)),
            Command::Timer(command) => block_on(command.run(options)),
            Command::Events(command) => block_on(command.run(&options.connect()?)),
            Command::Audit(command) => block_on(command.run(&options.connect()?)),
            Command::Notify(command) => block_on(command.run(&options.connect()?)),
            Command::Pools(command) => block_on(command.run(&options.connect()?)),
            Command::Workers(command) => block_on(command.run(&options.connect()?)),
            Command::Cluster(command) => block_on(command.run(&options.connect()?)),
            Command::Backup(command) => block_on(command.run(options)),
            Command::Restore(command) => command.run(options),
            Command::Login(command) => block_on(command.run(options)),
            Command::Logout(command) => block_on(command.run(options)),
            Command::Token(command) => block_on(command.run(options)),
            Command::Ca(command) => command.run(options),
            Command::Schema(command) => command.run(),
            Command::Completions(command) => command.run(Cli::command()),
            Command::Man(command) => command.run(documented_commands()),
        }
    }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    block_on_boxed(Box::pin(command))
}

/// The box lets the runtime be compiled once, and not once for each command.
fn block_on_boxed(command: Pin<Box<dyn Future<Output = Result<()>> + '_>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not keep a finished command alive.
    runtime.shutdown_background();
    result
}
