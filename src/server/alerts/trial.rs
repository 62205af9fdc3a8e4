//! A trial message, which goes straight from this node, once, and is not queued.

use std::sync::{Arc, Weak};

use futures_util::future::join_all;
use quorate_api::wire::{Notification, Trial};
use quorate_engine::AlertMessage;
use quorate_model::{JobId, Key, Name, Notify, Occasion, Run, RunId, RunState, limits};
use quorate_planner::view;
use tokio::time::Instant;

use super::attempt::Transport;
use crate::server::auth::random_text;
use crate::server::cluster::wall_clock;
use crate::server::token_bucket::TokenBucket;

impl Transport {
    /// The error says why this node has no room for another trial.
    pub(crate) async fn send_trials(
        &self,
        job: Key,
        by: &str,
        to: &[Notify],
    ) -> Result<Vec<Trial>, String> {
        let _room = take_room(&mut self.trials.lock(), &job.namespace)?;
        if !self.take_trial_tokens(to) {
            let (burst, gap) = limits::TRIAL_PACE;
            return Err(format!(
                "a destination gets {burst} trials, and then one every {gap}"
            ));
        }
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
                error: sent
                    .await
                    .err()
                    .map(|failure| self.format_failure(failure).error),
            }
        });
        Ok(join_all(trials).await)
    }

    fn take_trial_tokens(&self, to: &[Notify]) -> bool {
        let (mut paces, now) = (self.trial_paces.lock(), Instant::now().into_std());
        paces.retain(|_, bucket| !bucket.is_full(now));
        to.iter().all(|entry| {
            let bucket = paces.entry(entry.destination.clone());
            (bucket.or_insert(TokenBucket::full(now))).take(limits::TRIAL_PACE, now)
        })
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
        let subject = match (&*job.namespace, &*job.name) {
            ("*", "*") => "the cluster's default alerts".to_owned(),
            (namespace, "*") => format!("the default alerts of namespace {namespace}"),
            _ => format!("the alerts of {job}"),
        };
        Notification {
            run,
            event: Occasion::Succeeded,
            text: format!(
                "Quorate: a trial of {subject}\nSent by {by}. Nothing has failed.\n{link}"
            ),
            link,
            alerts: Vec::new(),
            unlisted: 0,
            trial: true,
        }
    }
}

/// The room is held until what this gives is dropped.
fn take_room(trials: &mut Vec<Weak<Name>>, namespace: &Name) -> Result<Arc<Name>, String> {
    trials.retain(|trial| trial.strong_count() > 0);
    let own = trials.iter().filter_map(Weak::upgrade);
    let own = own.filter(|each| **each == *namespace).count();
    if trials.len() >= limits::TRIALS || own >= limits::TRIALS_PER_NAMESPACE {
        let all = trials.len();
        return Err(format!(
            "this node is sending {all} trials, {own} of them for this namespace"
        ));
    }
    let room = Arc::new(namespace.clone());
    trials.push(Arc::downgrade(&room));
    Ok(room)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_namespaces_trials_leave_room_for_anothers() {
        let mut trials = Vec::new();
        let mut take = |namespace: &str| take_room(&mut trials, &namespace.into()).ok();
        let held = Vec::from_iter(std::iter::from_fn(|| take("hanging")));
        assert_eq!(held.len(), limits::TRIALS_PER_NAMESPACE);
        assert!(take("other").is_some());
        drop(held);
        assert!(take("hanging").is_some());
    }
}
