//! Crontabs, of a user or of the system. Each line becomes a job that keeps cron's habits: runs may
//! overlap, and a time that was missed is not made up.

mod line;
mod slips;

use std::collections::BTreeMap;

use line::{Line, first_word};
use quorate_api::document::{JobDoc, ValueDoc};
use quorate_model::{Missed, Overlap, Span, limits, stable_hash};
use quorate_schedule::zone_name;

use super::gather::{Gather, with_plain_line_ends};
use super::{Imported, Settings, problem};

/// Programs that say little about a job, since they only lead to another.
const LAUNCHERS: [&str; 20] = [
    "sh", "bash", "zsh", "env", "exec", "nice", "ionice", "nohup", "setsid", "sudo", "flock",
    "timeout", "time", "chronic", "php", "python", "perl", "ruby", "node", "java",
];
/// Commands that only prepare for the next one.
const PRELUDES: [&str; 8] = [
    "cd", "test", "[", "sleep", "source", ".", "export", "command",
];
/// People change these without meaning another job.
const INCIDENTAL: [&str; 4] = ["MAILTO", "MAILFROM", "PATH", "SHELL"];
const DEFAULT_SHELL: &str = "/bin/sh";
const PROGRAM_CHARACTERS: usize = 40;

/// `system` is for a file with a user column.
pub fn import(text: &str, system: bool, settings: &Settings) -> Imported {
    let mut table = Table {
        gather: Gather::new(settings),
        system,
        variables: BTreeMap::new(),
    };
    let mut comment = None;
    for (number, text) in (1..).zip(with_plain_line_ends(text).lines()) {
        let above = comment.take();
        let read = match Line::read(text) {
            Some(Line::Blank) => Ok(()),
            Some(Line::Comment(text)) => {
                comment = table.comment(number, text);
                Ok(())
            }
            Some(Line::Variable { name, value }) => table.variable(number, name, value),
            Some(Line::Job { schedule, rest }) => table.job(number, schedule, rest, above),
            None => Err("this is not a comment, NAME=value, or a schedule and a command".into()),
        };
        if let Err(why) = read {
            let error = problem(number, format!("not imported: {why}"));
            table.gather.error(error);
        }
    }
    table.gather.finish()
}

struct Table<'a> {
    gather: Gather<'a>,
    system: bool,
    /// As the lines so far have set them.
    variables: BTreeMap<String, String>,
}

