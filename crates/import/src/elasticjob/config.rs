//! One job's settings, and the policies that they come to.

use std::collections::BTreeMap;

use quorate_api::document::{JobDoc, Problem, ShardsDoc};
use quorate_model::{Missed, Overlap, Span, limits};
use quorate_schedule::zone_name;

use super::action;
use super::entries::{Entry, relaxed};
use super::spring::Environment;
use crate::gather::Gather;
use crate::{problem, quartz};

pub const NAMESPACE: &str = "elasticjob.reg-center.namespace";
/// How long ZooKeeper waits, by default, before an instance counts as gone.
const SESSION: Span = Span::seconds(60);
/// These name the job or its code, or wire it to the registry. None changes what it does.
const WIRING: [&str; 9] = [
    "id",
    "jobname",
    "class",
    "jobclass",
    "elasticjobclass",
    "jobref",
    "registrycenterref",
    "overwrite",
    "reconcileintervalminutes",
];
/// The registry writes every setting, so those that only say the default are not reported.
const DEFAULTS: [(&str, &str); 7] = [
    ("maxtimediffseconds", "-1"),
    ("monitorport", "-1"),
    ("staticsharding", "false"),
    ("jobshardingstrategytype", "AVG_ALLOCATION"),
    ("joberrorhandlertype", "LOG"),
    (
        "jobproperties.jobexceptionhandler",
        "DefaultJobExceptionHandler",
    ),
    (
        "jobproperties.executorservicehandler",
        "DefaultExecutorServiceHandler",
    ),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Boot,
    Xml,
    Registry,
}

pub struct Config {
    name: String,
    line: usize,
    form: Form,
    /// By relaxed key.
    entries: BTreeMap<String, Entry>,
}

/// A job on its way. A setting is taken out as it is used, so what remains is what to report.
pub struct Reading<'a, 'b> {
    config: Config,
    pub environment: &'a Environment,
    pub gather: &'a mut Gather<'b>,
}

impl Config {
    pub fn new(name: &str, line: usize, form: Form) -> Config {
        Config {
            name: name.to_owned(),
            line,
            form,
            entries: BTreeMap::new(),
        }
    }

    pub fn set(&mut self, entry: Entry) {
        let key = relaxed(&entry.key.replace("props[", "props."));
        self.entries.insert(key, entry);
    }

    pub fn import(self, environment: &Environment, gather: &mut Gather) {
        let mut reading = Reading {
            config: self,
            environment,
            gather,
        };
        match reading.jobs() {
            Ok(jobs) => {
                for (name, job) in jobs {
                    reading.gather.add(reading.config.line, &name, job);
                }
                reading.report_the_rest();
            }
            Err(mut error) => {
                error.message = format!("{}: not imported: {}", reading.name(), error.message);
                reading.gather.error(error);
            }
        }
    }
}

impl Reading<'_, '_> {
    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn remark(&mut self, message: &str) {
        let message = format!("{}: {message}", self.name());
        self.gather.remark(self.config.line, message);
    }

    pub fn refusal(&self, message: &str) -> Problem {
        problem(self.config.line, message)
    }

    /// Takes a setting that is not blank, with its placeholders filled in.
    pub fn take<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Problem> {
        let Some(entry) = self.config.entries.remove(&relaxed(key)) else {
            return Ok(None);
        };
        let refusal = |why| problem(entry.line, format!("{}: {why}", entry.key));
        let mut defaulted = Vec::new();
        let value = match self.config.form {
            Form::Registry => entry.value.clone(),
            _ => self
                .environment
                .fill(&entry.value, &mut defaulted)
                .map_err(refusal)?,
        };
        for key in defaulted {
            let remark = format!(
                "{}: ${{{key}}} has no value here, so its default is used",
                self.name()
            );
            self.gather.remark(entry.line, remark);
        }
        (!value.trim().is_empty())
            .then(|| read(&value).map_err(refusal))
            .transpose()
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>, Problem> {
        self.take(key, |text| Ok(text.to_owned()))
    }

    pub fn number(&mut self, key: &str) -> Result<Option<u32>, Problem> {
        self.take(key, |text| {
            let refusal = |_| format!("{text:?} is not a whole number");
            text.trim().parse().map_err(refusal)
        })
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>, Problem> {
        self.take(key, |text| match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("{text:?} is not true or false")),
        })
    }

