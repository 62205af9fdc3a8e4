//! Small pieces of text that several commands write in the same way.

use std::fmt::Display;
use std::path::Path;

use quorate_api::document::{JobDoc, JobFile};
use quorate_api::wire;
use quorate_model::{DEFAULT_NAMESPACE, Key, Reason, RunState};

const PAYLOAD_CHARACTERS: usize = 50;

/// `1 job`, `2 jobs`.
pub(crate) fn counted(count: impl Display, noun: &str) -> String {
    match count.to_string().as_str() {
        "1" => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// Cuts a text to this many characters, and marks the cut with `...`.
pub(crate) fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The start of a timer's payload, for a table.
pub(crate) fn short_payload(payload: &str) -> String {
    shorten(payload, PAYLOAD_CHARACTERS)
}

/// A value as text, or the empty string if there is none.
pub(crate) fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Quotes a word for a shell if it needs it, for a command that a message suggests.
pub(crate) fn shell_word(text: &str) -> String {
    match text
        .chars()
        .all(|c| c.is_alphanumeric() || "-_./:@+".contains(c))
    {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// A command for one job, for a message to suggest.
pub(crate) fn job_command(verb: &str, namespace: &str, job: &str) -> String {
    match namespace {
        DEFAULT_NAMESPACE => format!("quorate {verb} {}", shell_word(job)),
        _ => format!(
            "quorate {verb} {} -n {}",
            shell_word(job),
            shell_word(namespace)
        ),
    }
}

/// What a message calls a set of jobs.
pub(crate) fn set_name(set: &str) -> &str {
    if set.is_empty() { "(unnamed)" } else { set }
}

pub(crate) fn shell_path(path: &Path) -> String {
    shell_word(&path.display().to_string())
}

pub(crate) fn full_name(namespace: &str, name: &str) -> String {
    Key::new(namespace, name).to_string()
}

/// A state, with its reason in brackets if it has one.
pub(crate) fn run_state(state: RunState, reason: Option<Reason>) -> String {
    match reason {
        Some(reason) => format!(
            "{} ({})",
            wire::variant_name(state),
            wire::variant_name(reason)
        ),
        None => wire::variant_name(state),
    }
}

pub(crate) fn job_toml(job: &JobDoc) -> String {
    JobFile::new(vec![job.clone()], Vec::new()).to_toml()
}

/// Drops the fields that only state a default. A job that this version cannot check is left whole.
pub(crate) fn without_defaults(job: JobDoc) -> JobDoc {
    match job.clone().into_spec(&Default::default()) {
        Ok((spec, paused)) => JobDoc::brief(&spec, paused.unwrap_or(false)),
        Err(_) => job,
    }
}
