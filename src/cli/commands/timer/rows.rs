//! Splits a file of timers into rows with their line numbers: JSON lines, a JSON array, or CSV.
//! It holds one row at a time.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use quorate_api::document::{from_json, optional_text, unknown};
use quorate_model::limits::TIMER_ROW_BYTES;
use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

const COLUMNS: [&str; 9] = [
    "key", "at", "in", "cron", "timezone", "dialect", "payload", "expires", "version",
];
const DELIMITERS: [u8; 4] = *b",;\t|";
/// A title and the like may take this many lines above the header.
const HEADER_LINES: usize = 20;
/// The `csv` crate silently takes the end of the file for a closing quote. This row is appended to
/// the input: if it turns up inside a cell, a quote was left open.
const SENTINEL_ROW: &str = "\n\0end";

/// A timer as the file spells it.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the fields of a timer")]
pub(super) struct Row {
    #[serde(with = "optional_text")]
    pub(super) key: Option<String>,
    #[serde(with = "optional_text")]
    pub(super) at: Option<String>,
    #[serde(with = "optional_text")]
    pub(super) r#in: Option<String>,
    pub(super) cron: Option<String>,
    pub(super) timezone: Option<String>,
    pub(super) dialect: Option<String>,
    pub(super) payload: Option<String>,
    #[serde(with = "optional_text")]
    pub(super) expires: Option<String>,
    #[serde(with = "optional_text")]
    pub(super) version: Option<String>,
}

/// A callback for each row, or what is wrong with it, with the line that it starts on.
pub(super) type OnRow<'a> = &'a mut dyn FnMut(u64, Result<Row, String>);

/// An error that stops the reading, as its line and its message.
#[derive(Debug, PartialEq)]
pub(super) struct ReadError(pub u64, pub String);

/// Calls `on_row` for every row. Returns how many lines of text it skipped above a CSV header.
pub(super) fn read(
    input: impl Read,
    ignored: &[String],
    on_row: OnRow,
) -> Result<usize, ReadError> {
    let mut input = BufReader::new(input);
    let start = input
        .fill_buf()
        .map_err(|error| ReadError(1, error.to_string()))?;
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    let (bom_length, first) = (
        start.len() - text.len(),
        text.trim_ascii_start().first().copied(),
    );
    input.consume(bom_length);
    let position = Position::default();
    let input = LineReader {
        input,
        position: &position,
        after_cr: false,
    };
    match first {
        Some(b'[') => json_array(input, &position, on_row).map(|()| 0),
        Some(b'{') => json_lines(BufReader::new(input), &position, on_row).map(|()| 0),
        _ => csv_rows(BufReader::new(input), &position, ignored, on_row),
    }
}

/// How far the input has been read. It is shared, because a parser owns the reader.
#[derive(Default)]
struct Position {
    line_ends: Cell<u64>,
    /// Bytes read since the last row ended.
    bytes: Cell<usize>,
}

/// A reader that turns every line end into `\n`, counts the lines, and fails once a row is too
/// long.
struct LineReader<'a, R> {
    input: R,
    position: &'a Position,
    after_cr: bool,
}

impl<R: Read> Read for LineReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Position { line_ends, bytes } = self.position;
        if bytes.get() > TIMER_ROW_BYTES {
            let message =
                format!("this row is over {TIMER_ROW_BYTES} bytes; is a quote left open?");
            return Err(io::Error::other(message));
        }
        loop {
            let (length, mut kept) = (self.input.read(buffer)?, 0);
            for index in 0..length {
                let byte = buffer[index];
                if !(std::mem::replace(&mut self.after_cr, byte == b'\r') && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    line_ends.update(|count| count + u64::from(buffer[kept] == b'\n'));
                    kept += 1;
                }
            }
            bytes.update(|count| count + kept);
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}

fn json_row(json: &[u8]) -> Result<Row, String> {
    match json.trim_ascii_start().first() {
        Some(b'{') => from_json(json).map_err(|invalid| invalid.to_string().replace("line 1 ", "")),
        _ => Err(r#"expected a timer such as {"key": "a", "at": "2027-01-31T09:00:00Z"}"#.into()),
    }
}

fn json_lines(input: impl BufRead, position: &Position, on_row: OnRow) -> Result<(), ReadError> {
    for (line, text) in (1..).zip(input.split(b'\n')) {
        let text = text.map_err(|error| ReadError(line, error.to_string()))?;
        position.bytes.set(0);
        if !text.trim_ascii().is_empty() {
            on_row(line, json_row(&text));
        }
    }
    Ok(())
}

fn json_array(input: impl Read, position: &Position, on_row: OnRow) -> Result<(), ReadError> {
    struct Items<'a, 'b>(&'a Position, OnRow<'b>);

    impl<'de> Visitor<'de> for Items<'_, '_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("a list of timers")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
            let Items(position, on_row) = self;
            while let Some(item) = items.next_element::<Box<RawValue>>()? {
                let line = 1 + position.line_ends.get() - line_ends(item.get().as_bytes());
                position.bytes.set(0);
                on_row(line, json_row(item.get().as_bytes()));
            }
            Ok(())
        }
    }

    let mut json = serde_json::Deserializer::from_reader(input);
    (json
        .deserialize_seq(Items(position, on_row))
        .and_then(|()| json.end()))
    .map_err(|error| {
        ReadError(
            1 + position.line_ends.get(),
            format!("not valid JSON: {error}"),
        )
    })
}

