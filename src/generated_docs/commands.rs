//! `docs/reference/commands.md`, from the same definitions as `--help`.

use std::collections::BTreeMap;

use clap::{Arg, Command};

use super::page_header;

const INTRODUCTION: &str = "\
`quorate COMMAND --help` adds examples to what is here. [The command line](cli.md) says how commands find their cluster, read times
and print results.
";

/// An argument that at least this many subcommands of one command have is described only once.
const SHARED_BY: usize = 3;

pub(super) fn page() -> String {
    let root = crate::cli::documented_commands();
    let mut page = page_header("Commands", "the help texts in src/cli");
    page += &format!("{INTRODUCTION}\nEvery command that uses a cluster takes these options:\n\n");
    let global = root.get_arguments().filter(|it| it.is_global_set());
    page.extend(global.map(list_item));
    for command in subcommands(&root) {
        page += &format!("\n## {}\n", command.get_name());
        page += &entry("quorate", command, &[]);
    }
    page
}

/// Describes a command, and then its subcommands. It only names the arguments in `described`.
fn entry(parent: &str, command: &Command, described: &[String]) -> String {
    let path = format!("{parent} {}", command.get_name());
    let (mut synopsis, mut list) = (path.clone(), String::new());
    for argument in own_arguments(command) {
        let item = list_item(argument);
        let is_described = described.contains(&item);
        if argument.is_required_set() {
            synopsis += &format!(" {}", spelling(argument));
        } else if argument.is_positional() || is_described {
            synopsis += &format!(" [{}]", spelling(argument));
        }
        if argument.get_help().is_some() && !is_described {
            list += &item;
        }
    }
    if command.is_subcommand_required_set() {
        synopsis += " COMMAND";
    }
    let shared = shared_items(command);
    list += &shared.concat();
    let about = markdown(&command.get_about().unwrap().to_string());
    let mut text = format!("\n`{synopsis}`: {about}.\n");
    if !list.is_empty() {
        text += &format!("\n{list}");
    }
    text.extend(subcommands(command).map(|it| entry(&path, it, &shared)));
    text
}

fn shared_items(parent: &Command) -> Vec<String> {
    let arguments = subcommands(parent).flat_map(own_arguments);
    let mut uses = BTreeMap::new();
    for argument in arguments.filter(|it| it.get_help().is_some()) {
        *uses.entry(list_item(argument)).or_insert(0) += 1;
    }
    uses.retain(|_, count| *count >= SHARED_BY);
    uses.into_keys().collect()
}

fn subcommands(parent: &Command) -> impl Iterator<Item = &Command> {
    parent.get_subcommands().filter(|it| !it.is_hide_set())
}

/// The positional arguments come first.
fn own_arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    let options = command.get_arguments().filter(|it| !it.is_positional());
    (command.get_positionals().chain(options))
        .filter(|it| !it.is_global_set() && !it.is_hide_set() && it.get_id() != "help")
}

/// Such as `--shard INDEX`, `--wait` or `HOST...`.
fn spelling(argument: &Arg) -> String {
    let Some(long) = argument.get_long() else {
        let text = argument.to_string();
        return text.replace(['<', '>', '[', ']'], "");
    };
    match argument.get_value_names() {
        Some([value, ..]) if argument.get_action().takes_values() => format!("--{long} {value}"),
        _ => format!("--{long}"),
    }
}

fn list_item(argument: &Arg) -> String {
    let help = argument
        .get_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    let (meaning, default) = match help.split_once(" [default: ") {
        Some((meaning, default)) => (meaning, Some(default.trim_end_matches(']').to_owned())),
        None => (
            &*help,
            argument
                .get_default_values()
                .first()
                .map(|it| format!("`{}`", it.display())),
        ),
    };
    let short = argument.get_short().map(|letter| format!("`-{letter}`, "));
    let mut text = format!(
        "- {}`{}`: {}.",
        short.unwrap_or_default(),
        spelling(argument),
        markdown(meaning)
    );
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values();
        if !choices.is_empty() {
            let names = Vec::from_iter(choices.iter().map(|it| it.get_name()));
            text += &format!(" One of {}.", names.join(", "));
        }
        if let Some(default) = default {
            text += &format!(" Default: {}.", markdown(&default));
        }
    }
    if let Some(variable) = argument.get_env() {
        text += &format!(" Also set by `{}`.", variable.display());
    }
    text + "\n"
}

/// Help is plain text, so what Markdown would take for emphasis or a formula becomes code.
fn markdown(help: &str) -> String {
    help.replace("'*'", "`'*'`").replace("${...}", "`${...}`")
}
