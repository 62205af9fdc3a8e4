//! What became of a due time: a run, its shards, and their attempts.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::fan_out::FanOut;
use crate::name::{JobId, Name};
use crate::round::{Origin, Round, Step};
use crate::time::{Span, Time};
use crate::timer::Timer;
use crate::worker::WorkerId;

/// Written `12-4051`: the job, and the run's number within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub job: JobId,
    pub number: u64,
}

/// The id of one attempt. It is known before the attempt starts, so offers and claims use it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Ticket {
    pub run: RunId,
    pub shard: u32,
    /// From 1.
    pub attempt: u32,
}

/// A fencing token: it rises with every attempt in the cluster, so a receiver can refuse a stale one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Fence(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub number: u64,
    pub due: Time,
    pub cause: Cause,
    /// When it may first start, and so its order among the job's runs: the due time plus jitter, or
    /// when someone asked for it.
    pub opens: Time,
    /// When the command that made it was proposed.
    pub committed: Time,
    /// The job's revision when it was committed.
    pub revision: u64,
    /// A skipped range has none, and a fan-out only those that are under way.
    pub shards: SmallVec<[Shard; 1]>,
    pub skipped_range: Option<Box<SkippedRange>>,
    /// Only the rules of format 1 set or read this. They evicted such a run after a busy job's.
    pub sparse: bool,
    /// Its success has counted towards the job's children, and must not count again.
    pub counted: bool,
    /// A bit for each of the job's `notify` that has been told that it is late.
    pub told_late: u8,
    /// Its job's children have been told that it ended, so any further end is a re-run's.
    pub has_ended_before: bool,
    /// Set for a child's run, and for one that was triggered for a named due time.
    pub step: Option<Box<Step>>,
    pub fan_out: Option<Box<FanOut>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Schedule,
    /// The job's parents have ended.
    After,
    Manual(Arc<Manual>),
    Timer(Arc<Timer>),
    Backfill {
        by: Name,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manual {
    pub by: Name,
    pub payload: Option<Name>,
    pub idempotency_key: Name,
}

/// Due times in a row, from the run's own, that were all skipped for one reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkippedRange {
    pub through: Time,
    /// Unknown if the job changed before the planner had counted them.
    pub count: Option<u64>,
    pub reason: Reason,
    /// The number of the last run that was merged into this one.
    pub last_number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub param: Option<Name>,
    /// With `placement = "every"`, the one worker that may run it. `param` is that worker's name.
    pub pinned: Option<WorkerId>,
    pub phase: Phase,
    pub attempts: Vec<Attempt>,
    /// Set by a re-run by hand: how many attempts came before it. They do not count against `retries`.
    pub rerun_after: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Waiting {
        worker: Option<WorkerId>,
        /// Its next attempt starts no sooner.
        from: Time,
        /// No policy stands in its way, so it may be claimed once `from` has come.
        ready: bool,
    },
    /// `stop` says why its worker has been told to end it.
    Running {
        stop: Option<Reason>,
    },
    Finished(Verdict),
    /// Its attempt is running at a receiver, which must call back by then. No worker has a claim on it.
    Awaiting {
        until: Time,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub worker: Name,
    pub fence: Fence,
    pub started: Time,
    /// Final once set, even if a result comes later.
    pub verdict: Option<(Verdict, Time)>,
    /// What the worker reported. On a lost attempt it is the late result.
    pub outcome: Option<Outcome>,
}

/// How an attempt or a shard ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Succeeded,
    Failed(Reason),
    Lost(Reason),
    Cancelled(Reason),
    Skipped(Reason),
}

/// A worker's account of an attempt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    /// `Lost` if the worker ended it because its hold or its drain ran out.
    pub verdict: Verdict,
    pub code: Option<Code>,
    pub elapsed: Span,
    /// The end of the output.
    pub tail: Box<str>,
    /// How much output there was in all.
    pub output_bytes: u64,
    /// JSON. Apply moves it to the store, so no run holds one.
    pub result: Option<Box<str>>,
    /// The receiver wants no retry sooner than this.
    pub retry_after: Option<Span>,
}

/// A receiver's account of an attempt that it had accepted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Callback {
    pub ticket: Ticket,
    pub fence: Fence,
    /// With this, an attempt is not taken for one of an earlier cluster that had the same secret.
    pub due: Time,
    pub succeeded: bool,
    /// The end of the output.
    pub tail: Box<str>,
    pub output_bytes: u64,
    /// JSON.
    pub result: Option<Box<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    Exit(i32),
    Signal(i32),
    Http(u16),
}