fn line_ends(text: &[u8]) -> u64 {
    text.iter().filter(|byte| **byte == b'\n').count() as u64
}

fn csv_reader<R: Read>(input: R, delimiter: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(input)
}

struct Header {
    line: u64,
    delimiter: u8,
    names: Vec<String>,
    /// Whether it has a space after each delimiter. Such a space is then no part of a payload.
    spaced: bool,
    /// Lines above it that were not blank, nor Excel's `sep=`.
    titles: usize,
}

impl Header {
    /// The header is the first line with a column named `key`, and that settles the delimiter.
    fn find(input: &mut impl BufRead) -> Result<Header, ReadError> {
        let (mut delimiters, mut titles) = (DELIMITERS.to_vec(), 0);
        for (line, text) in (1..).zip(input.split(b'\n')).take(HEADER_LINES) {
            let text = text.map_err(|error| ReadError(line, error.to_string()))?;
            let text = utf8(&text)
                .map_err(|message| ReadError(line, message))?
                .to_lowercase();
            if let [b's', b'e', b'p', b'=', stated] = text.trim_matches('"').as_bytes() {
                delimiters = vec![*stated];
                continue;
            }
            for delimiter in delimiters.iter().copied() {
                let record = csv_reader(text.as_bytes(), delimiter)
                    .into_records()
                    .flatten()
                    .next();
                let names = record.iter().flatten().map(|name| name.trim().to_owned());
                let names: Vec<String> = names.collect();
                if names.iter().any(|name| name == "key") {
                    return Ok(Header {
                        line,
                        delimiter,
                        names,
                        spaced: text.contains(&format!("{} ", char::from(delimiter))),
                        titles,
                    });
                }
            }
            titles += usize::from(text.contains(char::is_alphanumeric));
        }
        let message =
            "found no header; CSV starts with a row such as key,at,payload, and JSON with { or [";
        Err(ReadError(1, message.to_owned()))
    }

    /// A column that is not understood may be a mistyped one, so it is never dropped unasked.
    fn check(&self, ignored: &[String]) -> Result<(), String> {
        for (index, name) in self.names.iter().enumerate() {
            if name.is_empty() || ignored.contains(name) {
                continue;
            } else if !COLUMNS.contains(&name.as_str()) {
                let unknown = unknown("column", name, &COLUMNS);
                return Err(format!(
                    "{unknown} (to leave it out, add --ignore-column {name:?})"
                ));
            } else if self.names[..index].contains(name) {
                return Err(format!("two columns are named {name:?}"));
            }
        }
        match self
            .names
            .iter()
            .any(|name| matches!(name.as_str(), "at" | "in" | "cron"))
        {
            true => Ok(()),
            false => Err("no column is named \"at\", \"in\" or \"cron\"".to_owned()),
        }
    }

    fn row(&self, record: &csv::ByteRecord, ignored: &[String]) -> Result<Row, String> {
        let mut row = Row::default();
        for (index, cell) in record.iter().enumerate() {
            let (name, cell) = (self.names.get(index), utf8(cell)?);
            if cell.trim().is_empty() || name.is_some_and(|name| ignored.contains(name)) {
                continue;
            }
            let trimmed = Some(cell.trim().to_owned());
            match name.map(String::as_str) {
                Some("key") if is_rounded(cell.trim()) => {
                    return Err(format!(
                        "a spreadsheet has rounded the key to {cell}; format the column as text"
                    ));
                }
                Some("key") => row.key = trimmed,
                Some("at") => row.at = trimmed,
                Some("in") => row.r#in = trimmed,
                Some("cron") => row.cron = trimmed,
                Some("timezone") => row.timezone = trimmed,
                Some("dialect") => row.dialect = trimmed,
                Some("payload") if self.spaced && cell.starts_with(" \"") => {
                    return Err("remove the space before the payload's opening quote".to_owned());
                }
                Some("payload") if self.spaced => row.payload = trimmed,
                Some("payload") => row.payload = Some(cell.to_owned()),
                Some("expires") => row.expires = trimmed,
                // Data frames write a column with gaps as fractions.
                Some("version") => {
                    row.version = Some(cell.trim().trim_end_matches(".0").to_owned())
                }
                _ => {
                    let (column, delimiter) = (index + 1, char::from(self.delimiter));
                    return Err(format!(
                        "column {column} has a value but no name in the header; a cell that holds {delimiter:?} needs quotes"
                    ));
                }
            }
        }
        Ok(row)
    }
}

