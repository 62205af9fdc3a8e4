//! `quorate dev`: three node processes on loopback, to try things on.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::select_all;
use quorate::server::node::Config;
use quorate_api::document::JobFile;
use quorate_api::wire::{self, EventKind, WorkerState};
use quorate_client::{self as client, Client, Events, Request};
use reqwest::Method;
use tokio::process::{Child, ChildStdin, Command};

use super::init::{API_PORT, DATA_DIR, Init, RAFT_OFFSET};
use super::{events, shards};
use crate::cli::connect::dev_folder::{DevFolder, NODES};
use crate::cli::connect::discovery;
use crate::cli::output::{
    counted, escape_line, or_empty, print_line, run_state, shell_path, shorten,
};
use crate::cli::service::StopSignals;
use crate::cli::time::{self, Zone};

const EXAMPLES: &str = include_str!("../../../cluster-configs/jobs/dev.toml");
/// More runs than this in a second are counted, not shown.
const RUNS_SHOWN: u32 = 10;
const SHARDS_SHOWN: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Run three nodes on this machine, with example jobs
#[derive(clap::Args)]
#[command(
    after_help = "While it runs, the other commands find it with no settings. Ctrl-C stops the nodes
and removes their data.

Examples:
  quorate dev
  quorate dev --port 9001"
)]
pub(crate) struct Dev {
    /// The first node's API port; the others take the next two, and Raft's are 100 higher
    #[arg(long, default_value_t = API_PORT, value_parser = clap::value_parser!(u16).range(1..=65_000))]
    port: u16,
}

struct NodeProcess {
    config: Config,
    file: PathBuf,
    pid: u32,
    child: Child,
    /// The node's standard input. The node exits when it closes, as it does however this process
    /// ends.
    _stdin: Option<ChildStdin>,
}

impl Dev {
    pub(crate) async fn run(self) -> Result<()> {
        let mut signals = StopSignals::listen()?;
        let folder = DevFolder::claim(self.port)?;
        self.check_ports()?;
        let init = Init {
            hosts: vec![Ipv4Addr::LOCALHOST.to_string(); NODES],
            out: folder.path.clone(),
            data_dir: DATA_DIR.into(),
            shell: true,
            timezone: None,
            port: self.port,
        };
        let mut nodes: Vec<NodeProcess> = init
            .write()?
            .into_iter()
            .map(NodeProcess::start)
            .collect::<Result<_>>()?;
        let result = tokio::select! {
            result = supervise(&mut nodes, &folder.path) => result,
            _ = signals.next() => print_line("\nStopping the nodes and removing their data."),
        };
        for node in &mut nodes {
            // It fails only for a node that has ended already.
            let _ = node.child.kill().await;
        }
        result
    }

    fn check_ports(&self) -> Result<()> {
        for api in (self.port..).take(NODES) {
            for port in [api, api + RAFT_OFFSET] {
                if let Err(error) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
                    bail!(
                        "cannot listen on 127.0.0.1:{port}: {error}; free that port, or choose others with --port"
                    );
                }
            }
        }
        Ok(())
    }
}

impl NodeProcess {
    fn start(file: PathBuf) -> Result<NodeProcess> {
        let config = Config::load(&file)?;
        let mut child = Command::new(std::env::current_exe()?)
            .args(["node", "--tethered", "--config"])
            .arg(&file)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(file.with_extension("log"))?)
            // Ctrl-C is for this process alone, which then stops the nodes.
            .process_group(0)
            .spawn()
            .context("cannot start a node")?;
        Ok(NodeProcess {
            config,
            file,
            pid: child.id().unwrap_or_default(),
            _stdin: child.stdin.take(),
            child,
        })
    }

    fn last_log_line(&self) -> String {
        let log = fs::read_to_string(self.file.with_extension("log")).unwrap_or_default();
        log.lines().last().unwrap_or_default().to_owned()
    }
}

async fn supervise(nodes: &mut Vec<NodeProcess>, folder: &Path) -> Result<()> {
    let configs: Vec<Config> = nodes.iter().map(|node| node.config.clone()).collect();
    let client = Client::new(discovery::local(&configs)?)?;
    let zone = Zone::named(&configs[0].timezone);
    tokio::select! {
        result = apply_examples(&client) => result?,
        (node, status) = next_exit(nodes) => {
            bail!("{} could not start ({}): {}", node.config.name, status?, node.last_log_line())
        }
    }
    print_instructions(nodes, folder)?;
    tokio::try_join!(report_exits(nodes), show_events(&client, &zone)).map(drop)
}

/// Waits for all three workers, so that the first runs are spread, and applies the examples.
async fn apply_examples(client: &Client) -> Result<()> {
    let is_up = |worker: &&wire::Worker| worker.state == WorkerState::Up;
    loop {
        let workers = Request::new(Method::GET, &["workers"]).never_stale();
        match client.json::<wire::Page<wire::Worker>>(workers).await {
            Ok(page) if page.items.iter().filter(is_up).count() >= NODES => break,
            Ok(_) | Err(client::Error::Unavailable { .. }) => {
                tokio::time::sleep(POLL_INTERVAL).await
            }
            Err(error) => return Err(error.into()),
        }
    }
    let examples = wire::Apply {
        jobs: JobFile::parse(EXAMPLES, "dev.toml")?.jobs,
        set: Some("dev.toml".to_owned()),
        ..Default::default()
    };
    client
        .send(Request::new(Method::POST, &["apply"]).json(&examples))
        .await?;
    Ok(())
}

