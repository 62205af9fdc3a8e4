//! Attempts that end by callback.
//!
//! Such an attempt is claimed as any other, but its worker only hands the work to a receiver. From
//! then on no worker has a claim on it, so it takes no slot and does not end with a node.
//!
//! | First comes | The attempt |
//! |---|---|
//! | an answer that accepts the call | awaits its callback |
//! | any other answer | fails, as any call does |
//! | the callback | ends, and the answer counts for nothing |
//! | the loss of its worker | awaits its callback, since the call may have arrived, but holds up no due time |
//! | its `timeout` | fails if the call was accepted, and is lost if nobody knows |

use quorate_model::{
    Attempt, Callback, JobId, Name, Outcome, Phase, Reason, Shard, Ticket, Time, Verdict, WorkerId,
};

use super::job::Job;
use crate::command::reply::Answer;
use crate::context::ApplyContext;
use crate::deadline::Deadline;
use crate::refusal::Refusal;
use crate::runs::attempts::finish_attempt;
use crate::runs::shard::is_running;
use crate::state::State;

const LOST: Verdict = Verdict::Lost(Reason::WorkerLost);

impl State {
    /// Answers `Count`, which is 0 for a repeat.
    pub(crate) fn call_back(&mut self, callback: Callback) -> Result<Answer, Refusal> {
        let job = callback.ticket.run.job;
        self.call_back_together(job, vec![callback]).remove(0)
    }

    /// Takes several callbacks of one job. Settling it reads all its open attempts, so that is done once.
    pub(crate) fn call_back_together(
        &mut self,
        id: JobId,
        callbacks: Vec<Callback>,
    ) -> Vec<Result<Answer, Refusal>> {
        let feeds = self.job(id).and_then(|job| self.fed_by(job));
        let mut callbacks = callbacks.into_iter();
        let taken = self.change_job(id, |job, context| {
            let take = |callback| job.call_back(callback, feeds.as_ref(), context);
            callbacks.by_ref().map(take).collect()
        });
        let refuse = |callback: Callback| Err(Refusal::no_run(callback.ticket.run));
        taken.unwrap_or_else(|| callbacks.map(refuse).collect())
    }
}

impl Job {
    /// Takes a worker's report of the call. `until` is when the wait for the callback ends.
    pub(super) fn take_answer(
        &mut self,
        ticket: Ticket,
        until: Time,
        mut outcome: Outcome,
        context: &mut ApplyContext,
    ) {
        let Some(shard) = self.live.shard_mut(ticket) else {
            return;
        };
        match (outcome.verdict, shard.phase) {
            (Verdict::Succeeded, Phase::Running { stop: Some(reason) }) => {
                outcome.verdict = Verdict::Cancelled(reason);
                self.finish(ticket, outcome, None, context);
            }
            (Verdict::Succeeded, _) => {
                let output = &mut self.history.output;
                output.take_from(&mut context.store, ticket, &mut outcome, context.now);
                if let Some(attempt) = shard.attempts.last_mut() {
                    attempt.outcome = Some(outcome);
                }
                await_callback(shard, until, &mut self.callbacks_due);
            }
            (Verdict::Lost(_), Phase::Running { stop: None } | Phase::Awaiting { .. }) => {
                await_callback(shard, until, &mut self.callbacks_due)
            }
            _ => self.finish(ticket, outcome, None, context),
        }
    }

    /// Gives whether the attempt goes on without the worker that is gone.
    pub(super) fn outlive_worker(
        &mut self,
        ticket: Ticket,
        worker: WorkerId,
        context: &mut ApplyContext,
    ) -> bool {
        let claim = (context.workers.get(worker)).and_then(|worker| worker.claims.get(&ticket));
        let (Some(until), Some(shard)) = (
            claim.and_then(|claim| claim.callback_by),
            self.live.running_shard(ticket),
        ) else {
            return false;
        };
        if shard.phase != (Phase::Running { stop: None }) {
            return false;
        }
        await_callback(shard, until, &mut self.callbacks_due);
        context.workers.drop_claim(worker, ticket);
        true
    }

    /// Set if the attempt went on without this worker, which may yet say what came of the call.
    pub(super) fn awaits_answer(
        &self,
        ticket: Ticket,
        worker: WorkerId,
        context: &ApplyContext,
    ) -> Option<Time> {
        let shard = self.live.get(ticket.run.number)?.shard(ticket.shard)?;
        let (Phase::Awaiting { until }, attempt) = (shard.phase, shard.attempts.last()?) else {
            return None;
        };
        let is_its_own = shard.attempts.len() == ticket.attempt as usize
            && attempt.worker == context.workers.get(worker)?.name;
        (is_its_own && attempt.outcome.is_none()).then_some(until)
    }

