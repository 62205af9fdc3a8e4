//! `docs/reference/commands.md`, from the same definitions as `--help`.

use std::collections::BTreeMap;

use clap::{Arg, Command};

use super::page_header;

const INTRODUCTION: &str = "\
`quorate COMMAND --help` adds examples to what is here. [The command line](cli.md) says how commands find their cluster, read times
and print results.
";

/// An option that at least this many commands have, with the same help, is described only once.
const SHARED_BY: usize = 3;

pub(super) fn page() -> String {
    let root = crate::cli::documented_commands();
    let mut commands = Vec::new();
    collect(&root, "quorate", &mut commands);
    let mut uses = BTreeMap::new();
    for (_, command) in &commands {
        for option in own_arguments(command).filter(|it| !it.is_positional()) {
            *uses.entry(list_item(option)).or_insert(0) += 1;
        }
    }
    uses.retain(|_, count| *count >= SHARED_BY);

    let mut page = page_header("Commands", "the help texts in src/cli");
    page += &format!("{INTRODUCTION}\nEvery command that uses a cluster takes these options:\n\n");
    page.extend(
        root.get_arguments()
            .filter(|it| it.is_global_set())
            .map(list_item),
    );
    page += "\nA command takes these if its first line names them:\n\n";
    page.extend(uses.keys().cloned());
    for (path, command) in &commands {
        let mut synopsis = path.clone();
        let mut list = String::new();
        for argument in own_arguments(command) {
            let item = list_item(argument);
            let is_shared = uses.contains_key(&item);
            if argument.is_required_set() {
                synopsis += &format!(" {}", spelling(argument));
            } else if argument.is_positional() || is_shared {
                synopsis += &format!(" [{}]", spelling(argument));
            }
            if argument.get_help().is_some() && !is_shared {
                list += &item;
            }
        }
        if let Some(name) = path.strip_prefix("quorate ").filter(|it| !it.contains(' ')) {
            page += &format!("\n## {name}\n");
        }
        if !command.is_subcommand_required_set() {
            let about = markdown(&command.get_about().unwrap().to_string());
            page += &format!("\n`{synopsis}`: {about}.\n");
        }
        if !list.is_empty() {
            page += &format!("\n{list}");
        }
    }
    page
}

/// Lists every command below `parent` with the words that call it, each before its own subcommands.
fn collect<'a>(parent: &'a Command, path: &str, all: &mut Vec<(String, &'a Command)>) {
    for command in parent.get_subcommands().filter(|it| !it.is_hide_set()) {
        let path = format!("{path} {}", command.get_name());
        all.push((path.clone(), command));
        collect(command, &path, all);
    }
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
        Some((meaning, default)) => (meaning, Some(default.trim_end_matches(']').into())),
        None => (
            &*help,
            argument
                .get_default_values()
                .first()
                .map(|it| it.to_string_lossy()),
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

/// Help is plain text, in which these characters stand for themselves.
fn markdown(help: &str) -> String {
    help.replace("'*'", "`'*'`").replace("${...}", "`${...}`")
}
