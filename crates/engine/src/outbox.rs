//! Alerts that have yet to be delivered, in a queue for each destination.
//!
//! An alert is raised in the same step as what it tells of, so no change of leader loses or repeats
//! it. A node takes a message through the log, sends it, and says how that went. If it says nothing,
//! another takes the same message, under the same id.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use quorate_model::{Alert, Destination, Format, Name, Span, Time, limits};
use serde::{Deserialize, Serialize};

use super::State;

/// What fails together is told together.
const GATHER: Span = Span::seconds(1);
/// A node has this long to send a message and say so.
const LOAN: Span = Span(3 * limits::ALERT_ATTEMPT.0);
/// A message that is refused for what it holds must not keep the others waiting.
const HOPELESS_RETRIES: u32 = 5;
const FIRST_RETRY: Span = Span::seconds(1);
const LONGEST_RETRY: Span = Span::seconds(300);

/// One post or e-mail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertMessage {
    /// The same at every attempt.
    pub id: Name,
    /// Oldest first, and never empty.
    pub alerts: Vec<Alert>,
    /// Further alerts, for which there was no room.
    pub unlisted: u64,
}

/// A node's word on a message that it took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeliveryReport {
    pub destination: Arc<Destination>,
    pub message: Name,
    pub courier: u64,
    pub error: Option<String>,
    /// No later attempt is likely to do better.
    pub hopeless: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Outbox {
    queues: OrdMap<Arc<Destination>, Arc<Queue>>,
    /// When each queue next has a message to be taken.
    ready: OrdSet<(Time, Arc<Destination>)>,
    /// When each empty queue has its whole burst back, and so can be forgotten.
    idle: OrdSet<(Time, Arc<Destination>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Queue {
    waiting: Vec<Alert>,
    unlisted: u64,
    /// When the oldest of those was raised.
    since: Time,
    /// Each message puts this off by the pace's gap. Once it has passed, the whole burst is there.
    rested: Time,
    out: Option<Delivery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Delivery {
    message: AlertMessage,
    made: Time,
    courier: Option<u64>,
    /// When it may be taken again.
    again: Time,
    failures: u32,
    error: Option<String>,
}

#[derive(Clone, Copy)]
struct Pace {
    burst: u64,
    gap: Span,
}

impl Pace {
    /// DingTalk and WeCom take 20 messages a minute, and people fewer.
    fn of(destination: &Destination) -> Pace {
        let (burst, gap) = match destination.format {
            Format::Webhook => limits::WEBHOOK_PACE,
            _ => limits::MESSAGE_PACE,
        };
        Pace { burst, gap }
    }
}

impl Queue {
    fn add(&mut self, mut alert: Alert, pace: Pace) {
        if self.waiting.is_empty() {
            self.since = alert.raised;
        }
        let alike =
            |other: &Alert| (other.run.job, other.occasion) == (alert.run.job, alert.occasion);
        // Past the burst they will go as one message anyway, which lists each kind once.
        if self.waiting.len() as u64 > pace.burst
            && let Some(place) = self.waiting.iter().rposition(alike)
        {
            alert.count += self.waiting.remove(place).count;
        }
        if self.waiting.len() < limits::ALERTS_LISTED {
            self.waiting.push(alert);
        } else {
            self.unlisted += 1;
        }
    }

    fn ready_at(&self, pace: Pace) -> Option<Time> {
        let paced = self.rested - Span(pace.gap.0 * (pace.burst - 1));
        match &self.out {
            Some(out) => Some(out.again),
            None => (!self.waiting.is_empty()).then(|| paced.max(self.since + GATHER)),
        }
    }

    fn take(&mut self, courier: u64, pace: Pace, now: Time) -> Option<AlertMessage> {
        let again = self
            .out
            .as_ref()
            .is_some_and(|out| out.courier == Some(courier));
        if !again && self.ready_at(pace)? > now {
            return None;
        }
        let mut out = self.out.take().or_else(|| self.compose(pace, now))?;
        (out.courier, out.again) = (Some(courier), now + LOAN);
        Some(self.out.insert(out).message.clone())
    }

    /// Each alert is a message of its own, unless more wait than the pace allows now.
    fn compose(&mut self, pace: Pace, now: Time) -> Option<Delivery> {
        let allowed = pace
            .burst
            .saturating_sub((self.rested - now).0.div_ceil(pace.gap.0));
        let first = self.waiting.first()?;
        let id = format!("{}.{}.{:?}", first.run, first.raised.0, first.occasion).to_lowercase();
        let count = match self.waiting.len() {
            waiting if waiting as u64 > allowed => waiting,
            _ => 1,
        };
        self.rested = self.rested.max(now) + pace.gap;
        Some(Delivery {
            message: AlertMessage {
                id: id.into(),
                alerts: self.waiting.drain(..count).collect(),
                unlisted: std::mem::take(&mut self.unlisted),
            },
            made: now,
            courier: None,
            again: now,
            failures: 0,
            error: None,
        })
    }

    /// False if the message was given up.
    fn settle(&mut self, receipt: DeliveryReport, now: Time) -> bool {
        let Some(out) = self
            .out
            .as_mut()
            .filter(|out| out.message.id == receipt.message)
        else {
            return true;
        };
        let stale = |alert: &Alert| now - alert.raised > limits::ALERT_RETRIES;
        let spent = out.message.alerts.iter().all(stale)
            || (receipt.hopeless && out.failures >= HOPELESS_RETRIES);
        match receipt.error {
            None => self.out = None,
            Some(_) if out.courier != Some(receipt.courier) => {}
            Some(_) if spent => {
                self.out = None;
                return false;
            }
            Some(error) => {
                let wait = Span(FIRST_RETRY.0 << out.failures.min(16)).min(LONGEST_RETRY);
                (out.courier, out.again, out.error) = (None, now + wait, Some(error));
                out.failures += 1;
            }
        }
        true
    }

    /// Whoever holds a message could not report without a leader, and clocks may have been put back.
    fn begin(&mut self, pace: Pace, now: Time) {
        self.since = self.since.min(now);
        self.rested = self.rested.min(now + Span(pace.gap.0 * pace.burst));
        if let Some(out) = &mut self.out {
            out.again = match out.courier {
                Some(_) => now + LOAN,
                None => out.again.min(now + LONGEST_RETRY),
            };
        }
    }
}

impl Outbox {
    pub fn raise(&mut self, destination: &Arc<Destination>, alert: Alert) {
        self.change(destination, |queue, pace| queue.add(alert, pace));
    }

    pub fn take(
        &mut self,
        from: &Arc<Destination>,
        courier: u64,
        now: Time,
    ) -> Option<AlertMessage> {
        self.change(from, |queue, pace| queue.take(courier, pace, now))
    }

    pub fn settle(&mut self, receipt: DeliveryReport, now: Time) -> bool {
        self.change(&receipt.destination.clone(), |queue, _| {
            queue.settle(receipt, now)
        })
    }

    pub fn begin(&mut self, now: Time) {
        for destination in self.queues.clone().keys() {
            self.change(destination, |queue, pace| queue.begin(pace, now));
        }
    }

    pub fn forget_idle(&mut self, now: Time) {
        while self
            .idle
            .get_min()
            .is_some_and(|(rested, _)| *rested <= now)
            && let Some((_, destination)) = self.idle.remove_min()
        {
            self.queues.remove(&destination);
        }
    }

    pub fn queues(&self) -> impl Iterator<Item = (&Arc<Destination>, &Arc<Queue>)> {
        self.queues.iter()
    }

    pub fn insert(&mut self, destination: &Arc<Destination>, loaded: Queue) {
        self.change(destination, |queue, _| *queue = loaded);
    }

    fn change<R>(&mut self, to: &Arc<Destination>, work: impl FnOnce(&mut Queue, Pace) -> R) -> R {
        let pace = Pace::of(to);
        let queue = Arc::make_mut(self.queues.entry(to.clone()).or_default());
        match queue.ready_at(pace) {
            Some(time) => self.ready.remove(&(time, to.clone())),
            None => self.idle.remove(&(queue.rested, to.clone())),
        };
        let result = work(queue, pace);
        match queue.ready_at(pace) {
            Some(time) => self.ready.insert((time, to.clone())),
            None => self.idle.insert((queue.rested, to.clone())),
        };
        result
    }
}

impl State {
    /// The destinations that have alerts, by when a message for each may next be taken.
    pub fn alerts_due(&self) -> impl Iterator<Item = &(Time, Arc<Destination>)> {
        self.around.outbox.ready.iter()
    }

    /// Since when a message has not got through to a destination, and the last error.
    pub fn alert_trouble(&self, destination: &Destination) -> Option<(Time, &str)> {
        let out = self.around.outbox.queues.get(destination)?.out.as_ref()?;
        Some((out.made, out.error.as_deref()?))
    }
}
