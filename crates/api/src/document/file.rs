//! A job file, which is TOML with `[[job]]`, `[[calendar]]` and `[[namespace]]` tables.
//!
//! Parsing reports every bad table with its line. Writing keeps the order of the documents' fields.

use std::collections::BTreeMap;

use quorate_model::{DEFAULT_NAMESPACE, Key, Name};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::calendar::CalendarDoc;
use super::error::{Diagnostic, FieldError, FileError, join_path, printable};
use super::job::JobDoc;
use super::namespace::NamespaceDoc;
use super::read::{self, SourceMap};
use super::spec::Defaults;

/// A list that is wider than this is written one item a line.
const LIST_WIDTH: usize = 80;

#[derive(Clone, Debug, Default)]
pub struct JobFile {
    pub jobs: Vec<JobDoc>,
    pub calendars: Vec<CalendarDoc>,
    pub namespaces: Vec<NamespaceDoc>,
    /// Empty unless the file was parsed.
    source: SourceMap,
}

/// One kind of table in the file.
trait Table: DeserializeOwned {
    const HEADER: &str;

    /// What no two tables of this kind may share.
    type Identity: Ord;

    /// Makes every check that needs no cluster.
    fn check(&self) -> Result<Self::Identity, FieldError>;
}

impl Table for JobDoc {
    const HEADER: &str = "job";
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
    type Identity = Key;

    fn check(&self) -> Result<Key, FieldError> {
        Ok(self.clone().into_calendar(DEFAULT_NAMESPACE)?.0)
    }
}

impl Table for NamespaceDoc {
    const HEADER: &str = "namespace";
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

    pub fn with_namespaces(self, namespaces: Vec<NamespaceDoc>) -> JobFile {
        JobFile { namespaces, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.calendars.is_empty() && self.namespaces.is_empty()
    }

    /// Checks every table, and reports each bad one, in the order of the file.
    pub fn parse(text: &str, file_name: &str) -> Result<JobFile, FileError> {
        SourceMap::parse(text, file_name, |source, mut top| {
            let mut problems = Vec::new();
            let jobs = take_tables(&mut top, &source, &mut problems);
            let calendars = take_tables(&mut top, &source, &mut problems);
            let namespaces = take_tables(&mut top, &source, &mut problems);
            for key in top.keys().map(Spanned::get_ref) {
                let headers = [JobDoc::HEADER, CalendarDoc::HEADER, NamespaceDoc::HEADER];
                let message = read::unknown("key", key, &headers);
                let message = format!("{message} (each job starts with [[job]])");
                problems.push(source.problem(&printable(key), printable(&message)));
            }
            if !problems.is_empty() {
                problems.sort_by_key(|problem| problem.line);
                return Err(source.error(problems));
            }
            Ok(JobFile {
                jobs,
                calendars,
                namespaces,
                source,
            })
        })
    }

    /// Finds the line for an error that the cluster reported about `jobs[index]`.
    pub fn job_error(&self, index: usize, invalid: &FieldError) -> FileError {
        let name = self.jobs.get(index).and_then(|job| job.name.as_deref());
        let problem = table_problem::<JobDoc>(&self.source, index, name, invalid);
        self.source.error(vec![problem])
    }

    /// Finds the line for an error that the cluster reported about `calendars[index]`.
    pub fn calendar_error(&self, index: usize, invalid: &FieldError) -> FileError {
        let name = self
            .calendars
            .get(index)
            .and_then(|doc| doc.name.as_deref());
        let problem = table_problem::<CalendarDoc>(&self.source, index, name, invalid);
        self.source.error(vec![problem])
    }

    /// Finds the line for an error that the cluster reported about `namespaces[index]`.
    pub fn namespace_error(&self, index: usize, invalid: &FieldError) -> FileError {
        let name = self
            .namespaces
            .get(index)
            .and_then(|doc| doc.name.as_deref());
        let problem = table_problem::<NamespaceDoc>(&self.source, index, name, invalid);
        self.source.error(vec![problem])
    }

    /// Jobs come last, since they name the others. What only the cluster sets is left out.
    pub fn to_toml(&self) -> String {
        let namespaces = self.namespaces.iter().map(write_table);
        let calendars = self.calendars.iter().map(write_table);
        let jobs = self.jobs.iter().map(|job| {
            write_table(&JobDoc {
                revision: None,
                next_at: None,
                ..job.clone()
            })
        });
        Vec::from_iter(namespaces.chain(calendars).chain(jobs)).join("\n")
    }
}

/// Removes the tables of one kind from `top`. It returns the good ones, and adds a problem for each
/// other.
fn take_tables<T: Table>(
    top: &mut DeTable<'_>,
    source: &SourceMap,
    problems: &mut Vec<Diagnostic>,
) -> Vec<T> {
    let header = T::HEADER;
    let items = match top.remove(header).map(Spanned::into_inner) {
        None => return Vec::new(),
        Some(DeValue::Array(items)) => items,
        Some(_) => {
            let message = format!("each {header} starts with [[{header}]], in double brackets");
            problems.push(source.problem(header, message));
            return Vec::new();
        }
    };
    let mut first_uses = BTreeMap::new();
    let mut read = |index: usize, item| {
        let doc: T = read::from_toml_value(item)?;
        let first = *first_uses.entry(doc.check()?).or_insert(index);
        if first == index {
            return Ok(doc);
        }
        let line = source.line(&format!("{header}[{first}].name")).unwrap_or(1);
        Err(FieldError::new(
            "name",
            format!("is used twice; it is also on line {line}"),
        ))
    };
    let mut docs = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let name = item.get_ref().get("name");
        let name = name.and_then(|name| name.get_ref().as_str().map(str::to_owned));
        match read(index, item) {
            Ok(doc) => docs.push(doc),
            Err(invalid) => {
                problems.push(table_problem::<T>(source, index, name.as_deref(), &invalid))
            }
        }
    }
    docs
}

fn table_problem<T: Table>(
    source: &SourceMap,
    index: usize,
    name: Option<&str>,
    invalid: &FieldError,
) -> Diagnostic {
    let header = T::HEADER;
    let subject = match name {
        Some(name) => printable(&format!("{header} {name:?}")),
        None => format!("{header} number {}", index + 1),
    };
    let path = join_path(&format!("{header}[{index}]"), &invalid.field);
    source.problem(&path, format!("{subject}: {invalid}"))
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
