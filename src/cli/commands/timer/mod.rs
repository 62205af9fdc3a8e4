//! `quorate timer`: keyed due times of a job, one at a time or from a file.

mod dedup;
mod load;
mod rows;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quorate_api::document::{Expires, TimerDoc};
use quorate_api::wire;
use quorate_model::{Dialect, Span, TimerState};
use reqwest::Method;

use crate::cli::connect::{ApiClient, ClusterOptions, once};
use crate::cli::input;
use crate::cli::output::{Table, counted, or_empty, print_fields, print_line, short_payload};
use crate::cli::time::{Prefer, Zone};

/// A request about all of a job's timers commits many batches before it answers.
const BULK_TIMEOUT: Duration = Duration::from_secs(600);

/// Manage timers, which each run a job with a key and a payload, once or on a schedule
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate timer put remind meeting-42 --at '2027-01-05 09:00' --payload '{\"room\":7}'
  quorate timer put remind user-7 --cron '0 9 * * *' --timezone Asia/Tokyo
  quorate timer cancel remind meeting-42
  quorate timer list remind --state pending --prefix meeting-
  quorate timer load remind meetings.csv --timezone Asia/Shanghai")]
pub(crate) struct Timer {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Put(Put),
    /// Show a timer
    Get {
        job: String,
        key: String,
    },
    Cancel(Cancel),
    List(List),
    Load(load::Load),
    /// Run again the timers that failed or were lost in the last 30 days
    Replay {
        job: String,
        /// Only keys that start with this
        #[arg(long)]
        prefix: Option<String>,
        /// Do not wait for lost attempts. Use it only if you know that they have stopped
        #[arg(long)]
        force: bool,
    },
}

/// Set a timer, or move it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate timer put remind tea --in 3m
  quorate timer put remind meeting-42 --at '2027-01-05 09:00' --expires 1h --version 3
  quorate timer put remind user-7 --cron '0 9 * * *' --timezone Asia/Tokyo")]
struct Put {
    job: String,
    key: String,
    /// RFC 3339, or a time in the job's zone; a past one fires now, unless it is over 30 days ago
    #[arg(
        long,
        value_name = "TIME",
        required_unless_present_any = ["in", "cron"],
        conflicts_with = "in"
    )]
    at: Option<String>,
    /// How long from now, such as 90s or 1h30m
    #[arg(id = "in", long, value_name = "DURATION")]
    wait: Option<Span>,
    /// Recur on this schedule, until the timer is cancelled or expires
    #[arg(long, value_name = "EXPRESSION", conflicts_with_all = ["at", "in"])]
    cron: Option<String>,
    /// The zone of --cron, and of its --expires [default: the job's]
    #[arg(long, value_name = "ZONE", conflicts_with_all = ["at", "in"], allow_hyphen_values = true)]
    timezone: Option<String>,
    /// How --cron is read: unix, quartz or spring [default: by its shape]
    #[arg(long, conflicts_with_all = ["at", "in"], value_parser = input::parse_word::<Dialect>)]
    dialect: Option<Dialect>,
    /// Given to the attempt as QUORATE_PAYLOAD, or as the body of its HTTP call
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// When it is too late to start: a time, or a duration after it is due. With --cron, the time
    /// at which the timer ends
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// If the timer has a newer version than this, the command fails and changes nothing
    #[arg(long, value_name = "N")]
    version: Option<u64>,
}

/// Cancel a timer, and say whether it had fired
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate timer cancel remind meeting-42
  quorate timer cancel remind --prefix tenant-7/")]
struct Cancel {
    job: String,
    #[arg(required_unless_present = "prefix", conflicts_with = "prefix")]
    key: Option<String>,
    /// Cancel every pending timer whose key starts with this
    #[arg(long)]
    prefix: Option<String>,
    /// A version older than the timer's changes nothing. With a version, an unknown key is remembered
    /// as cancelled, so that a put which arrives late changes nothing
    #[arg(long, value_name = "N", conflicts_with = "prefix")]
    version: Option<u64>,
}

