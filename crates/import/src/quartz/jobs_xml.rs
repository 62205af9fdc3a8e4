//! `quartz_jobs.xml`, the file of Quartz's `XMLSchedulingDataProcessorPlugin`.

use std::collections::BTreeMap;

use jiff::civil::DateTime;
use quorate_model::Time;

use super::job::{DEFAULT_GROUP, JobData, QuartzJob, QuartzTrigger, TriggerSettings, full_name};
use super::trigger::{Kind, Timing, local_zone};
use crate::collector::Collector;
use crate::source::problem_at;
use crate::xml::Element;

const JOB_CHILDREN: &str =
    "name group description job-class volatility durability recover job-data-map";
const TRIGGER_CHILDREN: &str = "name group description job-name job-group volatility \
    calendar-name job-data-map start-time end-time misfire-instruction cron-expression time-zone \
    repeat-count repeat-interval repeat-interval-unit";

pub(super) fn read(root: Element, collector: &mut Collector) -> Vec<QuartzJob> {
    report_unknown_children(root, "schedule", collector);
    let (mut elements, mut triggers) = (Vec::new(), BTreeMap::<_, Vec<Element>>::new());
    for schedule in root.children().filter(|child| child.name() == "schedule") {
        report_unknown_children(schedule, "job trigger", collector);
        let named = |name| schedule.children().filter(move |each| each.name() == name);
        elements.extend(named("job"));
        for trigger in named("trigger").flat_map(Element::children) {
            let of_job = triggers.entry(key(trigger, "job-")).or_default();
            of_job.push(trigger);
        }
    }
    let mut jobs = Vec::new();
    for element in elements {
        let triggers = triggers.remove(&key(element, "")).unwrap_or_default();
        match job(element, &triggers, collector) {
            Ok(job) => jobs.push(job),
            Err(why) => collector.error(problem_at(element.line(), format!("not imported: {why}"))),
        }
    }
    for ((group, name), triggers) in triggers {
        for trigger in triggers {
            let message =
                format!("not imported: this file has no job {name:?} in the group {group}");
            collector.error(problem_at(trigger.line(), message));
        }
    }
    jobs
}

/// The group and name of an element. With the prefix `job-`, those of the job that a trigger fires.
fn key(element: Element, prefix: &str) -> (String, String) {
    let part = |name: &str| element.child_text(&format!("{prefix}{name}"));
    let group = part("group").unwrap_or_else(|| DEFAULT_GROUP.to_owned());
    (group, part("name").unwrap_or_default())
}

/// `known` is a list of names, with spaces between them.
fn report_unknown_children(element: Element, known: &str, collector: &mut Collector) {
    for child in element.children() {
        if !known.split(' ').any(|name| name == child.name()) {
            let remark = format!("not carried over: <{}>", child.name());
            collector.remark(child.line(), remark);
        }
    }
}

fn job(job: Element, triggers: &[Element], collector: &mut Collector) -> Result<QuartzJob, String> {
    let name = job.child_text("name").ok_or("this job has no <name>")?;
    let class = job.child_text("job-class");
    let handler = class.ok_or("this job has no <job-class>")?;
    report_unknown_children(job, JOB_CHILDREN, collector);
    let recovers = job.child_text("recover").map(|text| text.to_lowercase());
    let trigger = |&element: &Element| {
        report_unknown_children(element, TRIGGER_CHILDREN, collector);
        let timing = timing(element, collector.settings.timezone.as_deref());
        QuartzTrigger {
            line: element.line(),
            name: key(element, "").1,
            settings: timing.map(|timing| TriggerSettings {
                description: element.child_text("description"),
                data: data(element),
                stopped: None,
                timing,
            }),
        }
    };
    Ok(QuartzJob {
        line: job.line(),
        name: full_name(job.child_text("group").as_deref(), &name),
        description: job.child_text("description"),
        handler,
        data: data(job),
        recovers: matches!(recovers.as_deref(), Some("true" | "1")),
        triggers: triggers.iter().map(trigger).collect(),
        ..QuartzJob::default()
    })
}

fn timing(trigger: Element, jvm_zone: Option<&str>) -> Result<Timing, String> {
    let number = |name: &str| {
        let text = trigger.child_text(name).unwrap_or_else(|| "0".to_owned());
        (text.parse()).map_err(|_| format!("<{name}> cannot be {text:?}"))
    };
    let time = |name: &str| {
        let text = trigger.child_text(name);
        text.map(|text| time(name, &text, jvm_zone)).transpose()
    };
    let kind = match trigger.name() {
        "cron" => {
            let expression = trigger.child_text("cron-expression");
            Kind::Cron(expression.ok_or("it has no <cron-expression>")?)
        }
        "simple" => Kind::Simple {
            repeats: number("repeat-count")?,
            milliseconds: number("repeat-interval")?,
        },
        "calendar-interval" | "date-interval" => Kind::CalendarInterval {
            count: number("repeat-interval")?,
            unit: (trigger.child_text("repeat-interval-unit")).unwrap_or_default(),
        },
        other => return Err(format!("<{other}> is not a kind of trigger")),
    };
    Ok(Timing {
        kind,
        start: time("start-time")?,
        end: time("end-time")?,
        zone: trigger.child_text("time-zone"),
        calendar: trigger.child_text("calendar-name"),
        misfire: trigger.child_text("misfire-instruction"),
    })
}

/// A time with no offset is in the JVM's zone, whatever zone its trigger names.
fn time(name: &str, text: &str, jvm_zone: Option<&str>) -> Result<Time, String> {
    text.parse::<Time>().or_else(|why| {
        let civil: DateTime = text.parse().map_err(|_| format!("<{name}>: {why}"))?;
        let zone = local_zone(jvm_zone, &format!("<{name}> has no offset, so it"))?;
        let time = zone.to_timestamp(civil);
        Ok(Time(time.map_err(|why| why.to_string())?.as_millisecond()))
    })
}

fn data(element: Element) -> JobData {
    let map = element.child("job-data-map").into_iter();
    let entry = |entry: Element| {
        let part = |name| entry.child_text(name).unwrap_or_default();
        (part("key"), Some(part("value").into()))
    };
    map.flat_map(Element::children).map(entry).collect()
}
