//! Quartz as Spring's XML sets it up, with beans for jobs, triggers and schedulers.
//!
//! A trigger fires only if a scheduler lists it, and people switch a job off by taking it from that
//! list. So a trigger that no scheduler of the file lists is imported paused.

use std::collections::BTreeMap;

use quorate_api::document::Diagnostic;

use super::bean::{Bean, Context, Value, value_within};
use super::job::{JobData, QuartzJob, QuartzTrigger, TriggerSettings, full_name};
use super::trigger::{ENDLESS, Kind, Timing};
use crate::collector::Collector;
use crate::source::problem_at;
use crate::spring::{self, Environment};
use crate::xml::Element;

/// Properties that change nothing here, so they are dropped without a remark.
const IGNORED: [&str; 4] = ["durability", "durable", "volatility", "group"];
/// The properties of a scheduler that bear on what its jobs do.
const SCHEDULER_EXTRAS: [&str; 6] = [
    "jobSchedulingDataLocation",
    "jobSchedulingDataLocations",
    "schedulerContextAsMap",
    "globalJobListeners",
    "globalTriggerListeners",
    "schedulerListeners",
];

pub(super) fn read(
    root: Element,
    environment: &Environment,
    collector: &mut Collector,
) -> Result<Vec<QuartzJob>, Diagnostic> {
    let context = Context::new(root, environment);
    let (mut details, mut triggers, mut schedulers) = (Vec::new(), Vec::new(), Vec::new());
    for element in root.descendants() {
        spring::report_structure(element, collector);
        if element.name() == "scheduled" {
            let remark = "not carried over: <task:scheduled>, which is not Quartz's";
            collector.remark(element.line(), remark);
        }
        if element.name() != "bean" || element.attribute("abstract") == Some("true") {
            continue;
        }
        let bean = context.bean(element)?;
        let class = bean.class.rsplit('.').next().unwrap_or_default();
        let is_scheduler =
            class.contains("SchedulerFactoryBean") || class == "SchedulerAccessorBean";
        // Its class may be named by a parent that is elsewhere.
        let is_unknown = class.is_empty() && bean.inheritance.is_err();
        let is_trigger = bean.has("jobDetail")
            || bean.has("cronExpression") && (class.contains("Trigger") || is_unknown);
        if is_trigger && !is_scheduler {
            triggers.push(bean);
        } else if !is_scheduler && (bean.has("jobClass") || class.contains("JobDetail")) {
            details.push(bean);
        } else {
            if let Err(why) = &bean.inheritance
                && (is_scheduler || is_unknown)
            {
                let remark = format!("what it inherits is not read; {why}");
                collector.remark(element.line(), named(&bean, &remark));
            }
            schedulers.extend(is_scheduler.then_some(bean));
        }
    }
    let listed = listed_triggers(&context, schedulers, &triggers, collector);
    let mut triggers_by_job = BTreeMap::<usize, Vec<QuartzTrigger>>::new();
    for mut bean in triggers {
        let job = (bean.take("jobDetail")).ok_or_else(|| {
            (bean.inheritance.clone().err()).unwrap_or("it has no jobDetail".to_owned())
        });
        let job = job.and_then(|job| context.element(&job)).and_then(|job| {
            let found = details.binary_search_by_key(&job.offset(), |each| each.element.offset());
            found.map_err(|_| format!("the bean on line {} is no JobDetail", job.line()))
        });
        let stopped = match listed.as_ref().map(|all| all.get(&bean.element.offset())) {
            None | Some(Some(true)) => None,
            Some(Some(false)) => Some("its scheduler has autoStartup off"),
            Some(None) => Some("no scheduler in this file lists its trigger"),
        };
        match job {
            Ok(job) => {
                let trigger = trigger(&context, &mut bean, stopped, collector);
                triggers_by_job.entry(job).or_default().push(trigger);
            }
            Err(why) => leave_out(&bean, &why, collector),
        }
    }
    let mut jobs = Vec::new();
    for (index, mut bean) in details.into_iter().enumerate() {
        match job(&context, &mut bean) {
            Ok(job) => {
                report_differences(&bean, collector);
                let triggers = triggers_by_job.remove(&index).unwrap_or_default();
                jobs.push(QuartzJob { triggers, ..job });
            }
            Err(why) => leave_out(&bean, &why, collector),
        }
    }
    Ok(jobs)
}

