//! YAML, JSON and properties as Spring sees them: flat lists of dotted keys.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::document::Diagnostic;
use quorate_model::limits;
use saphyr_parser::{Event, Parser, ScalarStyle};
use serde_json::value::RawValue;

use crate::budget::Budget;
use crate::source::{LineIndex, problem_at};

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) key: String,
    pub(crate) value: String,
    pub(crate) line: usize,
}

/// Properties, and merges of YAML, may repeat a key. The later entry then wins.
pub(crate) type Document = Vec<Entry>;

/// A key under Spring's relaxed binding, which is the same for `shardingTotalCount`,
/// `sharding-total-count` and `sharding_total_count`.
pub(crate) fn relaxed(key: &str) -> String {
    key.replace(['-', '_', '[', ']'], "").to_lowercase()
}

/// Reads any of the three formats. Standard input has no file name, so the first line that is not a
/// comment tells which it is.
pub(crate) fn read(text: &str) -> Result<Vec<Document>, Diagnostic> {
    let budget = Budget::new("keys and aliases", limits::IMPORT_EXPANDED_BYTES);
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(['#', '!']));
    match first.and_then(|line| line.chars().find(|c| "{[=:".contains(*c)).zip(Some(line))) {
        Some((_, line)) if line.starts_with(['{', '[']) => json(text, &budget),
        Some(('=' | '[', _)) => properties(text),
        _ => YamlFlattener::new(text, 0, &budget).documents(),
    }
}

/// Reads JSON objects, one after another or in lists. Each is then parsed as YAML, of which JSON is
/// a subset, because that parser reports the line of every key.
fn json(text: &str, budget: &Budget) -> Result<Vec<Document>, Diagnostic> {
    let (lines, mut documents) = (LineIndex::new(text), Vec::new());
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value
            .map_err(|error| problem_at(error.line(), format!("this is not JSON: {error}")))?;
        let objects: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or(vec![value]);
        for object in objects.into_iter().map(RawValue::get) {
            let line = lines.at(object.as_ptr().addr() - text.as_ptr().addr());
            documents.extend(YamlFlattener::new(object, line - 1, budget).documents()?);
        }
    }
    Ok(documents)
}

/// Reads the format of `java.util.Properties`, with the `#---` between documents that Spring adds.
pub(crate) fn properties(text: &str) -> Result<Vec<Document>, Diagnostic> {
    let (mut documents, mut document) = (Vec::new(), Vec::new());
    let mut lines = (1..).zip(text.lines().map(str::trim_start));
    while let Some((line, text)) = lines.next() {
        if matches!(text.trim_end(), "#---" | "!---") {
            documents.push(std::mem::take(&mut document));
        }
        if text.is_empty() || text.starts_with(['#', '!']) {
            continue;
        }
        let (mut whole, mut last) = (text.to_owned(), text);
        while (last.len() - last.trim_end_matches('\\').len()) % 2 == 1 {
            whole.pop();
            last = lines.next().map_or("", |(_, text)| text);
            whole.push_str(last);
        }
        let mut escaped = false;
        let end = whole.find(|c: char| {
            let ends = !escaped && (c.is_whitespace() || "=:".contains(c));
            escaped = !escaped && c == '\\';
            ends
        });
        let (key, rest) = whole.split_at(end.unwrap_or(whole.len()));
        let rest = rest.trim_start();
        let value = rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start();
        let (key, value) = (unescape(key).zip(unescape(value)))
            .ok_or_else(|| problem_at(line, "\\u needs the four hex digits of a character"))?;
        document.push(Entry { key, value, line });
    }
    documents.push(document);
    Ok(documents)
}

/// Undoes Java's escapes. `\u` gives a UTF-16 unit, so one character may take two of them.
fn unescape(text: &str) -> Option<String> {
    let (mut units, mut characters) = (Vec::new(), text.chars());
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next()? {
                'u' => {
                    let digits = String::from_iter(characters.by_ref().take(4));
                    let unit = u16::from_str_radix(&digits, 16).ok();
                    units.push(unit.filter(|_| digits.len() == 4)?);
                    continue;
                }
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'f' => '\x0c',
                other => other,
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).ok()
}

