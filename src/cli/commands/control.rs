//! The commands that act on a job or a run: `trigger`, `pause`, `resume`, `cancel`, `rerun` and
//! `release`.

use anyhow::{Context, Result, ensure};
use quorate_api::wire;
use quorate_client as client;
use quorate_model::{RunId, RunState, Span};

use super::holds::mention_holds_of;
use super::jobs::next_at;
use super::{maintenance, round, runs};
use crate::cli::connect::{ApiClient, once};
use crate::cli::output::{ClosedPipe, counted, print_line, print_stderr, run_state, shell_word};
use crate::cli::time::{self, Prefer, Zone};

/// Run a job now, even while it is paused, and print the run's id
#[derive(clap::Args)]
#[command(
    after_help = "It prints the run's id. To run a due time that was missed, use `quorate backfill JOB --at TIME`.

Examples:
  quorate trigger report
  quorate trigger report --payload 2027-01 --wait
  quorate trigger settle --round --at '2027-01-05 02:00' --wait"
)]
pub(crate) struct Trigger {
    job: String,
    /// Given to the attempt as QUORATE_PAYLOAD, or as the body of its HTTP call
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    payload: Option<String>,
    /// The run's due time, in the job's zone; it runs even if that time has already run [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// An idempotency key: for 30 days, the same key gives the same run and starts no other
    #[arg(long, value_name = "TEXT")]
    key: Option<String>,
    /// Run every job that is joined to this one by `after`, parents first
    #[arg(long)]
    round: bool,
    /// Do not wait for lost attempts. Use it only if you know that they have stopped
    #[arg(long)]
    force: bool,
    /// Wait for the run, or the round, and show it; fail unless it succeeds
    #[arg(long)]
    wait: bool,
}

/// Stop jobs from firing; running attempts finish
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate pause settle report
  quorate pause --group billing
  quorate pause --all --for 2h
  quorate pause --all --namespace '*'")]
pub(crate) struct Pause {
    #[command(flatten)]
    selection: JobSelection,
    /// How long the maintenance window lasts [default: until `quorate resume --all`]
    #[arg(long = "for", value_name = "DURATION", conflicts_with_all = ["jobs", "group"])]
    length: Option<Span>,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct JobSelection {
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// All the jobs whose handler is in this group, which for XXL-JOB is the app name
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// The maintenance window of the namespace, or with --namespace '*' of the cluster. Nothing
    /// starts during it, and jobs that were paused stay paused after it
    #[arg(long)]
    all: bool,
}

/// Let paused jobs fire again, from now on
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate resume settle report
  quorate resume --all
  quorate resume settle --from '2027-01-05 02:00'
  quorate resume --group billing --from 2027-01-05T02:00:00+08:00")]
pub(crate) struct Resume {
    #[command(flatten)]
    selection: JobSelection,
    /// The first instant that may fire, with its date, in the job's zone. If it is past, the due
    /// times since then run in turn, unless the job has no room for them all
    #[arg(long, value_name = "TIME", conflicts_with = "all")]
    from: Option<String>,
    /// If the job has no room for them all, run the newest, and record the others as missed
    #[arg(long, requires = "from")]
    force: bool,
}

/// Stop a run's attempts and its retries
#[derive(clap::Args)]
#[command(after_help = "Example:\n  quorate cancel 12-4051")]
pub(crate) struct Cancel {
    /// Its id, as `quorate runs` shows it
    run: RunId,
}

/// Start a run's unsuccessful shards again, with the same due time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate rerun 12-4051
  quorate rerun 12-4051 --shard 7 --wait
  quorate rerun settle --at '2027-01-05 02:00' --round --wait")]
pub(crate) struct Rerun {
    /// A run's id, as `quorate runs` shows it, or with --at, a job's name
    #[arg(value_name = "RUN|JOB")]
    subject: String,
    /// The due time of the job's run, in the job's zone
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Start each job of its round that did not succeed, parents first
    #[arg(long, conflicts_with = "shard")]
    round: bool,
    /// Only this shard
    #[arg(long, value_name = "INDEX")]
    shard: Option<u32>,
    /// With --shard, start it even if it succeeded
    #[arg(long, requires = "shard")]
    again: bool,
    /// Do not wait for lost attempts. Use it only if you know that they have stopped
    #[arg(long)]
    force: bool,
    /// Wait for the run, or the round, and show it; fail unless it succeeds
    #[arg(long)]
    wait: bool,
}

/// Unblock the shards of lost attempts; use it only if you know that those have stopped
#[derive(clap::Args)]
#[command(
    after_help = "If the attempt is still running, the next one will run beside it.

Example:
  quorate release settle --shard 7"
)]
pub(crate) struct Release {
    job: String,
    /// Only this shard
    #[arg(long, value_name = "INDEX")]
    shard: Option<u32>,
}

