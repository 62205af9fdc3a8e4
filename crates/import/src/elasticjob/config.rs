//! One job's ElasticJob settings, in whichever form they were written, and a reader of them.

use std::collections::BTreeMap;

use quorate_api::document::Diagnostic;

use crate::collector::Collector;
use crate::entries::{Entry, relaxed};
use crate::source::problem_at;
use crate::spring::{self, Environment};

pub(super) const NAMESPACE_KEY: &str = "elasticjob.reg-center.namespace";
/// Settings that name the job or its code, or connect it to the registry. None changes what it
/// does, so they are dropped without a remark.
const IGNORED_KEYS: [&str; 9] = [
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

/// Where a configuration came from, which decides its defaults and whether it has placeholders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Boot,
    Xml,
    Registry,
}

pub(super) struct Config {
    name: String,
    line: usize,
    form: Form,
    /// The settings, by their `relaxed` keys.
    entries: BTreeMap<String, Entry>,
}

/// Reads typed settings from a `Config`. Each is removed as it is read, so those that remain at the
/// end are the ones that were not carried over.
pub(super) struct ConfigReader<'a, 'b> {
    config: Config,
    pub(super) environment: &'a Environment,
    pub(super) collector: &'a mut Collector<'b>,
}

impl Config {
    pub(super) fn new(name: &str, line: usize, form: Form) -> Config {
        Config {
            name: name.to_owned(),
            line,
            form,
            entries: BTreeMap::new(),
        }
    }

    pub(super) fn set(&mut self, entry: Entry) {
        let key = relaxed(&entry.key.replace("props[", "props."));
        self.entries.insert(key, entry);
    }
}

impl<'a, 'b> ConfigReader<'a, 'b> {
    pub(super) fn new(
        config: Config,
        environment: &'a Environment,
        collector: &'a mut Collector<'b>,
    ) -> Self {
        ConfigReader {
            config,
            environment,
            collector,
        }
    }

    pub(super) fn line(&self) -> usize {
        self.config.line
    }

    pub(super) fn form(&self) -> Form {
        self.config.form
    }

    pub(super) fn name(&self) -> &str {
        &self.config.name
    }

    /// Fills in the placeholders of the job's name, which in XML is its `id`.
    pub(super) fn fill_name(&mut self) -> Result<(), Diagnostic> {
        if self.config.form == Form::Xml
            && let Some(name) = self.text("id")?
        {
            self.config.name = name;
        }
        Ok(())
    }

    pub(super) fn remark(&mut self, message: &str) {
        let message = format!("{}: {message}", self.name());
        self.collector.remark(self.config.line, message);
    }

    pub(super) fn error(&self, message: &str) -> Diagnostic {
        problem_at(self.config.line, message)
    }

    /// Takes a setting that is not blank, with its placeholders filled in.
    pub(super) fn take<T>(
        &mut self,
        key: &str,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Diagnostic> {
        let Some(entry) = self.config.entries.remove(&relaxed(key)) else {
            return Ok(None);
        };
        let error = |why| problem_at(entry.line, format!("{}: {why}", entry.key));
        let mut defaulted = Vec::new();
        let value = match self.config.form {
            Form::Registry => entry.value.clone(),
            _ => self
                .environment
                .fill(&entry.value, &mut defaulted)
                .map_err(error)?,
        };
        for key in defaulted {
            let remark = format!("{}: {}", self.name(), spring::default_remark(&key));
            self.collector.remark(entry.line, remark);
        }
        (!value.trim().is_empty())
            .then(|| read(&value).map_err(error))
            .transpose()
    }

    pub(super) fn text(&mut self, key: &str) -> Result<Option<String>, Diagnostic> {
        self.take(key, |text| Ok(text.to_owned()))
    }

    pub(super) fn number(&mut self, key: &str) -> Result<Option<u32>, Diagnostic> {
        self.take(key, |text| {
            let error = |_| format!("{text:?} is not a whole number");
            text.trim().parse().map_err(error)
        })
    }

    pub(super) fn flag(&mut self, key: &str) -> Result<Option<bool>, Diagnostic> {
        self.take(key, spring::flag)
    }

    /// Names the settings that were never read. Their values are left out, since some hold
    /// passwords.
    pub(super) fn report_unread(&mut self) {
        let matters = |(key, entry): &(&String, &Entry)| {
            let short = entry.value.rsplit('.').next().unwrap_or_default();
            let is_default = DEFAULTS.contains(&(key.as_str(), short));
            !entry.value.is_empty() && !is_default && !IGNORED_KEYS.contains(&key.as_str())
        };
        let left = self.config.entries.iter().filter(matters);
        let keys = Vec::from_iter(left.map(|(_, entry)| entry.key.as_str())).join(", ");
        if !keys.is_empty() {
            self.remark(&format!("not carried over: {keys}"));
        }
    }
}
