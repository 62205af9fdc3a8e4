//! The worker's side of the protocol, as a pure state machine.
//!
//! A driver sends what [`WorkerSession::poll`] and [`WorkerSession::update`] give it, carries out
//! [`WorkerSession::commands`], passes in every answer and result, and calls
//! [`WorkerSession::tick`] at [`WorkerSession::deadline`]. All times are on the worker's own
//! monotonic clock.
//!
//! ```text
//!          drain()             nothing runs              the final update is answered,
//! Serving --------> Draining ---------------> Leaving ---------------------------------> Done
//!                      |                         ^       or patience runs out
//!                      | the drain's time is up  | nothing runs
//!                      +--------> Ending --------+
//! ```
//!
//! In any mode the leader may answer that this incarnation has been replaced. The session then
//! kills its attempts, and sends nothing until they are gone, since a new incarnation tells the
//! leader that the old one's attempts are dead. It goes on as that new incarnation if it was
//! serving, and is otherwise done.
//!
//! This file has the requests and the modes. `attempts` has the stages of each attempt, `offers`
//! what waits for a slot, and `batching` the delay of updates in a burst.

mod attempts;
mod batching;
mod offers;

use std::mem;
use std::sync::Arc;

pub use attempts::Command;
use attempts::{Attempts, TIME_TO_EXIT};
use batching::{AllowedDelay, BURST_SIZE, Batching};
use offers::Offers;
use quorate_model::limits::{REPORT_BYTES, WORKER_BATCH};
use quorate_model::{Outcome, Profile, Reason, Span, Ticket, Time, stable_hash, timer_slots};

use crate::messages::{Caller, Grant, LONGEST_WAIT, Poll, Update, Work, WorkerRejection};

/// How long a drained worker goes on trying to deliver results, unless it is told otherwise.
pub const PATIENCE_WITH_RESULTS: Span = Span::seconds(3);
/// How long it goes on trying when all that it has left to say is that it is leaving.
const PATIENCE_WITHOUT_RESULTS: Span = Span::seconds(1);
const FIRST_BACKOFF: Span = Span(10);
const LONGEST_BACKOFF: Span = Span(100);

/// What came of a request: `None` if it got no answer.
pub type Answer<T> = Option<Result<T, WorkerRejection>>;

/// The output of ended attempts that the worker has yet to upload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// The slots that stay unclaimed until their last attempt's output is sent. This bounds the backlog.
    pub slots: u32,
    /// A node is taking it. A worker does not leave meanwhile, since the cluster would soon forget it.
    pub is_sending: bool,
}

pub struct WorkerSession {
    caller: Caller,
    profile: Arc<Profile>,
    drain_time: Span,
    patience: Span,
    mode: Mode,
    replaced: bool,
    sequence: u64,
    polls: InFlight,
    updates: InFlight,
    offers: Offers,
    attempts: Attempts,
    batching: Batching,
    unacknowledged: Unacknowledged,
    backlog: Backlog,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Serving,
    Draining {
        until: Time,
    },
    /// What still runs has been told to end.
    Ending,
    /// `since` is when this mode began, or when an update was last answered.
    Leaving {
        since: Time,
    },
    Done,
}

/// What has been sent in updates that got no answer. Each further update repeats all of it.
#[derive(Default)]
struct Unacknowledged {
    reports: Vec<(Ticket, Outcome)>,
    disowned: Vec<Ticket>,
    claims: Vec<Ticket>,
    leaving: bool,
}

/// Keeps at most one request of a kind in flight, and backs off after one that fails.
#[derive(Default)]
struct InFlight {
    sent: Option<Time>,
    retry_at: Option<Time>,
    backoff: Span,
}

impl WorkerSession {
    /// `drain_time` is how long attempts get to finish after [`WorkerSession::drain`].
    pub fn new(caller: Caller, profile: Arc<Profile>, drain_time: Span) -> WorkerSession {
        WorkerSession {
            caller,
            profile,
            drain_time,
            patience: PATIENCE_WITH_RESULTS,
            mode: Mode::Serving,
            replaced: false,
            sequence: 0,
            polls: InFlight::default(),
            updates: InFlight::default(),
            offers: Offers::default(),
            attempts: Attempts::new(),
            batching: Batching::default(),
            unacknowledged: Unacknowledged::default(),
            backlog: Backlog::default(),
        }
    }

