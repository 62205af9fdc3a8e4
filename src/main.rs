fn main() {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|word| word == "watchdog")
    {
        quorate::action::watchdog_main();
    }
}
