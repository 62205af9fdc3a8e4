//! The `quorate` binary. `cli` holds its commands.

mod cli;
#[cfg(test)]
mod generated_docs;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A worker starts this binary again as its watchdog. That is not a command for users, so clap
    // does not know it.
    let command = std::env::args_os().nth(1);
    if command.is_some_and(|word| word == "watchdog") {
        quorate_worker::process::watchdog_main();
    }
    cli::main()
}
