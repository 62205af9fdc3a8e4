//! The state's records as the API shows them.

use std::collections::BTreeMap;

use quorate_api::wire::{self, Stamp, WorkerState};
use quorate_engine::{Attribution, Event, EventKind, Job, State, TimerView, Worker};
use quorate_model::{
    Attempt, Cause, Code, JobId, Key, Name, Phase, Reason, Run, RunId, RunState, Shard, Span,
    Token, Verdict, limits,
};

pub fn run_of(state: &State, job: &Job, record: &Run) -> wire::Run {
    run(state, job.run_id(record), &job.spec().key, record)
}

pub fn run(state: &State, id: RunId, job: &Key, run: &Run) -> wire::Run {
    let (cause, by) = match &run.cause {
        Cause::Schedule => (wire::Cause::Schedule, None),
        Cause::After => (wire::Cause::After, None),
        Cause::Manual(manual) => (wire::Cause::Manual, Some(&manual.by)),
        Cause::Timer(_) => (wire::Cause::Timer, None),
        Cause::Backfill { by } => (wire::Cause::Backfill, Some(by)),
    };
    wire::Run {
        id: id.to_string(),
        namespace: job.namespace.to_string(),
        job: job.name.to_string(),
        scheduled_at: Stamp(run.due),
        planned_at: (run.cause == Cause::Schedule && run.opens > run.due)
            .then_some(Stamp(run.opens)),
        through: run
            .skipped_range
            .as_ref()
            .map(|skipped_range| Stamp(skipped_range.through)),
        count: run
            .skipped_range
            .as_ref()
            .and_then(|skipped_range| skipped_range.count),
        cause,
        triggered_by: by.map(Name::to_string),
        timer: run.timer().map(|timer| timer.key().into()),
        timer_version: run
            .timer()
            .map(|timer| timer.version)
            .filter(|version| *version > 0),
        payload: run.payload().map(String::from),
        state: run.state(),
        reason: run.verdict().and_then(Verdict::reason),
        revision: run.revision,
        committed_at: Stamp(run.committed),
        started_at: run.started_at().map(Stamp),
        finished_at: run.finished_at().map(Stamp),
        workers: attendance(state, run),
        shard_counts: run.fan_out.as_ref().map(|_| shard_counts(run)),
        error: run
            .fan_out
            .as_ref()
            .and_then(|fan_out| text(&fan_out.error)),
        shards: shards(state, id, run, shown_shards(state, id, run)),
    }
}

/// Of a fan-out that has too many to show, those that may need a person come first.
fn shown_shards(state: &State, id: RunId, run: &Run) -> Vec<(u32, Shard)> {
    let Some(job) = state.job(id.job) else {
        return Vec::from_iter(
            run.indexed_shards()
                .map(|(index, each)| (index, each.clone())),
        );
    };
    let (runs, most) = (state.runs(job), limits::SHARDS as usize);
    if run.fan_out.is_none() || run.shard_count() as usize <= most {
        return runs.shards(run, 0, false).collect();
    }
    let mut shown = BTreeMap::from_iter(runs.shards(run, 0, true).take(most));
    for (index, shard) in runs.shards(run, 0, false) {
        if shown.len() == most {
            break;
        }
        shown.entry(index).or_insert(shard);
    }
    shown.into_iter().collect()
}

/// Shards of that run, with the ends of their attempts' output, which the state keeps apart.
pub fn shards(
    state: &State,
    id: RunId,
    run: &Run,
    mut shards: Vec<(u32, Shard)>,
) -> Vec<wire::Shard> {
    let job = state.job(id.job);
    if let Some(job) = job {
        state.runs(job).add_output(id.number, &mut shards);
    }
    // An attempt keeps the timeout that it started with, which an edit hides.
    let unedited = job.filter(|job| job.definition().revision() == run.revision);
    let timeout = unedited.and_then(|job| job.spec().timeout);
    Vec::from_iter((shards.iter()).map(|(index, each)| shard(state, *index, each, timeout)))
}

