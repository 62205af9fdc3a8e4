//! A job file, which is TOML with `[[job]]`, `[[calendar]]`, `[[pool]]` and `[[namespace]]` tables.
//!
//! Parsing reports each bad table with its line. Writing keeps the order of the documents' fields.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use quorate_model::{DEFAULT_NAMESPACE, Key, Name, limits};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::calendar::CalendarDoc;
use super::error::{Diagnostic, FieldError, FileError, join_path, printable};
use super::job::JobDoc;
use super::namespace::NamespaceDoc;
use super::pool::PoolDoc;
use super::read::{self, SourceMap};
use super::sections::{Section, sections};
use super::spec::Defaults;

/// A list that is wider than this is written one item a line.
const LIST_WIDTH: usize = 80;

const HEADERS: [&str; 4] = [
    JobDoc::HEADER,
    CalendarDoc::HEADER,
    PoolDoc::HEADER,
    NamespaceDoc::HEADER,
];

#[derive(Clone, Debug, Default)]
pub struct JobFile {
    pub jobs: Vec<JobDoc>,
    pub calendars: Vec<CalendarDoc>,
    pub pools: Vec<PoolDoc>,
    pub namespaces: Vec<NamespaceDoc>,
    /// Empty unless the file was parsed.
    source: Source,
}

/// The file's text, in which a table is found again if the cluster refuses it.
#[derive(Clone, Debug, Default)]
struct Source {
    file_name: String,
    text: String,
    /// For each header, each table's section, and its index among that header's tables there.
    places: BTreeMap<&'static str, Vec<(Section, usize)>>,
}

/// The tables of one kind that have been read so far.
struct Tables<T: Table> {
    docs: Vec<T>,
    places: Vec<(Section, usize)>,
    /// Bad ones included.
    count: usize,
    /// The line of each name.
    names: BTreeMap<T::Identity, usize>,
}

/// One kind of table in the file.
trait Table: DeserializeOwned {
    const HEADER: &str;
    /// In a cluster, and so in a file.
    const MOST: usize;

    /// What no two tables of this kind may share.
    type Identity: Ord;

    /// Makes every check that needs no cluster.
    fn check(&self) -> Result<Self::Identity, FieldError>;
}

impl Table for JobDoc {
    const HEADER: &str = "job";
    const MOST: usize = limits::JOBS;
    type Identity = Key;

    fn check(&self) -> Result<Key, FieldError> {
        let mut job = self.clone();
        // Whether a cron expression fires between `start` and `end` depends on the time zone. If
        // the job names none, only the cluster knows it, so that check is left to the cluster.
        let in_order = job.end.is_none() || job.start <= job.end;
        if job.cron.is_some() && job.timezone.is_none() && in_order {
            (job.start, job.end) = (None, None);
        }
        Ok(job.into_spec(&Defaults::default())?.0.key)
    }
}

impl Table for CalendarDoc {
    const HEADER: &str = "calendar";
    const MOST: usize = limits::CALENDARS;
    type Identity = Key;

    fn check(&self) -> Result<Key, FieldError> {
        Ok(self.clone().into_calendar(DEFAULT_NAMESPACE)?.0)
    }
}

impl Table for PoolDoc {
    const HEADER: &str = "pool";
    const MOST: usize = limits::POOLS;
    type Identity = Name;

    fn check(&self) -> Result<Name, FieldError> {
        Ok(self.clone().into_pool()?.0)
    }
}

impl Table for NamespaceDoc {
    const HEADER: &str = "namespace";
    const MOST: usize = limits::NAMESPACES;
    type Identity = Name;

    fn check(&self) -> Result<Name, FieldError> {
        Ok(self.clone().into_settings()?.0)
    }
}

impl JobFile {
    pub fn new(jobs: Vec<JobDoc>, calendars: Vec<CalendarDoc>) -> JobFile {
        JobFile {
            jobs,
            calendars,
            ..JobFile::default()
        }
    }

    pub fn with_pools(self, pools: Vec<PoolDoc>) -> JobFile {
        JobFile { pools, ..self }
    }

