//! Cuts a job file before each `[[job]]`, `[[calendar]]`, `[[pool]]` and `[[namespace]]`.
//!
//! Parsed TOML takes dozens of times the memory of its text. One section at a time, a file of any
//! length costs little more than its jobs, and a bad one is given up after its first errors.

use std::ops::Range;

use quorate_model::limits;
use toml_parser::Source;
use toml_parser::lexer::{Token, TokenKind};

/// Text that is TOML by itself, if the whole file is.
#[derive(Clone, Debug)]
pub(super) struct Section {
    pub bytes: Range<usize>,
    /// Counted from 1.
    pub first_line: usize,
    /// It has so many tokens, lists or tables that it must not be parsed.
    pub is_too_large: bool,
}

/// `headers` are the names that start a section, in double brackets.
pub(super) fn sections<'a>(text: &'a str, headers: &'a [&str]) -> impl Iterator<Item = Section> {
    let (mut start, mut first_line) = (0, 1);
    std::iter::from_fn(move || {
        let rest = &text[start..];
        if rest.is_empty() {
            return None;
        }
        let (length, is_too_large) = first_section(rest, headers);
        let section = Section {
            bytes: start..start + length,
            first_line,
            is_too_large,
        };
        start += length;
        first_line += rest[..length].matches('\n').count();
        Some(section)
    })
}

/// The length of the text's first section, and whether that is too large. The lexer tells a line
/// break from one within a string, where a header is only text.
fn first_section(text: &str, headers: &[&str]) -> (usize, bool) {
    use TokenKind::{Dot, LeftCurlyBracket, LeftSquareBracket, Newline};
    let (mut tokens, mut containers) = (0, 0);
    let next_header = Source::new(text).lex().find(|token: &Token| {
        tokens += 1;
        containers += usize::from(matches!(
            token.kind(),
            Dot | LeftCurlyBracket | LeftSquareBracket
        ));
        token.kind() == Newline && starts_with_header(&text[token.span().end()..], headers)
    });
    (
        next_header.map_or(text.len(), |newline| newline.span().end()),
        tokens > limits::TABLE_TOKENS || containers > limits::CONTAINERS_PER_REQUEST,
    )
}

fn starts_with_header(line: &str, headers: &[&str]) -> bool {
    let blank = [' ', '\t'];
    let Some(inner) = line.trim_start_matches(blank).strip_prefix("[[") else {
        return false;
    };
    let inner = inner.trim_start_matches(blank);
    let mut rests = headers.iter().filter_map(|name| inner.strip_prefix(name));
    rests.any(|rest| rest.trim_start_matches(blank).starts_with("]]"))
}
