//! A Quartz trigger as a job's timing.

use std::str::FromStr;

use jiff::civil::DateTime;
use quorate_api::document::JobDoc;
use quorate_model::{Dialect, Missed, Span, Time};
use quorate_schedule::{WEEKDAYS, zone, zone_name};

use crate::collector::Collector;
use crate::xml::Element;

pub(super) const KNOWN_CHILDREN: [&str; 17] = [
    "name",
    "group",
    "description",
    "job-name",
    "job-group",
    "volatility",
    "calendar-name",
    "job-data-map",
    "start-time",
    "start-time-seconds-in-future",
    "end-time",
    "misfire-instruction",
    "cron-expression",
    "time-zone",
    "repeat-count",
    "repeat-interval",
    "repeat-interval-unit",
];
/// How late Quartz lets a firing be, by default, before it has misfired.
const MISFIRE_THRESHOLD: Span = Span::seconds(60);
const NEEDS_START: &str = "it counts from whenever the scheduler starts, which a cluster has no match for; give it a <start-time>";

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

/// Gives `job` the timing and the misfire policy of the trigger in `element`.
pub(super) fn with_timing(
    job: JobDoc,
    element: Element,
    collector: &mut Collector,
) -> Result<JobDoc, String> {
    let mut trigger = TriggerReader {
        element,
        job,
        collector,
    };
    trigger.job.start = trigger.time("start-time")?;
    trigger.job.end = trigger.time("end-time")?;
    trigger.job.calendar = element.child_text("calendar-name");
    trigger.job.grace = Some(MISFIRE_THRESHOLD);
    match element.name() {
        "cron" => trigger.cron()?,
        "simple" => trigger.simple()?,
        "calendar-interval" | "date-interval" => trigger.calendar_interval()?,
        other => return Err(format!("<{other}> is not a kind of trigger")),
    }
    trigger.misfire()?;
    if let Some(name) = trigger.job.calendar.clone() {
        trigger.remark(&format!(
            "the calendar {name:?} is defined in your code; add it as a [[calendar]] before you apply"
        ));
    }
    if element.child_text("start-time-seconds-in-future").is_some() {
        trigger.remark("not carried over: <start-time-seconds-in-future>");
    }
    Ok(trigger.job)
}

struct TriggerReader<'a, 'b, 'c> {
    element: Element<'a>,
    job: JobDoc,
    collector: &'b mut Collector<'c>,
}

