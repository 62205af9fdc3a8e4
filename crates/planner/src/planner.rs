//! What the leader does about each event of its term.
//!
//! | Event | The driver calls, in this order |
//! |---|---|
//! | A worker polls | `poll_arrived`; `join_applied` if it had to join; `hold_poll`; `take_work` |
//! | A worker sends an update | `update_arrived`; commit; [`PendingClaims::refused`]; `claims_refused` |
//! | A user makes a request | [`FiringChange::of`]; `effective_time`; commit; `answer_delay` |
//! | A batch is applied | `batch_applied` |
//! | Any of those, any other change of the state, or the end of [`Tick::idle`] | `tick` |

use std::collections::{BTreeMap, BTreeSet};

use quorate_engine::{Command, CommandKind, Decision, Reply, Request, State};
use quorate_model::{Span, Ticket, Time, WorkerId};
use quorate_protocol::{CLAIM_LEAD, Grant, LONGEST_WAIT, Poll, Update, Work, WorkerRejection};

use crate::clock::Now;
use crate::dispatch::Dispatch;
use crate::firing::Firing;
use crate::liveness::Liveness;

/// About the most decisions of one kind in a log entry. A firing counts once for each shard.
const BATCH_LIMIT: usize = 2048;
/// An idle leader commits an empty batch this often, so that the start of an outage is known.
const HEARTBEAT_INTERVAL: Span = Span::seconds(5);
/// Between two steps of upkeep, so that it takes only a small share of apply's time.
const UPKEEP_INTERVAL: Span = Span(20);

/// The leader's decisions for one term. `P` is the driver's handle on an open poll.
pub struct Planner<P> {
    liveness: Liveness,
    firing: Firing,
    dispatch: Dispatch,
    /// Each worker's newest poll. An older one may be on a dead connection, so it gets no offers.
    polls: BTreeMap<WorkerId, P>,
    /// Each batch is planned from the state that the last one left, so only one is in flight.
    batch_in_flight: bool,
    /// By the steady clock.
    next_upkeep: Time,
}

pub enum Admission {
    Accepted(AcceptedPoll),
    /// The driver commits this, and passes the reply to [`Planner::join_applied`].
    MustJoin(CommandKind),
    Refused(WorkerRejection),
}

#[derive(Clone, Copy)]
pub struct AcceptedPoll {
    pub worker: WorkerId,
    /// The driver answers after this long, if the planner has not woken the poll by then.
    pub wait: Span,
}

/// The polls that a new one has released.
pub struct HeldPoll<P> {
    /// The new poll itself, if there is work for it already.
    pub ready: Option<P>,
    /// The worker's previous poll, which is answered with no work.
    pub superseded: Option<P>,
}

pub struct Tick {
    /// The driver commits this, and then calls [`Planner::batch_applied`].
    pub batch: Option<Command>,
    /// How long nothing needs doing, unless the state changes or a worker calls.
    pub idle: Span,
}

/// The claims of an update that is being committed.
pub struct PendingClaims(Option<(WorkerId, Vec<Ticket>)>);

/// A request, such as a pause or an edit, that bears on a job's next firing.
///
/// It cannot hold back an HTTP call that was claimed ahead of its time. So it counts as made once
/// the time of every such call has come, and is not answered before. Other requests need nothing
/// from the planner.
#[derive(Clone, Copy)]
pub struct FiringChange(());

impl<P> Planner<P> {
    /// `now` is no earlier than the term's first commit, because silence is counted from it.
    pub fn new(now: Now) -> Planner<P> {
        Planner {
            liveness: Liveness::new(now.steady),
            firing: Firing::default(),
            dispatch: Dispatch::new(now.wall),
            polls: BTreeMap::new(),
            batch_in_flight: false,
            next_upkeep: now.steady,
        }
    }

    pub fn poll_arrived(&mut self, state: &State, poll: &Poll, now: Now) -> Admission {
        match self.liveness.admit(state, poll, now.steady) {
            Ok(Some(worker)) => Admission::Accepted(AcceptedPoll::new(worker, poll)),
            Ok(None) => Admission::MustJoin(CommandKind::Join {
                caller: poll.caller.clone(),
                profile: poll.profile.clone(),
                draining: poll.draining,
            }),
            Err(rejection) => Admission::Refused(rejection),
        }
    }

