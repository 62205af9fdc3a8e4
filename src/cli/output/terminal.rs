//! Writes to standard output and standard error, and escapes what a terminal would obey.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;

/// The reader of standard output has gone, as `head` does. The command stops, and succeeds.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub(crate) struct ClosedPipe;

/// Writes bytes to standard output unchanged, for another program to read.
pub(crate) fn write_raw(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    let written = out.write_all(bytes).and_then(|()| out.flush());
    written.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

/// Prints text exactly to a file or a pipe, and with control characters escaped to a terminal.
pub(crate) fn print_document(text: &str) -> Result<()> {
    match io::stdout().is_terminal() {
        true => write_raw(escape_controls(text).as_bytes()),
        false => write_raw(text.as_bytes()),
    }
}

/// Prints one or more lines of a command's result.
pub(crate) fn print_line(text: impl Display) -> Result<()> {
    write_raw(escape_controls(&format!("{text}\n")).as_bytes())
}

/// Prints a warning, an error or a hint to standard error, apart from the result.
pub(crate) fn print_stderr(text: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{}", escape_controls(&text.to_string()));
}

/// Prints one line of JSON.
pub(crate) fn print_json(body: &impl serde::Serialize) -> Result<()> {
    write_raw(format!("{}\n", json_text(body)?).as_bytes())
}

/// Encodes JSON, also escaping the characters that JSON allows in a string but a terminal would
/// obey.
pub(crate) fn json_text(body: &impl serde::Serialize) -> Result<String> {
    let text = serde_json::to_string(body)?;
    let spell = |character| format!("\\u{:04x}", u32::from(character));
    Ok(escape(&text, &['\n', '\r', '\t'], spell).into_owned())
}

/// Escapes control characters, other than line feeds and tabs.
pub(crate) fn escape_controls(text: &str) -> Cow<'_, str> {
    escape(text, &['\n', '\t'], |c| c.escape_default().to_string())
}

/// Escapes every control character, for text that must stay on one line.
pub(crate) fn escape_line(text: &str) -> Cow<'_, str> {
    escape(text, &[], |c| c.escape_default().to_string())
}

fn escape<'a>(text: &'a str, kept: &[char], spell: fn(char) -> String) -> Cow<'a, str> {
    // These are line separators, and the controls that change the direction of text.
    let reorders = |c: char| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let harmful = |c: char| (c.is_control() || reorders(c)) && !kept.contains(&c);
    if !text.contains(harmful) {
        return text.into();
    }
    let mut safe = String::new();
    for character in text.chars() {
        match harmful(character) {
            true => safe.push_str(&spell(character)),
            false => safe.push(character),
        }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        let text = "a\u{1b}[2J\r\u{9b}\u{202e}\tb\n";
        assert_eq!(escape_controls(text), "a\\u{1b}[2J\\r\\u{9b}\\u{202e}\tb\n");
        assert_eq!(escape_line("a\nb\t"), "a\\nb\\t");
        assert_eq!(json_text(&"\u{9b}对").unwrap(), "\"\\u009b对\"");
    }
}