/// List a job's timers, by key
#[derive(clap::Args)]
struct List {
    job: String,
    /// Only keys that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// pending, fired, cancelled or expired; several with commas
    #[arg(long, value_delimiter = ',', value_parser = input::parse_word::<TimerState>)]
    state: Vec<TimerState>,
    /// List at most this many
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl Timer {
    pub(crate) async fn run(self, options: &ClusterOptions) -> Result<()> {
        match self.command {
            Command::Put(command) => command.run(&options.connect()?).await,
            Command::Get { job, key } => get(&options.connect()?, &job, &key).await,
            Command::Cancel(command) => command.run(&options.connect()?).await,
            Command::List(command) => command.run(&options.connect()?).await,
            Command::Load(command) => command.run(options).await,
            Command::Replay { job, prefix, force } => {
                let api = options.connect()?;
                let request = once(api.post(&["jobs", &job, "replay"]))
                    .extra_time(BULK_TIMEOUT)
                    .json(&wire::Replay { prefix, force });
                let print = |replayed: &wire::Count| {
                    print_line(format!("Replaying {}.", counted(replayed.count, "timer")))
                };
                let replayed = api.fetch(request).await?.print(print)?;
                if replayed.count > 0
                    && let Ok(job) = api.job(&job).await
                {
                    super::holds::mention_holds(&job, |_| true);
                }
                Ok(())
            }
        }
    }
}

impl Put {
    async fn run(self, api: &ApiClient) -> Result<()> {
        let key = &self.key;
        let zone = match &self.timezone {
            Some(name) => Zone(quorate_schedule::zone(name)?),
            None => api.job_zone(&self.job).await?,
        };
        let expires = |text: &str| match text.parse() {
            Ok(span) if !text.contains(':') => Ok(Expires::After(span)),
            _ => zone
                .parse(text, Prefer::Future)
                .map(|time| Expires::At(time.0)),
        };
        let timer = TimerDoc {
            key: None,
            at: zone
                .parse_optional(self.at.as_deref(), Prefer::Future)?
                .map(|time| time.0),
            r#in: self.wait,
            cron: self.cron,
            timezone: self.timezone,
            dialect: self.dialect,
            payload: self.payload,
            expires: self
                .expires
                .as_deref()
                .map(expires)
                .transpose()
                .context("--expires")?,
            version: self.version,
        };
        let request = api
            .request(Method::PUT, &["jobs", &self.job, "timers", key])
            .json(&timer);
        let print = |timer: &wire::Timer| {
            let due = zone.format(timer.at);
            match timer.state {
                _ if is_outdated(self.version, timer) => Ok(()),
                TimerState::Cancelled => Ok(()),
                TimerState::Pending if timer.cron.is_some() && timer.run.is_some() => {
                    print_line(format!(
                        "Timer {key} recurs. It gets its next due time when its run for {due} has ended."
                    ))
                }
                TimerState::Pending if timer.cron.is_some() => {
                    print_line(format!("Timer {key} recurs, and is next due {due}."))
                }
                TimerState::Pending => print_line(format!("Timer {key} is due {due}.")),
                state => print_line(format!(
                    "Timer {key}, due {due}, is {}.",
                    wire::variant_name(state)
                )),
            }
        };
        // A retry of `--in` would name a later time, and so could fire the timer a second time.
        let timer = api
            .fetch(if self.wait.is_some() {
                once(request)
            } else {
                request
            })
            .await?
            .print(print)?;
        check_version(self.version, &timer)?;
        ensure!(
            timer.state != TimerState::Cancelled,
            "nothing was changed: timer {key} was cancelled, and only a higher --version, or another time with no version, puts it again"
        );
        Ok(())
    }
}

fn is_outdated(version: Option<u64>, timer: &wire::Timer) -> bool {
    version.is_some_and(|version| version > 0 && Some(version) < timer.version)
}

fn check_version(version: Option<u64>, timer: &wire::Timer) -> Result<()> {
    let (key, newer) = (&timer.key, or_empty(timer.version));
    ensure!(
        !is_outdated(version, timer),
        "nothing was changed: timer {key} has the newer version {newer}"
    );
    Ok(())
}

async fn get(api: &ApiClient, job: &str, key: &str) -> Result<()> {
    let request = api.get(&["jobs", job, "timers", key]);
    let timer: wire::Timer = api.fetch(request).await?.print_if_json()?;
    if api.json {
        return Ok(());
    }
    let job_zone = api.job_zone(job).await?;
    let zone = timer.timezone.as_deref().map_or(job_zone, Zone::named);
    print_fields(&[
        ("Key", timer.key.clone()),
        ("State", wire::variant_name(timer.state)),
        ("Due", zone.format(timer.at)),
        ("Cron", or_empty(timer.cron.as_ref())),
        ("Timezone", or_empty(timer.timezone.as_ref())),
        ("Expires", zone.format(timer.expires)),
        ("Version", or_empty(timer.version)),
        ("Run", or_empty(timer.run.as_ref())),
        ("Payload", or_empty(timer.payload.as_ref())),
    ])
}

impl Cancel {
    async fn run(self, api: &ApiClient) -> Result<()> {
        let Some(key) = &self.key else {
            let request = api
                .request(Method::DELETE, &["jobs", &self.job, "timers"])
                .extra_time(BULK_TIMEOUT)
                .query_if("prefix", self.prefix);
            let print = |cancelled: &wire::Count| {
                print_line(format!("Cancelled {}.", counted(cancelled.count, "timer")))
            };
            return api.fetch(request).await?.print(print).map(drop);
        };
        let request = api.request(Method::DELETE, &["jobs", &self.job, "timers", key]);
        let print = |timer: &wire::Timer| match timer.state {
            TimerState::Cancelled if timer.cron.is_some() => {
                print_line(format!("Timer {key} is cancelled, and recurs no more."))
            }
            TimerState::Expired if timer.cron.is_some() => {
                print_line(format!("Timer {key} had expired, and recurs no more."))
            }
            TimerState::Cancelled => {
                print_line(format!("Timer {key} is cancelled, and did not fire."))
            }
            TimerState::Expired => {
                print_line(format!("Timer {key} had expired, and did not fire."))
            }
            TimerState::Fired => {
                let run = or_empty(timer.run.as_ref().map(|run| format!(", as run {run}")));
                print_line(format!(
                    "Timer {key} had already fired{run}. It makes no more attempts."
                ))
            }
            TimerState::Pending => print_line(format!("Timer {key} is still pending.")),
        };
        let timer = api
            .fetch(request.query_if("version", self.version))
            .await?
            .print(print)?;
        check_version(self.version, &timer)
    }
}

impl List {
    async fn run(self, api: &ApiClient) -> Result<()> {
        let request = api
            .get(&["jobs", &self.job, "timers"])
            .query_if("prefix", self.prefix);
        let mut pages = api.pages(
            request.query_if("state", input::join_words(&self.state)),
            self.limit,
        );
        if api.json {
            return pages.print_json().await;
        }
        let zone = api.job_zone(&self.job).await?;
        let mut table = Table::new([
            "KEY", "DUE", "STATE", "RUN", "CRON", "TIMEZONE", "EXPIRES", "VERSION", "PAYLOAD",
        ]);
        while let Some(timers) = pages.next::<wire::Timer>().await? {
            for timer in timers {
                let own_zone = timer.timezone.as_deref().map(Zone::named);
                let zone = own_zone.as_ref().unwrap_or(&zone);
                table.row([
                    timer.key,
                    zone.format(timer.at),
                    wire::variant_name(timer.state),
                    or_empty(timer.run),
                    or_empty(timer.cron),
                    or_empty(timer.timezone),
                    zone.format(timer.expires),
                    or_empty(timer.version),
                    short_payload(&or_empty(timer.payload)),
                ]);
            }
            table.print()?;
        }
        table.finish("There are no such timers.")
    }
}
