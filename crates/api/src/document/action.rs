//! A job's action as written, checked for all that would otherwise fail only when it runs.

use std::collections::{BTreeMap, BTreeSet};

use http::{HeaderName, HeaderValue, Method};
use quorate_model::{Action, Handler, Http, Process, Program, Value, limits};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::{self, check_name};
use super::secret::checked_table;
use super::{Invalid, JobDoc, ValueDoc, XxlDoc};

/// What each attempt is told, as `QUORATE_*` variables or `Quorate-*` headers.
const ATTEMPT_FACTS: [&str; 11] = [
    "JOB",
    "RUN",
    "SCHEDULED_AT",
    "SHARD",
    "SHARDS",
    "SHARD_PARAM",
    "ATTEMPT",
    "FENCE",
    "WORKER",
    "TIMER",
    "PAYLOAD",
];
const OWN_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "idempotency-key"];

/// An HTTP call. Status 2xx is success.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
#[schema(as = Http)]
pub struct HttpDoc {
    /// Starts with `http://` or `https://`.
    pub url: String,
    /// Default: `POST`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, ValueDoc>>,
    /// Sent when the run has no payload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

/// A function in an application, served by the workers of a group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `group` and a `name`")]
#[schema(as = Handler)]
pub struct HandlerDoc {
    pub group: String,
    /// A job with `xxl.glue` has none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Given to the function on every run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param: Option<String>,
    /// It was switched off in the scheduler that it came from, so `quorate resume --group` leaves
    /// it paused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<bool>,
}

/// Moves the action out of a job.
pub fn take(job: &mut JobDoc) -> Result<Action, Invalid> {
    let process = |program: Result<Program, Invalid>| {
        Ok(Action::Process(Process {
            program: program?,
            env: BTreeMap::new(),
            dir: None,
            user: None,
            stdin: None,
        }))
    };
    if job.xxl.is_some() && job.handler.is_none() {
        let message = "needs `handler`, whose `group` is the executors' app name";
        return Err(Invalid::new("xxl", message));
    }
    let handler = |handler: HandlerDoc| handler.checked(job.xxl.take());
    let actions = [
        ("shell", job.shell.take().map(shell).map(process)),
        ("command", job.command.take().map(command).map(process)),
        ("http", job.http.take().map(HttpDoc::checked)),
        ("handler", job.handler.take().map(handler)),
    ];
    let Some((field, action)) = check::at_most_one("action", actions)? else {
        let message = "needs an action: `shell`, `command`, `http` or `handler`";
        return Err(Invalid::new("", message));
    };
    let mut action = action?;
    match &mut action {
        Action::Process(process) => surround(process, job)?,
        Action::Http(_) | Action::Handler(_) => refuse_surroundings(job)?,
    }
    check::at_most(field, action.size(), limits::ACTION_BYTES, "bytes in all")?;
    Ok(action)
}

fn shell(script: String) -> Result<Program, Invalid> {
    check::filled("shell", &script)?;
    check::argument("shell", &script, limits::ARGUMENT_BYTES)?;
    Ok(Program::Shell(script))
}

fn command(words: Vec<String>) -> Result<Program, Invalid> {
    check::filled("command", words.first().map_or("", String::as_str))?;
    for (index, word) in words.iter().enumerate() {
        check::argument(&format!("command[{index}]"), word, limits::ARGUMENT_BYTES)?;
    }
    Ok(Program::Command(words))
}

fn surround(process: &mut Process, job: &mut JobDoc) -> Result<(), Invalid> {
    process.env = checked_table("env", job.env.take())?;
    (process.dir, process.user, process.stdin) =
        (job.dir.take(), job.user.take(), job.stdin.take());
    for (name, value) in &process.env {
        let field = format!("env.{name}");
        if name.is_empty() || name.contains('=') {
            let message = "a variable's name cannot be empty or contain =";
            return Err(Invalid::new(&field, message));
        }
        if is_attempt_fact(name) {
            return Err(set_by_quorate(&field));
        }
        let value = stated(value);
        check::argument(&field, &format!("{name}={value}"), limits::ARGUMENT_BYTES)?;
    }
    if let Some(dir) = &process.dir {
        check::filled("dir", dir)?;
        check::argument("dir", dir, limits::PATH_BYTES)?;
    }
    if let Some(user) = &process.user {
        check::filled("user", user)?;
        check::label("user", user)?;
    }
    Ok(())
}

/// What a secret holds is checked by the worker that reads it.
fn stated(value: &Value) -> &str {
    match value {
        Value::Plain(text) => text,
        Value::Secret(_) => "",
    }
}

fn refuse_surroundings(job: &JobDoc) -> Result<(), Invalid> {
    let fields = [
        ("env", job.env.as_ref().is_some_and(|env| !env.is_empty())),
        ("dir", job.dir.is_some()),
        ("user", job.user.is_some()),
        ("stdin", job.stdin.is_some()),
    ];
    match fields.iter().find(|(_, set)| *set) {
        Some((field, _)) => Err(Invalid::new(field, "applies only to `shell` or `command`")),
        None => Ok(()),
    }
}

fn is_attempt_fact(variable: &str) -> bool {
    let fact = variable.strip_prefix("QUORATE_");
    fact.is_some_and(|fact| ATTEMPT_FACTS.contains(&fact))
}

fn set_by_quorate(field: &str) -> Invalid {
    Invalid::new(field, "is set by Quorate for each attempt")
}

impl HttpDoc {
    pub const DEFAULT_METHOD: &str = "POST";

