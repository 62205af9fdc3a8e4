//! A Quartz trigger as a job's timing.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use quorate_api::document::JobDoc;
use quorate_model::{Missed, Span, Time};
use quorate_schedule::{WEEKDAYS, zone, zone_name};

use super::set_cron;
use crate::collector::Collector;

/// How late Quartz lets a firing be, by default, before it has misfired.
const MISFIRE_THRESHOLD: Span = Span::seconds(60);
const NEEDS_START: &str = "it counts from whenever the scheduler starts, which a cluster has no match \
    for; make it a cron trigger, or in quartz_jobs.xml give it a <start-time>";
/// The repeat count of a simple trigger that never ends.
pub(super) const ENDLESS: i64 = -1;

pub(super) struct Timing {
    pub(super) kind: Kind,
    pub(super) start: Option<Time>,
    pub(super) end: Option<Time>,
    pub(super) zone: Option<String>,
    pub(super) calendar: Option<String>,
    /// The name of one of Quartz's constants, or its number.
    pub(super) misfire: Option<String>,
}

pub(super) enum Kind {
    Cron(String),
    Simple { repeats: i64, milliseconds: i64 },
    CalendarInterval { count: i64, unit: String },
}

impl Timing {
    pub(super) fn new(kind: Kind) -> Timing {
        Timing {
            kind,
            start: None,
            end: None,
            zone: None,
            calendar: None,
            misfire: None,
        }
    }

    /// Gives `job` this timing and misfire policy. Remarks point at `line`.
    pub(super) fn apply(
        self,
        mut job: JobDoc,
        line: usize,
        collector: &mut Collector,
    ) -> Result<JobDoc, String> {
        let zone = self.zone.as_deref().map(zone_name).transpose();
        job.timezone = zone.map_err(|error| error.message)?;
        (job.start, job.end, job.calendar) = (self.start, self.end, self.calendar);
        job.grace = Some(MISFIRE_THRESHOLD);
        let mut trigger = TimingWriter {
            line,
            job,
            collector,
        };
        match &self.kind {
            Kind::Cron(expression) => trigger.cron(expression),
            Kind::Simple {
                repeats,
                milliseconds,
            } => trigger.simple(*repeats, *milliseconds)?,
            Kind::CalendarInterval { count, unit } => trigger.calendar_interval(*count, unit)?,
        }
        trigger.misfire(&self.misfire.unwrap_or_default(), &self.kind)?;
        if let Some(name) = trigger.job.calendar.clone() {
            trigger.remark(&format!(
                "the calendar {name:?} is defined in your code; add it as a [[calendar]] before you apply"
            ));
        }
        Ok(trigger.job)
    }
}

/// The zone that `what` is read in, which is the JVM's unless a trigger names its own.
pub(super) fn local_zone(name: Option<&str>, what: &str) -> Result<TimeZone, String> {
    let name = name.ok_or_else(|| format!("{what} depends on the JVM's zone; give --timezone"))?;
    zone(name).map_err(|error| error.message)
}

struct TimingWriter<'a, 'b> {
    line: usize,
    job: JobDoc,
    collector: &'a mut Collector<'b>,
}

impl TimingWriter<'_, '_> {
    fn remark(&mut self, message: &str) {
        self.collector.remark(self.line, message);
    }

    fn cron(&mut self, expression: &str) {
        if let Some(remark) = set_cron(&mut self.job, expression) {
            self.remark(&remark);
        }
    }

    fn simple(&mut self, repeats: i64, milliseconds: i64) -> Result<(), String> {
        let step = u64::try_from(milliseconds)
            .map(Span)
            .map_err(|_| format!("its interval cannot be {milliseconds}"))?;
        if repeats == ENDLESS {
            self.every(step);
            return Ok(());
        }
        let repeats =
            u64::try_from(repeats).map_err(|_| format!("its repeat count cannot be {repeats}"))?;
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

    fn calendar_interval(&mut self, count: i64, unit: &str) -> Result<(), String> {
        let count = u32::try_from(count).ok().filter(|count| *count > 0);
        let count = u64::from(count.ok_or("it needs an interval above 0")?);
        match unit.to_uppercase().as_str() {
            "SECOND" => self.every(Span::seconds(count)),
            "MINUTE" => self.every(Span::seconds(count * 60)),
            "HOUR" => self.every(Span::hours(count)),
            "DAY" => self.days(count)?,
            "WEEK" => self.days(count * 7)?,
            "MONTH" => self.months(count)?,
            "YEAR" => self.months(count * 12)?,
            _ => return Err(format!("its interval's unit cannot be {unit:?}")),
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
        let own_zone = self.job.timezone.as_deref();
        let civil = local_zone(
            own_zone.or(self.collector.settings.timezone.as_deref()),
            "its time of day",
        )?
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
    /// which no policy here does. A number means one thing for a simple trigger, and another for
    /// the rest.
    fn misfire(&mut self, given: &str, kind: &Kind) -> Result<(), String> {
        let given = given.to_uppercase();
        let is_simple = matches!(kind, Kind::Simple { .. });
        let is_endless = matches!(
            kind,
            Kind::Simple {
                repeats: ENDLESS,
                ..
            }
        );
        let (missed, shifts) = match given.trim_start_matches("MISFIRE_INSTRUCTION_") {
            "" | "0" | "SMART_POLICY" if is_endless => (Missed::Skip, false),
            "" | "0" | "SMART_POLICY" => (Missed::Latest, is_simple),
            "1" | "FIRE_NOW" | "FIRE_ONCE_NOW" => (Missed::Latest, is_simple),
            "-1" | "IGNORE_MISFIRE_POLICY" => (Missed::All, false),
            "2" | "3" if is_simple => (Missed::Latest, true),
            "4" | "5" if is_simple => (Missed::Skip, false),
            "2" | "DO_NOTHING" => (Missed::Skip, false),
            name if name.starts_with("RESCHEDULE_NEXT_") => (Missed::Skip, false),
            name if name.starts_with("RESCHEDULE_NOW_") => (Missed::Latest, true),
            _ => return Err(format!("its misfire instruction cannot be {given:?}")),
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
