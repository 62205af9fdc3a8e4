//! Collects an importer's jobs: names them, checks them, and adds what the command line asked for.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::document::{Defaults, Diagnostic, JobDoc, JobFile, PoolDoc};
use quorate_model::{DEFAULT_NAMESPACE, Time, Trigger, limits, stable_hash};
use quorate_schedule::Schedule;

use crate::source::{file_problem, problem_at};

/// Characters left free at the end of a name, for the number that tells duplicates apart.
const SUFFIX_CHARACTERS: usize = 8;
/// Leaves room in a pool's name for its hash.
const POOL_STEM_CHARACTERS: usize = limits::NAME_CHARACTERS - 20;

/// The result of an import.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    pub jobs: Vec<JobDoc>,
    pub pools: Vec<PoolDoc>,
    /// What will behave differently.
    pub remarks: Vec<Diagnostic>,
    /// What was left out.
    pub errors: Vec<Diagnostic>,
    /// How many more of each there were than the lists may hold.
    pub unlisted_remarks: usize,
    pub unlisted_errors: usize,
}

impl Imported {
    /// The job file.
    pub fn to_toml(&self) -> String {
        let mut file = JobFile::new(self.jobs.clone(), Vec::new());
        file.pools.clone_from(&self.pools);
        file.to_toml()
    }
}

/// What the file itself cannot say, and the command line supplies.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The namespace of every job.
    pub namespace: Option<String>,
    /// The zone of the host or JVM that ran the jobs.
    pub timezone: Option<String>,
    /// Commands run on the worker with this `host` label.
    pub host: Option<String>,
    /// Commands run as this account, where the file names none.
    pub user: Option<String>,
    /// The account that a user's crontab seems to belong to, which stands in for `user`.
    pub owner: Option<String>,
    /// The workers that serve handlers.
    pub group: Option<String>,
    pub paused: bool,
    /// Go on although the old scheduler's own next times contradict `timezone`.
    pub ignore_next_times: bool,
    pub now: Time,
}

/// The result of an import while it is being built.
pub(crate) struct Collector<'a> {
    pub(crate) settings: &'a Settings,
    imported: Imported,
    /// Each name in use, with the highest number that has been tried as its suffix.
    names: BTreeMap<String, usize>,
    pool_names: BTreeSet<String>,
}

