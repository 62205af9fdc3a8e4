//! Every field of a job is stored and read back. A field that the schema gains fails these tests
//! until one of the examples sets it.

use std::collections::BTreeSet;

use quorate_api::document::{Defaults, JobDoc, from_json, job_file_schema};
use serde_json::{Value, json};

use crate::{assert_round_trips, with};

/// Fields that are not read back, each with the reason.
const NOT_STORED: [(&str, &str); 1] = [("start_paused", "it only says how to create the job")];

/// Triggers and actions exclude one another, so it takes several jobs to set every field. No value
/// is a default, since a default would come back even if its field were dropped.
fn examples() -> Vec<Value> {
    vec![
        json!({
            "name": "all", "namespace": "ops", "description": "two\nlines",
            "cron": "0 0 9 ? * 2", "dialect": "spring", "timezone": "+08:00",
            "start": "2027-01-01T00:00:00Z", "end": "2028-01-01T00:00:00.500Z",
            "calendar": "work", "jitter": "10m", "command": ["echo", "a b", ""],
            "env": {"A.B": "1", "KEY": {"secret": "密码.txt"}, "QUORATE_SERVER": "x"}, "dir": "/srv", "user": "app", "stdin": "\0",
            "shards": ["北京", "上海"], "placement": "least-busy", "selector": {"disk": "ssd"},
            "per_worker": 2, "overlap": "replace", "grace": "1m", "missed": "all", "retries": 3,
            "backoff": "500ms", "timeout": "1h30m", "failover": true, "lease": "5s",
            "concurrency": 8, "rate": 100, "pool": "db", "metrics": true,
        }),
        json!({"name": "a", "every": "1s", "handler": {"group": "g", "name": "n", "param": "p", "stopped": true}}),
        json!({"name": "b", "delay": "5m", "shell": "true", "placement": "every"}),
        json!({"name": "c", "at": "2027-01-01T00:00:00Z", "shell": "true", "shards": 3}),
        json!({"name": "d", "after": ["b", "a"], "when": "finished", "shards_from": "a", "shell": "true"}),
        json!({
            "name": "job",
            "http": {
                "url": "http://localhost/", "method": "GET", "body": "{\n}", "result": true,
                "headers": {"X-Key": "v", "X-Other": {"secret": "key"}},
            },
        }),
        json!({
            "name": "later",
            "http": {
                "url": "https://localhost/", "complete": "callback", "success": [202],
                "sign": {"secret": "a"}, "ca": {"secret": "b"}, "client_cert": {"secret": "c"},
                "proxy": {"secret": "d"},
            },
        }),
        json!({
            "name": "glue", "handler": {"group": "g"}, "paused": true,
            "xxl": {
                "id": 12, "route": "round", "addresses": ["http://localhost:9999/"],
                "glue": "shell", "source": "echo hello",
            },
        }),
        json!({
            "name": "alerts", "shell": "true",
            "notify": [
                {
                    "url": {"secret": "robot"}, "format": "dingtalk", "sign": {"secret": "key"},
                    "on": ["failed", "late"], "finish_within": "4h", "headers": {"X-Key": "v"},
                },
                {"url": "smtp://localhost", "from": "q@example.com", "to": ["a@example.com"]},
            ],
        }),
    ]
}

#[test]
fn every_field_survives_the_trip_to_a_spec_and_back() {
    for job in examples() {
        let doc: JobDoc = from_json(job.to_string().as_bytes()).unwrap();
        let (spec, paused) = doc.into_spec(&Defaults::default()).unwrap();
        let brief = json!(JobDoc::brief(&spec, paused.unwrap_or(false)));
        assert_eq!(brief, with(json!({"timezone": "UTC"}), &job));
        assert_round_trips(&spec);
    }
}

#[test]
fn the_examples_set_every_property_of_the_schema() {
    // This is the OpenAPI schema of a job, with references inlined and no read-only properties.
    let file: Value = serde_json::from_str(&job_file_schema()).unwrap();
    let mut unset = properties(&file["properties"]["job"], "");
    for (field, _reason) in NOT_STORED {
        assert!(unset.remove(field), "the schema has no `{field}`");
    }
    let set = keys(&Value::Array(examples()), "");
    unset.retain(|path| !set.contains(path));
    assert!(unset.is_empty(), "no job in `examples` sets {unset:?}");
}

/// The dotted path of every property that a schema names, at any depth.
fn properties(schema: &Value, prefix: &str) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        paths.insert(format!("{prefix}{name}"));
        paths.extend(properties(property, &format!("{prefix}{name}.")));
    }
    let choices = schema["oneOf"].as_array().into_iter().flatten();
    for inner in choices.chain(schema.get("items")) {
        paths.extend(properties(inner, prefix));
    }
    paths
}

/// The dotted path of every key in a value, at any depth.
fn keys(value: &Value, prefix: &str) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for (name, inner) in value.as_object().into_iter().flatten() {
        paths.insert(format!("{prefix}{name}"));
        paths.extend(keys(inner, &format!("{prefix}{name}.")));
    }
    for item in value.as_array().into_iter().flatten() {
        paths.extend(keys(item, prefix));
    }
    paths
}
