//! What notices, pairings and the passing of time do to one child's rounds.
//!
//! A review reads the whole state, so it works on a copy of the child's rounds and changes nothing
//! itself. It ends in a list of [`Closing`]s, which the child then carries out.

use std::collections::BTreeSet;

use quorate_model::{JobId, Round, Span, Time};

use super::closing::Closing;
use super::ending::is_as_skipped;
use super::waiting::{AwaitedParent, Redo, Rounds, Standing, WaitingRound};
use super::{Notice, PairedRound, Pairing};
use crate::jobs::job::Job;
use crate::state::State;

/// The least and the most time between two looks at a parent that has no run.
const RECHECK: (Span, Span) = (Span::seconds(1), Span::seconds(60));

pub(super) struct Review<'a> {
    pub(super) state: &'a State,
    pub(super) job: &'a Job,
    pub(super) now: Time,
    pub(super) parents: Vec<JobId>,
    pub(super) rounds: Rounds,
    /// The rounds that were opened, which the job's own children learn of if they still wait.
    pub(super) opened: BTreeSet<Round>,
    pub(super) closings: Vec<Closing>,
    /// Of the runs that this command has made for any child's rounds.
    pub(super) shards: usize,
}

impl<'a> Review<'a> {
    /// `is_settled` says that no notice is on its way to any job.
    pub(super) fn new(state: &'a State, job: &'a Job, is_settled: bool) -> Review<'a> {
        let mut review = Review {
            state,
            job,
            now: state.now(),
            parents: state.parents_of(job).map(Job::id).collect(),
            rounds: job.rounds().cloned().unwrap_or_default(),
            opened: BTreeSet::new(),
            closings: Vec::new(),
            shards: state.context.round_shards,
        };
        if (review.rounds.next_look).is_some_and(|time| time <= review.now) {
            review.look_at_all(is_settled);
        }
        review
    }

    pub(super) fn receive(&mut self, notice: Notice) {
        if !self.parents.contains(&notice.parent) || self.update_known_rounds(&notice) {
            return;
        }
        if self.parents.len() > 1 {
            return self.rounds.inbox.push_back(notice);
        }
        let (round, parents) = (notice.round, vec![Some(notice.round.due)]);
        let pairing = match notice.range {
            Some((through, count)) => Pairing::Skipped {
                first: round.due,
                through,
                count,
            },
            None => Pairing::Rounds(vec![PairedRound { round, parents }]),
        };
        self.follow(&notice, &pairing);
    }

    /// `first` is the place of the notice that the first pairing is for.
    pub(super) fn pair(&mut self, first: u64, pairings: &[Pairing]) {
        if first != self.rounds.paired {
            return;
        }
        for pairing in pairings {
            let Some(notice) = self.rounds.inbox.pop_front() else {
                return;
            };
            self.rounds.paired += 1;
            if !self.update_known_rounds(&notice) {
                self.follow(&notice, pairing);
            }
        }
    }

    /// Opens a round that a person has asked for. Gives whether the child will get a turn in it.
    pub(super) fn request(&mut self, paired: &PairedRound, redo: Redo) -> bool {
        let mut waiting = match self.rounds.remove(paired.round) {
            Some(known) => known,
            None => self.waiting_for(self.awaited(paired), true),
        };
        (waiting.requested, waiting.opened) = (true, self.now);
        if waiting.redo < redo {
            waiting.redo = redo;
        }
        for parent in &mut waiting.parents {
            self.refresh(parent, paired.round, None, true);
        }
        // A parent whose next run counted keeps that run. Its later ones belong to later rounds.
        let earlier = self.earlier_run(paired.round, &waiting);
        let steps = earlier.iter().flat_map(|run| &run.step);
        for input in steps.flat_map(|step| &step.inputs) {
            let mut unpaired = waiting.parents.iter_mut().filter(|each| each.due.is_none());
            if let Some(parent) = unpaired.find(|each| each.job == input.parent) {
                parent.standing = AwaitedParent::from(input).standing;
            }
        }
        self.open(paired.round, waiting)
    }

    /// Gives whether the notice is about a round that waits, or one that was skipped and is now open again.
    fn update_known_rounds(&mut self, notice: &Notice) -> bool {
        let is_named = |parent: &AwaitedParent| {
            (parent.job, parent.due) == (notice.parent, Some(notice.round.due))
        };
        let near = self.rounds.near(notice.round);
        let named = near.filter(|(_, waiting)| waiting.parents.iter().any(is_named));
        let rounds = Vec::from_iter(named.map(|(round, _)| *round));
        for round in &rounds {
            if let Some(mut waiting) = self.rounds.remove(*round) {
                self.learn(&mut waiting, *round, notice);
                self.keep(*round, waiting);
            }
        }
        if !rounds.is_empty() {
            return notice.range.is_none();
        }
        // The planner may know nothing of a round that a person made up, but its record does.
        let skipped = (notice
            .requested
            .then(|| self.own_run(notice.round, notice.again)))
        .flatten()
        .filter(|run| run.is_placeholder());
        let inputs = skipped
            .iter()
            .flat_map(|run| &run.step)
            .flat_map(|step| &step.inputs);
        let parents = Vec::from_iter(inputs.map(AwaitedParent::from));
        let is_same = parents.iter().map(|each| &each.job).eq(&self.parents);
        if !is_same || !parents.iter().any(is_named) {
            return false;
        }
        let mut waiting = self.waiting_for(parents, true);
        self.learn(&mut waiting, notice.round, notice);
        self.open(notice.round, waiting);
        true
    }

    fn follow(&mut self, notice: &Notice, pairing: &Pairing) {
        match *pairing {
            Pairing::Rounds(ref rounds) => {
                for paired in rounds {
                    self.follow_round(notice, paired);
                }
            }
            Pairing::Next => self.take_as_next(notice),
            Pairing::Skipped {
                first,
                through,
                count,
            } => {
                // Another parent may have opened the first of them, which says nothing of the rest.
                let is_known = |due: Time| {
                    let round = Round::at(due);
                    self.rounds.get(round).is_some() || self.own_run(round, false).is_some()
                };
                let has_middle = count.is_none_or(|count| count > 2);
                if has_middle || !is_known(first) || !is_known(through) {
                    self.closings.push(Closing::SkipRange {
                        first,
                        through,
                        count,
                    });
                }
            }
        }
    }

    fn follow_round(&mut self, notice: &Notice, paired: &PairedRound) {
        let round = paired.round;
        // If history may have lost the child's run, a parent's re-run is no reason to make another.
        let may_be_lost = self.job.history.incomplete_through() >= Some(round.due);
        let is_news = !(notice.counted || (notice.again && (round.is_timers() || may_be_lost)));
        let may_open =
            is_news || (self.own_run(round, notice.again)).is_some_and(|run| run.is_placeholder());
        if may_open && self.rounds.get(round).is_none() {
            let mut waiting = self.waiting_for(self.awaited(paired), notice.requested);
            self.learn(&mut waiting, round, notice);
            if !self.ran_in_an_earlier_release(round, &waiting) {
                self.open(round, waiting);
            }
        }
    }

    fn awaited(&self, paired: &PairedRound) -> Vec<AwaitedParent> {
        let awaited = |(job, due): (&JobId, &Option<Time>)| AwaitedParent {
            job: *job,
            due: *due,
            standing: Standing::Unknown,
        };
        (self.parents.iter().zip(&paired.parents).map(awaited)).collect()
    }

    pub(super) fn waiting_for(&self, parents: Vec<AwaitedParent>, requested: bool) -> WaitingRound {
        WaitingRound {
            parents,
            opened: self.now,
            requested,
            redo: Redo::None,
            told_late: 0,
            recheck: None,
        }
    }

    /// Reads again how the notice's parent stands, and any of which nothing is known.
    fn learn(&self, waiting: &mut WaitingRound, round: Round, notice: &Notice) {
        for parent in &mut waiting.parents {
            if parent.job == notice.parent {
                // A parent that has withdrawn a timer's round does not say which run it is left with.
                let search = waiting.requested && notice.run.is_none();
                self.refresh(parent, round, notice.run, search);
                // History may have given up the run at once.
                if let (Standing::Unknown, Some((number, state))) =
                    (parent.standing, notice.run.zip(notice.ended))
                {
                    parent.standing = Standing::Run(number, state);
                }
            } else if parent.standing == Standing::Unknown {
                self.refresh(parent, round, None, false);
            }
        }
    }

    pub(super) fn refresh(
        &self,
        parent: &mut AwaitedParent,
        round: Round,
        run: Option<u64>,
        search: bool,
    ) {
        let Some(due) = parent.due else { return };
        let known = run.or(parent.standing.run().map(|(number, _)| number));
        let standing = (self.state).standing(parent.job, Round { due, ..round }, known, search);
        // A run that has ended is not unknown because history has given it up since.
        if standing != Standing::Unknown || !parent.standing.has_ended() {
            parent.standing = standing;
        }
    }

    pub(super) fn open(&mut self, round: Round, waiting: WaitingRound) -> bool {
        let earlier = self.earlier_run(round, &waiting);
        let is_owed = earlier
            .is_none_or(|run| self.is_owed(&waiting, &run) && !is_as_skipped(&waiting, &run));
        if is_owed {
            self.opened.insert(round);
            self.keep(round, waiting);
        }
        self.rounds.get(round).is_some()
    }

    /// Puts a round among those that wait, unless no parent has anything to do with it any more.
    pub(super) fn keep(&mut self, round: Round, mut waiting: WaitingRound) {
        let has_none = |parent: &AwaitedParent| {
            matches!(parent.standing, Standing::Unknown | Standing::Absent)
        };
        if waiting.paired().next().is_some() && waiting.paired().all(has_none) {
            return self.withdraw(round);
        }
        // A timer's run that no worker has claimed goes with no notice, if the timer is moved or cancelled.
        let unsure = waiting.paired().filter(|parent| {
            matches!(parent.standing, Standing::Unknown | Standing::Awaited)
                || (round.is_timers() && !parent.standing.has_ended())
        });
        let pause = Span((self.now - waiting.opened).0 / 8).clamp(RECHECK.0, RECHECK.1);
        let recheck = (unsure.filter_map(|parent| parent.due).min())
            .map(|due| (due + RECHECK.0).max(self.now + pause));
        waiting.recheck = recheck.map(|time| waiting.recheck.unwrap_or(time));
        let late = self.late_times(round, &waiting).map(|(_, time)| time);
        if let Some(time) = late.chain(waiting.recheck).min() {
            self.rounds.look_by(time.max(self.now + Span(1)));
        }
        if waiting.is_ready() {
            self.rounds.ready.insert(round);
        }
        self.rounds.insert(round, waiting);
    }

    pub(super) fn withdraw(&mut self, round: Round) {
        if !self.opened.remove(&round) {
            self.closings.push(Closing::Withdraw(round));
        }
    }
}
