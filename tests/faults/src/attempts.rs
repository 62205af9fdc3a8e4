//! What attempts run, and reading what they recorded.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use checker::Execution;
use nix::sys::stat::Mode;
use quorate_model::{Name, Time};

/// Gives the command.
pub fn prepare(work: &Path) -> Result<Vec<String>> {
    let script = work.join("job.sh");
    fs::write(&script, include_str!("../job.sh"))?;
    fs::write(work.join("attempts.log"), "")?;
    nix::unistd::mkfifo(&work.join("silence"), Mode::S_IRWXU)?;
    let words = [Path::new("bash"), &script, work];
    Ok(words.map(|word| word.to_string_lossy().into()).into())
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
