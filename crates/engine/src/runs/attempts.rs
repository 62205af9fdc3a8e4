//! The terms on which an attempt is granted, and what follows its verdict: a retry, a failover, or
//! the end of its shard.

use quorate_model::{
    Cause, Fence, Hold, Outcome, Phase, Reason, Run, Shard, Span, Spec, Ticket, Time, Trigger,
    Verdict, limits, stable_hash,
};
use quorate_protocol::{CLAIM_LEAD, Grant};

use super::live::LiveRuns;
use super::shard::waiting;
use crate::cursor::{Cursor, CursorPosition};
use crate::definition::Definition;
use crate::workers::Claim;

/// How long an attempt may go on unheard when no later due time needs its shard.
const DEFAULT_HOLD: Span = Span::hours(1);
/// A hold past the lease ends by the wall clock of whoever leads then. Two leaders' clocks may each
/// be as far off as the clock guard lets pass, in opposite ways, so the worker gives up this early.
const CLOCK_MARGIN: Span = Span(2500);
/// A timeout counts from the grant's arrival, and its attempt then has five seconds to exit.
const TIME_PAST_TIMEOUT: Span = Span::seconds(10);

/// How long before its time this attempt may be claimed.
pub(crate) fn claim_lead(spec: &Spec, run: &Run, attempt: u32) -> Span {
    match run.cause == Cause::Schedule && attempt == 1 && spec.action.may_be_claimed_early() {
        true => CLAIM_LEAD,
        false => Span::ZERO,
    }
}

/// A claim, with how long its attempt may go on if the worker is cut off.
///
/// A cut-off attempt is ended only so that another may start. So it may go on until one is needed:
///
/// | The job | The hold |
/// |---|---|
/// | has `failover` | the lease, since the shard then moves |
/// | has a next due time | the lease, and at least until that time |
/// | has a `delay` | the delay |
/// | has neither, or the run is a timer's | an hour |
pub(crate) fn new_claim(
    spec: &Spec,
    run: &Run,
    live: &LiveRuns,
    cursor: &Cursor,
    fence: Fence,
    now: Time,
) -> Claim {
    let lease = spec.lease;
    let next_scheduled = |later: &&Run| later.cause == Cause::Schedule && !later.has_started();
    let (after_renewal, at_least) = if spec.failover {
        (lease, now)
    } else if run.timer().is_some() {
        (lease.max(DEFAULT_HOLD), now)
    } else if let Some(later) = live.opening_after(run.opens).find(next_scheduled) {
        (lease, later.opens)
    } else {
        match (cursor.position(), &spec.timing.trigger) {
            (CursorPosition::Next(due), _) => (lease, due + spec.offset()),
            (CursorPosition::AfterRun, Trigger::Delay(delay)) => (lease.max(*delay), now),
            _ => (lease.max(DEFAULT_HOLD), now),
        }
    };
    Claim {
        fence,
        lease,
        after_renewal,
        at_least,
        at_most: None,
        timed_out: false,
        orphaned: false,
        callback_by: None,
    }
}

/// No attempt outlasts its `timeout`, so its hold need not.
pub(crate) fn bound_by_timeout(
    mut claim: Claim,
    started: Time,
    timeout: Option<Span>,
    now: Time,
) -> Claim {
    let Some(timeout) = timeout else {
        return claim;
    };
    if claim.lease < claim.after_renewal {
        if timeout <= claim.after_renewal {
            (claim.after_renewal, claim.at_least) = (claim.lease, Time::MAX);
        } else {
            // Even a worker in touch obeys this limit, and takes a thousandth off it for drift. So
            // the limit lies far enough past the timeout for that to come first.
            let drift = Span(timeout.0 / 500);
            claim.at_most = Some(now + timeout + drift + TIME_PAST_TIMEOUT + CLOCK_MARGIN);
        }
    }
    claim.at_least = claim.at_least.min(started + timeout);
    claim
}

/// All that a worker needs to run the attempt that it has claimed.
pub(crate) fn grant(
    spec: &Spec,
    run: &Run,
    ticket: Ticket,
    claim: Claim,
    now: Time,
) -> Option<Grant> {
    let shard = run.shard(ticket.shard)?;
    let starts = shard.attempts.last()?.started;
    let early = starts > now && claim_lead(spec, run, ticket.attempt) > Span::ZERO;
    Some(Grant {
        ticket,
        fence: claim.fence,
        hold: Hold {
            after_renewal: claim.lease.max(claim.after_renewal - CLOCK_MARGIN),
            after_claim: claim.at_least - now - CLOCK_MARGIN,
            limit: claim.at_most.map(|at_most| at_most - now - CLOCK_MARGIN),
        },
        job: spec.key.clone(),
        action: spec.action.clone(),
        // The job's is for the callback. The call itself is given no longer than any other.
        timeout: (spec.timeout).map(|timeout| match claim.callback_by {
            Some(_) => timeout.min(Spec::DEFAULT_HTTP_TIMEOUT),
            None => timeout,
        }),
        due: run.due,
        timezone: spec.timing.timezone.clone(),
        inputs: run.has_inputs().then_some(run.opens),
        opens: early.then_some(starts),
        shards: run.shard_count(),
        param: shard.param.clone(),
        timer: run.timer().map(|timer| (timer.key().into(), timer.version)),
        payload: run.payload().map(Into::into),
        manual: match (&run.cause, &run.step) {
            (Cause::After, Some(step)) => step.origin.is_some_and(|origin| origin.timer),
            (cause, _) => matches!(cause, Cause::Manual(_) | Cause::After),
        },
        has_children: false,
        prompt: !run.is_bulk() && spec.overlap.may_skip(),
    })
}

