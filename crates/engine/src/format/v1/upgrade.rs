//! Turns a state of format 1 into one of the present format.
//!
//! Every replica does this at the same log entry, so it is as deterministic as apply. Nothing that
//! format 1 still held is lost, and from here on none of it is forgotten before its time.

use std::sync::Arc;

use quorate_model::{Cause, Reason, Run, RunId, Ticket, Time, Verdict};

use super::job::Job as OldJob;
use super::state::State as OldState;
use super::timers::{Status as OldStatus, Timers as OldTimers};
use crate::audit::AuditEntry;
use crate::deadline::Deadline;
use crate::definition::Attribution;
use crate::effects::Effect;
use crate::history::History;
use crate::jobs::job::Job;
use crate::state::State;
use crate::store::Store;
use crate::store::key::OwnerId;
use crate::timers::table::{Status, Timers};

/// Format 1 did not keep who deleted a job. No caller's name has this form.
const UPGRADE: &str = "(upgrade)";

impl OldState {
    /// All its timers and history become changes of the store, which the next checkpoint writes.
    pub fn upgrade(self) -> State {
        let mut state = State {
            children: self.children.into_iter().collect(),
            last_job: self.last_job,
            calendars: self.calendars.into_iter().collect(),
            tokens: self.tokens,
            declarations: self.declarations,
            events: self.events,
            outbox: self.outbox.upgrade(self.context.now),
            context: self.context,
            ..State::default()
        };
        let (mut entries, mut half_joined) = (Vec::new(), Vec::new());
        for (id, old) in self.jobs {
            let changes = old.history.changes.iter();
            entries.extend(changes.map(|change| AuditEntry::of_change(&old.spec().key, change)));
            for (parent, due) in &old.parents_done {
                half_joined.push((id, old.spec().key.sibling(parent), *due));
            }
            let job = upgrade_job(*old, &mut state);
            state.remember_if_deleted(&job);
            state.insert_job(job);
            // Settling gives it its place among the jobs that have a shard to offer.
            state.change_job(id, |_, _| {});
        }
        for (child, parent, due) in half_joined {
            state.resume_join(child, &parent, due);
        }
        entries.sort_by_key(|entry| entry.at);
        for entry in &entries {
            state.audit.append(&mut state.context.store, entry);
        }
        state.advance_rounds();
        state.record_effects();
        state
    }
}

fn upgrade_job(old: OldJob, state: &mut State) -> Job {
    let (owner, now, store) = (
        OwnerId(old.id().0),
        state.context.now,
        &mut state.context.store,
    );
    let evicted = (
        old.history.runs_evicted_through,
        old.history.changes_evicted_through,
    );
    let (by, is_deleted) = (UPGRADE.into(), old.definition.is_deleted());
    let mut job = Job {
        definition: old.definition,
        cursor: old.cursor,
        live: old.live,
        holds: old.holds,
        rounds: None,
        backfill: old.backfill,
        deadline: old.deadline,
        ready_sequence: None,
        calls_from: u64::MAX,
        spec_bytes: 0,
        alerts: old.alerts,
        told_default: None,
        in_window: false,
        callbacks_due: Deadline::default(),
        history: History::incomplete(owner, evicted.0, evicted.1),
        timers: Timers::with_rate_window(owner, old.timers.rate_window.clone()),
        // Format 1 did not know from which file a job came, so no prune takes it until one applies it.
        set: None,
        source: None,
        deletion: is_deleted.then_some(Attribution { by, at: now }),
    };
    for change in &old.history.changes {
        job.history.changes.push(store, change);
    }
    add_timers(&mut job, old.timers, store, now);
    for mut run in job.live.extract(|_| true) {
        adopt_run(&mut job, &mut run, store, now);
        if (run.timer()).is_some_and(|timer| !job.timers.still_wants(store, timer, run.number)) {
            job.timers.mark_unwanted(run.number);
        }
        job.live.insert(run);
    }

    let mut finished = Vec::from_iter(old.history.runs.into_iter().flatten());
    finished.sort_unstable_by_key(|(number, _)| *number);
    // Of several runs of one timer or one key, the newest speaks for it, so that goes first.
    for (_, run) in finished.iter_mut().rev() {
        adopt_run(&mut job, Arc::make_mut(run), store, now);
    }
    let mut effects = Vec::new();
    for (_, run) in finished {
        effects.extend(run.verdict().map(|verdict| Effect::RunFinished {
            job: job.spec().key.clone(),
            id: job.run_id(&run),
            run: run.clone(),
            verdict,
        }));
        job.history.add_run(store, run);
        job.history.pack(store, &job.live);
    }
    job.note_action();
    state.totals.record(store, now, &effects);
    state.totals.incomplete_through = state.totals.incomplete_through.max(evicted.0);
    job
}

fn add_timers(job: &mut Job, old: OldTimers, store: &mut Store, now: Time) {
    for (_, timer) in old.queue {
        job.timers.enqueue(store, &timer.0);
    }
    for (timer, status) in old.by_key {
        let status = match status {
            OldStatus::Queued => Status::Queued,
            OldStatus::Offered(run) => Status::Offered(run),
            OldStatus::Fired(run) => Status::Fired(run),
            OldStatus::Cancelled => Status::Cancelled,
            OldStatus::Expired(run) => Status::Expired(run),
            OldStatus::Recalled(run) => Status::Recalled(run),
        };
        job.timers.set_by_key(store, &timer.0, status, now);
    }
    for mut run in old.parked.into_values() {
        adopt_run(job, &mut run, store, now);
        job.timers.park(store, &run);
    }
}

/// Moves a run's output to the store, and remembers its idempotency key. If format 1 had forgotten
/// the run's timer, the run brings it back, so that a repeated put does not fire it again.
fn adopt_run(job: &mut Job, run: &mut Run, store: &mut Store, now: Time) {
    run.has_ended_before = run.counted;
    let (id, history): (RunId, _) = (job.run_id(run), &mut job.history);
    for (shard, index) in run.shards.iter_mut().zip(0..) {
        for (attempt, number) in shard.attempts.iter_mut().zip(1..) {
            let ticket = Ticket {
                run: id,
                shard: index,
                attempt: number,
            };
            if let Some(outcome) = &mut attempt.outcome {
                history
                    .output
                    .take_from(store, ticket, outcome, attempt.started);
            }
        }
    }
    match &run.cause {
        Cause::Manual(manual)
            if history
                .trigger_keys
                .get(store, &manual.idempotency_key)
                .is_none() =>
        {
            (history.trigger_keys).insert(store, &manual.idempotency_key, run.number, now);
        }
        Cause::Timer(timer) if job.timers.entry(store, timer.key()).is_none() => {
            let status = match run.verdict() {
                Some(Verdict::Skipped(Reason::Expired)) => Status::Expired(run.number),
                Some(Verdict::Cancelled(Reason::TimerChanged)) => Status::Recalled(run.number),
                Some(Verdict::Cancelled(_)) if !run.has_started() => Status::Cancelled,
                _ => Status::Fired(run.number),
            };
            job.timers.set(store, timer, status, now);
        }
        _ => {}
    }
}
