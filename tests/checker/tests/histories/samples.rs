//! The parts that histories are made of.

use std::sync::Arc;

use checker::{Ask, Call, Execution, History, Sighting, Told};
use quorate_api::document::{Defaults, JobFile};
use quorate_api::wire::{Cause, Run, Stamp};
use quorate_model::{Reason, RunState, Time};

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
        shards: Vec::new(),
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
    }
}
