//! `quorate node`: the process around a node. It owns the logs, the signals and the runtime.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use mimalloc::sys::mi_option_purge_delay;
use quorate::server::node::{self, Config};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::logging::Logging;

const STARTING: std::time::Duration = std::time::Duration::from_secs(3);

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
    #[command(flatten)]
    logging: Logging,
}

impl Node {
    pub fn run(self) -> Result<()> {
        self.logging.during(|| self.start())
    }

    fn start(self) -> Result<()> {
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
    quorate_worker::action::raise_open_files();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let stop = CancellationToken::new();
        tokio::spawn(stop_on_signal(Stops::listen()?, stop.clone()));
        tokio::spawn(start_tidily());
        work(stop).await
    });
    // A name lookup that hangs must not keep a stopped process alive.
    runtime.shutdown_background();
    result
}

/// Starting leaves megabytes of freed memory, which an idle process would reuse thinly and never
/// give back. So at first the allocator returns memory at once, which would be slow under load.
fn start_tidily() -> impl Future<Output = ()> {
    let usual = mimalloc::option_get(mi_option_purge_delay);
    mimalloc::option_set(mi_option_purge_delay, 0);
    async move {
        tokio::time::sleep(STARTING).await;
        mimalloc::option_set(mi_option_purge_delay, usual);
    }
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
