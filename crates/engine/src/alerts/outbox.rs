//! Alerts that have yet to be delivered, in a queue for each destination.
//!
//! A node takes a message through the log, which gives it a lease on that message. It sends the
//! message and reports how that went. If the lease runs out first, another node takes the same
//! message, under the same id.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Alert, Destination, Key, Namespace, Notify, Time};

use super::delivery::{AlertMessage, DeliveryReport};
use super::queue::{AlertQueue, Pace};
use crate::effects::Effect;
use crate::history::changes::ChangeKind;
use crate::namespaces::Namespaces;
use crate::state::State;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Outbox {
    pub(super) queues: OrdMap<Arc<Destination>, Arc<AlertQueue>>,
    /// When each queue next has a message to be taken, and the first job that it tells of.
    pub(super) ready: OrdMap<(Time, Arc<Destination>), Key>,
    /// When each empty queue can be forgotten.
    idle: OrdSet<(Time, Arc<Destination>)>,
}

impl State {
    /// Queues the alerts that a command raised, and redirects those whose destination it replaced.
    pub(crate) fn queue_alerts(&mut self, effects: &[Effect]) {
        let now = self.now();
        for effect in effects {
            match effect {
                Effect::AlertRaised { destination, alert } => {
                    self.outbox.raise(destination, alert.clone(), now);
                }
                Effect::JobChanged { job, change } => {
                    if let ChangeKind::Edited { before } = &change.kind
                        && let Some(job) = self.job_named(job)
                    {
                        let (id, after) = (job.id(), job.spec().clone());
                        let [before, after] =
                            [before, &after].map(|spec| self.context.namespaces.notify_of(spec));
                        (self.outbox).redirect(|alert| alert.run.job == id, before, after, now);
                    }
                }
                _ => {}
            }
        }
        self.outbox.forget_idle(now);
    }

    /// Follows an edit of that namespace's settings, or of those of `*`.
    pub(crate) fn redirect_default_alerts(&mut self, edited: &str, before: &Namespaces) {
        let (jobs, after) = (&self.jobs, &self.context.namespaces);
        let follows_it = |alert: &Alert| {
            let namespace = &alert.job.namespace;
            let states_none = || (after.0.get(namespace)).is_none_or(|own| own.notify.is_none());
            (**namespace == *edited || (edited == Namespace::ALL && states_none()))
                && (jobs.get(&alert.run.job)).is_none_or(|job| job.spec().notify.is_empty())
        };
        let [before, after] = [before, after].map(|each| each.default_notify(edited));
        (self.outbox).redirect(follows_it, before, after, self.context.now);
    }
}

impl Outbox {
    fn raise(&mut self, destination: &Arc<Destination>, alert: Alert, now: Time) {
        self.change(destination, |queue, pace| queue.add(alert, pace, now));
    }

    /// Whoever corrects a wrong URL still wants the alerts that it kept from them. So the first
    /// destination that an edit removes hands the job's alerts to the first that it adds, and so on.
    fn redirect(
        &mut self,
        moves: impl Fn(&Alert) -> bool,
        before: &[Notify],
        after: &[Notify],
        now: Time,
    ) {
        let lacks = |list: &[Notify], entry: &Notify| {
            list.iter().all(|it| it.destination != entry.destination)
        };
        let removed = before.iter().filter(|old| lacks(after, old));
        let added = after.iter().filter(|new| lacks(before, new));
        for (old, new) in removed.zip(added) {
            let taken = self.change(&old.destination, |queue, _| queue.withdraw(&moves, now));
            self.change(&new.destination, |queue, _| {
                queue.waiting.unlisted += taken.unlisted
            });
            for alert in taken.alerts {
                if new.on.contains(&alert.occasion) {
                    self.raise(&new.destination, alert, now);
                }
            }
        }
    }

    pub(crate) fn take(
        &mut self,
        from: &Arc<Destination>,
        sender: u64,
        now: Time,
    ) -> Option<AlertMessage> {
        self.change(from, |queue, pace| queue.take(sender, pace, now))
    }

    /// Gives false if any alert was given up.
    pub(crate) fn record_report(&mut self, report: DeliveryReport, now: Time) -> bool {
        self.change(&report.destination.clone(), |queue, pace| {
            queue.record_report(report, pace, now)
        })
    }

    pub(crate) fn leader_changed(&mut self, now: Time) {
        for destination in self.queues.clone().keys() {
            self.change(destination, |queue, pace| queue.leader_changed(pace, now));
        }
    }

    fn forget_idle(&mut self, now: Time) {
        while self.idle.get_min().is_some_and(|(time, _)| *time <= now)
            && let Some((_, destination)) = self.idle.remove_min()
        {
            self.queues.remove(&destination);
        }
    }

    /// The destinations that have alerts, by when a message for each may next be taken.
    pub(crate) fn ready(&self) -> impl Iterator<Item = &(Time, Arc<Destination>)> {
        self.ready.keys()
    }

    /// Since when the oldest failed message has not got through to a destination, and its last error.
    pub(crate) fn failure(&self, destination: &Destination) -> Option<(Time, &str)> {
        let mut deliveries = self.queues.get(destination)?.deliveries.iter();
        deliveries.find_map(|it| Some((it.composed, &*it.failure.as_ref()?.error)))
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = (&Arc<Destination>, &Arc<AlertQueue>)> {
        self.queues.iter()
    }

    pub(crate) fn insert(&mut self, destination: &Arc<Destination>, loaded: AlertQueue) {
        self.change(destination, |queue, _| *queue = loaded);
    }

    fn change<R>(
        &mut self,
        to: &Arc<Destination>,
        work: impl FnOnce(&mut AlertQueue, Pace) -> R,
    ) -> R {
        let pace = Pace::of(to);
        let queue = Arc::make_mut(self.queues.entry(to.clone()).or_default());
        match queue.next(pace) {
            Some(next) => _ = self.ready.remove(&(next.at, to.clone())),
            None => _ = self.idle.remove(&(queue.idle_at(), to.clone())),
        }
        let result = work(queue, pace);
        match queue.next(pace) {
            Some(next) => _ = self.ready.insert((next.at, to.clone()), next.job.clone()),
            None => _ = self.idle.insert((queue.idle_at(), to.clone())),
        }
        result
    }
}
