//! Holds each file in `docs/` that is made from the code to what the code gives now. It is a test of
//! the binary, since only the binary has the commands, and none of it is in a release.

mod commands;
mod job_fields;
mod node_file;

use std::fs;
use std::path::Path;

use quorate_api::document::job_file_schema;

const UPDATE_COMMAND: &str = "UPDATE_DOCS=1 cargo test --bin quorate generated_docs";

#[test]
fn are_up_to_date() {
    let openapi = quorate::server::api::openapi().to_pretty_json().unwrap();
    let files = [
        ("openapi.json", openapi + "\n"),
        ("job-file.schema.json", job_file_schema()),
        ("reference/job-fields.md", job_fields::page()),
        ("reference/node-file.md", node_file::page()),
        ("reference/commands.md", commands::page()),
    ];
    let mut stale = Vec::new();
    for (name, text) in files {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("docs")
            .join(name);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, &text).unwrap();
        }
        if fs::read_to_string(&path).ok() != Some(text) {
            stale.push(name);
        }
    }
    assert!(stale.is_empty(), "{stale:?}: run `{UPDATE_COMMAND}`");
}

/// The start of a page, with a comment that tells an editor where to make a change.
fn page_header(title: &str, source: &str) -> String {
    format!("<!-- Generated from {source} by `{UPDATE_COMMAND}`. -->\n\n# {title}\n\n")
}

fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut text = format!("| {} |\n|{}\n", head.join(" | "), "---|".repeat(N));
    for row in rows {
        let cells = row.map(|cell| cell.replace('|', "\\|"));
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}
