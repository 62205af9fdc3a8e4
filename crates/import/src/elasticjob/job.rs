//! Turns one job's ElasticJob settings into its schedule, shards and policies.

use std::collections::BTreeMap;

use quorate_api::document::{Diagnostic, JobDoc, ShardsDoc};
use quorate_model::{Missed, Overlap, Span, limits};
use quorate_schedule::zone_name;

use super::action;
use super::config::{Config, ConfigReader, Form};
use crate::collector::Collector;
use crate::quartz;
use crate::spring::Environment;

/// How long ZooKeeper waits, by default, before an instance counts as gone.
const ZOOKEEPER_TIMEOUT: Span = Span::seconds(60);

/// Adds the jobs that a configuration becomes, or the error that says why there are none.
pub(super) fn import(config: Config, environment: &Environment, collector: &mut Collector) {
    let mut reader = ConfigReader::new(config, environment, collector);
    let line = reader.line();
    match jobs(&mut reader) {
        Ok(jobs) => {
            for (name, job) in jobs {
                reader.collector.add(line, &name, job);
            }
            reader.report_unread();
        }
        Err(mut error) => {
            error.message = format!("{}: not imported: {}", reader.name(), error.message);
            reader.collector.error(error);
        }
    }
}

fn jobs(reader: &mut ConfigReader) -> Result<Vec<(String, JobDoc)>, Diagnostic> {
    reader.fill_name()?;
    if reader.form() != Form::Registry && reader.flag("overwrite")? != Some(true) {
        reader.collector.remark_on_file(
            "without overwrite, ElasticJob runs the copy in ZooKeeper, which may have been \
                 edited since; if so, import that copy",
        );
    }
    let mut job = JobDoc {
        description: reader.text("description")?,
        timezone: reader.take("timeZone", |zone| {
            zone_name(zone).map_err(|error| error.message)
        })?,
        shards: shards(reader)?,
        paused: reader.flag("disabled")?.filter(|disabled| *disabled),
        ..JobDoc::default()
    };
    if job.paused == Some(true) {
        reader.remark("it is disabled, so it is paused until you resume it by name");
    }
    match reader.text("cron")? {
        Some(expression) => {
            let remark = quartz::set_cron(&mut job, &expression);
            remark.into_iter().for_each(|remark| reader.remark(&remark));
        }
        None => reader.remark("it has no cron; start it with `quorate trigger`, or the API"),
    }
    set_policies(reader, &mut job)?;
    action::jobs(reader, job)
}

fn shards(reader: &mut ConfigReader) -> Result<Option<ShardsDoc>, Diagnostic> {
    let count = reader.number("shardingTotalCount")?;
    let count = count
        .filter(|count| (1..=limits::SHARDS).contains(count))
        .ok_or_else(|| {
            reader.error(&format!(
                "it needs a shardingTotalCount from 1 to {}",
                limits::SHARDS
            ))
        })?;
    let mut params = reader
        .take("shardingItemParameters", item_parameters)?
        .unwrap_or_default();
    if let Some(item) = params.split_off(&count).keys().next() {
        reader.remark(&format!(
            "there is no item {item}, so parameters from there on are left out"
        ));
    }
    let each = (0..count).map(|item| params.get(&item).cloned().unwrap_or_default());
    Ok(match params.is_empty() {
        true => (count > 1).then_some(ShardsDoc::Count(count)),
        false => Some(ShardsDoc::Params(each.collect())),
    })
}

fn set_policies(reader: &mut ConfigReader, job: &mut JobDoc) -> Result<(), Diagnostic> {
    // Spring Boot's starter defaults `monitorExecution` and `misfire` to false, though the manual
    // says true.
    let default = reader.form() != Form::Boot;
    let monitored = reader.flag("monitorExecution")?.unwrap_or(default);
    match reader.flag("misfire")?.unwrap_or(default) {
        true => job.overlap = Some(Overlap::Latest),
        false => (job.overlap, job.missed) = (Some(Overlap::Skip), Some(Missed::Skip)),
    }
    match (reader.flag("failover")?, monitored) {
        (Some(true), true) => (job.failover, job.lease) = (Some(true), Some(ZOOKEEPER_TIMEOUT)),
        (Some(true), false) => reader.remark(
            "failover had no effect without monitorExecution, so it is off; set failover = \
                 true if you want it",
        ),
        _ => {}
    }
    Ok(())
}

/// `0=Beijing,1=Shanghai`. As in Java, separators at the end count for nothing.
fn item_parameters(text: &str) -> Result<BTreeMap<u32, String>, String> {
    let pairs = text.trim().trim_end_matches(',').split(',');
    let read = |pair: &str| {
        let (item, value) = pair.trim_end_matches('=').split_once('=')?;
        (!value.contains('='))
            .then_some((item.trim().parse::<u32>().ok()?, value.trim().to_owned()))
    };
    let error = |pair: &str| format!("{pair:?} is not like 0=Beijing");
    pairs
        .map(|pair| read(pair).ok_or_else(|| error(pair)))
        .collect()
}
