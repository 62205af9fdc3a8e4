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
    /// An expression of SQL, such as `now()`, whose value only the database knows.
    Computed(String),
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
        if self.cells.len() > limits::IMPORT_COLUMNS {
            let most = limits::IMPORT_COLUMNS;
            let message = format!("a table has at most {most} columns");
            return Err(problem_at(self.line, message));
        }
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

    /// Fails if one of these columns is computed, since its expression would pass for its text.
    pub(crate) fn check_stored(&self, columns: &[&str]) -> Result<(), Diagnostic> {
        let is_computed =
            |column: &&&str| matches!(self.cells.get(&column_key(column)), Some(Cell::Computed(_)));
        columns.iter().find(is_computed).map_or(Ok(()), |column| {
            let message = format!("{column} is an expression; run the script, and dump the table");
            Err(problem_at(self.line, message))
        })
    }

    /// A column's value exactly as it was stored.
    pub(crate) fn text(&self, column: &str) -> &str {
        match self.cells.get(&column_key(column)) {
            Some(Cell::Stored(text) | Cell::Computed(text)) => text,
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
        match self.trimmed(column).trim_end_matches(".0") {
            "" => Ok(0),
            text => text.parse().map_err(|_| {
                let message = format!("{column}: {text:?} is not a whole number in plain digits");
                problem_at(self.line, message)
            }),
        }
    }

    /// The value of a binary column, which is `\x` and hex digits unless it is text.
    pub(crate) fn bytes(&self, column: &str) -> Vec<u8> {
        let text = self.text(column);
        let decoded = text
            .strip_prefix("\\x")
            .and_then(|digits| hex::decode(digits).ok());
        decoded.unwrap_or_else(|| text.into())
    }
}

/// A column's name in a form that is the same for `job_desc`, `JOB_DESC`, and the console's
/// `jobDesc`.
pub(crate) fn column_key(name: &str) -> String {
    name.trim().replace(['_', ' ', '"'], "").to_lowercase()
}
