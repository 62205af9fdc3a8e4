//! The jobs, and what clients ask of them, drawn from a seed.

use std::sync::Arc;

use quorate_model::{
    Action, Dialect, Key, Missed, Name, Overlap, Placement, Process, Program, Shards, Span, Spec,
    Time, Trigger,
};

use crate::Random;
use crate::history::{Ask, Call, Told};

/// Each unanswered write doubles the search for a linear order, so a job is only read after these.
const UNANSWERED_WRITES: u32 = 5;
const TIMER_KEYS: u64 = 6;
/// The job that nearly always has attempts running on most workers, and fails them over.
const LONG_RUNNING_JOB: usize = 4;

/// How hard the jobs are driven.
pub struct Pace {
    pub jobs: usize,
    /// In seconds. Each divides a minute.
    pub periods: &'static [u64],
    pub leases: &'static [Span],
    /// An attempt runs this with two more arguments: the longest that it may take in milliseconds,
    /// and the percentage of attempts that fail.
    pub command: Vec<String>,
}

pub struct Workload {
    random: Random,
    pace: Pace,
    jobs: Vec<Job>,
    serial: u64,
}

struct Job {
    spec: Arc<Spec>,
    /// It is deleted now and then, which takes its runs out of the cluster's history.
    fleeting: bool,
    unanswered: u32,
    /// The runs that a client saw last.
    runs: Vec<String>,
}

impl Workload {
    pub fn new(seed: u64, pace: Pace) -> Workload {
        let mut workload = Workload {
            random: Random(seed),
            pace,
            jobs: Vec::new(),
            serial: 0,
        };
        for index in 0..workload.pace.jobs {
            let job = Job {
                spec: Arc::new(workload.draw_spec(index)),
                fleeting: index % 4 == 3,
                unanswered: 0,
                runs: Vec::new(),
            };
            workload.jobs.push(job);
        }
        workload
    }

    /// The calls that create the jobs, to be made in this order.
    pub fn opening(&self) -> Vec<(Name, Ask)> {
        let put = |job: &Job| {
            let (spec, paused) = (job.spec.clone(), None);
            (spec.key.name.clone(), Ask::Put { spec, paused })
        };
        self.jobs.iter().map(put).collect()
    }

    /// The calls that leave no job paused.
    pub fn closing(&self) -> Vec<(Name, Ask)> {
        self.names().map(|name| (name, Ask::Resume)).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.jobs.iter().map(|job| job.spec.key.name.clone())
    }

    pub fn next(&mut self, now: Time) -> (Name, Ask) {
        let index = self.random.below(self.jobs.len() as u64) as usize;
        self.serial += 1;
        let (job, random) = (&self.jobs[index], &mut self.random);
        let (name, writable) = (
            job.spec.key.name.clone(),
            job.unanswered < UNANSWERED_WRITES,
        );
        let key: Name = format!("t{}", self.serial / 100 * 10 + random.below(TIMER_KEYS)).into();
        let ask = match random.below(100) {
            0..10 if writable => self.edit(index),
            10..13 if writable && job.fleeting => Ask::Delete,
            13..22 if writable && job.fleeting => self.edit(index),
            10..13 if writable => Ask::Pause,
            13..22 if writable => Ask::Resume,
            22..28 => Ask::Trigger {
                payload: self.serial.to_string().into(),
            },
            28..46 => {
                let at = now - Span(500) + random.span(Span::seconds(4));
                // The last two digits tell it from the others that are near in time.
                let at = Time(at.0 - at.0 % 100 + self.serial as i64 % 100);
                let expires = random.chance(20).then(|| at + Span::seconds(2));
                Ask::PutTimer { key, at, expires }
            }
            46..52 => Ask::CancelTimer { key },
            52..56 if !job.runs.is_empty() => Ask::Cancel {
                run: random.pick(&job.runs),
            },
            56..59 if !job.runs.is_empty() => Ask::Rerun {
                run: random.pick(&job.runs),
            },
            52..68 => Ask::Runs,
            _ => Ask::Get,
        };
        (name, ask)
    }

