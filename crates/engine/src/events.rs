//! The cluster's recent events, numbered alike on every node, and the times when it was down.

use imbl::Vector;
use quorate_model::{Key, Name, RunId, Span, Time, Verdict, limits};
use serde::{Deserialize, Serialize};

use crate::effects::Effect;

/// A shorter gap between two leaders is not worth a record.
const SHORTEST_OUTAGE: Span = Span::seconds(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Ids start at 1 and have no gaps, so a reader can tell that it has missed some.
    pub id: u64,
    pub at: Time,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventKind {
    /// `what` is a `ChangeKind::label`.
    JobChanged {
        job: Key,
        by: Name,
        what: Name,
    },
    RunStarted {
        job: Key,
        run: RunId,
        due: Time,
    },
    RunFinished {
        job: Key,
        run: RunId,
        due: Time,
        verdict: Verdict,
    },
    WorkerUp {
        worker: Name,
    },
    WorkerDown {
        worker: Name,
    },
    LeaderElected {
        leader: Name,
    },
}

/// Nothing was committed between these times, and the leader changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub from: Time,
    pub to: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EventLog {
    last_id: u64,
    /// Snapshots hold them as records of their own.
    #[serde(skip)]
    events: Vector<Event>,
    outages: Vector<Outage>,
}

impl EventKind {
    fn of(effect: &Effect) -> Option<EventKind> {
        Some(match effect {
            Effect::JobChanged { job, change } => EventKind::JobChanged {
                job: job.clone(),
                by: change.by.clone(),
                what: change.kind.label().into(),
            },
            Effect::RunStarted { job, run, due } => EventKind::RunStarted {
                job: job.clone(),
                run: *run,
                due: *due,
            },
            Effect::RunFinished {
                job,
                id,
                run,
                verdict,
            } => EventKind::RunFinished {
                job: job.clone(),
                run: *id,
                due: run.due,
                verdict: *verdict,
            },
            Effect::WorkerUp(name) => EventKind::WorkerUp {
                worker: name.clone(),
            },
            Effect::WorkerDown(name) => EventKind::WorkerDown {
                worker: name.clone(),
            },
            Effect::LeaderElected(name) => EventKind::LeaderElected {
                leader: name.clone(),
            },
            Effect::ShardStarted { .. }
            | Effect::AlertRaised { .. }
            | Effect::RunReopened { .. }
            | Effect::Audited(_) => return None,
        })
    }
}

impl EventLog {
    pub(crate) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Event> {
        self.events.iter()
    }

    pub(crate) fn after(&self, id: u64) -> impl Iterator<Item = &Event> {
        let newer = usize::try_from(self.last_id.saturating_sub(id)).unwrap_or(usize::MAX);
        let kept = self.events.len();
        (kept.saturating_sub(newer)..kept).filter_map(|position| self.events.get(position))
    }

    pub(crate) fn outages(&self) -> impl DoubleEndedIterator<Item = &Outage> {
        self.outages.iter()
    }

    /// Adds an event for each effect that has one, and drops the oldest that are over the limit.
    pub(crate) fn record(&mut self, at: Time, effects: &[Effect]) {
        for kind in effects.iter().filter_map(EventKind::of) {
            self.last_id += 1;
            let id = self.last_id;
            self.events.push_back(Event { id, at, kind });
        }
        for _ in limits::EVENTS..self.events.len() {
            self.events.pop_front();
        }
    }

    /// Adds an event from a snapshot, which has its id already.
    pub(crate) fn load(&mut self, event: Event) {
        self.events.push_back(event);
    }

    /// Goes on from a higher id, so that a reader who resumes is told of a gap.
    pub(crate) fn restart_from(&mut self, last_id: u64) {
        self.events.clear();
        self.last_id = self.last_id.max(last_id);
    }

    /// Nothing was committed between these times. A new cluster has no earlier time to count from.
    pub(crate) fn record_gap(&mut self, from: Time, to: Time) {
        if self.last_id > 0 && to - from >= SHORTEST_OUTAGE {
            self.outages.push_back(Outage { from, to });
            if self.outages.len() > limits::OUTAGES {
                self.outages.pop_front();
            }
        }
    }
}
