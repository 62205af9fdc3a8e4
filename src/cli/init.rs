//! `quorate init`: the node files and the secret of a new cluster.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::Ipv6Addr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use quorate::server::node::config::{host_timezone, peer_address};
use quorate_model::is_loopback;
use quorate_schedule as schedule;

use super::output::{remark, say};

pub const API_PORT: u16 = 7701;
/// How far above a node's API port its Raft port is.
pub const RAFT_OFFSET: u16 = 100;
pub const DATA_DIR: &str = "data";
const SECRET_FILE: &str = "cluster.secret";

/// Write the node files and a fresh secret for a new cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate init db1.example.com db2.example.com db3.example.com --out cluster --shell
  quorate init 127.0.0.1 127.0.0.1 127.0.0.1")]
pub struct Init {
    /// Each node's name or address, as the others reach it; a repeated host gets the next ports
    #[arg(value_name = "HOST", required = true)]
    pub hosts: Vec<String>,
    /// The folder to write to; nothing in it is overwritten
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub out: PathBuf,
    /// Each node keeps its data in DIR/NAME on its host; a relative DIR starts from the node file
    #[arg(long, value_name = "DIR", default_value = DATA_DIR)]
    pub data_dir: PathBuf,
    /// Let the nodes run shell and command jobs
    #[arg(long)]
    pub shell: bool,
    /// The zone of jobs that name none [default: this host's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub timezone: Option<String>,
    /// The API's port; Raft's is 100 higher
    #[arg(long, default_value_t = API_PORT, value_parser = clap::value_parser!(u16).range(1..=65_000))]
    pub port: u16,
}

struct Place {
    host: String,
    port: u16,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let files = self.write()?;
        if files.len().is_multiple_of(2) {
            let count = files.len();
            remark(format!(
                "warning: {count} nodes bear no more failures than {}; an odd number is usual",
                count - 1
            ));
        }
        let secret = self.out.join(SECRET_FILE);
        say(format!(
            "Wrote {}, which makes its reader the admin.",
            secret.display()
        ))?;
        say(
            "Copy it to each host beside that host's node file, and start the nodes in any order:\n",
        )?;
        for (file, host) in files.iter().zip(&self.hosts) {
            say(format!(
                "  quorate node --config {}    # on {host}",
                quoted(file)
            ))?;
        }
        say(format!(
            "\nThen: quorate cluster --config {}",
            quoted(&files[0])
        ))
    }

    /// Gives the node files, in the order of the hosts.
    pub fn write(&self) -> Result<Vec<PathBuf>> {
        let places = self.places()?;
        let timezone = match &self.timezone {
            Some(name) => schedule::zone_name(name)?,
            None => host_timezone().to_string(),
        };
        let files: Vec<PathBuf> = (1..=places.len())
            .map(|number| self.out.join(format!("n{number}.toml")))
            .collect();
        let secret = self.out.join(SECRET_FILE);
        for file in files.iter().chain([&secret]) {
            ensure!(
                file.symlink_metadata().is_err(),
                "{} exists already, so nothing was written; name another folder with --out",
                file.display()
            );
        }
        fs::create_dir_all(&self.out)
            .with_context(|| format!("cannot make the folder {}", self.out.display()))?;
        create(
            &secret,
            0o600,
            &format!("{}\n", quorate::server::auth::random_text()),
        )?;
        for (index, file) in files.iter().enumerate() {
            create(file, 0o644, &self.node_file(index, &places, &timezone))?;
        }
        Ok(files)
    }

    fn places(&self) -> Result<Vec<Place>> {
        let mut places: Vec<Place> = Vec::new();
        for given in &self.hosts {
            let host = match given.parse::<Ipv6Addr>() {
                Ok(address) => format!("[{address}]"),
                Err(_) => url::Host::parse(given)
                    .map(|host| host.to_string())
                    .map_err(|_| {
                        anyhow!("{given:?} is not a host name or address; a port goes in --port")
                    })?,
            };
            let machine = |host: &str| host.replace("localhost", "127.0.0.1");
            let earlier = places
                .iter()
                .filter(|place| machine(&place.host) == machine(&host));
            let port = self.port + earlier.count().min(RAFT_OFFSET.into()) as u16;
            ensure!(port < self.port + RAFT_OFFSET, "too many nodes on {host}");
            peer_address(format!("{host}:{port}")).map_err(anyhow::Error::msg)?;
            places.push(Place { host, port });
        }
        let local = places
            .iter()
            .filter(|place| is_loopback(&place.host))
            .count();
        ensure!(
            local == 0 || local == places.len(),
            "other hosts cannot reach a loopback address; give each host's own name or address"
        );
        Ok(places)
    }

    fn node_file(&self, index: usize, places: &[Place], timezone: &str) -> String {
        let (name, Place { host, port }) = (format!("n{}", index + 1), &places[index]);
        let data_dir = toml::Value::from(self.data_dir.join(&name).display().to_string());
        let (raft_port, shell) = (port + RAFT_OFFSET, self.shell);
        let peers: Vec<String> = (places.iter())
            .map(|place| format!("\"{}:{}\"", place.host, place.port + RAFT_OFFSET))
            .collect();
        let peers = peers.join(", ");
        // A host's own name often resolves to loopback, or to an address that is not its own (NAT).
        let all = if host.starts_with('[') {
            "[::]"
        } else {
            "0.0.0.0"
        };
        let binds = match is_loopback(host) {
            true => String::new(),
            false => format!("api_bind = \"{all}:{port}\"\nraft_bind = \"{all}:{raft_port}\"\n"),
        };
        format!(
            r#"name = "{name}"
data_dir = {data_dir}
api = "{host}:{port}"
raft = "{host}:{raft_port}"
{binds}peers = [{peers}]
secret_file = "{SECRET_FILE}"

# The zone of jobs that name none. It is fixed when the cluster is founded.
timezone = "{timezone}"

# May this node run shell and command jobs?
shell = {shell}
"#
        )
    }
}

fn create(path: &Path, mode: u32, text: &str) -> Result<()> {
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A path as it is typed into a shell.
pub fn quoted(path: &Path) -> String {
    super::shell_word(&path.display().to_string())
}
