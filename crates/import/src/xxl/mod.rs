//! XXL-JOB's tables `xxl_job_info` and `xxl_job_group`, as a database tool exports them.
//!
//! Every job keeps its id and starts paused. Each running cron job's next time is compared with the
//! one that XXL-JOB had worked out, so that a wrong zone stops the import.

mod children;
mod export;
pub mod form;
mod job;

use std::collections::BTreeMap;

use job::XxlJob;
use quorate_api::document::Diagnostic;
use quorate_model::{Dialect, Overlap, Placement, Span, Time, Timing, Trigger};
use quorate_schedule::Schedule;

use crate::budget::Budget;
use crate::collector::{Collector, Imported, Settings};
use crate::row::Row;
use crate::source::{file_problem, normalize_export, problem_at};

const OVERLAP_REMARK: &str = "block strategies now hold across all executors, where each executor had its \
    own: a job does not start on one while it runs on another (see overlap)";
const RETRIES_REMARK: &str = "retries repeat a run that failed; to repeat one whose executor died, add \
    failover = true, unless the job is a broadcast";
const BROADCAST_RETRIES_REMARK: &str = "retries repeat a broadcast's shard that failed, but one whose \
    executor died is lost; to have another executor take it over, replace placement with a count of \
    shards, and add failover = true";
const ALARMS_REMARK: &str = "no alarm emails are sent until you add `notify`; each job's addresses are kept in its description";

/// Columns that an export may lack, at the cost of a remark.
const OPTIONAL_COLUMNS: [&str; 8] = [
    "address_type",
    "executor_route_strategy",
    "executor_param",
    "executor_block_strategy",
    "executor_timeout",
    "executor_fail_retry_count",
    "glue_type",
    "child_jobid",
];

/// Fails if the file cannot be read at all, or contradicts the zone.
pub fn import(text: &str, settings: &Settings) -> Result<Imported, Diagnostic> {
    let mut collector = Collector::new(settings);
    let mut rows = export::read(&normalize_export(text), &mut collector)?;
    if !rows.iter().any(is_job) {
        return Err(file_problem(
            "found no row of xxl_job_info, as SQL, CSV or JSON",
        ));
    }
    rows.iter()
        .filter(|row| is_job(row))
        .try_for_each(check_columns)?;
    if !rows.iter().any(is_group) {
        return Err(file_problem(
            "found no app_name: export xxl_job_group into the same file, or export the join \
             SELECT i.*, g.app_name, g.address_type, g.address_list FROM xxl_job_info i \
             JOIN xxl_job_group g ON g.id = i.job_group",
        ));
    }
    let timezone = settings.timezone.as_deref().ok_or_else(|| {
        file_problem(
            "XXL-JOB does not store its zone; give that of its admin's JVM with --timezone",
        )
    })?;
    let absent = OPTIONAL_COLUMNS
        .into_iter()
        .filter(|column| !rows.iter().any(|row| row.has(column)));
    let absent = Vec::from_iter(absent).join(", ");
    if !absent.is_empty() {
        collector.remark_on_file(&format!(
            "the export lacks these columns, so their settings are not carried over: {absent}"
        ));
    }
    number_rows(&mut rows, &mut collector);
    let mut jobs = convert(&rows, timezone, &mut collector)?;
    compare_next_times(&mut jobs, timezone, &mut collector)?;
    let mut copies_by_id = children::expand(&mut jobs)?;
    for (id, job) in jobs {
        for remark in &job.remarks {
            collector.remark(job.line, format!("job {id}: {remark}"));
        }
        let (retries, broadcasts) = (
            job.doc.retries.is_some(),
            job.doc.placement == Some(Placement::Every),
        );
        for (applies, note) in [
            (job.doc.overlap != Some(Overlap::Allow), OVERLAP_REMARK),
            (retries && !broadcasts, RETRIES_REMARK),
            (retries && broadcasts, BROADCAST_RETRIES_REMARK),
            (job.has_alarm, ALARMS_REMARK),
        ] {
            if applies {
                collector.remark_on_file(note);
            }
        }
        let first = collector.job_count();
        for copy in copies_by_id.remove(&id).unwrap_or_default() {
            collector.add(job.line, &copy.name.clone().unwrap_or_default(), copy);
        }
        // A pool would make a broadcast's shards take turns. Its copies need none, since they all
        // go to every executor, and an executor takes one attempt of an id at a time.
        if job.doc.overlap != Some(Overlap::Allow) && !broadcasts {
            collector.share_pool(first, job.doc.name.as_deref().unwrap_or_default());
        }
    }
    collector.remark_on_file(
        "every job is created paused; start an app's with quorate resume --group APP --from TIME",
    );
    Ok(collector.finish())
}

fn is_job(row: &Row) -> bool {
    row.has("job_group")
}

/// A row of a join of the two tables is both a job and a group.
fn is_group(row: &Row) -> bool {
    row.has("app_name")
}

/// An export of only some columns would give jobs that quietly never fire.
fn check_columns(row: &Row) -> Result<(), Diagnostic> {
    let schedule = match row.has("job_cron") {
        true => "job_cron",
        false => "schedule_type",
    };
    let absent = [schedule, "trigger_status"]
        .into_iter()
        .find(|column| !row.has(column));
    absent.map_or(Ok(()), |column| {
        let message = format!(
            "there is no column {column}; export all of xxl_job_info, as SQL with its CREATE TABLE"
        );
        Err(problem_at(row.line, message))
    })
}