impl Table<'_> {
    /// Gives the comment back if it could describe the next line.
    fn comment<'t>(&mut self, number: usize, text: &'t str) -> Option<&'t str> {
        if let Some(Line::Job { schedule, .. }) = Line::read(text)
            && (schedule.starts_with('@') || schedule.contains('*'))
        {
            let remark = "this job is commented out, so it is left out";
            self.gather.remark(number, remark);
            return None;
        }
        let is_heading = text.to_lowercase().ends_with("command") && text.contains("mon");
        (!is_heading && text.len() <= limits::DESCRIPTION_BYTES).then_some(text)
    }

    fn variable(&mut self, number: usize, name: &str, value: &str) -> Result<(), String> {
        let others = self.variables.iter().filter(|(other, _)| *other != name);
        let size: usize = others.map(|(name, value)| name.len() + value.len()).sum();
        let (most, bytes) = (limits::CRONTAB_VARIABLES, limits::CRONTAB_VARIABLE_BYTES);
        let is_full = self.variables.len() == most && !self.variables.contains_key(name);
        if is_full || size + name.len() + value.len() > bytes {
            return Err(format!(
                "a crontab has at most {most} variables, of {bytes} bytes in all"
            ));
        }
        if let Some(remark) = slips::in_variable(name, value) {
            self.gather.remark(number, remark);
        }
        if let Some(remark) = slips::password(name, value) {
            self.gather.remark(number, remark);
        }
        if name == "MAILTO" && !value.is_empty() {
            let remark = "MAILTO stays a variable, but no mail is sent: `quorate logs` has the \
                output, and `notify` can mail failures";
            self.gather.remark(number, remark);
        }
        if name == "CRON_TZ" && !self.variables.contains_key(name) {
            let remark = "CRON_TZ is the zone of the jobs below. Debian's and Ubuntu's cron ignore \
                it, so for their files remove it first";
            self.gather.remark(number, remark);
        }
        self.variables.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    fn job(
        &mut self,
        number: usize,
        schedule: String,
        rest: &str,
        description: Option<&str>,
    ) -> Result<(), String> {
        if schedule.eq_ignore_ascii_case("@reboot") {
            let why = "@reboot has no meaning in a cluster; leave this line in cron, or make it a \
                systemd unit";
            return Err(why.to_owned());
        }
        let (user, rest) = match self.system {
            true => account(rest).map(|(user, rest)| (Some(user.to_owned()), rest))?,
            false => (self.gather.settings.user.clone(), rest),
        };
        let (command, stdin) = line::command_and_input(rest);
        let remarks = slips::in_command(&command, stdin.is_some(), self.system);
        for remark in remarks.into_iter().chain(slips::in_schedule(&schedule)) {
            self.gather.remark(number, remark);
        }
        let name = self.name(&schedule, user.as_deref(), rest, &command);
        let set = |name: &str| self.variables.get(name).filter(|value| !value.is_empty());
        let zone = set("CRON_TZ").map(|zone| zone_name(zone)).transpose();
        let mut env = self.variables.clone();
        env.remove("CRON_TZ");
        let shell = set("SHELL").map_or(DEFAULT_SHELL, String::as_str);
        env.insert("SHELL".to_owned(), shell.to_owned());
        env.extend(user.clone().map(|user| ("LOGNAME".to_owned(), user)));
        let env = (env.into_iter()).map(|(name, value)| (name, ValueDoc::Plain(value)));
        let mut job = JobDoc {
            description: description.map(str::to_owned),
            cron: Some(schedule),
            timezone: zone.map_err(|error| format!("CRON_TZ: {error}"))?,
            jitter: set("RANDOM_DELAY").map(|text| minutes(text)).transpose()?,
            env: Some(BTreeMap::from_iter(env)),
            dir: set("HOME").cloned(),
            user,
            stdin,
            overlap: Some(Overlap::Allow),
            missed: Some(Missed::Skip),
            ..JobDoc::default()
        };
        match shell {
            DEFAULT_SHELL => job.shell = Some(command),
            _ => job.command = Some(vec![shell.to_owned(), "-c".to_owned(), command]),
        }
        self.gather.add(number, &name, job);
        Ok(())
    }

    /// Host, program, and a hash of the line. It depends on no other job, so files can be imported
    /// one by one, and lines added or moved, and no job takes another's name.
    fn name(&self, schedule: &str, user: Option<&str>, rest: &str, command: &str) -> String {
        let mut parts = vec![schedule, user.unwrap_or_default(), rest.trim_end()];
        for (name, value) in &self.variables {
            if !INCIDENTAL.contains(&name.as_str()) {
                parts.extend([name.as_str(), value]);
            }
        }
        let hash = stable_hash(&Vec::from_iter(parts.into_iter().map(str::as_bytes)));
        let name = format!("{}-{:06x}", program(command), hash & 0xff_ffff);
        match &self.gather.settings.host {
            Some(host) => format!("{host}-{name}"),
            None => name,
        }
    }
}

fn account(text: &str) -> Result<(&str, &str), String> {
    let (user, command) = first_word(text);
    let is_name = user
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.@$".contains(c));
    let is_program = LAUNCHERS.contains(&user) || PRELUDES.contains(&user);
    if is_name && !is_program && !command.is_empty() {
        return Ok((user, command));
    }
    Err(format!(
        "with --system, an account and then a command follow the schedule, but here is {user:?}"
    ))
}

fn minutes(text: &str) -> Result<Span, String> {
    let count: u32 =
        (text.parse()).map_err(|_| format!("RANDOM_DELAY: {text:?} is not a number of minutes"))?;
    Ok(Span::seconds(u64::from(count) * 60))
}

/// The word that says most about a command: `backup` for `cd /srv && php bin/backup.php -q`.
fn program(command: &str) -> String {
    let steps = command
        .split([';', '&', '|'])
        .map(|step| step.trim_matches([' ', '\t', '(', ')', '{', '}']));
    let steps = steps.filter(|step| !PRELUDES.contains(&first_word(step).0));
    let words = steps.flat_map(|step| {
        step.split_whitespace()
            .take_while(|word| !word.contains('>'))
    });
    let stems = words
        .filter(|word| !word.starts_with('-') && !word.contains('=') && !word.ends_with(".lock"))
        .filter_map(|word| word.rsplit('/').next()?.split('.').next());
    let kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    let mut names =
        stems.map(|stem| String::from_iter(stem.chars().filter(kept).take(PROGRAM_CHARACTERS)));
    let telling = |name: &String| {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit());
        name.starts_with(char::is_alphabetic) && !LAUNCHERS.contains(&unversioned)
    };
    names.find(telling).unwrap_or_else(|| "job".to_owned())
}
