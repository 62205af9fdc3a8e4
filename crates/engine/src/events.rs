//! The cluster's recent events, numbered alike on every node, and the times when it was down.

use imbl::Vector;
use quorate_model::{Key, Name, RunId, Span, Time, Verdict, limits};
use serde::{Deserialize, Serialize};

use super::read_ahead;

/// A shorter gap between two leaders is not worth a record.
const SHORTEST_OUTAGE: Span = Span::seconds(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// From 1, without gaps.
    pub id: u64,
    pub at: Time,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventKind {
    /// `what` is a `ChangeKind::word`.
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
pub(super) struct Journal {
    pub last_id: u64,
    #[serde(skip)]
    pub events: Vector<Event>,
    pub outages: Vector<Outage>,
}

impl Journal {
    pub fn record(&mut self, at: Time, kind: EventKind) {
        self.last_id += 1;
        self.events.push_back(Event {
            id: self.last_id,
            at,
            kind,
        });
    }

    pub fn trim(&mut self) {
        let excess = self.events.len().saturating_sub(limits::EVENTS);
        read_ahead::events(self.events.iter().take(excess));
        for _ in 0..excess {
            self.events.pop_front();
        }
    }

    pub fn begin(&mut self, last_command: Time, now: Time, leader: Name) {
        self.note_gap(last_command, now);
        self.record(now, EventKind::LeaderElected { leader });
    }

    /// Goes on from a higher id, so that a reader who resumes is told of a gap.
    pub fn restart(&mut self, last_command: Time, now: Time, last_id: u64) {
        self.note_gap(last_command, now);
        self.events.clear();
        self.last_id = self.last_id.max(last_id);
    }

    fn note_gap(&mut self, last_command: Time, now: Time) {
        if self.last_id > 0 && now - last_command >= SHORTEST_OUTAGE {
            self.outages.push_back(Outage {
                from: last_command,
                to: now,
            });
            if self.outages.len() > limits::OUTAGES {
                self.outages.pop_front();
            }
        }
    }
}