/// The finished states are in the order in which a run takes them from its shards.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum RunState {
    Pending,
    Running,
    Failed,
    Lost,
    Cancelled,
    Skipped,
    Succeeded,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// An earlier run of the shard was still going.
    Overlap,
    /// It was more than `grace` late.
    Missed,
    NoWorker,
    Paused,
    /// The job was rescheduled or deleted while this waited.
    JobChanged,
    /// Too many of the job's runs were waiting already.
    Backlog,
    /// Its timer's `expires` passed.
    Expired,
    Timeout,
    /// The process ended with another status than 0.
    Exit,
    HttpStatus,
    /// The process could not start, the call got no answer, or the handler threw.
    Error,
    WorkerLost,
    /// The worker shut down before the attempt finished.
    WorkerStopped,
    ByHand,
    /// A newer run took its place, under `overlap = "replace"`.
    Replaced,
    /// Its timer was moved or cancelled while it waited for another attempt.
    TimerChanged,
    /// The job's parents did not end as `when` asks, or one had no run.
    Parent,
    /// A result was too large, or no JSON, or not the list of shards that a child needs.
    BadResult,
    /// Its receiver called back to say that it had failed.
    Callback,
    /// Its handler chose not to do the work.
    Declined,
}

impl Verdict {
    pub fn state(self) -> RunState {
        match self {
            Verdict::Succeeded => RunState::Succeeded,
            Verdict::Failed(_) => RunState::Failed,
            Verdict::Lost(_) => RunState::Lost,
            Verdict::Cancelled(_) => RunState::Cancelled,
            Verdict::Skipped(_) => RunState::Skipped,
        }
    }

    /// The worst is least. A handler's choice raises no alert, so it must not hide another skip.
    pub(crate) fn rank(self) -> (RunState, bool) {
        (self.state(), self == Verdict::Skipped(Reason::Declined))
    }

    pub fn reason(self) -> Option<Reason> {
        match self {
            Verdict::Succeeded => None,
            Verdict::Failed(reason)
            | Verdict::Lost(reason)
            | Verdict::Cancelled(reason)
            | Verdict::Skipped(reason) => Some(reason),
        }
    }
}

impl Run {
    /// A scheduled run with no shards yet.
    pub fn bare(number: u64, due: Time, committed: Time) -> Run {
        Run {
            number,
            due,
            cause: Cause::Schedule,
            opens: due,
            committed,
            revision: 0,
            shards: SmallVec::new(),
            skipped_range: None,
            sparse: false,
            counted: false,
            told_late: 0,
            has_ended_before: false,
            step: None,
            fan_out: None,
        }
    }

    /// The worst of its shards' verdicts. It is `None` until every shard has finished.
    pub fn verdict(&self) -> Option<Verdict> {
        if let Some(skipped_range) = &self.skipped_range {
            return Some(Verdict::Skipped(skipped_range.reason));
        }
        if let Some(fan_out) = &self.fan_out {
            return fan_out.verdict();
        }
        let mut worst = None::<Verdict>;
        for shard in &self.shards {
            let verdict = shard.verdict()?;
            if worst.is_none_or(|worst| verdict.rank() < worst.rank()) {
                worst = Some(verdict);
            }
        }
        worst
    }

    pub fn state(&self) -> RunState {
        match self.verdict() {
            Some(verdict) => verdict.state(),
            None if self.has_started() => RunState::Running,
            None => RunState::Pending,
        }
    }

    pub fn has_started(&self) -> bool {
        self.shards.iter().any(|shard| !shard.attempts.is_empty())
            || (self.fan_out.as_ref()).is_some_and(|fan_out| fan_out.started.is_some())
    }

    pub fn shard_count(&self) -> u32 {
        (self.fan_out.as_ref()).map_or(self.shards.len() as u32, |fan_out| fan_out.total)
    }

    /// Where in `shards` the shard with that index is, if the run holds it.
    pub fn position_of(&self, index: u32) -> Option<usize> {
        match &self.fan_out {
            Some(fan_out) => fan_out.indexes.binary_search(&index).ok(),
            None => Some(index as usize).filter(|position| *position < self.shards.len()),
        }
    }

    pub fn shard(&self, index: u32) -> Option<&Shard> {
        self.shards.get(self.position_of(index)?)
    }

    pub fn shard_mut(&mut self, index: u32) -> Option<&mut Shard> {
        let position = self.position_of(index)?;
        self.shards.get_mut(position)
    }

    pub fn indexed_shards(&self) -> impl Iterator<Item = (u32, &Shard)> {
        indexes(&self.fan_out).zip(&self.shards)
    }

    pub fn indexed_shards_mut(&mut self) -> impl Iterator<Item = (u32, &mut Shard)> {
        indexes(&self.fan_out).zip(&mut self.shards)
    }

    /// Whether its shards start as `concurrency` lets them, and not in the turns that `overlap` gives.
    /// They may be very many, so they also give way to other attempts on a worker.
    pub fn is_bulk(&self) -> bool {
        self.timer().is_some() || self.fan_out.is_some()
    }

    pub fn has_inputs(&self) -> bool {
        (self.step.as_ref()).is_some_and(|step| !step.inputs.is_empty())
    }

    /// Its round, given its own job.
    pub fn round(&self, job: JobId) -> Round {
        let run = RunId {
            job,
            number: self.number,
        };
        let origin = match (&self.step, &self.cause) {
            (Some(step), _) => step.origin,
            (None, Cause::Timer(_)) => Some(Origin { run, timer: true }),
            (None, Cause::Manual(_)) => Some(Origin { run, timer: false }),
            (None, _) => None,
        };
        Round {
            due: self.due,
            origin,
        }
    }

