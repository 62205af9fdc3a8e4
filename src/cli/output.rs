//! What the terminal shows. All text passes through `clean`, so nothing that a user named or a job
//! printed can move the cursor, retitle the window or reorder a line.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

/// Whoever was reading has gone, as `head` does. It is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ClosedPipe;

/// Writes to standard output as it is: for data that another program reads.
pub fn raw(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    let written = out.write_all(bytes).and_then(|()| out.flush());
    written.map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    })
}

/// Exact for a file or a pipe, and harmless on a terminal.
pub fn document(text: &str) -> Result<()> {
    match io::stdout().is_terminal() {
        true => raw(clean(text).as_bytes()),
        false => raw(text.as_bytes()),
    }
}

/// One or more lines of a command's result.
pub fn say(text: impl Display) -> Result<()> {
    raw(format!("{}\n", clean(&text.to_string())).as_bytes())
}

/// A remark beside the result, on standard error.
pub fn remark(text: impl Display) {
    // There is nowhere left to report that standard error is closed.
    let _ = writeln!(io::stderr(), "{}", clean(&text.to_string()));
}

/// One line of JSON. What JSON lets stand in a string but a terminal would obey is escaped too.
pub fn json(body: &impl serde::Serialize) -> Result<()> {
    raw(format!("{}\n", json_text(body)?).as_bytes())
}

pub fn json_text(body: &impl serde::Serialize) -> Result<String> {
    let text = serde_json::to_string(body)?;
    let spell = |character| format!("\\u{:04x}", u32::from(character));
    Ok(escape(&text, &['\n', '\r', '\t'], spell).into_owned())
}

/// Spells out control characters, other than line ends and tabs.
pub fn clean(text: &str) -> Cow<'_, str> {
    escape(text, &['\n', '\t'], |c| c.escape_default().to_string())
}

/// The same for text that must stay on its line.
pub fn inline(text: &str) -> Cow<'_, str> {
    escape(text, &[], |c| c.escape_default().to_string())
}

fn escape<'a>(text: &'a str, kept: &[char], spell: fn(char) -> String) -> Cow<'a, str> {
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

/// `1 job`, `2 jobs`.
pub fn counted(count: impl Display, noun: &str) -> String {
    match count.to_string().as_str() {
        "1" => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The start of a text, for a cell.
pub fn shorten(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Columns aligned by their width on screen. One that is empty in every row is left out.
pub struct Table<const COLUMNS: usize> {
    header: Option<[String; COLUMNS]>,
    rows: Vec<[String; COLUMNS]>,
    /// Of what has been printed; zero for a column that has not.
    widths: [usize; COLUMNS],
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(header: [&str; COLUMNS]) -> Self {
        Table {
            header: Some(header.map(str::to_owned)),
            rows: Vec::new(),
            widths: [0; COLUMNS],
        }
    }

    pub fn row(&mut self, cells: [String; COLUMNS]) {
        self.rows.push(cells.map(|cell| inline(&cell).into_owned()));
    }

    /// Prints the rows added since it last did, so a long list needs little memory.
    pub fn print(&mut self) -> Result<()> {
        raw(self.render().as_bytes())
    }

    /// If there never was a row, says `nothing` on standard error.
    pub fn finish(mut self, nothing: &str) -> Result<()> {
        self.print()?;
        if self.widths == [0; COLUMNS] {
            remark(nothing);
        }
        Ok(())
    }

    fn render(&mut self) -> String {
        let mut new_column = false;
        for (column, width) in self.widths.iter_mut().enumerate() {
            let widest = self.rows.iter().map(|row| row[column].width()).max();
            if let Some(widest @ 1..) = widest {
                new_column |= *width == 0;
                let title = self.header.as_ref().map_or(0, |row| row[column].width());
                *width = widest.max(title).max(*width);
            }
        }
        let header = self.header.clone().filter(|_| new_column);
        let mut text = String::new();
        for row in header.into_iter().chain(self.rows.drain(..)) {
            let mut line = String::new();
            for (cell, width) in row.iter().zip(self.widths).filter(|(_, width)| *width > 0) {
                let cell = if cell.is_empty() { "-" } else { cell };
                line.push_str(cell);
                line.push_str(&" ".repeat(width.saturating_sub(cell.width()) + 2));
            }
            text.push_str(line.trim_end());
            text.push('\n');
        }
        text
    }
}

/// Prints labels and their values, leaving out those with none.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    let mut table = Table::new([""; 2]);
    table.header = None;
    for (label, value) in facts.into_iter().filter(|(_, value)| !value.is_empty()) {
        table.row([format!("{label}:"), value]);
    }
    table.print()
}

/// The text of a cell that may have none.
pub fn cell(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_line_up_and_empty_columns_go() {
        let mut table = Table::new(["NAME", "NOTE", "STATE"]);
        table.row(["对账".into(), String::new(), "ok".into()]);
        table.row(["settle".into(), String::new(), String::new()]);
        assert_eq!(table.render(), "NAME    STATE\n对账    ok\nsettle  -\n");
    }

    #[test]
    fn control_characters_are_spelled_out() {
        let text = "a\u{1b}[2J\r\u{9b}\u{202e}\tb\n";
        assert_eq!(clean(text), "a\\u{1b}[2J\\r\\u{9b}\\u{202e}\tb\n");
        assert_eq!(inline("a\nb\t"), "a\\nb\\t");
        assert_eq!(json_text(&"\u{9b}对").unwrap(), "\"\\u009b对\"");
    }
}
