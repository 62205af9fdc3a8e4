//! What notices, pairings and the passing of time do to one child's rounds.
//!
//! A review reads the whole state, so it works on a copy of the child's rounds and changes nothing
//! itself. It ends in a list of [`Closing`]s, which the child then carries out.

use std::borrow::Cow;
use std::collections::BTreeSet;

use quorate_model::{
    Cause, Input, JobId, Origin, Reason, Round, Run, RunId, RunState, Span, Time, When, limits,
};

use super::closing::{Closing, skip_key};
use super::waiting::{AwaitedParent, Redo, Rounds, Standing, WaitingRound};
use super::{Notice, PairedRound, Pairing};
use crate::jobs::job::Job;
use crate::jobs::runs::RunFilter;
use crate::state::State;
use crate::store::Order;

/// The least and the most time between two looks at a parent that has no run.
const RECHECK: (Span, Span) = (Span::seconds(1), Span::seconds(60));

pub(super) struct Review<'a> {
    state: &'a State,
    job: &'a Job,
    now: Time,
    parents: Vec<JobId>,
    rounds: Rounds,
    /// The rounds that were opened, which the job's own children learn of if they still wait.
    opened: BTreeSet<Round>,
    closings: Vec<Closing>,
}

impl<'a> Review<'a> {
    pub(super) fn new(state: &'a State, job: &'a Job) -> Review<'a> {
        let mut review = Review {
            state,
            job,
            now: state.now(),
            parents: state.parents_of(job).map(Job::id).collect(),
            rounds: job.rounds().cloned().unwrap_or_default(),
            opened: BTreeSet::new(),
            closings: Vec::new(),
        };
        if (review.rounds.next_look).is_some_and(|time| time <= review.now) {
            review.look_at_all();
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
        let is_news = !notice.counted && !(notice.again && round.is_timers());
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

    /// Format 1 gave a child the due time of whichever parents came last, which may not be the round's.
    fn ran_in_an_earlier_release(&self, round: Round, waiting: &WaitingRound) -> bool {
        let earliest = waiting.paired().filter_map(|parent| parent.due).min();
        earliest
            .filter(|due| *due < round.due)
            .is_some_and(|since| {
                let filter = RunFilter::between(since, round.due - Span(1));
                let mut runs = self.state.runs(self.job).by_due(filter, Order::Descending);
                runs.next()
                    .is_some_and(|run| run.cause == Cause::After && run.step.is_none())
            })
    }

    fn take_as_next(&mut self, notice: &Notice) {
        let Some((number, state)) = notice.run.zip(notice.ended) else {
            return;
        };
        let counts = match self.job.spec().when {
            When::Succeeded => state == RunState::Succeeded && !notice.counted,
            When::Failed | When::Finished => !notice.again,
        };
        if !counts {
            return;
        }
        let latest = &mut self.rounds.latest;
        latest.insert(notice.parent, (notice.round, Standing::Run(number, state)));
        self.rounds.ready.extend(self.rounds.awaits_next.take());
        if !self.parents.iter().all(|job| latest.contains_key(job)) {
            return;
        }
        let latest = std::mem::take(latest);
        let rounds = latest.values().map(|(round, _)| *round);
        let round = Round {
            due: rounds
                .clone()
                .map(|each| each.due)
                .fold(Time::MIN, Time::max),
            origin: Some(Origin {
                run: RunId {
                    job: self.job.id(),
                    number: self.rounds.paired,
                },
                timer: rounds.clone().any(Round::is_timers),
            }),
        };
        let parents = self.parents.iter().map(|job| AwaitedParent {
            job: *job,
            due: None,
            standing: latest[job].1,
        });
        let waiting = self.waiting_for(parents.collect(), false);
        self.open(round, waiting);
    }

    fn awaited(&self, paired: &PairedRound) -> Vec<AwaitedParent> {
        let awaited = |(job, due): (&JobId, &Option<Time>)| AwaitedParent {
            job: *job,
            due: *due,
            standing: Standing::Unknown,
        };
        (self.parents.iter().zip(&paired.parents).map(awaited)).collect()
    }

    fn waiting_for(&self, parents: Vec<AwaitedParent>, requested: bool) -> WaitingRound {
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

    fn refresh(&self, parent: &mut AwaitedParent, round: Round, run: Option<u64>, search: bool) {
        let Some(due) = parent.due else { return };
        let known = run.or(parent.standing.run().map(|(number, _)| number));
        let standing = (self.state).standing(parent.job, Round { due, ..round }, known, search);
        // A run that has ended is not unknown because history has given it up since.
        if standing != Standing::Unknown || !parent.standing.has_ended() {
            parent.standing = standing;
        }
    }

    /// The child's run of that round. For a timer's, only one that was skipped can be found.
    fn own_run(&self, round: Round, again: bool) -> Option<Cow<'a, Run>> {
        let (state, job) = (self.state, self.job);
        match round.origin.filter(|origin| origin.timer) {
            Some(_) if !again => None,
            Some(origin) => {
                let number = (job.history.trigger_keys).get(state.store(), &skip_key(origin))?;
                state.runs(job).get(number)
            }
            None => state.run_of_round(job, round),
        }
    }

    /// The same, without a range, which a run does not replace.
    fn earlier_run(&self, round: Round, waiting: &WaitingRound) -> Option<Cow<'a, Run>> {
        let run = match waiting.redo {
            Redo::None => self.own_run(round, waiting.requested),
            _ => self.state.run_of_round(self.job, round),
        };
        run.filter(|run| run.skipped_range.is_none())
    }

