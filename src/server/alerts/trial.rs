//! A trial message, which goes straight from this node, once, and is not queued.

use futures_util::future::join_all;
use quorate_api::wire::{Notification, Trial};
use quorate_engine::AlertMessage;
use quorate_model::{JobId, Key, Notify, Occasion, Run, RunId, RunState, limits};
use quorate_planner::view;
use tokio::time::Instant;

use super::attempt::Transport;
use crate::server::auth::random_text;
use crate::server::cluster::wall_clock;

impl Transport {
    /// Gives `None` if this node has no room for another trial.
    pub(crate) async fn send_trials(
        &self,
        job: Key,
        by: &str,
        to: &[Notify],
    ) -> Option<Vec<Trial>> {
        let _room = self.trials.try_acquire().ok()?;
        let body = &self.trial_body(&job, by);
        let deadline = Instant::now() + limits::ALERT_ATTEMPT.duration();
        let trials = to.iter().map(|Notify { destination, .. }| async move {
            let message = AlertMessage {
                id: random_text().into(),
                alerts: Vec::new(),
                unlisted: 0,
                reached: 0,
            };
            let sent = self.transmit(destination, &message, body.clone(), false, deadline);
            Trial {
                format: destination.format,
                error: sent.await.err().map(|failure| self.word(failure).error),
            }
        });
        Some(join_all(trials).await)
    }

    /// It has the shape of an alert, so that a webhook's own parser is tried too, and tells of no trouble.
    fn trial_body(&self, job: &Key, by: &str) -> Notification {
        let now = wall_clock();
        let id = RunId {
            job: JobId::default(),
            number: 0,
        };
        let mut run = view::run(&self.cluster.local(), id, job, &Run::bare(0, now, now));
        (run.state, run.reason) = (RunState::Succeeded, None);
        let link = format!("{}/", self.console_url);
        Notification {
            run,
            event: Occasion::Succeeded,
            text: format!(
                "Quorate: a trial of the alerts of {job}\nSent by {by}. Nothing has failed.\n{link}"
            ),
            link,
            alerts: Vec::new(),
            unlisted: 0,
            trial: true,
        }
    }
}
