//! The leader's judgement: from the state, the time and who is alive, to decisions and offers.
//!
//! A [`Planner`] lives for one term and starts empty. What it remembers (who was heard when, what
//! was offered) only saves work or delays a verdict, so a new leader needs no recovery: the same
//! code finds what is overdue in the state's indexes. Apply checks every decision again.

mod clock;
mod dispatch;
pub mod explain;
mod firing;
mod placement;
mod roster;
mod route;
pub mod view;

pub use clock::{Now, agrees};
pub use placement::preview;
use quorate_engine::{Decision, State};
use quorate_model::{Phase, Span, Ticket, WorkerId};
use quorate_protocol::{CLAIM_LEAD, Caller, Poll, Update, Work};
pub use roster::Admission;

/// About the most that one log entry holds, counting a firing by its shards.
const BATCH: usize = 2048;
/// An idle leader commits this often, so that the start of an outage is known.
const PULSE: Span = Span::seconds(5);

pub struct Planner {
    roster: roster::Roster,
    firing: firing::Firing,
    dispatch: dispatch::Dispatch,
}

impl Planner {
    /// `now` is no earlier than the term's first commit: silence is counted from it.
    pub fn new(now: Now) -> Planner {
        Planner {
            roster: roster::Roster::new(now.steady),
            firing: Default::default(),
            dispatch: dispatch::Dispatch::new(now.wall),
        }
    }

    /// A poll has arrived. If it needs a `Join`, call [`Planner::joined`] once that is applied.
    pub fn admit(&mut self, state: &State, poll: &Poll, now: Now) -> Admission {
        self.roster.admit(state, poll, now.steady)
    }

    pub fn joined(&mut self, state: &State, caller: &Caller, now: Now) -> Option<WorkerId> {
        self.roster.joined(state, caller, now.steady)
    }

    /// An update has arrived. Call this before proposing it.
    ///
    /// Apply gives a timer that has no worker to the first that claims it, so a claim that the worker
    /// has no title to is refused here. It is disowned, since an earlier copy may yet be applied.
    pub fn heard(&mut self, state: &State, update: &mut Update, now: Now) {
        self.roster.heard_update(state, &update.caller, now.steady);
        let worker = state.worker_named(&update.caller.worker);
        let titled = |ticket: &Ticket| {
            worker.is_some_and(|worker| {
                self.dispatch.has_offered(*ticket, worker.id)
                    || worker.claims.contains_key(ticket)
                    || assignee(state, *ticket) == Some(worker.id)
            })
        };
        update
            .disowned
            .extend(update.claims.extract_if(.., |ticket| !titled(ticket)));
    }

    /// How far past the present the calls that may have been claimed early reach.
    pub fn claimed_ahead(&self, now: Now) -> Span {
        (self.dispatch.offered_through - now.wall).min(CLAIM_LEAD)
    }

    /// These claims were refused. Any that still stand are offered again soon.
    pub fn refused(&mut self, tickets: impl IntoIterator<Item = Ticket>, now: Now) {
        tickets
            .into_iter()
            .for_each(|ticket| self.dispatch.refused(ticket, now.steady));
    }

    /// Whether an open poll of this worker should be answered now.
    pub fn has_news(&self, state: &State, worker: WorkerId) -> bool {
        self.roster.has_news(state, worker)
    }

    /// The answer to a poll. It may be sent only after a quorum check begun after the poll arrived.
    pub fn take_work(&mut self, state: &State, worker: WorkerId, now: Now) -> Work {
        self.roster.take_work(state, worker, now.steady)
    }

    /// Offers what may start now. Gives the workers that have news.
    pub fn offer(&mut self, state: &State, now: Now) -> Vec<WorkerId> {
        self.roster.refresh(state, now.steady);
        self.dispatch.run(state, &mut self.roster, now);
        self.roster.take_woken(state)
    }

    /// The next batch to propose, if any. Call it again only when that one has been applied.
    pub fn decide(&mut self, state: &State, now: Now) -> Option<Vec<Decision>> {
        self.roster.refresh(state, now.steady);
        let mut decisions = self.roster.take_verdicts();
        self.dispatch.take_decisions(&mut decisions);
        if self.roster.is_settled() {
            self.firing
                .plan(state, &mut self.roster, now.wall, &mut decisions);
        }
        (!decisions.is_empty() || now.wall - state.now() >= PULSE).then_some(decisions)
    }

    /// How long nothing needs doing, unless the state changes or a worker calls.
    /// While a batch is in flight, only offers can.
    pub fn idle_for(&self, state: &State, now: Now, in_flight: bool) -> Span {
        let steady = [Some(self.roster.next_sweep()), self.dispatch.next_recheck()];
        let due = state
            .due()
            .next()
            .filter(|_| !in_flight && self.roster.is_settled());
        let waits = steady.into_iter().flatten().map(|time| time - now.steady);
        waits
            .chain(due.map(|(time, _)| time - now.wall))
            .min()
            .unwrap_or(PULSE)
    }
}

fn assignee(state: &State, ticket: Ticket) -> Option<WorkerId> {
    let (_, run) = state.run(ticket.run)?;
    match run.shards.get(ticket.shard as usize)?.phase {
        Phase::Waiting { worker, .. } => worker,
        _ => None,
    }
}
