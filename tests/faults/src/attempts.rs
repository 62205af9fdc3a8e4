//! What attempts run, and reading what they recorded.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use checker::Execution;
use nix::sys::stat::Mode;
use quorate_model::{
    Action, Destination, Format, Handler, Http, HttpOptions, Name, Notify, Occasion, Process,
    Program, Time, Value,
};

/// The group and the handlers of `application.py`.
const GROUP: &str = "app";
const WORK: &str = "work";
pub const HANG: &str = "hang";

/// Makes each kind of action. Its attempts take up to `longest` milliseconds, and `failing` percent fail.
#[derive(Clone)]
pub struct Actions {
    command: Vec<String>,
    /// The URL of the receiver.
    receiver: String,
}

impl Actions {
    pub fn command(&self, longest: u64, failing: u64) -> Action {
        let behaviour = [longest.to_string(), failing.to_string()];
        Action::Process(Process {
            program: Program::Command([&self.command[..], &behaviour].concat()),
            env: Default::default(),
            dir: None,
            user: None,
            stdin: None,
        })
    }

    pub fn call(&self, longest: u64, failing: u64) -> Action {
        self.call_to(&format!("work/{longest}/{failing}"))
    }

    pub fn call_with_callback(&self, longest: u64, failing: u64) -> Action {
        let options = HttpOptions {
            callback: true,
            ..HttpOptions::default()
        };
        self.http(
            &format!("accept/{longest}/{failing}"),
            Some(Box::new(options)),
        )
    }

    pub fn call_to(&self, path: &str) -> Action {
        self.http(path, None)
    }

    fn http(&self, path: &str, options: Option<Box<HttpOptions>>) -> Action {
        Action::Http(Http {
            url: format!("{}/{path}", self.receiver),
            method: "POST".into(),
            headers: Default::default(),
            body: None,
            result: false,
            options,
        })
    }

    pub fn handler(&self, longest: u64, failing: u64) -> Action {
        handler_named(WORK, Some(format!("{longest} {failing}")))
    }

    pub fn webhook(&self, path: &str) -> Notify {
        Notify {
            destination: Arc::new(Destination {
                url: Value::Plain(format!("{}/{path}", self.receiver)),
                format: Format::Webhook,
                sign: None,
                from: None,
                to: Vec::new(),
                headers: Default::default(),
            }),
            on: [Occasion::Failed].into(),
            finish_within: None,
        }
    }
}

pub fn handler_named(name: &str, param: Option<String>) -> Action {
    Action::Handler(Handler {
        group: GROUP.into(),
        name: name.into(),
        param,
        xxl: None,
        stopped: false,
    })
}

pub fn prepare(work: &Path, receiver: &str) -> Result<Actions> {
    let script = work.join("job.sh");
    fs::write(&script, include_str!("../job.sh"))?;
    fs::write(work.join("attempts.log"), "")?;
    nix::unistd::mkfifo(&work.join("silence"), Mode::S_IRWXU)?;
    let words = [Path::new("bash"), &script, work];
    Ok(Actions {
        command: words.map(|word| word.to_string_lossy().into()).into(),
        receiver: receiver.into(),
    })
}

/// From now on every attempt ends at once.
pub fn finish_at_once(work: &Path) -> Result<()> {
    Ok(fs::write(work.join("healed"), "")?)
}

pub fn read(work: &Path) -> Result<Vec<Execution>> {
    let text = fs::read_to_string(work.join("attempts.log"))?;
    let mut executions = BTreeMap::new();
    // The last line may still be being written.
    for line in text[..text.rfind('\n').unwrap_or(0)].lines() {
        add(line, &mut executions).with_context(|| format!("an attempt recorded {line:?}"))?;
    }
    Ok(executions.into_values().collect())
}

fn add<'a>(line: &'a str, executions: &mut BTreeMap<&'a str, Execution>) -> Option<()> {
    let fields: Vec<&str> = line.split('|').collect();
    let ([time, process], note) = fields.split_first_chunk()?;
    let time = Time(time.replace('.', "").parse().ok()?);
    let optional = |text: &str| (!text.is_empty()).then(|| Name::from(text));
    if let &[
        "start",
        job,
        run,
        due,
        shard,
        param,
        attempt,
        fence,
        worker,
        timer,
        payload,
    ] = note
    {
        let execution = Execution {
            job: job.into(),
            run: run.into(),
            due: due.parse().ok()?,
            shard: shard.parse().ok()?,
            param: optional(param),
            attempt: attempt.parse().ok()?,
            fence: fence.parse().ok()?,
            worker: worker.into(),
            timer: optional(timer),
            payload: optional(payload),
            started: time,
            alive: time,
            succeeded: None,
            by_receiver: false,
            inputs: None,
            result: None,
        };
        executions.insert(process, execution);
    }
    let execution = executions.get_mut(process)?;
    execution.alive = time;
    if let ["end", status] = note {
        execution.succeeded = Some(*status == "0");
    }
    Some(())
}
