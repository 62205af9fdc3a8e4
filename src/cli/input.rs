//! What a user gives a command: files, standard input, and the API's own words as arguments.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub(crate) struct TextFile {
    /// What messages call the file.
    pub(crate) name: String,
    pub(crate) text: String,
}

/// Reads a whole file as UTF-8, or standard input for `-`. `verb` is what the command does with the
/// file, for the message that refuses one of over `limit` bytes.
///
/// A byte order mark and line ends are left to the parser of each format.
pub(crate) fn read_text(path: &Path, limit: usize, verb: &str) -> Result<TextFile> {
    let (name, reader) = open(path)?;
    let text = io::read_to_string(reader.take(limit as u64 + 1))
        .with_context(|| format!("cannot read {name} as UTF-8 text"))?;
    ensure!(
        text.len() <= limit,
        "{name} is over the limit of {limit} bytes; {verb} it in parts"
    );
    Ok(TextFile { name, text })
}

pub(crate) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Opens a file, or standard input for `-`, and returns it with the name that messages call it.
pub(crate) fn open(path: &Path) -> Result<(String, Box<dyn Read>)> {
    if is_stdin(path) {
        return Ok(("stdin".to_owned(), Box::new(io::stdin())));
    }
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok((path.display().to_string(), Box::new(file)))
}

/// Reads an argument as the API spells a state, role or dialect, in any letter case.
pub(crate) fn parse_word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    let json = serde_json::Value::from(text.to_lowercase()).to_string();
    quorate_api::document::from_json(json.as_bytes()).map_err(|invalid| invalid.message)
}

/// Joins such values with commas, as a query parameter takes them. Returns `None` for an empty
/// list.
pub(crate) fn join_words(values: &[impl serde::Serialize]) -> Option<String> {
    let words = Vec::from_iter(values.iter().map(quorate_api::wire::variant_name));
    (!words.is_empty()).then(|| words.join(","))
}
