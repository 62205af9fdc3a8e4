//! Reads the rows of `xxl_job_info` and `xxl_job_group` from an export in SQL, CSV or JSON.

use std::collections::BTreeSet;
use std::fmt;

use quorate_api::document::Diagnostic;
use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::budget::Budget;
use crate::collector::Collector;
use crate::row::{Row, column_key};
use crate::source::{LineIndex, problem_at};
use crate::sql::{self, Table};

/// Database tools wrap their rows in at most this many lists and objects.
const JSON_DEPTH: usize = 4;
const DELIMITERS: [u8; 4] = *b",;\t|";

/// Each table has the layout of XXL-JOB 2.3 to 3.4, then that of 3.5, and then that of 2.2.
const TABLES: [Table; 2] = [
    Table {
        name: "xxl_job_info",
        layouts: &[
            "id job_group job_desc add_time update_time author alarm_email schedule_type schedule_conf \
             misfire_strategy executor_route_strategy executor_handler executor_param \
             executor_block_strategy executor_timeout executor_fail_retry_count glue_type glue_source \
             glue_remark glue_updatetime child_jobid trigger_status trigger_last_time trigger_next_time",
            "id job_group name author alarm_email schedule_type schedule_conf misfire_strategy \
             executor_route_strategy executor_handler executor_param executor_block_strategy \
             executor_timeout executor_fail_retry_count glue_type glue_source glue_remark \
             glue_updatetime child_jobid trigger_status trigger_last_time trigger_next_time add_time \
             update_time",
            "id job_group job_cron job_desc add_time update_time author alarm_email \
             executor_route_strategy executor_handler executor_param executor_block_strategy \
             executor_timeout executor_fail_retry_count glue_type glue_source glue_remark \
             glue_updatetime child_jobid trigger_status trigger_last_time trigger_next_time",
        ],
        is_plausible: |row| row.number("executor_timeout").is_ok(),
    },
    Table::new(
        "xxl_job_group",
        &[
            "id app_name title address_type address_list update_time",
            "id app_name name address_type address_list access_token update_time",
            "id app_name title address_type address_list",
        ],
    ),
];

/// An export is JSON if it opens with a bracket, CSV if a header comes before any SQL statement,
/// and otherwise SQL.
pub(super) fn read(text: &str, collector: &mut Collector) -> Result<Vec<Row>, Diagnostic> {
    if text.trim_start().starts_with(['[', '{']) {
        return from_json(text);
    }
    let is_statement = |line: &str| {
        let line = line.trim_start().to_uppercase();
        ["INSERT ", "REPLACE ", "COPY ", "CREATE TABLE"]
            .iter()
            .any(|word| line.starts_with(word))
    };
    let mut head = text.lines().take_while(|line| !is_statement(line));
    let delimiter = head.find_map(|line| {
        let splits = |delimiter: &u8| is_header(line.split(char::from(*delimiter)));
        DELIMITERS.into_iter().find(splits)
    });
    match delimiter {
        Some(delimiter) => from_csv(text, delimiter),
        None => sql::read(text, &TABLES, collector),
    }
}

fn is_header<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let keys = Vec::from_iter(cells.map(column_key));
    let has = |wanted: &str| keys.iter().any(|key| key == wanted);
    has("id") && (has("jobgroup") || has("appname"))
}

