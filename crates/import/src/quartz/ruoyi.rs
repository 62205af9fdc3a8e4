//! RuoYi's table `sys_job`. Each row has a cron expression, and calls a method of a bean or a class.

use serde_json::Value;

use super::job::{JobData, QuartzJob, QuartzTrigger, TriggerSettings, full_name};
use super::trigger::{Kind, Timing};
use crate::collector::Collector;
use crate::row::{Row, column_key};
use crate::source::problem_at;
use crate::sql::Table;

const COLUMNS: &str = "job_id job_name job_group invoke_target cron_expression misfire_policy \
    concurrent status create_by create_time update_by update_time remark";
pub(super) const TABLE: Table = Table::new("sys_job", &[COLUMNS]);

/// Other programs have a `sys_job` too, which lists their staff's posts.
pub(super) fn is_job(row: &Row) -> bool {
    row.has("cron_expression")
}

/// Whether a row of `QRTZ_JOB_DETAILS` is one that RuoYi makes from `sys_job` each time it starts.
pub(super) fn is_copy(row: &Row) -> bool {
    row.text("job_name").contains("TASK_CLASS_NAME")
}

pub(super) fn read<'a>(
    rows: impl Iterator<Item = &'a Row>,
    collector: &mut Collector,
) -> Vec<QuartzJob> {
    let known = Vec::from_iter(COLUMNS.split(' ').map(column_key));
    let mut jobs = Vec::new();
    for row in rows.filter(|row| is_job(row)) {
        let name = row.trimmed("job_name");
        match job(row) {
            Ok(job) => jobs.push(job),
            Err(why) => {
                collector.error(problem_at(row.line, format!("{name}: not imported: {why}")));
                continue;
            }
        }
        let is_added = |column: &&str| !known.iter().any(|each| each == column);
        let added = Vec::from_iter(row.filled_columns().filter(is_added)).join(", ");
        if !added.is_empty() {
            let remark =
                format!("{name}: not carried over, since RuoYi has no such column: {added}");
            collector.remark(row.line, remark);
        }
    }
    jobs
}

fn job(row: &Row) -> Result<QuartzJob, String> {
    let needed = ["invoke_target", "misfire_policy", "concurrent", "status"];
    if let Some(column) = needed.iter().find(|column| !row.has(column)) {
        return Err(format!(
            "there is no column {column}; dump all of sys_job, with its CREATE TABLE"
        ));
    }
    let stored = (row.check_stored(&needed)).and(row.check_stored(&[
        "job_name",
        "job_group",
        "cron_expression",
        "remark",
    ]));
    stored.map_err(|problem| problem.message)?;
    let (handler, arguments) = call(row.trimmed("invoke_target"))?;
    let misfire = match row.trimmed("misfire_policy") {
        "0" => "SMART_POLICY",
        "1" => "IGNORE_MISFIRE_POLICY",
        "2" => "FIRE_ONCE_NOW",
        "3" => "DO_NOTHING",
        other => return Err(format!("misfire_policy cannot be {other:?}")),
    };
    let settings = TriggerSettings {
        description: None,
        data: JobData::new(),
        stopped: (row.trimmed("status") == "1").then(|| "it is paused in RuoYi".to_owned()),
        timing: Timing {
            misfire: Some(misfire.to_owned()),
            ..Timing::new(Kind::Cron(row.trimmed("cron_expression").to_owned()))
        },
    };
    let name = row.optional("job_name").unwrap_or_else(|| handler.clone());
    Ok(QuartzJob {
        line: row.line,
        name: full_name(row.optional("job_group").as_deref(), &name),
        description: row.optional("remark"),
        handler,
        arguments,
        concurrent: Some(row.trimmed("concurrent") == "0"),
        triggers: vec![QuartzTrigger {
            line: row.line,
            name,
            settings: Ok(settings),
        }],
        ..QuartzJob::default()
    })
}

/// Splits `reports.send('daily', true, 2000L)` into its method and its arguments.
fn call(target: &str) -> Result<(String, Vec<Value>), String> {
    let Some((method, rest)) = target.split_once('(') else {
        return Ok((target.to_owned(), Vec::new()));
    };
    let (list, _) = (rest.rsplit_once(')')).ok_or("its invoke_target has no closing bracket")?;
    // As in RuoYi, a comma divides if an even number of quotes, of either kind, follows it.
    let mut quotes_left = list.matches(['\'', '"']).count();
    let items = list.split(|character| {
        quotes_left -= usize::from(matches!(character, '\'' | '"'));
        character == ',' && quotes_left.is_multiple_of(2)
    });
    let items = items.map(str::trim).filter(|item| !item.is_empty());
    let read = |item| argument(item).ok_or_else(|| format!("RuoYi takes no argument like {item}"));
    Ok((
        method.trim().to_owned(),
        Result::from_iter(items.map(read))?,
    ))
}

fn argument(text: &str) -> Option<Value> {
    let quotes = ['\'', '"'];
    Some(if let Some(rest) = text.strip_prefix(quotes) {
        rest.strip_suffix(quotes)?.into()
    } else if let Ok(truth) = text.to_lowercase().parse::<bool>() {
        truth.into()
    } else if let Some(digits) = text.strip_suffix('D') {
        serde_json::Number::from_f64(digits.parse().ok()?)?.into()
    } else {
        let digits = text.strip_suffix('L').unwrap_or(text);
        digits.parse::<i64>().ok()?.into()
    })
}
