//! What an operator asks of a job or a run.

use std::time::Duration;

use anyhow::{Result, ensure};
use quorate::server::auth;
use quorate_api::wire;
use quorate_client::{self as client, Call};
use quorate_model::{RunId, RunState};
use reqwest::Method;

use super::jobs::next_at;
use super::output::{counted, remark, say};
use super::session::{Session, Zone};
use super::times::Sense;
use super::{runs, shell_word};

/// Run a job now, even while it is paused
#[derive(clap::Args)]
#[command(
    after_help = "It prints the run's id. To run a due time that was missed, use `quorate backfill JOB --at TIME`.

Examples:
  quorate trigger report
  quorate trigger report --payload 2027-01 --wait"
)]
pub struct Trigger {
    job: String,
    /// Given to the attempt as QUORATE_PAYLOAD, or as the body of its HTTP call
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// Wait for the run and show it; fail unless it succeeds
    #[arg(long)]
    wait: bool,
}

/// Stop jobs from firing; running attempts finish
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  quorate pause settle report\n  quorate pause --group billing")]
pub struct Pause {
    #[command(flatten)]
    choice: Choice,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Choice {
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// All the jobs whose handler is in this group, which for XXL-JOB is the app name
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
}

/// Let paused jobs fire again, from now on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate resume settle report
  quorate resume settle --from '2027-01-05 02:00'
  quorate resume --group billing --from 2027-01-05T02:00:00+08:00")]
pub struct Resume {
    #[command(flatten)]
    choice: Choice,
    /// The first instant that may fire, in the job's zone; 02:00 is the next 02:00. If it is past,
    /// every due time since then runs
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
}

/// Stop a run's attempts and its retries
#[derive(clap::Args)]
#[command(after_help = "Example:\n  quorate cancel 12-4051")]
pub struct Cancel {
    /// Its id, as `quorate runs` shows it
    run: RunId,
}

/// Start a run's unsuccessful shards again, with the same due time
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  quorate rerun 12-4051\n  quorate rerun 12-4051 --shard 7 --wait"
)]
pub struct Rerun {
    /// Its id, as `quorate runs` shows it
    run: RunId,
    /// Only this shard
    #[arg(long, value_name = "INDEX")]
    shard: Option<u32>,
    /// Even if that shard succeeded
    #[arg(long, requires = "shard")]
    again: bool,
    /// Wait for the run and show it; fail unless it succeeds
    #[arg(long)]
    wait: bool,
}

/// Unblock shards that a lost attempt holds, on your word that it is dead
#[derive(clap::Args)]
#[command(
    after_help = "If the attempt is still running, the next one will run beside it.

Example:
  quorate release settle --shard 7"
)]
pub struct Release {
    job: String,
    /// Only this shard
    #[arg(long, value_name = "INDEX")]
    shard: Option<u32>,
}

/// Delete jobs, with their timers and waiting runs; running attempts finish
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  quorate delete old-report\n  quorate delete --calendar holidays-2026"
)]
pub struct Delete {
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// The names are of calendars
    #[arg(long)]
    calendar: bool,
}

impl Trigger {
    pub async fn run(self, session: &Session) -> Result<()> {
        let call = (session.post(&["jobs", &self.job, "trigger"]))
            .header(wire::IDEMPOTENCY_HEADER, auth::random_text())
            .json(&wire::Trigger {
                payload: self.payload,
            });
        if self.wait {
            return start_and_wait(session, call).await;
        }
        let run: wire::Run = session
            .show(call, async |run: &wire::Run| say(&run.id))
            .await?;
        if let Some(reason) = run.reason {
            remark(format!(
                "warning: the run is {}",
                runs::state(run.state, Some(reason))
            ));
        }
        Ok(())
    }
}

impl Choice {
    /// For `resuming`, a group is without the jobs that were switched off before they were imported.
    async fn names(self, session: &Session, resuming: bool) -> Result<Vec<String>> {
        let Some(group) = self.group else {
            return Ok(self.jobs);
        };
        let all = session
            .pages::<wire::Job>(session.get(&["jobs"]), None)
            .all()
            .await?;
        let mut jobs = Vec::from_iter(all.into_iter().map(|job| job.definition));
        jobs.retain(|job| {
            job.handler
                .as_ref()
                .is_some_and(|handler| handler.group == group)
        });
        ensure!(
            !jobs.is_empty(),
            "no job in this namespace has a handler in group {group:?}"
        );
        // A parent that catches up must not find its children still paused.
        jobs.sort_by_key(|job| job.after.is_none());
        let mut names = Vec::new();
        for job in jobs {
            let name = job.name.unwrap_or_default();
            let stopped = job.handler.and_then(|handler| handler.stopped) == Some(true);
            if resuming && stopped && job.paused == Some(true) {
                remark(format!(
                    "{name} stays paused: it was switched off in its old scheduler (handler.stopped)."
                ));
            } else {
                names.push(name);
            }
        }
        Ok(names)
    }
}

