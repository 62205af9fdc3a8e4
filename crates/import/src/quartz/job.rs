//! A job of Quartz with its triggers. A job here has one trigger, so each of Quartz's becomes a job.
//! Unless the job's runs may overlap, those jobs share a pool of size 1.

use std::collections::BTreeMap;

use quorate_api::document::{HandlerDoc, JobDoc};
use quorate_model::Overlap;
use serde_json::Value;

use super::trigger::Timing;
use crate::collector::Collector;
use crate::source::problem_at;

pub(super) const DEFAULT_GROUP: &str = "DEFAULT";

/// A `JobDataMap`. An entry that is `None` is a Java object, which JSON cannot hold.
pub(super) type JobData = BTreeMap<String, Option<Value>>;

#[derive(Default)]
pub(super) struct QuartzJob {
    pub(super) line: usize,
    pub(super) name: String,
    pub(super) description: Option<String>,
    /// The job's class, or `bean.method`.
    pub(super) handler: String,
    pub(super) data: JobData,
    /// Those of a method, which are passed in place of `data`.
    pub(super) arguments: Vec<Value>,
    pub(super) recovers: bool,
    /// Whether runs may overlap, if the file says.
    pub(super) concurrent: Option<bool>,
    pub(super) triggers: Vec<QuartzTrigger>,
}

pub(super) struct QuartzTrigger {
    pub(super) line: usize,
    pub(super) name: String,
    /// The error says why the trigger is left out.
    pub(super) settings: Result<TriggerSettings, String>,
}

pub(super) struct TriggerSettings {
    pub(super) description: Option<String>,
    pub(super) data: JobData,
    /// Why it does not fire at present, if it does not.
    pub(super) stopped: Option<String>,
    pub(super) timing: Timing,
}

pub(super) fn full_name(group: Option<&str>, name: &str) -> String {
    match group {
        None | Some(DEFAULT_GROUP) => name.to_owned(),
        Some(group) => format!("{group}.{name}"),
    }
}

impl QuartzJob {
    /// How much of it is copied for its triggers after the first.
    pub(super) fn copied_bytes(&self) -> usize {
        let shared = (
            &self.name,
            &self.description,
            &self.handler,
            &self.data,
            &self.arguments,
        );
        let bytes = serde_json::to_vec(&shared).map_or(0, |json| json.len());
        bytes.saturating_mul(self.triggers.len().saturating_sub(1))
    }

    /// Adds one job for each trigger, or one with no trigger if there is none.
    pub(super) fn add_to(mut self, collector: &mut Collector) {
        if self.concurrent.is_none() {
            collector.remark_on_file(
                "the file does not say which classes have @DisallowConcurrentExecution, so a run \
                 waits for its job's last one; where runs may overlap, set overlap = \"allow\" and \
                 remove any pool",
            );
        }
        let triggers = std::mem::take(&mut self.triggers);
        let count = triggers.len();
        if count == 0 {
            let doc = self.doc(self.line, None, collector);
            collector.add(self.line, &self.name, doc);
        }
        let first = collector.job_count();
        for trigger in triggers {
            let line = trigger.line;
            let name = match count {
                1 => self.name.clone(),
                _ => format!("{}-{}", self.name, trigger.name),
            };
            let doc = trigger.settings.and_then(|settings| {
                let doc = self.doc(line, Some(&settings), collector);
                settings.timing.apply(doc, line, collector)
            });
            match doc {
                Ok(doc) => collector.add(line, &name, doc),
                Err(why) => {
                    collector.error(problem_at(line, format!("{name}: not imported: {why}")))
                }
            }
        }
        if self.concurrent != Some(true) {
            collector.share_pool(first, &self.name);
        }
    }

    /// The job as one trigger fires it, without its timing.
    fn doc(
        &self,
        line: usize,
        trigger: Option<&TriggerSettings>,
        collector: &mut Collector,
    ) -> JobDoc {
        let own_description = trigger.and_then(|trigger| trigger.description.as_deref());
        let descriptions = self
            .description
            .as_deref()
            .into_iter()
            .chain(own_description);
        // A trigger's data overrides its job's.
        let own_data = trigger.into_iter().flat_map(|trigger| &trigger.data);
        let mut data = serde_json::Map::new();
        for (key, value) in BTreeMap::from_iter(self.data.iter().chain(own_data)) {
            match value {
                Some(value) => drop(data.insert(key.clone(), value.clone())),
                None => collector.remark(
                    line,
                    format!(
                        "{}: not carried over: the job data {key:?}, which is a Java object",
                        self.name
                    ),
                ),
            }
        }
        let param = match self.arguments.is_empty() {
            true => (!data.is_empty()).then(|| Value::from(data)),
            false => Some(Value::from(self.arguments.clone())),
        };
        let stopped = trigger.and_then(|trigger| trigger.stopped.as_ref());
        if let Some(why) = stopped {
            let name = &self.name;
            let remark = format!("{name}: {why}, so it is paused until you resume it by name");
            collector.remark(line, remark);
        }
        JobDoc {
            description: Some(Vec::from_iter(descriptions).join(": ")),
            handler: Some(HandlerDoc {
                group: collector.group("quartz"),
                name: self.handler.clone(),
                param: param.map(|param| param.to_string()),
                stopped: stopped.map(|_| true),
            }),
            overlap: (self.concurrent == Some(true)).then_some(Overlap::Allow),
            failover: self.recovers.then_some(true),
            start_paused: stopped.map(|_| true),
            ..JobDoc::default()
        }
    }
}
