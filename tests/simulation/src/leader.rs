//! A model of the log, and the driver that joins the real planner to it and to the model network.

use std::collections::BTreeMap;

use quorate_engine::{Answer, Command, CommandKind, Effect, Refusal, Reply, Request};
use quorate_model::{Name, Span, Time};
use quorate_planner::{AcceptedPoll, Admission, FiringChange, Planner, forget_removed_nodes};
use quorate_protocol::{Poll, Update, Work, WorkerRejection};

use crate::world::{Body, Entry, Leader, OpenPoll, Origin, World};

impl World {
    pub fn has_leader(&self) -> bool {
        self.leader.is_some()
    }

    /// The leader dies. Of what it had proposed, the first `surviving` entries commit all the same.
    pub fn depose(&mut self, surviving: usize) {
        for poll in self
            .leader
            .take()
            .into_iter()
            .flat_map(|leader| leader.polls.into_values())
        {
            self.send(&poll.host, poll.call, Body::Polled(None));
        }
        for (place, mut entry) in std::mem::take(&mut self.log).into_iter().enumerate() {
            match std::mem::replace(&mut entry.origin, Origin::Nobody) {
                Origin::Join { host, call, .. } => self.send(&host, call, Body::Polled(None)),
                Origin::Update { host, call, .. } => self.send(&host, call, Body::Updated(None)),
                Origin::Request(number, _) => drop(self.answers.insert(number, None)),
                Origin::Begin | Origin::Batch | Origin::Nobody => {}
            }
            if place < surviving {
                self.log.push_back(entry);
            }
        }
    }

    /// A new leader, which knows only the state.
    pub fn elect(&mut self) {
        self.depose(usize::MAX);
        self.leader = Some(Leader {
            planner: None,
            polls: BTreeMap::new(),
        });
        self.propose(
            CommandKind::Begin {
                leader: "leader".into(),
            },
            Origin::Begin,
        );
    }

    /// Sends a request without waiting. `None` if there is no leader to take it.
    pub fn submit(&mut self, by: &str, mut request: Request) -> Option<u64> {
        self.state.mark_new_timers(&mut request);
        let planner = self.leader.as_ref()?.planner.as_ref();
        let (change, now) = (FiringChange::of(&request), self.now());
        let command = Command {
            now: (planner.zip(change)).map_or(now.wall, |(planner, change)| {
                planner.effective_time(change, now)
            }),
            kind: CommandKind::Request {
                by: by.into(),
                request,
            },
        };
        let number = self.number();
        self.append(command, Origin::Request(number, change));
        Some(number)
    }

    /// Makes the leader's periodic check for removed nodes, as if the cluster had these members.
    pub fn check_members(&mut self, members: &[&str]) {
        for request in forget_removed_nodes(&self.state, |name| members.contains(&name)) {
            self.submit("leader", request);
        }
    }

    /// `None` while it is under way, and `Some(None)` if its outcome is unknown.
    pub fn answer(&self, number: u64) -> Option<Option<Result<Answer, Refusal>>> {
        let answer = self.answers.get(&number).cloned();
        answer.filter(|_| !self.withheld.contains_key(&number))
    }

    /// Applies a command behind the leader's back, as a stale or repeated entry would be.
    pub fn inject(&mut self, kind: CommandKind) -> Reply {
        self.apply(Command {
            now: self.now().wall,
            kind,
        })
    }

    fn propose(&mut self, kind: CommandKind, origin: Origin) {
        let now = self.now().wall;
        self.append(Command { now, kind }, origin);
    }

    pub(crate) fn append(&mut self, command: Command, origin: Origin) {
        let commits = self.time + self.random.span(self.conditions.longest_commit);
        self.log.push_back(Entry {
            commits,
            command,
            origin,
        });
    }

    fn apply(&mut self, command: Command) -> Reply {
        self.applied
            .iter_mut()
            .for_each(|applied| applied.push(command.clone()));
        let (reply, effects) = self.state.apply(command);
        self.counters.count(&effects);
        for effect in effects {
            if let (Effect::RunFinished { run, .. }, Some(finished)) = (&effect, &mut self.finished)
            {
                finished.push(run.clone());
            }
            if let Some(effects) = &mut self.effects {
                effects.push((self.time, effect));
            }
        }
        if self.check_invariants {
            self.state
                .check()
                .unwrap_or_else(|complaint| panic!("at {}: {complaint}", self.time));
        }
        reply
    }

