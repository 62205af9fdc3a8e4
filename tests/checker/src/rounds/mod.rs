//! Judges a trial of jobs that come after each other, fan out, share pools and have recurring timers.
//!
//! The cluster announces the end of each run. Those ends are first compared with what attempts recorded
//! of themselves, and each child is then judged against its parents' ends. Which runs make a round is
//! worked out here from the schedules, with none of the planner's code.
//!
//! | File | Holds that |
//! |---|---|
//! | `graph` | (works out the rounds) |
//! | `shards` | each end is true, and each shard runs once |
//! | `order` | a child starts after its own round's parents, once, with their results |
//! | `accounts` | each round ran or was skipped for a cause, and none is left waiting |
//! | `pools` | no pool, namespace or fan-out has too many attempts at once |
//! | `recurring` | a recurring timer fires once for each due time, and goes on |

mod accounts;
mod graph;
mod order;
mod pools;
mod recurring;
mod shards;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use quorate_model::{Name, RunState, Span, Spec, Time};

use self::graph::Graph;
use crate::history::History;
use crate::report::Report;

/// Everything that such a trial leaves for the checker. Its jobs share one namespace.
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    /// It has no calls. By its end the schedules have been stopped, so that nothing is under way.
    pub history: History,
    /// As they were created, parents first.
    pub jobs: Vec<Arc<Spec>>,
    pub pools: BTreeMap<Name, u32>,
    /// The namespace's.
    pub slots: Option<u32>,
    /// Those that were not refused, in the order in which they were sent.
    pub requests: Vec<Request>,
    pub ends: Vec<End>,
    /// The job and due time of each round that still waited when all else had come to rest.
    pub lingering: Vec<(Name, Time)>,
    /// The same, an hour later.
    pub waiting: Vec<(Name, Time)>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub job: Name,
    pub act: Act,
    pub sent: Time,
    /// The last moment at which it can have taken effect, which is `Time::MAX` if it got no answer.
    pub latest: Time,
}

#[derive(Clone, Debug)]
pub enum Act {
    Edit(Arc<Spec>),
    Pause,
    Resume,
    /// A run whose due time is the present moment, and is never a whole second.
    Trigger,
    /// With `whole`, this and the next two are for every job that is connected to the one named.
    TriggerAt {
        due: Time,
        whole: bool,
    },
    Backfill {
        times: RangeInclusive<Time>,
        again: bool,
        whole: bool,
    },
    Rerun {
        run: String,
        due: Time,
        shard: Option<u32>,
        whole: bool,
    },
    Cancel {
        run: String,
    },
    /// With a period, it is due at each multiple of that from `at` on.
    PutTimer {
        key: Name,
        at: Time,
        period: Option<Span>,
    },
    CancelTimer {
        key: Name,
    },
}

/// The cluster's word that a run has ended. One that is run again ends again.
#[derive(Clone, Debug)]
pub struct End {
    pub job: Name,
    pub run: String,
    /// Its due time, or those of a skipped range.
    pub times: RangeInclusive<Time>,
    pub state: RunState,
    pub shards: u32,
    pub time: Time,
}

pub fn check(pipeline: &Pipeline) -> Report {
    let (history, graph) = (&pipeline.history, Graph::of(pipeline));
    let mut report = Report::stuck(&history.mishaps);
    for job in graph.jobs() {
        shards::check(&graph, job, &mut report);
        recurring::check_once(&graph, job, &mut report);
        order::check(&graph, job, &mut report);
        accounts::check(&graph, job, &mut report);
    }
    accounts::check_waits(&graph, &mut report);
    pools::check(&graph, &mut report);
    report.add(check_resumed(pipeline));
    crate::starts::check_fences(history, &mut report);
    crate::check_replicas(history, &mut report);
    report
}

/// Whether the schedules and recurring timers have gone on since the healing, so that a trial may stop them.
pub fn has_resumed(pipeline: &Pipeline) -> bool {
    check_resumed(pipeline).violations.is_empty()
}

fn check_resumed(pipeline: &Pipeline) -> Report {
    let (graph, mut report) = (Graph::of(pipeline), Report::default());
    for job in graph.jobs() {
        accounts::check_schedule_goes_on(&graph, job, &mut report);
        recurring::check_goes_on(&graph, job, &mut report);
    }
    report
}

impl Act {
    /// The due times that a person has named, and whether that was for whole rounds.
    fn reach(&self) -> Option<(RangeInclusive<Time>, bool)> {
        match self {
            Act::TriggerAt { due, whole } | Act::Rerun { due, whole, .. } => {
                Some((*due..=*due, *whole))
            }
            Act::Backfill { times, whole, .. } => Some((times.clone(), *whole)),
            _ => None,
        }
    }

    /// Whether it asks for a new run of a round that may have had one.
    fn asks_again(&self) -> bool {
        matches!(
            self,
            Act::TriggerAt { .. } | Act::Backfill { again: true, .. }
        )
    }
}
