//! The node file. Every mistake in it is named with its file, its line and a fix.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use quorate_model::{Name, Profile, Span, host_ip, is_loopback, limits};
use quorate_raft::Secret;
use quorate_schedule as schedule;
use quorate_worker::secrets::Secrets;
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::variables;

const DEFAULT_DRAIN: Span = Span::seconds(30);
const DEFAULT_SECRETS_DIR: &str = "secrets";

/// XXL-JOB ships the first, and guides to it use the others.
const WELL_KNOWN_TOKENS: [&str; 7] = [
    "default_token",
    "xxl-job",
    "xxl_job",
    "xxljob",
    "token",
    "admin",
    "123456",
];

/// Each key, with a value to show when the file's is missing or of the wrong type.
const KEYS: &[(&str, &str)] = &[
    ("name", r#""n1""#),
    ("data_dir", r#""data/n1""#),
    ("api", r#""127.0.0.1:7701""#),
    ("api_bind", r#""0.0.0.0:7701""#),
    ("raft", r#""127.0.0.1:7801""#),
    ("raft_bind", r#""0.0.0.0:7801""#),
    (
        "peers",
        r#"["10.0.0.1:7801", "10.0.0.2:7801", "10.0.0.3:7801"]"#,
    ),
    ("secret_file", r#""cluster.secret""#),
    ("secrets_dir", r#""secrets""#),
    ("shell", "true"),
    ("timezone", r#""Asia/Shanghai""#),
    ("labels", r#"{ region = "east" }"#),
    ("slots", "64"),
    ("drain", r#""30s""#),
    ("tls_cert", r#""api.crt""#),
    ("tls_key", r#""api.key""#),
    ("plain_http", "true"),
    ("console_url", r#""https://quorate.example.com""#),
    ("snapshot_log_bytes", "67108864"),
    ("xxl.listen", r#""0.0.0.0:8080""#),
    ("xxl.token_file", r#""xxl.token""#),
    ("xxl.max_executors", "2000"),
];

/// A checked node file, with every default filled in and every path absolute.
#[derive(Clone)]
pub struct Config {
    pub name: Name,
    pub data_dir: PathBuf,
    /// As clients reach it.
    pub api: String,
    pub api_bind: String,
    /// As peers reach it.
    pub raft: String,
    pub raft_bind: String,
    pub peers: Vec<String>,
    pub secret: Secret,
    /// Of the secrets that jobs name. It does not hold the cluster's secret or the TLS key.
    pub secrets_dir: PathBuf,
    pub shell: bool,
    pub timezone: Name,
    pub labels: BTreeMap<String, String>,
    pub slots: u32,
    pub drain: Span,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub plain_http: bool,
    /// For the links in alerts, with no slash at its end.
    pub console_url: Option<String>,
    pub snapshot_log_bytes: Option<u64>,
    pub xxl: Option<XxlConfig>,
}

/// Where XXL-JOB executors call this node, and the token that both sides send.
#[derive(Clone)]
pub struct XxlConfig {
    pub listen: String,
    pub token: String,
    pub max_executors: usize,
}

impl Config {
    pub fn load(path: &Path) -> Result<Config> {
        let text = fs::read_to_string(path)
            .with_context(|| format!("cannot read the node file {}", path.display()))?;
        let file = NodeFile::parse(path, text.trim_start_matches('\u{feff}'))?;
        let api = file.required("api", address)?;
        let raft = file.required("raft", peer_address)?;
        let config = Config {
            name: file.required("name", node_name)?,
            data_dir: file.required("data_dir", |path| file.path(path))?,
            api_bind: file.optional("api_bind", address)?.unwrap_or(api.clone()),
            raft_bind: file.optional("raft_bind", address)?.unwrap_or(raft.clone()),
            api,
            raft,
            peers: file.optional("peers", peers)?.unwrap_or_default(),
            secret: file.required("secret_file", |path| secret(&file.path(path)?))?,
            secrets_dir: file.secrets_dir()?,
            shell: file.optional("shell", Ok)?.unwrap_or(false),
            timezone: (file.optional("timezone", timezone)?).unwrap_or_else(host_timezone),
            labels: file.optional("labels", labels)?.unwrap_or_default(),
            slots: (file.optional("slots", slots)?).unwrap_or(Profile::DEFAULT_SLOTS),
            drain: (file.optional("drain", |text: String| text.parse())?).unwrap_or(DEFAULT_DRAIN),
            tls_cert: file.optional("tls_cert", |path| file.path(path))?,
            tls_key: file.optional("tls_key", |path| file.path(path))?,
            plain_http: file.optional("plain_http", Ok)?.unwrap_or(false),
            console_url: file.optional("console_url", console_url)?,
            snapshot_log_bytes: file.optional("snapshot_log_bytes", log_bytes)?,
            xxl: file.xxl()?,
        };
        match config.contradiction() {
            Some((key, message)) => Err(file.mistake(key, message)),
            None => Ok(config),
        }
    }

    /// Where a client on this host reaches the API.
    pub fn api_url(&self) -> String {
        let (host, port) = split(&self.api_bind);
        let secure = self.tls_cert.is_some() || !(is_loopback(host) || self.plain_http);
        let scheme = if secure { "https" } else { "http" };
        match is_wildcard(&self.api) {
            true => format!("{scheme}://localhost:{port}"),
            false => format!("{scheme}://{}", self.api),
        }
    }

    fn contradiction(&self) -> Option<(&'static str, &'static str)> {
        let lists_api = self.api != self.raft && self.peers.contains(&self.api);
        Some(match (&self.tls_cert, &self.tls_key) {
            (Some(_), None) => ("tls_cert", "it needs tls_key beside it"),
            (None, Some(_)) => ("tls_key", "it needs tls_cert beside it"),
            (Some(_), _) if self.plain_http => (
                "plain_http",
                "tls_cert is set too; remove the one that you do not want",
            ),
            _ if self.api_bind == self.raft_bind => (
                "raft",
                "the API listens on this address too; give each its own port",
            ),
            _ if (self.xxl.iter())
                .any(|xxl| [&self.api_bind, &self.raft_bind].contains(&&xxl.listen)) =>
            {
                (
                    "xxl.listen",
                    "the node listens on this address already; give executors their own port",
                )
            }
            _ if lists_api => (
                "peers",
                "this lists the node's api address; list each node's raft address",
            ),
            _ => return None,
        })
    }
}

/// The `[xxl]` table, with the place of each key.
#[derive(serde::Deserialize)]
struct Nested {
    xxl: BTreeMap<Spanned<String>, toml::Value>,
}

struct NodeFile<'a> {
    path: &'a Path,
    /// Each key's line and value.
    entries: BTreeMap<String, (usize, toml::Value)>,
}

impl<'a> NodeFile<'a> {
    fn parse(path: &'a Path, text: &str) -> Result<NodeFile<'a>> {
        let line = |offset: usize| 1 + text.bytes().take(offset).filter(|b| *b == b'\n').count();
        let table: BTreeMap<Spanned<String>, toml::Value> =
            toml::from_str(text).map_err(|error| {
                let line = line(error.span().map_or(0, |span| span.start));
                anyhow!("{}:{line}: {}", path.display(), error.message())
            })?;
        let entry = |prefix: &str, (key, value): (Spanned<String>, toml::Value)| {
            (
                format!("{prefix}{}", key.get_ref()),
                (line(key.span().start), value),
            )
        };
        let mut entries = BTreeMap::from_iter(table.into_iter().map(|pair| entry("", pair)));
        if let Ok(Nested { xxl }) = toml::from_str(text)
            && !xxl.is_empty()
        {
            entries.remove("xxl");
            entries.extend(xxl.into_iter().map(|pair| entry("xxl.", pair)));
        }
        let file = NodeFile { path, entries };
        match file.entries.keys().find(|key| example(key).is_none()) {
            Some(key) => Err(file.mistake(key, unknown_key(key))),
            None => Ok(file),
        }
    }

    fn optional<Raw: DeserializeOwned, T>(
        &self,
        key: &str,
        check: impl FnOnce(Raw) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let Some((_, value)) = self.entries.get(key) else {
            return Ok(None);
        };
        let value = variables::fill(value.clone()).map_err(|message| self.mistake(key, message))?;
        let raw = value.try_into().map_err(|error: toml::de::Error| {
            let example = example(key).unwrap_or_default();
            format!("{}; write it like {key} = {example}", error.message())
        });
        (raw.and_then(check).map(Some)).map_err(|message| self.mistake(key, message))
    }

    fn required<Raw: DeserializeOwned, T>(
        &self,
        key: &str,
        check: impl FnOnce(Raw) -> Result<T, String>,
    ) -> Result<T> {
        self.optional(key, check)?.ok_or_else(|| {
            let (path, example) = (self.path.display(), example(key).unwrap_or_default());
            anyhow!("{path}: {key} is missing; add a line such as {key} = {example}")
        })
    }

    fn xxl(&self) -> Result<Option<XxlConfig>> {
        if !self.entries.keys().any(|key| key.starts_with("xxl.")) {
            return Ok(None);
        }
        let listen = self.required("xxl.listen", address)?;
        let local = is_loopback(split(&listen).0);
        let token = self.required("xxl.token_file", |path| xxl_token(&self.path(path)?, local))?;
        let max_executors = self.optional("xxl.max_executors", max_executors)?;
        Ok(Some(XxlConfig {
            listen,
            token,
            max_executors: max_executors.unwrap_or(limits::XXL_EXECUTORS),
        }))
    }

    /// Whoever may write a job can have any file of this folder sent to them.
    fn secrets_dir(&self) -> Result<PathBuf> {
        let stated = self.optional("secrets_dir", Ok::<String, String>)?;
        let folder = (self.path(stated.unwrap_or_else(|| DEFAULT_SECRETS_DIR.to_owned())))
            .map_err(|message| self.mistake("secrets_dir", message))?;
        for key in ["secret_file", "tls_key"] {
            let path = self.optional(key, |path| self.path(path))?;
            if let Some(name) = path.and_then(|path| offered_as(&folder, &path)) {
                let message = format!(
                    "any job could read this as the secret {name:?}; keep it out of {}, or set secrets_dir to another folder",
                    folder.display()
                );
                return Err(self.mistake(key, message));
            }
        }
        Ok(folder)
    }

    /// Relative paths start from the node file's folder, wherever the node is started.
    fn path(&self, text: String) -> Result<PathBuf, String> {
        if text.trim().is_empty() {
            return Err("the path is empty".to_owned());
        }
        let folder = self.path.parent().unwrap_or(Path::new(""));
        std::path::absolute(folder.join(text)).map_err(|error| error.to_string())
    }

    fn mistake(&self, key: &str, message: impl Display) -> anyhow::Error {
        let line = self.entries.get(key).map_or(1, |(line, _)| *line);
        anyhow!("{}:{line}: {key}: {message}", self.path.display())
    }
}

fn example(key: &str) -> Option<&'static str> {
    let (_, example) = KEYS.iter().find(|(known, _)| *known == key)?;
    Some(example)
}

fn unknown_key(key: &str) -> String {
    match key {
        "xxl" => "this must be a table with listen and token_file".to_owned(),
        // TOML puts every key below a `[xxl]` header into that table.
        _ if key.strip_prefix("xxl.").and_then(example).is_some() => {
            "move this above [xxl]".to_owned()
        }
        "job" => "jobs do not go in a node file; send them with `quorate apply FILE`".to_owned(),
        _ => {
            let likeness = |known: &str| strsim::jaro_winkler(&key.to_lowercase(), known);
            let known = KEYS.iter().map(|(known, _)| *known);
            let nearest = known.max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
            format!(
                "unknown key; did you mean {:?}?",
                nearest.unwrap_or_default()
            )
        }
    }
}

fn node_name(name: String) -> Result<Name, String> {
    let plain = |character: char| character.is_alphanumeric() || "-_.".contains(character);
    let fits = name.chars().count() <= limits::NAME_CHARACTERS;
    if fits && name.starts_with(char::is_alphanumeric) && name.chars().all(plain) {
        return Ok(name.into());
    }
    Err(format!(
        "{name:?} is not a name: use up to {} letters, digits, '-', '_' and '.', starting with a letter or digit",
        limits::NAME_CHARACTERS
    ))
}

/// Checks `host:port`, and gives its one spelling, since founders compare their lists of peers.
fn address(text: String) -> Result<String, String> {
    let (host, port) = split(text.trim());
    let port = port.parse::<u16>().ok().filter(|port| *port > 0);
    match (url::Host::parse(host), port) {
        (Ok(host), Some(port)) => Ok(format!("{host}:{port}")),
        _ => Err(format!(
            "{text:?} is not a host and port such as 10.0.0.1:7801, db1.example.com:7801 or [::1]:7801"
        )),
    }
}

pub fn peer_address(text: String) -> Result<String, String> {
    let address = address(text)?;
    if is_wildcard(&address) {
        return Err(format!(
            "peers cannot dial {address}; give the host's own name or address, and listen on all with raft_bind"
        ));
    }
    Ok(address)
}

fn split(address: &str) -> (&str, &str) {
    address.rsplit_once(':').unwrap_or((address, ""))
}

fn is_wildcard(address: &str) -> bool {
    host_ip(split(address).0).is_some_and(|ip| ip.is_unspecified())
}

fn peers(list: Vec<String>) -> Result<Vec<String>, String> {
    let peers: Vec<String> = list
        .into_iter()
        .map(peer_address)
        .collect::<Result<_, _>>()?;
    let mut seen = BTreeSet::new();
    match peers.iter().find(|peer| !seen.insert(*peer)) {
        Some(peer) => Err(format!("{peer} is listed twice; list each node once")),
        None => Ok(peers),
    }
}

fn secret(path: &Path) -> Result<Secret, String> {
    let refusal = |cause: &dyn Display| {
        let path = path.display();
        format!(
            "{path}: {cause}. Copy the cluster's secret there, or for a new cluster run: (umask 077; openssl rand -hex 32 > {path})"
        )
    };
    let text = fs::read_to_string(path).map_err(|error| refusal(&error))?;
    Secret::new(&text).map_err(|error| refusal(&error))
}

/// The secret in `folder` that is this file, or a link to it, or a copy of it.
fn offered_as(folder: &Path, file: &Path) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let text = text.trim_start_matches('\u{feff}').trim();
    let secrets = Secrets::new(folder.to_owned());
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    // A folder that cannot be listed may still be read by name.
    let names = (listed.map(|entry| entry.file_name())).chain(file.file_name().map(Into::into));
    names
        .filter_map(|name| name.into_string().ok())
        .find(|name| secrets.read(name).is_ok_and(|value| value.trim() == text))
}

fn xxl_token(path: &Path, local: bool) -> Result<String, String> {
    let refusal = |cause: &dyn Display| format!("{}: {cause}", path.display());
    let text = fs::read_to_string(path).map_err(|error| refusal(&error))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.contains(|character: char| !character.is_ascii() || character.is_control()) {
        return Err(refusal(
            &"the file must hold only the token, in ASCII on one line",
        ));
    }
    if !local && (token.is_empty() || WELL_KNOWN_TOKENS.contains(&&*token.to_lowercase())) {
        return Err(refusal(
            &"with an empty or well-known token, anyone could pose as an executor. Write one of your own there (openssl rand -hex 32), and give the executors the same",
        ));
    }
    Ok(token.to_owned())
}

fn console_url(text: String) -> Result<String, String> {
    match url::Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url[..url::Position::AfterPath]
            .trim_end_matches('/')
            .to_owned()),
        _ => Err(format!(
            "{text:?} is not a URL such as https://quorate.example.com"
        )),
    }
}

fn timezone(name: String) -> Result<Name, String> {
    (schedule::zone_name(&name).map(Name::from)).map_err(|error| error.message)
}

/// The host's zone if it has a name that the bundled data knows, and otherwise UTC.
pub fn host_timezone() -> Name {
    let zone = jiff::tz::TimeZone::system();
    match zone.iana_name().map(schedule::zone_name) {
        // Hosts spell UTC in several ways, and founders must agree on the name.
        Some(Ok(name)) if name != "Etc/UTC" => name.into(),
        _ => "UTC".into(),
    }
}

fn labels(labels: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> {
    if labels.len() > limits::LABELS {
        return Err(format!("a worker has at most {} labels", limits::LABELS));
    }
    // TOML puts every key below a `[labels]` header into that table.
    let stray = |key: &&String| key.contains('_') && example(key).is_some();
    match labels.keys().find(stray) {
        Some(key) => Err(format!("{key} is a setting; move it above [labels]")),
        None => Ok(labels),
    }
}

fn slots(count: i64) -> Result<u32, String> {
    (u32::try_from(count).ok())
        .filter(|count| (1..=limits::SLOTS).contains(count))
        .ok_or_else(|| format!("{count} is not from 1 to {}", limits::SLOTS))
}

fn max_executors(count: i64) -> Result<usize, String> {
    (usize::try_from(count).ok())
        .filter(|count| (1..=limits::WORKERS).contains(count))
        .ok_or_else(|| format!("{count} is not from 1 to {}", limits::WORKERS))
}

fn log_bytes(bytes: u64) -> Result<u64, String> {
    match bytes {
        0 => Err("0 would take a snapshot after every write; leave it out for the default".into()),
        _ => Ok(bytes),
    }
}