    pub fn join_applied(
        &mut self,
        state: &State,
        poll: &Poll,
        reply: Reply,
        now: Now,
    ) -> Result<AcceptedPoll, WorkerRejection> {
        if let Reply::Worker(Err(rejection)) = reply {
            return Err(rejection);
        }
        // Another process may have joined under the same name since.
        let worker = self.liveness.joined(state, &poll.caller, now.steady);
        Ok(AcceptedPoll::new(
            worker.ok_or(WorkerRejection::Replaced)?,
            poll,
        ))
    }

    /// Keeps `handle` until a tick has news for the worker, or a newer poll supersedes it. The
    /// handle of a poll whose wait has run out comes back in the same way, and the driver ignores it.
    pub fn hold_poll(&mut self, state: &State, worker: WorkerId, handle: P) -> HeldPoll<P> {
        let (ready, superseded) = if self.liveness.has_news(state, worker) {
            (Some(handle), self.polls.remove(&worker))
        } else {
            (None, self.polls.insert(worker, handle))
        };
        HeldPoll { ready, superseded }
    }

    /// The answer to a poll. It renews the worker's leases, so the driver may send it only after a
    /// quorum check that began after the poll arrived.
    pub fn take_work(&mut self, state: &State, worker: WorkerId, now: Now) -> Work {
        self.liveness.take_work(state, worker, now.steady)
    }

    /// Prepares an update to be committed.
    ///
    /// The engine gives a timer that has no worker to the first that claims it, so a claim of what
    /// was never offered to the worker is taken out here. It is disowned instead,
    /// because an earlier copy of the update may still be applied.
    pub fn update_arrived(
        &mut self,
        state: &State,
        update: &mut Update,
        now: Now,
    ) -> PendingClaims {
        self.liveness
            .record_update(state, &update.caller, now.steady);
        let worker = state.worker_named(&update.caller.worker);
        if let Some(worker) = worker {
            let reported = update.reports.iter().map(|(ticket, _)| ticket);
            let ended = reported.chain(&update.disowned).copied();
            self.dispatch.attempts_ended(state, worker.id, ended);
        }
        let mut may_claim = |ticket: &Ticket| {
            worker.is_some_and(|worker| {
                self.dispatch.has_offered(*ticket, worker.id)
                    || worker.claims.contains_key(ticket)
                    || (self.dispatch).adopt_offer(state, worker, *ticket, now.steady)
            })
        };
        let unfounded = update.claims.extract_if(.., |ticket| !may_claim(ticket));
        update.disowned.extend(unfounded);
        let claims = worker.map(|worker| (worker.id, update.claims.clone()));
        if let Some((worker, tickets)) = &claims {
            (tickets.iter())
                .for_each(|ticket| self.dispatch.claim_arrived(*worker, *ticket, now.steady));
        }
        PendingClaims(claims)
    }

    /// Any of these shards that still wait are offered again soon.
    pub fn claims_refused(&mut self, (worker, tickets): (WorkerId, Vec<Ticket>), now: Now) {
        for ticket in tickets {
            self.dispatch.claim_refused(worker, ticket, now.steady);
        }
    }

    /// The time for the request's command.
    pub fn effective_time(&self, change: FiringChange, now: Now) -> Time {
        now.wall + self.answer_delay(change, now)
    }

    /// How long to withhold the answer once the request is applied. This is worked out afresh,
    /// because more calls may have been claimed during the commit.
    pub fn answer_delay(&self, _: FiringChange, now: Now) -> Span {
        (self.dispatch.offered_through() - now.wall).min(FiringChange::LONGEST_DELAY)
    }

    /// Whether a shard may be offered within `span`, or was so lately that its claim may be on its way.
    pub fn offers_within(&self, span: Span, now: Now) -> bool {
        now.wall < self.dispatch.offered_through() + CLAIM_LEAD
            || (self.dispatch.next_recheck()).is_some_and(|time| time <= now.steady + span)
    }

    /// The workers at which a job waits for a slot.
    pub fn crowded_workers(&self) -> Vec<WorkerId> {
        self.dispatch.slots().workers_with_lines().collect()
    }

    pub fn batch_applied(&mut self) {
        self.batch_in_flight = false;
    }

