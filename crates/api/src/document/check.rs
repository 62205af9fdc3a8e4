//! Checks that several documents share. Each takes the path of the field, to name it in the error.

use std::collections::BTreeMap;
use std::fmt::Display;

use quorate_model::{Key, Name, SourceFile, limits};

use super::error::FieldError;

/// Checks the name of a job, namespace, calendar, worker, group or handler. It may be in any
/// language, but must fit in one segment of a URL and one cell of a table.
pub fn check_name(field: &str, name: &str) -> Result<Name, FieldError> {
    label(field, name)?;
    path_segment(field, name)?;
    let fault = if name.contains('/') {
        "cannot contain /"
    } else if name.trim() != name {
        "cannot start or end with a space"
    } else {
        return Ok(name.into());
    };
    Err(FieldError::new(field, format!("{name:?} {fault}")))
}

/// Checks a worker's labels, or a job's selector.
pub fn check_labels(field: &str, labels: &BTreeMap<String, String>) -> Result<(), FieldError> {
    at_most(field, labels.len(), limits::LABELS, "labels")?;
    labels.iter().try_for_each(|(name, value)| {
        filled(field, name)?;
        label(field, name)?;
        label(&format!("{field}.{name}"), value)
    })
}

/// Checks where a job file says that it is, which each of its jobs keeps.
pub fn check_source_file(file: &SourceFile) -> Result<(), FieldError> {
    label("source.path", &file.path)?;
    (file.repository.iter()).try_for_each(|name| label("source.repository", name))
}

pub(super) fn timer_key(key: &str) -> Result<(), FieldError> {
    at_most("key", key.len(), limits::TIMER_KEY_BYTES, "bytes")?;
    one_line("key", key)?;
    path_segment("key", key)
}

/// Checks the payload of a timer or a manual run, which a process gets in a variable.
pub fn check_payload(payload: &str) -> Result<(), FieldError> {
    argument("payload", payload, limits::PAYLOAD_BYTES)
}

/// Checks the name and namespace of a job or a calendar.
pub(super) fn key(name: Option<&str>, namespace: &str) -> Result<Key, FieldError> {
    Ok(Key {
        name: check_name("name", required("name", name)?)?,
        namespace: check_name("namespace", namespace)?,
    })
}

pub(super) fn required<T>(field: &str, value: Option<T>) -> Result<T, FieldError> {
    value.ok_or_else(|| FieldError::new(field, "is required"))
}

pub(super) fn filled(field: &str, text: &str) -> Result<(), FieldError> {
    match text.trim() {
        "" => Err(FieldError::new(field, "cannot be empty")),
        _ => Ok(()),
    }
}

pub(super) fn at_most(field: &str, size: usize, most: usize, unit: &str) -> Result<(), FieldError> {
    if size <= most {
        return Ok(());
    }
    let message = format!("has {size} {unit}, and the limit is {most}");
    Err(FieldError::new(field, message))
}

pub(super) fn within<T: PartialOrd + Display>(
    field: &str,
    value: T,
    least: T,
    most: T,
) -> Result<T, FieldError> {
    if least <= value && value <= most {
        return Ok(value);
    }
    let message = format!("{value} is not from {least} to {most}");
    Err(FieldError::new(field, message))
}

/// Checks text that may become an argument or a variable of a process.
pub(super) fn argument(field: &str, text: &str, most: usize) -> Result<(), FieldError> {
    at_most(field, text.len(), most, "bytes")?;
    if text.contains('\0') {
        let message = "contains a NUL character, which no process can be given";
        return Err(FieldError::new(field, message));
    }
    Ok(())
}

/// Refuses characters that break a line, are invisible, or reverse the direction of the text after
/// them.
fn one_line(field: &str, text: &str) -> Result<(), FieldError> {
    let is_layout = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
    if text.chars().any(|c| c.is_control() || is_layout(c)) {
        let message = format!("{text:?} contains a control character");
        return Err(FieldError::new(field, message));
    }
    Ok(())
}

/// Checks short text that is shown in tables.
pub(super) fn label(field: &str, text: &str) -> Result<(), FieldError> {
    let length = text.chars().count();
    at_most(field, length, limits::NAME_CHARACTERS, "characters")?;
    one_line(field, text)
}

/// Checks text that goes in a URL's path. HTTP clients resolve `.` and `..` away, even when
/// escaped.
fn path_segment(field: &str, text: &str) -> Result<(), FieldError> {
    filled(field, text)?;
    if text.bytes().all(|byte| byte == b'.') {
        return Err(FieldError::new(
            field,
            format!("{text:?} cannot be only dots"),
        ));
    }
    Ok(())
}

/// Returns the one of these alternatives that is set, with its field's name, and refuses a second.
pub(super) fn at_most_one<T, const N: usize>(
    kind: &str,
    fields: [(&'static str, Option<T>); N],
) -> Result<Option<(&'static str, T)>, FieldError> {
    let mut set = fields
        .into_iter()
        .filter_map(|(field, value)| Some((field, value?)));
    match (set.next(), set.next()) {
        (Some((first, _)), Some((second, _))) => Err(FieldError::new(
            second,
            format!("there can be only one {kind}, but both `{first}` and `{second}` are set"),
        )),
        (only, _) => Ok(only),
    }
}
