//! The JSON Schema of a job file, made from the same types that describe the API's bodies.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::calendar::CalendarDoc;
use super::job::JobDoc;
use super::namespace::NamespaceDoc;
use super::pool::PoolDoc;

/// The schemas that a `$ref` can name, by their paths.
type Definitions = BTreeMap<String, Value>;

/// The schema is in draft 7 and has no references, since that is what TOML editors support best.
pub fn job_file_schema() -> String {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Quorate job file",
        "type": "object",
        "properties": {
            "job": array_of_tables::<JobDoc>(),
            "calendar": array_of_tables::<CalendarDoc>(),
            "pool": array_of_tables::<PoolDoc>(),
            "namespace": array_of_tables::<NamespaceDoc>(),
        },
        "additionalProperties": false,
    });
    format!("{schema:#}\n")
}

fn array_of_tables<T: ToSchema>() -> Value {
    let mut used = Vec::new();
    T::schemas(&mut used);
    let definition = |(name, schema)| (format!("#/components/schemas/{name}"), json!(schema));
    let definitions = used.into_iter().map(definition).collect();
    let mut table = for_toml(json!(T::schema()), &definitions);
    // A file has no URL to take the name from.
    let others = table["required"].as_array().cloned().unwrap_or_default();
    table["required"] = [vec![json!("name")], others].concat().into();
    let about_name = &mut table["properties"]["name"]["description"];
    let text = about_name.as_str().unwrap_or_default().replace('\n', " ");
    *about_name = json!(text.trim_end_matches(" It may be left out where the URL gives it."));
    json!({ "type": "array", "items": table })
}

/// Rewrites an OpenAPI schema for the same value in a TOML file: references are inlined, and nulls
/// and read-only fields are dropped.
fn for_toml(schema: Value, definitions: &Definitions) -> Value {
    let Value::Object(keywords) = schema else {
        return schema;
    };
    let convert = |schema| for_toml(schema, definitions);
    // `base` is a schema that this one stands for, such as a reference's target. The keywords in
    // `own` are laid over it.
    let (mut base, mut own) = (json!({}), Map::new());
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("$ref", Value::String(path)) => base = convert(definitions[&path].clone()),
            // TOML has no null.
            ("type", Value::Array(mut types)) => {
                types.retain(|name| name != "null");
                let types = match &types[..] {
                    [only] => only.clone(),
                    _ => types.into(),
                };
                own.insert(keyword, types);
            }
            ("oneOf" | "anyOf" | "allOf", Value::Array(mut choices)) => {
                choices.retain(|choice| choice["type"] != "null");
                let choices = Vec::from_iter(choices.into_iter().map(convert));
                match &choices[..] {
                    [only] => base = only.clone(),
                    _ => drop(own.insert(keyword, choices.into())),
                }
            }
            ("properties", Value::Object(fields)) => {
                let written = (fields.into_iter()).filter(|(_, field)| field["readOnly"] != true);
                let fields = written.map(|(name, field)| (name, convert(field)));
                own.insert(keyword, fields.collect());
            }
            ("items" | "additionalProperties", inner) => {
                let mut inner = convert(inner);
                allow_bare_text(&mut inner);
                own.insert(keyword, inner);
            }
            ("example", example) => drop(own.insert("examples".into(), json!([example]))),
            // Some validators take a bare TOML time only with this format, and then no quoted one.
            ("format", format) if format == "date-time" => {
                base = json!({ "anyOf": [{ "type": "string" }, { "type": "string", "format": format }] });
            }
            // The other formats are OpenAPI's own, and a key is always a string.
            ("format" | "propertyNames", _) => {}
            (_, value) => drop(own.insert(keyword, value)),
        }
    }
    if own.contains_key("properties") {
        own.entry("additionalProperties").or_insert(false.into());
    }
    if base.get("anyOf").is_some() {
        own.remove("type");
    }
    for (keyword, value) in own {
        base[keyword] = value;
    }
    base
}

/// In a list or a table, a bare number, boolean or date is read as its text: `env = { PORT = 8080 }`.
fn allow_bare_text(schema: &mut Value) {
    if schema["type"] == "string" && schema["enum"].is_null() {
        *schema = json!({ "anyOf": [
            { "type": ["string", "integer", "boolean"] },
            { "type": "string", "format": "date" },
        ] });
    }
    if let Some(Value::Array(choices)) = schema.get_mut("oneOf") {
        choices.iter_mut().for_each(allow_bare_text);
    }
}