impl Collector<'_> {
    pub(crate) fn new(settings: &Settings) -> Collector<'_> {
        Collector {
            settings,
            imported: Imported::default(),
            names: BTreeMap::new(),
            pool_names: BTreeSet::new(),
        }
    }

    pub(crate) fn remark(&mut self, line: usize, message: impl Into<String>) {
        match self.imported.remarks.len() < limits::IMPORT_REMARKS {
            true => self.imported.remarks.push(problem_at(line, message)),
            false => self.imported.unlisted_remarks += 1,
        }
    }

    /// Adds a remark about the whole file, once however many jobs it is true of.
    pub(crate) fn remark_on_file(&mut self, message: &str) {
        let mut notes = (self.imported.remarks.iter()).take_while(|each| each.line.is_none());
        if !notes.any(|each| each.message == message) {
            self.imported.remarks.insert(0, file_problem(message));
        }
    }

    pub(crate) fn error(&mut self, problem: Diagnostic) {
        match self.imported.errors.len() < limits::IMPORT_ERRORS {
            true => self.imported.errors.push(problem),
            false => self.imported.unlisted_errors += 1,
        }
    }

    /// The group of a handler job: the one that was asked for, or else `fallback`.
    pub(crate) fn group(&mut self, fallback: &str) -> String {
        self.remark_on_file(
            "a Java job is now a handler: your application must serve it, as a worker of the \
             handler's group, which --group names",
        );
        (self.settings.group.as_deref().unwrap_or(fallback)).to_owned()
    }

    /// Names a job, applies the settings to it and checks it. An invalid job becomes an error at
    /// `line`.
    pub(crate) fn add(&mut self, line: usize, name: &str, mut job: JobDoc) {
        if self.imported.jobs.len() == limits::JOBS_PER_REQUEST {
            let most = limits::JOBS_PER_REQUEST;
            let message = format!("{name}: not imported: a file has at most {most} jobs");
            return self.error(problem_at(line, message));
        }
        job.name = Some(self.unique_name(line, name));
        job.namespace.clone_from(&self.settings.namespace);
        job.description = (job.description.as_deref().map(str::trim))
            .filter(|text| !text.is_empty())
            .map(str::to_owned);
        if self.settings.paused && job.paused.is_none() {
            job.start_paused = Some(true);
        }
        self.apply_settings(&mut job);
        match self.check(line, &mut job) {
            Ok(()) => self.imported.jobs.push(job),
            Err(why) => self.error(problem_at(line, format!("not imported: {why}"))),
        }
    }

    pub(crate) fn job_count(&self) -> usize {
        self.imported.jobs.len()
    }

    /// Keeps the jobs from index `first` on from running at the same time, by a pool of size 1.
    /// They are what the old scheduler's one job `name` has become.
    ///
    /// A pool belongs to the whole cluster. So its name ends in a hash of what tells this job from
    /// one of the same name in another file, and is the same when the file is imported again.
    pub(crate) fn share_pool(&mut self, first: usize, name: &str) {
        let jobs = &mut self.imported.jobs[first..];
        let [job, _, ..] = &*jobs else {
            return;
        };
        let handler = job.handler.clone().unwrap_or_default();
        let namespace = job.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let identity = [namespace, &handler.group, &handler.name, name];
        let mut hash = stable_hash(&identity.map(str::as_bytes)) as u32;
        let stem = name_stem(name, POOL_STEM_CHARACTERS);
        let pool = loop {
            let pool = format!("{stem}-{hash:08x}");
            if self.pool_names.insert(pool.clone()) {
                break pool;
            }
            // Two schedulers in one dump may have the same job.
            hash = stable_hash(&[pool.as_bytes(), &first.to_le_bytes()]) as u32;
        };
        for job in jobs {
            job.pool = Some(pool.clone());
        }
        self.imported.pools.push(PoolDoc {
            name: Some(pool),
            size: 1,
        });
    }

    pub(crate) fn finish(mut self) -> Imported {
        self.imported.remarks.sort_by_key(|remark| remark.line);
        self.imported.errors.sort_by_key(|error| error.line);
        self.imported
    }

    /// Finishes with `complaint` as an error if nothing was imported or left out, since the file is
    /// then not what the user took it for.
    pub(crate) fn finish_or(mut self, complaint: &str) -> Imported {
        if self.imported.jobs.is_empty() && self.imported.errors.is_empty() {
            self.error(problem_at(1, complaint));
        }
        self.finish()
    }

    /// Makes `wanted` into a name that is valid and not yet in use, with a remark if it had to
    /// change.
    fn unique_name(&mut self, line: usize, wanted: &str) -> String {
        let stem = name_stem(wanted, limits::NAME_CHARACTERS - SUFFIX_CHARACTERS);
        let mut name = stem.clone();
        while self.names.contains_key(&name) {
            let number = self.names.entry(stem.clone()).or_default();
            *number += 1;
            name = format!("{stem}-{number}");
        }
        self.names.insert(name.clone(), 1);
        if name != wanted {
            let why = if name == stem {
                "cannot be a name"
            } else {
                "is taken"
            };
            self.remark(line, format!("{wanted:?} {why}, so this job is {name:?}"));
        }
        name
    }

    /// Fills in the job's zone and, for a command, its host and user.
    fn apply_settings(&mut self, job: &mut JobDoc) {
        job.timezone = job.timezone.take().or(self.settings.timezone.clone());
        if job.cron.is_some() && job.timezone.is_none() {
            self.remark_on_file(
                "schedules that name no zone will follow the cluster's; if they followed another, \
                 give --timezone",
            );
        }
        if job.shell.is_none() && job.command.is_none() {
            return;
        }
        match &self.settings.host {
            Some(host) => job.selector = Some([("host".to_owned(), host.clone())].into()),
            None => self.remark_on_file(
                "each command will run on any one worker that runs commands; to keep them on \
                 their host, give --host",
            ),
        }
        job.user = job.user.take().or(self.settings.user.clone());
        if job.user.is_none() {
            self.remark_on_file(
                "commands will run as the worker's user, which may be root; give --user",
            );
        }
    }

    /// Checks a job as `quorate apply` would. People switch a job off with a date that never comes,
    /// so such a job loses its trigger and is kept, to be run by hand.
    fn check(&mut self, line: usize, job: &mut JobDoc) -> Result<(), String> {
        let why_never = match job.clone().into_spec(&Defaults::default()) {
            Err(invalid) if invalid.message.contains("can never fire") => invalid.message,
            Err(invalid) => return Err(invalid.to_string()),
            Ok((spec, _)) => {
                let schedule = Schedule::new(&spec.timing, None).map_err(|error| error.message)?;
                let due = schedule.next(self.settings.now).is_some();
                if due || matches!(spec.timing.trigger, Trigger::None | Trigger::After(_)) {
                    return Ok(());
                }
                "its schedule has no time left".to_owned()
            }
        };
        let message = format!("{why_never}. The job has no trigger, and runs only by hand");
        self.remark(line, message);
        (job.cron, job.dialect, job.every, job.at) = (None, None, None, None);
        (job.start, job.end, job.calendar, job.jitter) = (None, None, None, None);
        self.check(line, job)
    }
}

/// The start of `text`, without the characters that a name cannot have.
fn name_stem(text: &str, max_length: usize) -> String {
    let sanitize = |c: char| if c == '/' || c.is_control() { '-' } else { c };
    String::from_iter(text.trim().chars().map(sanitize).take(max_length))
}