/// The bytes of users' text that a grant adds to an answer.
pub(crate) fn grant_size(grant: &Grant) -> usize {
    let texts = [&grant.payload, &grant.param].into_iter().flatten();
    grant.action.size() + texts.map(|text| text.len()).sum::<usize>()
}

/// `Some` if the shard has an attempt running, with why that has been told to end, if it has.
fn stop_of(shard: &Shard) -> Option<Option<Reason>> {
    match shard.phase {
        Phase::Running { stop } => Some(stop),
        Phase::Awaiting { .. } => Some(None),
        Phase::Waiting { .. } | Phase::Finished(_) => None,
    }
}

/// Gives the running attempt its verdict. The shard then waits for another attempt, or is finished.
pub(crate) fn finish_attempt(
    shard: &mut Shard,
    reported: Verdict,
    outcome: Option<Outcome>,
    definition: &Definition,
    now: Time,
) {
    let (Some(stop), Some(attempt)) = (stop_of(shard), shard.attempts.last_mut()) else {
        return;
    };
    let asked = outcome.as_ref().and_then(|outcome| outcome.retry_after);
    let verdict = match (reported, stop) {
        (Verdict::Cancelled(_), Some(reason)) => Verdict::Cancelled(reason),
        (Verdict::Skipped(Reason::Declined), _) => reported,
        // Only the cluster cancels, or skips for any other reason, so a worker that says so has failed.
        (Verdict::Cancelled(_) | Verdict::Skipped(_), _) => Verdict::Failed(Reason::Error),
        (verdict, _) => verdict,
    };
    // A result may wait out an election, so the worker's own measure says best when it ended.
    let ended =
        (outcome.as_ref()).map_or(now, |outcome| now.min(attempt.started + outcome.elapsed));
    attempt.verdict = Some((verdict, ended.max(attempt.started)));
    attempt.outcome = outcome;
    let fence = attempt.fence;
    shard.phase = match (retry_delay(shard, verdict, definition.spec(), fence), stop) {
        (Some(delay), None) if !definition.is_deleted() => {
            waiting(shard.pinned, now + delay.max(asked.unwrap_or(Span::ZERO)))
        }
        // The attempt failed before the stop reached it, so what was cancelled is its retry.
        (Some(_), Some(reason)) if matches!(verdict, Verdict::Failed(_)) => {
            Phase::Finished(Verdict::Cancelled(reason))
        }
        _ => Phase::Finished(verdict),
    };
}

/// The worker never started the attempt, so it leaves no record and the shard is unclaimed again.
pub(crate) fn undo_attempt(shard: &mut Shard, definition: &Definition, now: Time) {
    let Some(stop) = stop_of(shard) else {
        return;
    };
    // An early claim was ahead of the shard's time, which still stands.
    let starts = shard.attempts.pop().map_or(now, |attempt| attempt.started);
    shard.phase = match stop.or(definition.is_deleted().then_some(Reason::JobChanged)) {
        Some(reason) => Phase::Finished(Verdict::Cancelled(reason)),
        None => waiting(shard.pinned, starts.clamp(now, now + CLAIM_LEAD)),
    };
}

/// How long until the shard's next attempt, if the job allows one after this verdict. Failures
/// count against `retries` and losses against the limit on failovers, each by themselves.
fn retry_delay(shard: &Shard, verdict: Verdict, spec: &Spec, fence: Fence) -> Option<Span> {
    if verdict == Verdict::Succeeded || shard.attempts.len() >= limits::ATTEMPTS {
        return None;
    }
    let tries = shard.tries().iter();
    let alike = tries.filter(|each| each.state() == verdict.state()).count();
    match verdict {
        Verdict::Failed(_) if alike <= spec.retries as usize => {
            let doubled = (spec.backoff.0).saturating_mul(1 << alike.saturating_sub(1).min(40));
            let delay = doubled.min(limits::LONGEST_BACKOFF.0.max(spec.backoff.0));
            // Up to a quarter more, so that attempts which failed together do not return together.
            let jitter = stable_hash(&[&fence.0.to_le_bytes()]) % (delay / 4 + 1);
            Some(Span(delay) + Span(jitter))
        }
        Verdict::Lost(_) if spec.failover && alike <= limits::FAILOVERS => Some(Span::ZERO),
        _ => None,
    }
}