impl Trigger {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let at = match &self.at {
            Some(at) => Some(round::due_time(api, &self.job, at).await?),
            None => None,
        };
        let request = api.post(&["jobs", &self.job, "trigger"]);
        let request = match self.key {
            Some(key) => request.header(wire::IDEMPOTENCY_HEADER, key),
            None => once(request),
        };
        let request = request.json(&wire::Trigger {
            payload: self.payload,
            at,
            round: self.round,
            force: self.force,
        });
        if self.wait {
            let run = api.client.json(request).await?;
            mention_holds_of(api, &run).await;
            return match self.round {
                true => round::wait_for(api, &run).await,
                false => wait_for(api, run).await,
            };
        }
        let run: wire::Run = api
            .fetch(request)
            .await?
            .print(|run: &wire::Run| print_line(&run.id))?;
        if let Some(reason) = run.reason {
            print_stderr(format!(
                "warning: the run is {}",
                run_state(run.state, Some(reason))
            ));
        }
        mention_holds_of(api, &run).await;
        Ok(())
    }
}

impl JobSelection {
    /// The names of the chosen jobs. When `resuming` a group, it leaves out the jobs that had been
    /// switched off in the scheduler that they were imported from.
    async fn names(self, api: &ApiClient, resuming: bool) -> Result<Vec<String>> {
        let Some(group) = self.group else {
            return Ok(self.jobs);
        };
        let request = api.get(&["jobs"]).query("group", &group);
        let all = api.pages(request, None).all::<wire::Job>().await?;
        let mut jobs = Vec::from_iter(all.into_iter().map(|job| job.definition));
        ensure!(
            !jobs.is_empty(),
            "no job in this namespace has a handler in group {group:?}"
        );
        // Children are resumed first, so that a parent that catches up does not find them paused.
        jobs.sort_by_key(|job| job.after.is_none());
        let mut names = Vec::new();
        for job in jobs {
            let name = job.name.unwrap_or_default();
            let stopped = job.handler.and_then(|handler| handler.stopped) == Some(true);
            if resuming && stopped && job.paused == Some(true) {
                print_stderr(format!(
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
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        if self.selection.all {
            return maintenance::begin(api, self.length).await;
        }
        for_each_name(&self.selection.names(api, false).await?, async |name| {
            let print = |_: &wire::Job| print_line(format!("Paused {name}."));
            api.fetch(api.post(&["jobs", name, "pause"]))
                .await?
                .print(print)
                .map(drop)
        })
        .await
    }
}

impl Resume {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        if self.selection.all {
            return maintenance::end(api).await;
        }
        for_each_name(&self.selection.names(api, true).await?, async |name| {
            let job = api.job(name).await?;
            let from = self
                .from
                .as_deref()
                .map(|text| parse_unambiguous(text, &Zone::of(&job)))
                .transpose()?;
            if from.is_some() && job.definition.paused != Some(true) {
                print_stderr(format!(
                    "warning: {name} is not paused, so --from changed nothing; pause it first"
                ));
                return Ok(());
            }
            let force = self.force;
            let request = api
                .post(&["jobs", name, "resume"])
                .json(&wire::Resume { from, force });
            let print = |job: &wire::Job| {
                let zone = Zone::of(job);
                let since = from.map(|from| format!(" from {}", zone.format(from)));
                let next =
                    next_at(job).map(|next| format!("; it is next due {}", zone.format(next)));
                let [since, next] = [since, next].map(Option::unwrap_or_default);
                print_line(format!("Resumed {name}{since}{next}."))
            };
            api.fetch(request).await?.print(print).map(drop)
        })
        .await?;
        maintenance::mention_windows(api, None).await;
        Ok(())
    }
}

/// Parses `--from`, and refuses text such as `02:00` or `2h` that could mean the past or the
/// future. A wrong guess would drop a day of runs, or repeat one.
fn parse_unambiguous(text: &str, zone: &Zone) -> Result<wire::Stamp> {
    let now = time::now();
    let read = |prefer| time::parse_argument(text, &zone.0, now, prefer).map(wire::Stamp);
    let (past, future) = (read(Prefer::Past)?, read(Prefer::Future)?);
    anyhow::ensure!(
        past == future,
        "--from {text} could be {} or {}; give one of them in full",
        zone.format(past),
        zone.format(future)
    );
    Ok(past)
}

impl Cancel {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let id = self.run.to_string();
        let print = |run: &wire::Run| match run.state {
            RunState::Cancelled => print_line(format!("Run {id} is cancelled.")),
            RunState::Pending | RunState::Running => {
                print_line(format!("Run {id} is being stopped."))
            }
            state => print_line(format!(
                "Run {id} has ended: {}.",
                run_state(state, run.reason)
            )),
        };
        api.fetch(api.post(&["runs", &id, "cancel"]))
            .await?
            .print(print)
            .map(drop)
    }
}

impl Rerun {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let id = match &self.at {
            Some(at) => round::run_at(api, &self.subject, at, self.round).await?,
            None => parse_run_id(&self.subject)?.to_string(),
        };
        let choice = wire::Rerun {
            round: self.round,
            shard: self.shard,
            again: self.again,
            force: self.force,
        };
        let request = once(api.post(&["runs", &id, "rerun"])).json(&choice);
        if self.round {
            return self.follow_round(api, request).await;
        }
        let succeeded = format!(
            "Run {id} succeeded, so nothing was started. To do a shard's work a second time, add --shard INDEX --again."
        );
        if self.wait {
            let run: wire::Run = api.client.json(request).await?;
            if run.state == RunState::Succeeded {
                print_stderr(succeeded);
            }
            mention_holds_of(api, &run).await;
            return wait_for(api, run).await;
        }
        let print = |run: &wire::Run| match run.state {
            RunState::Succeeded => print_line(&succeeded),
            _ => print_line(format!("Run {id} will start again; see: quorate runs {id}")),
        };
        mention_holds_of(api, &api.fetch(request).await?.print(print)?).await;
        Ok(())
    }

    /// The answer is only one run, so the round is shown to say what will start.
    async fn follow_round(&self, api: &ApiClient, rerun: client::Request) -> Result<()> {
        let run = match self.wait {
            true => api.client.json(rerun).await?,
            false => api.fetch(rerun).await?.print_if_json()?,
        };
        mention_holds_of(api, &run).await;
        if self.wait {
            round::wait_for(api, &run).await?;
        } else if !api.json {
            round::print_round_of(api, &run).await?;
        }
        Ok(())
    }
}

fn parse_run_id(text: &str) -> Result<RunId> {
    (text.parse().ok()).with_context(|| {
        format!("{text:?} is not a run's id, such as 12-4051; a job's name needs --at TIME")
    })
}

impl Release {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let request = api
            .post(&["jobs", &self.job, "release"])
            .json(&wire::ShardChoice { shard: self.shard });
        let print = |released: &wire::Count| {
            print_line(format!("Released {}.", counted(released.count, "hold")))
        };
        api.fetch(request).await?.print(print).map(drop)
    }
}