fn csv_rows(
    mut input: impl BufRead,
    position: &Position,
    ignored: &[String],
    on_row: OnRow,
) -> Result<usize, ReadError> {
    let ignored: Vec<String> = ignored
        .iter()
        .map(|name| name.trim().to_lowercase())
        .collect();
    let header = Header::find(&mut input)?;
    header
        .check(&ignored)
        .map_err(|message| ReadError(header.line, message))?;
    let mut records = csv_reader(input.chain(SENTINEL_ROW.as_bytes()), header.delimiter);
    let mut record = csv::ByteRecord::new();
    loop {
        let next_line = header.line + records.position().line();
        let more = records.read_byte_record(&mut record);
        let more = more.map_err(|error| ReadError(next_line, error.to_string()))?;
        position.bytes.set(0);
        let text = record.as_slice();
        // Counted back from its end, since the blank lines before a record are part of its position.
        let after = header.line + records.position().line() - line_ends(text);
        if text.ends_with(SENTINEL_ROW.as_bytes()) {
            return Err(ReadError(
                after,
                "a quote in this row is never closed".to_owned(),
            ));
        } else if !more || text == SENTINEL_ROW.trim_start().as_bytes() {
            return Ok(header.titles);
        } else if !text.trim_ascii().is_empty() {
            on_row(after - 1, header.row(&record, &ignored));
        }
    }
}

fn utf8(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes)
        .map_err(|_| "this is not UTF-8 text; save the file as \"CSV UTF-8\"".to_owned())
}

/// Whether a key looks like `1.23457E+17`, which a spreadsheet makes of a long id. Many ids round
/// to the same one, so their timers would replace each other.
fn is_rounded(key: &str) -> bool {
    key.contains("E+") && key.replace(',', ".").parse::<f64>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row as `line key at payload`, then what stopped the reading.
    fn rows(text: impl AsRef<[u8]>) -> Vec<String> {
        let mut seen = Vec::new();
        let result = read(text.as_ref(), &["Room".to_owned()], &mut |line, row| {
            let row = row.map(|row| [row.key, row.at, row.payload].map(Option::unwrap_or_default));
            seen.push(format!(
                "{line} {}",
                row.map_or_else(|error| error, |row| row.join(" "))
            ));
        });
        seen.extend(
            result
                .err()
                .map(|ReadError(line, message)| format!("{line} {message}")),
        );
        seen
    }

    #[test]
    fn every_way_of_saving_gives_the_same_rows_and_true_lines() {
        for text in [
            "\nkey,at,payload\na,T,\"x\ny\"\n\nb,U\n",
            "\u{feff}sep=;\r\nKey;AT ;Payload\r\na;T;\"x\r\ny\"\r\n;;\r\nb;U;",
            "Reminders\t\t\rpayload\tat\tkey\troom\t\r\"x\ry\"\tT\t a\t7\t\r\r\tU\tb\r\r",
            "\n\n{\"key\":\"a\",\"at\":\"T\",\"payload\":\"x\\ny\"}\r\n\n\n{\"key\":\"b\",\"at\":\"U\"}",
            "\u{feff}\n[\n{\"key\":\"a\",\"at\":\"T\",\n\"payload\":\"x\\ny\"},\n\n{\"key\":\"b\",\"at\":\"U\"}]\n",
        ] {
            assert_eq!(rows(text), ["3 a T x\ny", "6 b U "], "{text:?}");
        }
    }

    #[test]
    fn a_payload_keeps_its_spaces_unless_the_header_is_spaced_too() {
        assert_eq!(rows("key,at,payload\na, T, x"), ["2 a T  x"]);
        assert_eq!(rows("key, at, payload\na, T, x"), ["2 a T x"]);
        assert!(rows("key, at, payload\na, T, \"x\"")[0].contains("remove the space"));
    }

    #[test]
    fn mistakes_name_their_line() {
        let long = format!("key,at\na,T\nb,\"{}", "x\n".repeat(TIMER_ROW_BYTES));
        for (text, expected) in [
            (&b"a,T\nb,U\n"[..], "1 found no header"),
            (
                b"key,at,paylod\n",
                "1 unknown column \"paylod\"; did you mean \"payload\"?",
            ),
            (b"key,at,At\n", "1 two columns"),
            (
                b"key,at,payload\na,T,x,y\n",
                "2 column 4 has a value but no name",
            ),
            (
                b"key,at,payload\na,T,x\nb,T,\"open\nc,T,y\n",
                "3 a quote in this row is never closed",
            ),
            (b"key,at,payload\na,T,caf\xe9\n", "2 this is not UTF-8"),
            (
                b"key,at\n1.23457E+17,T\n",
                "2 a spreadsheet has rounded the key",
            ),
            (b"{\"key\":\"a\"}\n{\"ky\":\"b\"}\n", "2 ky: unknown key"),
            (b"[{\"key\":\"a\"},\n", "2 not valid JSON"),
            (long.as_bytes(), "3 this row is over"),
        ] {
            let last = rows(text).pop().unwrap();
            assert!(last.starts_with(expected), "{last}");
        }
    }
}
