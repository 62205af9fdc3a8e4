//! `quorate timer`: keyed, one-shot due times of a job, one at a time or from a file.

mod load;
mod repeats;
mod rows;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quorate_api::document::{Expires, TimerDoc};
use quorate_api::wire;
use quorate_model::{Span, TimerState};
use reqwest::Method;

use super::output::{Table, cell, counted, facts, say, shorten};
use super::session::{Options, Session};
use super::times::Sense;

/// Characters of a payload in a table.
const PAYLOAD_SHOWN: usize = 50;
/// A call about all of a job's timers commits many times before it answers.
const MANY_STEPS: Duration = Duration::from_secs(600);

/// Run a job once at a time, with a key and a payload
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate timer put remind meeting-42 --at '2027-01-05 09:00' --payload '{\"room\":7}'
  quorate timer cancel remind meeting-42
  quorate timer list remind --state pending --prefix meeting-
  quorate timer load remind meetings.csv --timezone Asia/Shanghai")]
pub struct Timer {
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
    /// Run again the timers that failed or were lost, as far as history holds them
    Replay {
        job: String,
        /// Only keys that start with this
        #[arg(long)]
        prefix: Option<String>,
    },
}

/// Set a timer, or move it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate timer put remind tea --in 3m
  quorate timer put remind meeting-42 --at '2027-01-05 09:00' --expires 1h --version 3")]
struct Put {
    job: String,
    key: String,
    /// RFC 3339, or a time in the job's zone; a past one fires now
    #[arg(
        long,
        value_name = "TIME",
        required_unless_present = "in",
        conflicts_with = "in"
    )]
    at: Option<String>,
    /// How long from now, such as 90s or 1h30m
    #[arg(id = "in", long, value_name = "DURATION")]
    wait: Option<Span>,
    /// Given to the attempt as QUORATE_PAYLOAD, or as the body of its HTTP call
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// When it is too late to start: a time, or a duration after it is due
    #[arg(long, value_name = "WHEN")]
    expires: Option<String>,
    /// A put with an older version than the timer's changes nothing
    #[arg(long, value_name = "N")]
    version: Option<u64>,
}

/// Cancel a timer, and learn whether it had fired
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
    /// A version older than the timer's changes nothing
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
    #[arg(long, value_delimiter = ',', value_parser = super::word::<TimerState>)]
    state: Vec<TimerState>,
    /// List at most this many
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
}

impl Timer {
    pub async fn run(self, options: &Options) -> Result<()> {
        match self.command {
            Command::Put(command) => command.run(&options.connect()?).await,
            Command::Get { job, key } => get(&options.connect()?, &job, &key).await,
            Command::Cancel(command) => command.run(&options.connect()?).await,
            Command::List(command) => command.run(&options.connect()?).await,
            Command::Load(command) => command.run(options).await,
            Command::Replay { job, prefix } => {
                let session = options.connect()?;
                // A repeat would also start those that had failed again by then.
                let call = session
                    .post(&["jobs", &job, "replay"])
                    .taking(MANY_STEPS)
                    .json(&wire::Replay { prefix })
                    .once_if(true);
                let print = async |replayed: &wire::Count| {
                    say(format!("Replaying {}.", counted(replayed.count, "timer")))
                };
                session.show(call, print).await.map(drop)
            }
        }
    }
}

