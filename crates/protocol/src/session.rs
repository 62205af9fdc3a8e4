//! The worker's side of the protocol, as a pure state machine.
//!
//! A driver sends what [`WorkerSession::poll`] and [`WorkerSession::update`] give it, carries out
//! [`WorkerSession::commands`], passes in every answer and result, and calls [`WorkerSession::tick`] at
//! [`WorkerSession::deadline`]. All times are on the worker's own monotonic clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::Arc;

use quorate_model::limits::WORKER_BATCH;
use quorate_model::{
    Action, Fence, Outcome, Profile, Reason, Span, Ticket, Time, Verdict, stable_hash,
};

use super::linger::{BUSY, Linger, Slack};
use super::offers::Offers;
use super::{
    CLAIM_LEAD, Caller, Grant, HoldDeadlines, LONGEST_WAIT, Poll, Update, Work, WorkerRejection,
};

/// From TERM to KILL, unless the hold leaves less.
pub const TIME_TO_EXIT: Span = Span::seconds(5);
/// How long a drained worker goes on trying to deliver results, unless it is told otherwise.
pub const PATIENCE_WITH_RESULTS: Span = Span::seconds(3);
/// How long it goes on trying when all that it has left to say is that it is leaving.
const PATIENCE_WITHOUT_RESULTS: Span = Span::seconds(1);
const FIRST_RETRY: Span = Span(10);
const LONGEST_RETRY: Span = Span(100);
const UNSTARTED: &str = "quorate: it was ended before it could start, so nothing was sent or run\n";

/// What came of a request: `None` if it got no answer.
pub type Answer<T> = Option<Result<T, WorkerRejection>>;

/// What the driver must do, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Each is answered by one call of [`WorkerSession::finished`].
    Start(Grant, HoldDeadlines),
    /// Ask the attempt to end now, and kill it at `by`. It may be repeated with an earlier time.
    End { ticket: Ticket, by: Time },
    /// The lease now counts from this time.
    Renew(Time),
    /// The attempt's result is no longer this worker's to keep.
    Release(Fence),
}

pub struct WorkerSession {
    caller: Caller,
    profile: Arc<Profile>,
    drain: Span,
    patience: Span,
    mode: Mode,
    /// The leader has replaced this incarnation. A new one tells the leader that the old one's
    /// attempts are dead, so nothing is sent until they are.
    replaced: bool,
    renewed: Time,
    sequence: u64,
    polls: Channel,
    updates: Channel,
    offers: Offers,
    /// Every ticket from its claim until the leader has acknowledged its end.
    held: BTreeMap<Ticket, Stage>,
    slots: Slots,
    /// When to look at each running attempt next. A renewal leaves these alone, so it costs the
    /// same however many are running; an attempt that is looked at too early gets a new time.
    alarms: BTreeSet<(Time, Ticket)>,
    /// How many running attempts have each `Hold::after_renewal`.
    leases: BTreeMap<Span, usize>,
    /// Ends not yet put in an update. `None` disowns.
    ended: VecDeque<(Ticket, Option<Outcome>)>,
    /// One of those is a disowning, or a result that is wanted promptly.
    pressing: bool,
    /// The last attempt that started was a command, of which a host starts only a few a millisecond.
    runs_commands: bool,
    linger: Linger,
    /// What has been sent and not answered.
    outbox: Outbox,
    commands: Vec<Command>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Serving,
    Draining {
        until: Time,
    },
    /// The drain has run out, and what still runs has been told to end.
    Ending,
    /// Nothing runs. `since` is when that began, or when an update was last answered.
    Leaving {
        since: Time,
    },
    Done,
}

enum Stage {
    Claimed {
        timer: bool,
        /// The first sending, since any of them may be the one that was committed.
        sent: Time,
        stopped: bool,
    },
    Running(Running),
    Ended {
        /// The slot that it keeps until its end is in an update: `Some(true)` for a timer's.
        slot: Option<bool>,
        /// Set if it was started.
        fence: Option<Fence>,
    },
}

struct Running {
    timer: bool,
    prompt: bool,
    fence: Fence,
    deadlines: HoldDeadlines,
    starts: Time,
    timeout: Time,
    alarm: Time,
    /// Why it was told to end, and when it will be killed.
    ending: Option<(Verdict, Time)>,
}

