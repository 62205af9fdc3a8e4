//! ElasticJob 2 and 3: Spring Boot's YAML or properties, Spring XML, and what the registry keeps.
//!
//! Each form is first read into a `Config`, so that all of them become jobs in one way.

mod action;
mod config;
mod entries;
mod spring;

use std::collections::BTreeMap;

use config::{Config, Form};
use entries::{Document, Entry, relaxed};
use quorate_api::document::Problem;
use spring::Environment;

use super::gather::{Gather, with_plain_line_ends};
use super::xml::{Element, Xml};
use super::{Imported, Settings, problem};

/// What a Spring application takes from outside the file.
#[derive(Clone, Debug, Default)]
pub struct Spring {
    profiles: Vec<String>,
    properties: Vec<Document>,
}

impl Spring {
    pub fn new(profiles: Vec<String>) -> Spring {
        let properties = Vec::new();
        Spring {
            profiles,
            properties,
        }
    }

    /// Adds the values of a properties or YAML file, for placeholders. Later files win.
    pub fn read(&mut self, text: &str) -> Result<(), Problem> {
        self.properties
            .extend(entries::read(&with_plain_line_ends(text))?);
        Ok(())
    }
}

/// Fails if the file cannot be read at all.
pub fn import(text: &str, spring: &Spring, settings: &Settings) -> Result<Imported, Problem> {
    let (text, mut gather) = (&with_plain_line_ends(text), Gather::new(settings));
    let mut environment = Environment::default();
    let configs = if text.trim_start().starts_with('<') {
        from_xml(Xml::parse(text)?.root(), &mut environment, &mut gather)
    } else {
        let documents = spring::active(entries::read(text)?, &spring.profiles, &mut gather);
        environment.extend(&documents);
        from_documents(documents, &mut gather)
    };
    // What the other files leave out is no job, so their remarks are not wanted.
    let unheard = &mut Gather::new(settings);
    environment.extend(&spring::active(
        spring.properties.clone(),
        &spring.profiles,
        unheard,
    ));
    for config in configs {
        config.import(&environment, &mut gather);
    }
    let mut imported = gather.finish();
    if imported.jobs.is_empty() && imported.errors.is_empty() {
        let message = "no job was found: expected keys under elasticjob.jobs, job elements of \
            Spring XML, or a registry's configuration with a jobName";
        imported.errors.push(problem(1, message));
    }
    Ok(imported)
}

fn from_documents(documents: Vec<Document>, gather: &mut Gather) -> Vec<Config> {
    let (mut configs, mut places) = (Vec::new(), BTreeMap::new());
    for document in documents {
        let names = Vec::from_iter(document.iter().filter(|entry| entry.key == "jobName"));
        if let [_, second, ..] = names[..] {
            let message =
                "not imported: several jobs run together here; put a line of --- between them";
            gather.error(problem(second.line, message));
        } else if let [name] = names[..] {
            let mut config = Config::new(&name.value, name.line, Form::Registry);
            document.into_iter().for_each(|entry| config.set(entry));
            configs.push(config);
        } else {
            for entry in document {
                let Some((name, key)) = boot_key(&entry.key) else {
                    remark_on_stray(&entry, gather);
                    continue;
                };
                let place = *places.entry(name.to_owned()).or_insert_with(|| {
                    configs.push(Config::new(name, entry.line, Form::Boot));
                    configs.len() - 1
                });
                let key = key.to_owned();
                configs[place].set(Entry { key, ..entry });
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

/// Anything of ElasticJob's that is neither a job's nor the registry's, such as tracing.
fn remark_on_stray(entry: &Entry, gather: &mut Gather) {
    let key = relaxed(&entry.key);
    if key.starts_with("elasticjob.") && !key.starts_with("elasticjob.regcenter.") {
        gather.remark(entry.line, format!("not carried over: {}", entry.key));
    }
}

fn from_xml(root: Element, environment: &mut Environment, gather: &mut Gather) -> Vec<Config> {
    let mut configs = Vec::new();
    for element in root.descendants() {
        let (line, schema) = (element.line(), element.namespace());
        let is_ours = schema.contains("/elasticjob") || schema.contains("/ddframe/");
        match (is_ours, element.name()) {
            (true, "job" | "simple" | "dataflow" | "script") => configs.push(from_element(element)),
            (true, "zookeeper") => {
                let key = config::NAMESPACE.to_owned();
                let value = element
                    .attribute("namespace")
                    .unwrap_or_default()
                    .to_owned();
                environment.extend(&[vec![Entry { key, value, line }]]);
            }
            // These are within a job, and are reported with it.
            (true, "listener" | "distributed-listener") => {}
            (true, "job-scanner") => gather.remark(
                line,
                "jobs that annotations declare are not in this file; import them from the registry",
            ),
            (true, other) => gather.remark(line, format!("not carried over: <{other}>")),
            (false, "import") => gather.remark(line, "the file that this imports is not read"),
            (false, "beans") if element.attribute("profile").is_some() => {
                gather.remark(line, "jobs in here are imported whatever their profile");
            }
            (false, _) => {}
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