/// Acts on each name in turn. A refusal or a closed pipe does not stop the rest, but an unavailable
/// cluster does.
pub(super) async fn for_each_name(
    names: &[String],
    act: impl AsyncFn(&str) -> Result<()>,
) -> Result<()> {
    let mut failed = Vec::new();
    for name in names {
        match act(name).await {
            Ok(()) => {}
            Err(error) if error.is::<ClosedPipe>() => {}
            Err(error) if names.len() == 1 => return Err(error),
            Err(error)
                if matches!(
                    error.downcast_ref(),
                    Some(client::Error::Unavailable { .. })
                ) =>
            {
                return Err(error.context(format!("stopped at {}", shell_word(name))));
            }
            Err(error) => {
                print_stderr(format!("error: {error:#}"));
                failed.push(shell_word(name));
            }
        }
    }
    ensure!(failed.is_empty(), "not done for {}", failed.join(" "));
    Ok(())
}

async fn wait_for(api: &ApiClient, run: wire::Run) -> Result<()> {
    if !runs::has_finished(run.state) {
        print_stderr(format!(
            "Waiting for run {}; Ctrl-C leaves it going.",
            run.id
        ));
        let has_ended = |run: &wire::Run| runs::has_finished(run.state);
        runs::poll_until(api, api.get(&["runs", &run.id]), has_ended).await?;
    }
    let run = runs::print_run(api, &run.id).await?;
    ensure!(
        run.state == RunState::Succeeded,
        "run {} ended as {}",
        run.id,
        run_state(run.state, run.reason)
    );
    Ok(())
}
