//! Checks that several documents share.

use std::collections::BTreeMap;
use std::fmt::Display;

use quorate_model::{Key, Name, limits};

use super::Invalid;

/// For a job, namespace, calendar, worker, group or handler: any script, but fit for one segment
/// of a URL and one cell of a table.
pub fn check_name(field: &str, name: &str) -> Result<Name, Invalid> {
    label(field, name)?;
    segment(field, name)?;
    let fault = if name.contains('/') {
        "cannot contain /"
    } else if name.trim() != name {
        "cannot start or end with a space"
    } else {
        return Ok(name.into());
    };
    Err(Invalid::new(field, format!("{name:?} {fault}")))
}

/// For a worker's labels, or a job's selector.
pub fn check_labels(field: &str, labels: &BTreeMap<String, String>) -> Result<(), Invalid> {
    at_most(field, labels.len(), limits::LABELS, "labels")?;
    labels.iter().try_for_each(|(name, value)| {
        filled(field, name)?;
        label(field, name)?;
        label(&format!("{field}.{name}"), value)
    })
}

pub fn check_timer_key(key: &str) -> Result<(), Invalid> {
    at_most("key", key.len(), limits::TIMER_KEY_BYTES, "bytes")?;
    one_line("key", key)?;
    segment("key", key)
}

pub fn check_payload(payload: &str) -> Result<(), Invalid> {
    argument("payload", payload, limits::PAYLOAD_BYTES)
}

/// The key of a job or a calendar.
pub fn key(name: Option<&str>, namespace: &str) -> Result<Key, Invalid> {
    Ok(Key {
        name: check_name("name", required("name", name)?)?,
        namespace: check_name("namespace", namespace)?,
    })
}

pub fn required<T>(field: &str, value: Option<T>) -> Result<T, Invalid> {
    value.ok_or_else(|| Invalid::new(field, "is required"))
}

pub fn filled(field: &str, text: &str) -> Result<(), Invalid> {
    match text.trim() {
        "" => Err(Invalid::new(field, "cannot be empty")),
        _ => Ok(()),
    }
}

pub fn at_most(field: &str, size: usize, most: usize, unit: &str) -> Result<(), Invalid> {
    if size <= most {
        return Ok(());
    }
    let message = format!("has {size} {unit}, and the limit is {most}");
    Err(Invalid::new(field, message))
}

pub fn within<T: PartialOrd + Display>(
    field: &str,
    value: T,
    least: T,
    most: T,
) -> Result<T, Invalid> {
    if least <= value && value <= most {
        return Ok(value);
    }
    let message = format!("{value} is not from {least} to {most}");
    Err(Invalid::new(field, message))
}

/// For text that may become an argument or a variable of a process.
pub fn argument(field: &str, text: &str, most: usize) -> Result<(), Invalid> {
    at_most(field, text.len(), most, "bytes")?;
    if text.contains('\0') {
        let message = "contains a NUL character, which no process can be given";
        return Err(Invalid::new(field, message));
    }
    Ok(())
}

/// Refuses what would break a line, or turn around the text that follows it.
pub fn one_line(field: &str, text: &str) -> Result<(), Invalid> {
    let layout = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
    if text.chars().any(|c| c.is_control() || layout(c)) {
        let message = format!("{text:?} contains a control character");
        return Err(Invalid::new(field, message));
    }
    Ok(())
}

/// For short text that is shown in tables.
pub fn label(field: &str, text: &str) -> Result<(), Invalid> {
    let length = text.chars().count();
    at_most(field, length, limits::NAME_CHARACTERS, "characters")?;
    one_line(field, text)
}

/// HTTP clients resolve `.` and `..` away, however they are escaped.
fn segment(field: &str, text: &str) -> Result<(), Invalid> {
    filled(field, text)?;
    if text.bytes().all(|byte| byte == b'.') {
        return Err(Invalid::new(field, format!("{text:?} cannot be only dots")));
    }
    Ok(())
}

/// The one of several fields that is set, if any.
pub fn at_most_one<T, const N: usize>(
    kind: &str,
    fields: [(&'static str, Option<T>); N],
) -> Result<Option<(&'static str, T)>, Invalid> {
    let mut set = fields
        .into_iter()
        .filter_map(|(field, value)| Some((field, value?)));
    match (set.next(), set.next()) {
        (Some((first, _)), Some((second, _))) => Err(Invalid::new(
            second,
            format!("there can be only one {kind}, but both `{first}` and `{second}` are set"),
        )),
        (only, _) => Ok(only),
    }
}
