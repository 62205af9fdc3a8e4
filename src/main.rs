//! The `quorate` binary. `cli` holds its commands.

// A node's futures are compiled into this crate, and their layout is deeper than the default allows.
#![recursion_limit = "256"]

mod cli;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // A worker starts this binary again as its watchdog. That is not a command for users, so clap
    // does not know it.
    let command = std::env::args_os().nth(1);
    if command.is_some_and(|word| word == "watchdog") {
        quorate_worker::action::watchdog_main();
    }
    cli::main()
}
