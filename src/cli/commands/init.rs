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

use crate::cli::output::{print_line, print_stderr, shell_path};

pub(crate) const API_PORT: u16 = 7701;
/// How far above a node's API port its Raft port is.
pub(crate) const RAFT_OFFSET: u16 = 100;
pub(crate) const DATA_DIR: &str = "data";
const SECRET_FILE: &str = "cluster.secret";

/// Write the node files and a fresh secret for a new cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  quorate init db1.example.com db2.example.com db3.example.com --out cluster --shell
  quorate init 127.0.0.1 127.0.0.1 127.0.0.1")]
pub(crate) struct Init {
    /// Each node's name or address, as the others reach it; a repeated host gets the next ports
    #[arg(value_name = "HOST", required = true)]
    pub(crate) hosts: Vec<String>,
    /// The folder to write to; nothing in it is overwritten
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) out: PathBuf,
    /// Each node keeps its data in DIR/NAME on its host; a relative DIR starts from the node file
    #[arg(long, value_name = "DIR", default_value = DATA_DIR)]
    pub(crate) data_dir: PathBuf,
    /// Let the nodes run shell and command jobs
    #[arg(long)]
    pub(crate) shell: bool,
    /// The zone of jobs that name none [default: this host's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub(crate) timezone: Option<String>,
    /// The API's port; Raft's is 100 higher
    #[arg(long, default_value_t = API_PORT, value_parser = clap::value_parser!(u16).range(1..=65_000))]
    pub(crate) port: u16,
}

/// Where a node's API listens.
struct Address {
    host: String,
    port: u16,
}

impl Init {
    pub(crate) fn run(self) -> Result<()> {
        let files = self.write()?;
        if files.len().is_multiple_of(2) {
            let count = files.len();
            print_stderr(format!(
                "warning: {count} nodes bear no more failures than {}; an odd number is usual",
                count - 1
            ));
        }
        let secret = self.out.join(SECRET_FILE);
        print_line(format!(
            "Wrote {}, which makes its reader the admin.",
            secret.display()
        ))?;
        print_line(
            "Copy it to each host beside that host's node file, and start the nodes in any order:\n",
        )?;
        for (file, host) in files.iter().zip(&self.hosts) {
            print_line(format!(
                "  quorate node --config {}    # on {host}",
                shell_path(file)
            ))?;
        }
        print_line(format!(
            "\nThen: quorate cluster --config {}",
            shell_path(&files[0])
        ))
    }

    /// Writes the secret and the node files. Returns the node files, in the order of the hosts.
    pub(crate) fn write(&self) -> Result<Vec<PathBuf>> {
        let addresses = self.addresses()?;
        let timezone = match &self.timezone {
            Some(name) => schedule::zone_name(name)?,
            None => host_timezone().to_string(),
        };
        let files: Vec<PathBuf> = (1..=addresses.len())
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
            create(file, 0o644, &self.node_file(index, &addresses, &timezone))?;
        }
        Ok(files)
    }

    fn addresses(&self) -> Result<Vec<Address>> {
        let mut addresses: Vec<Address> = Vec::new();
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
            let earlier = addresses
                .iter()
                .filter(|address| machine(&address.host) == machine(&host));
            let port = self.port + earlier.count().min(RAFT_OFFSET.into()) as u16;
            ensure!(port < self.port + RAFT_OFFSET, "too many nodes on {host}");
            peer_address(format!("{host}:{port}")).map_err(anyhow::Error::msg)?;
            addresses.push(Address { host, port });
        }
        let local = addresses
            .iter()
            .filter(|address| is_loopback(&address.host))
            .count();
        ensure!(
            local == 0 || local == addresses.len(),
            "other hosts cannot reach a loopback address; give each host's own name or address"
        );
        Ok(addresses)
    }

    fn node_file(&self, index: usize, addresses: &[Address], timezone: &str) -> String {
        let (name, Address { host, port }) = (format!("n{}", index + 1), &addresses[index]);
        let data_dir = toml::Value::from(self.data_dir.join(&name).display().to_string());
        let (raft_port, shell) = (port + RAFT_OFFSET, self.shell);
        let peers: Vec<String> = (addresses.iter())
            .map(|address| format!("\"{}:{}\"", address.host, address.port + RAFT_OFFSET))
            .collect();
        let peers = peers.join(", ");
        // Bind to every interface: on the host itself, its name often resolves to loopback, or
        // behind NAT to an address that it does not have.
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
