//! What a node or a worker writes to standard error.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;

/// The libraries log every failed call to a peer, so they are silenced; the node logs the outcome
/// once.
const DEFAULT_FILTER: &str = "warn,quorate=info,openraft=off,sled=off";

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Logging {
    /// How to write the log: for people, or as one JSON object a line
    #[arg(long, value_name = "FORMAT", env = "QUORATE_LOG_FORMAT", value_enum, default_value_t = Format::Text)]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The command failed, and its error has been written to the log already.
#[derive(Debug, thiserror::Error)]
#[error("see the log")]
pub(crate) struct AlreadyLogged;

impl Logging {
    /// Sets up the log and runs a command. In JSON format, an error that ends the command is logged
    /// as JSON too, so that every line can be parsed.
    pub(crate) fn run_with_log(self, command: impl FnOnce() -> Result<()>) -> Result<()> {
        self.start()?;
        match command() {
            Err(error)
                if self.log_format == Format::Json && tracing::enabled!(tracing::Level::ERROR) =>
            {
                tracing::error!("{error:#}");
                Err(AlreadyLogged.into())
            }
            result => result,
        }
    }

    fn start(self) -> Result<()> {
        let wanted = std::env::var("QUORATE_LOG").unwrap_or_default();
        // A bare level is about Quorate: the libraries' own detail would bury it.
        let wanted = match wanted.parse::<tracing::Level>() {
            Ok(level) => format!("quorate={level}"),
            Err(_) => wanted,
        };
        let filter =
            EnvFilter::try_new(format!("{DEFAULT_FILTER},{wanted}")).with_context(|| {
                format!("QUORATE_LOG={wanted} is not a filter such as debug or openraft=info")
            })?;
        let log = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .with_writer(io::stderr)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => log
                .with_target(!wanted.is_empty())
                .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
                .init(),
            Format::Json => log.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
