//! The rows of `xxl_job_info` and `xxl_job_group`, from SQL, CSV or JSON.

use std::collections::BTreeMap;

use quorate_api::document::Problem;
use serde_json::value::RawValue;

use super::sql;
use crate::gather::Lines;
use crate::problem;

/// Database tools wrap their rows in at most this many lists and objects.
const JSON_DEPTH: usize = 4;
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Row {
    pub line: usize,
    /// By `column_key`. A null is empty.
    cells: BTreeMap<String, String>,
}

impl Row {
    pub fn new(line: usize, columns: &[String], values: impl Iterator<Item = String>) -> Row {
        let cells = columns.iter().map(|name| column_key(name)).zip(values);
        // In a join, the job's `id` comes before the group's.
        let cells = Vec::from_iter(cells).into_iter().rev().collect();
        Row { line, cells }
    }

    pub fn has(&self, column: &str) -> bool {
        self.cells.contains_key(&column_key(column))
    }

    pub fn is_job(&self) -> bool {
        self.has("job_group")
    }

    /// A join of the two tables is both.
    pub fn is_group(&self) -> bool {
        self.has("app_name")
    }

    /// An export of only some columns would give jobs that quietly never fire.
    pub fn check_columns(&self) -> Result<(), Problem> {
        let schedule = if self.has("job_cron") {
            "job_cron"
        } else {
            "schedule_type"
        };
        match [schedule, "trigger_status"]
            .into_iter()
            .find(|column| !self.has(column))
        {
            Some(column) => Err(problem(
                self.line,
                format!("there is no column {column}; export all of xxl_job_info"),
            )),
            None => Ok(()),
        }
    }

    /// Exactly as it was stored.
    pub fn text(&self, column: &str) -> &str {
        self.cells
            .get(&column_key(column))
            .map_or("", String::as_str)
    }

    pub fn word(&self, column: &str) -> &str {
        self.text(column).trim()
    }

    /// A null is 0.
    pub fn number(&self, column: &str) -> Result<i64, Problem> {
        match self.word(column).trim_end_matches(".0") {
            "" => Ok(0),
            text => text.parse().map_err(|_| {
                let message = format!("{column}: {text:?} is not a whole number in plain digits");
                problem(self.line, message)
            }),
        }
    }
}

/// The same for `job_desc`, `JOB_DESC`, and the console's `jobDesc`.
fn column_key(name: &str) -> String {
    name.trim().replace(['_', ' ', '"'], "").to_lowercase()
}

pub fn read(text: &str) -> Result<Vec<Row>, Problem> {
    if text.trim_start().starts_with(['[', '{']) {
        return json(text);
    }
    let is_statement = |line: &str| {
        let line = line.trim_start().to_uppercase();
        ["INSERT ", "REPLACE ", "CREATE TABLE"]
            .iter()
            .any(|word| line.starts_with(word))
    };
    let mut head = text.lines().take_while(|line| !is_statement(line));
    let separator = head.find_map(|line| {
        let splits = |separator: &u8| is_header(line.split(char::from(*separator)));
        SEPARATORS.into_iter().find(splits)
    });
    match separator {
        Some(separator) => table(text, separator),
        None => sql::read(text),
    }
}

fn is_header<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let keys = Vec::from_iter(cells.map(column_key));
    let has = |wanted: &str| keys.iter().any(|key| key == wanted);
    has("id") && (has("jobgroup") || has("appname"))
}

/// One table, or both, each under its own header.
fn table(text: &str, separator: u8) -> Result<Vec<Row>, Problem> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut columns, mut rows) = (Vec::<String>::new(), Vec::new());
    for record in reader.records() {
        let record = record.map_err(|error| problem(1, error.to_string()))?;
        // The reader's place is before any empty lines.
        let line = record.position().map_or(1, |place| {
            let rest = text.as_bytes().iter().skip(place.byte() as usize);
            place.line() as usize + rest.take_while(|byte| **byte == b'\n').count()
        });
        if is_header(record.iter()) {
            columns = record.iter().map(str::to_owned).collect();
        } else if !columns.is_empty() && record.iter().any(|cell| !cell.trim().is_empty()) {
            let (found, wanted) = (record.len(), columns.len());
            if found < wanted || record.iter().skip(wanted).any(|cell| !cell.is_empty()) {
                let message = format!(
                    "this row has {found} values, and its header {wanted}; \
                     export again with text in quotes, or with mysqldump"
                );
                return Err(problem(line, message));
            }
            // Spaces in a parameter count, unless the header shows that one follows each separator.
            let spaced = columns.iter().any(|name| name.starts_with(' '));
            let cells = record
                .iter()
                .map(|cell| if spaced { cell.trim_start() } else { cell });
            let values = cells.map(|cell| match cell {
                "NULL" | "\\N" => String::new(),
                cell => cell.to_owned(),
            });
            rows.push(Row::new(line, &columns, values));
        }
    }
    Ok(rows)
}

/// Any object with the columns of either table is a row, so every tool's wrapping is read.
fn json(text: &str) -> Result<Vec<Row>, Problem> {
    let lines = Lines::new(text);
    let line = |value: &RawValue| lines.at(value.get().as_ptr().addr() - text.as_ptr().addr());
    let mut level = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect::<serde_json::Result<Vec<&RawValue>>>()
        .map_err(|error| problem(error.line(), format!("this is not JSON: {error}")))?;
    let mut rows = Vec::new();
    for _ in 0..=JSON_DEPTH {
        for value in std::mem::take(&mut level) {
            if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value.get()) {
                level.extend(items);
            } else if let Ok(object) =
                serde_json::from_str::<BTreeMap<String, &RawValue>>(value.get())
            {
                if is_header(object.keys().map(String::as_str)) {
                    let columns = Vec::from_iter(object.keys().cloned());
                    rows.push(Row::new(
                        line(value),
                        &columns,
                        object.into_values().map(cell),
                    ));
                } else {
                    level.extend(object.into_values());
                }
            }
        }
    }
    Ok(rows)
}

fn cell(value: &RawValue) -> String {
    let text = serde_json::from_str::<Option<String>>(value.get());
    text.map_or_else(|_| value.get().to_owned(), Option::unwrap_or_default)
}
