//! The `QRTZ_` tables of Quartz's JDBC job store, from a dump.

use std::collections::BTreeMap;

use quorate_api::document::Diagnostic;
use quorate_model::Time;

use super::job::{JobData, QuartzJob, QuartzTrigger, TriggerSettings, full_name};
use super::trigger::{Kind, Timing};
use super::{java, ruoyi};
use crate::collector::Collector;
use crate::row::Row;
use crate::source::problem_at;
use crate::sql::{self, Table};

const JOBS: &str = "qrtz_job_details";
const TRIGGERS: &str = "qrtz_triggers";
const CRON: &str = "qrtz_cron_triggers";
const SIMPLE: &str = "qrtz_simple_triggers";
const PROPERTIES: &str = "qrtz_simprop_triggers";

const TABLES: [Table; 6] = [
    Table::new(
        JOBS,
        &[
            "sched_name job_name job_group description job_class_name is_durable is_nonconcurrent \
           is_update_data requests_recovery job_data",
        ],
    ),
    Table::new(
        TRIGGERS,
        &[
            "sched_name trigger_name trigger_group job_name job_group description next_fire_time \
           prev_fire_time priority trigger_state trigger_type start_time end_time calendar_name \
           misfire_instr job_data",
        ],
    ),
    Table::new(
        CRON,
        &["sched_name trigger_name trigger_group cron_expression time_zone_id"],
    ),
    Table::new(
        SIMPLE,
        &["sched_name trigger_name trigger_group repeat_count repeat_interval times_triggered"],
    ),
    Table::new(
        PROPERTIES,
        &[
            "sched_name trigger_name trigger_group str_prop_1 str_prop_2 str_prop_3 int_prop_1 \
           int_prop_2 long_prop_1 long_prop_2 dec_prop_1 dec_prop_2 bool_prop_1 bool_prop_2",
        ],
    ),
    ruoyi::TABLE,
];

/// The columns, of any of these tables, that are read as text.
const TEXT_COLUMNS: [&str; 14] = [
    "job_name",
    "job_group",
    "job_class_name",
    "description",
    "trigger_name",
    "trigger_group",
    "trigger_state",
    "trigger_type",
    "calendar_name",
    "misfire_instr",
    "cron_expression",
    "time_zone_id",
    "str_prop_1",
    "str_prop_2",
];

/// A scheduler's name, a group, and a name in that group.
type Key<'a> = [&'a str; 3];

pub(super) fn read(text: &str, collector: &mut Collector) -> Result<Vec<QuartzJob>, Diagnostic> {
    let rows = sql::read(text, &TABLES, collector)?;
    check_keys(&rows)?;
    let of_table = |table| rows.iter().filter(move |row| row.table == table);
    let mut jobs = ruoyi::read(of_table(ruoyi::TABLE.name), collector);
    let has_ruoyi = of_table(ruoyi::TABLE.name).any(ruoyi::is_job);
    let details = [CRON, SIMPLE, PROPERTIES].into_iter().flat_map(of_table);
    let details = BTreeMap::from_iter(details.map(|row| ((row.table, key(row, "trigger")), row)));
    let mut triggers = BTreeMap::<Key, Vec<&Row>>::new();
    for row in of_table(TRIGGERS) {
        triggers.entry(key(row, "job")).or_default().push(row);
    }
    for row in of_table(JOBS) {
        let triggers = triggers.remove(&key(row, "job")).unwrap_or_default();
        let is_copy = ruoyi::is_copy(row);
        if is_copy && has_ruoyi {
            continue;
        }
        let trigger = |row: &&Row| QuartzTrigger {
            line: row.line,
            name: row.trimmed("trigger_name").to_owned(),
            settings: trigger_settings(row, &details, collector.settings.now),
        };
        let job = match is_copy {
            true => Err("RuoYi keeps this job in sys_job; dump that table too".to_owned()),
            false => job(row, triggers.iter().map(trigger).collect()),
        };
        match job {
            Ok(job) => jobs.push(job),
            Err(why) => {
                let message = format!("{}: not imported: {why}", row.trimmed("job_name"));
                collector.error(problem_at(row.line, message));
            }
        }
    }
    for row in triggers.into_values().flatten() {
        let name = row.trimmed("job_name");
        let message = format!("not imported: its job {name:?} is not in QRTZ_JOB_DETAILS");
        collector.error(problem_at(row.line, message));
    }
    if of_table(TRIGGERS).next().is_none() && of_table(JOBS).next().is_some() && !has_ruoyi {
        collector.remark_on_file("QRTZ_TRIGGERS has no rows here, so no job has a schedule");
    }
    Ok(jobs)
}

