//! A worker's own thread. It keeps the heartbeat, so a handler that blocks the application's runtime
//! costs no attempt its hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use quorate_api::document::JobDoc;
use quorate_model::{Name, Profile};
use quorate_worker::driver::{describe_running, drive, inputs_source};
use quorate_worker::inputs::InputsFetcher;
use quorate_worker::remote::{HttpLink, Nodes};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::Error;
use crate::declarations::{Readiness, keep_declaring};
use crate::handlers::{Handler, Handlers};
use crate::output::Outputs;

/// How long handlers get to return once the drain has run out, and they have been told to stop.
const TIME_TO_RETURN: Duration = Duration::from_secs(5);

pub(crate) struct Serving {
    pub(crate) nodes: Nodes,
    pub(crate) name: Name,
    pub(crate) profile: Profile,
    pub(crate) drain: Duration,
    pub(crate) handlers: BTreeMap<Name, Handler>,
    pub(crate) jobs: Vec<JobDoc>,
    /// The application's, on which handlers run.
    pub(crate) runtime: Handle,
}

impl Serving {
    /// Works until `stop`, then drains.
    pub(crate) async fn run(
        self,
        stop: CancellationToken,
        readiness: &watch::Sender<Readiness>,
    ) -> Result<(), Error> {
        let outputs = Arc::new(Outputs::new());
        let link = Arc::new(HttpLink::new(self.nodes, outputs.clone()));
        let inputs = InputsFetcher::new(inputs_source(link.clone()));
        let (name, drain) = (self.name, self.drain);
        let mut handlers =
            Handlers::new(name.clone(), self.handlers, self.runtime, outputs, inputs);
        let tasks = handlers.tasks.clone();
        let has_stuck_handlers = async {
            (stop.run_until_cancelled(keep_declaring(&link, &self.jobs, readiness))).await;
            sleep(drain.saturating_add(TIME_TO_RETURN)).await;
            !tasks.is_empty()
        };
        let driving = drive(
            &*link,
            &mut handlers,
            name,
            self.profile,
            Some(drain.into()),
            stop.clone(),
        );
        let working = async {
            tokio::select! {
                undelivered = driving => Some(undelivered),
                // The worker must not say that it has left, so their attempts are held until their holds end.
                true = has_stuck_handlers => None,
            }
        };
        match link.upload_during(working).await.map_err(Error::refused)? {
            Some(undelivered) => match undelivered.map_err(Error::invalid)? {
                0 => Ok(()),
                count => Err(Error::Unfinished(format!(
                    "the cluster could not be reached, so it lacks {count} of this worker's results"
                ))),
            },
            None => Err(Error::Unfinished(format!(
                "the drain ran out, and the worker gave up waiting for {}",
                describe_running(&handlers).unwrap_or_default()
            ))),
        }
    }
}
