//! Collects an importer's jobs: names them, checks them, and adds what the command line asked for.

use std::collections::BTreeMap;

use quorate_api::document::{Defaults, JobDoc, Problem};
use quorate_model::{Time, Trigger, limits};
use quorate_schedule::Schedule;

use super::{Imported, problem};

/// Left free at the end of a name, for the number that tells twins apart.
const NUMBER_WIDTH: usize = 8;

/// What the file itself cannot say.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Of the host or JVM that read the file.
    pub timezone: Option<String>,
    /// Commands run on the worker with this `host` label.
    pub host: Option<String>,
    /// Commands run as this account, where the file names none.
    pub user: Option<String>,
    /// The workers that serve handlers.
    pub group: Option<String>,
    pub paused: bool,
    /// Go on although the old scheduler's own next times contradict `timezone`.
    pub ignore_next_times: bool,
    pub now: Time,
}

pub struct Gather<'a> {
    pub settings: &'a Settings,
    imported: Imported,
    /// Each name given out, with the highest number that has been tried after it.
    names: BTreeMap<String, usize>,
}

impl Gather<'_> {
    pub fn new(settings: &Settings) -> Gather<'_> {
        Gather {
            settings,
            imported: Imported::default(),
            names: BTreeMap::new(),
        }
    }

    pub fn remark(&mut self, line: usize, message: impl Into<String>) {
        self.imported.remarks.push(problem(line, message));
    }

    /// A remark on the whole file, made once however many jobs it is true of.
    pub fn note(&mut self, message: &str) {
        let mut notes = (self.imported.remarks.iter()).take_while(|each| each.line.is_none());
        if !notes.any(|each| each.message == message) {
            let note = Problem {
                line: None,
                message: message.to_owned(),
            };
            self.imported.remarks.insert(0, note);
        }
    }

    pub fn error(&mut self, problem: Problem) {
        self.imported.errors.push(problem);
    }

    /// The group of a handler job: the one that was asked for, or else `fallback`.
    pub fn group(&mut self, fallback: &str) -> String {
        self.note(
            "a Java job is now a handler: your application must serve it, as a worker of the \
             handler's group, which --group names",
        );
        (self.settings.group.as_deref().unwrap_or(fallback)).to_owned()
    }

    /// A job that is refused becomes an error at `line`.
    pub fn add(&mut self, line: usize, name: &str, mut job: JobDoc) {
        if self.imported.jobs.len() == limits::JOBS_PER_REQUEST {
            let most = limits::JOBS_PER_REQUEST;
            let message = format!("{name}: not imported: a file has at most {most} jobs");
            return self.error(problem(line, message));
        }
        job.name = Some(self.free_name(line, name));
        job.description = (job.description.as_deref().map(str::trim))
            .filter(|text| !text.is_empty())
            .map(str::to_owned);
        if self.settings.paused && job.paused.is_none() {
            job.start_paused = Some(true);
        }
        self.place(&mut job);
        match self.check(line, &mut job) {
            Ok(()) => self.imported.jobs.push(job),
            Err(why) => self.error(problem(line, format!("not imported: {why}"))),
        }
    }

    pub fn finish(mut self) -> Imported {
        self.imported.remarks.sort_by_key(|remark| remark.line);
        self.imported.errors.sort_by_key(|error| error.line);
        self.imported
    }

    fn free_name(&mut self, line: usize, wanted: &str) -> String {
        let fit = |c: char| if c == '/' || c.is_control() { '-' } else { c };
        let room = limits::NAME_CHARACTERS - NUMBER_WIDTH;
        let stem = String::from_iter(wanted.trim().chars().map(fit).take(room));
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

    fn place(&mut self, job: &mut JobDoc) {
        job.timezone = job.timezone.take().or(self.settings.timezone.clone());
        if job.cron.is_some() && job.timezone.is_none() {
            self.note(
                "schedules that name no zone will follow the cluster's; if they followed another, \
                 give --timezone",
            );
        }
        if job.shell.is_none() && job.command.is_none() {
            return;
        }
        match &self.settings.host {
            Some(host) => job.selector = Some([("host".to_owned(), host.clone())].into()),
            None => self.note(
                "each command will run on any one worker that runs commands; to keep them on \
                 their host, give --host",
            ),
        }
        job.user = job.user.take().or(self.settings.user.clone());
        if job.user.is_none() {
            self.note("commands will run as the worker's user, which may be root; give --user");
        }
    }

    /// People switch a job off with a date that never comes, so such a job is kept, to run by hand.
    fn check(&mut self, line: usize, job: &mut JobDoc) -> Result<(), String> {
        let never = match job.clone().into_spec(&Defaults::default()) {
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
        let message = format!("{never}. The job has no trigger, and runs only by hand");
        self.remark(line, message);
        (job.cron, job.dialect, job.every, job.at) = (None, None, None, None);
        (job.start, job.end, job.calendar, job.jitter) = (None, None, None, None);
        self.check(line, job)
    }
}

/// Windows editors put a mark at the start of a file.
pub fn without_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// For formats that are read line by line, where a lone CR would join all the lines into one.
pub fn with_plain_line_ends(text: &str) -> String {
    without_mark(text).replace("\r\n", "\n").replace('\r', "\n")
}

/// Finds the line of a byte, without counting from the start each time.
pub struct Lines(Vec<usize>);

impl Lines {
    pub fn new(text: &str) -> Lines {
        Lines(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| *end < offset)
    }
}
