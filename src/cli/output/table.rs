//! Aligned columns, printed a page at a time.

use anyhow::Result;
use unicode_width::UnicodeWidthStr;

use super::terminal::{escape_line, print_stderr, write_raw};

/// Columns aligned by their width on screen. One that is empty in every row is left out.
///
/// `COLUMNS` only makes the compiler check the length of each row. The work is in `Grid`, which is
/// compiled once.
pub(crate) struct Table<const COLUMNS: usize>(Grid);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(header: [&str; COLUMNS]) -> Self {
        Table(Grid::new(COLUMNS, Some(&header)))
    }

    pub(crate) fn row(&mut self, cells: [String; COLUMNS]) {
        self.0.push(&cells);
    }

    /// Prints the rows added since the last call, so a long list needs little memory.
    pub(crate) fn print(&mut self) -> Result<()> {
        write_raw(self.render().as_bytes())
    }

    /// Prints the remaining rows. If there never was a row, prints `if_empty` to standard error.
    pub(crate) fn finish(mut self, if_empty: &str) -> Result<()> {
        self.print()?;
        if self.0.widths.iter().all(|width| *width == 0) {
            print_stderr(if_empty);
        }
        Ok(())
    }

    fn render(&mut self) -> String {
        self.0.render()
    }
}

/// Prints labels and their values, leaving out the labels whose value is empty.
pub(crate) fn print_fields(fields: &[(&str, String)]) -> Result<()> {
    let mut grid = Grid::new(2, None);
    for (label, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        grid.push(&[format!("{label}:"), value.clone()]);
    }
    write_raw(grid.render().as_bytes())
}

struct Grid {
    header: Option<Vec<String>>,
    /// The rows that have not been printed yet.
    rows: Vec<Vec<String>>,
    /// The width of each column so far, which is zero until it has had a value.
    widths: Vec<usize>,
}

impl Grid {
    fn new(columns: usize, header: Option<&[&str]>) -> Grid {
        Grid {
            header: header.map(|titles| titles.iter().map(|title| title.to_string()).collect()),
            rows: Vec::new(),
            widths: vec![0; columns],
        }
    }

    fn push(&mut self, cells: &[String]) {
        let cells = cells.iter().map(|text| escape_line(text).into_owned());
        self.rows.push(cells.collect());
    }

    /// Takes the waiting rows as text. The header is repeated whenever a new column appears.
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
            for (value, width) in row
                .iter()
                .zip(&self.widths)
                .filter(|(_, width)| **width > 0)
            {
                let value = if value.is_empty() { "-" } else { value };
                line.push_str(value);
                line.push_str(&" ".repeat(width.saturating_sub(value.width()) + 2));
            }
            text.push_str(line.trim_end());
            text.push('\n');
        }
        text
    }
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
}