/// A seed script may leave all of a table's ids to the database, which counts them from 1.
fn number_rows(rows: &mut [Row], collector: &mut Collector) {
    for of_jobs in [true, false] {
        let table = Vec::from_iter(rows.iter_mut().filter(|row| is_job(row) == of_jobs));
        if table.iter().any(|row| row.is_stored("id")) {
            continue;
        }
        for (id, row) in (1..).zip(table) {
            row.set("id", format!("{id}"));
            collector
                .remark_on_file("rows that have no id are numbered from 1, as in a new database");
        }
    }
}

/// The rows of `xxl_job_group`. An id that two have is refused, since its jobs could be of either.
fn groups_by_id(rows: &[Row]) -> Result<BTreeMap<i64, &Row>, Diagnostic> {
    let mut groups = BTreeMap::new();
    for row in rows
        .iter()
        .filter(|row| !is_job(row) && row.is_stored("id"))
    {
        if let Ok(id) = row.number("id")
            && let Some(first) = groups.insert(id, row)
        {
            let message = format!(
                "the id {id} is in xxl_job_group twice: here and on line {}",
                first.line
            );
            return Err(problem_at(row.line, message));
        }
    }
    Ok(groups)
}

fn convert(
    rows: &[Row],
    timezone: &str,
    collector: &mut Collector,
) -> Result<BTreeMap<u32, XxlJob>, Diagnostic> {
    let groups = groups_by_id(rows)?;
    let budget = Budget::for_copies("the names and addresses of the jobs' groups");
    let mut jobs = BTreeMap::<u32, XxlJob>::new();
    for row in rows.iter().filter(|row| is_job(row)) {
        if let Some(group) = row.number("job_group").ok().and_then(|id| groups.get(&id)) {
            let copied = ["app_name", "address_list"].map(|column| group.text(column).len());
            budget.charge_at(row.line, copied.iter().sum())?;
        }
        let converted = row.number("job_group").and_then(|id| {
            let group = if is_group(row) {
                Some(row)
            } else {
                groups.get(&id).copied()
            };
            let missing =
                || problem_at(row.line, format!("its group {id} is not in xxl_job_group"));
            let mut job = XxlJob::new(row, group.ok_or_else(missing)?, timezone)?;
            job.check_source();
            match jobs.get(&job.id) {
                Some(first) => Err(problem_at(
                    row.line,
                    format!("line {} has its id", first.line),
                )),
                None => Ok(job),
            }
        });
        match converted {
            Ok(job) => drop(jobs.insert(job.id, job)),
            Err(Diagnostic { message, .. }) => {
                let id = row.trimmed("id");
                collector.error(problem_at(
                    row.line,
                    format!("job {id}: not imported: {message}"),
                ));
            }
        }
    }
    Ok(jobs)
}

/// Checks the zone: each running cron job's `trigger_next_time` must be one of its due times there.
/// If some are not, it looks for a whole-hour offset at which all would be, to suggest it.
fn compare_next_times(
    jobs: &mut BTreeMap<u32, XxlJob>,
    timezone: &str,
    collector: &mut Collector,
) -> Result<(), Diagnostic> {
    let mut known = Vec::new();
    let mut wrong = Vec::new();
    for job in jobs.values_mut().filter(|job| job.running) {
        let Some((cron, theirs)) = job.doc.cron.clone().zip(job.next_time) else {
            continue;
        };
        if let Err(ours) = check_due_time(&cron, timezone, theirs) {
            let ours = ours.map_or("never".to_owned(), |time| time.to_string());
            let difference = format!(
                "XXL-JOB would fire {cron:?} at {theirs}, but in {timezone} it is due {ours}"
            );
            job.remarks.push(format!("WRONG TIME: {difference}"));
            wrong.push((job.line, job.id, difference));
        }
        known.push((cron, theirs));
    }
    let count = known.len();
    let fits = |zone: &String| {
        known
            .iter()
            .all(|(cron, at)| check_due_time(cron, zone, *at).is_ok())
    };
    let mut offsets = (-12..=14).map(|hours| format!("{hours:+03}:00"));
    let note = match (count, wrong.len()) {
        (0, _) => {
            "no running cron job has a trigger_next_time, so --timezone is unchecked".to_owned()
        }
        (_, 0) => format!("all {count} running cron jobs agree with their trigger_next_time"),
        (_, wrong) => format!(
            "WRONG ZONE? {wrong} of {count} running cron jobs disagree with their trigger_next_time{}",
            offsets
                .find(fits)
                .map_or(String::new(), |zone| format!("; all agree at UTC{zone}"))
        ),
    };
    if let Some((line, id, difference)) = wrong.first()
        && !collector.settings.ignore_next_times
    {
        let advice = "Give the zone of XXL-JOB's admin with --timezone, or import as it is with \
            --ignore-next-times, which names every such job";
        return Err(problem_at(
            *line,
            format!("{note}. For job {id}, {difference}. {advice}"),
        ));
    }
    collector.remark_on_file(&note);
    Ok(())
}

/// Succeeds if `theirs` is a due time of the expression. The error is the first due time after it.
fn check_due_time(cron: &str, timezone: &str, theirs: Time) -> Result<(), Option<Time>> {
    let timing = Timing {
        trigger: Trigger::Cron {
            expression: cron.into(),
            dialect: Dialect::Quartz,
        },
        timezone: timezone.into(),
        start: None,
        end: None,
        calendar: None,
        jitter: Span::ZERO,
    };
    let schedule = Schedule::new(&timing, None).map_err(|_| None::<Time>)?;
    let ours = schedule.next(theirs - Span(1));
    (ours == Some(theirs)).then_some(()).ok_or(ours)
}
