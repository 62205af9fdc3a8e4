//! The jobs, and what clients ask of them, drawn from a seed.

use std::sync::Arc;

use quorate_model::{
    Action, Dialect, Key, Missed, Name, Notify, Overlap, Placement, Shards, Span, Spec, Time,
    Trigger,
};

use crate::Random;
use crate::history::{Ask, Call, Told};
use crate::receiver::CALLBACK_TIMEOUTS;

/// Each unanswered write doubles the search for a linear order, so a job is only read after these.
const UNANSWERED_WRITES: u32 = 5;
/// A job has this many keys in use at a time. The requests about the odd ones have versions.
const TIMER_KEYS: u64 = 4;
/// Half of all repeats are of one of this many newest requests, whose timers may still be pending.
const RECENT_REQUESTS: usize = 6;
const CLOSING_REPEATS: usize = 30;
/// The job that nearly always has attempts running on most workers, and fails them over.
pub const LONG_RUNNING_JOB: usize = 4;

/// How hard the jobs are driven.
pub struct Pace {
    pub jobs: usize,
    /// In seconds. Each divides a minute.
    pub periods: &'static [u64],
    pub leases: &'static [Span],
    pub action: DrawAction,
    /// Of every second job.
    pub notify: Vec<Notify>,
}

/// Takes a job's number, the longest that an attempt may take in milliseconds, and the percentage of
/// attempts that fail.
pub type DrawAction = Box<dyn Fn(usize, u64, u64) -> Action + Send>;

pub struct Workload {
    random: Random,
    pace: Pace,
    jobs: Vec<Job>,
    /// The jobs that clients create, and then leave alone.
    steady: Vec<Arc<Spec>>,
    serial: u64,
    /// The puts, cancels and triggers so far, any of which may come again.
    sent: Vec<(Name, Ask)>,
    /// The puts that a cancel has overtaken, and that have yet to arrive.
    overtaken: Vec<(Name, Ask)>,
}

struct Job {
    spec: Arc<Spec>,
    /// It is deleted now and then, and a new job of its name has none of its runs.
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
            steady: Vec::new(),
            serial: 0,
            sent: Vec::new(),
            overtaken: Vec::new(),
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

    pub fn add_steady_job(&mut self, mut spec: Spec) {
        spec.description.get_or_insert_with(|| "steady".into());
        self.steady.push(Arc::new(spec));
    }

    /// The calls that create the jobs, to be made in this order.
    pub fn opening(&self) -> Vec<(Name, Ask)> {
        let put = |spec: &Arc<Spec>| {
            let (spec, paused) = (spec.clone(), None);
            (spec.key.name.clone(), Ask::Put { spec, paused })
        };
        self.specs().map(put).collect()
    }

    /// The calls that leave no job paused.
    pub fn closing(&self) -> Vec<(Name, Ask)> {
        self.names().map(|name| (name, Ask::Resume)).collect()
    }

    /// Old requests that come once more when all the faults are over. They may be refused.
    pub fn late_repeats(&mut self) -> Vec<(Name, Ask)> {
        let mut asks = std::mem::take(&mut self.overtaken);
        asks.extend((0..CLOSING_REPEATS.min(self.sent.len())).map(|_| self.repeat()));
        asks
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.specs().map(|spec| spec.key.name.clone())
    }

    fn specs(&self) -> impl Iterator<Item = &Arc<Spec>> {
        self.jobs.iter().map(|job| &job.spec).chain(&self.steady)
    }

    pub fn next(&mut self, now: Time) -> (Name, Ask) {
        if !self.sent.is_empty() && self.random.chance(15) {
            return self.repeat();
        }
        let (job, ask) = match self.overtaken.pop_if(|_| self.random.chance(30)) {
            Some(put) => put,
            None => self.draw_request(now),
        };
        if ask.is_repeatable() {
            self.sent.push((job.clone(), ask.clone()));
        }
        (job, ask)
    }

    /// A client's retry, a delayed copy, or a put from a database that has rounded its time.
    fn repeat(&mut self) -> (Name, Ask) {
        let among = self.random.pick(&[RECENT_REQUESTS, self.sent.len()]);
        let (job, mut ask) =
            (self.random).pick(&self.sent[self.sent.len().saturating_sub(among)..]);
        if let Ask::PutTimer { at, .. } = &mut ask
            && self.random.chance(25)
        {
            // It keeps the two digits that tell it from other puts.
            at.0 -= at.0 % 1000 - at.0 % 100;
        }
        (job, ask)
    }

    fn draw_request(&mut self, now: Time) -> (Name, Ask) {
        let index = self.random.below(self.jobs.len() as u64) as usize;
        self.serial += 1;
        let (job, random) = (&self.jobs[index], &mut self.random);
        let (name, writable) = (
            job.spec.key.name.clone(),
            job.unanswered < UNANSWERED_WRITES,
        );
        let ask = match random.below(100) {
            0..10 if writable => self.edit(index),
            10..13 if writable && job.fleeting => Ask::Delete,
            13..17 if writable && job.fleeting => Ask::Undelete,
            13..22 if writable && job.fleeting => self.edit(index),
            10..13 if writable => Ask::Pause,
            13..22 if writable => Ask::Resume,
            22..28 => Ask::Trigger {
                payload: self.serial.to_string().into(),
            },
            28..52 => self.draw_timer_request(&name, now),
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

    fn draw_timer_request(&mut self, job: &Name, now: Time) -> Ask {
        let (random, serial) = (&mut self.random, self.serial);
        let number = serial / 100 * 10 + random.below(TIMER_KEYS);
        let key: Name = format!("t{number}").into();
        // Versions are even, so that a cancel can have one between those of two puts.
        let version = (number % 2 == 1).then_some(2 * serial);
        let at = now - Span(500) + random.span(Span::seconds(4));
        // The last two digits tell it from the others that are near in time.
        let at = Time(at.0 - at.0 % 100 + serial as i64 % 100);
        let put = Ask::PutTimer {
            key: key.clone(),
            at,
            expires: random.chance(20).then(|| at + Span::seconds(2)),
            version,
        };
        if random.chance(70) {
            return put;
        }
        if version.is_some() && random.chance(50) {
            self.overtaken.push((job.clone(), put));
        }
        let version = version.map(|version| version + random.below(2));
        Ask::CancelTimer { key, version }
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
        let [longest, failing] = match index {
            LONG_RUNNING_JOB => [30_000, 0],
            _ => [
                random.pick(&[100, period.0, 4 * period.0]),
                random.pick(&[0, 0, 30]),
            ],
        };
        let action = (self.pace.action)(index, longest, failing);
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
        spec.timeout = random.chance(15).then_some(period).or(spec.timeout);
        if spec.action.completes_by_callback() {
            spec.timeout = Some(random.pick(&CALLBACK_TIMEOUTS));
        }
        (spec.failover, spec.lease) = (random.chance(40), lease);
        spec.concurrency = random.pick(&[1, 2, 256]);
        spec.rate = random.chance(20).then_some(3);
        if index.is_multiple_of(2) {
            spec.notify = self.pace.notify.clone().into();
        }
        if index == LONG_RUNNING_JOB {
            (spec.timing.trigger, spec.timing.jitter) = (Trigger::Every(Span(1000)), Span::ZERO);
            (spec.shards, spec.placement, spec.overlap) = (Shards::Count(4), Spread, Skip);
            (spec.failover, spec.lease, spec.timeout) = (true, self.pace.leases[0], None);
        }
        spec
    }
}
