//! Tells the operator what a stopping worker is waiting for.

use quorate_model::{Span, Time};
use tracing::{info, warn};

use crate::driver::Runner;

const REMINDER_INTERVAL: Span = Span::seconds(30);
/// Attempts that one line names.
const NAMED: usize = 10;

pub(crate) struct DrainLog {
    drain: Option<Span>,
    /// Each is `Time::MAX` while there is no such line to come.
    next_reminder: Time,
    runs_out: Time,
}

impl DrainLog {
    pub(crate) fn new(drain: Option<Span>) -> DrainLog {
        DrainLog {
            drain,
            next_reminder: Time::MAX,
            runs_out: Time::MAX,
        }
    }

    pub(crate) fn begin(&mut self, now: Time) {
        self.next_reminder = now;
        self.runs_out = self.drain.map_or(Time::MAX, |drain| now + drain);
    }

    /// Writes the line that is due, if any.
    pub(crate) fn tick(&mut self, now: Time, runner: &impl Runner) {
        if now < self.next_reminder.min(self.runs_out) {
            return;
        }
        let has_run_out = now >= self.runs_out;
        self.next_reminder = now + REMINDER_INTERVAL;
        if has_run_out {
            (self.next_reminder, self.runs_out) = (Time::MAX, Time::MAX);
        }
        match (describe(runner), self.drain) {
            (None, _) => {}
            (Some(attempts), None) => info!("waiting for {attempts}"),
            (Some(attempts), Some(drain)) if has_run_out => {
                warn!("the drain of {drain} is over, so it is ending {attempts}")
            }
            (Some(attempts), Some(_)) => {
                info!("waiting up to {} for {attempts}", self.runs_out - now)
            }
        }
    }
}

/// Names the attempts that still run, if any do.
pub fn describe(runner: &impl Runner) -> Option<String> {
    let mut running = Vec::from_iter(runner.running());
    running.sort_unstable_by_key(|(ticket, _)| *ticket);
    let named = running.iter().take(NAMED);
    let named =
        named.map(|(ticket, job)| format!("{job} (run {}, shard {})", ticket.run, ticket.shard));
    let named = Vec::from_iter(named).join(", ");
    match running.len() {
        0 => None,
        1 => Some(format!("1 attempt: {named}")),
        count @ ..=NAMED => Some(format!("{count} attempts: {named}")),
        count => Some(format!(
            "{count} attempts: {named}, and {} more",
            count - NAMED
        )),
    }
}