    pub fn with_patience(self, patience: Span) -> WorkerSession {
        WorkerSession { patience, ..self }
    }

    /// The poll to send now, if one is due. Its answer goes to [`WorkerSession::polled`].
    pub fn poll(&mut self, now: Time) -> Option<Poll> {
        self.tick(now);
        if !self.polls.can_send() || self.is_silent() || self.unacknowledged.leaving {
            return None;
        }
        self.polls.sent = Some(now);
        let lease = self.attempts.shortest_lease();
        Some(Poll {
            caller: self.caller.clone(),
            profile: self.profile.clone(),
            draining: self.mode != Mode::Serving,
            wait: lease.map_or(LONGEST_WAIT, |lease| LONGEST_WAIT.min(Span(lease.0 / 6))),
        })
    }

    pub fn polled(&mut self, answer: Answer<Work>, now: Time) {
        let sent = self.polls.complete(&answer, now);
        let Some((work, _)) = self.receive(answer, sent, now) else {
            return;
        };
        for offer in work.offers {
            if self.mode == Mode::Serving && !self.attempts.contains(&offer.ticket) {
                self.offers.add(offer, now);
            }
        }
        for ticket in work.stops {
            self.offers.remove(&ticket);
            self.attempts.stop(ticket, now);
        }
    }

    /// The update to send now, if one is due. Its answer goes to [`WorkerSession::updated`].
    pub fn update(&mut self, now: Time) -> Option<Update> {
        self.tick(now);
        let can_send = self.updates.can_send() && !self.is_silent();
        // Batching is asked either way, so that it keeps no deadline while nothing can be sent.
        let allowed = match can_send {
            true => self.allowed_delay(),
            false => AllowedDelay::None,
        };
        if self.batching.should_wait(allowed, now) || !can_send {
            return None;
        }
        self.add_ends();
        self.add_claims(now);
        let content = &mut self.unacknowledged;
        content.leaving = matches!(self.mode, Mode::Leaving { .. })
            && content.claims.is_empty()
            && self.attempts.ends().is_empty();
        if content.size() == 0 && !content.leaving {
            return None;
        }
        self.batching.record_sent(content.size(), now);
        self.sequence += 1;
        self.updates.sent = Some(now);
        Some(Update {
            caller: self.caller.clone(),
            sequence: self.sequence,
            reports: content.reports.clone(),
            disowned: content.disowned.clone(),
            claims: content.claims.clone(),
            leaving: content.leaving,
        })
    }

    pub fn updated(&mut self, answer: Answer<Vec<Grant>>, now: Time) {
        let sent = self.updates.complete(&answer, now);
        let Some((grants, sent)) = self.receive(answer, sent, now) else {
            return;
        };
        let acknowledged = mem::take(&mut self.unacknowledged);
        let reported = acknowledged.reports.iter().map(|(ticket, _)| ticket);
        for ticket in reported.chain(&acknowledged.disowned) {
            self.attempts.forget(ticket);
        }
        let may_start = self.mode == Mode::Serving;
        for grant in grants {
            self.attempts.granted(grant, may_start, sent, now);
        }
        for ticket in &acknowledged.claims {
            self.attempts.forget_if_refused(ticket);
        }
        if acknowledged.leaving {
            self.mode = Mode::Done;
        } else if let Mode::Leaving { since } = &mut self.mode {
            *since = now;
        }
    }

    /// An attempt is over, or with `None`, surely never began.
    ///
    /// One that was interrupted comes in as `Lost`, and gets the reason for which it was told to
    /// end. Any other verdict stands: the attempt finished before the command reached it.
    pub fn finished(&mut self, ticket: Ticket, outcome: Option<Outcome>) {
        self.attempts.finished(ticket, outcome);
    }

