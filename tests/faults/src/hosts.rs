//! The processes under test: the nodes, a spare node, a remote worker and an application.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use quorate::server::auth;
use quorate::server::cluster::wall_clock;
use quorate::server::node::Config;
use quorate_model::{Span, Time};

use crate::disk::Disk;
use crate::kinds::Kind;
use crate::system::{dies_with_parent, wait_until};
use crate::{Plan, network};

/// So little that a node takes a snapshot every few seconds.
const SNAPSHOT_LOG_BYTES: u64 = 48 * 1024;
pub const APPLICATION_SLOTS: u32 = 256;
const PYTHON_SDK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../sdk/python/src");

pub struct Host {
    pub name: String,
    /// `None` for the remote worker and the application.
    pub url: Option<String>,
    pub disk: Option<Disk>,
    /// While a fault gives it cause to stop by itself, the words with which it must explain that.
    pub excuses: Vec<&'static str>,
    /// When its data folder was last emptied.
    pub wiped: Option<Time>,
    /// The most bytes of memory that any of its processes was seen to have held.
    pub peak_memory: u64,
    /// The program that it runs from its next start.
    pub binary: PathBuf,
    namespace: Option<String>,
    arguments: Vec<String>,
    environment: Vec<(&'static str, String)>,
    folder: PathBuf,
    process: Option<Child>,
}

pub fn faketime() -> Option<PathBuf> {
    let machine = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = [&machine, "/usr/lib64", "/usr/lib", "/usr/local/lib"];
    let paths = folders.map(|folder| Path::new(folder).join("faketime/libfaketimeMT.so.1"));
    paths.into_iter().find(|path| path.exists())
}

/// The founders, then the spare, then the remote worker, then the application; and what clients need to reach them.
pub fn prepare(plan: &Plan, work: &Path) -> Result<(Vec<Host>, Config)> {
    let address = |host: usize| match (plan.isolated, std::process::id().to_be_bytes()) {
        (true, _) => network::address(host),
        (false, [.., high, low]) => format!("127.{high}.{low}.{}", host + 1),
    };
    let peers: Vec<String> = (0..plan.nodes).map(|n| address(n) + ":17801").collect();
    fs::write(work.join("cluster.secret"), auth::new_token().0)?;
    let mut hosts = Vec::new();
    for index in 0..=plan.nodes {
        let (name, address) = (format!("n{}", index + 1), address(index));
        let file = work.join(format!("{name}.toml"));
        let text = format!(
            "name = '{name}'\ndata_dir = '{name}/disk/data'\nsecret_file = 'cluster.secret'\n\
             api = '{address}:17701'\nraft = '{address}:17801'\npeers = {peers:?}\n\
             shell = true\ndrain = '2s'\ntimezone = 'UTC'\n\
             snapshot_log_bytes = {SNAPSHOT_LOG_BYTES}\n"
        );
        fs::write(&file, text)?;
        let arguments = ["node", "--config", &file.to_string_lossy()];
        let mut host = Host::new(plan, work, index, &name, &arguments)?;
        host.url = Some(Config::load(&file)?.api_url());
        if plan.faults.iter().any(|kind| kind.needs_a_disk()) {
            host.disk = Some(Disk::create(&name, &host.folder.join("disk"))?);
        }
        if let Some(library) = faketime().filter(|_| plan.faults.contains(&Kind::Clock)) {
            host.set_clock(0)?;
            host.environment.extend([
                ("LD_PRELOAD", text_of(&library)),
                (
                    "FAKETIME_TIMESTAMP_FILE",
                    text_of(&host.folder.join("clock")),
                ),
                ("FAKETIME_CACHE_DURATION", "1".into()),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
            ]);
        }
        hosts.push(host);
    }
    let (config, ca) = (Config::load(&work.join("n1.toml"))?, work.join("ca.pem"));
    fs::write(&ca, auth::ca_pem(&config.secret))?;
    let data = text_of(&work.join("w1/disk/data"));
    let arguments = [
        "worker",
        "--name",
        "w1",
        "--drain",
        "2s",
        "--data-dir",
        &data,
    ];
    let mut worker = Host::new(plan, work, plan.nodes + 1, "w1", &arguments)?;
    let urls = hosts[..plan.nodes].iter().flat_map(|host| host.url.clone());
    worker.environment = vec![
        ("QUORATE_SERVER", urls.collect::<Vec<_>>().join(",")),
        ("QUORATE_TOKEN", auth::admin_token(&config.secret)),
        ("QUORATE_CA", text_of(&ca)),
    ];
    let script = work.join("application.py");
    fs::write(&script, include_str!("../application.py"))?;
    let arguments = [
        "-B",
        &text_of(&script),
        &text_of(work),
        &APPLICATION_SLOTS.to_string(),
    ];
    let mut application = Host::new(plan, work, plan.nodes + 2, "app", &arguments)?;
    application.binary = plan.python.clone();
    application.environment = worker.environment.clone();
    application
        .environment
        .push(("PYTHONPATH", PYTHON_SDK.into()));
    hosts.extend([worker, application]);
    Ok((hosts, config))
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into()
}

impl Host {
    fn new(plan: &Plan, work: &Path, index: usize, name: &str, arguments: &[&str]) -> Result<Host> {
        let folder = work.join(name);
        fs::create_dir_all(folder.join("disk"))?;
        let arguments = arguments.iter().map(|word| word.to_string());
        // The spare first starts after the upgrade.
        let released = plan.upgrade_from.as_ref().filter(|_| index != plan.nodes);
        Ok(Host {
            name: name.into(),
            url: None,
            disk: None,
            excuses: Vec::new(),
            wiped: None,
            peak_memory: 0,
            namespace: plan.isolated.then(|| network::namespace(index)),
            binary: released.unwrap_or(&plan.binary).clone(),
            arguments: arguments.collect(),
            environment: Vec::new(),
            folder,
            process: None,
        })
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("disk/data")
    }