    /// Offers what may start now, passes each poll that has news to `wake`, and plans a batch.
    pub fn tick(&mut self, state: &State, now: Now, wake: impl FnMut(P)) -> Tick {
        self.liveness.refresh(state, now.steady);
        self.dispatch.run(state, &mut self.liveness, now);
        let with_news = self.liveness.take_workers_with_news(state).into_iter();
        (with_news.filter_map(|worker| self.polls.remove(&worker))).for_each(wake);

        let decisions = self.next_batch(state, now);
        self.batch_in_flight |= decisions.is_some();
        Tick {
            batch: decisions.map(|decisions| Command {
                now: now.wall,
                kind: CommandKind::Plan(decisions),
            }),
            idle: self.idle_for(state, now),
        }
    }

    fn next_batch(&mut self, state: &State, now: Now) -> Option<Vec<Decision>> {
        if self.batch_in_flight {
            return None;
        }
        let mut decisions = self.liveness.take_decisions();
        self.dispatch.take_decisions(BATCH_LIMIT, &mut decisions);
        if self.liveness.is_warmed_up() {
            let liveness = &mut self.liveness;
            (self.firing).plan(state, liveness, now.wall, BATCH_LIMIT, &mut decisions);
        }
        if state.needs_upkeep() && now.steady >= self.next_upkeep {
            self.next_upkeep = now.steady + UPKEEP_INTERVAL;
            decisions.push(Decision::Upkeep);
        }
        let ends_window = state.next_window_end().is_some_and(|end| end <= now.wall);
        (!decisions.is_empty() || ends_window || now.wall - state.now() >= HEARTBEAT_INTERVAL)
            .then_some(decisions)
    }

    fn idle_for(&self, state: &State, now: Now) -> Span {
        let until_sweep = self.liveness.next_sweep() - now.steady;
        let until_recheck = self.dispatch.next_recheck().map(|time| time - now.steady);
        let can_fire = !self.batch_in_flight && self.liveness.is_warmed_up();
        let due = state.due().next().filter(|_| can_fire);
        let until_due = due.map(|(time, _)| time - now.wall);
        let until_upkeep =
            (!self.batch_in_flight && state.needs_upkeep()).then(|| self.next_upkeep - now.steady);
        let window_end = state.next_window_end().filter(|_| !self.batch_in_flight);
        (until_recheck
            .into_iter()
            .chain(until_due)
            .chain(window_end.map(|end| end - now.wall))
            .chain(until_upkeep))
        .fold(until_sweep, Span::min)
    }
}

impl AcceptedPoll {
    fn new(worker: WorkerId, poll: &Poll) -> AcceptedPoll {
        let wait = poll.wait.min(LONGEST_WAIT);
        AcceptedPoll { worker, wait }
    }
}

impl PendingClaims {
    /// The claims that an applied update was not granted, if there are any. This is apart from the
    /// planner so that a driver takes no lock for an update that was granted in full.
    pub fn refused(
        self,
        answer: &Result<Vec<Grant>, WorkerRejection>,
    ) -> Option<(WorkerId, Vec<Ticket>)> {
        let (worker, mut tickets) = self.0?;
        let grants = (answer.as_ref().ok()).filter(|grants| grants.len() < tickets.len())?;
        let granted: BTreeSet<Ticket> = grants.iter().map(|grant| grant.ticket).collect();
        tickets.retain(|ticket| !granted.contains(ticket));
        Some((worker, tickets))
    }
}

impl FiringChange {
    /// The delay for a driver whose term has ended, so that it has no planner to ask.
    pub const LONGEST_DELAY: Span = CLAIM_LEAD;

    pub fn of(request: &Request) -> Option<FiringChange> {
        request.affects_next_firing().then_some(FiringChange(()))
    }
}

/// The requests that forget the workers of nodes which have been removed from the cluster.
/// Otherwise their lost attempts would stay held, and `placement = "every"` would go on waiting for them.
pub fn forget_removed_nodes(state: &State, is_member: impl Fn(&str) -> bool) -> Vec<Request> {
    state
        .workers()
        .filter(|worker| worker.profile.node && !is_member(&worker.name) && worker.has_only_holds())
        .map(|worker| Request::ForgetNode(worker.name.clone()))
        .collect()
}
