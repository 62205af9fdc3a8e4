//! Crontabs, of a user, of the system or of Supercronic. Each line becomes a job that behaves as
//! under cron: runs may overlap, except under Supercronic, and a time that was missed is not made up.

mod line;
mod pitfalls;
mod supercronic;

use std::collections::BTreeMap;

use line::{Line, first_word};
use quorate_api::document::{JobDoc, ValueDoc};
use quorate_model::{Missed, Overlap, Span, limits, stable_hash};
use quorate_schedule::zone_name;

use crate::collector::{Collector, Imported, Settings};
use crate::source::{normalize_text, problem_at};

/// Programs that only start another one, and so make poor job names.
const LAUNCHERS: [&str; 20] = [
    "sh", "bash", "zsh", "env", "exec", "nice", "ionice", "nohup", "setsid", "sudo", "flock",
    "timeout", "time", "chronic", "php", "python", "perl", "ruby", "node", "java",
];
/// Commands that only prepare for the next one.
const SETUP_COMMANDS: [&str; 8] = [
    "cd", "test", "[", "sleep", "source", ".", "export", "command",
];
/// Variables that do not count towards a job's name, since people change them without meaning a
/// different job.
const UNHASHED_VARIABLES: [&str; 4] = ["MAILTO", "MAILFROM", "PATH", "SHELL"];
const DEFAULT_SHELL: &str = "/bin/sh";
const PROGRAM_CHARACTERS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    User,
    /// It has a user column, as `/etc/crontab` has.
    System,
    /// It may have seconds and years, `%` is plain text, and each variable holds for the whole file.
    Supercronic,
}

pub fn import(text: &str, format: Format, settings: &Settings) -> Imported {
    let mut crontab = Crontab {
        collector: Collector::new(settings),
        format,
        has_user_heading: false,
        variables: BTreeMap::new(),
    };
    let text = normalize_text(text);
    let is_early = |(_, text): &(usize, &str)| {
        format == Format::Supercronic && matches!(Line::parse(text), Some(Line::Variable { .. }))
    };
    let lines = (1..).zip(text.lines());
    let lines = (lines.clone().filter(is_early)).chain(lines.filter(|line| !is_early(line)));
    let mut comment = None;
    for (line_number, text) in lines {
        let comment_above = comment.take();
        let read = match Line::parse(text) {
            Some(Line::Blank) => Ok(()),
            Some(Line::Comment(text)) => {
                comment = crontab.comment(line_number, text);
                Ok(())
            }
            Some(Line::Variable { name, value }) => crontab.variable(line_number, name, value),
            Some(Line::Job { schedule, rest }) => {
                crontab.job(line_number, schedule, rest, comment_above)
            }
            None => Err("this is not a comment, NAME=value, or a schedule and a command".into()),
        };
        if let Err(why) = read {
            let error = problem_at(line_number, format!("not imported: {why}"));
            crontab.collector.error(error);
        }
    }
    crontab.collector.finish()
}

/// A crontab that is being read from the top down.
struct Crontab<'a> {
    collector: Collector<'a>,
    format: Format,
    /// Whether a heading such as `m h dom mon dow user command` has been read.
    has_user_heading: bool,
    /// The variables that the lines so far have set, which apply to the jobs below them.
    variables: BTreeMap<String, String>,
}

