//! A job's action as written, converted to and from the model's `Action`.
//!
//! The checks refuse what would otherwise fail only when the job runs, such as a NUL in an argument
//! or a line break in a header.

use std::collections::BTreeMap;

use quorate_model::{Action, Handler, Process, Program, Value, limits};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use utoipa::ToSchema;

use super::check::{self, check_name};
use super::error::FieldError;
use super::http::HttpDoc;
use super::value::{ValueDoc, checked_table, table_doc};
use super::xxl::XxlDoc;

/// The worker sets these for each attempt, as `QUORATE_*` variables or `Quorate-*` headers.
///
/// `DATE`, `LOCAL_TIME`, `TIMEZONE`, `RESULT` and `INPUTS` are not among them. Jobs could set those
/// before the worker did, so a job's own value is allowed, and wins.
const RESERVED_VARIABLES: [&str; 13] = [
    "JOB",
    "NAMESPACE",
    "RUN",
    "SCHEDULED_AT",
    "SHARD",
    "SHARDS",
    "SHARD_PARAM",
    "ATTEMPT",
    "FENCE",
    "WORKER",
    "TIMER",
    "TIMER_VERSION",
    "PAYLOAD",
];
/// As a header, this one has no prefix.
const KEY_VARIABLE: &str = "QUORATE_IDEMPOTENCY_KEY";

/// A function in an application, served by the workers of a group.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `group` and a `name`")]
#[schema(as = Handler)]
pub struct HandlerDoc {
    /// The group of workers that serve it. For XXL-JOB, the executors' app name.
    pub group: String,
    /// The function's name. It is required, except with `xxl.glue`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Given to the function on every run.
    pub param: Option<String>,
    /// If true, `quorate resume --group` leaves the job paused. Importers set it for jobs that were
    /// switched off in the old scheduler. Default: false.
    pub stopped: Option<bool>,
}

/// The fields of a job that make up its action. A job sets exactly one of the first four.
#[derive(Default)]
pub(super) struct ActionFields {
    pub shell: Option<String>,
    pub command: Option<Vec<String>>,
    pub http: Option<HttpDoc>,
    pub handler: Option<HandlerDoc>,
    /// Goes with `handler`.
    pub xxl: Option<XxlDoc>,
    /// Goes with `shell` or `command`.
    pub process: ProcessFields,
}

#[derive(Default)]
pub(super) struct ProcessFields {
    pub env: Option<BTreeMap<String, ValueDoc>>,
    pub dir: Option<String>,
    pub user: Option<String>,
    pub stdin: Option<String>,
}

/// The one action that a job sets, before the `ProcessFields` are added to it or refused.
enum Chosen {
    Program(Program),
    Other(Action),
}

impl ActionFields {
    pub(super) fn checked(self) -> Result<Action, FieldError> {
        let ActionFields {
            shell,
            command,
            http,
            handler,
            xxl,
            process,
        } = self;
        if xxl.is_some() && handler.is_none() {
            let message = "needs `handler`, whose `group` is the executors' app name";
            return Err(FieldError::new("xxl", message));
        }
        let kinds = [
            (
                "shell",
                shell.map(|script| shell_program(script).map(Chosen::Program)),
            ),
            (
                "command",
                command.map(|words| command_program(words).map(Chosen::Program)),
            ),
            (
                "http",
                http.map(|http| http.checked().map(Action::Http).map(Chosen::Other)),
            ),
            (
                "handler",
                handler.map(|handler| handler.checked(xxl).map(Chosen::Other)),
            ),
        ];
        let [others @ .., last] = kinds.each_ref().map(|(field, _)| *field);
        let Some((field, chosen)) = check::at_most_one("action", kinds)? else {
            let message = format!("needs an action: `{}` or `{last}`", others.join("`, `"));
            return Err(FieldError::new("", message));
        };
        let action = match chosen? {
            Chosen::Program(program) => Action::Process(process.checked(program)?),
            Chosen::Other(action) => process.check_unset().map(|()| action)?,
        };
        check::at_most(field, action.size(), limits::ACTION_BYTES, "bytes in all")?;
        Ok(action)
    }
}

impl From<Action> for ActionFields {
    fn from(action: Action) -> ActionFields {
        let mut fields = ActionFields::default();
        match action {
            Action::Process(Process {
                program,
                mut env,
                dir,
                user,
                stdin,
            }) => {
                // Earlier releases took some of these. They never had an effect, and a job that is
                // read must be fit to be put back.
                env.retain(|name, _| !is_reserved_variable(name));
                match program {
                    Program::Shell(script) => fields.shell = Some(script),
                    Program::Command(words) => fields.command = Some(words),
                }
                fields.process = ProcessFields {
                    env: table_doc(env),
                    dir,
                    user,
                    stdin,
                };
            }
            Action::Http(http) => fields.http = Some(http.into()),
            Action::Handler(Handler {
                group,
                name,
                param,
                xxl,
                stopped,
            }) => {
                fields.handler = Some(HandlerDoc {
                    group: group.to_string(),
                    name: name.to_string(),
                    param,
                    stopped: stopped.then_some(true),
                });
                fields.xxl = xxl.map(|xxl| XxlDoc::from(*xxl));
            }
        }
        fields
    }
}

