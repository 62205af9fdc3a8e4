//! Which runs raise an alert: a run does once when its last shard has ended, and once if it is late.
//!
//! What has been told to whom is kept as bits, one for each entry of the job's `notify`, or of its
//! namespace's default.

use quorate_model::{
    Alert, Cause, Notify, Occasion, Overlap, Reason, Run, RunId, Span, Time, Verdict, When, limits,
    stable_hash,
};
use serde::{Deserialize, Serialize};

use crate::context::ApplyContext;
use crate::deadline::Deadline;
use crate::definition::Definition;
use crate::effects::Effect;
use crate::runs::live::LiveRuns;
use crate::runs::shard::is_running;
use crate::store::encode;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AlertState {
    /// The entries that have been told of trouble since the last success, and so await a recovery.
    told_of_trouble: u8,
}

/// Enough of an entry of `notify` to know it again after an edit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    destination: u64,
    finish_within: Option<Span>,
}

/// Raises one job's alerts.
struct Raiser<'a> {
    definition: &'a Definition,
    now: Time,
    effects: &'a mut Vec<Effect>,
}

impl AlertState {
    pub(crate) fn run_finished(
        &mut self,
        definition: &Definition,
        run: &Run,
        verdict: Verdict,
        context: &mut ApplyContext,
    ) {
        // A clean-up that was not needed is no trouble.
        if verdict == Verdict::Skipped(Reason::Parent) && definition.spec().when == When::Failed {
            return;
        }
        // A default is there so that nothing fails in silence, and a job that cannot start never gets to fail.
        let spec = definition.spec();
        let is_unserved = spec.notify.is_empty()
            && match verdict {
                Verdict::Skipped(Reason::Overlap) => spec.overlap == Overlap::Queue,
                Verdict::Skipped(reason) => matches!(
                    reason,
                    Reason::NoWorker | Reason::Missed | Reason::Backlog | Reason::Expired
                ),
                _ => false,
            };
        let (entries, mut raiser) = Raiser::of(definition, context);
        for (bit, notify) in with_bits(entries) {
            let mut occasion = Occasion::of(verdict);
            if verdict == Verdict::Succeeded {
                if self.told_of_trouble & bit != 0 && notify.on.contains(&Occasion::Recovered) {
                    occasion = Some(Occasion::Recovered);
                }
                self.told_of_trouble &= !bit;
            }
            let is_wanted = |occasion: &Occasion| {
                notify.on.contains(occasion)
                    || (is_unserved && notify.on.contains(&Occasion::Failed))
            };
            if let Some(occasion) = occasion.filter(is_wanted) {
                if occasion.is_trouble() {
                    self.told_of_trouble |= bit;
                }
                raiser.raise(notify, run, occasion);
            }
        }
    }

    /// Applies `finish_within`. The finished runs must have left `live`, or they would count as late.
    pub(crate) fn check_late(
        &mut self,
        definition: &Definition,
        live: &mut LiveRuns,
        deadline: &mut Deadline,
        context: &mut ApplyContext,
    ) {
        let (entries, mut raiser) = Raiser::of(definition, context);
        for (bit, notify) in with_bits(entries) {
            let Some(within) = notify.finish_within.filter(|_| !definition.is_deleted()) else {
                continue;
            };
            for run in live.iter_mut().filter(|run| run.told_late & bit == 0) {
                if let Some(time) = late_at(run, within) {
                    self.tell_late_at(time, (bit, notify), run, deadline, &mut raiser);
                }
            }
        }
    }

    /// An attempt that ignores its `timeout` never fails, so whoever would hear of that is told that
    /// the run is late.
    pub(crate) fn check_overdue(
        &mut self,
        definition: &Definition,
        live: &mut LiveRuns,
        deadline: &mut Deadline,
        context: &mut ApplyContext,
    ) {
        let spec = definition.spec();
        let Some(timeout) = spec.timeout.filter(|_| !definition.is_deleted()) else {
            return;
        };
        let (entries, mut raiser) = Raiser::of(definition, context);
        let entries = with_bits(entries).filter(|(_, each)| each.on.contains(&Occasion::Failed));
        for (bit, notify) in entries {
            // An attempt keeps the timeout that it started with, which an edit hides.
            let is_untold =
                |run: &&mut Run| run.told_late & bit == 0 && run.revision == definition.revision();
            for run in live.iter_mut().filter(is_untold) {
                let running = run.shards.iter().filter(|shard| is_running(shard));
                let started = running
                    .filter_map(|shard| Some(shard.attempts.last()?.started))
                    .min();
                if let Some(time) = started.map(|started| started + timeout + limits::OVERDUE) {
                    self.tell_late_at(time, (bit, notify), run, deadline, &mut raiser);
                }
            }
        }
    }