    fn checked(self) -> Result<Action, Invalid> {
        let url = self.url.trim();
        check_url(url)?;
        let method = self.method.as_deref().unwrap_or(HttpDoc::DEFAULT_METHOD);
        let method = method.trim().to_ascii_uppercase();
        check::label("http.method", &method)?;
        if !method
            .parse()
            .is_ok_and(|method: Method| method != Method::CONNECT)
        {
            let message = format!("{method:?} is not a method such as GET or POST");
            return Err(Invalid::new("http.method", message));
        }
        let headers = checked_table("http.headers", self.headers)?;
        check_headers(&headers)?;
        Ok(Action::Http(Http {
            url: url.to_owned(),
            method,
            headers,
            body: self.body,
        }))
    }
}

/// The messages leave the URL out, since it may hold a password.
fn check_url(text: &str) -> Result<(), Invalid> {
    let refusal = |message: String| Invalid::new("http.url", message);
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    if !matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https") {
        return Err(refusal("must start with http:// or https://".to_owned()));
    }
    if text.contains(char::is_control) {
        return Err(refusal("contains a control character".to_owned()));
    }
    let url = url::Url::parse(text).map_err(|error| refusal(format!("is not a URL: {error}")))?;
    match url.as_str().parse::<http::Uri>() {
        Ok(_) => Ok(()),
        Err(error) => Err(refusal(format!("cannot be requested: {error}"))),
    }
}

fn check_headers(headers: &BTreeMap<String, Value>) -> Result<(), Invalid> {
    check::at_most("http.headers", headers.len(), limits::HEADERS, "headers")?;
    let mut seen = BTreeSet::new();
    for (name, value) in headers {
        let field = format!("http.headers.{name}");
        let lower = name.to_ascii_lowercase();
        let variable = name.to_ascii_uppercase().replace('-', "_");
        let fault = if OWN_HEADERS.contains(&lower.as_str()) || is_attempt_fact(&variable) {
            return Err(set_by_quorate(&field));
        } else if HeaderName::try_from(name).is_err() {
            "is not a header name, which has only letters, digits and signs such as -"
        } else if HeaderValue::try_from(stated(value)).is_err() {
            "has a character that a header cannot carry, such as a line break"
        } else if !seen.insert(lower) {
            "is given twice; header names ignore letter case"
        } else {
            continue;
        };
        return Err(Invalid::new(&field, fault));
    }
    Ok(())
}

impl HandlerDoc {
    fn checked(self, xxl: Option<XxlDoc>) -> Result<Action, Invalid> {
        let xxl = xxl.map(XxlDoc::checked).transpose()?.map(Box::new);
        let name = match xxl.as_ref().is_some_and(|xxl| xxl.glue.is_some()) {
            true if self.name.is_empty() => "".into(),
            true => {
                let message = "cannot be set with `xxl.glue`, which runs in its place";
                return Err(Invalid::new("handler.name", message));
            }
            false if self.name.is_empty() => {
                return Err(Invalid::new("handler.name", "is required"));
            }
            // Executors take any text as a handler's name, and it never appears in a URL.
            false if xxl.is_some() => {
                check::filled("handler.name", &self.name)?;
                check::label("handler.name", &self.name)?;
                self.name.into()
            }
            false => check_name("handler.name", &self.name)?,
        };
        Ok(Action::Handler(Handler {
            group: check_name("handler.group", &self.group)?,
            name,
            param: self.param,
            xxl,
            stopped: self.stopped.unwrap_or(false),
        }))
    }
}
