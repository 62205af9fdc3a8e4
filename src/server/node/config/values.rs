//! The check for each value of a node file. Each gives the value, or a message that says the fix.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs;
use std::path::Path;

use quorate_api::document::check_name;
use quorate_model::{Name, host_ip, limits};
use quorate_raft::Secret;
use quorate_schedule as schedule;
use quorate_worker::secrets::Secrets;

use super::keys::example;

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

pub(super) fn node_name(name: String) -> Result<Name, String> {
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
pub(super) fn address(text: String) -> Result<String, String> {
    let (host, port) = split_host_port(text.trim());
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

pub(super) fn split_host_port(address: &str) -> (&str, &str) {
    address.rsplit_once(':').unwrap_or((address, ""))
}

pub(super) fn is_wildcard(address: &str) -> bool {
    host_ip(split_host_port(address).0).is_some_and(|ip| ip.is_unspecified())
}

pub(super) fn peers(list: Vec<String>) -> Result<Vec<String>, String> {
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

pub(super) fn secret(path: &Path) -> Result<Secret, String> {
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
pub(super) fn secret_name_of(folder: &Path, file: &Path) -> Option<String> {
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

pub(super) fn xxl_token(path: &Path, local: bool) -> Result<String, String> {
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

pub(super) fn xxl_groups(groups: BTreeMap<String, String>) -> Result<BTreeMap<u32, Name>, String> {
    let entry = |(id, app): (String, String)| {
        let number = id
            .parse()
            .ok()
            .filter(|id| (1..limits::XXL_GROUP_ID).contains(id));
        let number = number.ok_or_else(|| format!("{id:?} is not the id of an app in XXL-JOB"))?;
        Ok((
            number,
            check_name(&id, &app).map_err(|invalid| invalid.to_string())?,
        ))
    };
    groups.into_iter().map(entry).collect()
}

pub(super) fn base_url(text: String) -> Result<String, String> {
    match url::Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url[..url::Position::AfterPath]
            .trim_end_matches('/')
            .to_owned()),
        _ => Err(format!(
            "{text:?} is not a URL such as https://quorate.example.com"
        )),
    }
}

pub(super) fn timezone(name: String) -> Result<Name, String> {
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

pub(super) fn labels(labels: BTreeMap<String, String>) -> Result<BTreeMap<String, String>, String> {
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

pub(super) fn slots(count: i64) -> Result<u32, String> {
    (u32::try_from(count).ok())
        .filter(|count| (1..=limits::SLOTS).contains(count))
        .ok_or_else(|| format!("{count} is not from 1 to {}", limits::SLOTS))
}

pub(super) fn max_executors(count: i64) -> Result<usize, String> {
    (usize::try_from(count).ok())
        .filter(|count| (1..=limits::WORKERS).contains(count))
        .ok_or_else(|| format!("{count} is not from 1 to {}", limits::WORKERS))
}

pub(super) fn log_bytes(bytes: u64) -> Result<u64, String> {
    match bytes {
        0 => Err("0 would take a snapshot after every write; leave it out for the default".into()),
        _ => Ok(bytes),
    }
}
