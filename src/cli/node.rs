//! `quorate node`: the process around a node. It owns the logs, the signals and the runtime.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use tracing_subscriber::EnvFilter;

use crate::node::{self, Config};

/// The libraries report each failed call to a peer; the node says once what that means.
const QUIET_LIBRARIES: &str = "warn,quorate=info,openraft=off,sled=off";

/// Run a node
#[derive(clap::Args)]
#[command(
    after_help = "SIGTERM or Ctrl-C hands over leadership and waits for running attempts; a second
one exits at once. QUORATE_LOG changes what is logged to standard error.

Examples:
  quorate node --config n1.toml
  QUORATE_LOG=quorate=debug quorate node --config n1.toml"
)]
pub struct Node {
    /// The node file
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
    /// Exit as soon as standard input closes, which ties a node to the `quorate dev` that started it
    #[arg(long, hide = true)]
    tethered: bool,
}

impl Node {
    pub fn run(self) -> Result<()> {
        let config = Config::load(&self.config)?;
        if self.tethered {
            std::thread::spawn(|| {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                std::process::exit(1);
            });
        }
        serve(async |stop| node::run(config, stop).await)
    }
}

/// Runs a node or a worker, which is told when a signal asks it to stop.
pub fn serve(work: impl AsyncFnOnce(CancellationToken) -> Result<()>) -> Result<()> {
    start_logs()?;
    crate::action::raise_open_files();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let stop = CancellationToken::new();
        tokio::spawn(stop_on_signal(Stops::listen()?, stop.clone()));
        work(stop).await
    });
    // A name lookup that hangs must not keep a stopped process alive.
    runtime.shutdown_background();
    result
}

/// The signals by which a person or a service manager asks for a stop.
pub struct Stops {
    terminate: Signal,
    interrupt: Signal,
}

impl Stops {
    pub fn listen() -> Result<Stops> {
        Ok(Stops {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

async fn stop_on_signal(mut stops: Stops, stop: CancellationToken) {
    stops.next().await;
    info!("stopping; a second signal exits at once");
    stop.cancel();
    stops.next().await;
    warn!("exiting without waiting for running attempts");
    std::process::exit(1);
}

fn start_logs() -> Result<()> {
    let wanted = std::env::var("QUORATE_LOG").unwrap_or_default();
    // A bare level is about Quorate: the libraries' own detail would bury it.
    let wanted = match wanted.parse::<tracing::Level>() {
        Ok(level) => format!("quorate={level}"),
        Err(_) => wanted,
    };
    let filter = EnvFilter::try_new(format!("{QUIET_LIBRARIES},{wanted}")).with_context(|| {
        format!("QUORATE_LOG={wanted} is not a filter such as debug or openraft=info")
    })?;
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(!wanted.is_empty())
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_writer(io::stderr)
        .log_internal_errors(false)
        .init();
    Ok(())
}