    fn call_back(
        &mut self,
        callback: Callback,
        feeds: Option<&Name>,
        context: &mut ApplyContext,
    ) -> Result<Answer, Refusal> {
        let ticket = callback.ticket;
        let verdict = match callback.succeeded {
            true => Verdict::Succeeded,
            false => Verdict::Failed(Reason::Callback),
        };
        // The job may not have settled since the timeout passed.
        self.expire_callbacks(context.now);
        let attempt = self.attempt_of(&callback, context)?;
        match attempt.verdict {
            Some((ended, _)) if ended == verdict => return Ok(Answer::Count(0)),
            Some((ended, at)) => return Err(too_late(ticket, ended, at)),
            None => {}
        }
        // Hours of work may hang on it, so the receiver gets the chance to send a better one.
        if callback.succeeded {
            let checked =
                self.check_result(ticket, callback.result.as_deref(), feeds, &context.store);
            checked.map_err(|fault| Refusal::invalid(0, "result", fault))?;
        }
        if let Some(worker) = context.workers.named(&attempt.worker) {
            context.workers.drop_claim(worker.id, ticket);
        }
        let answer = attempt.outcome.as_ref();
        let (tail, output_bytes) = match answer {
            Some(answer) => {
                let said = (self.history.output).take_back(&mut context.store, ticket, answer);
                join_output(&said, &callback)
            }
            None => (callback.tail, callback.output_bytes),
        };
        let outcome = Outcome {
            verdict,
            code: answer.and_then(|answer| answer.code),
            elapsed: context.now - attempt.started,
            tail,
            output_bytes,
            result: callback.result,
            retry_after: None,
        };
        self.finish(ticket, outcome, feeds, context);
        Ok(Answer::Count(1))
    }

    /// The fence tells the attempt from one of the same number that was made after this one was disowned.
    fn attempt_of(&self, callback: &Callback, context: &ApplyContext) -> Result<Attempt, Refusal> {
        let (ticket, runs) = (callback.ticket, self.runs(&context.store));
        let run = (runs
            .get(ticket.run.number)
            .filter(|run| run.due == callback.due))
        .ok_or_else(|| Refusal::no_run(ticket.run))?;
        let attempts = runs.shard(&run, ticket.shard).into_iter();
        let mut attempts = attempts.flat_map(|shard| shard.attempts);
        let attempt = attempts.find(|attempt| attempt.fence == callback.fence);
        attempt.ok_or_else(|| Refusal::NotFound(format!("run {} has no such attempt", ticket.run)))
    }

    /// Ends the attempts whose callbacks have not come in time.
    pub(super) fn expire_callbacks(&mut self, now: Time) {
        if self.callbacks_due.get().is_none_or(|due| now < due) {
            return;
        }
        self.callbacks_due = Deadline::default();
        for shard in self.live.iter_mut().flat_map(|run| &mut run.shards) {
            match shard.phase {
                Phase::Awaiting { until } if now < until => self.callbacks_due.lower_to(until),
                Phase::Awaiting { .. } => {
                    let verdict = match shard.awaits_in_doubt() {
                        true => LOST,
                        false => Verdict::Failed(Reason::Timeout),
                    };
                    let answer = take_answer_as(shard, verdict, now);
                    finish_attempt(shard, verdict, answer, &self.definition, now);
                }
                _ => {}
            }
        }
    }

    /// After a restore, nobody knows whether the old cluster got these callbacks.
    pub(super) fn give_up_callbacks(&mut self, now: Time) {
        let shards = self.live.iter_mut().flat_map(|run| &mut run.shards);
        for shard in shards.filter(|shard| is_running(shard)) {
            let answer = take_answer_as(shard, LOST, now);
            finish_attempt(shard, LOST, answer, &self.definition, now);
        }
    }

    /// After clocks ran ahead, a wait that began in the future begins now, and keeps its length.
    pub(super) fn rebase_future_callbacks(&mut self, now: Time) {
        for shard in self.live.iter_mut().flat_map(|run| &mut run.shards) {
            if let (Phase::Awaiting { until }, Some(attempt)) = (shard.phase, shard.attempts.last())
                && attempt.started > now
            {
                let until = now + (until - attempt.started);
                await_callback(shard, until, &mut self.callbacks_due);
            }
        }
    }
}

fn await_callback(shard: &mut Shard, until: Time, due: &mut Deadline) {
    shard.phase = Phase::Awaiting { until };
    due.lower_to(until);
}

/// The answer to the call, made into the outcome of an attempt that ends now.
fn take_answer_as(shard: &mut Shard, verdict: Verdict, now: Time) -> Option<Outcome> {
    let attempt = shard.attempts.last_mut()?;
    Some(Outcome {
        verdict,
        elapsed: now - attempt.started,
        ..attempt.outcome.take()?
    })
}

/// The body of the answer comes first, unless the start of the callback's own output is gone.
fn join_output(answer: &str, callback: &Callback) -> (Box<str>, u64) {
    let is_whole = callback.tail.len() as u64 == callback.output_bytes;
    let needs_break = !answer.is_empty() && !answer.ends_with('\n') && callback.output_bytes > 0;
    let first = format!("{answer}{}", if needs_break { "\n" } else { "" });
    let tail = match is_whole {
        true => format!("{first}{}", callback.tail).into(),
        false => callback.tail.clone(),
    };
    (tail, first.len() as u64 + callback.output_bytes)
}

fn too_late(ticket: Ticket, verdict: Verdict, at: Time) -> Refusal {
    let how = match verdict {
        Verdict::Succeeded => "an earlier callback said that it succeeded",
        Verdict::Failed(Reason::Callback) => "an earlier callback said that it failed",
        Verdict::Failed(Reason::Timeout) => "it timed out",
        Verdict::Failed(_) => "its call failed",
        Verdict::Lost(_) => "it was given up as lost",
        Verdict::Cancelled(_) | Verdict::Skipped(_) => "it was cancelled",
    };
    let Ticket {
        run,
        shard,
        attempt,
    } = ticket;
    Refusal::Conflict(format!(
        "attempt {attempt} of shard {shard} of run {run} ended at {at}: {how}"
    ))
}
