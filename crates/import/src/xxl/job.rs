//! One row of `xxl_job_info` as a job.

use quorate_api::document::{Defaults, Diagnostic, HandlerDoc, JobDoc, XxlDoc};
use quorate_model::{Missed, Overlap, Placement, Route, Span, Time, limits};
use serde::de::DeserializeOwned;

use crate::quartz;
use crate::row::Row;
use crate::source::problem_at;

/// How often XXL-JOB looks for failures to retry.
const RETRY_WAIT: Span = Span::seconds(10);
const TEXT_COLUMNS: [&str; 15] = [
    "author",
    "alarm_email",
    "job_cron",
    "schedule_type",
    "schedule_conf",
    "misfire_strategy",
    "executor_route_strategy",
    "executor_block_strategy",
    "glue_type",
    "job_desc",
    "name",
    "executor_handler",
    "executor_param",
    "glue_source",
    "child_jobid",
];

/// A job of XXL-JOB with its own settings converted. `children` then names it and adds its parents.
pub(super) struct XxlJob {
    pub(super) id: u32,
    pub(super) line: usize,
    /// The converted job, which has no name at first.
    pub(super) doc: JobDoc,
    pub(super) title: String,
    /// Whether it was switched on in XXL-JOB, and has a schedule.
    pub(super) running: bool,
    /// When XXL-JOB would have fired it next.
    pub(super) next_time: Option<Time>,
    pub(super) children: Vec<u32>,
    pub(super) has_alarm: bool,
    pub(super) remarks: Vec<String>,
}

impl XxlJob {
    /// Converts a row, given its row of `xxl_job_group`. An error says why it cannot be a job.
    pub(super) fn new(row: &Row, group: &Row, timezone: &str) -> Result<XxlJob, Diagnostic> {
        if !row.is_stored("id") {
            return Err(problem_at(
                row.line,
                "it has no id; run the script, and dump the table",
            ));
        }
        row.check_stored(&TEXT_COLUMNS)?;
        group.check_stored(&["app_name", "address_list"])?;
        let count = |column: &str| {
            let too_large = |_| problem_at(row.line, format!("{column} is too large"));
            u32::try_from(row.number(column)?.max(0)).map_err(too_large)
        };
        let (id, timeout) = (count("id")?, count("executor_timeout")?);
        let retries = count("executor_fail_retry_count")?;
        let glue = row.trimmed("glue_type").to_uppercase();
        let glue = match glue.strip_prefix("GLUE_") {
            None if matches!(&*glue, "BEAN" | "") => None,
            language => Some(language.and_then(variant).ok_or_else(|| {
                problem_at(row.line, format!("glue_type: {glue:?} is not known"))
            })?),
        };
        let non_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let mut job = XxlJob {
            id,
            line: row.line,
            // XXL-JOB 3.5 renamed the column.
            title: row
                .optional("job_desc")
                .or(row.optional("name"))
                .unwrap_or_default(),
            running: row.number("trigger_status")? == 1,
            next_time: Some(Time(row.number("trigger_next_time")?))
                .filter(|next_time| next_time.0 > 0),
            children: Vec::new(),
            has_alarm: !row.trimmed("alarm_email").is_empty(),
            remarks: Vec::new(),
            doc: JobDoc {
                description: description(row),
                handler: Some(HandlerDoc {
                    group: group.trimmed("app_name").to_owned(),
                    name: (glue.map_or(row.trimmed("executor_handler"), |_| "")).to_owned(),
                    param: non_empty(row.text("executor_param")),
                    stopped: None,
                }),
                timeout: (timeout > 0).then(|| Span::seconds(timeout.into())),
                retries: (retries > 0).then_some(retries.min(limits::RETRIES)),
                backoff: (retries > 0).then_some(RETRY_WAIT),
                start_paused: Some(true),
                ..JobDoc::default()
            },
        };
        if retries > limits::RETRIES {
            let most = limits::RETRIES;
            job.remarks.push(format!(
                "it has {most} retries, the limit, in place of {retries}"
            ));
        }
        job.doc.xxl = Some(XxlDoc {
            id: Some(id),
            route: job.route(row),
            addresses: addresses(group)?,
            glue,
            source: glue.map(|_| row.text("glue_source").to_owned()),
        });
        job.check().map_err(|why| problem_at(row.line, why))?;
        job.schedule(row, timezone);
        job.read_children(row);
        Ok(job)
    }

    fn check(&self) -> Result<(), String> {
        let named = JobDoc {
            name: Some("job".to_owned()),
            ..self.doc.clone()
        };
        let checked = named.into_spec(&Defaults::default());
        checked.map(drop).map_err(|invalid| invalid.to_string())
    }