impl Pause {
    pub async fn run(self, session: &Session) -> Result<()> {
        each(&self.choice.names(session, false).await?, async |name| {
            let print = async |_: &wire::Job| say(format!("Paused {name}."));
            session
                .show(session.post(&["jobs", name, "pause"]), print)
                .await
                .map(drop)
        })
        .await
    }
}

impl Resume {
    pub async fn run(self, session: &Session) -> Result<()> {
        each(&self.choice.names(session, true).await?, async |name| {
            let job = session.job(name).await?;
            let from = self
                .from
                .as_deref()
                .map(|text| instant(text, &Zone::of(&job)))
                .transpose()?;
            if from.is_some() && job.definition.paused != Some(true) {
                remark(format!(
                    "warning: {name} is not paused, so --from changed nothing; pause it first"
                ));
                return Ok(());
            }
            let call = session
                .post(&["jobs", name, "resume"])
                .json(&wire::Resume { from });
            let print = async |job: &wire::Job| match next_at(job) {
                Some(next) => say(format!(
                    "Resumed {name}; it is next due {}.",
                    Zone::of(job).show(next)
                )),
                None => say(format!("Resumed {name}.")),
            };
            session.show(call, print).await.map(drop)
        })
        .await
    }
}

/// A wrong guess at `02:00` or `2h` would drop a day of runs, or repeat one.
fn instant(text: &str, zone: &Zone) -> Result<wire::Stamp> {
    let now = super::times::now();
    let read = |sense| super::times::typed(text, &zone.0, now, sense).map(wire::Stamp);
    let (past, future) = (read(Sense::Past)?, read(Sense::Future)?);
    anyhow::ensure!(
        past == future,
        "--from {text} could be {} or {}; give the date too",
        zone.show(past),
        zone.show(future)
    );
    Ok(past)
}

impl Cancel {
    pub async fn run(self, session: &Session) -> Result<()> {
        let id = self.run.to_string();
        let print = async |run: &wire::Run| match run.state {
            RunState::Cancelled => say(format!("Run {id} is cancelled.")),
            RunState::Pending | RunState::Running => say(format!("Run {id} is being stopped.")),
            state => say(format!(
                "Run {id} has ended: {}.",
                runs::state(state, run.reason)
            )),
        };
        session
            .show(session.post(&["runs", &id, "cancel"]), print)
            .await
            .map(drop)
    }
}

impl Rerun {
    pub async fn run(self, session: &Session) -> Result<()> {
        let id = self.run.to_string();
        let choice = wire::Rerun {
            shard: self.shard,
            again: self.again,
        };
        // A repeat could find the new attempt finished, and start yet another.
        let call = session
            .post(&["runs", &id, "rerun"])
            .json(&choice)
            .once_if(true);
        if self.wait {
            return start_and_wait(session, call).await;
        }
        let print = async |_: &wire::Run| {
            say(format!(
                "Run {id} is under way again; see: quorate runs {id}"
            ))
        };
        session.show(call, print).await.map(drop)
    }
}

impl Release {
    pub async fn run(self, session: &Session) -> Result<()> {
        let call = session
            .post(&["jobs", &self.job, "release"])
            .json(&wire::ShardChoice { shard: self.shard });
        let print = async |released: &wire::Count| {
            say(format!("Released {}.", counted(released.count, "hold")))
        };
        session.show(call, print).await.map(drop)
    }
}

impl Delete {
    pub async fn run(self, session: &Session) -> Result<()> {
        let kind = if self.calendar { "calendars" } else { "jobs" };
        each(&self.names, async |name| {
            session
                .client
                .remove(session.call(Method::DELETE, &[kind, name]))
                .await?;
            session.confirm(format!("Deleted {name}."))
        })
        .await
    }
}

/// One refusal does not keep the other names from their turn, and neither does a closed pipe.
async fn each(names: &[String], act: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
    let mut failed = Vec::new();
    for name in names {
        match act(name).await {
            Ok(()) => {}
            Err(error) if error.is::<super::output::ClosedPipe>() => {}
            Err(error) if names.len() == 1 => return Err(error),
            Err(error) if matches!(error.downcast_ref(), Some(client::Error::Unavailable(_))) => {
                return Err(error.context(format!("stopped at {}", shell_word(name))));
            }
            Err(error) => {
                remark(format!("error: {error:#}"));
                failed.push(shell_word(name));
            }
        }
    }
    ensure!(failed.is_empty(), "not done for {}", failed.join(" "));
    Ok(())
}

async fn start_and_wait(session: &Session, call: Call) -> Result<()> {
    let mut run: wire::Run = session.client.json(call).await?;
    remark(format!(
        "Waiting for run {}; Ctrl-C leaves it going.",
        run.id
    ));
    let mut pause = Duration::from_millis(20);
    while !runs::has_finished(run.state) {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
        run = runs::current(session, &run.id).await?;
    }
    let run = runs::show(session, &run.id).await?;
    ensure!(
        run.state == RunState::Succeeded,
        "run {} ended as {}",
        run.id,
        runs::state(run.state, run.reason)
    );
    Ok(())
}
