//! The rounds of one child that a parent's run is part of.

use std::collections::BTreeSet;
use std::sync::Arc;

use quorate_engine::{Job, Notice, Order, PairedRound, Pairing, RunFilter};
use quorate_model::{JobId, Round, Span, Time};

use super::Graph;
use super::rhythm::Join;

/// How many runs are read to find a round.
const SEARCHED: usize = 100;

impl Join {
    /// The round in which every parent that is paired at all has the child's own due time.
    pub(super) fn shared(&self, round: Round) -> PairedRound {
        let due = |(_, rhythm): &(_, Option<_>)| rhythm.as_ref().map(|_| round.due);
        let parents = self.parents.iter().map(due).collect();
        PairedRound { round, parents }
    }

    /// The round that has this time of the leading schedule.
    fn led_by(&self, lead: Time) -> Option<PairedRound> {
        let parents = self.parents.iter();
        Some(PairedRound {
            round: Round::at(self.rhythm.due_near(lead)?),
            parents: (parents.map(|(_, rhythm)| rhythm.as_ref()?.due_near(lead))).collect(),
        })
    }

    /// The child's own round, with its parents' due times. `None` if its schedules have no such round.
    pub(super) fn of(&self, round: Round) -> Option<PairedRound> {
        match self.rhythm.is_simple() || round.origin.is_some() {
            true => Some(self.shared(round)),
            false => self.led_by(self.rhythm.lead_of(round.due)?),
        }
    }

    /// The rounds in which the parent at that place has that due time.
    fn with_parent_at(&self, place: usize, due: Time) -> Vec<PairedRound> {
        if self.rhythm.is_simple() {
            return vec![self.shared(Round::at(due))];
        }
        let leads = self.rhythm.leads_around(due).into_iter().rev();
        let mut rounds = Vec::from_iter(leads.filter_map(|lead| self.led_by(lead)));
        // Where two of the leading times give the child one due time, the later one counts.
        rounds.dedup_by_key(|paired| paired.round);
        rounds.retain(|paired| paired.parents[place] == Some(due));
        rounds.reverse();
        rounds
    }
}

impl Graph<'_> {
    pub(crate) fn pair(&mut self, child: &Job, notice: &Notice) -> Pairing {
        let Some(rounds) = self.rounds_with(child, notice.parent, notice.round) else {
            return Pairing::Next;
        };
        let Some((last, count)) = notice.range else {
            return Pairing::Rounds(rounds);
        };
        // Several parents may skip the same times, and only one of them may speak for the child.
        let join = self.join(child);
        let leads = |lead| join.rhythm.lead().map(Arc::as_ptr) == lead;
        let speaker = join.parents.iter().find(|(_, rhythm)| {
            (rhythm.as_ref()).is_some_and(|each| leads(each.lead().map(Arc::as_ptr)))
        });
        match rounds.first() {
            Some(first) if speaker.is_some_and(|(id, _)| *id == notice.parent) => {
                let through = (join.rhythm.due_near(last)).filter(|_| !join.rhythm.is_simple());
                Pairing::Skipped {
                    first: first.round.due,
                    through: through.unwrap_or(last),
                    count,
                }
            }
            _ => Pairing::Rounds(Vec::new()),
        }
    }

    /// The child's rounds that the parent's is part of. `None` if the parent's next run counts.
    pub(super) fn rounds_with(
        &mut self,
        child: &Job,
        parent: JobId,
        round: Round,
    ) -> Option<Vec<PairedRound>> {
        let join = self.join(child);
        let Some(place) = join.parents.iter().position(|(id, _)| *id == parent) else {
            return Some(Vec::new());
        };
        join.parents[place].1.as_ref()?;
        Some(match round.origin {
            None => join.with_parent_at(place, round.due),
            Some(origin) if self.comes_only_from(child, origin.run.job) => vec![join.shared(round)],
            Some(_) => Vec::new(),
        })
    }

    /// Whether a round that begins at `first` reaches every parent that the job is paired with.
    fn comes_only_from(&self, job: &Job, first: JobId) -> bool {
        let (mut seen, mut next) = (BTreeSet::from([first]), vec![job.id()]);
        while let Some(id) = next.pop() {
            let parents = self.joins[&id].parents.iter();
            let paired = parents.filter_map(|(id, rhythm)| rhythm.as_ref().map(|_| *id));
            let paired = Vec::from_iter(paired);
            if paired.is_empty() {
                return false;
            }
            next.extend(paired.into_iter().filter(|parent| seen.insert(*parent)));
        }
        true
    }

    /// The job's due times from one time through another, by its roots' schedules. `None` if they have none.
    pub fn due_times(
        &mut self,
        job: &Job,
        from: Time,
        through: Time,
    ) -> Option<impl Iterator<Item = Time> + use<>> {
        let rhythm = self.join(job).rhythm;
        let lead = rhythm.lead()?.clone();
        // A job is due no sooner than its leading time, and maybe later.
        let first = rhythm.leads_around(from).first().copied();
        let leads = std::iter::successors(first, move |time| lead.next(*time));
        let mut last = from - Span(1);
        let times = leads.filter_map(move |lead| rhythm.due_near(lead));
        let times =
            times.filter(move |due| *due > std::mem::replace(&mut last, *due).max(from - Span(1)));
        Some(times.take_while(move |due| *due <= through))
    }

    /// The job's latest round that has come, or the one that it has at that time.
    pub fn round_at(&mut self, job: &Job, at: Option<Time>, now: Time) -> Round {
        if at.is_none() && self.is_half_joined(job) {
            return Round::at(now);
        }
        let (since, until) = at.map_or((Time::MIN, now), |at| (at, at));
        let filter = RunFilter::between(since, until);
        let runs = (self.state.runs(job)).by_due(filter, Order::Descending);
        let ran = runs.take(SEARCHED).map(|run| Round {
            due: run.through().min(until),
            ..run.round(job.id())
        });
        let waiting = job.rounds().into_iter().flat_map(|all| all.waiting());
        let waiting =
            (waiting.map(|(round, _)| *round)).filter(|round| (since..=until).contains(&round.due));
        // A trigger or a timer may share the instant of a due time.
        let latest = (ran.chain(waiting)).max_by_key(|round| (round.due, round.origin.is_none()));
        latest.unwrap_or(Round::at(until))
    }

    /// Whether its parents have no schedule, and only some have had their next runs. The round that
    /// those are to make has no due time yet.
    pub(crate) fn is_half_joined(&mut self, job: &Job) -> bool {
        (job.rounds()).is_some_and(|all| all.next_runs().next().is_some())
            && self.join(job).rhythm.lead().is_none()
    }
}