    pub(crate) fn commit_due(&mut self) {
        while let Some(Entry {
            command, origin, ..
        }) = self.log.pop_front_if(|entry| entry.commits <= self.time)
        {
            let (reply, now) = (self.apply(command), self.now());
            let Some(leader) = &mut self.leader else {
                continue;
            };
            match (origin, reply, &mut leader.planner) {
                (Origin::Begin, _, planner) => *planner = Some(Planner::new(now)),
                (Origin::Batch, _, Some(planner)) => planner.batch_applied(),
                (Origin::Request(number, change), Reply::Request(answer), planner) => {
                    self.answers.insert(number, Some(answer));
                    if let Some((planner, change)) = planner.as_ref().zip(change) {
                        self.withheld
                            .insert(number, self.time + planner.answer_delay(change, now));
                    }
                }
                (Origin::Join { host, call, poll }, reply, Some(planner)) => {
                    match planner.join_applied(&self.state, &poll, reply, now) {
                        Ok(accepted) => self.hold_poll(accepted, host, call),
                        Err(rejection) => self.answer_poll(&host, call, Err(rejection)),
                    }
                }
                (Origin::Update { host, call, claims }, Reply::Worker(answer), Some(planner)) => {
                    if let Some(refused) = claims.refused(&answer) {
                        planner.claims_refused(refused, now);
                    }
                    self.send(&host, call, Body::Updated(Some(answer)));
                }
                _ => {}
            }
        }
    }

    pub(crate) fn receive_poll(&mut self, host: Name, call: u64, poll: Poll) {
        let now = self.now();
        let Some(Leader {
            planner: Some(planner),
            ..
        }) = &mut self.leader
        else {
            return self.send(&host, call, Body::Polled(None));
        };
        match planner.poll_arrived(&self.state, &poll, now) {
            Admission::Accepted(accepted) => self.hold_poll(accepted, host, call),
            Admission::MustJoin(join) => self.propose(join, Origin::Join { host, call, poll }),
            Admission::Refused(rejection) => self.answer_poll(&host, call, Err(rejection)),
        }
    }

    fn hold_poll(&mut self, AcceptedPoll { worker, wait }: AcceptedPoll, host: Name, call: u64) {
        let id = self.number();
        let Some(Leader {
            planner: Some(planner),
            polls,
        }) = &mut self.leader
        else {
            unreachable!("only a planner accepts a poll");
        };
        let held = planner.hold_poll(&self.state, worker, id);
        let until = self.time
            + if held.ready.is_some() {
                Span::ZERO
            } else {
                wait
            };
        polls.insert(
            id,
            OpenPoll {
                worker,
                host,
                call,
                until,
            },
        );
        if let Some(older) = held.superseded.and_then(|id| polls.remove(&id)) {
            self.answer_poll(&older.host, older.call, Ok(Work::default()));
        }
    }

    pub(crate) fn answer_poll(
        &mut self,
        host: &Name,
        call: u64,
        answer: Result<Work, WorkerRejection>,
    ) {
        self.send(host, call, Body::Polled(Some(answer)));
    }

    pub(crate) fn receive_update(&mut self, host: Name, call: u64, mut update: Update) {
        let now = self.now();
        let Some(Leader {
            planner: Some(planner),
            ..
        }) = &mut self.leader
        else {
            return self.send(&host, call, Body::Updated(None));
        };
        let claims = planner.update_arrived(&self.state, &mut update, now);
        self.propose(
            CommandKind::Update(update),
            Origin::Update { host, call, claims },
        );
    }

    /// Gives the time at which the leader next has something to do.
    pub(crate) fn step_leader(&mut self) -> Option<Time> {
        let (now, state) = (self.now(), &self.state);
        let Leader { planner, polls } = self.leader.as_mut()?;
        let planner = planner.as_mut()?;
        let tick = planner.tick(state, now, |id| {
            polls.entry(id).and_modify(|poll| poll.until = now.steady);
        });
        let answers: Vec<(Work, OpenPoll)> = polls
            .extract_if(.., |_, poll| poll.until <= now.steady)
            .map(|(_, poll)| (planner.take_work(state, poll.worker, now), poll))
            .collect();
        let next = (polls.values().map(|poll| poll.until)).fold(now.steady + tick.idle, Time::min);
        for (work, poll) in answers {
            self.answer_poll(&poll.host, poll.call, Ok(work));
        }
        if let Some(batch) = tick.batch {
            self.append(batch, Origin::Batch);
        }
        Some(next)
    }
}
