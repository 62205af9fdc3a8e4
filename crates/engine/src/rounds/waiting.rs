//! What a child keeps of the rounds for which it has no run yet.

use std::collections::{BTreeMap, BTreeSet};

use imbl::{OrdMap, OrdSet, Vector};
use quorate_model::{Input, JobId, Round, RunId, RunState, Span, Time};
use serde::{Deserialize, Serialize};

use super::Notice;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    pub(super) waiting: OrdMap<Round, WaitingRound>,
    /// No parent's due time in those is further than this from its round's.
    spread: Span,
    /// Those whose parents have all ended. They stay here while the child is paused or full.
    pub(super) ready: OrdSet<Round>,
    /// The one that lacks only the next run of some parent.
    pub(super) awaits_next: Option<Round>,
    /// The latest run of each parent whose next run counts, since the child last took one.
    pub(super) latest: BTreeMap<JobId, (Round, Standing)>,
    /// The notices that the planner has yet to pair, and how many have left from the front.
    pub(super) inbox: Vector<Notice>,
    pub(super) paired: u64,
    /// No round has to be looked at sooner, unless a notice comes.
    pub(super) next_look: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingRound {
    pub parents: Vec<AwaitedParent>,
    pub(super) opened: Time,
    pub(super) requested: bool,
    pub(super) redo: Redo,
    /// As a run's.
    pub(super) told_late: u8,
    /// When to ask again whether a parent that has no run may yet get one.
    pub(super) recheck: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedParent {
    pub job: JobId,
    /// `None` if its next run counts.
    pub due: Option<Time>,
    pub standing: Standing,
}

/// How a job stands in a round.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    /// It has no run so far.
    Unknown,
    /// It waits for its own parents, or for its turn in a backfill.
    Awaited,
    Run(u64, RunState),
    /// It has no run, and nothing will give it one.
    Absent,
}

/// Which of the child's earlier runs of a round a person has asked to have again.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(super) enum Redo {
    None,
    Unstarted,
    Unsuccessful,
    Any,
}

impl Rounds {
    pub fn get(&self, round: Round) -> Option<&WaitingRound> {
        self.waiting.get(&round)
    }

    /// By due time.
    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = (&Round, &WaitingRound)> {
        self.waiting.iter()
    }

    /// Every round that has begun and has no run: those that wait, those that have yet to be paired,
    /// and one that so far has only some parents' next runs.
    pub fn open(&self) -> BTreeSet<Round> {
        let half_joined = (self.latest.values().map(|(round, _)| *round).max())
            .filter(|_| self.awaits_next.is_none());
        let unpaired = self.inbox.iter().map(|notice| notice.round);
        let waiting = self.waiting.keys().copied();
        waiting.chain(unpaired).chain(half_joined).collect()
    }

    /// The notices to pair, and the place of the first among all that there have been.
    pub fn inbox(&self) -> (u64, impl Iterator<Item = &Notice>) {
        (self.paired, self.inbox.iter())
    }

    /// Whether that parent has had a run which counts as its next.
    pub fn has_next_of(&self, parent: JobId) -> bool {
        self.latest.contains_key(&parent)
    }

    /// The runs that count as their jobs' next, and that no round has taken yet.
    pub fn next_runs(&self) -> impl Iterator<Item = RunId> {
        self.latest.iter().filter_map(|(job, (_, standing))| {
            let (job, (number, _)) = (*job, standing.run()?);
            Some(RunId { job, number })
        })
    }

    /// Whether a notice that may bear on that round of a parent has yet to be paired.
    pub(super) fn has_unpaired(&self, round: Round) -> bool {
        let mut rounds = self.inbox.iter().map(|notice| notice.round);
        rounds.any(|each| each.origin == round.origin && each.due <= round.due)
    }

    pub(crate) fn next_wake(&self) -> Option<Time> {
        match self.inbox.is_empty() {
            true => self.next_look,
            false => Some(Time::MIN),
        }
    }

    pub(crate) fn needs_review(&self, now: Time, can_start: bool) -> bool {
        self.next_look.is_some_and(|time| time <= now) || (can_start && !self.ready.is_empty())
    }

    /// Has every round looked at, since the job was edited.
    pub(crate) fn look_at_once(&mut self) {
        self.next_look = Some(Time::MIN);
    }

    pub(super) fn look_by(&mut self, time: Time) {
        self.next_look = Some(self.next_look.map_or(time, |known| known.min(time)));
    }

    /// The rounds that a parent's round may be part of. Only different schedules give more than one.
    pub(super) fn near(&self, own: Round) -> impl Iterator<Item = (&Round, &WaitingRound)> {
        let (first, last) = match own.origin {
            Some(_) => (own, own),
            None => (
                Round::at(own.due - self.spread),
                Round::at(own.due + self.spread),
            ),
        };
        (self.waiting.range(first..=last)).filter(move |(round, _)| round.origin == own.origin)
    }

    pub(super) fn insert(&mut self, round: Round, waiting: WaitingRound) {
        let times = waiting.parents.iter().filter_map(|parent| parent.due);
        let distances = times.map(|due| Span(due.0.abs_diff(round.due.0)));
        let known = if self.waiting.is_empty() {
            Span::ZERO
        } else {
            self.spread
        };
        self.spread = distances.fold(known, Span::max);
        self.waiting.insert(round, waiting);
    }

    pub(super) fn remove(&mut self, round: Round) -> Option<WaitingRound> {
        self.ready.remove(&round);
        self.awaits_next.take_if(|only| *only == round);
        self.waiting.remove(&round)
    }
}

impl WaitingRound {
    /// Whether every parent that has a due time in it has ended, or never will.
    pub fn is_ready(&self) -> bool {
        self.paired().all(|parent| parent.standing.has_ended())
    }

    pub(super) fn paired(&self) -> impl Iterator<Item = &AwaitedParent> {
        self.parents.iter().filter(|parent| parent.due.is_some())
    }

    pub(super) fn inputs(&self) -> Vec<Input> {
        let input = |parent: &AwaitedParent| Input {
            parent: parent.job,
            due: parent.due,
            run: parent.standing.run(),
        };
        self.parents.iter().map(input).collect()
    }
}

impl From<&Input> for AwaitedParent {
    fn from(input: &Input) -> AwaitedParent {
        let standing = input
            .run
            .map(|(number, state)| Standing::Run(number, state));
        AwaitedParent {
            job: input.parent,
            due: input.due,
            standing: standing.unwrap_or(Standing::Unknown),
        }
    }
}

impl Standing {
    pub fn run(self) -> Option<(u64, RunState)> {
        match self {
            Standing::Run(number, state) => Some((number, state)),
            _ => None,
        }
    }

    pub fn has_ended(self) -> bool {
        self == Standing::Absent || self.run().is_some_and(|(_, state)| state.has_ended())
    }
}