impl Crontab<'_> {
    /// Returns the comment if it could describe the next line, which a commented-out job or the
    /// usual `m h dom mon dow command` heading cannot.
    fn comment<'t>(&mut self, line_number: usize, text: &'t str) -> Option<&'t str> {
        if let Some(Line::Job { schedule, .. }) = Line::parse(text)
            && (schedule.starts_with('@') || schedule.contains('*'))
        {
            let remark = "this job is commented out, so it is left out";
            self.collector.remark(line_number, remark);
            return None;
        }
        let is_heading = text.to_lowercase().ends_with("command") && text.contains("mon");
        self.has_user_heading |= is_heading && text.contains("user");
        (!is_heading && text.len() <= limits::DESCRIPTION_BYTES).then_some(text)
    }

    fn variable(&mut self, line_number: usize, name: &str, value: &str) -> Result<(), String> {
        let others = self.variables.iter().filter(|(other, _)| *other != name);
        let size: usize = others.map(|(name, value)| name.len() + value.len()).sum();
        let (most, bytes) = (limits::CRONTAB_VARIABLES, limits::CRONTAB_VARIABLE_BYTES);
        let is_full = self.variables.len() == most && !self.variables.contains_key(name);
        if is_full || size + name.len() + value.len() > bytes {
            return Err(format!(
                "a crontab has at most {most} variables, of {bytes} bytes in all"
            ));
        }
        if let Some(remark) = pitfalls::in_variable(name, value) {
            self.collector.remark(line_number, remark);
        }
        if let Some(remark) = pitfalls::password(name, value) {
            self.collector.remark(line_number, remark);
        }
        if name == "MAILTO" && !value.is_empty() {
            let remark = "MAILTO stays a variable, but no mail is sent: `quorate logs` has the \
                output, and `notify` can mail failures";
            self.collector.remark(line_number, remark);
        }
        if name == "CRON_TZ"
            && self.format != Format::Supercronic
            && !self.variables.contains_key(name)
        {
            let remark = "CRON_TZ is the zone of the jobs below. Debian's and Ubuntu's cron ignore \
                it, so for their files remove it first";
            self.collector.remark(line_number, remark);
        }
        self.variables.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    fn job(
        &mut self,
        line_number: usize,
        schedule: String,
        rest: &str,
        description: Option<&str>,
    ) -> Result<(), String> {
        if schedule.eq_ignore_ascii_case("@reboot") {
            let why = "@reboot has no meaning in a cluster; leave this line in cron, or make it a \
                systemd unit";
            return Err(why.to_owned());
        }
        let is_supercronic = self.format == Format::Supercronic;
        let (schedule, rest) = match is_supercronic {
            true => supercronic::schedule(&schedule, rest)?,
            false => check_five_fields(rest).map(|()| (schedule, rest))?,
        };
        let (user, rest) = match self.format {
            Format::System => split_user(rest).map(|(user, rest)| (Some(user.to_owned()), rest))?,
            _ => (self.collector.settings.user.clone(), rest),
        };
        let (command, stdin) = match is_supercronic {
            true => (rest.trim_end().to_owned(), None),
            false => line::command_and_input(line::without_options(rest)?),
        };
        let mut remarks = pitfalls::in_command(&command, stdin.is_some());
        match self.format {
            Format::User => remarks.extend(pitfalls::account(&command, self.has_user_heading)),
            Format::System => {}
            Format::Supercronic => self.collector.remark_on_file(
                "Supercronic gave its commands the container's variables and folder; set env and dir \
                 where they need them",
            ),
        }
        for remark in remarks.into_iter().chain(pitfalls::in_schedule(&schedule)) {
            self.collector.remark(line_number, remark);
        }
        let name = self.name(&schedule, user.as_deref(), rest, &command);
        // The owner depends on who imports the file, so it has no part in the name.
        let user = user.or_else(|| self.owner());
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
            jitter: set("RANDOM_DELAY")
                .filter(|_| !is_supercronic)
                .map(|text| minutes(text))
                .transpose()?,
            env: Some(BTreeMap::from_iter(env)),
            dir: set("HOME").filter(|_| !is_supercronic).cloned(),
            user,
            stdin,
            overlap: Some(match is_supercronic {
                true => Overlap::Skip,
                false => Overlap::Allow,
            }),
            missed: Some(Missed::Skip),
            ..JobDoc::default()
        };
        match shell {
            DEFAULT_SHELL => job.shell = Some(command),
            _ => job.command = Some(vec![shell.to_owned(), "-c".to_owned(), command]),
        }
        self.collector.add(line_number, &name, job);
        Ok(())
    }

    /// Cron ran a user's crontab as that user, and a worker may be root.
    fn owner(&mut self) -> Option<String> {
        let owner =
            (self.collector.settings.owner.clone()).filter(|_| self.format == Format::User)?;
        self.collector.remark_on_file(&format!(
            "commands will run as {owner}, whose crontab this seems to be; if it is another's, give --user"
        ));
        Some(owner)
    }

    /// A job's name: its host, its program, and a hash of its line. The name depends on no other
    /// job, so files can be imported one by one, and lines added or moved, and no job takes
    /// another's name.
    fn name(&self, schedule: &str, user: Option<&str>, rest: &str, command: &str) -> String {
        let mut parts = vec![schedule, user.unwrap_or_default(), rest.trim_end()];
        for (name, value) in &self.variables {
            if !UNHASHED_VARIABLES.contains(&name.as_str()) {
                parts.extend([name.as_str(), value]);
            }
        }
        let hash = stable_hash(&Vec::from_iter(parts.into_iter().map(str::as_bytes)));
        let name = format!("{}-{:06x}", program(command), hash & 0xff_ffff);
        match &self.collector.settings.host {
            Some(host) => format!("{host}-{name}"),
            None => name,
        }
    }
}

/// Refuses a line whose command would start with a field, since its five fields then mean something
/// else than its author meant.
fn check_five_fields(rest: &str) -> Result<(), String> {
    match first_word(rest) {
        (word, command) if supercronic::is_field(word) && !command.is_empty() => Err(format!(
            "cron has five fields, but {word} is a sixth; --supercronic reads seconds and years as \
             Supercronic does"
        )),
        _ => Ok(()),
    }
}

/// Splits the user column from the command.
fn split_user(text: &str) -> Result<(&str, &str), String> {
    let (user, command) = first_word(text);
    if is_account_name(user)
        && !LAUNCHERS.contains(&user)
        && !SETUP_COMMANDS.contains(&user)
        && !command.is_empty()
    {
        return Ok((user, command));
    }
    Err(format!(
        "with --system, an account and then a command follow the schedule, but here is {user:?}"
    ))
}

fn is_account_name(word: &str) -> bool {
    (word.chars()).all(|c| c.is_alphanumeric() || "_-.@$".contains(c))
}

/// Whether a word is a launcher of any version, such as `php8.2`, or a setup command.
fn is_common_program(word: &str) -> bool {
    let unversioned = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    LAUNCHERS.contains(&unversioned) || SETUP_COMMANDS.contains(&word)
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
    let steps = steps.filter(|step| !SETUP_COMMANDS.contains(&first_word(step).0));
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
    let is_descriptive = |name: &String| {
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit());
        name.starts_with(char::is_alphabetic) && !LAUNCHERS.contains(&unversioned)
    };
    names
        .find(is_descriptive)
        .unwrap_or_else(|| "job".to_owned())
}
