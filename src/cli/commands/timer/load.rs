//! `quorate timer load`, in two passes, so that a bad row loads nothing and memory stays small.
//!
//! The first pass checks every row and writes it to a temporary file, the spool. The second reads
//! the spool back, drops superseded rows, and sends the rest in batches.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::tz::TimeZone;
use quorate_api::document::{Expires, FieldError, TimerContext, TimerDoc};
use quorate_api::wire;
use quorate_model::{Span, Time, limits};
use quorate_schedule as schedule;

use super::dedup::Deduplicator;
use super::rows::{self, ReadError, Row};
use crate::cli::connect::ClusterOptions;
use crate::cli::input;
use crate::cli::output::{
    self, Table, counted, or_empty, print_line, print_stderr, short_payload, shorten,
};
use crate::cli::time::{self, DateOrder};

/// Small enough that applying one batch does not hold up firing.
const BATCH_TIMERS: usize = 5000;
const BATCH_BYTES: usize = 1024 * 1024;
const BATCHES_AT_ONCE: usize = 4;
const ERRORS_SHOWN: usize = 20;
const ROWS_SHOWN: usize = 10;

/// Put every timer in a file of CSV, JSON lines or a JSON array
#[derive(clap::Args)]
#[command(
    after_help = "The fields, or CSV columns, are key, at or in or cron, timezone, dialect, payload,
expires and version. Nothing is sent unless every row is good. Loading the same file again
changes nothing.

Examples:
  quorate timer load remind meetings.jsonl
  quorate timer load remind meetings.csv --timezone Asia/Shanghai --dry-run"
)]
pub(super) struct Load {
    job: String,
    /// `-` is standard input
    file: PathBuf,
    /// For rows with no timezone: the zone of cron, and of times that have no offset
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// How to read a date such as 01/02/2027
    #[arg(long, value_enum, ignore_case = true, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// A CSV column to leave out; may be repeated
    #[arg(long, value_name = "NAME")]
    ignore_column: Vec<String>,
    /// Leave out timers whose time has passed, which would fire at once
    #[arg(long)]
    skip_past: bool,
    /// Check the file and show how it reads, without a cluster
    #[arg(long)]
    dry_run: bool,
}

/// The good rows of a file, one line of JSON each.
struct Spool {
    lines: BufReader<File>,
    dedup: Deduplicator,
    /// How many rows were written to `lines`.
    rows: u64,
    /// Timers before this are left out.
    earliest: Time,
    started_at: Time,
    /// How many rows have been read back, and how many of those were superseded or past.
    read: u64,
    superseded: u64,
    past: u64,
    /// How many of the past ones are so old that the cluster takes them as expired.
    too_old: u64,
}

impl Load {
    pub(super) async fn run(self, options: &ClusterOptions) -> Result<()> {
        let zone = self.timezone.as_deref().map(schedule::zone).transpose()?;
        if self.dry_run {
            let mut spool = self.check(zone.as_ref())?;
            preview(&mut spool, &zone.unwrap_or(TimeZone::UTC), options.json)?;
            self.report_skipped(&spool);
            return Ok(());
        }
        let api = options.connect()?;
        api.job(&self.job).await?;
        let mut spool = self.check(zone.as_ref())?;
        let bar = progress(
            spool.rows,
            "Sending  {wide_bar} {human_pos}/{human_len} {eta}",
        )?;
        let mut total = wire::Counts::default();
        let sent = stream::iter(std::iter::from_fn(|| spool.batch().transpose()))
            .map(async |batch| {
                let request = api.post(&["jobs", &self.job, "timers"]).body(batch?);
                anyhow::Ok(api.client.json::<wire::Counts>(request).await?)
            })
            .buffer_unordered(BATCHES_AT_ONCE)
            .try_for_each(|counts| {
                total.created += counts.created;
                total.updated += counts.updated;
                total.unchanged += counts.unchanged;
                bar.inc(counts.created + counts.updated + counts.unchanged);
                std::future::ready(Ok(()))
            })
            .await;
        let done = bar.position();
        drop(bar);
        sent.with_context(|| {
            let rows = spool.rows;
            format!("stopped with at least {done} of {rows} timers loaded; run the same command again to finish")
        })?;
        self.report_skipped(&spool);
        if options.json {
            return output::print_json(&total);
        }
        let wire::Counts {
            created,
            updated,
            unchanged,
            ..
        } = total;
        print_line(format!(
            "Loaded {}: {created} created, {updated} updated, {unchanged} unchanged.",
            counted(done, "timer")
        ))
    }

