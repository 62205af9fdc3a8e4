//! `docs/reference/job-fields.md`, from the job file's JSON Schema.

use std::collections::BTreeSet;

use quorate_api::document::job_file_schema;
use serde_json::Value;

use super::{page_header, table};

const INTRODUCTION: &str = "\
A job file is TOML, with any number of the four tables below. The API takes the same fields as JSON. [Jobs](jobs.md) and
[Schedules](schedules.md) give the rules, and [Concepts](../concepts.md) explains the words.

A duration is written like `500ms`, `90s`, `1h30m` or `7d`. A time needs an offset, as in `2027-03-01T09:00:00+08:00`. A
[secret](jobs.md#secrets) is `{ secret = \"NAME\" }`.
";

/// A job has too many fields for one table, so they are grouped by where their rules are.
const JOB_GROUPS: [(&str, &str); 6] = [
    (
        "",
        "name namespace description paused start_paused notify metrics",
    ),
    (
        "### When it runs\n\nSee [Schedules](schedules.md). A job with no trigger runs by hand, or by its [timers](../guides/timers.md).",
        "cron every delay at after when timezone dialect start end calendar jitter",
    ),
    (
        "### What it runs\n\nSee [Actions](jobs.md#actions).",
        "shell command http handler xxl env dir user stdin",
    ),
    (
        "### Where it runs, and how much at once\n\nSee [Placement](jobs.md#placement) and [Pools](jobs.md#pools).",
        "shards shards_from placement selector per_worker pool concurrency rate",
    ),
    (
        "### When it is late\n\nSee [Running late](jobs.md#running-late).",
        "overlap grace missed",
    ),
    (
        "### When it fails\n\nSee [Failures](jobs.md#failures) and [Lost workers](jobs.md#lost-workers).",
        "retries backoff timeout failover lease",
    ),
];

/// The fields that are tables with fields of their own, and the guide to each.
const INNER_TABLES: [(&str, &str); 4] = [
    ("http", "[HTTP jobs](../guides/http.md)"),
    ("handler", "[Workers](../guides/workers.md)"),
    ("xxl", "[Moving from XXL-JOB](../guides/migrate/xxl-job.md)"),
    ("notify", "[Alerts](../guides/alerts.md)"),
];

pub(super) fn page() -> String {
    let schema: Value = serde_json::from_str(&job_file_schema()).unwrap();
    let tables = &schema["properties"];
    let job = &tables["job"]["items"];
    let grouped = JOB_GROUPS.iter().flat_map(|(_, names)| names.split(' '));
    assert_eq!(
        BTreeSet::from_iter(grouped),
        BTreeSet::from_iter(field_names(job)),
        "give each field of a job a place in JOB_GROUPS"
    );

    let mut page = page_header(
        "Job file fields",
        "the doc comments in crates/api/src/document",
    );
    page += &format!("{INTRODUCTION}\n## `[[job]]`\n\n{}", description(job));
    for (text, names) in JOB_GROUPS {
        let gap = if text.is_empty() { "\n" } else { "\n\n" };
        page += &format!("\n{text}{gap}{}", fields(job, names.split(' ')));
    }
    for (name, guide) in INNER_TABLES {
        let field = &job["properties"][name];
        let inner = field.pointer("/oneOf/0").unwrap_or(field);
        let rows = fields(inner, field_names(inner));
        page += &format!("\n### `{name}`\n\nSee {guide}.\n\n{rows}");
    }
    for name in field_names(&schema).filter(|name| *name != "job") {
        let item = &tables[name]["items"];
        let rows = fields(item, field_names(item));
        page += &format!("\n## `[[{name}]]`\n\n{}\n\n{rows}", description(item));
    }
    page
}

/// The required fields come first.
fn field_names(table: &Value) -> impl Iterator<Item = &str> {
    let mut names = Vec::from_iter(table["properties"].as_object().unwrap().keys());
    names.sort_by_key(|name| !is_required(table, name));
    names.into_iter().map(String::as_str)
}

fn is_required(table: &Value, field: &str) -> bool {
    (table["required"].as_array()).is_some_and(|names| names.iter().any(|name| name == field))
}

fn description(schema: &Value) -> String {
    (schema["description"].as_str().unwrap_or_default()).replace('\n', " ")
}

fn fields<'a>(parent: &Value, names: impl Iterator<Item = &'a str>) -> String {
    let row = |name: &str| {
        let field = &parent["properties"][name];
        let text = description(field);
        let (meaning, default) = text.split_once("Default: ").unwrap_or((&text, ""));
        assert!(
            !meaning.is_empty(),
            "say in its doc comment what `{name}` means"
        );
        let default = match is_required(parent, name) {
            true => "required",
            false => default.trim_end_matches('.'),
        };
        let kind = match INNER_TABLES.iter().any(|(inner, _)| *inner == name) {
            true if field["oneOf"].is_array() => format!("[table](#{name}), or list of them"),
            true => format!("[table](#{name})"),
            false => type_name(field),
        };
        [
            format!("`{name}`"),
            kind,
            default.to_owned(),
            meaning.trim().to_owned(),
        ]
    };
    table(["Field", "Type", "Default", "Meaning"], names.map(row))
}

fn type_name(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        let quoted = choices
            .iter()
            .map(|it| format!("`{}`", it.as_str().unwrap()));
        return Vec::from_iter(quoted).join(", ");
    }
    if let Some(kinds) = schema["oneOf"].as_array() {
        return Vec::from_iter(kinds.iter().map(type_name)).join(" or ");
    }
    // `anyOf` only lists the ways in which TOML can spell one time or one text.
    if let Some(spellings) = schema["anyOf"].as_array() {
        let is_time = spellings.iter().any(|it| it["format"] == "date-time");
        return if is_time { "time" } else { "text" }.to_owned();
    }
    let is_duration = |example: &str| example.parse::<quorate_model::Span>().is_ok();
    match schema["type"].as_str().unwrap() {
        "string" if schema["examples"][0].as_str().is_some_and(is_duration) => {
            "duration".to_owned()
        }
        "string" => "text".to_owned(),
        "array" => format!("list of {}", type_name(&schema["items"])),
        "object" if schema["required"][0] == "secret" => "secret".to_owned(),
        "object" if schema["properties"].is_object() => panic!("add it to INNER_TABLES: {schema}"),
        "object" => format!("table of {}", type_name(&schema["additionalProperties"])),
        other => other.to_owned(),
    }
}
