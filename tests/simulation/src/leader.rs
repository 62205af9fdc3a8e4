//! The leader's driver and the log, as models.

use std::collections::BTreeMap;

use quorate_engine::{Answer, Command, CommandKind, Refusal, Reply, Request};
use quorate_model::{Name, Span, Ticket, Time, WorkerId};
use quorate_planner::{Admission, Planner};
use quorate_protocol::{Poll, Update, Work, WorkerRejection};

use super::{Body, World};

pub(super) struct Leader {
    /// `None` until the term's first command is applied.
    pub planner: Option<Planner>,
    batch_in_flight: bool,
    pub polls: BTreeMap<WorkerId, OpenPoll>,
}

pub(super) struct OpenPoll {
    pub host: Name,
    pub call: u64,
    pub until: Time,
}

pub(super) struct Entry {
    pub commits: Time,
    command: Command,
    origin: Origin,
}

pub(super) enum Origin {
    Begin,
    Batch,
    Join {
        host: Name,
        call: u64,
        poll: Poll,
    },
    Update {
        host: Name,
        call: u64,
        claims: Vec<Ticket>,
    },
    Request(u64),
    /// Its proposer no longer leads.
    Nobody,
}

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
                Origin::Request(number) => drop(self.answers.insert(number, None)),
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
            batch_in_flight: false,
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
    pub fn submit(&mut self, by: &str, request: Request) -> Option<u64> {
        let planner = self.leader.as_ref()?.planner.as_ref();
        let ahead = planner.filter(|_| request.affects_next_firing());
        let ahead = ahead.map_or(Span::ZERO, |planner| planner.claimed_ahead(self.now()));
        let number = self.number();
        self.propose(
            CommandKind::Request {
                by: by.into(),
                request,
            },
            Origin::Request(number),
        );
        let command = &mut self.log.back_mut()?.command;
        command.now = command.now + ahead;
        Some(number)
    }

    /// `None` while it is under way, and `Some(None)` if its outcome is unknown.
    pub fn answer(&self, number: u64) -> Option<Option<Result<Answer, Refusal>>> {
        let answer = self.answers.get(&number).cloned();
        answer.filter(|_| !self.withheld.contains_key(&number))
    }

    /// Applies a command behind the leader's back, as a stale or repeated entry would be.
    pub fn inject(&mut self, step: CommandKind) -> Reply {
        self.apply(Command {
            now: self.now().wall,
            kind: step,
        })
    }

    pub(super) fn propose(&mut self, step: CommandKind, origin: Origin) {
        let commits = self.time + self.random.span(self.weather.longest_commit);
        self.log.push_back(Entry {
            commits,
            command: Command {
                now: self.now().wall,
                kind: step,
            },
            origin,
        });
    }

    fn apply(&mut self, command: Command) -> Reply {
        self.applied
            .iter_mut()
            .for_each(|applied| applied.push(command.clone()));
        let (reply, effects) = self.state.apply(command);
        self.counters.count(&effects);
        if self.vigilant {
            self.state
                .check()
                .unwrap_or_else(|complaint| panic!("at {}: {complaint}", self.time));
        }
        reply
    }

    pub(super) fn commit_due(&mut self) {
        while let Some(Entry {
            command, origin, ..
        }) = self.log.pop_front_if(|entry| entry.commits <= self.time)
        {
            let waits = matches!(&command.kind, CommandKind::Request { request, .. } if request.affects_next_firing());
            let (reply, now) = (self.apply(command), self.now());
            let Some(leader) = &mut self.leader else {
                continue;
            };
            match (origin, reply, &mut leader.planner) {
                (Origin::Begin, _, planner) => *planner = Some(Planner::new(now)),
                (Origin::Batch, ..) => leader.batch_in_flight = false,
                (Origin::Request(number), Reply::Request(answer), planner) => {
                    self.answers.insert(number, Some(answer));
                    if waits && let Some(planner) = planner {
                        self.withheld
                            .insert(number, self.time + planner.claimed_ahead(now));
                    }
                }
                (Origin::Join { host, call, poll }, Reply::Worker(joined), Some(planner)) => {
                    match joined.and_then(|_| {
                        planner
                            .joined(&self.state, &poll.caller, now)
                            .ok_or(WorkerRejection::Replaced)
                    }) {
                        Ok(worker) => self.hold_poll(worker, host, call, poll.wait),
                        Err(rejection) => {
                            self.send(&host, call, Body::Polled(Some(Err(rejection))))
                        }
                    }
                }
                (
                    Origin::Update {
                        host,
                        call,
                        mut claims,
                    },
                    Reply::Worker(answer),
                    Some(planner),
                ) => {
                    claims.retain(|ticket| {
                        answer.iter().flatten().all(|grant| grant.ticket != *ticket)
                    });
                    planner.refused(claims, now);
                    self.send(&host, call, Body::Updated(Some(answer)));
                }
                _ => {}
            }
        }
    }

    pub(super) fn receive_poll(&mut self, host: Name, call: u64, poll: Poll) {
        let now = self.now();
        let planner = self
            .leader
            .as_mut()
            .and_then(|leader| leader.planner.as_mut());
        match planner.map(|planner| planner.admit(&self.state, &poll, now)) {
            None => self.send(&host, call, Body::Polled(None)),
            Some(Admission::Refused(rejection)) => {
                self.send(&host, call, Body::Polled(Some(Err(rejection))))
            }
            Some(Admission::Known(worker)) => self.hold_poll(worker, host, call, poll.wait),
            Some(Admission::MustJoin) => {
                let step = CommandKind::Join {
                    caller: poll.caller.clone(),
                    profile: poll.profile.clone(),
                    draining: poll.draining,
                };
                self.propose(step, Origin::Join { host, call, poll });
            }
        }
    }

    fn hold_poll(&mut self, worker: WorkerId, host: Name, call: u64, wait: Span) {
        let poll = OpenPoll {
            host,
            call,
            until: self.time + wait,
        };
        if let Some(older) = self
            .leader
            .as_mut()
            .and_then(|leader| leader.polls.insert(worker, poll))
        {
            self.send(
                &older.host,
                older.call,
                Body::Polled(Some(Ok(Work::default()))),
            );
        }
    }

    pub(super) fn receive_update(&mut self, host: Name, call: u64, mut update: Update) {
        let now = self.now();
        let Some(planner) = self
            .leader
            .as_mut()
            .and_then(|leader| leader.planner.as_mut())
        else {
            return self.send(&host, call, Body::Updated(None));
        };
        planner.heard(&self.state, &mut update, now);
        let claims = update.claims.clone();
        self.propose(
            CommandKind::Update(update),
            Origin::Update { host, call, claims },
        );
    }

    /// Gives the time at which the leader next has something to do.
    pub(super) fn step_leader(&mut self) -> Option<Time> {
        let (now, state) = (self.now(), &self.state);
        let leader = self.leader.as_mut()?;
        let planner = leader.planner.as_mut()?;
        planner.offer(state, now);
        let answered = leader.polls.extract_if(.., |worker, poll| {
            poll.until <= now.steady || planner.has_news(state, *worker)
        });
        let answered: Vec<(WorkerId, OpenPoll)> = answered.collect();
        let answers: Vec<_> = answered
            .into_iter()
            .map(|(worker, poll)| (poll, planner.take_work(state, worker, now)))
            .collect();
        let decisions = if leader.batch_in_flight {
            None
        } else {
            planner.decide(state, now)
        };
        leader.batch_in_flight |= decisions.is_some();
        let idle = now.steady + planner.idle_for(state, now, leader.batch_in_flight);
        let wake = leader
            .polls
            .values()
            .map(|poll| poll.until)
            .fold(idle, Time::min);
        for (poll, work) in answers {
            self.send(&poll.host, poll.call, Body::Polled(Some(Ok(work))));
        }
        if let Some(decisions) = decisions {
            self.propose(CommandKind::Plan(decisions), Origin::Batch);
        }
        Some(wake)
    }
}
