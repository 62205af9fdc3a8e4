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
use quorate_client::{self as client, Call, Client, Events};
use reqwest::Method;
use tokio::process::{Child, ChildStdin, Command};

use super::dev_folder::{Lease, NODES};
use super::init::{API_PORT, DATA_DIR, Init, RAFT_OFFSET, quoted};
use super::node::Stops;
use super::output::{cell, counted, inline, say, shorten};
use super::session::Zone;
use super::{events, runs, times};

const EXAMPLES: &str = include_str!("../../cluster-configs/jobs/dev.toml");
/// More runs than this in a second are counted, not shown.
const RUNS_SHOWN: u32 = 10;
const SHARDS_SHOWN: usize = 8;
const POLL: Duration = Duration::from_millis(50);

/// Run three nodes on this machine, with example jobs
#[derive(clap::Args)]
#[command(
    after_help = "While it runs, the other commands find it with no settings. Ctrl-C stops the nodes
and removes their data.

Examples:
  quorate dev
  quorate dev --port 9001"
)]
pub struct Dev {
    /// The first node's API port; the others take the next two, and Raft's are 100 higher
    #[arg(long, default_value_t = API_PORT, value_parser = clap::value_parser!(u16).range(1..=65_000))]
    port: u16,
}

struct Member {
    config: Config,
    file: PathBuf,
    pid: u32,
    child: Child,
    /// The node exits when this closes, which it does however this process ends.
    _tether: Option<ChildStdin>,
}

impl Dev {
    pub async fn run(self) -> Result<()> {
        let mut stops = Stops::listen()?;
        let lease = Lease::take(self.port)?;
        self.check_ports()?;
        let init = Init {
            hosts: vec![Ipv4Addr::LOCALHOST.to_string(); NODES],
            out: lease.folder.clone(),
            data_dir: DATA_DIR.into(),
            shell: true,
            timezone: None,
            port: self.port,
        };
        let mut members: Vec<Member> = init
            .write()?
            .into_iter()
            .map(Member::start)
            .collect::<Result<_>>()?;
        let result = tokio::select! {
            result = serve(&mut members, &lease.folder) => result,
            () = stops.next() => say("\nStopping the nodes and removing their data."),
        };
        for member in &mut members {
            // It fails only for a node that has ended already.
            let _ = member.child.kill().await;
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

impl Member {
    fn start(file: PathBuf) -> Result<Member> {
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
        Ok(Member {
            config,
            file,
            pid: child.id().unwrap_or_default(),
            _tether: child.stdin.take(),
            child,
        })
    }

    fn last_words(&self) -> String {
        let log = fs::read_to_string(self.file.with_extension("log")).unwrap_or_default();
        log.lines().last().unwrap_or_default().to_owned()
    }
}

async fn serve(members: &mut Vec<Member>, folder: &Path) -> Result<()> {
    let configs: Vec<Config> = members.iter().map(|member| member.config.clone()).collect();
    let client = Client::new(super::target::local(&configs)?)?;
    let zone = Zone::named(&configs[0].timezone);
    tokio::select! {
        result = prepare(&client) => result?,
        (member, status) = next_exit(members) => {
            bail!("{} could not start ({}): {}", member.config.name, status?, member.last_words())
        }
    }
    welcome(members, folder)?;
    tokio::try_join!(report_exits(members), show_events(&client, &zone)).map(drop)
}

/// Waits for all three workers, so that the first runs are spread, and applies the examples.
async fn prepare(client: &Client) -> Result<()> {
    let is_up = |worker: &&wire::Worker| worker.state == WorkerState::Up;
    loop {
        let workers = Call::new(Method::GET, &["workers"]).fresh();
        match client.json::<wire::Page<wire::Worker>>(workers).await {
            Ok(page) if page.items.iter().filter(is_up).count() >= NODES => break,
            Ok(_) | Err(client::Error::Unavailable(_)) => tokio::time::sleep(POLL).await,
            Err(error) => return Err(error.into()),
        }
    }
    let examples = wire::Apply {
        jobs: JobFile::parse(EXAMPLES, "dev.toml")?.jobs,
        ..Default::default()
    };
    client
        .send(Call::new(Method::POST, &["apply"]).json(&examples))
        .await?;
    Ok(())
}

fn welcome(members: &[Member], folder: &Path) -> Result<()> {
    say(format!(
        "Three nodes are up. Their files and logs are in {}\n",
        folder.display()
    ))?;
    for Member { config, pid, .. } in members {
        say(format!(
            "  {}  {}  pid {pid}",
            config.name,
            config.api_url()
        ))?;
    }
    let (url, pid) = (members[0].config.api_url(), members[0].pid);
    // The last node outlives the `kill` below. A browser sends a fragment to no one.
    let last = &members[NODES - 1].config;
    let (console, token) = (
        last.api_url(),
        quorate::server::auth::admin_token(&last.secret),
    );
    say(format!(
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

async fn next_exit(members: &mut Vec<Member>) -> (Member, std::io::Result<ExitStatus>) {
    let exits = members
        .iter_mut()
        .map(|member| Box::pin(member.child.wait()));
    let (status, index, others) = select_all(exits).await;
    drop(others);
    (members.remove(index), status)
}

async fn report_exits(members: &mut Vec<Member>) -> Result<()> {
    while !members.is_empty() {
        let (member, status) = next_exit(members).await;
        let (name, status) = (&member.config.name, status?);
        if status.code().is_some_and(|code| code != 0) {
            say(format!("{name}: {}", member.last_words()))?;
        }
        say(format!(
            "\n{name} has stopped ({status}). Jobs fire while two nodes are up. Start it again with:\n\n  quorate node --config {}\n",
            quoted(&member.file)
        ))?;
    }
    Ok(())
}

async fn show_events(client: &Client, zone: &Zone) -> Result<()> {
    let mut events = Events::new(client, Some(wire::ALL_NAMESPACES), None);
    let mut seconds = tokio::time::interval(Duration::from_secs(1));
    let mut finished = 0;
    let line = |text: String| {
        let clock = times::now().timestamp().to_zoned_datetime(zone.0.clone());
        say(format!("{}  {}", clock.strftime("%H:%M:%S"), inline(&text)))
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
            Ok(EventKind::RunStarted { .. }) | Err(client::Error::Unavailable(_)) => {}
            Ok(EventKind::RunFinished { run, .. }) => {
                if finished == 0 {
                    seconds.reset();
                }
                finished += 1;
                if finished <= RUNS_SHOWN {
                    // A run that cannot be read just now is not worth stopping the cluster for.
                    let run = client.json(Call::new(Method::GET, &["runs", &run])).await;
                    run.iter().flat_map(describe).try_for_each(line)?;
                }
            }
            Ok(other) => line(events::describe(&other, zone))?,
            Err(error) => return Err(error.into()),
        }
    }
}

/// A line for each shard.
fn describe(run: &wire::Run) -> Vec<String> {
    if run.shards.is_empty() {
        return vec![format!(
            "{:<10} {}",
            run.job,
            runs::state(run.state, run.reason)
        )];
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
            cell(shard.worker.as_ref()),
            runs::state(shard.state, shard.reason),
        );
        format!(
            "{:<10} {worker:<3} {state}  {}",
            run.job,
            shorten(output, 80)
        )
    };
    run.shards.iter().take(SHARDS_SHOWN).map(shard).collect()
}