    pub fn with_namespaces(self, namespaces: Vec<NamespaceDoc>) -> JobFile {
        JobFile { namespaces, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
            && self.calendars.is_empty()
            && self.pools.is_empty()
            && self.namespaces.is_empty()
    }

    /// Checks every table, and reports the bad ones in the order of the file, up to a limit.
    pub fn parse(text: &str, file_name: &str) -> Result<JobFile, FileError> {
        // A file saved with CRLF must not put carriage returns into a multi-line shell script.
        let text = (text.strip_prefix('\u{feff}').unwrap_or(text)).replace("\r\n", "\n");
        let (mut jobs, mut calendars, mut pools, mut namespaces) =
            (Tables::new(), Tables::new(), Tables::new(), Tables::new());
        let mut problems = Vec::new();
        for section in sections(&text, &HEADERS) {
            match parse_section(&text, &section) {
                Ok((lines, mut top)) => {
                    jobs.take_from(&mut top, &section, &lines, &mut problems);
                    calendars.take_from(&mut top, &section, &lines, &mut problems);
                    pools.take_from(&mut top, &section, &lines, &mut problems);
                    namespaces.take_from(&mut top, &section, &lines, &mut problems);
                    let keys = top.keys().take(limits::FILE_ERRORS + 1);
                    problems.extend(keys.map(|key| unknown_key(key.get_ref(), &lines)));
                }
                Err(problem) => problems.push(problem),
            }
            if problems.len() > limits::FILE_ERRORS {
                break;
            }
        }
        if !problems.is_empty() {
            return Err(first_problems(file_name, problems));
        }
        let places = [
            jobs.places,
            calendars.places,
            pools.places,
            namespaces.places,
        ];
        Ok(JobFile {
            jobs: jobs.docs,
            calendars: calendars.docs,
            pools: pools.docs,
            namespaces: namespaces.docs,
            source: Source {
                file_name: file_name.to_owned(),
                text,
                places: HEADERS.into_iter().zip(places).collect(),
            },
        })
    }

    /// Finds the line for an error that the cluster reported about `jobs[index]`.
    pub fn job_error(&self, index: usize, invalid: &FieldError) -> FileError {
        let name = self.jobs.get(index).and_then(|job| job.name.as_deref());
        self.source.error::<JobDoc>(index, name, invalid)
    }

    /// Finds the line for an error that the cluster reported about `calendars[index]`.
    pub fn calendar_error(&self, index: usize, invalid: &FieldError) -> FileError {
        let name = (self.calendars.get(index)).and_then(|doc| doc.name.as_deref());
        self.source.error::<CalendarDoc>(index, name, invalid)
    }

    /// Finds the line for an error that the cluster reported about `pools[index]`.
    pub fn pool_error(&self, index: usize, invalid: &FieldError) -> FileError {
        let name = self.pools.get(index).and_then(|doc| doc.name.as_deref());
        self.source.error::<PoolDoc>(index, name, invalid)
    }

    /// Finds the line for an error that the cluster reported about `namespaces[index]`.
    pub fn namespace_error(&self, index: usize, invalid: &FieldError) -> FileError {
        let name = (self.namespaces.get(index)).and_then(|doc| doc.name.as_deref());
        self.source.error::<NamespaceDoc>(index, name, invalid)
    }

    /// Jobs come last, since they name the others. What only the cluster sets is left out.
    pub fn to_toml(&self) -> String {
        let namespaces = self.namespaces.iter().map(write_table);
        let pools = self.pools.iter().map(write_table);
        let calendars = self.calendars.iter().map(write_table);
        let jobs = self.jobs.iter().map(|job| {
            write_table(&JobDoc {
                revision: None,
                next_at: None,
                ..job.clone()
            })
        });
        Vec::from_iter(namespaces.chain(pools).chain(calendars).chain(jobs)).join("\n")
    }
}

impl Source {
    fn error<T: Table>(&self, index: usize, name: Option<&str>, invalid: &FieldError) -> FileError {
        let line = || {
            let (section, within) = self.places.get(T::HEADER)?.get(index)?;
            let (lines, _) = parse_section(&self.text, section).ok()?;
            field_line::<T>(&lines, *within, &invalid.field)
        };
        FileError {
            file: self.file_name.clone(),
            problems: vec![table_problem::<T>(line(), index, name, invalid)],
        }
    }
}

impl<T: Table> Tables<T> {
    fn new() -> Tables<T> {
        Tables {
            docs: Vec::new(),
            places: Vec::new(),
            count: 0,
            names: BTreeMap::new(),
        }
    }