/// For the offset of each trigger that a scheduler lists, whether that scheduler starts by itself.
/// Returns `None` if the file has no scheduler.
fn listed_triggers<'a>(
    context: &Context<'a>,
    schedulers: Vec<Bean<'a>>,
    triggers: &[Bean],
    collector: &mut Collector,
) -> Option<BTreeMap<usize, bool>> {
    if schedulers.is_empty() {
        if !triggers.is_empty() {
            collector.remark_on_file("this file has no scheduler, so all its triggers count as on");
        }
        return None;
    }
    let is_trigger = |element: &Element| {
        let found = triggers.binary_search_by_key(&element.offset(), |each| each.element.offset());
        found.is_ok()
    };
    let mut listed = BTreeMap::new();
    for mut scheduler in schedulers {
        let line = scheduler.element.line();
        let starts = scheduler.flag("autoStartup").unwrap_or_else(|why| {
            collector.remark(line, format!("this scheduler counts as started; {why}"));
            None
        });
        let items = scheduler.take("triggers").into_iter();
        for item in items.flat_map(|list| context.items(list)) {
            let why = match context.element(&item) {
                Ok(element) if is_trigger(&element) => {
                    *listed.entry(element.offset()).or_default() |= starts != Some(false);
                    continue;
                }
                Ok(element) => format!("the bean on line {} has no jobDetail", element.line()),
                Err(why) => why,
            };
            collector.error(problem_at(
                line,
                format!("a trigger is not imported: {why}"),
            ));
        }
        for name in SCHEDULER_EXTRAS.iter().filter(|name| scheduler.has(name)) {
            collector.remark(line, format!("not carried over: {name}"));
        }
    }
    Some(listed)
}

fn job<'a>(context: &'a Context<'a>, bean: &mut Bean<'a>) -> Result<QuartzJob, String> {
    bean.inheritance.clone()?;
    let (handler, concurrent) = match bean.text("jobClass")? {
        Some(class) => (class, None),
        None => (
            method(context, bean)?,
            Some(bean.flag("concurrent")?.unwrap_or(true)),
        ),
    };
    let mut arguments = Vec::new();
    let lists = bean.take("arguments").into_iter();
    for item in lists.flat_map(|list| context.items(list)) {
        match item {
            Value::Text(text) => arguments.push(bean.fill(&text)?.into()),
            _ => return Err("one of its arguments is a bean, which no job can pass".to_owned()),
        }
    }
    let name = bean.text("name")?.or(bean.id().map(str::to_owned));
    Ok(QuartzJob {
        line: bean.element.line(),
        name: full_name(
            bean.text("group")?.as_deref(),
            name.as_ref().unwrap_or(&handler),
        ),
        description: bean.text("description")?,
        handler,
        data: data(context, bean)?,
        arguments,
        recovers: bean
            .flag("requestsRecovery")?
            .or(bean.flag("shouldRecover")?)
            == Some(true),
        concurrent,
        triggers: Vec::new(),
    })
}

/// The method that a `MethodInvokingJobDetailFactoryBean` calls, after its bean or its class.
fn method<'a>(context: &'a Context<'a>, bean: &mut Bean<'a>) -> Result<String, String> {
    if let Some(method) = bean.text("staticMethod")? {
        return Ok(method);
    }
    let object = match bean.take("targetObject") {
        Some(Value::Reference(name)) => Some(name.to_owned()),
        Some(Value::Element(inner)) => {
            let inner = context.bean(inner).map_err(|problem| problem.message)?;
            if inner.class.is_empty() {
                inner.inheritance?;
            }
            Some(inner.class.to_owned())
        }
        Some(Value::Text(name)) => Some(bean.fill(&name)?),
        None => None,
    };
    let others = [bean.text("targetBeanName")?, bean.text("targetClass")?];
    let target = object.or(others.into_iter().flatten().next());
    match target.zip(bean.text("targetMethod")?) {
        Some((target, method)) => Ok(format!("{target}.{method}")),
        None => Err("it has neither a jobClass, nor a targetObject and a targetMethod".to_owned()),
    }
}

