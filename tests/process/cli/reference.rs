//! What the binary writes about itself: completions, man pages and the schema of job files.

use std::fs;
use std::process::Command;

use support::{Cli, json};
use tempfile::tempdir;

use crate::cli::has;

#[test]
fn bash_completes_commands_and_their_options() {
    let folder = tempdir().unwrap();
    let script = folder.path().join("quorate.bash");
    let completions = |shell| Cli::new(folder.path(), &["completions", shell]);
    fs::write(&script, completions("bash").ok()).unwrap();
    let complete = |words: &[&str]| {
        let ask = r#"source "$0"; COMP_WORDS=(quorate "$@"); COMP_CWORD=$#
            _quorate quorate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        let output = bash.args(["-c", ask]).arg(&script).args(words).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(complete(&["trig"]), "trigger\n");
    assert_eq!(complete(&["timer", "put", "--pay"]), "--payload\n");
    has(&completions("csh").fails(), &["bash", "zsh", "fish"]);
}

#[test]
fn each_command_has_a_man_page_with_its_examples_on_their_own_lines() {
    let folder = tempdir().unwrap();
    Cli::new(folder.path(), &["man", "man/man1"]).ok();
    let page = |name: &str| fs::read_to_string(folder.path().join(format!("man/man1/{name}.1")));
    let top = page("quorate").unwrap().replace("\\-", "-");
    let named = Vec::from_iter(top.lines().filter_map(|line| line.strip_suffix("(1)")));
    assert!(named.len() > 20, "{top}");
    for name in named {
        has(&page(name).unwrap(), &[".SH EXAMPLES"]);
    }
    has(&page("quorate-timer-put").unwrap(), &["payload"]);
    let node = page("quorate-node").unwrap();
    has(&node, &[".SH NOTES\nSIGTERM", "n1.toml\n.br\nQUORATE_LOG"]);
    assert!(!node.contains("CLUSTER OPTIONS"), "{node}");
}

#[test]
fn the_schema_describes_a_file_rather_than_a_body() {
    let folder = tempdir().unwrap();
    let schema = Cli::new(folder.path(), &["schema"]).json();
    let job = &schema["properties"]["job"]["items"];
    assert_eq!(job["required"], json!(["name"]));
    let fields = &job["properties"];
    assert_eq!(fields["cron"]["type"], "string");
    assert_eq!(fields["http"]["additionalProperties"], false);
    assert_eq!(fields["placement"]["enum"][0], "spread");
    assert_eq!(fields["at"]["anyOf"][1]["format"], "date-time");
    let calendar = &schema["properties"]["calendar"]["items"]["properties"];
    assert_eq!(calendar["add"]["items"]["anyOf"][1]["format"], "date");
    assert!(fields.get("revision").is_none());
}
