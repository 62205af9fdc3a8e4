//! Quartz's `quartz_jobs.xml`. A job here has one trigger, so each of Quartz's triggers becomes a
//! job, which calls a handler named after the job's class.

mod trigger;

use std::collections::BTreeMap;

use quorate_api::document::{Diagnostic, HandlerDoc, JobDoc};
pub(crate) use trigger::set_cron;

use crate::collector::{Collector, Imported, Settings};
use crate::source::{problem_at, strip_bom};
use crate::xml::{Element, Xml};

const DEFAULT_GROUP: &str = "DEFAULT";
const KNOWN_JOB_CHILDREN: [&str; 8] = [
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
pub fn import(text: &str, settings: &Settings) -> Result<Imported, Diagnostic> {
    let xml = Xml::parse(strip_bom(text))?;
    let (root, mut collector) = (xml.root(), Collector::new(settings));
    if root.name() != "job-scheduling-data" {
        let message = format!(
            "expected Quartz's <job-scheduling-data>, but this is <{}>",
            root.name()
        );
        return Err(problem_at(root.line(), message));
    }
    report_unknown_children(root, &["schedule"], &mut collector);
    let (mut jobs, mut triggers) = (Vec::new(), BTreeMap::<_, Vec<Element>>::new());
    for schedule in root.children().filter(|child| child.name() == "schedule") {
        report_unknown_children(schedule, &["job", "trigger"], &mut collector);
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
        if let Err(why) = add_job(job, &triggers, &mut collector) {
            collector.error(problem_at(job.line(), format!("not imported: {why}")));
        }
    }
    for ((group, name), triggers) in triggers {
        for trigger in triggers {
            let message =
                format!("not imported: this file has no job {name:?} in the group {group}");
            collector.error(problem_at(trigger.line(), message));
        }
    }
    Ok(collector.finish())
}

/// The group and name of an element. With the prefix `job-`, those of the job that a trigger fires.
fn key(element: Element, prefix: &str) -> (String, String) {
    let part = |name: &str| element.child_text(&format!("{prefix}{name}"));
    let group = part("group").unwrap_or_else(|| DEFAULT_GROUP.to_owned());
    (group, part("name").unwrap_or_default())
}

fn full_name(element: Element) -> String {
    match key(element, "") {
        (group, name) if group == DEFAULT_GROUP => name,
        (group, name) => format!("{group}.{name}"),
    }
}

fn report_unknown_children(element: Element, known: &[&str], collector: &mut Collector) {
    for other in element
        .children()
        .filter(|child| !known.contains(&child.name()))
    {
        collector.remark(
            other.line(),
            format!("not carried over: <{}>", other.name()),
        );
    }
}

/// Adds one job for each of a Quartz job's triggers, or one with no trigger if it has none.
fn add_job(job: Element, triggers: &[Element], collector: &mut Collector) -> Result<(), String> {
    job.child_text("name").ok_or("this job has no <name>")?;
    let class = job
        .child_text("job-class")
        .ok_or("this job has no <job-class>")?;
    let (name, group) = (full_name(job), collector.group("quartz"));
    report_unknown_children(job, &KNOWN_JOB_CHILDREN, collector);
    collector.remark_on_file(
        "the file does not say which classes have @DisallowConcurrentExecution, so a run waits for \
         its job's last one; set overlap = \"allow\" where runs may overlap",
    );
    let recovers = job.child_text("recover").map(|text| text.to_lowercase());
    let doc = |trigger: Option<Element>| {
        let descriptions = [Some(job), trigger].into_iter().flatten();
        let descriptions = descriptions.filter_map(|each| each.child_text("description"));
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
        0 => collector.add(job.line(), &name, doc(None)),
        1 => {}
        count => collector.remark(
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
        report_unknown_children(trigger, &trigger::KNOWN_CHILDREN, collector);
        match trigger::with_timing(doc(Some(trigger)), trigger, collector) {
            Ok(doc) => collector.add(trigger.line(), &name, doc),
            Err(why) => collector.error(problem_at(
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
        let part = |name| entry.child_text(name).unwrap_or_default();
        (part("key"), part("value"))
    })
}
