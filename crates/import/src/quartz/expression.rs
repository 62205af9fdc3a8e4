//! The one reader of Quartz's cron expressions, which XXL-JOB, ElasticJob and RuoYi use as well.

use quorate_api::document::JobDoc;
use quorate_model::Dialect;

/// Sets a job's cron expression to what Quartz takes it to mean. Returns a remark if that differs
/// from what was written.
pub(crate) fn set_cron(job: &mut JobDoc, expression: &str) -> Option<String> {
    let written = Vec::from_iter(expression.split_whitespace());
    // Quartz passes over a step that follows a name. With a step of 0 it takes only the first value.
    let is_zero = |step: &str| step.parse() == Ok(0);
    let item = |item: &str| match item.split_once('/') {
        Some((range, _)) if range.starts_with(char::is_alphabetic) => range.to_owned(),
        Some(("*" | "", step)) if is_zero(step) => "*".to_owned(),
        Some((range, step)) if is_zero(step) => range.split('-').take(1).collect(),
        _ => item.to_owned(),
    };
    let field = |field: &&str| Vec::from_iter(field.split(',').map(item)).join(",");
    let read = Vec::from_iter(written.iter().map(field)).join(" ");
    let remark = (read != written.join(" "))
        .then(|| format!("Quartz ignores a step in {expression:?}, so it is written {read:?}"));
    (job.cron, job.dialect) = (Some(read), Some(Dialect::Quartz));
    remark
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_of_zero_leaves_the_first_value_and_a_step_after_a_name_is_dropped() {
        let mut job = JobDoc::default();
        assert!(set_cron(&mut job, "0/00 */0 9-17/0,20 ? * MON-FRI/2").is_some());
        assert_eq!(job.cron.as_deref(), Some("0 * 9,20 ? * MON-FRI"));
    }
}
