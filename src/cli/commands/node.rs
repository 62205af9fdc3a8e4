//! `quorate node`.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use quorate::server::node::{self, Config};

use crate::cli::logging::Logging;
use crate::cli::service::serve;

/// Run a node
#[derive(clap::Args)]
#[command(
    after_help = "SIGTERM or Ctrl-C hands over leadership and waits for running attempts; a second
one exits at once. QUORATE_LOG changes what is logged to standard error.

Examples:
  quorate node --config n1.toml
  QUORATE_LOG=quorate=debug quorate node --config n1.toml"
)]
pub(crate) struct Node {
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
    pub(crate) fn run(self) -> Result<()> {
        self.logging.run_with_log(|| self.start())
    }

    fn start(self) -> Result<()> {
        let config = Config::load(&self.config)?;
        // sled looks up `sync` on PATH and runs it twice when it opens, with no setting against it.
        // That waits for every disk of the host, so one hung mount would keep the node down. The log
        // syncs its own files instead. Nothing else here uses PATH: commands get one of their own.
        // SAFETY: no other thread has started yet.
        unsafe { std::env::set_var("PATH", "/dev/null") };
        if self.tethered {
            std::thread::spawn(|| {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                std::process::exit(1);
            });
        }
        serve(async |stop| node::run(config, stop).await)
    }
}