impl Put {
    async fn run(self, session: &Session) -> Result<()> {
        let (zone, key) = (session.zone(&self.job).await?, &self.key);
        let expires = |text: &str| match text.parse() {
            Ok(span) if !text.contains(':') => Ok(Expires::After(span)),
            _ => zone
                .read(text, Sense::Future)
                .map(|time| Expires::At(time.0)),
        };
        let timer = TimerDoc {
            key: None,
            at: zone
                .read_if(self.at.as_deref(), Sense::Future)?
                .map(|time| time.0),
            r#in: self.wait,
            payload: self.payload,
            expires: self
                .expires
                .as_deref()
                .map(expires)
                .transpose()
                .context("--expires")?,
            version: self.version,
        };
        let call = session
            .call(Method::PUT, &["jobs", &self.job, "timers", key])
            .json(&timer);
        let print = async |timer: &wire::Timer| {
            let due = zone.show(timer.at);
            match timer.state {
                _ if is_outdated(self.version, timer) => Ok(()),
                TimerState::Cancelled => Ok(()),
                TimerState::Pending => say(format!("Timer {key} is due {due}.")),
                state => say(format!("Timer {key}, due {due}, is {}.", wire::word(state))),
            }
        };
        // `in` names a later time at each repeat, which would fire a second time.
        let timer = session
            .show(call.once_if(self.wait.is_some()), print)
            .await?;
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
    let (key, newer) = (&timer.key, cell(timer.version));
    ensure!(
        !is_outdated(version, timer),
        "nothing was changed: timer {key} has the newer version {newer}"
    );
    Ok(())
}

async fn get(session: &Session, job: &str, key: &str) -> Result<()> {
    let print = async |timer: &wire::Timer| {
        let zone = session.zone(job).await?;
        facts([
            ("Key", timer.key.clone()),
            ("State", wire::word(timer.state)),
            ("Due", zone.show(timer.at)),
            ("Expires", zone.show(timer.expires)),
            ("Version", cell(timer.version)),
            ("Run", cell(timer.run.as_ref())),
            ("Payload", cell(timer.payload.as_ref())),
        ])
    };
    session
        .show(session.get(&["jobs", job, "timers", key]), print)
        .await
        .map(drop)
}

impl Cancel {
    async fn run(self, session: &Session) -> Result<()> {
        let Some(key) = &self.key else {
            let call = session
                .call(Method::DELETE, &["jobs", &self.job, "timers"])
                .taking(MANY_STEPS)
                .query_if("prefix", self.prefix);
            let print = async |cancelled: &wire::Count| {
                say(format!("Cancelled {}.", counted(cancelled.count, "timer")))
            };
            return session.show(call, print).await.map(drop);
        };
        let call = session.call(Method::DELETE, &["jobs", &self.job, "timers", key]);
        let print = async |timer: &wire::Timer| match timer.state {
            TimerState::Cancelled => say(format!("Timer {key} is cancelled, and did not fire.")),
            TimerState::Expired => say(format!("Timer {key} had expired, and did not fire.")),
            TimerState::Fired => {
                let run = cell(timer.run.as_ref().map(|run| format!(", as run {run}")));
                say(format!(
                    "Timer {key} had already fired{run}. It makes no more attempts."
                ))
            }
            TimerState::Pending => say(format!("Timer {key} is still pending.")),
        };
        let timer = session
            .show(call.query_if("version", self.version), print)
            .await?;
        check_version(self.version, &timer)
    }
}

impl List {
    async fn run(self, session: &Session) -> Result<()> {
        let call = session
            .get(&["jobs", &self.job, "timers"])
            .query_if("prefix", self.prefix);
        let mut pages = session.pages::<wire::Timer>(
            call.query_if("state", super::words(&self.state)),
            self.limit,
        );
        if session.json {
            return pages.print_json().await;
        }
        let zone = session.zone(&self.job).await?;
        let mut table = Table::new([
            "KEY", "DUE", "STATE", "RUN", "EXPIRES", "VERSION", "PAYLOAD",
        ]);
        while let Some(timers) = pages.next().await? {
            for timer in timers {
                table.row([
                    timer.key,
                    zone.show(timer.at),
                    wire::word(timer.state),
                    cell(timer.run),
                    zone.show(timer.expires),
                    cell(timer.version),
                    shorten(&cell(timer.payload), PAYLOAD_SHOWN),
                ]);
            }
            table.print()?;
        }
        table.finish("There are no such timers.")
    }
}