#[derive(Default)]
struct Slots {
    all: u32,
    timers: u32,
}

#[derive(Default)]
struct Outbox {
    reports: Vec<(Ticket, Outcome)>,
    disowned: Vec<Ticket>,
    claims: Vec<Ticket>,
    leaving: bool,
}

/// Requests of one kind, of which at most one is in flight.
#[derive(Default)]
struct Channel {
    sent: Option<Time>,
    retry: Option<Time>,
    backoff: Span,
}

impl WorkerSession {
    pub fn new(caller: Caller, profile: Arc<Profile>, drain: Span) -> WorkerSession {
        WorkerSession {
            caller,
            profile,
            drain,
            patience: PATIENCE_WITH_RESULTS,
            mode: Mode::Serving,
            replaced: false,
            renewed: Time::MIN,
            sequence: 0,
            polls: Channel::default(),
            updates: Channel::default(),
            offers: Offers::default(),
            held: BTreeMap::new(),
            slots: Slots::default(),
            alarms: BTreeSet::new(),
            leases: BTreeMap::new(),
            ended: VecDeque::new(),
            pressing: false,
            runs_commands: false,
            linger: Linger::default(),
            outbox: Outbox::default(),
            commands: Vec::new(),
        }
    }

    pub fn with_patience(self, patience: Span) -> WorkerSession {
        WorkerSession { patience, ..self }
    }

    /// The poll to send now, if one is due. Its answer goes to [`WorkerSession::polled`].
    pub fn poll(&mut self, now: Time) -> Option<Poll> {
        self.tick(now);
        if !self.polls.is_free() || self.is_silent() || self.outbox.leaving {
            return None;
        }
        self.polls.sent = Some(now);
        let shortest = self.leases.keys().next();
        Some(Poll {
            caller: self.caller.clone(),
            profile: self.profile.clone(),
            draining: self.mode != Mode::Serving,
            wait: shortest.map_or(LONGEST_WAIT, |lease| LONGEST_WAIT.min(Span(lease.0 / 6))),
        })
    }

    pub fn polled(&mut self, answer: Answer<Work>, now: Time) {
        let sent = self.polls.settle(&answer, now);
        let Some((work, _)) = self.accept(answer, sent, now) else {
            return;
        };
        for offer in work.offers {
            if self.mode == Mode::Serving && !self.held.contains_key(&offer.ticket) {
                self.offers.add(offer, now);
            }
        }
        for ticket in work.stops {
            match self.held.get_mut(&ticket) {
                Some(Stage::Claimed { stopped, .. }) => *stopped = true,
                Some(Stage::Running(_)) => {
                    let verdict = Verdict::Cancelled(Reason::ByHand);
                    self.end(ticket, verdict, now + TIME_TO_EXIT);
                }
                Some(Stage::Ended { .. }) => {}
                None => self.disown(ticket, None),
            }
        }
    }

    /// The update to send now, if one is due. Its answer goes to [`WorkerSession::updated`].
    pub fn update(&mut self, now: Time) -> Option<Update> {
        self.tick(now);
        let free = self.updates.is_free() && !self.is_silent();
        let slack = if free { self.slack() } else { Slack::None };
        if self.linger.holds_back(slack, now) || !free {
            return None;
        }
        self.add_ends();
        self.add_claims(now);
        let outbox = &mut self.outbox;
        outbox.leaving = matches!(self.mode, Mode::Leaving { .. })
            && outbox.claims.is_empty()
            && self.ended.is_empty();
        if outbox.size() == 0 && !outbox.leaving {
            return None;
        }
        self.linger.sent(outbox.size(), now);
        self.sequence += 1;
        self.updates.sent = Some(now);
        Some(Update {
            caller: self.caller.clone(),
            sequence: self.sequence,
            reports: outbox.reports.clone(),
            disowned: outbox.disowned.clone(),
            claims: outbox.claims.clone(),
            leaving: outbox.leaving,
        })
    }

