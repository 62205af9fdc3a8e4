//! What Spring does before a scheduler sees a setting: profiles, and `${...}` placeholders.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::document::Diagnostic;
use quorate_model::limits;

use crate::budget::Budget;
use crate::collector::{Collector, Settings};
use crate::entries::{self, Document, Entry, relaxed};
use crate::source::normalize_text;
use crate::xml::Element;

const PROFILE_KEYS: [&str; 2] = ["spring.config.activate.onprofile", "spring.profiles"];

/// What a Spring application takes from outside the file.
#[derive(Clone, Debug, Default)]
pub struct Spring {
    pub(crate) profiles: Vec<String>,
    properties: Vec<Document>,
}

impl Spring {
    pub fn new(profiles: Vec<String>) -> Spring {
        let properties = Vec::new();
        Spring {
            profiles,
            properties,
        }
    }

    /// Adds the values of a properties or YAML file, for placeholders. Later files win.
    pub fn add_properties(&mut self, text: &str) -> Result<(), Diagnostic> {
        self.properties
            .extend(entries::read(&normalize_text(text))?);
        Ok(())
    }

    /// The values for the placeholders of a file that has none of its own.
    pub(crate) fn environment(&self, settings: &Settings) -> Environment {
        let mut environment = Environment::default();
        self.add_values_to(&mut environment, settings);
        environment
    }

    pub(crate) fn add_values_to(&self, environment: &mut Environment, settings: &Settings) {
        // These files only supply values, so remarks on their inactive profiles are discarded.
        let discarded = &mut Collector::new(settings);
        environment.extend(&active(self.properties.clone(), &self.profiles, discarded));
    }
}

/// The values that placeholders may refer to, by their `relaxed` keys.
pub(crate) struct Environment {
    values: BTreeMap<String, String>,
    budget: Budget,
}

impl Default for Environment {
    fn default() -> Environment {
        Environment {
            values: BTreeMap::new(),
            budget: Budget::for_copies("the file's placeholders"),
        }
    }
}

/// The documents that apply under `profiles`, or else under those that the file makes active.
pub(crate) fn active(
    documents: Vec<Document>,
    profiles: &[String],
    collector: &mut Collector,
) -> Vec<Document> {
    let mut active = BTreeSet::from_iter(profiles.iter().cloned());
    if active.is_empty() {
        let named = documents
            .iter()
            .map(|document| list(document, &["spring.profiles.active"]));
        active = named
            .rev()
            .find(|names| !names.is_empty())
            .unwrap_or_default();
    }
    if active.is_empty() {
        active.insert("default".to_owned());
    }
    let holds = |term: &str| match term.trim().strip_prefix('!') {
        Some(name) => !active.contains(name.trim()),
        None => active.contains(term.trim()),
    };
    let applies = |document: &Document| {
        let conditions = list(document, &PROFILE_KEYS);
        let mut choices = conditions.iter().flat_map(|condition| condition.split('|'));
        let applies = conditions.is_empty() || choices.any(|choice| choice.split('&').all(holds));
        let of_jobs = document
            .iter()
            .find(|entry| relaxed(&entry.key).starts_with("elasticjob."));
        if let (false, Some(entry)) = (applies, of_jobs) {
            let names = Vec::from_iter(conditions).join(", ");
            let remark = format!(
                "this part is for the profile {names}, and is left out; --profile reads it"
            );
            collector.remark(entry.line, remark);
        }
        applies
    };
    documents.into_iter().filter(applies).collect()
}

/// The items of a setting that is a list, or has commas.
fn list(document: &Document, keys: &[&str]) -> BTreeSet<String> {
    let wanted = |entry: &&Entry| {
        let key = relaxed(&entry.key);
        keys.contains(&key.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit()))
    };
    let items = document
        .iter()
        .filter(wanted)
        .flat_map(|entry| entry.value.split(','));
    items.map(|item| item.trim().to_owned()).collect()
}

impl Environment {
    pub(crate) fn extend(&mut self, documents: &[Document]) {
        let entries = documents.iter().flatten();
        self.values
            .extend(entries.map(|entry| (relaxed(&entry.key), entry.value.clone())));
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(&relaxed(key)).map(String::as_str)
    }

    /// Fills in placeholders, and adds the keys of those that took their default to `defaulted`.
    pub(crate) fn fill(&self, text: &str, defaulted: &mut Vec<String>) -> Result<String, String> {
        let mut text = text.to_owned();
        for _ in 0..=limits::IMPORT_PLACEHOLDERS {
            let Some((before, inside, after)) = first_placeholder(&text) else {
                return Ok(text);
            };
            let (key, default) = match inside.split_once(':') {
                Some((key, default)) => (key, Some(default)),
                None => (inside, None),
            };
            let known = self.get(key);
            let value = known.or(default).ok_or_else(|| {
                format!("${{{key}}} has no value here; give it in a file, with --properties")
            })?;
            self.budget.charge(value.len())?;
            defaulted.extend(known.is_none().then(|| key.to_owned()));
            text = format!("{before}{value}{after}");
            if text.len() > limits::ACTION_BYTES {
                break;
            }
        }
        Err("its placeholders refer to themselves, or are too many or too long".to_owned())
    }
}

/// The remark on a placeholder that took its default.
pub(crate) fn default_remark(key: &str) -> String {
    format!("${{{key}}} has no value here, so its default is used")
}

/// Reads a boolean in any of the spellings that Spring and YAML 1.1 take.
pub(crate) fn flag(text: &str) -> Result<bool, String> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{text:?} is not true or false")),
    }
}

/// Remarks on an element of Spring's XML that changes which beans an application has.
pub(crate) fn report_structure(element: Element, collector: &mut Collector) {
    let remark = match element.name() {
        "import" => "the file that this imports is not read",
        "beans" if element.attribute("profile").is_some() => {
            "jobs in here are imported whatever their profile"
        }
        _ => return,
    };
    collector.remark(element.line(), remark);
}

/// Splits a text at its first `${...}`: what is before it, within its braces, and after it.
fn first_placeholder(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let mut open = 1;
    let (inside, after) = rest.split_once(|c: char| {
        open += i32::from(c == '{') - i32::from(c == '}');
        open == 0
    })?;
    Some((before, inside, after))
}