    pub(super) fn check_source(&mut self) {
        let source = self.doc.xxl.as_ref().and_then(|xxl| xxl.source.as_ref());
        if source.is_some_and(|source| source.contains("\\n") && !source.contains('\n')) {
            let remark = "its source is one line with \\n in it. If the export wrote line breaks \
                so, as mysql --batch does, use mysqldump";
            self.remarks.push(remark.to_owned());
        }
    }

    /// Reads the route, and sets `placement` and `overlap`, which depend on it.
    fn route(&mut self, row: &Row) -> Option<Route> {
        let word = row.trimmed("executor_route_strategy");
        let route = variant(word);
        if word.eq_ignore_ascii_case("SHARDING_BROADCAST") {
            self.doc.placement = Some(Placement::Every);
        } else if route.is_none() {
            let remark = format!("the route {word:?} is not known, so any one executor runs it");
            self.remarks.push(remark);
        }
        self.doc.overlap = match &*row.trimmed("executor_block_strategy").to_uppercase() {
            // BUSYOVER never picks a busy executor, so the block strategy never applied.
            _ if route == Some(Route::Busyover) => Some(Overlap::Allow),
            "DISCARD_LATER" => Some(Overlap::Skip),
            "COVER_EARLY" => Some(Overlap::Replace),
            // An executor takes any other word as SERIAL_EXECUTION, which is our default.
            _ => None,
        };
        route
    }

    /// Sets the trigger. A schedule that is not valid is dropped with a remark, and the job is
    /// kept.
    fn schedule(&mut self, row: &Row, timezone: &str) {
        let (kind, setting) = match row.has("schedule_type") {
            true => (row.trimmed("schedule_type"), row.trimmed("schedule_conf")),
            false => ("CRON", row.trimmed("job_cron")),
        };
        let unscheduled = self.doc.clone();
        let checked = match (&*kind.to_uppercase(), setting.parse::<u32>()) {
            ("NONE" | "", _) => return self.running = false,
            ("CRON", _) => {
                self.remarks
                    .extend(quartz::set_cron(&mut self.doc, setting));
                self.doc.timezone = Some(timezone.to_owned());
                self.check()
            }
            ("FIX_RATE", Ok(seconds)) => {
                self.doc.every = Some(Span::seconds(seconds.into()));
                // Starting at XXL-JOB's next time keeps the interval's phase.
                self.doc.start = self.next_time.filter(|_| self.running);
                self.doc.timezone = Some(timezone.to_owned());
                self.check()
            }
            _ => Err("XXL-JOB has no such schedule".to_owned()),
        };
        if let Err(why) = checked {
            (self.doc, self.running) = (unscheduled, false);
            let remark = format!("it has NO SCHEDULE, since {kind} {setting:?} is refused: {why}");
            return self.remarks.push(remark);
        }
        let catches_up = row
            .trimmed("misfire_strategy")
            .eq_ignore_ascii_case("FIRE_ONCE_NOW");
        self.doc.missed = (!catches_up).then_some(Missed::Skip);
    }

    fn read_children(&mut self, row: &Row) {
        let ids = row.trimmed("child_jobid").split(',').map(str::trim);
        for id in ids.filter(|id| !id.is_empty()) {
            match id.parse() {
                Ok(id) => self.children.push(id),
                Err(_) => self
                    .remarks
                    .push(format!("its child {id:?} is no job id, and is left out")),
            }
        }
    }
}

/// Reads `CONSISTENT_HASH` as the variant that a job file spells `consistent-hash`.
fn variant<T: DeserializeOwned>(word: &str) -> Option<T> {
    serde_json::from_value(word.to_lowercase().replace('_', "-").into()).ok()
}

fn description(row: &Row) -> Option<String> {
    let facts = [("author", "author"), ("alarm_email", "alarm email")]
        .into_iter()
        .filter(|(column, _)| !row.trimmed(column).is_empty())
        .map(|(column, label)| format!("{label}: {}", row.trimmed(column)));
    Some(Vec::from_iter(facts).join("; ")).filter(|text| !text.is_empty())
}

/// A group's addresses, if they were entered by hand. For executors that register themselves, the
/// list is only XXL-JOB's cache.
fn addresses(group: &Row) -> Result<Option<Vec<String>>, Diagnostic> {
    let list = group.trimmed("address_list").split(',').map(str::trim);
    let list = list
        .filter(|address| !address.is_empty())
        .map(str::to_owned);
    Ok((group.number("address_type")? == 1).then(|| list.collect()))
}