    pub fn set_backlog(&mut self, backlog: Backlog) {
        self.backlog = backlog;
    }

    /// Begins to shut down. The driver drops the poll in flight, so that the next can say so at once.
    pub fn drain(&mut self, now: Time) {
        self.polls = InFlight::default();
        self.offers = Offers::default();
        if self.mode == Mode::Serving {
            let until = now + self.drain_time;
            self.mode = Mode::Draining { until };
        }
    }

    /// Acts on every deadline that has passed.
    pub fn tick(&mut self, now: Time) {
        self.attempts.check_deadlines(now);
        for requests in [&mut self.polls, &mut self.updates] {
            requests.retry_at.take_if(|time| *time <= now);
        }
        let idle = self.running() == 0;
        if self.replaced && idle && self.polls.sent.is_none() && self.updates.sent.is_none() {
            self.begin_new_incarnation();
        }
        match self.mode {
            Mode::Draining { .. } | Mode::Ending if idle && !self.backlog.is_sending => {
                self.mode = Mode::Leaving { since: now }
            }
            Mode::Draining { until } if until <= now => {
                self.mode = Mode::Ending;
                self.attempts
                    .end_all(Reason::WorkerStopped, now + TIME_TO_EXIT);
            }
            Mode::Leaving { since } if since + self.patience() <= now => self.mode = Mode::Done,
            _ => {}
        }
    }

    /// When to call [`WorkerSession::tick`] next, and look again for a poll or an update to send.
    pub fn deadline(&self) -> Option<Time> {
        let mode_ends = match self.mode {
            Mode::Draining { until } => Some(until),
            Mode::Leaving { since } => Some(since + self.patience()),
            Mode::Serving | Mode::Ending | Mode::Done => None,
        };
        [
            mode_ends,
            self.attempts.next_check(),
            self.batching.deadline(),
            self.polls.retry_at,
            self.updates.retry_at,
        ]
        .into_iter()
        .flatten()
        .min()
        .filter(|deadline| *deadline < Time::MAX)
    }

