//! What a run, or a skipped range, says of a due time.

use quorate_api::wire::{WhyCode, variant_name};
use quorate_engine::{ChangeKind, Outage, Quota, RunFilter};
use quorate_model::{
    Cause, Code, Key, Overlap, Phase, Reason, Run, RunState, Shard, Span, Time, Verdict,
};

use super::inquiry::{Finding, Inquiry};
use super::warnings::no_worker;
use crate::crowding::{Crowding, Resource};
use crate::input_shares::input_memory;
use crate::view::shard_counts;

/// How many runs or acts are read in search of a cause, which is nearly always among the first few.
const SEARCHED: usize = 10_000;

impl Inquiry<'_> {
    pub(super) fn explain_run(&self, run: &Run) -> Finding {
        let planned = match run.cause {
            Cause::Schedule => self.at + self.past.spec.offset(),
            Cause::Timer(_) => run.due,
            _ => run.committed,
        };
        let finding = match (run.verdict(), run.started_at()) {
            (Some(Verdict::Cancelled(reason)), _) => self.cancelled(run, reason, planned),
            (Some(Verdict::Skipped(reason)), _) => self.skipped(run, reason, planned),
            (Some(Verdict::Lost(_)), _) => self.lost(run),
            (Some(_), None) => self.without_shards(run),
            (verdict, Some(started)) => self.started(run, verdict, planned, started),
            (_, None) => self.waiting(run, planned),
        };
        Finding {
            run: Some(run.clone()),
            planned: Some(planned),
            revision: Some(run.revision),
            ..finding
        }
    }

    fn without_shards(&self, run: &Run) -> Finding {
        let answer = match run.fan_out.as_ref().and_then(|each| each.error.as_ref()) {
            Some(error) => format!("It failed before it began: {error}."),
            None => "It succeeded with nothing to do: its parent's result lists no shards.".into(),
        };
        self.finding(WhyCode::Ran, answer)
    }

    /// Those of the run's shards among which any that did not succeed are.
    fn troubled_shards<'b>(&'b self, run: &'b Run) -> impl Iterator<Item = (u32, Shard)> {
        self.runs().shards(run, 0, true).take(SEARCHED)
    }

    fn started(
        &self,
        run: &Run,
        verdict: Option<Verdict>,
        planned: Time,
        started: Time,
    ) -> Finding {
        let outage = self
            .outage_over(planned)
            .filter(|outage| started >= outage.to);
        let late = match outage {
            Some(outage) => format!(
                ", {} late, since {}",
                started - planned,
                self.no_quorum(outage)
            ),
            None if started - planned >= Span::seconds(1) => {
                let window = self.window_at(planned);
                let cause = window.map(|window| format!(", after {}", self.describe(window)));
                format!(", {} late{}", started - planned, cause.unwrap_or_default())
            }
            None => String::new(),
        };
        let (id, start) = (self.job.run_id(run), self.local(started));
        let (code, answer) = match verdict {
            None => (
                WhyCode::Running,
                format!(
                    "It is running: run {id} started at {start}{late}.{}",
                    self.awaited(run)
                ),
            ),
            Some(Verdict::Succeeded) => (
                WhyCode::Ran,
                format!("It ran and succeeded: run {id} started at {start}{late}."),
            ),
            Some(_) => (
                WhyCode::Ran,
                format!(
                    "It ran and failed: run {id} started at {start}{late}. {}",
                    failure(self.troubled_shards(run))
                ),
            ),
        };
        Finding {
            outage: outage.map(|outage| (outage.from, Some(outage.to))),
            ..self.finding(code, answer)
        }
    }

    /// A sentence on the callbacks that the run waits for, if there are any.
    fn awaited(&self, run: &Run) -> String {
        let ends = run.shards.iter().filter_map(|shard| match shard.phase {
            Phase::Awaiting { until } => Some(until),
            _ => None,
        });
        let doubt = match run.shards.iter().any(Shard::awaits_in_doubt) {
            true => " Its node was lost before the answer, so the call may not have arrived.",
            false => "",
        };
        ends.max().map_or(String::new(), |end| {
            format!(
                " Its receiver has until {} to call back.{doubt}",
                self.local(end)
            )
        })
    }

    fn lost(&self, run: &Run) -> Finding {
        let lost = self
            .troubled_shards(run)
            .find(|(_, shard)| shard.state() == RunState::Lost);
        let detail = lost.and_then(|(index, shard)| {
            let attempt = shard.attempts.last()?;
            let report = attempt
                .outcome
                .as_ref()
                .map(|outcome| match outcome.verdict.state() {
                    RunState::Lost => " The worker ended it unfinished.".to_owned(),
                    state => format!(" The worker later reported it as {}.", variant_name(state)),
                });
            let (worker, started) = (&attempt.worker, self.local(attempt.started));
            Some(format!(
                ": worker {worker} claimed shard {index} at {started}, and was lost.{}",
                report.unwrap_or_default()
            ))
        });
        self.finding(
            WhyCode::OutcomeUnknown,
            format!("Its outcome is unknown{}", detail.unwrap_or(".".into())),
        )
    }

    fn cancelled(&self, run: &Run, reason: Reason, planned: Time) -> Finding {
        let id = self.job.run_id(run);
        let acts = (self.job.history().changes()).acts(self.state.store(), run.committed);
        let acts = acts
            .take(SEARCHED)
            .filter(|change| change.kind == ChangeKind::Cancelled(id));
        let cancellation = acts.last();
        let answer = match (reason, &cancellation) {
            (Reason::JobChanged, _) => return self.job_changed(planned),
            (Reason::TimerChanged, _) => {
                format!("Run {id} made no more attempts, since its timer was moved or cancelled.")
            }
            (Reason::Replaced, _) => format!(
                "Run {id} was cancelled: a newer run replaced it, as overlap = \"replace\" asks."
            ),
            (_, Some(cancellation)) => format!(
                "Run {id} was cancelled, by {} at {}.",
                cancellation.by,
                self.local(cancellation.at)
            ),
            (_, None) => format!("Run {id} was cancelled by hand. History no longer says by whom."),
        };
        Finding {
            by: cancellation.map(|cancellation| cancellation.by.clone()),
            ..self.finding(WhyCode::Cancelled, answer)
        }
    }

    fn skipped(&self, run: &Run, reason: Reason, planned: Time) -> Finding {
        let grace = self.past.spec.grace;
        let outage = self
            .outage_over(planned + grace)
            .or(self.outage_over(planned));
        let window = self.window_at(planned + grace).or(self.window_at(planned));
        let mut finding = match (reason, outage) {
            (Reason::Missed, _) if let Some(window) = window => {
                let answer = format!(
                    "It was skipped: its grace of {grace} did not outlast {}.",
                    self.describe(window)
                );
                self.window_finding(window, answer)
            }
            (Reason::Parent, _) => self.skipped_for_parents(run),
            (Reason::Overlap, _) => self.overlapped(run, planned),
            (Reason::NoWorker, _) => {
                let cause = no_worker(self.state, self.job.spec())
                    .map(|cause| format!(" None can now: {cause}."));
                let answer = format!(
                    "No worker could run it within its grace of {grace}.{}",
                    cause.unwrap_or_default()
                );
                self.finding(WhyCode::NoWorker, answer)
            }
            (Reason::Paused, _) => {
                let pause = self
                    .revisions_since(planned)
                    .find(|change| change.kind == ChangeKind::Paused);
                let paused = self
                    .paused(run.committed.min(planned))
                    .or_else(|| self.paused(pause?.at + Span(1)));
                paused.unwrap_or_else(|| {
                    self.finding(
                        WhyCode::Paused,
                        "The job was paused before it could start.".into(),
                    )
                })
            }
            (Reason::JobChanged, _) => self.job_changed(planned),
            (Reason::Backlog, _) => {
                let answer = format!(
                    "The job had {} unfinished runs already, which is its limit.",
                    self.job.run_capacity()
                );
                self.finding(WhyCode::Backlog, answer)
            }
            (Reason::Declined, _) => {
                let id = self.job.run_id(run);
                let answer = format!(
                    "Its handler chose not to do the work. The output of run {id} may say why."
                );
                self.finding(WhyCode::Declined, answer)
            }
            (Reason::Expired, _) => self.finding(
                WhyCode::TooLate,
                "Its timer expired before it could start.".into(),
            ),
            (_, Some(outage)) => {
                let answer = format!(
                    "It was skipped: {}, and by then it was past its grace of {grace}.",
                    self.no_quorum(outage)
                );
                Finding {
                    outage: Some((outage.from, Some(outage.to))),
                    ..self.finding(WhyCode::NoQuorum, answer)
                }
            }
            (_, None) => self.finding(
                WhyCode::TooLate,
                format!("It was skipped: it could not start within its grace of {grace}."),
            ),
        };
        if run.has_started() && run.shard_count() > 1 {
            let skipped = shard_counts(run).skipped;
            finding.answer = format!(
                "{skipped} of its {} shards were skipped. {}",
                run.shard_count(),
                finding.answer
            );
        }
        finding
    }

    fn overlapped(&self, run: &Run, planned: Time) -> Finding {
        let earlier = || {
            (self.runs().before(run.number, RunFilter::ALL))
                .take(SEARCHED)
                .filter(|run| run.timer().is_none() && run.has_started())
        };
        let going =
            earlier().find(|run| run.finished_at().is_none_or(|finished| finished >= planned));
        let lost = earlier().next().filter(|run| {
            run.attempts()
                .any(|attempt| attempt.state() == RunState::Lost)
        });
        let blocked_by = (going.as_ref().or(lost.as_ref())).map(|run| self.job.run_id(run));
        let policy = variant_name(self.past.spec.overlap);
        let (code, cause) = match blocked_by {
            Some(id) if going.is_some() => (WhyCode::Overlap, format!("run {id} was still going")),
            Some(id) => (
                WhyCode::Held,
                format!("a lost attempt of run {id} may still have been running"),
            ),
            None => (WhyCode::Overlap, "an earlier run was still going".into()),
        };
        Finding {
            blocked_by,
            ..self.finding(
                code,
                format!("It was skipped: {cause}, and overlap is \"{policy}\"."),
            )
        }
    }

    fn waiting(&self, run: &Run, planned: Time) -> Finding {
        let (job, spec) = (self.job, self.job.spec());
        if let Some(finding) = self.waits_for_window(planned) {
            return finding;
        }
        if planned > self.now {
            return self.not_due_yet(planned);
        }
        if !self.quorum {
            return self.still_no_quorum();
        }
        if (run.timer().is_some() || run.cause == Cause::After)
            && let Some(paused) = self.paused(self.now)
        {
            return paused;
        }
        let in_line = run.timer().is_none() && spec.overlap != Overlap::Allow;
        if let Some(held) = job.holds().first().filter(|_| in_line) {
            let id = held.ticket.run;
            let until = held
                .until
                .map_or("its worker reports".into(), |until| self.local(until));
            let answer = format!(
                "It waits for a lost attempt of run {id}, which may still be running. The hold lasts until {until}, unless it is released."
            );
            return Finding {
                blocked_by: Some(id),
                ..self.finding(WhyCode::Held, answer)
            };
        }
        let going = job
            .live_runs()
            .iter()
            .find(|other| other.timer().is_none() && other.has_started());
        if let Some(id) = going.filter(|_| in_line).map(|other| job.run_id(other)) {
            let answer = format!("It waits its turn: run {id} is still going.");
            return Finding {
                blocked_by: Some(id),
                ..self.finding(WhyCode::Overlap, answer)
            };
        }
        if let Some(answer) = self.full_quota() {
            return self.finding(WhyCode::Pending, answer);
        }
        match no_worker(self.state, spec) {
            Some(cause) => self.finding(
                WhyCode::NoWorker,
                format!("It waits for a worker: {cause}."),
            ),
            None => self.finding(
                WhyCode::Pending,
                format!(
                    "It is committed, and waits for a worker to have room for it{}.",
                    self.crowding(run).unwrap_or_default()
                ),
            ),
        }
    }

    fn full_quota(&self) -> Option<String> {
        let mut quotas = self.state.quotas_of(self.job.spec());
        let quota = quotas.find(|quota| self.state.room_in(quota) == 0)?;
        let (used, size) = self.state.usage(&quota);
        Some(match quota {
            Quota::Pool(name) | Quota::Lock(Key { name, .. }) => {
                format!(
                    "It waits for room in pool \"{name}\", which has {used} of {size} attempts."
                )
            }
            Quota::Namespace(name) => {
                format!(
                    "It waits for room in namespace \"{name}\", which has {used} attempts in its {size} slots."
                )
            }
        })
    }

    /// What has taken the room of the worker that the run's first waiting shard is meant for.
    fn crowding(&self, run: &Run) -> Option<String> {
        let spec = self.job.spec();
        let assigned = run.shards.iter().find_map(|shard| match shard.phase {
            Phase::Waiting { worker, .. } => self.state.worker(worker?),
            _ => None,
        });
        let worker =
            assigned.or_else(|| self.state.workers().find(|worker| worker.serves(spec)))?;
        let kind = worker.profile.slot_for(spec.action.slot_kind());
        let is_needed = |each: &Crowding| match each.resource {
            Resource::Slots(each) => each == kind,
            Resource::Inputs => input_memory(self.state, self.job, run) > 0,
        };
        let crowding = (Crowding::of(self.state, worker).into_iter()).find(is_needed)?;
        Some(format!(
            ": {}",
            crowding.describe(Some(&spec.key.namespace))
        ))
    }

    pub(super) fn job_changed(&self, planned: Time) -> Finding {
        let change = self.revisions_since(planned.min(self.at)).next();
        let answer = match &change {
            Some(change) if change.kind == ChangeKind::Undeleted => format!(
                "The job was deleted then. It was brought back by {} at {}.",
                change.by,
                self.local(change.at)
            ),
            Some(change) => format!(
                "The job was changed, by {} at {}, before this could start.",
                change.by,
                self.local(change.at)
            ),
            None => "The job was changed before this could start.".into(),
        };
        Finding {
            by: change.map(|change| change.by.clone()),
            ..self.finding(WhyCode::JobChanged, answer)
        }
    }

    fn outage_over(&self, time: Time) -> Option<Outage> {
        self.state
            .outages()
            .find(|outage| (outage.from..outage.to).contains(&time))
            .copied()
    }

    fn no_quorum(&self, outage: Outage) -> String {
        format!(
            "the cluster had no quorum from {} to {}",
            self.local(outage.from),
            self.local(outage.to)
        )
    }
}

/// A sentence on the first shard that failed.
fn failure(mut shards: impl Iterator<Item = (u32, Shard)>) -> String {
    let failed = shards.find_map(|(index, mut shard)| match shard.verdict()? {
        Verdict::Failed(reason) => Some((index, reason, shard.attempts.pop()?)),
        _ => None,
    });
    let sentence = failed.map(|(index, reason, attempt)| {
        let how = match (
            reason,
            attempt.outcome.as_ref().and_then(|outcome| outcome.code),
        ) {
            (Reason::Timeout, _) => "timed out".into(),
            (Reason::Callback, _) => "was reported as failed by its receiver".into(),
            (Reason::BadResult, _) => {
                "gave a result that is too large or has the wrong form".into()
            }
            (_, Some(Code::Exit(code))) => format!("exited with status {code}"),
            (_, Some(Code::Signal(signal))) => format!("was ended by signal {signal}"),
            (_, Some(Code::Http(status))) => format!("got HTTP status {status}"),
            _ => format!("failed ({})", variant_name(reason)),
        };
        format!("Shard {index} {how} on worker {}.", attempt.worker)
    });
    sentence.unwrap_or_default()
}
