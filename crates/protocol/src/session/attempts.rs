//! Every attempt that a worker answers for, from its claim until the leader acknowledges its end.
//!
//! ```text
//!              granted                finished               acknowledged
//! --> Claimed ---------> Running -----------------> Ended --------------> forgotten
//!      |   |                                        ^   ^
//!      |   +----------------------------------------+   +-- told to stop an attempt that it
//!      |     granted, but by then stopped, draining         does not know: disowned
//!      |     or past its hold: disowned
//!      +--> forgotten, if the answer has no grant for it
//! ```
//!
//! A running attempt is told to end by a stop from the leader, its timeout, its hold, or the end of
//! a drain. It stays `Running` until the driver says that it has finished.
//!
//! An attempt has a slot from its claim until its end is put in an update. The leader applies an
//! update's ends before its claims, so the same update can claim that slot again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use quorate_model::{Action, Fence, Hold, Outcome, Reason, Span, Ticket, Time, Verdict};

use crate::deadlines::HoldDeadlines;
use crate::messages::{CLAIM_LEAD, Grant, Offer};

/// The time from TERM to KILL, unless the hold leaves less.
pub(super) const TIME_TO_EXIT: Span = Span::seconds(5);
const UNSTARTED: &str = "quorate: it was ended before it could start, so nothing was sent or run\n";

/// What the driver must do, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly all are starts, and a box would cost each an allocation"
)]
pub enum Command {
    /// The driver answers each with one call of the session's `finished`.
    Start(Grant, HoldDeadlines),
    /// Ask the attempt to end now, and kill it at `by`. It may be repeated with an earlier time.
    End {
        ticket: Ticket,
        by: Time,
        /// What it will be reported as.
        verdict: Verdict,
    },
    /// The lease now counts from this time.
    Renew(Time),
    /// The worker need no longer keep this attempt's output for its result.
    Release(Fence),
}

pub(super) struct Attempts {
    stages: BTreeMap<Ticket, Stage>,
    slots: SlotsUsed,
    /// When the last request that the leader has answered was sent.
    renewed: Time,
    /// When to check each running attempt next. A renewal leaves these alone, so that it costs the
    /// same however many are running. An attempt that is checked too early gets a new time.
    checks: BTreeSet<(Time, Ticket)>,
    /// How many running attempts have each `Hold::after_renewal`.
    leases: BTreeMap<Span, usize>,
    /// The ends that are not yet in an update. One without an outcome disowns its attempt.
    ends: VecDeque<(Ticket, Option<Outcome>)>,
    /// One of `ends` disowns, or is a result that the leader wants promptly.
    has_urgent_end: bool,
    last_was_process: bool,
    commands: Vec<Command>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct SlotsUsed {
    pub(super) all: u32,
    pub(super) timers: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    is_timer: bool,
}

enum Stage {
    Claimed {
        slot: Slot,
        /// When the claim was first sent, since any sending may be the one that was committed.
        sent: Time,
        stopped: bool,
    },
    Running(Running),
    Ended {
        /// `None` if it was never claimed.
        slot: Option<Slot>,
        /// `None` if the driver was never told to start it.
        fence: Option<Fence>,
    },
}

struct Running {
    slot: Slot,
    prompt: bool,
    fence: Fence,
    deadlines: HoldDeadlines,
    starts: Time,
    times_out: Time,
    /// Its time in `checks`.
    next_check: Time,
    /// Why it was told to end, and when it will be killed.
    ending: Option<(Verdict, Time)>,
}

impl Attempts {
    pub(super) fn new() -> Attempts {
        Attempts {
            stages: BTreeMap::new(),
            slots: SlotsUsed::default(),
            renewed: Time::MIN,
            checks: BTreeSet::new(),
            leases: BTreeMap::new(),
            ends: VecDeque::new(),
            has_urgent_end: false,
            last_was_process: false,
            commands: Vec::new(),
        }
    }

    pub(super) fn contains(&self, ticket: &Ticket) -> bool {
        self.stages.contains_key(ticket)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    pub(super) fn running(&self) -> usize {
        self.checks.len()
    }

    pub(super) fn slots_used(&self) -> SlotsUsed {
        self.slots
    }

    pub(super) fn shortest_lease(&self) -> Option<Span> {
        self.leases.keys().next().copied()
    }

    pub(super) fn next_check(&self) -> Option<Time> {
        self.checks.first().map(|(time, _)| *time)
    }

    pub(super) fn ends(&self) -> &VecDeque<(Ticket, Option<Outcome>)> {
        &self.ends
    }

    pub(super) fn has_urgent_end(&self) -> bool {
        self.has_urgent_end
    }

    /// Whether the last attempt to start was a process, and not an HTTP call or a handler.
    pub(super) fn last_was_process(&self) -> bool {
        self.last_was_process
    }

    pub(super) fn take_commands(&mut self) -> std::vec::Drain<'_, Command> {
        self.commands.drain(..)
    }

