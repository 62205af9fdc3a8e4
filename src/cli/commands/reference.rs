//! What the binary writes about itself for other programs: completions, man pages and a schema.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap_mangen::roff::{Roff, roman};

use crate::cli::output::write_raw;

/// Print the script that completes these commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(quorate completions bash)
  quorate completions fish > ~/.config/fish/completions/quorate.fish")]
pub(crate) struct Completions {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:
  quorate man ~/.local/share/man/man1")]
pub(crate) struct Man {
    /// The folder to write to; older pages in it are replaced
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

/// Print the JSON Schema of job files, for an editor or a validator
#[derive(clap::Args)]
#[command(
    after_help = "An editor finds it by a job file's first line: #:schema ./job-file.schema.json

Example:
  quorate schema > job-file.schema.json"
)]
pub(crate) struct Schema {}

impl Completions {
    pub(crate) fn run(self, mut root: clap::Command) -> Result<()> {
        // The library panics if it cannot write, as when the reader of a pipe has gone.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "quorate", &mut script);
        write_raw(&script)
    }
}

impl Man {
    pub(crate) fn run(self, root: clap::Command) -> Result<()> {
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot make the folder {}", self.folder.display()))?;
        write_pages(&root, &self.folder)
    }
}

impl Schema {
    pub(crate) fn run(self) -> Result<()> {
        write_raw(quorate_api::document::job_file_schema().as_bytes())
    }
}

fn write_pages(command: &clap::Command, folder: &Path) -> Result<()> {
    // The library would run the examples together into one paragraph.
    let man = clap_mangen::Man::new(command.clone().after_help(None))
        // The library leaves an empty date unquoted, which moves the source into its place.
        .date(r#""""#)
        .source(concat!("quorate ", env!("CARGO_PKG_VERSION")));
    // No hyphenation: it would break options across lines.
    let mut page = b".nr HY 0\n".to_vec();
    man.render(&mut page)?;
    if let Some(help) = command.get_after_help() {
        page.extend(closing_sections(&help.to_string()).render().bytes());
    }
    let path = folder.join(man.get_filename());
    fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
    (command.get_subcommands())
        .filter(|command| !command.is_hide_set())
        .try_for_each(|command| write_pages(command, folder))
}

/// The end of a command's help is paragraphs of notes, and then its examples.
fn closing_sections(help: &str) -> Roff {
    let (notes, examples) = (help.split_once("Examples:\n"))
        .or(help.split_once("Example:\n"))
        .unwrap_or((help, ""));
    let mut roff = Roff::new();
    if !notes.is_empty() {
        roff.control("SH", ["NOTES"]);
        for line in notes.trim_end().lines() {
            match line {
                "" => roff.control("PP", []),
                _ => roff.text([roman(line)]),
            };
        }
    }
    if !examples.is_empty() {
        // Justifying a line would add spaces inside its quotes.
        roff.control("SH", ["EXAMPLES"]).control("na", []);
        for line in examples.lines() {
            roff.text([roman(line.trim_start())]).control("br", []);
        }
    }
    roff
}
