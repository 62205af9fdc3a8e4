//! What time and edits do to the rounds that wait: they become late, give up on a parent, or are
//! paired again.

use quorate_model::{Reason, Round, Time, limits};

use super::Notice;
use super::closing::Closing;
use super::review::Review;
use super::waiting::{Standing, WaitingRound};

impl<'a> Review<'a> {
    /// When the round is late for each entry of `notify` that has not been told so, with its place.
    pub(super) fn late_times(
        &self,
        round: Round,
        waiting: &WaitingRound,
    ) -> impl Iterator<Item = (usize, Time)> + use<'a> {
        let (told, is_timed) = (waiting.told_late, !waiting.requested && !round.is_timers());
        let entries = self.state.notify_of(self.job.spec()).iter().enumerate();
        entries.filter_map(move |(place, notify)| {
            let time = round.due + notify.finish_within?;
            (is_timed && told & 1 << place == 0).then_some((place, time))
        })
    }

    pub(super) fn look_at_all(&mut self, is_settled: bool) {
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
                Some(time) if time <= self.now => self.look_at(*round, known.clone(), is_settled),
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

    fn look_at(&mut self, round: Round, mut waiting: WaitingRound, is_settled: bool) {
        self.rounds.remove(round);
        for (place, time) in Vec::from_iter(self.late_times(round, &waiting)) {
            if time <= self.now {
                waiting.told_late |= 1 << place;
                self.closings.push(Closing::Late(round, place));
            }
        }
        // A parent is not given up on while news of it may be on its way. The recheck then stays due.
        if (waiting
            .recheck
            .take_if(|time| is_settled && *time <= self.now))
        .is_some()
        {
            let is_patient =
                waiting.requested && self.now < waiting.opened + limits::ABSENT_PARENT_WAIT;
            for parent in &mut waiting.parents {
                if !matches!(parent.standing, Standing::Run(_, state) if state.has_ended()) {
                    // The run that a parent's wait has become sends no notice in a timer's round.
                    let search = waiting.requested && parent.standing == Standing::Awaited;
                    self.refresh(parent, round, None, search);
                }
                if let (Standing::Unknown, Some(due)) = (parent.standing, parent.due)
                    && due < self.now
                    && !is_patient
                    && !self.rounds.has_unpaired(Round { due, ..round })
                    && !self.state.may_get_run(parent.job, Round { due, ..round })
                {
                    parent.standing = Standing::Absent;
                }
            }
        }
        self.keep(round, waiting);
    }
}
