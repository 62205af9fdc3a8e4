//! Kubernetes CronJobs, from manifests or from `kubectl get cronjobs`, as YAML or JSON.
//!
//! A pod is more than its command: it has an image, volumes, secrets and an account. So only the
//! schedule moves here. The CronJob stays in Kubernetes, suspended, and each run makes a Job from it
//! and waits for that, by the script in `run.sh`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use quorate_api::document::{Diagnostic, JobDoc};
use quorate_model::{Missed, Overlap, Span};
use quorate_schedule::zone_name;

use crate::collector::{Collector, Imported, Settings};
use crate::day_fields;
use crate::entries::{self, Entry};
use crate::source::{normalize_text, problem_at};

const SCRIPT: &str = include_str!("run.sh");
/// A Job's name has at most 63 characters, and the script adds up to 19.
const PREFIX_CHARACTERS: usize = 44;
const SUSPEND_REMARK: &str = "each run makes a Job from its CronJob with kubectl, so keep the \
    CronJobs, and suspend them before these jobs fire";

/// Fails if the file cannot be read at all. Objects of other kinds are passed over.
pub fn import(text: &str, settings: &Settings) -> Result<Imported, Diagnostic> {
    let (text, mut collector) = (normalize_text(text), Collector::new(settings));
    let is_template = |line: &str| line.contains("{{") && line.contains(".Values.");
    if let Some(index) = text.lines().position(is_template) {
        let message = "this is a template of Helm; import what `helm template` makes of it";
        return Err(problem_at(index + 1, message));
    }
    for document in entries::read(&text)? {
        let entries = BTreeMap::from_iter(document.iter().map(|entry| (&*entry.key, entry)));
        for kind in document.iter().filter(|entry| entry.value == "CronJob") {
            // `kubectl get` puts its objects in a list.
            let is_object = |prefix: &&str| {
                let index = prefix
                    .strip_prefix("items.")
                    .and_then(|rest| rest.strip_suffix('.'));
                prefix.is_empty() || index.is_some_and(|index| index.parse::<usize>().is_ok())
            };
            if let Some(prefix) = kind.key.strip_suffix("kind").filter(is_object) {
                let cron_job = CronJob {
                    entries: &entries,
                    prefix,
                    line: kind.line,
                };
                cron_job.add_to(&mut collector);
            }
        }
    }
    Ok(collector.finish_or("no job was found: expected an object of the kind CronJob"))
}

struct CronJob<'a> {
    entries: &'a BTreeMap<&'a str, &'a Entry>,
    /// What its keys start with.
    prefix: &'a str,
    line: usize,
}

impl CronJob<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        let entry = self.entries.get(&*format!("{}{key}", self.prefix))?;
        Some(entry.value.trim()).filter(|value| !value.is_empty())
    }

    fn add_to(&self, collector: &mut Collector) {
        let Some(own_name) = self.get("metadata.name") else {
            let message = "not imported: it has no metadata.name";
            return collector.error(problem_at(self.line, message));
        };
        let name = match self.get("metadata.namespace") {
            None | Some("default") => own_name.to_owned(),
            Some(namespace) => format!("{namespace}.{own_name}"),
        };
        let mut remarks = Vec::new();
        match self.job(own_name, &mut remarks) {
            Ok(job) => {
                collector.remark_on_file(SUSPEND_REMARK);
                for remark in remarks {
                    collector.remark(self.line, format!("{name}: {remark}"));
                }
                collector.add(self.line, &name, job);
            }
            Err(why) => {
                collector.error(problem_at(
                    self.line,
                    format!("{name}: not imported: {why}"),
                ));
            }
        }
    }

    fn job(&self, name: &str, remarks: &mut Vec<String>) -> Result<JobDoc, String> {
        let namespace = self.get("metadata.namespace").unwrap_or_default();
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if let Some(bad) = [name, namespace]
            .iter()
            .find(|text| !text.chars().all(is_allowed))
        {
            return Err(format!("{bad:?} is not a name in Kubernetes"));
        }
        if namespace.is_empty() {
            remarks.push("it names no namespace, so kubectl will use its context's".to_owned());
        }
        let prefix = name[..name.len().min(PREFIX_CHARACTERS)].trim_end_matches(['-', '.']);
        let policy = self.get("spec.concurrencyPolicy").unwrap_or("Allow");
        let env = [
            ("CONCURRENCY_POLICY", policy),
            ("CRONJOB", name),
            ("JOB_PREFIX", prefix),
            ("NAMESPACE", namespace),
        ];
        let mut job = JobDoc {
            shell: Some(SCRIPT.to_owned()),
            env: Some(BTreeMap::from(
                env.map(|(name, value)| (name.to_owned(), value.into())),
            )),
            ..JobDoc::default()
        };
        self.set_schedule(&mut job, remarks)?;
        self.set_policies(policy, &mut job, remarks)?;
        Ok(job)
    }

    fn set_schedule(&self, job: &mut JobDoc, remarks: &mut Vec<String>) -> Result<(), String> {
        let schedule = self.get("spec.schedule").ok_or("it has no spec.schedule")?;
        let mut fields = Vec::from_iter(schedule.split_whitespace());
        let mut zone = self.get("spec.timeZone");
        if let Some(("TZ" | "CRON_TZ", name)) = fields[0].split_once('=') {
            zone = Some(name);
            fields.remove(0);
        }
        job.timezone = (zone.map(zone_name).transpose()).map_err(|error| error.message)?;
        match fields[..] {
            ["@every", interval] => {
                let step = interval.parse::<Span>();
                job.every = Some(step.map_err(|why| format!("@every {interval}: {why}"))?);
                remarks.push(format!(
                    "it fires at whole multiples of {interval} since 1970, not since it was created"
                ));
            }
            [nickname] if nickname.starts_with('@') => job.cron = Some(nickname.to_owned()),
            [minute, hour, month_day, month, weekday] => {
                // Unlike Supercronic, Kubernetes takes a step of 1 for no step.
                let [month_day, weekday] =
                    [month_day, weekday].map(|field| if field == "*/1" { "*" } else { field });
                let (month_day, weekday) = day_fields::rewrite(month_day, weekday);
                job.cron = Some(format!("{minute} {hour} {month_day} {month} {weekday}"));
            }
            _ => {
                return Err(format!(
                    "its schedule {schedule:?} does not have five fields"
                ));
            }
        }
        Ok(())
    }

    fn set_policies(
        &self,
        policy: &str,
        job: &mut JobDoc,
        remarks: &mut Vec<String>,
    ) -> Result<(), String> {
        job.overlap = Some(match policy {
            "Allow" => Overlap::Allow,
            // Kubernetes starts the newest time that it passed over, once the last Job has ended.
            "Forbid" => Overlap::Latest,
            "Replace" => Overlap::Replace,
            other => return Err(format!("concurrencyPolicy cannot be {other:?}")),
        });
        if let Some(text) = self.get("spec.startingDeadlineSeconds") {
            let seconds = text.parse::<NonZeroU32>().map(NonZeroU32::get);
            let seconds =
                seconds.map_err(|_| format!("startingDeadlineSeconds cannot be {text:?}"))?;
            (job.grace, job.missed) = (Some(Span::seconds(seconds.into())), Some(Missed::Skip));
        }
        let suspended = self
            .get("spec.suspend")
            .map(crate::spring::flag)
            .transpose();
        if suspended.map_err(|why| format!("suspend: {why}"))? == Some(true) {
            job.start_paused = Some(true);
            remarks.push("it is suspended, so it is created paused".to_owned());
        }
        Ok(())
    }
}
