//! Checking a backup, and making a new cluster from one or from a surviving node's data folder.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use quorate_engine::{CursorPosition, Job, State};
use quorate_model::{Alert, Key, Time};
use quorate_raft::SavedState;
use quorate_schedule::Schedule;

use super::config::Config;
use crate::server::cluster::{StateMachine, wall_clock};

/// What a backup or a data folder holds.
pub struct Contents {
    pub cluster: String,
    /// The time of its last command.
    pub time: Time,
    pub jobs: usize,
    pub timers: usize,
    /// The term and index of its last log entry. Of several survivors, the one with the
    /// greatest position has the most writes.
    pub position: (u64, u64),
    pub uncertain_jobs: Vec<UncertainJob>,
    pub open_rounds: Vec<OpenRounds>,
    /// Each is here once, however many destinations it had yet to reach.
    pub unsent_alerts: Vec<Alert>,
    /// Further alerts, of which only the count was kept.
    pub unlisted_alerts: u64,
}

/// A child's rounds that have begun and have no run. A restore drops them.
pub struct OpenRounds {
    pub job: Key,
    pub count: usize,
    pub from: Time,
    pub through: Time,
}

/// A job that the old cluster may have run after the state was saved.
pub struct UncertainJob {
    pub job: Key,
    /// The first due time since, and how many there have been.
    pub due: Option<(Time, u64)>,
    pub unfinished_runs: usize,
    /// They are pending here and have come due, so they fire once the job is resumed.
    pub timers: usize,
}

/// Verifies all of a backup or a data folder, and says what it holds.
pub fn inspect(source: &Path) -> Result<Contents> {
    Ok(contents(&open(source)?, wall_clock()))
}

/// Fills the node's blank data folder. Also gives the new cluster's id.
pub fn restore(source: &Path, config: &Config) -> Result<(Contents, String)> {
    let (mut saved, now) = (open(source)?, wall_clock());
    let contents = contents(&saved, now);
    saved.state.state.restore(now);
    Ok((
        contents,
        quorate_raft::seed(
            &config.data_dir,
            &config.name,
            &saved.founding_settings,
            &saved.state,
        )?,
    ))
}

/// The rows stay where they are, and are read from there. Only a source of format 1, which its node
/// held in memory too, is loaded whole.
fn open(source: &Path) -> Result<SavedState<StateMachine>> {
    let mut saved: SavedState<StateMachine> = match source.is_dir() {
        true => quorate_raft::read_state(source)?,
        false => quorate_raft::verify(source)?,
    };
    saved.state.convert();
    Ok(saved)
}

fn contents(saved: &SavedState<StateMachine>, now: Time) -> Contents {
    let state = &saved.state.state;
    let jobs = || state.jobs_in(None, None);
    let (alerts, unlisted_alerts) = state.undelivered_alerts();
    let by_run = alerts
        .into_iter()
        .map(|it| ((&it.job, it.run, it.occasion), it));
    Contents {
        cluster: saved.cluster.clone(),
        time: state.now(),
        jobs: jobs().count(),
        timers: jobs().map(|job| job.timers().waiting() as usize).sum(),
        position: (saved.term, saved.index),
        uncertain_jobs: jobs()
            .filter_map(|job| uncertain_job(state, job, now))
            .collect(),
        open_rounds: jobs().filter_map(open_rounds).collect(),
        unsent_alerts: BTreeMap::from_iter(by_run).into_values().cloned().collect(),
        unlisted_alerts,
    }
}

fn open_rounds(job: &Job) -> Option<OpenRounds> {
    let rounds = job.rounds()?.open();
    Some(OpenRounds {
        job: job.spec().key.clone(),
        count: rounds.len(),
        from: rounds.first()?.due,
        through: rounds.last()?.due,
    })
}

fn uncertain_job(state: &State, job: &Job, now: Time) -> Option<UncertainJob> {
    let schedule = || Schedule::new(&job.spec().timing, state.calendar_of(job.spec())).ok();
    let first = match job.cursor().position() {
        CursorPosition::Next(due) => Some(due),
        CursorPosition::PlanFrom(time) => schedule().and_then(|schedule| schedule.next(time)),
        CursorPosition::Idle | CursorPosition::AfterRun | CursorPosition::Broken { .. } => None,
    };
    let due = first
        .filter(|first| *first <= now)
        .and_then(|first| Some((first, 1 + schedule()?.count(first, now))));
    let (unfinished_runs, timers) = (
        job.live_runs().len() + job.backfill().len(),
        job.timers().waiting_by(state.store(), now) as usize,
    );
    (due.is_some() || unfinished_runs + timers > 0).then(|| UncertainJob {
        job: job.spec().key.clone(),
        due,
        unfinished_runs,
        timers,
    })
}