    /// The leader has answered a request that was sent at this time.
    pub(super) fn renew(&mut self, sent: Time) {
        if sent > self.renewed {
            self.renewed = sent;
            self.commands.push(Command::Renew(sent));
        }
    }

    pub(super) fn claim(&mut self, offer: Offer, now: Time) {
        self.slots.all += 1;
        self.slots.timers += u32::from(offer.timer);
        let claimed = Stage::Claimed {
            slot: Slot {
                is_timer: offer.timer,
            },
            sent: now,
            stopped: false,
        };
        self.stages.insert(offer.ticket, claimed);
    }

    /// Starts or disowns an attempt that was granted in the answer to an update sent at `asked`.
    pub(super) fn granted(&mut self, grant: Grant, may_start: bool, asked: Time, now: Time) {
        let ticket = grant.ticket;
        let Some(&Stage::Claimed {
            slot,
            sent,
            stopped,
        }) = self.stages.get(&ticket)
        else {
            return;
        };
        // The limit counts from the claim's last sending, since an outage may lie before that.
        let limit = grant.hold.limit.map(|limit| limit + (asked - sent));
        let deadlines = HoldDeadlines {
            claimed: sent,
            hold: Hold {
                limit,
                ..grant.hold
            },
        };
        // A renewal by a later poll does not count here: the hold may have run out before it.
        if stopped || !may_start || deadlines.end_at(asked) <= now {
            return self.disown(ticket, Some(slot));
        }
        let starts = now + grant.opens.map_or(Span::ZERO, |_| CLAIM_LEAD);
        let times_out = grant.timeout.map_or(Time::MAX, |timeout| starts + timeout);
        let next_check = times_out.min(deadlines.end_at(self.renewed));
        let running = Running {
            slot,
            prompt: grant.prompt,
            fence: grant.fence,
            deadlines,
            starts,
            times_out,
            next_check,
            ending: None,
        };
        self.stages.insert(ticket, Stage::Running(running));
        self.last_was_process = matches!(*grant.action, Action::Process(_));
        self.checks.insert((next_check, ticket));
        *self.leases.entry(grant.hold.after_renewal).or_default() += 1;
        self.commands.push(Command::Start(grant, deadlines));
    }

    /// Forgets a claim that has been answered, unless it was granted.
    pub(super) fn forget_if_refused(&mut self, ticket: &Ticket) {
        if let Some(&Stage::Claimed { slot, .. }) = self.stages.get(ticket) {
            self.stages.remove(ticket);
            self.free(slot);
        }
    }

    /// The leader wants this attempt stopped.
    pub(super) fn stop(&mut self, ticket: Ticket, now: Time) {
        match self.stages.get_mut(&ticket) {
            Some(Stage::Claimed { stopped, .. }) => *stopped = true,
            Some(Stage::Running(_)) => {
                let verdict = Verdict::Cancelled(Reason::ByHand);
                self.end(ticket, verdict, now + TIME_TO_EXIT);
            }
            Some(Stage::Ended { .. }) => {}
            None => self.disown(ticket, None),
        }
    }

    pub(super) fn end_all(&mut self, reason: Reason, by: Time) {
        for (_, ticket) in self.checks.clone() {
            self.end(ticket, Verdict::Lost(reason), by);
        }
    }

    /// Ends the attempts whose timeout or hold has run out.
    pub(super) fn check_deadlines(&mut self, now: Time) {
        while let Some(&(time, ticket)) = self.checks.first()
            && time <= now
        {
            self.checks.pop_first();
            self.check(ticket, now);
        }
    }