    fn log(&self) -> PathBuf {
        self.folder.with_extension("log")
    }

    /// Does nothing while it has a process.
    pub fn start(&mut self) -> Result<()> {
        if self.process.is_none() {
            let log = File::options().create(true).append(true).open(self.log())?;
            let mut command = dies_with_parent();
            if let Some(namespace) = &self.namespace {
                command.args(["nsenter", namespace]);
            }
            // The tools before it must not load libfaketime, nor the program see the caller's settings.
            let settings = self.environment.iter();
            command.args(["env", "-i"]);
            command.args(settings.map(|(name, value)| format!("{name}={value}")));
            command
                .arg(&self.binary)
                .args(&self.arguments)
                .stdin(Stdio::null());
            self.process = Some(command.stdout(log.try_clone()?).stderr(log).spawn()?);
        }
        Ok(())
    }

    fn measure_memory(&mut self) {
        if !self.has_exited() {
            let peak =
                (self.process.as_ref()).and_then(|process| checker::peak_memory(process.id()));
            self.peak_memory = self.peak_memory.max(peak.unwrap_or(0));
        }
    }

    pub fn signal(&mut self, signal: Signal) {
        self.measure_memory();
        // Once it has been waited for, its number may be another's.
        if let Some(process) = &mut self.process
            && let Ok(None) = process.try_wait()
        {
            kill(Pid::from_raw(process.id() as i32), signal).ok();
        }
    }

    /// If it has stopped by itself and no fault excuses that, says how.
    pub fn unexpected_exit(&mut self) -> Option<String> {
        self.measure_memory();
        let status = self.process.as_mut()?.try_wait().ok()??;
        self.forget_process();
        let last_words = self.last_words();
        let said = |excuse: &&str| last_words.iter().any(|line| line.contains(excuse));
        let excused = status.code() == Some(1) && self.excuses.iter().any(said);
        (!excused).then(|| format!("{} ended with {status}: {last_words:?}", self.name))
    }

    /// Whether it has met a fault and said so. It may then take some seconds to close its API.
    pub fn is_stopping(&self) -> bool {
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        let since_start = log.rsplit("serves its API").next().unwrap_or_default();
        since_start.contains("ERROR stopping: ")
    }

    fn last_words(&self) -> Vec<String> {
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        log.lines().rev().take(3).map(String::from).collect()
    }

    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.forget_process();
    }

    pub fn terminate(&mut self) {
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
        self.await_exit(Span::seconds(20));
        self.kill();
    }

    pub fn await_exit(&mut self, time_limit: Span) -> bool {
        wait_until(time_limit, Span(20), || self.has_exited())
    }

    pub fn has_exited(&mut self) -> bool {
        let process = self.process.as_mut();
        process.is_none_or(|process| !matches!(process.try_wait(), Ok(None)))
    }

    fn forget_process(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.wait().ok();
            // libfaketime removes these only at an orderly exit.
            for file in ["sem.faketime_sem", "faketime_shm"] {
                fs::remove_file(format!("/dev/shm/{file}_{}", process.id())).ok();
            }
        }
    }

    pub fn wipe(&mut self) -> Result<()> {
        self.kill();
        self.wiped = Some(wall_clock());
        if self.data().exists() {
            fs::remove_dir_all(self.data())?;
        }
        // Otherwise a power loss could bring the folder back.
        Ok(File::open(self.folder.join("disk"))?.sync_all()?)
    }

    /// It takes effect within two seconds.
    pub fn set_clock(&self, ahead: i64) -> Result<()> {
        let staged = self.folder.join("clock.new");
        fs::write(&staged, format!("{:+}\n", ahead as f64 / 1000.0))?;
        Ok(fs::rename(staged, self.folder.join("clock"))?)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.kill();
    }
}