impl TriggerReader<'_, '_, '_> {
    fn remark(&mut self, message: &str) {
        self.collector.remark(self.element.line(), message);
    }

    fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let read = |text: String| {
            text.parse()
                .map_err(|_| format!("<{name}> cannot be {text:?}"))
        };
        self.element.child_text(name).map(read).transpose()
    }

    /// The JVM's zone, which Quartz uses for everything but a cron trigger's fields.
    fn local_zone(&self, what: &str) -> Result<jiff::tz::TimeZone, String> {
        let name = self.collector.settings.timezone.as_deref();
        let name =
            name.ok_or_else(|| format!("{what} depends on the JVM's zone; give --timezone"))?;
        zone(name).map_err(|error| error.message)
    }

    fn time(&self, name: &str) -> Result<Option<Time>, String> {
        let read = |text: String| {
            text.parse::<Time>().or_else(|why| -> Result<Time, String> {
                let civil: DateTime = text.parse().map_err(|_| format!("<{name}>: {why}"))?;
                let zone = self.local_zone(&format!("<{name}> has no offset, so it"))?;
                let time = zone
                    .to_timestamp(civil)
                    .map_err(|error| error.to_string())?;
                Ok(Time(time.as_millisecond()))
            })
        };
        self.element.child_text(name).map(read).transpose()
    }

    fn cron(&mut self) -> Result<(), String> {
        let expression = self.element.child_text("cron-expression");
        let expression = expression.ok_or("it has no <cron-expression>")?;
        if let Some(remark) = set_cron(&mut self.job, &expression) {
            self.remark(&remark);
        }
        let zone = self
            .element
            .child_text("time-zone")
            .map(|name| zone_name(&name));
        self.job.timezone = zone.transpose().map_err(|error| error.message)?;
        Ok(())
    }

    fn simple(&mut self) -> Result<(), String> {
        let repeats = self.number::<i64>("repeat-count")?.unwrap_or(0);
        let step = Span(self.number("repeat-interval")?.unwrap_or(0));
        if repeats == -1 {
            self.every(step);
            return Ok(());
        }
        let repeats =
            u64::try_from(repeats).map_err(|_| format!("<repeat-count> cannot be {repeats}"))?;
        let start = self.job.start.ok_or(NEEDS_START)?;
        // `at` takes no calendar, but a series of one does.
        if repeats == 0 && self.job.calendar.is_none() {
            (self.job.at, self.job.start, self.job.end) = (Some(start), None, None);
            return Ok(());
        }
        let last = start + Span(step.0.saturating_mul(repeats));
        self.job.end = Some(self.job.end.map_or(last, |end| end.min(last)));
        self.every(if repeats == 0 { Span::days(1) } else { step });
        Ok(())
    }

    fn every(&mut self, step: Span) {
        self.job.every = Some(step);
        if self.job.start.is_none() {
            self.remark(&format!(
                "it fires at whole multiples of {step} since 1970, not since the scheduler started"
            ));
        }
    }

    fn calendar_interval(&mut self) -> Result<(), String> {
        let count = self
            .number::<u32>("repeat-interval")?
            .filter(|count| *count > 0);
        let count = u64::from(count.ok_or("it needs a <repeat-interval> above 0")?);
        let unit = self
            .element
            .child_text("repeat-interval-unit")
            .unwrap_or_default();
        match unit.to_uppercase().as_str() {
            "SECOND" => self.every(Span::seconds(count)),
            "MINUTE" => self.every(Span::seconds(count * 60)),
            "HOUR" => self.every(Span::hours(count)),
            "DAY" => self.days(count)?,
            "WEEK" => self.days(count * 7)?,
            "MONTH" => self.months(count)?,
            "YEAR" => self.months(count * 12)?,
            _ => return Err(format!("<repeat-interval-unit> cannot be {unit:?}")),
        }
        Ok(())
    }

    /// Quartz keeps the time of day across clock changes, which cron does too and `every` does not.
    fn days(&mut self, count: u64) -> Result<(), String> {
        match (count, self.job.start) {
            (1, Some(_)) => self.on_days(|_| Ok("* * ?".to_owned())),
            (7, Some(_)) => self.on_days(|start| {
                let weekday = WEEKDAYS[start.weekday().to_sunday_zero_offset() as usize];
                Ok(format!("? * {}", weekday[..3].to_uppercase()))
            }),
            _ => {
                self.every(Span::days(count));
                self.remark("a day is now 24 hours, so its time of day moves when clocks change");
                Ok(())
            }
        }
    }

    fn months(&mut self, count: u64) -> Result<(), String> {
        self.on_days(|start| {
            let (day, month, year) = (start.day(), start.month(), start.year());
            let yearly = count.is_multiple_of(12);
            // After a short month, Quartz stays on the earlier day for good.
            if day > 28 && (!yearly || month == 2) {
                return Err(format!(
                    "not every month has a day {day}; make it a cron trigger, perhaps with L"
                ));
            }
            match count {
                1 => Ok(format!("{day} * ?")),
                2 | 3 | 4 | 6 => Ok(format!(
                    "{day} {}/{count} ?",
                    (month as u64 - 1) % count + 1
                )),
                12 => Ok(format!("{day} {month} ?")),
                _ if yearly => Ok(format!("{day} {month} ? {year}/{}", count / 12)),
                _ => Err(format!("no schedule repeats every {count} months")),
            }
        })
    }

    /// Sets a cron expression that fires at the start's time of day. `days` writes its date fields.
    fn on_days(&mut self, days: impl Fn(DateTime) -> Result<String, String>) -> Result<(), String> {
        let start = self.job.start.ok_or(NEEDS_START)?;
        let start = Time(start.0 - start.0.rem_euclid(1000));
        let civil = self
            .local_zone("its time of day")?
            .to_datetime(start.timestamp());
        let (second, minute, hour) = (civil.second(), civil.minute(), civil.hour());
        set_cron(
            &mut self.job,
            &format!("{second} {minute} {hour} {}", days(civil)?),
        );
        self.job.start = Some(start);
        Ok(())
    }

    /// Maps a misfire instruction to `missed`. Some of Quartz's also shift all the later times,
    /// which no policy here does.
    fn misfire(&mut self) -> Result<(), String> {
        let given = self
            .element
            .child_text("misfire-instruction")
            .unwrap_or_default()
            .to_uppercase();
        let is_simple = self.element.name() == "simple";
        let is_endless = self.number::<i64>("repeat-count")? == Some(-1);
        let (missed, shifts) = match given.trim_start_matches("MISFIRE_INSTRUCTION_") {
            "" | "SMART_POLICY" if is_endless => (Missed::Skip, false),
            "" | "SMART_POLICY" | "FIRE_NOW" | "FIRE_ONCE_NOW" => (Missed::Latest, is_simple),
            "IGNORE_MISFIRE_POLICY" => (Missed::All, false),
            "DO_NOTHING" => (Missed::Skip, false),
            name if name.starts_with("RESCHEDULE_NEXT_") => (Missed::Skip, false),
            name if name.starts_with("RESCHEDULE_NOW_") => (Missed::Latest, true),
            _ => return Err(format!("<misfire-instruction> cannot be {given:?}")),
        };
        self.job.missed = (missed != Missed::Latest).then_some(missed);
        if shifts && self.job.at.is_none() {
            self.remark(
                "after a misfire it runs once, and its later times stay; Quartz moved them",
            );
        }
        Ok(())
    }
}
