//! The parts that histories are made of.

use std::sync::Arc;

use checker::{Ask, Call, Execution, Fault, History, Sighting, Told};
use quorate_api::document::{Defaults, JobFile};
use quorate_api::wire::{Attempt, Cause, Run, Shard, Stamp};
use quorate_model::{Action, Http, HttpOptions, Reason, RunState, Time};

pub fn second(count: i64) -> Time {
    Time(count * 1000)
}

pub fn call(ask: Ask, sent: i64, answered: i64, told: Told) -> Call {
    Call {
        job: "j".into(),
        ask,
        sent: second(sent),
        answered: second(answered),
        told,
    }
}

/// Job `j`, which is created at second 1 and has a grace of 5 seconds.
pub fn job(fields: &str) -> History {
    let text = format!(
        "[[job]]\nname = 'j'\nshell = 'work'\ndescription = 'first'\ngrace = '5s'\n{fields}"
    );
    let defaults = Defaults {
        namespace: "default".into(),
        timezone: "UTC".into(),
    };
    let job = JobFile::parse(&text, "jobs.toml").unwrap().jobs.remove(0);
    let (spec, paused) = job.into_spec(&defaults).unwrap();
    let spec = Arc::new(spec);
    History {
        calls: vec![call(Ask::Put { spec, paused }, 1, 1, first_revision())],
        healed: second(1000),
        ..History::default()
    }
}

pub fn first_revision() -> Told {
    Told::Job(Sighting {
        description: "first".into(),
        revision: 1,
        paused: false,
    })
}

/// A run that was due at second 100.
pub fn skipped(cause: Cause, reason: Reason, committed: i64) -> Run {
    Run {
        id: "1-1".into(),
        namespace: "default".into(),
        job: "j".into(),
        scheduled_at: Stamp(second(100)),
        planned_at: None,
        through: None,
        count: None,
        cause,
        triggered_by: None,
        timer: None,
        timer_version: None,
        payload: None,
        state: RunState::Skipped,
        reason: Some(reason),
        revision: 1,
        committed_at: Stamp(second(committed)),
        started_at: None,
        finished_at: None,
        workers: None,
        shard_counts: None,
        error: None,
        shards: vec![Shard {
            index: 0,
            param: None,
            state: RunState::Skipped,
            reason: Some(reason),
            worker: None,
            retry_at: None,
            stopping: None,
            attempts: Vec::new(),
            callback_by: None,
        }],
    }
}

/// A run with one attempt on worker `a`, which started when it was due.
pub fn ran(state: RunState, started: i64, ended: i64) -> Run {
    let reason = (state == RunState::Lost).then_some(Reason::WorkerLost);
    let mut run = Run {
        id: "2-1".into(),
        scheduled_at: Stamp(second(started)),
        state,
        reason,
        ..skipped(Cause::Schedule, Reason::Missed, started)
    };
    let shard = &mut run.shards[0];
    (shard.state, shard.reason) = (state, reason);
    shard.attempts.push(Attempt {
        number: 1,
        worker: "a".into(),
        fence: 1,
        state,
        reason,
        started_at: Stamp(second(started)),
        finished_at: Some(Stamp(second(ended))),
        exit_code: None,
        signal: None,
        http_status: None,
        output: None,
        output_bytes: None,
        late: None,
    });
    run
}

/// It touches the quorum for a second.
pub fn fault(at: i64) -> Fault {
    Fault {
        kind: "kill".into(),
        detail: String::new(),
        from: second(at),
        to: second(at + 1),
        struck: Vec::new(),
        quorum: true,
        skew: 0,
    }
}

/// It strikes one worker for a second, and spares the quorum.
pub fn fault_of(worker: &str, at: i64) -> Fault {
    Fault {
        struck: vec![worker.into()],
        quorum: false,
        ..fault(at)
    }
}

/// An attempt that is running when the grace of the skipped run ends.
pub fn running(job: &str) -> Execution {
    Execution {
        job: job.into(),
        run: "2-1".into(),
        due: second(90),
        shard: 0,
        param: None,
        attempt: 1,
        fence: 1,
        worker: "a".into(),
        timer: None,
        payload: None,
        started: second(90),
        alive: second(110),
        succeeded: Some(true),
        by_receiver: false,
        inputs: None,
        result: None,
    }
}

/// Gives the history's job an HTTP call as its action.
pub(crate) fn make_http(history: &mut History, options: Option<HttpOptions>) {
    if let Ask::Put { spec, .. } = &mut history.calls[0].ask {
        Arc::make_mut(spec).action = Arc::new(Action::Http(Http {
            url: "http://host/".into(),
            method: "POST".into(),
            headers: Default::default(),
            body: None,
            result: false,
            options: options.map(Box::new),
        }));
    }
}