/// Flattens YAML from the parser's events, which carry the line numbers that a loaded tree would
/// lose.
struct YamlFlattener<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    lines_above: usize,
    anchors: BTreeMap<usize, Document>,
    budget: &'a Budget,
}

impl<'a> YamlFlattener<'a> {
    fn new(text: &'a str, lines_above: usize, budget: &'a Budget) -> YamlFlattener<'a> {
        YamlFlattener {
            parser: Parser::new_from_str(text),
            lines_above,
            anchors: BTreeMap::new(),
            budget,
        }
    }

    fn documents(mut self) -> Result<Vec<Document>, Diagnostic> {
        let mut documents = Vec::new();
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(documents),
                (Event::DocumentStart(_), _) => documents.extend(self.node(0)?),
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Diagnostic> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, self.lines_above + span.start.line())),
            Some(Err(error)) => {
                let line = self.lines_above + error.marker().line();
                Err(problem_at(
                    line,
                    format!("this is not YAML: {}", error.info()),
                ))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    /// The entries of the next value, with keys relative to it. Returns `None` at the end of a
    /// collection.
    fn node(&mut self, depth: usize) -> Result<Option<Document>, Diagnostic> {
        let (event, line) = self.next()?;
        if depth > limits::IMPORT_DEPTH {
            let most = limits::IMPORT_DEPTH;
            return Err(problem_at(
                line,
                format!("this is nested more than {most} deep"),
            ));
        }
        let (entries, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain && matches!(&*text, "~" | "null");
                let value = if is_null {
                    String::new()
                } else {
                    text.into_owned()
                };
                let key = String::new();
                (vec![Entry { key, value, line }], anchor)
            }
            Event::Alias(anchor) => {
                let entries = self.anchors.get(&anchor).cloned().unwrap_or_default();
                (self.prefixed("", entries)?, 0)
            }
            Event::MappingStart(anchor, _) => (self.mapping(depth + 1)?, anchor),
            Event::SequenceStart(anchor, _) => {
                let (mut entries, mut index) = (Vec::new(), 0);
                while let Some(item) = self.node(depth + 1)? {
                    entries.extend(self.prefixed(&index.to_string(), item)?);
                    index += 1;
                }
                (entries, anchor)
            }
            _ => return Ok(None),
        };
        if anchor > 0 {
            self.anchors.insert(anchor, entries.clone());
        }
        Ok(Some(entries))
    }

    fn mapping(&mut self, depth: usize) -> Result<Document, Diagnostic> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        let mut keys = BTreeSet::new();
        while let Some(key) = self.node(depth)? {
            let key = self.prefixed("", key)?;
            if let [Entry { value, line, .. }] = &key[..]
                && value != "<<"
                && !keys.insert(value.clone())
            {
                let message = format!(
                    "the key {value:?} is repeated; if another object starts here, put --- before it"
                );
                return Err(problem_at(*line, message));
            }
            let is_list = matches!(self.parser.peek(), Some(Ok((Event::SequenceStart(..), _))));
            let mut value = self.node(depth)?.unwrap_or_default();
            if let Some(merge) = key.first().filter(|key| key.value == "<<") {
                // A remark on a job must point at the job, not at what it shares with others.
                value.iter_mut().for_each(|entry| entry.line = merge.line);
            }
            match key.first().map_or("", |key| key.value.as_str()) {
                // Of several mappings that are merged, the first wins.
                "<<" if is_list => merged.extend(value.into_iter().rev().filter_map(|entry| {
                    let key = entry.key.split_once('.')?.1.to_owned();
                    Some(Entry { key, ..entry })
                })),
                "<<" => merged.extend(self.prefixed("", value)?),
                key => own.extend(self.prefixed(key, value)?),
            }
        }
        merged.extend(own);
        Ok(merged)
    }

    /// Puts `outer` before the key of each entry, and charges the entries to the budget.
    fn prefixed(&self, outer: &str, mut entries: Document) -> Result<Document, Diagnostic> {
        for entry in &mut entries {
            let dot = if outer.is_empty() || entry.key.is_empty() {
                ""
            } else {
                "."
            };
            entry.key = format!("{outer}{dot}{}", entry.key);
            let size = size_of::<Entry>() + entry.key.len() + entry.value.len();
            self.budget.charge_at(entry.line, size)?;
        }
        Ok(entries)
    }
}