    /// A child that has had its round gets another only if a person asks, or if each parent has had a
    /// new run of it.
    fn is_owed(&self, waiting: &WaitingRound, earlier: &Run) -> bool {
        let is_newer = |parent: &AwaitedParent| {
            let Some((number, _)) = parent.standing.run() else {
                return parent.standing == Standing::Awaited;
            };
            match &earlier.step {
                Some(step) => {
                    let used = step.inputs.iter().find(|input| input.parent == parent.job);
                    used.and_then(|input| input.run)
                        .is_some_and(|(used, _)| number > used)
                }
                None => (self.state.run(RunId {
                    job: parent.job,
                    number,
                }))
                .is_some_and(|(_, run)| run.committed > earlier.committed),
            }
        };
        let ended = earlier.verdict().map(|verdict| verdict.state());
        earlier.is_placeholder()
            || (waiting.paired().next().is_some() && waiting.paired().all(is_newer))
            || match waiting.redo {
                Redo::None => false,
                Redo::Unstarted => ended.is_some() && is_unstarted(earlier),
                Redo::Unsuccessful => ended.is_some_and(|state| state != RunState::Succeeded),
                Redo::Any => ended.is_some(),
            }
    }

    fn open(&mut self, round: Round, waiting: WaitingRound) -> bool {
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
    fn keep(&mut self, round: Round, mut waiting: WaitingRound) {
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

    fn withdraw(&mut self, round: Round) {
        if !self.opened.remove(&round) {
            self.closings.push(Closing::Withdraw(round));
        }
    }

    /// When the round is late for each entry of `notify` that has not been told so, with its place.
    fn late_times(
        &self,
        round: Round,
        waiting: &WaitingRound,
    ) -> impl Iterator<Item = (usize, Time)> + use<'a> {
        let (told, is_timed) = (waiting.told_late, !waiting.requested && !round.is_timers());
        let entries = self.job.spec().notify.iter().enumerate();
        entries.filter_map(move |(place, notify)| {
            let time = round.due + notify.finish_within?;
            (is_timed && told & 1 << place == 0).then_some((place, time))
        })
    }

    fn look_at_all(&mut self) {
        self.rounds.next_look = None;
        let parents = &self.parents;
        (self.rounds.latest).retain(|parent, _| parents.contains(parent));
        let mut unpaired = Vec::new();
        if parents.len() < 2 {
            self.rounds.paired += self.rounds.inbox.len() as u64;
            unpaired.extend(std::mem::take(&mut self.rounds.inbox));
        }
        for (round, known) in self.rounds.waiting.clone().iter() {
            let has_same_parents = known.parents.iter().map(|each| &each.job).eq(&self.parents);
            let late = self.late_times(*round, known).map(|(_, time)| time);
            match late.chain(known.recheck).min() {
                _ if !has_same_parents => unpaired.extend(self.unpair(*round, known)),
                Some(time) if time <= self.now => self.look_at(*round, known.clone()),
                Some(time) => self.rounds.look_by(time),
                None => {}
            }
        }
        unpaired.into_iter().for_each(|notice| self.receive(notice));
    }

    /// The job has been given other parents. What those that it keeps had done is heard afresh.
    fn unpair(&mut self, round: Round, waiting: &WaitingRound) -> Vec<Notice> {
        self.rounds.remove(round);
        let kept = waiting
            .parents
            .iter()
            .filter(|each| self.parents.contains(&each.job));
        let notices = Vec::from_iter(kept.filter_map(|parent| {
            let own = Round {
                due: parent.due.unwrap_or(round.due),
                ..round
            };
            let (run, state) = parent.standing.run().unzip();
            (parent.standing == Standing::Awaited || run.is_some()).then(|| Notice {
                run,
                ended: state.filter(|state| state.has_ended()),
                ..Notice::opened(parent.job, own, waiting.requested)
            })
        }));
        match notices.is_empty() {
            true => self.close(round, waiting.clone(), Some(Reason::Parent)),
            false => self.withdraw(round),
        }
        notices
    }

    fn look_at(&mut self, round: Round, mut waiting: WaitingRound) {
        self.rounds.remove(round);
        for (place, time) in Vec::from_iter(self.late_times(round, &waiting)) {
            if time <= self.now {
                waiting.told_late |= 1 << place;
                self.closings.push(Closing::Late(round, place));
            }
        }
        if waiting.recheck.take_if(|time| *time <= self.now).is_some() {
            let is_patient =
                waiting.requested && self.now < waiting.opened + limits::ABSENT_PARENT_WAIT;
            for parent in &mut waiting.parents {
                if !matches!(parent.standing, Standing::Run(_, state) if state.has_ended()) {
                    self.refresh(parent, round, None, false);
                }
                if let (Standing::Unknown, Some(due)) = (parent.standing, parent.due)
                    && due < self.now
                    && !is_patient
                    && !self.state.may_get_run(parent.job, Round { due, ..round })
                {
                    parent.standing = Standing::Absent;
                }
            }
        }
        self.keep(round, waiting);
    }

    /// Closes the rounds that are ready, as far as the child has room for runs.
    pub(super) fn finish(mut self) -> (Rounds, Vec<Closing>) {
        let mut room = self.job.room_for_rounds();
        while room > 0
            && let Some(&round) = self.rounds.ready.get_min()
            && let Some(mut waiting) = self.rounds.remove(round)
        {
            // A parent may be running again, and not have said so yet.
            for parent in &mut waiting.parents {
                self.refresh(parent, round, None, false);
            }
            if !waiting.is_ready() {
                self.keep(round, waiting);
            } else if self.take_next_runs(round, &mut waiting) {
                let states = waiting
                    .parents
                    .iter()
                    .map(|each| Some(each.standing.run()?.1));
                let runs = self.job.spec().when.allows(states);
                room -= usize::from(runs);
                self.close(round, waiting, (!runs).then_some(Reason::Parent));
            }
        }
        let most = limits::WAITING_ROUNDS.min(limits::WAITING_INPUTS / self.parents.len().max(1));
        while self.rounds.waiting.len() > most
            && let Some(&(round, _)) = self.rounds.waiting.get_min()
            && let Some(waiting) = self.rounds.remove(round)
        {
            let states = waiting
                .parents
                .iter()
                .map(|each| Some(each.standing.run()?.1));
            let could_run = waiting.is_ready() && self.job.spec().when.allows(states);
            let reason = if could_run {
                Reason::Backlog
            } else {
                Reason::Parent
            };
            self.close(round, waiting, Some(reason));
        }
        for round in self.opened.iter().filter(|round| !round.is_timers()) {
            if let Some(waiting) = self.rounds.get(*round) {
                let notice = Notice::opened(self.job.id(), *round, waiting.requested);
                self.closings.push(Closing::Announce(notice));
            }
        }
        (self.rounds, self.closings)
    }

    /// Gives false if the round has to wait for a parent's next run. Only the newest round does.
    fn take_next_runs(&mut self, round: Round, waiting: &mut WaitingRound) -> bool {
        let lacks = |parent: &AwaitedParent| parent.due.is_none() && !parent.standing.has_ended();
        let paired = Vec::from_iter(waiting.paired().map(|each| Some(each.standing.run()?.1)));
        let when = match self.job.spec().when {
            When::Failed => When::Finished,
            when => when,
        };
        if !waiting.parents.iter().any(lacks) || !when.allows(paired.into_iter()) {
            return true;
        }
        let mut lacking = waiting.parents.iter().filter(|parent| lacks(parent));
        if lacking.all(|parent| self.rounds.has_next_of(parent.job)) {
            for parent in waiting.parents.iter_mut().filter(|parent| lacks(parent)) {
                let next = self.rounds.latest.remove(&parent.job);
                parent.standing = next.map_or(Standing::Absent, |(_, standing)| standing);
            }
            return true;
        }
        if let Some(older) = self.rounds.awaits_next
            && let Some(superseded) = self.rounds.remove(older)
        {
            self.close(older, superseded, Some(Reason::Parent));
        }
        self.rounds.awaits_next = Some(round);
        self.rounds.insert(round, waiting.clone());
        false
    }

    /// Whether a fan-out's shards now come from another run than they did. Its old ones are then of no use.
    fn has_new_list(&self, waiting: &WaitingRound, earlier: &Run) -> bool {
        let spec = self.job.spec();
        let source = (spec.shards_from.as_ref())
            .and_then(|name| self.state.job_named(&spec.key.sibling(name)));
        let number_in = |inputs: &[Input]| {
            let input = inputs
                .iter()
                .find(|input| Some(input.parent) == source.map(Job::id));
            Some(input?.run?.0)
        };
        let before = earlier
            .step
            .as_ref()
            .and_then(|step| number_in(&step.inputs));
        before != number_in(&waiting.inputs())
    }

    fn close(&mut self, round: Round, waiting: WaitingRound, skip: Option<Reason>) {
        let earlier = self.earlier_run(round, &waiting);
        let replaces = match earlier {
            None => None,
            Some(run) if !self.is_owed(&waiting, &run) => return self.withdraw(round),
            Some(run) if run.verdict().is_some() && is_unstarted(&run) => Some(run.number),
            Some(_) if skip.is_some() && waiting.redo == Redo::Unsuccessful => {
                return self.withdraw(round);
            }
            Some(run)
                if waiting.redo == Redo::Unsuccessful && !self.has_new_list(&waiting, &run) =>
            {
                return self
                    .closings
                    .push(Closing::Rerun(run.number, waiting.inputs()));
            }
            Some(_) => None,
        };
        self.opened.remove(&round);
        let inputs = waiting.inputs();
        let params = (skip.is_none()).then(|| self.state.shards_for(self.job, &inputs));
        self.closings.push(Closing::Run {
            round,
            waiting,
            replaces,
            skip,
            params: params.flatten(),
        });
    }
}

/// Whether every parent stands as it did when the round was skipped. A notice may come after a review
/// that has read the same for itself, and must not start another wait for a parent that has no run.
fn is_as_skipped(waiting: &WaitingRound, earlier: &Run) -> bool {
    waiting.redo == Redo::None
        && earlier.is_placeholder()
        && (waiting.parents.iter()).all(|parent| parent.standing != Standing::Awaited)
        && (earlier.step.as_ref()).is_some_and(|step| step.inputs == waiting.inputs())
}

/// A fan-out over an empty list succeeds with no attempt.
fn is_unstarted(run: &Run) -> bool {
    !run.has_started() && run.state() != RunState::Succeeded
}