fn trigger<'a>(
    context: &'a Context<'a>,
    bean: &mut Bean<'a>,
    stopped: Option<&str>,
    collector: &mut Collector,
) -> QuartzTrigger {
    let line = bean.element.line();
    let mut name = bean.id().map_or_else(|| line.to_string(), str::to_owned);
    let mut read = || {
        name = bean.text("name")?.unwrap_or(name.clone());
        bean.inheritance.clone()?;
        Ok(TriggerSettings {
            description: bean.text("description")?,
            data: data(context, bean)?,
            stopped: stopped.map(str::to_owned),
            timing: timing(context, bean)?,
        })
    };
    let settings = read();
    if settings.is_ok() {
        report_differences(bean, collector);
    }
    QuartzTrigger {
        line,
        name,
        settings,
    }
}

fn timing<'a>(context: &Context<'a>, bean: &mut Bean<'a>) -> Result<Timing, String> {
    if let Some(name) = ["startTime", "endTime"].iter().find(|name| bean.has(name)) {
        return Err(format!(
            "its {name} is a Java date; remove it, and give the job a start or an end"
        ));
    }
    let kind = match bean.text("cronExpression")? {
        Some(expression) => Kind::Cron(expression),
        None if bean.class.contains("SimpleTrigger") => Kind::Simple {
            repeats: bean.number("repeatCount")?.unwrap_or(ENDLESS),
            milliseconds: bean.number("repeatInterval")?.unwrap_or(0),
        },
        None => return Err("it has no cronExpression, and is no simple trigger".to_owned()),
    };
    Ok(Timing {
        zone: zone(context, bean)?,
        calendar: bean.text("calendarName")?,
        misfire: (bean.text("misfireInstructionName")?).or(bean.text("misfireInstruction")?),
        ..Timing::new(kind)
    })
}

/// A zone is its name, or a bean that `TimeZone.getTimeZone` makes from its name.
fn zone<'a>(context: &Context<'a>, bean: &mut Bean<'a>) -> Result<Option<String>, String> {
    let name = match bean.take("timeZone") {
        None => return Ok(None),
        Some(text @ Value::Text(_)) => Some(text),
        Some(other) => (context.element(&other)?.child("constructor-arg")).and_then(value_within),
    };
    match name {
        Some(Value::Text(name)) => bean.fill(&name).map(Some),
        _ => Err("timeZone: it is set by another bean; write its name".to_owned()),
    }
}

fn data<'a>(context: &Context<'a>, bean: &mut Bean<'a>) -> Result<JobData, String> {
    let mut data = JobData::new();
    for property in ["jobDataMap", "jobDataAsMap"] {
        let Some(value) = bean.take(property) else {
            continue;
        };
        // The map may be the argument of a `JobDataMap` bean.
        let mut within = context.element(&value)?.descendants();
        let map = within.find(|each| matches!(each.name(), "map" | "props"));
        let map = map.ok_or_else(|| format!("{property}: it has no <map>"))?;
        if map.attribute("merge") == Some("true") {
            return Err(format!(
                "{property}: merge is not read; write the parent's entries here"
            ));
        }
        for entry in map.children().filter(|each| each.name() != "description") {
            let key = entry.attribute("key").map(str::to_owned);
            let key = key.or_else(|| entry.child("key")?.child_text("value"));
            let value = match entry.name() {
                "prop" => Some(Value::Text(entry.text())),
                _ => value_within(entry),
            };
            let value = match value {
                Some(Value::Text(text)) => Some(bean.fill(&text)?.into()),
                _ => None,
            };
            let key = key.ok_or_else(|| format!("{property}: an entry has no key"))?;
            data.insert(bean.fill(&key)?, value);
        }
    }
    Ok(data)
}

/// Remarks on a bean that has been read.
fn report_differences(bean: &Bean, collector: &mut Collector) {
    let mut remark = |text: String| collector.remark(bean.element.line(), named(bean, &text));
    if !bean.class.starts_with("org.springframework.") && !bean.class.starts_with("org.quartz.") {
        remark(format!("{} is read as Spring's own class is", bean.class));
    }
    for key in &bean.defaulted {
        remark(spring::default_remark(key));
    }
    let unread = bean.unread().filter(|name| !IGNORED.contains(name));
    let unread = Vec::from_iter(unread).join(", ");
    if !unread.is_empty() {
        remark(format!("not carried over: {unread}"));
    }
}

fn leave_out(bean: &Bean, why: &str, collector: &mut Collector) {
    let message = named(bean, &format!("not imported: {why}"));
    collector.error(problem_at(bean.element.line(), message));
}

fn named(bean: &Bean, message: &str) -> String {
    (bean.id()).map_or_else(|| message.to_owned(), |id| format!("{id}: {message}"))
}
