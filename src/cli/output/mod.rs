//! What the commands print.
//!
//! Only `write_raw` writes bytes unchanged. Every other function escapes control characters, so
//! nothing that a user named or a job printed can move the cursor, retitle the window or reorder a
//! line.

mod table;
mod terminal;
mod text;

pub(crate) use table::{Table, print_fields};
pub(crate) use terminal::{
    ClosedPipe, escape_controls, escape_line, json_text, print_document, print_json, print_line,
    print_stderr, write_raw,
};
pub(crate) use text::{
    counted, full_name, job_command, job_toml, or_empty, run_state, set_name, shell_path,
    shell_word, short_payload, shorten, without_defaults,
};
