//! `${NAME}` in a node file, by which one file serves every pod of a StatefulSet.

use toml::Value;

/// Fills in every string of a value. What a variable holds stays text: it is neither TOML nor
/// searched for more variables.
pub(super) fn fill(value: Value) -> Result<Value, String> {
    Ok(match value {
        Value::String(text) => Value::String(expand(&text, |name| std::env::var(name).ok())?),
        Value::Array(items) => Value::Array(Result::from_iter(items.into_iter().map(fill))?),
        Value::Table(table) => {
            let entries = (table.into_iter()).map(|(key, value)| fill(value).map(|it| (key, it)));
            Value::Table(Result::from_iter(entries)?)
        }
        other => other,
    })
}

fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = (piece.split_once('}').filter(|(name, _)| is_name(name)))
            .ok_or("${ must start the name of an environment variable, as in ${POD_NAME}")?;
        // An empty one would quietly give another folder or address.
        filled += &(variable(name).filter(|value| !value.is_empty()))
            .ok_or_else(|| format!("the environment variable {name} is unset or empty"))?;
        filled += rest;
    }
    Ok(filled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_references_are_filled_and_only_once() {
        let variable = |name: &str| match name {
            "A" => Some("${B}".to_owned()),
            "EMPTY" => Some(String::new()),
            _ => None,
        };
        let expand = |text| expand(text, variable);
        assert_eq!(expand("$A {A} ${A}.${A}}").unwrap(), "$A {A} ${B}.${B}}");
        assert!(expand("${EMPTY}/data").unwrap_err().contains("EMPTY"));
        for text in ["${A", "${}", "${A:-x}"] {
            assert!(expand(text).unwrap_err().contains("must start"), "{text}");
        }
    }
}
