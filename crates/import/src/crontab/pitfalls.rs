//! Finds lines that cron accepts, but that do not mean what they seem to, or will behave
//! differently here. Such a line is imported as it stands, and each function returns the remarks to
//! make on it.

use super::line::first_word;
use super::{is_account_name, is_common_program};

const COMMON_USERS: [&str; 8] = [
    "root", "www-data", "nobody", "apache", "daemon", "ubuntu", "ec2-user", "postgres",
];

/// Programs that are often followed by a path, as an account is.
const FILE_PROGRAMS: [&str; 14] = [
    "cat",
    "chmod",
    "cp",
    "df",
    "du",
    "find",
    "logrotate",
    "ls",
    "mkdir",
    "mv",
    "rm",
    "rsync",
    "run-parts",
    "touch",
];

const PASSWORD_ENDINGS: [&str; 8] = [
    "PASSWORD",
    "PASSWD",
    "_PASS",
    "_PWD",
    "PASSPHRASE",
    "SECRET",
    "TOKEN",
    "_KEY",
];

/// Warns of a variable that seems to hold a password. The remark never includes the value.
pub(super) fn password(name: &str, value: &str) -> Option<String> {
    let word = format!("_{}", name.to_ascii_uppercase());
    let has_secret_name = PASSWORD_ENDINGS.iter().any(|ending| word.ends_with(ending));
    let is_in_url = url::Url::parse(value).is_ok_and(|url| url.password().is_some());
    let is_path = value.starts_with('/');
    (is_in_url || has_secret_name && !value.is_empty() && !is_path).then(|| {
        let file = name.to_lowercase().replace('_', "-");
        format!(
            "{name} looks like a password, and is written into the job file; to keep it on its \
             host, put it in the worker's secrets folder and write {name} = {{ secret = {file:?} }}"
        )
    })
}

pub(super) fn in_variable(name: &str, value: &str) -> Option<String> {
    let mut later_words = value.split_whitespace().skip(1);
    let assigns = |word: &str| {
        let name = word.split_once('=').map_or("", |(name, _)| name);
        !name.is_empty() && name.chars().all(|c| c.is_ascii_uppercase() || c == '_')
    };
    if later_words.any(|word| assigns(word) || word.starts_with('#')) {
        return Some(format!(
            "this is one variable: all the rest of the line is the value of {name}"
        ));
    }
    let is_path = name.ends_with("PATH") || value.starts_with('$');
    (is_path && value.contains('$'))
        .then(|| format!("the $ in {name} is not expanded, as it was not by cron"))
}

pub(super) fn in_schedule(schedule: &str) -> Option<String> {
    let backwards = |range: &&str| {
        let ends = range.split_once('-');
        let numbers =
            ends.and_then(|(from, to)| from.parse::<u32>().ok().zip(to.parse::<u32>().ok()));
        numbers.is_some_and(|(from, to)| from > to)
    };
    let range = schedule.split([' ', ',', '/']).find(backwards)?;
    Some(format!(
        "the range {range} wraps around here, but most crons match nothing for it, so the job may \
         run more often than it did"
    ))
}

/// Warns of a command that seems to start with a user column. `has_heading` is whether a comment
/// above names such a column.
pub(super) fn account(command: &str, has_heading: bool) -> Option<String> {
    let (first, rest) = first_word(command);
    let is_program = FILE_PROGRAMS.contains(&first) || is_common_program(first);
    let could_be = is_account_name(first) && !is_program && !rest.is_empty();
    let seems = has_heading || COMMON_USERS.contains(&first) || rest.starts_with('/');
    (could_be && seems).then(|| {
        format!(
            "the command starts with {first}, which looks like an account; if this file has a \
             user column, give --system"
        )
    })
}

pub(super) fn in_command(command: &str, has_input: bool) -> Vec<String> {
    let mut remarks = Vec::new();
    if command.contains("/proc/1/fd/") {
        remarks.push(
            "/proc/1/fd/1 and /proc/1/fd/2 were a container's log, but here they are another \
             process's output; remove the redirection, and `quorate logs` has the output"
                .to_owned(),
        );
    }
    if let Some(placeholder) = placeholder(command) {
        remarks.push(format!(
            "<{placeholder}> looks like a placeholder that was never filled in"
        ));
    }
    if has_input && is_cut_short(command) {
        remarks.push(
            "a bare % ends this command early, as it did in cron, and the rest is its standard \
             input; \\% was probably meant"
                .to_owned(),
        );
    }
    if command.contains(r"\\") {
        remarks.push(r"\\ is kept as it is; Debian's cron gave the shell one \ for it".to_owned());
    }
    if command.ends_with('&') || command.contains(" & ") {
        remarks.push(
            "what this starts with & is ended when the command exits; remove the &, or start it \
             with setsid"
                .to_owned(),
        );
    }
    remarks
}

fn placeholder(command: &str) -> Option<&str> {
    let bracketed = command.split('<').skip(1);
    let mut insides = bracketed.filter_map(|rest| Some(rest.split_once('>')?.0));
    let is_word = |text: &&str| text.chars().all(|c| c.is_alphabetic() || "_-".contains(c));
    insides.find(|text| !text.is_empty() && is_word(text))
}

/// Whether a command seems to stop in the middle, as `date +%F` does at its `%`.
fn is_cut_short(command: &str) -> bool {
    let count = |character: char| command.matches(character).count();
    let is_open = ['"', '\'', '`']
        .into_iter()
        .any(|quote| count(quote) % 2 == 1);
    is_open || count('(') > count(')') || command.ends_with('+')
}
