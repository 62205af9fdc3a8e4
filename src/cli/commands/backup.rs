//! `quorate backup` and `quorate restore`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use quorate::server::node::{Config, recovery};
use quorate_api::wire;

use crate::cli::connect::ClusterOptions;
use crate::cli::output::{Table, counted, or_empty, print_line, shell_word};

/// The node writes the whole copy to its disk before it answers.
const PREPARE_TIMEOUT: Duration = Duration::from_secs(600);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Save a running cluster's jobs, timers, history and tokens to a file, and check every byte of it
#[derive(clap::Args)]
#[command(
    after_help = "The file holds the jobs' variables and headers, so only you can read it.

Examples:
  quorate backup --config n1.toml monday.backup
  quorate backup --verify monday.backup"
)]
pub(crate) struct Backup {
    file: PathBuf,
    /// Replace the file if it exists, once the new backup has been checked
    #[arg(long, conflicts_with = "verify")]
    overwrite: bool,
    /// Only check an existing backup, or a stopped node's data folder; needs no cluster
    #[arg(long)]
    verify: bool,
}

/// Make a new, paused cluster from a backup, or from the data folder of a node that survived
#[derive(clap::Args)]
#[command(
    after_help = "It fills the empty data folder of the node that --config names. Start that node, then the
others with empty data folders; they join it. Stop every node of the old cluster first.

Examples:
  quorate restore monday.backup --config n1.toml
  mv data/n1 survivor && quorate restore survivor --config n1.toml"
)]
pub(crate) struct Restore {
    /// A backup file, or a stopped node's data folder
    source: PathBuf,
    /// Only list the work that might run a second time, and what would be dropped
    #[arg(long)]
    dry_run: bool,
}

impl Backup {
    pub(crate) async fn run(self, options: &ClusterOptions) -> Result<()> {
        let contents = match self.verify {
            true => recovery::inspect(&self.file)?,
            false => self.download(options).await?,
        };
        print_line(format!(
            "{} is whole: {}",
            self.file.display(),
            summary(&contents)
        ))
    }

    async fn download(&self, options: &ClusterOptions) -> Result<recovery::Contents> {
        ensure!(
            self.overwrite || !self.file.exists(),
            "{} exists; add --verify to check it, or --overwrite to replace it",
            self.file.display()
        );
        let api = options.connect()?;
        let cannot_write = || format!("cannot write {}", self.file.display());
        let folder = self
            .file
            .parent()
            .filter(|folder| *folder != Path::new(""))
            .unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?;
        let mut response = api
            .client
            .send(
                api.get(&["backup"])
                    .never_stale()
                    .extra_time(PREPARE_TIMEOUT),
            )
            .await?;
        while let Some(chunk) = tokio::time::timeout(IDLE_TIMEOUT, response.chunk())
            .await
            .context("the node fell silent")?
            .context("the download broke off")?
        {
            file.write_all(&chunk).with_context(cannot_write)?;
        }
        file.as_file().sync_all().with_context(cannot_write)?;
        let contents = recovery::inspect(file.path())?;
        file.persist(&self.file).with_context(cannot_write)?;
        std::fs::File::open(folder)?
            .sync_all()
            .with_context(cannot_write)?;
        Ok(contents)
    }
}

impl Restore {
    pub(crate) fn run(self, options: &ClusterOptions) -> Result<()> {
        if self.dry_run {
            return print_contents(&recovery::inspect(&self.source)?);
        }
        let path = options
            .config
            .as_deref()
            .context("name the node to restore into, with --config FILE")?;
        let config = Config::load(path)?;
        let (contents, cluster) = recovery::restore(&self.source, &config)?;
        print_contents(&contents)?;
        let path = shell_word(&path.to_string_lossy());
        print_line(format!(
            "\nNode {} now holds the new cluster {cluster}, with every job paused. Next:
  quorate node --config {path}
  start the other nodes, with empty data folders
  quorate cluster resume --config {path}",
            config.name
        ))
    }
}

fn summary(contents: &recovery::Contents) -> String {
    let (jobs, timers) = (
        counted(contents.jobs, "job"),
        counted(contents.timers, "pending timer"),
    );
    let (term, index) = contents.position;
    format!(
        "{jobs} and {timers} of cluster {}, as of {} (term {term}, entry {index}).",
        contents.cluster, contents.time
    )
}

fn print_contents(contents: &recovery::Contents) -> Result<()> {
    print_line(format!("It holds {}", summary(contents)))?;
    print_uncertain_jobs(contents)?;
    print_open_rounds(contents)?;
    print_unsent_alerts(contents)
}

fn print_uncertain_jobs(contents: &recovery::Contents) -> Result<()> {
    if contents.uncertain_jobs.is_empty() {
        return print_line("Nothing in it has come due since.");
    }
    print_line("\nThe old cluster may have run these since. The timers fire when their job is resumed, and so
might repeat. The rest run only if you backfill or re-run them.\n")?;
    let mut table = Table::new(["JOB", "DUE TIMES", "FROM", "UNFINISHED RUNS", "DUE TIMERS"]);
    for doubt in &contents.uncertain_jobs {
        let if_any = |count: usize| or_empty((count > 0).then_some(count));
        let (from, count) = doubt.due.unzip();
        table.row([
            doubt.job.to_string(),
            or_empty(count),
            or_empty(from),
            if_any(doubt.unfinished_runs),
            if_any(doubt.timers),
        ]);
    }
    table.print()
}

fn print_open_rounds(contents: &recovery::Contents) -> Result<()> {
    if contents.open_rounds.is_empty() {
        return Ok(());
    }
    print_line("\nThese jobs were waiting for their parents, or for their turn. The old cluster may have run them
since, so a restore drops their rounds. To run one: quorate trigger JOB --at TIME\n")?;
    let mut table = Table::new(["JOB", "OPEN ROUNDS", "FROM", "THROUGH"]);
    for rounds in &contents.open_rounds {
        table.row([
            rounds.job.to_string(),
            rounds.count.to_string(),
            rounds.from.to_string(),
            rounds.through.to_string(),
        ]);
    }
    table.print()
}

fn print_unsent_alerts(contents: &recovery::Contents) -> Result<()> {
    if contents.unsent_alerts.is_empty() {
        return Ok(());
    }
    print_line("\nThese alerts had not been delivered. The old cluster may have sent them since, so a restore
drops them.\n")?;
    let mut table = Table::new(["JOB", "UNSENT ALERT", "RUN", "DUE", "TIMES"]);
    for alert in &contents.unsent_alerts {
        table.row([
            alert.job.to_string(),
            wire::variant_name(alert.occasion),
            alert.run.to_string(),
            alert.due.to_string(),
            or_empty((alert.count > 1).then_some(alert.count)),
        ]);
    }
    table.print()?;
    match contents.unlisted_alerts {
        0 => Ok(()),
        more => print_line(format!("There were {more} more, which were only counted.")),
    }
}
