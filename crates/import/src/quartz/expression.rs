//! The one reader of Quartz's cron expressions, which XXL-JOB, ElasticJob and RuoYi use as well.

use quorate_api::document::JobDoc;
use quorate_model::Dialect;

/// Sets a job's cron expression to what Quartz takes it to mean. Returns a remark if that differs
/// from what was written.
pub(crate) fn set_cron(job: &mut JobDoc, expression: &str) -> Option<String> {
    let written = Vec::from_iter(expression.split_whitespace());
    // Quartz passes over a step of 0, and a step that follows a name.
    let item = |item: &str| match item.split_once('/') {
        Some(("*" | "", "0")) => "*".to_owned(),
        Some((range, step)) if step == "0" || range.starts_with(char::is_alphabetic) => {
            range.to_owned()
        }
        _ => item.to_owned(),
    };
    let field = |field: &&str| Vec::from_iter(field.split(',').map(item)).join(",");
    let read = Vec::from_iter(written.iter().map(field)).join(" ");
    let remark = (read != written.join(" "))
        .then(|| format!("Quartz ignores a step in {expression:?}, so it is written {read:?}"));
    (job.cron, job.dialect) = (Some(read), Some(Dialect::Quartz));
    remark
}