    pub fn learn(&mut self, call: &Call) {
        let mut jobs = self.jobs.iter_mut();
        let Some(job) = jobs.find(|job| job.spec.key.name == call.job) else {
            return;
        };
        match &call.told {
            Told::Unknown if call.ask.changes_job() => job.unanswered += 1,
            Told::Runs(runs) => job.runs = runs.iter().map(|run| run.id.clone()).collect(),
            _ => {}
        }
    }

    fn edit(&mut self, index: usize) -> Ask {
        let (fresh, old) = (self.draw_spec(index), &self.jobs[index]);
        let mut spec = Spec {
            description: fresh.description.clone(),
            ..Spec::clone(&old.spec)
        };
        match self.random.below(10) {
            0..2 => spec.timing = fresh.timing,
            2..4 => (spec.shards, spec.placement) = (fresh.shards, fresh.placement),
            // The checker allows what any of a job's policies did, so half the jobs keep theirs.
            4 if index % 2 == 1 => spec = fresh,
            _ => {}
        }
        let paused = (old.fleeting && self.random.chance(40)).then(|| self.random.chance(40));
        let spec = Arc::new(spec);
        self.jobs[index].spec = spec.clone();
        Ask::Put { spec, paused }
    }

    fn draw_spec(&mut self, index: usize) -> Spec {
        self.serial += 1;
        let random = &mut self.random;
        let (seconds, lease) = (
            random.pick(self.pace.periods),
            random.pick(self.pace.leases),
        );
        let period = Span::seconds(seconds);
        let work = match index {
            LONG_RUNNING_JOB => [30_000, 0],
            _ => [
                random.pick(&[100, period.0, 4 * period.0]),
                random.pick(&[0, 0, 30]),
            ],
        };
        let words = self.pace.command.iter().cloned();
        let action = Action::Process(Process {
            program: Program::Command(words.chain(work.map(|n| n.to_string())).collect()),
            env: Default::default(),
            dir: None,
            user: None,
            stdin: None,
        });
        let key = Key::new("default", &format!("j{index}"));
        let mut spec = Spec::new(key, "UTC".into(), action);
        spec.description = Some(format!("version {}", self.serial).into());
        spec.timing.trigger = match random.below(10) {
            0..2 if index % 3 == 2 => Trigger::After(vec!["j0".into()]),
            0 => Trigger::Delay(period),
            1 if index > 1 => Trigger::None,
            2..4 => Trigger::Cron {
                expression: format!("*/{seconds} * * * * *").into(),
                dialect: Dialect::Spring,
            },
            _ => Trigger::Every(period),
        };
        if matches!(spec.timing.trigger, Trigger::Every(_)) && random.chance(15) {
            spec.timing.jitter = Span(period.0 / 2);
        }
        use Placement::{Every, Hash, LeastBusy, Oldest, Spread};
        spec.placement = random.pick(&[Spread, Spread, Oldest, Every, Hash, LeastBusy]);
        if spec.placement != Every {
            spec.shards = Shards::Count(random.pick(&[1, 1, 2, 3]));
        }
        spec.per_worker = random.chance(10).then_some(2);
        use Overlap::{Allow, Latest, Queue, Replace, Skip};
        spec.overlap = random.pick(&[Queue, Queue, Latest, Skip, Replace, Allow]);
        spec.missed = random.pick(&[Missed::Latest, Missed::All, Missed::Skip]);
        spec.grace = Span::seconds(random.pick(&[2, 5, 30]));
        spec.retries = random.pick(&[0, 0, 1, 2]);
        spec.backoff = Span(random.pick(&[100, 1000]));
        spec.timeout = random.chance(15).then_some(period);
        (spec.failover, spec.lease) = (random.chance(40), lease);
        spec.concurrency = random.pick(&[1, 2, 256]);
        spec.rate = random.chance(20).then_some(3);
        if index == LONG_RUNNING_JOB {
            (spec.timing.trigger, spec.timing.jitter) = (Trigger::Every(Span(1000)), Span::ZERO);
            (spec.shards, spec.placement, spec.overlap) = (Shards::Count(4), Spread, Skip);
            (spec.failover, spec.lease, spec.timeout) = (true, self.pace.leases[0], None);
        }
        spec
    }
}
