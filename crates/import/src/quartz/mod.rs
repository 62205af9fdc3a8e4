//! Quartz's `quartz_jobs.xml`. A job here has one trigger, so each of Quartz's triggers becomes a
//! job, which calls a handler named after the job's class.

mod trigger;

use std::collections::BTreeMap;

use quorate_api::document::{HandlerDoc, JobDoc, Problem};
pub(super) use trigger::set_cron;

use super::gather::{Gather, without_mark};
use super::xml::{Element, Xml};
use super::{Imported, Settings, problem};

const DEFAULT_GROUP: &str = "DEFAULT";
const JOB_PARTS: [&str; 8] = [
    "name",
    "group",
    "description",
    "job-class",
    "volatility",
    "durability",
    "recover",
    "job-data-map",
];

/// Fails if the file cannot be read at all.
pub fn import(text: &str, settings: &Settings) -> Result<Imported, Problem> {
    let xml = Xml::parse(without_mark(text))?;
    let (root, mut gather) = (xml.root(), Gather::new(settings));
    if root.name() != "job-scheduling-data" {
        let message = format!(
            "expected Quartz's <job-scheduling-data>, but this is <{}>",
            root.name()
        );
        return Err(problem(root.line(), message));
    }
    report_others(root, &["schedule"], &mut gather);
    let (mut jobs, mut triggers) = (Vec::new(), BTreeMap::<_, Vec<Element>>::new());
    for schedule in root.children().filter(|child| child.name() == "schedule") {
        report_others(schedule, &["job", "trigger"], &mut gather);
        jobs.extend(schedule.children().filter(|child| child.name() == "job"));
        let wrappers = schedule
            .children()
            .filter(|child| child.name() == "trigger");
        for trigger in wrappers.flat_map(Element::children) {
            triggers
                .entry(key(trigger, "job-"))
                .or_default()
                .push(trigger);
        }
    }
    for job in jobs {
        let triggers = triggers.remove(&key(job, "")).unwrap_or_default();
        if let Err(why) = add(job, &triggers, &mut gather) {
            gather.error(problem(job.line(), format!("not imported: {why}")));
        }
    }
    for ((group, name), triggers) in triggers {
        for trigger in triggers {
            let message =
                format!("not imported: this file has no job {name:?} in the group {group}");
            gather.error(problem(trigger.line(), message));
        }
    }
    Ok(gather.finish())
}

/// The group and name of an element, or with `job-`, of the job that a trigger fires.
fn key(element: Element, prefix: &str) -> (String, String) {
    let part = |name: &str| element.value(&format!("{prefix}{name}"));
    let group = part("group").unwrap_or_else(|| DEFAULT_GROUP.to_owned());
    (group, part("name").unwrap_or_default())
}

fn full_name(element: Element) -> String {
    match key(element, "") {
        (group, name) if group == DEFAULT_GROUP => name,
        (group, name) => format!("{group}.{name}"),
    }
}

fn report_others(element: Element, known: &[&str], gather: &mut Gather) {
    for other in element
        .children()
        .filter(|child| !known.contains(&child.name()))
    {
        gather.remark(
            other.line(),
            format!("not carried over: <{}>", other.name()),
        );
    }
}

fn add(job: Element, triggers: &[Element], gather: &mut Gather) -> Result<(), String> {
    job.value("name").ok_or("this job has no <name>")?;
    let class = job
        .value("job-class")
        .ok_or("this job has no <job-class>")?;
    let (name, group) = (full_name(job), gather.group("quartz"));
    report_others(job, &JOB_PARTS, gather);
    gather.note(
        "the file does not say which classes have @DisallowConcurrentExecution, so a run waits for \
         its job's last one; set overlap = \"allow\" where runs may overlap",
    );
    let recovers = job.value("recover").map(|text| text.to_lowercase());
    let doc = |trigger: Option<Element>| {
        let descriptions = [Some(job), trigger].into_iter().flatten();
        let descriptions = descriptions.filter_map(|each| each.value("description"));
        // A trigger's data overrides its job's.
        let data = BTreeMap::from_iter(data(job).chain(trigger.into_iter().flat_map(data)));
        let param = (!data.is_empty()).then(|| serde_json::Value::from_iter(data).to_string());
        JobDoc {
            description: Some(Vec::from_iter(descriptions).join(": ")),
            handler: Some(HandlerDoc {
                group: group.clone(),
                name: class.clone(),
                param,
                stopped: None,
            }),
            failover: matches!(recovers.as_deref(), Some("true" | "1")).then_some(true),
            ..JobDoc::default()
        }
    };
    match triggers.len() {
        0 => gather.add(job.line(), &name, doc(None)),
        1 => {}
        count => gather.remark(
            job.line(),
            format!(
                "{name}: each of its {count} triggers is a job, and those may run at the same time"
            ),
        ),
    }
    for &trigger in triggers {
        let name = match triggers.len() {
            1 => name.clone(),
            _ => format!("{name}-{}", key(trigger, "").1),
        };
        report_others(trigger, &trigger::PARTS, gather);
        match trigger::timed(doc(Some(trigger)), trigger, gather) {
            Ok(doc) => gather.add(trigger.line(), &name, doc),
            Err(why) => gather.error(problem(
                trigger.line(),
                format!("{name}: not imported: {why}"),
            )),
        }
    }
    Ok(())
}

fn data(element: Element) -> impl Iterator<Item = (String, String)> {
    let entries = element
        .child("job-data-map")
        .into_iter()
        .flat_map(Element::children);
    entries.map(|entry| {
        let part = |name| entry.value(name).unwrap_or_default();
        (part("key"), part("value"))
    })
}