/// A database holds no two rows with one key, so nothing tells which of them counts.
fn check_keys(rows: &[Row]) -> Result<(), Diagnostic> {
    let mut lines = BTreeMap::new();
    for row in rows.iter().filter(|row| row.table != ruoyi::TABLE.name) {
        let key = key(row, if row.table == JOBS { "job" } else { "trigger" });
        if let Some(first) = lines.insert((row.table, key), row.line) {
            let message = format!(
                "{:?} is in {} twice: here and on line {first}",
                key[2], row.table
            );
            return Err(problem_at(row.line, message));
        }
    }
    Ok(())
}

fn check_stored(row: &Row) -> Result<(), String> {
    row.check_stored(&TEXT_COLUMNS)
        .map_err(|problem| problem.message)
}

/// The key of the `job` or the `trigger` that a row names.
fn key<'a>(row: &'a Row, of: &str) -> Key<'a> {
    let part = |part: &str| row.text(&format!("{of}_{part}"));
    [row.text("sched_name"), part("group"), part("name")]
}

fn job(row: &Row, triggers: Vec<QuartzTrigger>) -> Result<QuartzJob, String> {
    check_stored(row)?;
    // Quartz 1 has the second name.
    let exclusive = ["is_nonconcurrent", "is_stateful"];
    let exclusive = exclusive.into_iter().find(|column| row.has(column));
    Ok(QuartzJob {
        line: row.line,
        name: full_name(
            row.optional("job_group").as_deref(),
            row.trimmed("job_name"),
        ),
        description: row.optional("description"),
        handler: row.trimmed("job_class_name").to_owned(),
        data: data(row)?,
        recovers: flag(row, "requests_recovery")?,
        concurrent: (exclusive.map(|column| flag(row, column).map(|is| !is))).transpose()?,
        triggers,
        ..QuartzJob::default()
    })
}

/// `details` has the rows of the tables that each kind of trigger has for itself.
fn trigger_settings(
    row: &Row,
    details: &BTreeMap<(&str, Key), &Row>,
    now: Time,
) -> Result<TriggerSettings, String> {
    check_stored(row)?;
    let detail = |table: &'static str| {
        let found = details.get(&(table, key(row, "trigger"))).copied();
        let found =
            found.ok_or_else(|| format!("its trigger has no row in {}", table.to_uppercase()))?;
        check_stored(found).map(|()| found)
    };
    let number = |row: &Row, column: &str| row.number(column).map_err(|problem| problem.message);
    let time = |column: &str| number(row, column).map(|time| (time > 0).then_some(Time(time)));
    let mut start = time("start_time")?;
    let (kind, zone) = match &*row.trimmed("trigger_type").to_uppercase() {
        "CRON" => {
            // A past start only says when the trigger was stored.
            start = start.filter(|start| *start > now);
            let cron = detail(CRON)?;
            let kind = Kind::Cron(cron.trimmed("cron_expression").to_owned());
            (kind, cron.optional("time_zone_id"))
        }
        "SIMPLE" => {
            let kind = Kind::Simple {
                repeats: number(detail(SIMPLE)?, "repeat_count")?,
                milliseconds: number(detail(SIMPLE)?, "repeat_interval")?,
            };
            (kind, None)
        }
        "CAL_INT" => {
            let properties = detail(PROPERTIES)?;
            let kind = Kind::CalendarInterval {
                count: number(properties, "int_prop_1")?,
                unit: properties.trimmed("str_prop_1").to_owned(),
            };
            (kind, properties.optional("str_prop_2"))
        }
        other => {
            return Err(format!(
                "a trigger of the type {other:?} is not read; write its job with cron or every"
            ));
        }
    };
    let state = row.trimmed("trigger_state").to_uppercase();
    let is_stopped = matches!(&*state, "PAUSED" | "PAUSED_BLOCKED" | "ERROR" | "COMPLETE");
    Ok(TriggerSettings {
        description: row.optional("description"),
        data: data(row)?,
        stopped: is_stopped.then(|| format!("its trigger's state is {state}")),
        timing: Timing {
            kind,
            start,
            end: time("end_time")?,
            zone,
            calendar: row.optional("calendar_name"),
            misfire: row.optional("misfire_instr"),
        },
    })
}

/// Each database has its own way to write a boolean.
fn flag(row: &Row, column: &str) -> Result<bool, String> {
    match &*row.trimmed(column).to_lowercase() {
        "1" | "t" | "true" | "y" | "\x01" => Ok(true),
        "0" | "f" | "false" | "n" | "\0" | "" => Ok(false),
        other => Err(format!("{column}: {other:?} is not true or false")),
    }
}

fn data(row: &Row) -> Result<JobData, String> {
    (row.bytes("job_data").as_deref())
        .and_then(java::job_data)
        .ok_or_else(|| {
            "its JOB_DATA is damaged or too large; from MySQL, dump it with --hex-blob".to_owned()
        })
}
