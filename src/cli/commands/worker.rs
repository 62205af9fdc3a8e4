//! `quorate worker`: the process around a worker that runs commands on this host.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use nix::unistd::{Uid, User};
use quorate_api::document::{check_labels, check_name};
use quorate_client::Client;
use quorate_model::{Profile, Span, limits};
use quorate_worker::remote;
use tracing::info;

use crate::cli::connect::{ClusterOptions, dev_folder};
use crate::cli::logging::Logging;
use crate::cli::service::serve;

/// Run the cluster's shell and command jobs on this host
#[derive(clap::Args)]
#[command(
    after_help = "It only dials out, to any node of QUORATE_SERVER, with the token in QUORATE_TOKEN. It has the label
host=NAME unless --label gives another. SIGTERM or Ctrl-C waits for running attempts; a second one
exits at once.

Examples:
  quorate worker --name web-13 --label role=web
  quorate worker --name db-1 --user backup --drain 10m --data-dir /var/lib/quorate-worker"
)]
pub(crate) struct Worker {
    /// Its name in the cluster, which no other host may have
    #[arg(long)]
    name: String,
    /// For a job's `selector` to match; give it once for each label
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// The most attempts at once
    #[arg(long, value_name = "N", default_value_t = Profile::DEFAULT_SLOTS,
        value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::SLOTS)))]
    slots: u32,
    /// How long running attempts get to finish once it is stopped [default: as long as they take]
    #[arg(long, value_name = "DURATION")]
    drain: Option<Span>,
    /// Who runs the commands of jobs that name no `user` [default: the worker's own user]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Where output and undelivered results are kept [default: ~/.local/state/quorate/worker-NAME]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The secrets that jobs name, one file each [default: `secrets` in the data folder]
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
    #[command(flatten)]
    logging: Logging,
}

impl Worker {
    pub(crate) fn run(self, options: &ClusterOptions) -> Result<()> {
        self.logging.run_with_log(|| self.start(options))
    }

    fn start(self, options: &ClusterOptions) -> Result<()> {
        let name = check_name("--name", &self.name)?;
        let mut labels = BTreeMap::new();
        for (key, value) in self.labels {
            ensure!(!labels.contains_key(&key), "--label {key} is given twice");
            labels.insert(key, value);
        }
        labels.entry("host".into()).or_insert(self.name);
        check_labels("--label", &labels)?;
        self.user.as_deref().map_or(Ok(()), check_user)?;
        let own_folder = || Some(dev_folder::state_folder()?.join(format!("worker-{name}")));
        let data_dir = self
            .data_dir
            .or_else(own_folder)
            .context("there is no home folder; give --data-dir")?;
        let secrets_dir = self.secrets_dir.unwrap_or_else(|| data_dir.join("secrets"));
        // Hashing the name spreads a fleet of workers over the nodes.
        let client = Client::new(options.target()?)?
            .starting_at(quorate_model::stable_hash(&[name.as_bytes()]));
        let options = remote::Options {
            name,
            namespace: options.namespace.clone().filter(|name| !name.is_empty()),
            labels,
            slots: self.slots,
            drain: self.drain,
            user: self.user,
            data_dir,
            secrets_dir: std::path::absolute(secrets_dir).context("--secrets-dir")?,
        };
        serve(async |stop| {
            info!("worker {} runs commands on this host", options.name);
            remote::run(client, options, stop).await
        })
    }
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text
        .split_once('=')
        .ok_or("a label is KEY=VALUE, such as role=web")?;
    Ok((key.trim().into(), value.trim().into()))
}

fn check_user(name: &str) -> Result<()> {
    let user = User::from_name(name)?
        .with_context(|| format!("--user: this host has no user {name:?}"))?;
    let own = Uid::effective();
    ensure!(
        own.is_root() || own == user.uid,
        "--user: only a worker that runs as root can run commands as {name}"
    );
    Ok(())
}