    pub fn commands(&mut self) -> std::vec::Drain<'_, Command> {
        self.attempts.take_commands()
    }

    pub fn running(&self) -> usize {
        self.attempts.running()
    }

    /// Whether it has drained, and has either delivered its final update or given up trying.
    pub fn is_done(&self) -> bool {
        self.mode == Mode::Done
    }

    /// The updates that would deliver the results which the leader has not acknowledged, for a later
    /// process to send. They disown nothing: they may be stale by then, and an attempt could run twice.
    pub fn into_unsent(mut self) -> Vec<Update> {
        let mut updates = Vec::new();
        while self.unacknowledged.size() > 0 || !self.attempts.ends().is_empty() {
            self.add_ends();
            self.sequence += 1;
            updates.push(Update {
                caller: self.caller.clone(),
                sequence: self.sequence,
                reports: mem::take(&mut self.unacknowledged).reports,
                disowned: Vec::new(),
                claims: Vec::new(),
                leaving: false,
            });
        }
        updates.retain(|update| !update.reports.is_empty());
        if let Some(last) = updates.last_mut() {
            last.leaving = true;
        }
        updates
    }

    fn is_silent(&self) -> bool {
        self.replaced || self.is_done()
    }

    fn patience(&self) -> Span {
        match self.attempts.is_empty() {
            true => PATIENCE_WITHOUT_RESULTS,
            false => self.patience,
        }
    }

    /// Does what every answer calls for. If the answer's content is to be used, gives it back with
    /// the time at which its request was sent.
    fn receive<T>(
        &mut self,
        answer: Answer<T>,
        sent: Option<Time>,
        now: Time,
    ) -> Option<(T, Time)> {
        // This comes before the renewal, which must not revive an attempt whose hold has run out.
        self.attempts.check_deadlines(now);
        let sent = sent.filter(|_| !self.is_silent())?;
        match answer? {
            Ok(content) => {
                self.attempts.renew(sent);
                Some((content, sent))
            }
            Err(WorkerRejection::Replaced) => {
                self.replaced = true;
                self.attempts.end_all(Reason::WorkerLost, now);
                None
            }
            Err(
                WorkerRejection::NameTaken
                | WorkerRejection::Full
                | WorkerRejection::Repeated
                | WorkerRejection::NotYours,
            ) => None,
        }
    }

    fn allowed_delay(&self) -> AllowedDelay {
        let (ends, slots) = (self.attempts.ends().len(), self.attempts.slots_used());
        // With every slot taken, it is best to refill them half at a time.
        let has_room = slots.all < self.profile.all_slots() || ends >= self.running();
        let urgent = self.unacknowledged.size() > 0
            || self.attempts.has_urgent_end()
            || ends >= WORKER_BATCH
            || (self.offers.has_scheduled() && has_room);
        // A host starts only a few processes a millisecond.
        let cpu_bound = self.attempts.last_was_process() || self.offers.has_scheduled();
        // A timer's result makes room for another timer.
        let has_timers = self.offers.has_timers() || slots.timers > 0;
        match self.running() {
            _ if urgent || (ends == 0 && !self.offers.has_timers()) => AllowedDelay::None,
            BURST_SIZE.. if cpu_bound => AllowedDelay::CpuBound,
            BURST_SIZE.. => AllowedDelay::Busy,
            0 if has_timers || self.mode != Mode::Serving => AllowedDelay::None,
            _ => AllowedDelay::Short,
        }
    }

    fn add_ends(&mut self) {
        let content = &mut self.unacknowledged;
        let size = |outcome: &Outcome| {
            outcome.tail.len() + outcome.result.as_ref().map_or(0, |result| result.len())
        };
        let mut bytes: usize = content.reports.iter().map(|(_, each)| size(each)).sum();
        while content.reports.len().max(content.disowned.len()) < WORKER_BATCH
            && bytes < REPORT_BYTES
            && let Some((ticket, outcome)) = self.attempts.pop_end()
        {
            bytes += outcome.as_ref().map_or(0, size);
            match outcome {
                Some(outcome) => content.reports.push((ticket, outcome)),
                None => content.disowned.push(ticket),
            }
        }
    }

    fn add_claims(&mut self, now: Time) {
        let (slots, kept) = (self.profile.all_slots(), self.backlog.slots);
        while self.unacknowledged.claims.len() < WORKER_BATCH
            && let used = self.attempts.slots_used()
            && used.all + kept < slots
            && let Some(offer) = (self.offers).pop(used.timers + kept < timer_slots(slots), now)
        {
            self.attempts.claim(offer, now);
            self.unacknowledged.claims.push(offer.ticket);
        }
    }

    fn begin_new_incarnation(&mut self) {
        self.attempts.forget_all();
        // A pure crate draws no random numbers, so the new number follows from the old.
        let caller = Caller {
            worker: self.caller.worker.clone(),
            incarnation: stable_hash(&[&self.caller.incarnation.to_le_bytes()]),
        };
        *self = WorkerSession {
            mode: match self.mode {
                Mode::Serving => Mode::Serving,
                _ => Mode::Done,
            },
            patience: self.patience,
            polls: mem::take(&mut self.polls),
            attempts: mem::replace(&mut self.attempts, Attempts::new()),
            ..WorkerSession::new(caller, self.profile.clone(), self.drain_time)
        };
    }
}

impl Unacknowledged {
    fn size(&self) -> usize {
        self.reports.len() + self.disowned.len() + self.claims.len()
    }
}

impl InFlight {
    fn can_send(&self) -> bool {
        self.sent.is_none() && self.retry_at.is_none()
    }

    /// Ends the request in flight, and gives the time at which it was sent.
    fn complete<T>(&mut self, answer: &Answer<T>, now: Time) -> Option<Time> {
        if let Some(Ok(_)) = answer {
            self.backoff = Span::ZERO;
        } else {
            self.backoff = (self.backoff + self.backoff).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            self.retry_at = Some(now + self.backoff);
        }
        self.sent.take()
    }
}
