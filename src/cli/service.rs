//! The process around a node or a worker: its runtime, and the signals that stop it.

use std::time::{Duration, Instant};

use anyhow::Result;
use mimalloc::sys::mi_option_purge_delay;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

const STARTING: Duration = Duration::from_secs(3);

/// Runs a node or a worker to its end. The token is cancelled when a signal asks it to stop.
pub(crate) fn serve(work: impl AsyncFnOnce(CancellationToken) -> Result<()>) -> Result<()> {
    quorate_worker::process::raise_open_files();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let stop = CancellationToken::new();
        tokio::spawn(stop_on_signal(StopSignals::listen()?, stop.clone()));
        tokio::spawn(start_tidily());
        work(stop).await
    });
    // A name lookup that hangs must not keep a stopped process alive.
    runtime.shutdown_background();
    result
}

/// Starting leaves megabytes of freed memory, which an idle process would reuse thinly and never
/// give back. So at first the allocator returns memory at once, which would be slow under load.
/// That saves a fifth of an idle node's memory.
fn start_tidily() -> impl Future<Output = ()> {
    let usual = mimalloc::option_get(mi_option_purge_delay);
    mimalloc::option_set(mi_option_purge_delay, 0);
    async move {
        tokio::time::sleep(STARTING).await;
        mimalloc::option_set(mi_option_purge_delay, usual);
    }
}

/// `timeout` and some supervisors send one signal both to a process and to its group.
const REPEATED_SIGNAL: Duration = Duration::from_millis(250);

/// The signals by which a person or a service manager asks for a stop.
pub(crate) struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub(crate) fn listen() -> Result<StopSignals> {
        Ok(StopSignals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub(crate) async fn next(&mut self) -> SignalKind {
        tokio::select! {
            _ = self.terminate.recv() => SignalKind::terminate(),
            _ = self.interrupt.recv() => SignalKind::interrupt(),
        }
    }
}

async fn stop_on_signal(mut signals: StopSignals, stop: CancellationToken) {
    let (first, began) = (signals.next().await, Instant::now());
    info!("stopping; a second signal kills the running attempts, and exits at once");
    stop.cancel();
    while signals.next().await == first && began.elapsed() < REPEATED_SIGNAL {}
    warn!(
        "exiting at once; attempts that are still running are killed, and will be recorded as lost"
    );
    std::process::exit(1);
}
