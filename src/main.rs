mod cli;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let command = std::env::args_os().nth(1);
    if command.is_some_and(|word| word == "watchdog") {
        quorate_worker::action::watchdog_main();
    }
    cli::main()
}