    /// The first pass. It fails with a list of the bad rows, if there are any.
    fn check(&self, zone: Option<&TimeZone>) -> Result<Spool> {
        let (name, file) = input::open(&self.file)?;
        let size = self.file.metadata().map_or(0, |about| about.len());
        let bar = progress(size, "Checking {wide_bar} {bytes}")?;
        let file: Box<dyn Read> = Box::new(bar.wrap_read(file));
        let cannot_write = "cannot write a temporary file; TMPDIR names the folder for it";
        let mut spool = BufWriter::new(tempfile::tempfile().context(cannot_write)?);
        let (started_at, mut dedup, mut written) = (time::now(), Deduplicator::new(), Ok(()));
        let (mut good, mut bad, mut relative, mut errors) = (0, 0, 0, Vec::new());
        // A dry run has no job to ask for its zone, and no row is good in one zone and bad in another.
        let mut context = TimerContext::new(started_at, "UTC".into());
        let result = rows::read(file, &self.ignore_column, &mut |line, row| {
            relative += u64::from(row.as_ref().is_ok_and(|row| row.r#in.is_some()));
            match row
                .map_err(anyhow::Error::msg)
                .and_then(|row| self.timer(row, zone, &mut context))
            {
                Ok(timer) if bad == 0 && written.is_ok() => {
                    let key = timer.key.as_deref().unwrap_or_default();
                    dedup.record(key, (timer.version.unwrap_or(0), good));
                    written = write_line(&mut spool, &timer);
                    good += 1;
                }
                Ok(_) => {}
                Err(error) => {
                    bad += 1;
                    if errors.len() < ERRORS_SHOWN {
                        errors.push(format!(
                            "{name}:{line}: {}",
                            shorten(&format!("{error:#}"), 400)
                        ));
                    }
                }
            }
        });
        bar.finish_and_clear();
        if bad > errors.len() {
            errors.push(format!(
                "... and {}",
                counted(bad - errors.len(), "more bad row")
            ));
        }
        match result {
            Ok(0) => {}
            Ok(titles) => print_stderr(format!(
                "Passed over {} above the header.",
                counted(titles, "line")
            )),
            Err(ReadError(line, message)) => errors.push(format!("{name}:{line}: {message}")),
        }
        if !errors.is_empty() {
            bail!("no timer was loaded:\n{}", errors.join("\n"));
        }
        if relative > 0 {
            print_stderr(format!(
                "`in` counts from now, so loading this file again would move {}.",
                counted(relative, "timer")
            ));
        }
        let mut file = written
            .and_then(|()| Ok(spool.into_inner()?))
            .context(cannot_write)?;
        file.rewind()?;
        Ok(Spool {
            lines: BufReader::new(file),
            dedup,
            rows: good,
            earliest: if self.skip_past {
                started_at
            } else {
                Time::MIN
            },
            started_at,
            read: 0,
            superseded: 0,
            past: 0,
            too_old: 0,
        })
    }

    /// The row as it is sent. `in` has become `at` in it, so sending a batch twice changes nothing.
    fn timer(
        &self,
        row: Row,
        zone: Option<&TimeZone>,
        context: &mut TimerContext,
    ) -> Result<TimerDoc> {
        // The zone of a row with `cron` is checked with its schedule, once for all that share it.
        let needs_zone = row.cron.is_none() || row.expires.is_some();
        let own_zone = row.timezone.as_deref().filter(|_| needs_zone);
        let own_zone = own_zone
            .map(schedule::zone)
            .transpose()
            .map_err(FieldError::from)?;
        let zone = own_zone.as_ref().or(zone);
        let time = |text: &str| time::parse_stored(text, zone, self.date_order);
        let span = |text: &str| text.parse::<Span>().map_err(anyhow::Error::msg);
        let expires = |text: &str| match span(text) {
            Ok(span) if !text.contains(':') => Ok(Expires::After(span)),
            _ => time(text).map(Expires::At),
        };
        let version = |text: &str| {
            text.parse()
                .map_err(|_| anyhow!("{text:?} is not a whole number"))
        };
        let timer = TimerDoc {
            at: row.at.as_deref().map(time).transpose().context("at")?,
            r#in: row.r#in.as_deref().map(span).transpose().context("in")?,
            expires: row
                .expires
                .as_deref()
                .map(expires)
                .transpose()
                .context("expires")?,
            version: row
                .version
                .as_deref()
                .map(version)
                .transpose()
                .context("version")?,
            dialect: (row.dialect.as_deref().map(input::parse_word).transpose())
                .map_err(anyhow::Error::msg)
                .context("dialect")?,
            timezone: (row.cron.as_ref())
                .and_then(|_| row.timezone.or_else(|| self.timezone.clone())),
            cron: row.cron,
            key: row.key,
            payload: row.payload.filter(|payload| !payload.is_empty()),
        };
        let checked = timer.clone().into_timer(context)?;
        Ok(TimerDoc {
            at: timer.cron.is_none().then_some(checked.at),
            r#in: None,
            expires: checked.expires().map(Expires::At),
            version: timer.version.filter(|version| *version > 0),
            ..timer
        })
    }

    /// Tells the user of rows that were left out, or whose time has passed.
    fn report_skipped(&self, spool: &Spool) {
        if spool.superseded > 0 {
            let rows = counted(spool.superseded, "row");
            print_stderr(format!(
                "Left out {rows} whose key comes again later, or with a higher version."
            ));
        }
        if self.skip_past {
            if spool.past > 0 {
                let timers = counted(spool.past, "timer");
                print_stderr(format!("Left out {timers} whose time has passed."));
            }
            return;
        }
        if spool.past > spool.too_old {
            let timers = counted(spool.past - spool.too_old, "timer");
            print_stderr(format!(
                "The time of {timers} has passed; a new one fires at once, unless --skip-past leaves it out."
            ));
        }
        if spool.too_old > 0 {
            let (timers, age) = (counted(spool.too_old, "timer"), limits::REMEMBERED);
            print_stderr(format!(
                "The time of {timers} is more than {age} ago; such a timer is expired, and does not fire."
            ));
        }
    }
}

impl Spool {
    /// The next timer to send, and its JSON.
    fn next(&mut self) -> Result<Option<(TimerDoc, String)>> {
        for line in self.lines.by_ref().lines() {
            let line = line?;
            let timer: TimerDoc = serde_json::from_str(&line)?;
            let rank = (timer.version.unwrap_or(0), self.read);
            self.read += 1;
            if !self
                .dedup
                .wins(timer.key.as_deref().unwrap_or_default(), rank)
            {
                self.superseded += 1;
                continue;
            }
            let is_before = |time| timer.at.is_some_and(|at| at < time);
            self.past += u64::from(is_before(self.started_at));
            self.too_old += u64::from(is_before(self.started_at - limits::REMEMBERED));
            if !is_before(self.earliest) {
                return Ok(Some((timer, line)));
            }
        }
        Ok(None)
    }

    fn batch(&mut self) -> Result<Option<Vec<u8>>> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < BATCH_TIMERS
            && bytes < BATCH_BYTES
            && let Some((_, line)) = self.next()?
        {
            bytes += line.len();
            lines.push(line);
        }
        Ok((bytes > 0).then(|| format!("[{}]", lines.join(",")).into_bytes()))
    }
}

fn write_line(spool: &mut impl Write, timer: &TimerDoc) -> Result<()> {
    serde_json::to_writer(&mut *spool, timer)?;
    Ok(spool.write_all(b"\n")?)
}

fn preview(spool: &mut Spool, zone: &TimeZone, json: bool) -> Result<()> {
    let mut table = Table::new([
        "KEY", "AT", "CRON", "TIMEZONE", "EXPIRES", "VERSION", "PAYLOAD",
    ]);
    let mut count = 0;
    while let Some((timer, _)) = spool.next()? {
        count += 1;
        if json {
            output::print_json(&timer)?;
        } else if count <= ROWS_SHOWN {
            let timezone = match timer.uses_job_timezone() {
                true => "the job's".to_owned(),
                false => or_empty(timer.timezone),
            };
            let expires = timer.expires.map(|expires| match expires {
                Expires::At(time) => time::format_time(time, zone),
                Expires::After(span) => span.to_string(),
            });
            table.row([
                or_empty(timer.key),
                or_empty(timer.at.map(|at| time::format_time(at, zone))),
                or_empty(timer.cron),
                timezone,
                or_empty(expires),
                or_empty(timer.version),
                short_payload(&or_empty(timer.payload)),
            ]);
        }
    }
    table.print()?;
    print_stderr(format!(
        "Dry run: {} would be sent.",
        counted(count, "timer")
    ));
    Ok(())
}

/// A progress bar, which shows only on a terminal.
fn progress(length: u64, template: &str) -> Result<ProgressBar> {
    let bar = ProgressBar::new(length).with_style(ProgressStyle::with_template(template)?);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
