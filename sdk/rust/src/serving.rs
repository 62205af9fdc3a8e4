//! A worker's own thread. It keeps the heartbeat, so a handler that blocks the application's runtime
//! costs no attempt its hold.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use quorate_api::document::JobDoc;
use quorate_model::{Name, Profile};
use quorate_worker::driver::{Link, Unanswered, describe_running, drive};
use quorate_worker::inputs::InputsFetcher;
use quorate_worker::remote::{HttpLink, Nodes};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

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
        let outputs = Arc::new(Outputs::default());
        let link = Arc::new(HttpLink::new(self.nodes, outputs.clone()));
        let inputs = inputs_fetcher(link.clone());
        let (name, drain) = (self.name, self.drain);
        let mut handlers =
            Handlers::new(name.clone(), self.handlers, self.runtime, outputs, inputs);
        let tasks = handlers.tasks.clone();
        let has_stuck_handlers = async {
            (stop.run_until_cancelled(keep_declaring(&link, &self.jobs, readiness))).await;
            sleep(drain.saturating_add(TIME_TO_RETURN)).await;
            // The other attempts' results get as long as if no handler were stuck.
            let (patience, mut unanswered) = (HttpLink::<Outputs>::PATIENCE, link.unanswered());
            drop(
                timeout(
                    patience.duration(),
                    unanswered.wait_for(|count| *count == 0),
                )
                .await,
            );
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
                driven = driving => Some(driven),
                // The worker must not say that it has left, so their attempts are held until their holds end.
                true = has_stuck_handlers => None,
            }
        };
        let Some(driven) = link.upload_during(working).await.map_err(Error::refused)? else {
            let running = describe_running(&handlers).unwrap_or_default();
            let cause = format!("the drain ran out, and the worker gave up waiting for {running}");
            return Err(Error::Abandoned(cause));
        };
        driven.map_err(Error::invalid)?;
        match *link.unanswered().borrow() {
            0 => Ok(()),
            count => Err(Error::Unfinished(format!(
                "the cluster has not acknowledged the end of {count} of this worker's attempts"
            ))),
        }
    }
}

/// Handlers ask from the application's runtime. A connection that was opened there would be driven
/// there, and a later poll on it would wait for a blocked handler, so the call is made on this runtime.
fn inputs_fetcher(link: Arc<HttpLink<Outputs>>) -> InputsFetcher {
    let runtime = Handle::current();
    InputsFetcher::new(Box::new(move |run| {
        let link = link.clone();
        let call = AbortOnDropHandle::new(runtime.spawn(async move { link.inputs(run).await }));
        let answer = call.map(|ended| ended.map_err(|error| Unanswered(error.to_string()))?);
        answer.boxed()
    }))
}
