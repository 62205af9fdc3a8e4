//! Parents that share no due times with the others, of which a round takes the next run.

use quorate_model::{Origin, Reason, Round, RunId, RunState, Time, When};

use super::Notice;
use super::review::Review;
use super::waiting::{AwaitedParent, Standing, WaitingRound};

impl Review<'_> {
    pub(super) fn take_as_next(&mut self, notice: &Notice) {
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
                    // Counting down keeps it apart from the numbers of the job's own triggers.
                    number: u64::MAX - self.rounds.paired,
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

    /// Gives false if the round has to wait for a parent's next run. Only the newest round does, and
    /// an older one is skipped.
    pub(super) fn take_next_runs(&mut self, round: Round, waiting: &mut WaitingRound) -> bool {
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
        if self.rounds.awaits_next.is_some_and(|newer| newer > round) {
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
}
