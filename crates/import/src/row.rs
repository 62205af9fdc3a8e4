//! One row of a table, whatever format it was exported in.

use std::collections::BTreeMap;

use quorate_api::document::Diagnostic;
use quorate_model::limits;

use crate::source::problem_at;

pub(crate) struct Row {
    /// Empty if the format names no tables, as CSV does not.
    pub(crate) table: &'static str,
    pub(crate) line: usize,
    /// The values, by `column_key`.
    cells: BTreeMap<String, Cell>,
}

#[derive(Clone)]
pub(crate) enum Cell {
    /// A null is the empty string.
    Stored(String),
    /// Navicat writes some text columns as bytes too.
    Binary(Vec<u8>),
    /// An expression of SQL, such as `now()`, whose value only the database knows.
    Computed(String),
}

impl Cell {
    pub(crate) fn size(&self) -> usize {
        match self {
            Cell::Stored(text) | Cell::Computed(text) => text.len(),
            Cell::Binary(bytes) => bytes.len(),
        }
    }
}

impl Row {
    pub(crate) fn new(
        line: usize,
        columns: &[String],
        values: impl Iterator<Item = String>,
    ) -> Row {
        let cells = (columns.iter().map(|name| column_key(name))).zip(values.map(Cell::Stored));
        // A join has two columns named `id`. The job's comes first, and reversing lets it win.
        Row::from_cells("", line, Vec::from_iter(cells).into_iter().rev().collect())
    }

    pub(crate) fn from_cells(
        table: &'static str,
        line: usize,
        cells: BTreeMap<String, Cell>,
    ) -> Row {
        Row { table, line, cells }
    }

    /// Refuses a row past the limit, so that no export takes more memory than that many do.
    pub(crate) fn add_to(self, rows: &mut Vec<Row>) -> Result<(), Diagnostic> {
        if rows.len() == limits::IMPORT_ROWS {
            let most = limits::IMPORT_ROWS;
            let message = format!("an export has at most {most} rows; export it in parts");
            return Err(problem_at(self.line, message));
        }
        check_column_count(self.line, self.cells.len())?;
        rows.push(self);
        Ok(())
    }

    pub(crate) fn has(&self, column: &str) -> bool {
        self.cells.contains_key(&column_key(column))
    }

    /// The columns that have a value, each as its `column_key`.
    pub(crate) fn filled_columns(&self) -> impl Iterator<Item = &str> {
        let keys = self.cells.keys().map(String::as_str);
        keys.filter(|key| !self.trimmed(key).is_empty())
    }

    /// Fails unless these columns hold text, since an expression would otherwise pass for its value.
    pub(crate) fn check_stored(&self, columns: &[&str]) -> Result<(), Diagnostic> {
        columns.iter().try_for_each(|column| {
            let fault = match self.cells.get(&column_key(column)) {
                Some(Cell::Computed(_)) => "is an expression; run the script, and dump the table",
                Some(Cell::Binary(bytes)) if str::from_utf8(bytes).is_err() => "is not UTF-8",
                _ => return Ok(()),
            };
            Err(problem_at(self.line, format!("{column} {fault}")))
        })
    }

    /// A column's value exactly as it was stored.
    pub(crate) fn text(&self, column: &str) -> &str {
        match self.cells.get(&column_key(column)) {
            Some(Cell::Stored(text) | Cell::Computed(text)) => text,
            Some(Cell::Binary(bytes)) => str::from_utf8(bytes).unwrap_or("\u{fffd}"),
            None => "",
        }
    }

    pub(crate) fn trimmed(&self, column: &str) -> &str {
        self.text(column).trim()
    }

    /// A column's value, trimmed, unless it is empty.
    pub(crate) fn optional(&self, column: &str) -> Option<String> {
        Some(self.trimmed(column).to_owned()).filter(|text| !text.is_empty())
    }

    /// A column's value as an integer, with 0 for a null.
    pub(crate) fn number(&self, column: &str) -> Result<i64, Diagnostic> {
        self.check_stored(&[column])?;
        match self.trimmed(column).trim_end_matches(".0") {
            "" => Ok(0),
            text => text.parse().map_err(|_| {
                let message = format!("{column}: {text:?} is not a whole number in plain digits");
                problem_at(self.line, message)
            }),
        }
    }

    /// The value of a binary column. Returns `None` if it is not well spelled.
    pub(crate) fn bytes(&self, column: &str) -> Option<Vec<u8>> {
        match self.cells.get(&column_key(column)) {
            Some(Cell::Binary(bytes)) => Some(bytes.clone()),
            _ => decode_bytea(self.text(column)),
        }
    }

    pub(crate) fn is_stored(&self, column: &str) -> bool {
        self.check_stored(&[column]).is_ok() && !self.trimmed(column).is_empty()
    }

    pub(crate) fn set(&mut self, column: &str, text: String) {
        self.cells.insert(column_key(column), Cell::Stored(text));
    }
}

pub(crate) fn check_column_count(line: usize, count: usize) -> Result<(), Diagnostic> {
    let most = limits::IMPORT_COLUMNS;
    match count <= most {
        true => Ok(()),
        false => Err(problem_at(
            line,
            format!("a table has at most {most} columns"),
        )),
    }
}

/// PostgreSQL's two spellings of bytes: `\x` and hex digits, as `pg_dump` writes them, or text with
/// octal escapes, as Navicat does.
fn decode_bytea(text: &str) -> Option<Vec<u8>> {
    if let Some(digits) = text.strip_prefix("\\x") {
        return hex::decode(digits).ok();
    }
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (byte, length) = match escape.starts_with('\\') {
            true => (b'\\', 1),
            false => (u8::from_str_radix(escape.get(..3)?, 8).ok()?, 3),
        };
        bytes.extend(plain.bytes().chain([byte]));
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    Some(bytes)
}

/// A column's name in a form that is the same for `job_desc`, `JOB_DESC`, and the console's
/// `jobDesc`.
pub(crate) fn column_key(name: &str) -> String {
    name.trim().replace(['_', ' ', '"'], "").to_lowercase()
}
