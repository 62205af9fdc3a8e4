//! ElasticJob 2 and 3: Spring Boot's YAML or properties, Spring XML, and what the registry keeps.
//!
//! Each form is first read into a `Config`, so that all of them become jobs in one way.

mod action;
mod config;
mod job;

use std::collections::BTreeMap;

use config::{Config, Form};
use quorate_api::document::Diagnostic;

use crate::collector::{Collector, Imported, Settings};
use crate::entries::{self, Document, Entry, relaxed};
use crate::source::{normalize_text, problem_at};
use crate::spring::{self, Environment, Spring};
use crate::xml::{Element, Xml};

/// Fails if the file cannot be read at all.
pub fn import(text: &str, spring: &Spring, settings: &Settings) -> Result<Imported, Diagnostic> {
    let (text, mut collector) = (&normalize_text(text), Collector::new(settings));
    let mut environment = Environment::default();
    let configs = if text.trim_start().starts_with('<') {
        from_xml(Xml::parse(text)?.root(), &mut environment, &mut collector)
    } else {
        let documents = spring::active(entries::read(text)?, &spring.profiles, &mut collector);
        environment.extend(&documents);
        from_documents(documents, &mut collector)
    };
    spring.add_values_to(&mut environment, settings);
    for config in configs {
        job::import(config, &environment, &mut collector);
    }
    Ok(collector.finish_or(
        "no job was found: expected keys under elasticjob.jobs, job elements of Spring XML, or a \
         registry's configuration with a jobName",
    ))
}

/// A document with a `jobName` is one job from the registry. Any other is Spring Boot's, where a
/// job's settings may be spread over several documents.
fn from_documents(documents: Vec<Document>, collector: &mut Collector) -> Vec<Config> {
    let (mut configs, mut indexes) = (Vec::new(), BTreeMap::new());
    for document in documents {
        let names = Vec::from_iter(document.iter().filter(|entry| entry.key == "jobName"));
        if let [_, second, ..] = names[..] {
            let message =
                "not imported: several jobs run together here; put a line of --- between them";
            collector.error(problem_at(second.line, message));
        } else if let [name] = names[..] {
            let mut config = Config::new(&name.value, name.line, Form::Registry);
            document.into_iter().for_each(|entry| config.set(entry));
            configs.push(config);
        } else {
            for entry in document {
                let Some((name, key)) = boot_key(&entry.key) else {
                    report_global_setting(&entry, collector);
                    continue;
                };
                let index = *indexes.entry(name.to_owned()).or_insert_with(|| {
                    configs.push(Config::new(name, entry.line, Form::Boot));
                    configs.len() - 1
                });
                let key = key.to_owned();
                configs[index].set(Entry { key, ..entry });
            }
        }
    }
    configs
}

/// The job and the setting of `elasticjob.jobs.NAME.SETTING`. A name with dots is in brackets.
fn boot_key(key: &str) -> Option<(&str, &str)> {
    let (first, rest) = key.split_once('.')?;
    let (second, rest) = rest.split_at(rest.find(['.', '['])?);
    if relaxed(first) != "elasticjob" || relaxed(second) != "jobs" {
        return None;
    }
    let rest = rest.trim_start_matches('.');
    match rest.strip_prefix('[') {
        Some(rest) => rest.split_once("]."),
        None => rest.split_once('.'),
    }
}

/// Reports a setting of ElasticJob's that belongs to neither a job nor the registry, such as
/// tracing.
fn report_global_setting(entry: &Entry, collector: &mut Collector) {
    let key = relaxed(&entry.key);
    if key.starts_with("elasticjob.") && !key.starts_with("elasticjob.regcenter.") {
        collector.remark(entry.line, format!("not carried over: {}", entry.key));
    }
}

fn from_xml(
    root: Element,
    environment: &mut Environment,
    collector: &mut Collector,
) -> Vec<Config> {
    let mut configs = Vec::new();
    for element in root.descendants() {
        let (line, schema) = (element.line(), element.namespace());
        let is_elasticjob = schema.contains("/elasticjob") || schema.contains("/ddframe/");
        match (is_elasticjob, element.name()) {
            (true, "job" | "simple" | "dataflow" | "script") => configs.push(from_element(element)),
            (true, "zookeeper") => {
                let key = config::NAMESPACE_KEY.to_owned();
                let value = element
                    .attribute("namespace")
                    .unwrap_or_default()
                    .to_owned();
                environment.extend(&[vec![Entry { key, value, line }]]);
            }
            // These are within a job, and are reported with it.
            (true, "listener" | "distributed-listener") => {}
            (true, "job-scanner") => collector.remark(
                line,
                "jobs that annotations declare are not in this file; import them from the registry",
            ),
            (true, other) => collector.remark(line, format!("not carried over: <{other}>")),
            (false, _) => spring::report_structure(element, collector),
        }
    }
    configs
}

fn from_element(job: Element) -> Config {
    let name = job.attribute("id").unwrap_or_default();
    let mut config = Config::new(name, job.line(), Form::Xml);
    let mut set = |key: &str, value: &str, line: usize| {
        let (key, value) = (key.to_owned(), value.to_owned());
        config.set(Entry { key, value, line });
    };
    if job.name() != "job" {
        set("job-type", job.name(), job.line());
    }
    for (key, value) in job.attributes() {
        set(key, value, job.line());
    }
    for child in job.children() {
        if child.name() != "props" {
            set(
                child.name(),
                child.attribute("class").unwrap_or("set"),
                child.line(),
            );
            continue;
        }
        for prop in child.children() {
            let key = format!("props.{}", prop.attribute("key").unwrap_or_default());
            set(&key, &prop.text(), prop.line());
        }
    }
    config
}