    /// Removes the tables of this kind from a section. It keeps the good ones, and adds a problem
    /// for each other.
    fn take_from(
        &mut self,
        top: &mut DeTable<'_>,
        section: &Section,
        lines: &SourceMap,
        problems: &mut Vec<Diagnostic>,
    ) {
        let header = T::HEADER;
        let items = match top.remove(header).map(Spanned::into_inner) {
            None => return,
            Some(DeValue::Array(items)) => items,
            Some(_) => {
                let message = format!("each {header} starts with [[{header}]], in double brackets");
                return problems.push(lines.problem(header, message));
            }
        };
        for (within, item) in items.into_iter().enumerate() {
            if problems.len() > limits::FILE_ERRORS {
                return;
            }
            let name = item.get_ref().get("name");
            let name = name.and_then(|name| name.get_ref().as_str().map(str::to_owned));
            let line = |field: &str| field_line::<T>(lines, within, field);
            match self.read(item, line("name").unwrap_or(section.first_line)) {
                Ok(doc) => {
                    self.docs.push(doc);
                    self.places.push((section.clone(), within));
                }
                Err(invalid) => {
                    let line = line(&invalid.field);
                    problems.push(table_problem::<T>(
                        line,
                        self.count,
                        name.as_deref(),
                        &invalid,
                    ));
                }
            }
            self.count += 1;
        }
    }

    fn read(&mut self, item: Spanned<DeValue<'_>>, name_line: usize) -> Result<T, FieldError> {
        if self.count >= T::MOST {
            let message = format!("a cluster holds at most {} {}s", T::MOST, T::HEADER);
            return Err(FieldError::new("", message));
        }
        let doc: T = read::from_toml_value(item)?;
        match self.names.entry(doc.check()?) {
            Entry::Vacant(name) => name.insert(name_line),
            Entry::Occupied(first) => {
                let message = format!("is used twice; it is also on line {}", first.get());
                return Err(FieldError::new("name", message));
            }
        };
        Ok(doc)
    }
}

fn parse_section<'a>(
    text: &'a str,
    section: &Section,
) -> Result<(SourceMap, DeTable<'a>), Diagnostic> {
    if section.is_too_large {
        let (tokens, containers) = (limits::TABLE_TOKENS, limits::CONTAINERS_PER_REQUEST);
        return Err(Diagnostic {
            line: Some(section.first_line),
            message: format!(
                "from here to the next [[job]] there are over {tokens} words and signs, or over \
                 {containers} lists and tables"
            ),
        });
    }
    SourceMap::parse(&text[section.bytes.clone()], section.first_line)
}

fn field_line<T: Table>(lines: &SourceMap, within: usize, field: &str) -> Option<usize> {
    lines.line(&join_path(&format!("{}[{within}]", T::HEADER), field))
}

fn table_problem<T: Table>(
    line: Option<usize>,
    index: usize,
    name: Option<&str>,
    invalid: &FieldError,
) -> Diagnostic {
    let header = T::HEADER;
    let subject = match name {
        Some(name) => printable(&format!("{header} {name:?}")),
        None => format!("{header} number {}", index + 1),
    };
    let message = format!("{subject}: {invalid}");
    Diagnostic { line, message }
}

fn unknown_key(key: &str, lines: &SourceMap) -> Diagnostic {
    let message = read::unknown("key", key, &HEADERS);
    let message = format!("{message} (each job starts with [[job]])");
    lines.problem(&printable(key), printable(&message))
}

fn first_problems(file_name: &str, mut problems: Vec<Diagnostic>) -> FileError {
    problems.sort_by_key(|problem| problem.line);
    if problems.len() > limits::FILE_ERRORS {
        problems.truncate(limits::FILE_ERRORS);
        problems.push(Diagnostic {
            line: None,
            message: format!("it has more errors than these {}", limits::FILE_ERRORS),
        });
    }
    FileError {
        file: file_name.to_owned(),
        problems,
    }
}

/// Writes one field a line. The `toml` crate's usual output would move nested tables to the end,
/// under headers of their own. Its inline form keeps every field in place, so this splits that into
/// lines.
fn write_table<T: Table + Serialize>(doc: &T) -> String {
    let mut inline = String::new();
    doc.serialize(toml::ser::ValueSerializer::new(&mut inline))
        .expect("a document has only what TOML can hold");
    let parsed = DeValue::parse(&inline).expect("the toml crate reads what it wrote");
    let mut fields = Vec::from_iter(parsed.get_ref().as_table().into_iter().flatten());
    fields.sort_by_key(|(key, _)| key.span().start);
    let mut text = format!("[[{}]]\n", T::HEADER);
    for (key, value) in fields {
        let value = match value.get_ref() {
            DeValue::Array(items) if value.span().len() > LIST_WIDTH => {
                let line = |item: &Spanned<_>| format!("    {},\n", &inline[item.span()]);
                format!("[\n{}]", String::from_iter(items.iter().map(line)))
            }
            _ => inline[value.span()].to_owned(),
        };
        text += &format!("{} = {value}\n", key.get_ref());
    }
    text
}
