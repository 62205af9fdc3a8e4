//! A job file: `[[job]]` and `[[calendar]]` tables, read with their lines and written for people.

use std::collections::BTreeMap;

use quorate_model::{DEFAULT_NAMESPACE, Key};
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{join, printable};
use super::read::{self, Source};
use super::{CalendarDoc, Defaults, FileError, Invalid, JobDoc, Problem};

/// A list that is wider than this is written one item a line.
const LIST_WIDTH: usize = 80;

#[derive(Clone, Debug, Default)]
pub struct JobFile {
    pub jobs: Vec<JobDoc>,
    pub calendars: Vec<CalendarDoc>,
    /// Empty unless the file was parsed.
    pub source: Source,
}

/// One kind of table in the file.
trait Table: DeserializeOwned {
    const HEADER: &str;

    /// Makes every check that needs no cluster.
    fn check(&self) -> Result<Key, Invalid>;
}

impl Table for JobDoc {
    const HEADER: &str = "job";

    fn check(&self) -> Result<Key, Invalid> {
        let mut job = self.clone();
        // Whether cron has a time between the bounds depends on a zone that only the cluster knows.
        let in_order = job.end.is_none() || job.start <= job.end;
        if job.cron.is_some() && job.timezone.is_none() && in_order {
            (job.start, job.end) = (None, None);
        }
        Ok(job.into_spec(&Defaults::default())?.0.key)
    }
}

impl Table for CalendarDoc {
    const HEADER: &str = "calendar";

    fn check(&self) -> Result<Key, Invalid> {
        Ok(self.clone().into_calendar(DEFAULT_NAMESPACE)?.0)
    }
}

impl JobFile {
    pub fn new(jobs: Vec<JobDoc>, calendars: Vec<CalendarDoc>) -> JobFile {
        JobFile {
            jobs,
            calendars,
            source: Source::default(),
        }
    }

    /// Checks every table, and reports each bad one, in the order of the file.
    pub fn parse(text: &str, file_name: &str) -> Result<JobFile, FileError> {
        Source::read(text, file_name, |source, mut top| {
            let mut problems = Vec::new();
            let jobs = tables(&mut top, &source, &mut problems);
            let calendars = tables(&mut top, &source, &mut problems);
            for key in top.keys().map(Spanned::get_ref) {
                let message = read::unknown("key", key, &["job", "calendar"]);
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
                source,
            })
        })
    }

    /// Places a later refusal of `jobs[index]` in the file.
    pub fn job_error(&self, index: usize, invalid: &Invalid) -> FileError {
        let name = self.jobs.get(index).and_then(|job| job.name.as_deref());
        let problem = problem::<JobDoc>(&self.source, index, name, invalid);
        self.source.error(vec![problem])
    }

    /// Places a later refusal of `calendars[index]` in the file.
    pub fn calendar_error(&self, index: usize, invalid: &Invalid) -> FileError {
        let name = self
            .calendars
            .get(index)
            .and_then(|doc| doc.name.as_deref());
        let problem = problem::<CalendarDoc>(&self.source, index, name, invalid);
        self.source.error(vec![problem])
    }

    /// Places a refusal of `jobs` as one list, whose field reads like `[17].http.url`.
    pub fn locate(&self, invalid: &Invalid) -> FileError {
        let item = invalid.field.strip_prefix('[').and_then(|rest| {
            let (index, field) = rest.split_once(']')?;
            Some((index.parse().ok()?, field.trim_start_matches('.')))
        });
        match item {
            Some((index, field)) => self.job_error(index, &Invalid::new(field, &invalid.message)),
            None => self.source.error(vec![self.source.problem("", invalid)]),
        }
    }

    /// Calendars come first, since jobs name them. What only the cluster sets is left out.
    pub fn to_toml(&self) -> String {
        let calendars = self.calendars.iter().map(write);
        let jobs = self.jobs.iter().map(|job| {
            write(&JobDoc {
                revision: None,
                next_at: None,
                ..job.clone()
            })
        });
        Vec::from_iter(calendars.chain(jobs)).join("\n")
    }
}

/// Takes the tables of one kind out of the file.
fn tables<T: Table>(top: &mut DeTable<'_>, source: &Source, problems: &mut Vec<Problem>) -> Vec<T> {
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
        let doc: T = read::deserialize(item)?;
        let first = *first_uses.entry(doc.check()?).or_insert(index);
        if first == index {
            return Ok(doc);
        }
        let line = source.line(&format!("{header}[{first}].name")).unwrap_or(1);
        Err(Invalid::new(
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
            Err(invalid) => problems.push(problem::<T>(source, index, name.as_deref(), &invalid)),
        }
    }
    docs
}

fn problem<T: Table>(
    source: &Source,
    index: usize,
    name: Option<&str>,
    invalid: &Invalid,
) -> Problem {
    let header = T::HEADER;
    let subject = match name {
        Some(name) => printable(&format!("{header} {name:?}")),
        None => format!("{header} number {}", index + 1),
    };
    let path = join(&format!("{header}[{index}]"), &invalid.field);
    source.problem(&path, format!("{subject}: {invalid}"))
}

/// The `toml` crate would move nested tables to the end, under headers of their own. Its inline
/// form keeps them and the order of the fields, so that form is cut into lines.
fn write<T: Table + Serialize>(doc: &T) -> String {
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
