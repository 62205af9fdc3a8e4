//! What users write: that good input means what it says, and bad input is told where and why.

mod calendars;
mod fields;
mod files;
mod http;
mod jobs;
mod notify;
mod rounds;
mod sizes;
mod timers;

use quorate_api::document::{Defaults, FieldError, JobDoc, JobFile, from_json};
use quorate_model::Spec;
use serde_json::{Value, json};

fn spec(job: &Value) -> Result<Spec, FieldError> {
    let doc: JobDoc = from_json(job.to_string().as_bytes())?;
    Ok(doc.into_spec(&Defaults::default())?.0)
}

/// `base` with the fields of `changes`, where null unsets one.
fn with(mut base: Value, changes: &Value) -> Value {
    let changes = changes.as_object().unwrap().clone();
    base.as_object_mut().unwrap().extend(changes);
    base
}

fn assert_round_trips(original: &Spec) {
    for doc in [JobDoc::full(original, true), JobDoc::brief(original, true)] {
        assert_eq!(&spec(&json!(doc)).unwrap(), original);
        let text = JobFile::new(vec![doc.clone()], Vec::new()).to_toml();
        assert_eq!(JobFile::parse(&text, "jobs.toml").expect(&text).jobs, [doc]);
    }
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, FieldError>, field: &str, cause: &str) {
    let error = result.expect_err(&format!("{field}: {cause}"));
    assert_eq!(error.field, field, "{error}");
    assert!(error.message.contains(cause), "{error}");
}
