//! Reads JSON and TOML into any type, with errors that name the place and the nearest known key.

use std::collections::BTreeMap;

use quorate_model::limits;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::error::{join, printable};
use super::{FileError, Invalid, Problem};

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Invalid> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        // Tracking the path allocates for every key, so only bad input pays for it.
        let mut again = serde_json::Deserializer::from_slice(bytes);
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut again);
        let path = tracked.err().map(|error| error.path().to_string());
        let (path, message) = (path.unwrap_or_default(), error.to_string());
        if !error.is_data() {
            return Invalid::new("", format!("not valid JSON: {message}"));
        }
        let place = format!(" at line {} column {}", error.line(), error.column());
        explain(&path, message.strip_suffix(&place).unwrap_or(&message))
    })
}

/// `T` needs `deny_unknown_fields` for unknown keys to be refused. TOML dates reach it as strings.
pub fn from_toml<T: DeserializeOwned>(text: &str, file_name: &str) -> Result<T, FileError> {
    Source::read(text, file_name, |source, table| {
        deserialize(Spanned::new(0..0, DeValue::Table(table)))
            .map_err(|invalid| source.error(vec![source.problem(&invalid.field, &invalid)]))
    })
}

pub fn deserialize<T: DeserializeOwned>(value: Spanned<DeValue<'_>>) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(ValueDeserializer::from(value))
        .map_err(|error| explain(&error.path().to_string(), error.inner().message()))
}

/// Where each value of a TOML file stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    file: String,
    /// By path, such as `job[3].http.url`.
    lines: BTreeMap<String, usize>,
}

impl Source {
    /// Parses a file, and gives `read` its top table.
    pub(super) fn read<T>(
        text: &str,
        file: &str,
        read: impl FnOnce(Source, DeTable<'_>) -> Result<T, FileError>,
    ) -> Result<T, FileError> {
        // A script in a multi-line string must not gain carriage returns from the editor.
        let text = text.replace("\r\n", "\n");
        let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line = |offset: usize| breaks.partition_point(|at| *at < offset) + 1;
        let mut source = Source {
            file: file.to_owned(),
            lines: BTreeMap::new(),
        };
        let parsed = DeTable::parse(&text).map_err(|error| {
            source.error(vec![Problem {
                line: error.span().map(|span| line(span.start)),
                message: printable(&format!("not valid TOML: {}", error.message())),
            }])
        });
        let mut table = parsed?.into_inner();
        source.visit_table("", &mut table, &line);
        read(source, table)
    }

    fn visit_table(&mut self, path: &str, table: &mut DeTable<'_>, line: &impl Fn(usize) -> usize) {
        for (key, value) in table.iter_mut() {
            self.visit(join(path, &printable(key.get_ref())), value, line);
        }
    }

    /// Notes the value's line, and turns a date into the string that JSON would have.
    fn visit(
        &mut self,
        path: String,
        value: &mut Spanned<DeValue<'_>>,
        line: &impl Fn(usize) -> usize,
    ) {
        match value.get_mut() {
            DeValue::Table(table) => self.visit_table(&path, table, line),
            DeValue::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.visit(format!("{path}[{index}]"), item, line);
                }
            }
            DeValue::Datetime(date) => *value.get_mut() = DeValue::String(date.to_string().into()),
            _ => {}
        }
        self.lines.insert(path, line(value.span().start));
    }

    /// The line of a path, or else of the nearest table around it.
    pub(super) fn line(&self, mut path: &str) -> Option<usize> {
        loop {
            if let Some(line) = self.lines.get(path) {
                return Some(*line);
            }
            path = &path[..path.rfind(['.', '['])?];
        }
    }

    pub(super) fn problem(&self, path: &str, message: impl ToString) -> Problem {
        Problem {
            line: self.line(path),
            message: message.to_string(),
        }
    }

    pub(super) fn error(&self, problems: Vec<Problem>) -> FileError {
        FileError {
            file: self.file.clone(),
            problems,
        }
    }
}

/// Puts one of serde's messages in users' words.
fn explain(path: &str, message: &str) -> Invalid {
    let path = if path == "." { "" } else { path };
    if let Some(field) = message.strip_prefix("missing field `") {
        return Invalid::new(&join(path, field.trim_end_matches('`')), "is required");
    }
    if message.starts_with("duplicate field `") {
        return Invalid::new(path, message.replacen("field", "key", 1));
    }
    let Some((found, expected)) = message.rsplit_once(", expected ") else {
        return Invalid::new(path, message);
    };
    let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
    let quoted = |prefix| found.strip_prefix(prefix)?.strip_suffix('`');
    let message = match (quoted("unknown field `"), quoted("unknown variant `")) {
        (Some(key), _) => unknown("key", key, &known),
        (_, Some(value)) => unknown("value", value, &known),
        _ => {
            let found = found.split_once(": ").map_or(found, |(_, found)| found);
            format!("expected {}, found {}", plainly(expected), plainly(found))
        }
    };
    Invalid::new(path, message)
}

fn plainly(kind: &str) -> &str {
    match kind {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is in range",
        "sequence" | "a sequence" => "a list",
        "map" | "a map" => "a table",
        "a boolean" => "true or false",
        other => other,
    }
}

/// Names the nearest known word, or all of them if none is near.
pub fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    let lower = String::from_iter(word.chars().take(limits::NAME_CHARACTERS)).to_lowercase();
    let scored = known
        .iter()
        .map(|known| (strsim::jaro_winkler(&lower, known), known));
    match scored.max_by(|one, other| one.0.total_cmp(&other.0)) {
        Some((score, nearest)) if score > 0.75 => {
            format!("unknown {kind} {word:?}; did you mean {nearest:?}?")
        }
        _ => format!("unknown {kind} {word:?}; use one of {}", known.join(", ")),
    }
}
