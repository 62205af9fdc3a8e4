//! The `quorate` command. Apart from `node`, `worker` and `dev`, each is a thin client of the HTTP API.
//!
//! A command's result goes to standard output, and everything else to standard error. It exits with
//! 0 on success, 1 on failure and 2 for a mistake in its arguments. Nothing that a user wrote or a
//! job printed reaches a terminal as a control character.

mod apply;
mod backfill;
mod backup;
mod cluster;
mod control;
mod dev;
mod dev_folder;
mod events;
mod import;
mod init;
mod jobs;
mod logging;
mod logs;
mod next;
mod node;
mod output;
mod reference;
mod runs;
mod session;
mod target;
mod timer;
mod times;
mod token;
mod why;
mod worker;
mod workers;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches};
use session::Options;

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
QUORATE_TOKEN and QUORATE_CA (a PEM file), or else they use a running `quorate dev`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Subcommand)]
enum Command {
    Dev(dev::Dev),
    Init(init::Init),
    Node(node::Node),
    Worker(worker::Worker),
    Next(next::Next),
    Import(import::Import),
    Apply(apply::Apply),
    Export(apply::Export),
    Jobs(jobs::Jobs),
    Runs(runs::Runs),
    Logs(logs::Logs),
    Why(why::Why),
    Trigger(control::Trigger),
    Pause(control::Pause),
    Resume(control::Resume),
    Cancel(control::Cancel),
    Rerun(control::Rerun),
    Release(control::Release),
    Delete(control::Delete),
    Backfill(backfill::Backfill),
    Timer(timer::Timer),
    Events(events::Events),
    Workers(workers::Workers),
    Cluster(cluster::Cluster),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Token(token::Token),
    Ca(token::Ca),
    Schema(reference::Schema),
    Completions(reference::Completions),
    Man(reference::Man),
}

pub fn main() -> ExitCode {
    let Cli { command, options } = parse();
    match command.run(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<output::ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) if error.is::<logging::Logged>() => ExitCode::FAILURE,
        Err(error) => {
            output::remark(format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn parse() -> Cli {
    let matches = grammar(Cli::command()).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// The commands as their help shows them.
fn grammar(mut grammar: clap::Command) -> clap::Command {
    grammar.build();
    let hide_global = |argument: clap::Arg| {
        let hidden = argument.is_global_set() || argument.is_hide_set();
        argument.hide(hidden)
    };
    for name in LOCAL_COMMANDS {
        if let Some(command) = grammar.find_subcommand_mut(name) {
            *command = std::mem::take(command).mut_args(hide_global);
        }
    }
    grammar
}

impl Command {
    fn run(self, options: &Options) -> Result<()> {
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
            Command::Why(command) => block_on(command.run(&options.connect()?)),
            Command::Trigger(command) => block_on(command.run(&options.connect()?)),
            Command::Pause(command) => block_on(command.run(&options.connect()?)),
            Command::Resume(command) => block_on(command.run(&options.connect()?)),
            Command::Cancel(command) => block_on(command.run(&options.connect()?)),
            Command::Rerun(command) => block_on(command.run(&options.connect()?)),
            Command::Release(command) => block_on(command.run(&options.connect()?)),
            Command::Delete(command) => block_on(command.run(&options.connect()?)),
            Command::Backfill(command) => block_on(command.run(&options.connect()?)),
            Command::Timer(command) => block_on(command.run(options)),
            Command::Events(command) => block_on(command.run(&options.connect()?)),
            Command::Workers(command) => block_on(command.run(&options.connect()?)),
            Command::Cluster(command) => block_on(command.run(&options.connect()?)),
            Command::Backup(command) => block_on(command.run(options)),
            Command::Restore(command) => command.run(options),
            Command::Token(command) => block_on(command.run(options)),
            Command::Ca(command) => command.run(options),
            Command::Schema(command) => command.run(),
            Command::Completions(command) => command.run(),
            Command::Man(command) => command.run(),
        }
    }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not keep a finished command alive.
    runtime.shutdown_background();
    result
}

/// Reads an argument as the API spells a state, role or dialect, in any letter case.
fn word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let json = serde_json::Value::from(text.to_lowercase()).to_string();
    quorate_api::document::from_json(json.as_bytes()).map_err(|invalid| invalid.message)
}

/// Such words as the API takes them in a query, if there are any.
fn words(values: &[impl serde::Serialize]) -> Option<String> {
    let words = Vec::from_iter(values.iter().map(quorate_api::wire::word));
    (!words.is_empty()).then(|| words.join(","))
}

/// Opens a file, or standard input for `-`, and gives the name that messages call it.
fn input(path: &Path) -> Result<(String, Box<dyn Read>)> {
    if path == Path::new("-") {
        return Ok(("stdin".to_owned(), Box::new(std::io::stdin())));
    }
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok((path.display().to_string(), Box::new(file)))
}

/// A name as it is typed into a shell, for a command that a message suggests.
fn shell_word(text: &str) -> String {
    match text
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./:@+".contains(c))
    {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