pub fn shard_counts(run: &Run) -> wire::ShardCounts {
    let mut counts = wire::ShardCounts {
        total: run.shard_count(),
        ..Default::default()
    };
    let elsewhere = run.fan_out.iter().flat_map(|fan_out| {
        let ended = (fan_out.ended.iter()).map(|(verdict, count)| (verdict.state(), *count));
        let unadmitted = fan_out.stopped.map_or(RunState::Pending, Verdict::state);
        ended.chain([(unadmitted, fan_out.total - fan_out.admitted)])
    });
    for (state, count) in elsewhere.chain(run.shards.iter().map(|shard| (shard.state(), 1))) {
        *match state {
            RunState::Pending => &mut counts.pending,
            RunState::Running => &mut counts.running,
            RunState::Failed => &mut counts.failed,
            RunState::Lost => &mut counts.lost,
            RunState::Cancelled => &mut counts.cancelled,
            RunState::Skipped => &mut counts.skipped,
            RunState::Succeeded => &mut counts.succeeded,
        } += count;
    }
    counts
}

fn attendance(state: &State, run: &Run) -> Option<wire::Attendance> {
    run.shards.first()?.pinned?;
    let is_absent = |shard: &&Shard| match shard.phase {
        Phase::Waiting { worker, .. } => {
            let worker = worker.and_then(|id| state.worker(id));
            worker.is_none_or(|worker| !worker.is_present() || worker.draining)
        }
        phase => phase == Phase::Finished(Verdict::Skipped(Reason::NoWorker)),
    };
    let succeeded = |shard: &&Shard| shard.verdict() == Some(Verdict::Succeeded);
    Some(wire::Attendance {
        expected: run.shards.len(),
        succeeded: run.shards.iter().filter(succeeded).count(),
        absent: run
            .shards
            .iter()
            .filter(is_absent)
            .filter_map(|shard| text(&shard.param))
            .collect(),
    })
}

fn shard(state: &State, index: u32, shard: &Shard, timeout: Option<Span>) -> wire::Shard {
    let (worker, retry_at) = match shard.phase {
        Phase::Waiting { worker, from, .. } => (
            worker
                .and_then(|id| state.worker(id))
                .map(|worker| &worker.name),
            (!shard.tries().is_empty()).then_some(Stamp(from)),
        ),
        _ => (shard.attempts.last().map(|attempt| &attempt.worker), None),
    };
    let has_timed_out = (shard.attempts.last().zip(timeout))
        .is_some_and(|(attempt, timeout)| state.now() > attempt.started + timeout);
    let stopping = match shard.phase {
        Phase::Running { stop } => stop.or(has_timed_out.then_some(Reason::Timeout)),
        _ => None,
    };
    wire::Shard {
        index,
        param: text(&shard.param),
        state: shard.state(),
        reason: shard.verdict().and_then(Verdict::reason),
        worker: worker.map(Name::to_string),
        retry_at,
        stopping,
        callback_by: match shard.phase {
            Phase::Awaiting { until } => Some(Stamp(until)),
            _ => None,
        },
        attempts: shard
            .attempts
            .iter()
            .zip(1..)
            .map(|(each, number)| attempt(number, each))
            .collect(),
    }
}

fn attempt(number: u32, attempt: &Attempt) -> wire::Attempt {
    let (outcome, verdict) = (
        attempt.outcome.as_ref(),
        attempt.verdict.map(|(verdict, _)| verdict),
    );
    let (exit_code, signal, http_status) = match outcome.and_then(|outcome| outcome.code) {
        Some(Code::Exit(code)) => (Some(code), None, None),
        Some(Code::Signal(signal)) => (None, Some(signal), None),
        Some(Code::Http(status)) => (None, None, Some(status)),
        None => (None, None, None),
    };
    let late = outcome
        .filter(|outcome| attempt.state() == RunState::Lost && Some(outcome.verdict) != verdict);
    wire::Attempt {
        number,
        worker: attempt.worker.to_string(),
        fence: attempt.fence.0,
        state: attempt.state(),
        reason: verdict.and_then(Verdict::reason),
        started_at: Stamp(attempt.started),
        finished_at: attempt.verdict.map(|(_, time)| Stamp(time)),
        exit_code,
        signal,
        http_status,
        output: outcome.map(|outcome| outcome.tail.to_string()),
        output_bytes: outcome.map(|outcome| outcome.output_bytes),
        late: late.map(|outcome| wire::Late {
            state: outcome.verdict.state(),
            reason: outcome.verdict.reason(),
            finished_at: Stamp(attempt.started + outcome.elapsed),
        }),
    }
}

