//! Errors that name the field or the line at fault.
//!
//! They quote users' text, so control characters are escaped and long messages are shortened.

use std::fmt;

use quorate_schedule::ScheduleError;

/// A long message keeps this many characters from its start, and as many from its end.
const KEPT_CHARACTERS: usize = 400;

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct FieldError {
    /// A path such as `http.url` or `[17].cron`; empty for the whole document.
    pub field: String,
    pub message: String,
}

impl FieldError {
    pub fn new(field: &str, message: impl AsRef<str>) -> FieldError {
        FieldError {
            field: printable(field),
            message: printable(message.as_ref()),
        }
    }

    /// Prefixes the path with `[index]`, for a document that is an item of a list.
    pub fn in_item(self, index: usize) -> FieldError {
        FieldError {
            field: join_path(&format!("[{index}]"), &self.field),
            message: self.message,
        }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

impl From<ScheduleError> for FieldError {
    fn from(error: ScheduleError) -> FieldError {
        FieldError::new(error.field, error.message)
    }
}

/// Everything that is wrong with a file. Each problem is shown on a line, as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct FileError {
    pub file: String,
    pub problems: Vec<Diagnostic>,
}

/// A message about one place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Counted from 1. It is `None` if the message is about the whole file.
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.problems.iter().map(|problem| match problem.line {
            Some(line) => format!("{}:{line}: {}", self.file, problem.message),
            None => format!("{}: {}", self.file, problem.message),
        });
        f.write_str(&Vec::from_iter(lines).join("\n"))
    }
}

/// The path of `inner` within `outer`.
pub(super) fn join_path(outer: &str, inner: &str) -> String {
    if outer.is_empty() || inner.is_empty() || inner.starts_with('[') {
        format!("{outer}{inner}")
    } else {
        format!("{outer}.{inner}")
    }
}

/// Escapes control characters, and drops the middle of a long text.
pub(super) fn printable(text: &str) -> String {
    let length = text.chars().count();
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        if index < KEPT_CHARACTERS || index + KEPT_CHARACTERS >= length {
            match character.is_control() {
                true => shown.extend(character.escape_debug()),
                false => shown.push(character),
            }
        } else if index == KEPT_CHARACTERS {
            shown.push('…');
        }
    }
    shown
}
