//! Refusals that name their place. They quote users' text, so they are made safe to print.

use std::fmt;

use quorate_schedule::ScheduleError;

/// Characters kept from each end of an over-long message.
const ENDS: usize = 400;

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Invalid {
    /// A path such as `http.url` or `[17].cron`; empty for the whole document.
    pub field: String,
    pub message: String,
}

impl Invalid {
    pub fn new(field: &str, message: impl AsRef<str>) -> Invalid {
        Invalid {
            field: printable(field),
            message: printable(message.as_ref()),
        }
    }

    /// The same fault, seen from the list in which its document has this index.
    pub fn in_item(self, index: usize) -> Invalid {
        Invalid {
            field: join(&format!("[{index}]"), &self.field),
            message: self.message,
        }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field.as_str() {
            "" => f.write_str(&self.message),
            field => write!(f, "{field}: {}", self.message),
        }
    }
}

impl From<ScheduleError> for Invalid {
    fn from(error: ScheduleError) -> Invalid {
        Invalid::new(error.field, error.message)
    }
}

/// Everything that is wrong with a file, shown as one `file:line: message` a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct FileError {
    pub file: String,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// From 1. A key that the whole file lacks has none.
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
pub fn join(outer: &str, inner: &str) -> String {
    if outer.is_empty() || inner.is_empty() || inner.starts_with('[') {
        format!("{outer}{inner}")
    } else {
        format!("{outer}.{inner}")
    }
}

pub fn printable(text: &str) -> String {
    let length = text.chars().count();
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        if index < ENDS || index + ENDS >= length {
            match character.is_control() {
                true => shown.extend(character.escape_debug()),
                false => shown.push(character),
            }
        } else if index == ENDS {
            shown.push('…');
        }
    }
    shown
}
