//! What happens when the disk fails where no error can be returned.

use quorate_raft::StorageError;

/// Apply cannot go on without a row, and must not guess. Ending at once is as safe as a crash.
pub(crate) fn stop(error: StorageError) -> ! {
    if cfg!(test) {
        panic!("{error}");
    }
    // The commands that read a backup keep no log.
    match tracing::dispatcher::has_been_set() {
        true => tracing::error!("{error}"),
        false => eprintln!("error: {error}"),
    }
    std::process::exit(1)
}