    /// It only records that a child could not begin, and gives way to a run if its round is mended.
    pub fn is_placeholder(&self) -> bool {
        self.verdict() == Some(Verdict::Skipped(Reason::Parent))
            || (self.fan_out.as_ref()).is_some_and(|fan_out| fan_out.error.is_some())
    }

    pub fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.shards.iter().flat_map(|shard| &shard.attempts)
    }

    pub fn started_at(&self) -> Option<Time> {
        let earlier = self.fan_out.as_ref().and_then(|fan_out| fan_out.started);
        (self.attempts().map(|attempt| attempt.started))
            .chain(earlier)
            .min()
    }

    /// When its last attempt ended, once the whole run has.
    pub fn finished_at(&self) -> Option<Time> {
        self.verdict()?;
        self.attempts()
            .filter_map(|attempt| Some(attempt.verdict?.1))
            .chain(self.fan_out.as_ref().and_then(|fan_out| fan_out.finished))
            .max()
    }

    /// The last due time that this record stands for.
    pub fn through(&self) -> Time {
        self.skipped_range
            .as_ref()
            .map_or(self.due, |skipped_range| skipped_range.through)
    }

    /// The last run number that this record stands for.
    pub fn last_number(&self) -> u64 {
        self.skipped_range
            .as_ref()
            .map_or(self.number, |skipped_range| skipped_range.last_number)
    }

    pub fn timer(&self) -> Option<&Arc<Timer>> {
        match &self.cause {
            Cause::Timer(timer) => Some(timer),
            _ => None,
        }
    }

    pub fn payload(&self) -> Option<&str> {
        match &self.cause {
            Cause::Timer(timer) => Some(timer.payload()).filter(|payload| !payload.is_empty()),
            Cause::Manual(manual) => manual.payload.as_deref(),
            _ => None,
        }
    }

    /// About how much memory it takes. This uses constants and not `size_of`, since in format 1 it
    /// decided what history evicted, and a log of that format must replay the same.
    pub fn weight(&self) -> u64 {
        let text = |text: Option<&str>| text.map_or(0, str::len) as u64;
        let attempts = self
            .attempts()
            .map(|attempt| 128 + text(attempt.outcome.as_ref().map(|outcome| &*outcome.tail)));
        let shards = self
            .shards
            .iter()
            .map(|shard| 80 + text(shard.param.as_deref()));
        let cause = match &self.cause {
            Cause::Timer(timer) => timer.weight(),
            Cause::Manual(manual) => {
                192 + text(self.payload()) + text(Some(&manual.idempotency_key))
            }
            _ => 0,
        };
        let inputs = (self.step.as_ref()).map_or(0, |step| 48 * step.inputs.len() as u64);
        128 + cause + inputs + shards.sum::<u64>() + attempts.sum::<u64>()
    }
}

fn indexes(fan_out: &Option<Box<FanOut>>) -> impl Iterator<Item = u32> {
    let listed = fan_out.as_ref().map_or(&[][..], |fan_out| &fan_out.indexes);
    (0..).map(|position| listed.get(position as usize).copied().unwrap_or(position))
}

impl RunState {
    pub fn has_ended(self) -> bool {
        self > RunState::Running
    }
}

impl Shard {
    pub fn verdict(&self) -> Option<Verdict> {
        match self.phase {
            Phase::Finished(verdict) => Some(verdict),
            _ => None,
        }
    }

    pub fn state(&self) -> RunState {
        match self.phase {
            Phase::Waiting { .. } => RunState::Pending,
            Phase::Running { .. } | Phase::Awaiting { .. } => RunState::Running,
            Phase::Finished(verdict) => verdict.state(),
        }
    }

    /// It awaits a callback, but nobody knows whether its call arrived.
    pub fn awaits_in_doubt(&self) -> bool {
        matches!(self.phase, Phase::Awaiting { .. })
            && (self.attempts.last()).is_some_and(|attempt| attempt.outcome.is_none())
    }

    /// The attempts since it was last re-run by hand.
    pub fn tries(&self) -> &[Attempt] {
        self.attempts
            .get(self.rerun_after.unwrap_or(0) as usize..)
            .unwrap_or_default()
    }
}

impl Attempt {
    pub fn state(&self) -> RunState {
        self.verdict
            .map_or(RunState::Running, |(verdict, _)| verdict.state())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.job.0, self.number)
    }
}

impl FromStr for RunId {
    type Err = String;

    fn from_str(text: &str) -> Result<RunId, String> {
        text.split_once('-')
            .and_then(|(job, number)| {
                Some(RunId {
                    job: JobId(job.parse().ok()?),
                    number: number.parse().ok()?,
                })
            })
            .ok_or_else(|| format!("{text:?} is not a run id, such as 12-4051"))
    }
}