    fn jobs(&mut self) -> Result<Vec<(String, JobDoc)>, Problem> {
        if self.config.form != Form::Registry && self.flag("overwrite")? != Some(true) {
            self.gather.note(
                "without overwrite, ElasticJob runs the copy in ZooKeeper, which may have been \
                 edited since; if so, import that copy",
            );
        }
        let mut job = JobDoc {
            description: self.text("description")?,
            timezone: self.take("timeZone", |zone| {
                zone_name(zone).map_err(|error| error.message)
            })?,
            shards: self.shards()?,
            paused: self.flag("disabled")?.filter(|disabled| *disabled),
            ..JobDoc::default()
        };
        if job.paused == Some(true) {
            self.remark("it is disabled, so it is paused until you resume it by name");
        }
        match self.text("cron")? {
            Some(expression) => {
                let remark = quartz::set_cron(&mut job, &expression);
                remark.into_iter().for_each(|remark| self.remark(&remark));
            }
            None => self.remark("it has no cron; start it with `quorate trigger`, or the API"),
        }
        self.policies(&mut job)?;
        action::jobs(self, job)
    }

    fn shards(&mut self) -> Result<Option<ShardsDoc>, Problem> {
        let count = self.number("shardingTotalCount")?;
        let count = count
            .filter(|count| (1..=limits::SHARDS).contains(count))
            .ok_or_else(|| {
                self.refusal(&format!(
                    "it needs a shardingTotalCount from 1 to {}",
                    limits::SHARDS
                ))
            })?;
        let mut params = self
            .take("shardingItemParameters", item_parameters)?
            .unwrap_or_default();
        if let Some(item) = params.split_off(&count).keys().next() {
            self.remark(&format!(
                "there is no item {item}, so parameters from there on are left out"
            ));
        }
        let each = (0..count).map(|item| params.get(&item).cloned().unwrap_or_default());
        Ok(match params.is_empty() {
            true => (count > 1).then_some(ShardsDoc::Count(count)),
            false => Some(ShardsDoc::Params(each.collect())),
        })
    }

    fn policies(&mut self, job: &mut JobDoc) -> Result<(), Problem> {
        // Boot's property class leaves these two false, though the manual says true.
        let default = self.config.form != Form::Boot;
        let monitored = self.flag("monitorExecution")?.unwrap_or(default);
        match self.flag("misfire")?.unwrap_or(default) {
            true => job.overlap = Some(Overlap::Latest),
            false => (job.overlap, job.missed) = (Some(Overlap::Skip), Some(Missed::Skip)),
        }
        match (self.flag("failover")?, monitored) {
            (Some(true), true) => (job.failover, job.lease) = (Some(true), Some(SESSION)),
            (Some(true), false) => self.remark(
                "failover had no effect without monitorExecution, so it is off; set failover = \
                 true if you want it",
            ),
            _ => {}
        }
        Ok(())
    }

    /// Values are not shown, since those of alerts hold passwords.
    fn report_the_rest(&mut self) {
        let matters = |(key, entry): &(&String, &Entry)| {
            let short = entry.value.rsplit('.').next().unwrap_or_default();
            let is_default = DEFAULTS.contains(&(key.as_str(), short));
            !entry.value.is_empty() && !is_default && !WIRING.contains(&key.as_str())
        };
        let left = self.config.entries.iter().filter(matters);
        let keys = Vec::from_iter(left.map(|(_, entry)| entry.key.as_str())).join(", ");
        if !keys.is_empty() {
            self.remark(&format!("not carried over: {keys}"));
        }
    }
}

/// `0=Beijing,1=Shanghai`. As in Java, separators at the end count for nothing.
fn item_parameters(text: &str) -> Result<BTreeMap<u32, String>, String> {
    let pairs = text.trim().trim_end_matches(',').split(',');
    let read = |pair: &str| {
        let (item, value) = pair.trim_end_matches('=').split_once('=')?;
        (!value.contains('='))
            .then_some((item.trim().parse::<u32>().ok()?, value.trim().to_owned()))
    };
    let refusal = |pair: &str| format!("{pair:?} is not like 0=Beijing");
    pairs
        .map(|pair| read(pair).ok_or_else(|| refusal(pair)))
        .collect()
}