    /// Raises the alert if its time has come, and otherwise has the job woken then.
    fn tell_late_at(
        &mut self,
        time: Time,
        (bit, notify): (u8, &Notify),
        run: &mut Run,
        deadline: &mut Deadline,
        raiser: &mut Raiser,
    ) {
        if time > raiser.now {
            return deadline.lower_to(time);
        }
        run.told_late |= bit;
        self.told_of_trouble |= bit;
        raiser.raise(notify, run, Occasion::Late);
    }

    /// Applies the `finish_within` at that place of `notify` to a round that has no run yet. The
    /// alert names run 0, which no job has.
    pub(crate) fn round_is_late(
        &mut self,
        definition: &Definition,
        due: Time,
        place: usize,
        context: &mut ApplyContext,
    ) {
        let (entries, mut raiser) = Raiser::of(definition, context);
        if let Some((bit, notify)) = with_bits(entries).nth(place) {
            self.told_of_trouble |= bit;
            let run = Run::bare(0, due, raiser.now);
            raiser.raise(notify, &run, Occasion::Late);
        }
    }

    pub(crate) fn has_told(&self, live: &LiveRuns) -> bool {
        self.told_of_trouble != 0 || live.iter().any(|run| run.told_late != 0)
    }

    pub(crate) fn notify_edited(
        &mut self,
        before: &[Notify],
        after: &[Notify],
        live: &mut LiveRuns,
    ) {
        if self.has_told(live) {
            self.move_bits(&fingerprints(before), &fingerprints(after), live);
        }
    }

    /// Moves each entry's bits to its place in the edited list, so that an edit repeats no alert.
    pub(crate) fn move_bits(
        &mut self,
        before: &[Fingerprint],
        after: &[Fingerprint],
        live: &mut LiveRuns,
    ) {
        let moved = |bits: u8, same: fn(&Fingerprint, &Fingerprint) -> bool| -> u8 {
            let was_told =
                |new| with_bits(before).any(|(bit, old)| bits & bit != 0 && same(old, new));
            let told = with_bits(after).filter(|(_, new)| was_told(new));
            told.map(|(bit, _)| bit).sum()
        };
        self.told_of_trouble = moved(self.told_of_trouble, |old, new| {
            old.destination == new.destination
        });
        for run in live.iter_mut().filter(|run| run.told_late != 0) {
            run.told_late = moved(run.told_late, Fingerprint::eq);
        }
    }
}

pub(crate) fn fingerprints(entries: &[Notify]) -> Box<[Fingerprint]> {
    let each = entries.iter().map(|notify| Fingerprint {
        destination: stable_hash(&[&encode(&notify.destination)]),
        finish_within: notify.finish_within,
    });
    each.collect()
}

fn with_bits<T>(entries: &[T]) -> impl Iterator<Item = (u8, &T)> {
    (0..u8::BITS).map(|place| 1 << place).zip(entries)
}

/// Whoever asks for a past time knows that it is late, and timers have `expires` instead.
fn late_at(run: &Run, within: Span) -> Option<Time> {
    let time = run.due + within;
    let is_rerun =
        run.has_ended_before || run.shards.iter().any(|shard| shard.rerun_after.is_some());
    match run.cause {
        Cause::Timer(_) | Cause::Backfill { .. } => None,
        _ if is_rerun && run.opens > time => None,
        _ if run.step.as_ref().is_some_and(|step| step.requested) && run.opens > time => None,
        _ => Some(time),
    }
}

impl<'a> Raiser<'a> {
    /// Also gives the entries of `notify` that hold for the job.
    fn of(definition: &'a Definition, context: &'a mut ApplyContext) -> (&'a [Notify], Raiser<'a>) {
        let raiser = Raiser {
            definition,
            now: context.now,
            effects: &mut context.effects,
        };
        (context.namespaces.notify_of(definition.spec()), raiser)
    }

    fn raise(&mut self, notify: &Notify, run: &Run, occasion: Occasion) {
        let alert = Alert {
            occasion,
            job: self.definition.spec().key.clone(),
            run: RunId {
                job: self.definition.id(),
                number: run.number,
            },
            due: run.due,
            verdict: run.verdict(),
            raised: self.now,
            count: 1,
        };
        let destination = notify.destination.clone();
        (self.effects).push(Effect::AlertRaised { destination, alert });
    }
}