    pub fn updated(&mut self, answer: Answer<Vec<Grant>>, now: Time) {
        let sent = self.updates.settle(&answer, now);
        let Some((grants, sent)) = self.accept(answer, sent, now) else {
            return;
        };
        let outbox = mem::take(&mut self.outbox);
        let reported = outbox.reports.iter().map(|(ticket, _)| ticket);
        for ticket in reported.chain(&outbox.disowned) {
            self.forget(ticket);
        }
        for grant in grants {
            self.take(grant, sent, now);
        }
        for ticket in &outbox.claims {
            if let Some(&Stage::Claimed { timer, .. }) = self.held.get(ticket) {
                self.held.remove(ticket);
                self.slots.free(timer);
            }
        }
        if outbox.leaving {
            self.mode = Mode::Done;
        } else if let Mode::Leaving { since } = &mut self.mode {
            *since = now;
        }
    }

    /// An attempt is over, or with `None`, surely never began.
    ///
    /// One that was cut short comes in as `Lost`, and gets the reason for which it was told to
    /// end. Any other verdict stands: the attempt finished before the order reached it.
    pub fn finished(&mut self, ticket: Ticket, outcome: Option<Outcome>) {
        let Some(stage) = self.held.get_mut(&ticket) else {
            return;
        };
        let Stage::Running(running) = stage else {
            return;
        };
        self.alarms.remove(&(running.alarm, ticket));
        let lease = running.deadlines.hold.after_renewal;
        match self.leases.get_mut(&lease) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.leases.remove(&lease)),
        }
        let outcome = match (outcome, running.ending) {
            (Some(outcome), Some((verdict, _))) if matches!(outcome.verdict, Verdict::Lost(_)) => {
                Some(Outcome { verdict, ..outcome })
            }
            (None, Some((verdict, _))) if !matches!(verdict, Verdict::Lost(_)) => Some(Outcome {
                verdict,
                code: None,
                elapsed: match verdict {
                    Verdict::Failed(Reason::Timeout) => running.timeout - running.starts,
                    _ => Span::ZERO,
                },
                tail: UNSTARTED.into(),
                output_bytes: UNSTARTED.len() as u64,
            }),
            (outcome, _) => outcome,
        };
        self.pressing |= running.prompt || outcome.is_none();
        *stage = Stage::Ended {
            slot: Some(running.timer),
            fence: Some(running.fence),
        };
        self.ended.push_back((ticket, outcome));
    }

    /// Begins to shut down. The driver drops the poll in flight, so that the next can say so at once.
    pub fn drain(&mut self, now: Time) {
        self.polls = Channel::default();
        self.offers = Offers::default();
        if self.mode == Mode::Serving {
            let until = now + self.drain;
            self.mode = Mode::Draining { until };
        }
    }

    /// Acts on every deadline that has passed.
    pub fn tick(&mut self, now: Time) {
        self.ring_alarms(now);
        for channel in [&mut self.polls, &mut self.updates] {
            channel.retry.take_if(|retry| *retry <= now);
        }
        let idle = self.running() == 0;
        if self.replaced && idle && self.polls.sent.is_none() && self.updates.sent.is_none() {
            self.reincarnate();
        }
        match self.mode {
            Mode::Draining { .. } | Mode::Ending if idle => {
                self.mode = Mode::Leaving { since: now }
            }
            Mode::Draining { until } if until <= now => {
                self.mode = Mode::Ending;
                self.end_all(Reason::WorkerStopped, now + TIME_TO_EXIT);
            }
            Mode::Leaving { since } if since + self.patience() <= now => self.mode = Mode::Done,
            _ => {}
        }
    }

    /// When to call [`WorkerSession::tick`] next, and look again for a poll or an update to send.
    pub fn deadline(&self) -> Option<Time> {
        let mode = match self.mode {
            Mode::Draining { until } => Some(until),
            Mode::Leaving { since } => Some(since + self.patience()),
            Mode::Serving | Mode::Ending | Mode::Done => None,
        };
        let alarm = self.alarms.first().map(|(alarm, _)| *alarm);
        [
            mode,
            alarm,
            self.linger.until,
            self.polls.retry,
            self.updates.retry,
        ]
        .into_iter()
        .flatten()
        .min()
        .filter(|deadline| *deadline < Time::MAX)
    }

    pub fn commands(&mut self) -> std::vec::Drain<'_, Command> {
        self.commands.drain(..)
    }

    pub fn running(&self) -> usize {
        self.alarms.len()
    }

    /// It has drained, and has either said its last word or given up trying.
    pub fn is_done(&self) -> bool {
        self.mode == Mode::Done
    }

    /// The results that the leader has not acknowledged.
    pub fn unsent(&self) -> impl Iterator<Item = (&Ticket, &Outcome)> {
        let sent = self.outbox.reports.iter();
        let waiting = self.ended.iter();
        sent.map(|(ticket, outcome)| (ticket, outcome))
            .chain(waiting.filter_map(|(ticket, outcome)| Some((ticket, outcome.as_ref()?))))
    }

    fn is_silent(&self) -> bool {
        self.replaced || self.is_done()
    }

    fn patience(&self) -> Span {
        match self.held.is_empty() {
            true => PATIENCE_WITHOUT_RESULTS,
            false => self.patience,
        }
    }

    /// Does what every answer calls for, and gives it back with its sending time if it is to be used.
    fn accept<T>(&mut self, answer: Answer<T>, sent: Option<Time>, now: Time) -> Option<(T, Time)> {
        // Before the renewal, which must not revive an attempt whose hold has run out.
        self.ring_alarms(now);
        let sent = sent.filter(|_| !self.is_silent())?;
        match answer? {
            Ok(content) => {
                if sent > self.renewed {
                    self.renewed = sent;
                    self.commands.push(Command::Renew(sent));
                }
                Some((content, sent))
            }
            Err(WorkerRejection::Replaced) => {
                self.replaced = true;
                self.end_all(Reason::WorkerLost, now);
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

    fn slack(&self) -> Slack {
        // With every slot taken, it is best to refill them half at a time.
        let has_room = self.slots.all < self.profile.slots || self.ended.len() >= self.running();
        let urgent = self.outbox.size() > 0
            || self.pressing
            || self.ended.len() >= WORKER_BATCH
            || (self.offers.has_scheduled() && has_room);
        // A timer's result makes room for another timer.
        let timers = self.offers.has_timers() || self.slots.timers > 0;
        match self.running() {
            _ if urgent || (self.ended.is_empty() && !self.offers.has_timers()) => Slack::None,
            BUSY.. if self.runs_commands || self.offers.has_scheduled() => Slack::Loaded,
            BUSY.. => Slack::Long,
            0 if timers || self.mode != Mode::Serving => Slack::None,
            _ => Slack::Brief,
        }
    }

    fn add_ends(&mut self) {
        while self.outbox.reports.len().max(self.outbox.disowned.len()) < WORKER_BATCH
            && let Some((ticket, outcome)) = self.ended.pop_front()
        {
            if let Some(&Stage::Ended {
                slot: Some(timer), ..
            }) = self.held.get(&ticket)
            {
                self.slots.free(timer);
            }
            match outcome {
                Some(outcome) => self.outbox.reports.push((ticket, outcome)),
                None => self.outbox.disowned.push(ticket),
            }
        }
        self.pressing &= !self.ended.is_empty();
    }

    fn add_claims(&mut self, now: Time) {
        while self.outbox.claims.len() < WORKER_BATCH && self.slots.all < self.profile.slots {
            let timers_too = self.slots.timers < self.profile.timer_slots();
            let Some(offer) = self.offers.next(timers_too, now) else {
                break;
            };
            self.slots.all += 1;
            self.slots.timers += u32::from(offer.timer);
            let claimed = Stage::Claimed {
                timer: offer.timer,
                sent: now,
                stopped: false,
            };
            self.held.insert(offer.ticket, claimed);
            self.outbox.claims.push(offer.ticket);
        }
    }

    /// Starts or disowns what an update that was sent at `asked` has been granted.
    fn take(&mut self, grant: Grant, asked: Time, now: Time) {
        let ticket = grant.ticket;
        let Some(&Stage::Claimed {
            timer,
            sent,
            stopped,
        }) = self.held.get(&ticket)
        else {
            return;
        };
        let deadlines = HoldDeadlines {
            claimed: sent,
            hold: grant.hold,
        };
        // A poll answered since does not count: the hold may have run out before it.
        if stopped || self.mode != Mode::Serving || deadlines.end_at(asked) <= now {
            return self.disown(ticket, Some(timer));
        }
        let starts = now + grant.opens.map_or(Span::ZERO, |_| CLAIM_LEAD);
        let timeout = grant.timeout.map_or(Time::MAX, |timeout| starts + timeout);
        let alarm = timeout.min(deadlines.end_at(self.renewed));
        let running = Running {
            timer,
            prompt: grant.prompt,
            fence: grant.fence,
            deadlines,
            starts,
            timeout,
            alarm,
            ending: None,
        };
        self.held.insert(ticket, Stage::Running(running));
        self.runs_commands = matches!(*grant.action, Action::Process(_));
        self.alarms.insert((alarm, ticket));
        *self.leases.entry(grant.hold.after_renewal).or_default() += 1;
        self.commands.push(Command::Start(grant, deadlines));
    }

    fn disown(&mut self, ticket: Ticket, slot: Option<bool>) {
        self.offers.remove(&ticket);
        self.held.insert(ticket, Stage::Ended { slot, fence: None });
        self.ended.push_back((ticket, None));
        self.pressing = true;
    }

    fn forget(&mut self, ticket: &Ticket) {
        if let Some(Stage::Ended {
            fence: Some(fence), ..
        }) = self.held.remove(ticket)
        {
            self.commands.push(Command::Release(fence));
        }
    }

    fn ring_alarms(&mut self, now: Time) {
        while let Some(&(alarm, ticket)) = self.alarms.first()
            && alarm <= now
        {
            self.alarms.pop_first();
            self.examine(ticket, now);
        }
    }

    /// Ends an attempt whose alarm has gone, if its time is really up, and sets the next alarm.
    fn examine(&mut self, ticket: Ticket, now: Time) {
        let Some(Stage::Running(running)) = self.held.get_mut(&ticket) else {
            return;
        };
        let end_at = running.deadlines.end_at(self.renewed);
        let kill_at = running.deadlines.kill_at(self.renewed);
        let timed_out = running.timeout <= now.min(end_at);
        let ahead = |time: Time| if time > now { time } else { Time::MAX };
        running.alarm = ahead(end_at).min(ahead(running.timeout));
        self.alarms.insert((running.alarm, ticket));
        if timed_out {
            self.end(ticket, Verdict::Failed(Reason::Timeout), now + TIME_TO_EXIT);
        }
        if end_at <= now {
            self.end(ticket, Verdict::Lost(Reason::WorkerLost), kill_at);
        }
    }

    /// The first reason stands, and the earliest time.
    fn end(&mut self, ticket: Ticket, verdict: Verdict, by: Time) {
        if let Some(Stage::Running(running)) = self.held.get_mut(&ticket) {
            let (_, kill_at) = running.ending.get_or_insert((verdict, Time::MAX));
            if by < *kill_at {
                *kill_at = by;
                self.commands.push(Command::End { ticket, by });
            }
        }
    }

    fn end_all(&mut self, reason: Reason, by: Time) {
        for (_, ticket) in self.alarms.clone() {
            self.end(ticket, Verdict::Lost(reason), by);
        }
    }

    fn reincarnate(&mut self) {
        while let Some(&ticket) = self.held.keys().next() {
            self.forget(&ticket);
        }
        let caller = Caller {
            worker: self.caller.worker.clone(),
            incarnation: stable_hash(&[&self.caller.incarnation.to_le_bytes()]),
        };
        *self = WorkerSession {
            mode: match self.mode {
                Mode::Serving => Mode::Serving,
                _ => Mode::Done,
            },
            polls: mem::take(&mut self.polls),
            commands: mem::take(&mut self.commands),
            ..WorkerSession::new(caller, self.profile.clone(), self.drain)
                .with_patience(self.patience)
        };
    }
}

impl Outbox {
    fn size(&self) -> usize {
        self.reports.len() + self.disowned.len() + self.claims.len()
    }
}

impl Slots {
    fn free(&mut self, timer: bool) {
        self.all -= 1;
        self.timers -= u32::from(timer);
    }
}

impl Channel {
    fn is_free(&self) -> bool {
        self.sent.is_none() && self.retry.is_none()
    }

    /// Closes the request in flight, and gives the time at which it was sent.
    fn settle<T>(&mut self, answer: &Answer<T>, now: Time) -> Option<Time> {
        if let Some(Ok(_)) = answer {
            self.backoff = Span::ZERO;
        } else {
            self.backoff = (self.backoff + self.backoff).clamp(FIRST_RETRY, LONGEST_RETRY);
            self.retry = Some(now + self.backoff);
        }
        self.sent.take()
    }
}
