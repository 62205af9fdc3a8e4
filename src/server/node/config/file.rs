//! Reads a node file's keys, and names every mistake with its file, its line and a fix.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use toml::Spanned;

use super::keys::{KEYS, example};
use super::variables;

/// A table, with the place of each key.
type Table = BTreeMap<Spanned<String>, toml::Value>;

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Tables {
    xxl: Table,
    oidc: Table,
}

pub(super) struct NodeFile<'a> {
    path: &'a Path,
    /// Each key's line and value.
    entries: BTreeMap<String, (usize, toml::Value)>,
}

impl<'a> NodeFile<'a> {
    pub(super) fn parse(path: &'a Path, text: &str) -> Result<NodeFile<'a>> {
        let line = |offset: usize| 1 + text.bytes().take(offset).filter(|b| *b == b'\n').count();
        let table: Table = toml::from_str(text).map_err(|error| {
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
        let Tables { xxl, oidc } = toml::from_str(text).unwrap_or_default();
        for (name, table) in [("xxl", xxl), ("oidc", oidc)] {
            if !table.is_empty() {
                entries.remove(name);
                entries.extend(
                    table
                        .into_iter()
                        .map(|pair| entry(&format!("{name}."), pair)),
                );
            }
        }
        let file = NodeFile { path, entries };
        match file.entries.keys().find(|key| example(key).is_none()) {
            Some(key) => Err(file.mistake(key, unknown_key(key))),
            None => Ok(file),
        }
    }

    pub(super) fn optional<Raw: DeserializeOwned, T>(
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

    pub(super) fn required<Raw: DeserializeOwned, T>(
        &self,
        key: &str,
        check: impl FnOnce(Raw) -> Result<T, String>,
    ) -> Result<T> {
        self.optional(key, check)?.ok_or_else(|| {
            let (path, example) = (self.path.display(), example(key).unwrap_or_default());
            anyhow!("{path}: {key} is missing; add a line such as {key} = {example}")
        })
    }

    pub(super) fn has_table(&self, name: &str) -> bool {
        let prefix = format!("{name}.");
        self.entries.keys().any(|key| key.starts_with(&prefix))
    }

    /// Relative paths start from the node file's folder, wherever the node is started.
    pub(super) fn path(&self, text: String) -> Result<PathBuf, String> {
        if text.trim().is_empty() {
            return Err("the path is empty".to_owned());
        }
        let folder = self.path.parent().unwrap_or(Path::new(""));
        std::path::absolute(folder.join(text)).map_err(|error| error.to_string())
    }

    pub(super) fn mistake(&self, key: &str, message: impl Display) -> anyhow::Error {
        let line = self.entries.get(key).map_or(1, |(line, _)| *line);
        anyhow!("{}:{line}: {key}: {message}", self.path.display())
    }
}

fn unknown_key(key: &str) -> String {
    match key {
        "xxl" => "this must be a table with listen and token_file".to_owned(),
        "oidc" => "this must be a table with issuer, client_id and roles".to_owned(),
        "oidc.client_secret" => {
            "put the secret in a file, and name that in client_secret_file".to_owned()
        }
        // TOML puts every key below a table's header into that table.
        _ if let Some((table, rest)) = key.split_once('.')
            && example(rest).is_some() =>
        {
            format!("move this above [{table}]")
        }
        "job" => "jobs do not go in a node file; send them with `quorate apply FILE`".to_owned(),
        _ => {
            let likeness = |known: &str| strsim::jaro_winkler(&key.to_lowercase(), known);
            let known = KEYS.iter().map(|known| known.name);
            let nearest = known.max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
            format!(
                "unknown key; did you mean {:?}?",
                nearest.unwrap_or_default()
            )
        }
    }
}