    pub(super) fn finished(&mut self, ticket: Ticket, outcome: Option<Outcome>) {
        let Some(stage) = self.stages.get_mut(&ticket) else {
            return;
        };
        let Stage::Running(running) = stage else {
            return;
        };
        self.checks.remove(&(running.next_check, ticket));
        let lease = running.deadlines.hold.after_renewal;
        match self.leases.get_mut(&lease) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.leases.remove(&lease)),
        }
        let outcome = running.outcome_to_report(outcome);
        self.has_urgent_end |= running.prompt || outcome.is_none();
        *stage = Stage::Ended {
            slot: Some(running.slot),
            fence: Some(running.fence),
        };
        self.ends.push_back((ticket, outcome));
    }

    /// Takes the oldest end, to be put in an update, and frees its slot.
    pub(super) fn pop_end(&mut self) -> Option<(Ticket, Option<Outcome>)> {
        let (ticket, outcome) = self.ends.pop_front()?;
        self.has_urgent_end &= !self.ends.is_empty();
        if let Some(&Stage::Ended {
            slot: Some(slot), ..
        }) = self.stages.get(&ticket)
        {
            self.free(slot);
        }
        Some((ticket, outcome))
    }

    /// The leader has acknowledged this attempt's end.
    pub(super) fn forget(&mut self, ticket: &Ticket) {
        if let Some(Stage::Ended {
            fence: Some(fence), ..
        }) = self.stages.remove(ticket)
        {
            self.commands.push(Command::Release(fence));
        }
    }

    /// Gives up every result, and keeps only the commands that the driver has yet to take.
    pub(super) fn forget_all(&mut self) {
        while let Some(&ticket) = self.stages.keys().next() {
            self.forget(&ticket);
        }
        *self = Attempts {
            commands: mem::take(&mut self.commands),
            ..Attempts::new()
        };
    }

    fn disown(&mut self, ticket: Ticket, slot: Option<Slot>) {
        self.stages
            .insert(ticket, Stage::Ended { slot, fence: None });
        self.ends.push_back((ticket, None));
        self.has_urgent_end = true;
    }

    fn free(&mut self, slot: Slot) {
        self.slots.all -= 1;
        self.slots.timers -= u32::from(slot.is_timer);
    }

    /// Ends the attempt if its time is really up, and sets its next check.
    fn check(&mut self, ticket: Ticket, now: Time) {
        let Some(Stage::Running(running)) = self.stages.get_mut(&ticket) else {
            return;
        };
        let end_at = running.deadlines.end_at(self.renewed);
        let kill_at = running.deadlines.kill_at(self.renewed);
        // If both have passed, whichever came first gives the verdict.
        let timed_out = running.times_out <= now.min(end_at);
        let if_ahead = |time: Time| if time > now { time } else { Time::MAX };
        running.next_check = if_ahead(end_at).min(if_ahead(running.times_out));
        self.checks.insert((running.next_check, ticket));
        if timed_out {
            self.end(ticket, Verdict::Failed(Reason::Timeout), now + TIME_TO_EXIT);
        }
        if end_at <= now {
            self.end(ticket, Verdict::Lost(Reason::WorkerLost), kill_at);
        }
    }

    /// If an attempt is ended more than once, the first verdict stands, and the earliest kill.
    fn end(&mut self, ticket: Ticket, verdict: Verdict, by: Time) {
        if let Some(Stage::Running(running)) = self.stages.get_mut(&ticket) {
            let (verdict, kill_at) = running.ending.get_or_insert((verdict, Time::MAX));
            if by < *kill_at {
                *kill_at = by;
                self.commands.push(Command::End {
                    ticket,
                    by,
                    verdict: *verdict,
                });
            }
        }
    }
}

impl Running {
    /// | The driver says | It was told to end as | The leader is told |
    /// |---|---|---|
    /// | lost | anything | the verdict that it was told to end with |
    /// | never began | cancelled or timed out | that verdict, with a note that nothing ran |
    /// | never began | lost, or it was not told | that it is disowned |
    /// | otherwise | | what the driver says |
    fn outcome_to_report(&self, outcome: Option<Outcome>) -> Option<Outcome> {
        match (outcome, self.ending) {
            (Some(outcome), Some((verdict, _))) if matches!(outcome.verdict, Verdict::Lost(_)) => {
                Some(Outcome { verdict, ..outcome })
            }
            (None, Some((verdict, _))) if !matches!(verdict, Verdict::Lost(_)) => Some(Outcome {
                verdict,
                code: None,
                elapsed: match verdict {
                    Verdict::Failed(Reason::Timeout) => self.times_out - self.starts,
                    _ => Span::ZERO,
                },
                tail: UNSTARTED.into(),
                output_bytes: UNSTARTED.len() as u64,
                result: None,
                retry_after: None,
            }),
            (outcome, _) => outcome,
        }
    }
}