fn print_instructions(nodes: &[NodeProcess], folder: &Path) -> Result<()> {
    print_line(format!(
        "Three nodes are up. Their files and logs are in {}\n",
        folder.display()
    ))?;
    for NodeProcess { config, pid, .. } in nodes {
        print_line(format!(
            "  {}  {}  pid {pid}",
            config.name,
            config.api_url()
        ))?;
    }
    let (url, pid) = (nodes[0].config.api_url(), nodes[0].pid);
    // The link is to the last node, which outlives the `kill` suggested below. The token goes in
    // the fragment, which a browser never sends to a server.
    let last = &nodes[NODES - 1].config;
    let (console, token) = (
        last.api_url(),
        quorate::server::auth::admin_token(&last.secret),
    );
    print_line(format!(
        r#"
Open the console, signed in:

  {console}/#token={token}

Try these in another terminal:

  quorate jobs
  quorate runs cities
  quorate timer put remind tea --in 3s --payload "Tea is ready"
  curl -H "Authorization: Bearer $(quorate token)" {url}/v1/jobs
  kill -9 {pid}    # n1 dies, and the jobs go on

Ctrl-C stops all three and removes their data.
"#
    ))
}

async fn next_exit(nodes: &mut Vec<NodeProcess>) -> (NodeProcess, std::io::Result<ExitStatus>) {
    let exits = nodes.iter_mut().map(|node| Box::pin(node.child.wait()));
    let (status, index, others) = select_all(exits).await;
    drop(others);
    (nodes.remove(index), status)
}

async fn report_exits(nodes: &mut Vec<NodeProcess>) -> Result<()> {
    while !nodes.is_empty() {
        let (node, status) = next_exit(nodes).await;
        let (name, status) = (&node.config.name, status?);
        if status.code().is_some_and(|code| code != 0) {
            print_line(format!("{name}: {}", node.last_log_line()))?;
        }
        print_line(format!(
            "\n{name} has stopped ({status}). Jobs fire while two nodes are up. Start it again with:\n\n  quorate node --config {}\n",
            shell_path(&node.file)
        ))?;
    }
    Ok(())
}

async fn show_events(client: &Client, zone: &Zone) -> Result<()> {
    let mut events = Events::new(client, Some(wire::ALL_NAMESPACES), None);
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    let mut finished = 0;
    let line = |text: String| {
        let clock = time::now().timestamp().to_zoned_datetime(zone.0.clone());
        print_line(format!(
            "{}  {}",
            clock.strftime("%H:%M:%S"),
            escape_line(&text)
        ))
    };
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            _ = seconds.tick(), if finished > 0 => {
                if finished > RUNS_SHOWN {
                    line(format!("... and {}", counted(finished - RUNS_SHOWN, "more run")))?;
                }
                finished = 0;
                continue;
            }
        };
        match event.map(|event| event.kind) {
            Ok(EventKind::RunStarted { .. }) | Err(client::Error::Unavailable { .. }) => {}
            Ok(EventKind::RunFinished { run, .. }) => {
                if finished == 0 {
                    seconds.reset();
                }
                finished += 1;
                if finished <= RUNS_SHOWN {
                    // A run that cannot be read just now is not worth stopping the cluster for.
                    let run = client
                        .json(Request::new(Method::GET, &["runs", &run]))
                        .await;
                    run.iter().flat_map(describe).try_for_each(line)?;
                }
            }
            Ok(other) => line(events::describe(&other, zone))?,
            Err(error) => return Err(error.into()),
        }
    }
}

/// Describes a finished run, in one line for each shard, or in one for a whole fan-out.
fn describe(run: &wire::Run) -> Vec<String> {
    if run.shards.is_empty() || run.shard_counts.is_some() {
        let counts = run.shard_counts.as_ref().map(shards::describe_counts);
        let detail = run.error.clone().or(counts).map(|text| format!("  {text}"));
        let state = run_state(run.state, run.reason);
        return vec![format!("{:<10} {state}{}", run.job, or_empty(detail))];
    }
    let shard = |shard: &wire::Shard| {
        let output = shard
            .attempts
            .last()
            .and_then(|attempt| attempt.output.as_deref());
        let output = output
            .and_then(|output| output.lines().last())
            .unwrap_or_default();
        let (worker, state) = (
            or_empty(shard.worker.as_ref()),
            run_state(shard.state, shard.reason),
        );
        format!(
            "{:<10} {worker:<3} {state}  {}",
            run.job,
            shorten(output, 80)
        )
    };
    run.shards.iter().take(SHARDS_SHOWN).map(shard).collect()
}