pub fn timer(job: JobId, view: &TimerView) -> wire::Timer {
    let timer = &view.timer;
    wire::Timer {
        key: timer.key().into(),
        at: Stamp(timer.at),
        cron: (timer.recurrence.as_ref()).map(|each| each.cron.to_string()),
        timezone: (timer.recurrence.as_ref()).map(|each| each.timezone.to_string()),
        dialect: timer.recurrence.as_ref().map(|each| each.dialect),
        payload: (!timer.payload().is_empty()).then(|| timer.payload().into()),
        expires: timer.expires().map(Stamp),
        version: (timer.version > 0).then_some(timer.version),
        state: view.state,
        run: view.run.map(|number| RunId { job, number }.to_string()),
    }
}

pub fn worker(worker: &Worker) -> wire::Worker {
    let profile = &worker.profile;
    wire::Worker {
        name: worker.name.to_string(),
        group: text(&profile.group),
        handlers: profile.handlers.iter().map(Name::to_string).collect(),
        labels: profile.labels.clone(),
        since: Stamp(worker.since),
        state: worker_state(worker),
        down_since: worker.absent_since.map(Stamp),
        node: profile.node,
        shell: profile.shell,
        executor: profile.address().is_some(),
        namespace: text(&profile.namespace),
        slots: profile.slots,
        call_slots: profile.call_slots,
        attempts: worker.claims.len() as u64,
    }
}

pub fn worker_state(worker: &Worker) -> WorkerState {
    match (worker.is_present(), worker.draining) {
        (false, _) => WorkerState::Down,
        (true, true) => WorkerState::Draining,
        (true, false) => WorkerState::Up,
    }
}

/// Whether a worker may serve that namespace. `None` is every namespace.
pub fn may_serve(worker: &Worker, namespace: Option<&Name>) -> bool {
    namespace
        .zip(worker.profile.namespace.as_ref())
        .is_none_or(|(asked, own)| asked == own)
}

pub fn token(token: &Token, created: Option<&Attribution>) -> wire::Token {
    wire::Token {
        name: token.name.to_string(),
        role: token.role,
        namespace: text(&token.namespace),
        group: text(&token.group),
        expires_at: token.expires.map(Stamp),
        created_by: created.map(|attribution| attribution.by.to_string()),
        created_at: created.map(|attribution| Stamp(attribution.at)),
    }
}

pub fn event(event: &Event) -> wire::Event {
    let kind = match &event.kind {
        EventKind::JobChanged { job, by, what } => wire::EventKind::JobChanged {
            namespace: job.namespace.to_string(),
            job: job.name.to_string(),
            by: by.to_string(),
            what: what.to_string(),
        },
        EventKind::RunStarted { job, run, due } => wire::EventKind::RunStarted {
            namespace: job.namespace.to_string(),
            job: job.name.to_string(),
            run: run.to_string(),
            scheduled_at: Stamp(*due),
        },
        EventKind::RunFinished {
            job,
            run,
            due,
            verdict,
        } => wire::EventKind::RunFinished {
            namespace: job.namespace.to_string(),
            job: job.name.to_string(),
            run: run.to_string(),
            scheduled_at: Stamp(*due),
            state: verdict.state(),
            reason: verdict.reason(),
        },
        EventKind::WorkerUp { worker } => wire::EventKind::WorkerUp {
            worker: worker.to_string(),
        },
        EventKind::WorkerDown { worker } => wire::EventKind::WorkerDown {
            worker: worker.to_string(),
        },
        EventKind::LeaderElected { leader } => wire::EventKind::LeaderElected {
            leader: leader.to_string(),
        },
    };
    wire::Event {
        id: event.id,
        at: Stamp(event.at),
        kind,
    }
}

pub fn text(name: &Option<Name>) -> Option<String> {
    name.as_deref().map(String::from)
}
