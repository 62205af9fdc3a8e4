//! The request that the API makes of each thing that a person asks.

use std::sync::Arc;

use checker::rounds::Act;
use quorate_engine::{Apply, Condition, JobRequest, Put, Request, RoundAct, State};
use quorate_model::{Dialect, Recurrence, Round, Span, Time, Timer};
use quorate_planner::rounds::Graph;

/// `None` if the API would refuse it.
pub fn request(state: &State, name: &str, act: &Act, now: Time) -> Option<Request> {
    let job = state.job_named(&simulation::key(name))?;
    let of_rounds = |rounds: &[Round], act, whole| {
        let request = Graph::new(state).request(job, rounds, act, whole);
        request.ok().map(Request::Rounds)
    };
    let request = match act.clone() {
        Act::Edit(spec) => {
            let (paused, condition) = (None, Condition::Any);
            return Some(Request::Apply(Apply {
                jobs: vec![Put {
                    spec,
                    paused,
                    condition,
                }],
                ..Apply::default()
            }));
        }
        Act::TriggerAt { due, whole } => {
            return of_rounds(
                &[Round::at(due)],
                RoundAct::Trigger { payload: None },
                whole,
            );
        }
        Act::Backfill {
            times,
            again,
            whole,
        } => {
            let times = Graph::new(state).due_times(job, *times.start(), *times.end())?;
            let rounds = Vec::from_iter(times.map(Round::at));
            return of_rounds(&rounds, RoundAct::Backfill { again }, whole);
        }
        Act::Rerun {
            run, whole: true, ..
        } => {
            let (_, run) = state.run(run.parse().ok()?)?;
            return of_rounds(&[run.round(job.id())], RoundAct::Rerun, true);
        }
        Act::Rerun { run, shard, .. } => {
            let run = run.parse().ok()?;
            return Some(Request::Rerun { run, shard });
        }
        Act::Cancel { run } => return Some(Request::Cancel(run.parse().ok()?)),
        Act::Pause => JobRequest::Pause,
        Act::Resume => JobRequest::Resume { from: None },
        Act::Trigger => JobRequest::Trigger {
            payload: None,
            idempotency_key: now.to_string().into(),
        },
        Act::PutTimer { key, at, period } => {
            let timer = Timer::new(&key, "", at, None, 0);
            JobRequest::PutTimers(vec![timer.recurring(period.map(every))])
        }
        Act::CancelTimer { key } => JobRequest::CancelTimer { key, version: None },
    };
    let job = job.spec().key.clone();
    Some(Request::Job { job, request })
}

fn every(period: Span) -> Arc<Recurrence> {
    Arc::new(Recurrence {
        cron: format!("*/{} * * * * *", period.0 / 1000).into(),
        dialect: Dialect::Spring,
        timezone: "UTC".into(),
    })
}
