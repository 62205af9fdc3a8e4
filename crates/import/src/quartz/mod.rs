//! Quartz, from `quartz_jobs.xml`, Spring's beans, or a dump of its tables or of RuoYi's.
//!
//! Each form is first read into the `QuartzJob`s of `job`, so that all become jobs in one way.

mod bean;
mod beans;
mod expression;
mod java;
mod job;
mod jobs_xml;
mod ruoyi;
mod tables;
mod trigger;

pub(crate) use expression::set_cron;
use quorate_api::document::Diagnostic;

use crate::budget::Budget;
use crate::collector::{Collector, Imported, Settings};
use crate::source::{normalize_export, problem_at, strip_bom};
use crate::spring::Spring;
use crate::xml::Xml;

/// Fails if the file cannot be read at all.
pub fn import(text: &str, spring: &Spring, settings: &Settings) -> Result<Imported, Diagnostic> {
    let (text, mut collector) = (strip_bom(text), Collector::new(settings));
    let jobs = match text.trim_start().starts_with('<') {
        true => {
            let xml = Xml::parse(text)?;
            let root = xml.root();
            match root.name() {
                "job-scheduling-data" => jobs_xml::read(root, &mut collector),
                "beans" => beans::read(root, &spring.environment(settings), &mut collector)?,
                other => {
                    let message = format!(
                        "expected Quartz's <job-scheduling-data> or Spring's <beans>, but this is \
                         <{other}>"
                    );
                    return Err(problem_at(root.line(), message));
                }
            }
        }
        false => tables::read(&normalize_export(text), &mut collector)?,
    };
    let budget = Budget::for_copies("jobs with several triggers");
    for job in jobs {
        budget.charge_at(job.line, job.copied_bytes())?;
        job.add_to(&mut collector);
    }
    Ok(collector.finish_or(
        "no job was found: expected <job> elements, Spring's beans for a JobDetail, or SQL with \
         rows of QRTZ_JOB_DETAILS or of RuoYi's sys_job",
    ))
}