fn shell_program(script: String) -> Result<Program, FieldError> {
    check::filled("shell", &script)?;
    check::argument("shell", &script, limits::ARGUMENT_BYTES)?;
    Ok(Program::Shell(script))
}

fn command_program(words: Vec<String>) -> Result<Program, FieldError> {
    check::filled("command", words.first().map_or("", String::as_str))?;
    for (index, word) in words.iter().enumerate() {
        check::argument(&format!("command[{index}]"), word, limits::ARGUMENT_BYTES)?;
    }
    Ok(Program::Command(words))
}

impl ProcessFields {
    fn checked(self, program: Program) -> Result<Process, FieldError> {
        let ProcessFields {
            env,
            dir,
            user,
            stdin,
        } = self;
        let env = checked_table("env", env)?;
        check_variables(&env)?;
        if let Some(dir) = &dir {
            check::filled("dir", dir)?;
            check::argument("dir", dir, limits::PATH_BYTES)?;
        }
        if let Some(user) = &user {
            check::filled("user", user)?;
            check::label("user", user)?;
        }
        Ok(Process {
            program,
            env,
            dir,
            user,
            stdin,
        })
    }

    /// Refuses these fields for an action that starts no process, and so would ignore them.
    fn check_unset(self) -> Result<(), FieldError> {
        let ProcessFields {
            env,
            dir,
            user,
            stdin,
        } = self;
        let fields = [
            ("env", env.is_some_and(|env| !env.is_empty())),
            ("dir", dir.is_some()),
            ("user", user.is_some()),
            ("stdin", stdin.is_some()),
        ];
        match fields.iter().find(|(_, is_set)| *is_set) {
            Some((field, _)) => Err(FieldError::new(
                field,
                "applies only to `shell` or `command`",
            )),
            None => Ok(()),
        }
    }
}

fn check_variables(env: &BTreeMap<String, Value>) -> Result<(), FieldError> {
    for (name, value) in env {
        let field = format!("env.{name}");
        if name.is_empty() || name.contains('=') {
            let message = "a variable's name cannot be empty or contain =";
            return Err(FieldError::new(&field, message));
        }
        if is_reserved_variable(name) {
            return Err(set_by_quorate(&field));
        }
        let value = plain_text(value);
        check::argument(&field, &format!("{name}={value}"), limits::ARGUMENT_BYTES)?;
    }
    Ok(())
}

/// A secret counts as empty here. Its content is checked by the worker that reads it.
pub(super) fn plain_text(value: &Value) -> &str {
    match value {
        Value::Plain(text) => text,
        Value::Secret(_) => "",
    }
}

fn is_reserved_variable(name: &str) -> bool {
    name == KEY_VARIABLE || has_reserved_suffix(name)
}

pub(super) fn has_reserved_suffix(variable: &str) -> bool {
    let suffix = variable.strip_prefix("QUORATE_");
    suffix.is_some_and(|suffix| RESERVED_VARIABLES.contains(&suffix))
}

pub(super) fn set_by_quorate(field: &str) -> FieldError {
    FieldError::new(field, "is set by Quorate for each attempt")
}

impl HandlerDoc {
    fn checked(self, xxl: Option<XxlDoc>) -> Result<Action, FieldError> {
        let HandlerDoc {
            group,
            name,
            param,
            stopped,
        } = self;
        let xxl = xxl.map(XxlDoc::checked).transpose()?.map(Box::new);
        let has_glue = xxl.as_ref().is_some_and(|xxl| xxl.glue.is_some());
        let name = match has_glue {
            true if name.is_empty() => "".into(),
            true => {
                let message = "cannot be set with `xxl.glue`, which runs in its place";
                return Err(FieldError::new("handler.name", message));
            }
            false if name.is_empty() => {
                return Err(FieldError::new("handler.name", "is required"));
            }
            // Executors take any text as a handler's name, and it never appears in a URL.
            false if xxl.is_some() => {
                check::filled("handler.name", &name)?;
                check::label("handler.name", &name)?;
                name.into()
            }
            false => check_name("handler.name", &name)?,
        };
        Ok(Action::Handler(Handler {
            group: check_name("handler.group", &group)?,
            name,
            param,
            xxl,
            stopped: stopped.unwrap_or(false),
        }))
    }
}