/// Reads CSV that holds one table, or both, each under its own header.
fn from_csv(text: &str, delimiter: u8) -> Result<Vec<Row>, Diagnostic> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut columns, mut rows) = (Vec::<String>::new(), Vec::new());
    let (mut record, budget) = (
        csv::StringRecord::new(),
        Budget::for_copies("the names of columns"),
    );
    while (reader.read_record(&mut record)).map_err(|error| problem_at(1, error.to_string()))? {
        // A record's position is before any empty lines that precede it.
        let line = record.position().map_or(1, |position| {
            let rest = text.as_bytes().iter().skip(position.byte() as usize);
            position.line() as usize + rest.take_while(|byte| **byte == b'\n').count()
        });
        if is_header(record.iter()) {
            columns = record.iter().map(str::to_owned).collect();
        } else if !columns.is_empty() && record.iter().any(|cell| !cell.trim().is_empty()) {
            // Spaces in a parameter count, unless the header shows that one follows each separator.
            let spaced = columns.iter().any(|name| name.starts_with(' '));
            let start = record.position().map_or(0, csv::Position::byte) as usize;
            let written = &text[start..reader.position().byte() as usize];
            check_quotes(written.trim_matches(['\n', '\r']), delimiter.into(), spaced)
                .map_err(|why| problem_at(line, why))?;
            budget.charge_at(line, columns.iter().map(String::len).sum())?;
            let (found, wanted) = (record.len(), columns.len());
            if found < wanted || record.iter().skip(wanted).any(|cell| !cell.is_empty()) {
                let message = format!(
                    "this row has {found} values, and its header {wanted}; \
                     export again with text in quotes, or with mysqldump"
                );
                return Err(problem_at(line, message));
            }
            let cells = record
                .iter()
                .map(|cell| if spaced { cell.trim_start() } else { cell });
            let values = cells.map(|cell| match cell {
                "NULL" | "\\N" => String::new(),
                cell => cell.to_owned(),
            });
            Row::new(line, &columns, values).add_to(&mut rows)?;
        }
    }
    Ok(rows)
}

/// The reader of CSV makes some value of any quotes, so a row's are checked as they were written.
fn check_quotes(mut row: &str, delimiter: char, spaced: bool) -> Result<(), &'static str> {
    loop {
        if spaced && row.starts_with(' ') && row.trim_start_matches(' ').starts_with('"') {
            return Err("a space comes before a value's opening quote; export again without it");
        }
        let is_quoted = row.starts_with('"');
        // A doubled quote reads as two texts side by side.
        while let Some(within) = row.strip_prefix('"') {
            (_, row) = within
                .split_once('"')
                .ok_or("a quote in this row is never closed")?;
        }
        if is_quoted && !row.is_empty() && !row.starts_with(delimiter) {
            return Err(
                "a value in this row goes on after its closing quote; close each quote, \
                and write one within a value as \"\", not as \\\"",
            );
        }
        match row.split_once(delimiter) {
            Some((_, rest)) => row = rest,
            None => return Ok(()),
        }
    }
}

/// Reads the members of an object in order. A map would keep only the last with each key.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = (Vec<String>, Vec<&'a RawValue>);

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry::<String, &RawValue>().transpose()).collect()
    }
}

/// Any object with the columns of either table is a row, so every tool's wrapping is read.
fn from_json(text: &str) -> Result<Vec<Row>, Diagnostic> {
    let lines = LineIndex::new(text);
    let line = |value: &RawValue| lines.at(value.get().as_ptr().addr() - text.as_ptr().addr());
    let mut level = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect::<serde_json::Result<Vec<&RawValue>>>()
        .map_err(|error| problem_at(error.line(), format!("this is not JSON: {error}")))?;
    let mut rows = Vec::new();
    for _ in 0..=JSON_DEPTH {
        for value in std::mem::take(&mut level) {
            if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value.get()) {
                level.extend(items);
            } else if let Ok((keys, values)) =
                serde_json::Deserializer::from_str(value.get()).deserialize_map(Members)
            {
                let mut seen = BTreeSet::new();
                if let Some((key, second)) =
                    keys.iter().zip(&values).find(|(key, _)| !seen.insert(*key))
                {
                    return Err(problem_at(
                        line(second),
                        format!("the key {key:?} is repeated"),
                    ));
                }
                if is_header(keys.iter().map(String::as_str)) {
                    Row::new(line(value), &keys, values.into_iter().map(cell)).add_to(&mut rows)?;
                } else {
                    level.extend(values);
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
