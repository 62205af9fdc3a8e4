//! The text of an imported file: its line ends, its line numbers, and problems that point into it.

use quorate_api::document::Diagnostic;

pub(crate) fn problem_at(line: usize, message: impl Into<String>) -> Diagnostic {
    Diagnostic {
        line: Some(line),
        message: message.into(),
    }
}

/// A problem that belongs to no one line.
pub(crate) fn file_problem(message: &str) -> Diagnostic {
    Diagnostic {
        line: None,
        message: message.to_owned(),
    }
}

/// Removes the byte order mark that Windows editors put at the start of a file.
pub(crate) fn strip_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// Removes a byte order mark, and turns CRLF and a lone CR into LF.
pub(crate) fn normalize_text(text: &str) -> String {
    strip_bom(text).replace("\r\n", "\n").replace('\r', "\n")
}

/// The same for a database's export. Where lines end in LF, a lone CR is part of a stored value, and
/// is left alone.
pub(crate) fn normalize_export(text: &str) -> String {
    match text.contains('\n') {
        true => strip_bom(text).replace("\r\n", "\n"),
        false => normalize_text(text),
    }
}

/// The offsets of a text's line ends, to find the line of a byte without counting from the start.
pub(crate) struct LineIndex(Vec<usize>);

impl LineIndex {
    pub(crate) fn new(text: &str) -> LineIndex {
        LineIndex(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    pub(crate) fn at(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|end| *end < offset)
    }
}
