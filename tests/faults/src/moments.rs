//! The moments at which a kill, a freeze or a power loss does most harm.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread::sleep;

use checker::Random;
use quorate::server::cluster::wall_clock;
use quorate_model::Span;

use crate::hosts::Host;
use crate::system::wait_until;

/// A node under the usual load takes a checkpoint within this time.
const CHECKPOINT_INTERVAL: Span = Span::seconds(6);

/// May wait for such a moment, and then says which.
pub fn wait_for_worst_moment(victim: &Host, random: &mut Random) -> &'static str {
    let data = victim.data();
    let staging = data.join("raft-staging");
    let is_writing = || fs::read_dir(&staging).is_ok_and(|mut files| files.next().is_some());
    // A snapshot is published by a rename, so each is another file.
    let snapshot = || {
        fs::metadata(data.join("snapshot"))
            .ok()
            .map(|file| file.ino())
    };
    let last = snapshot();
    let comes = |moment: &dyn Fn() -> bool| {
        victim.url.is_some() && wait_until(CHECKPOINT_INTERVAL, Span(1), moment)
    };
    // Jobs are due on whole seconds. The firing is committed 250ms before, and claimed just after.
    let phase = random.pick(&[750, 1000]) + random.below(15) as i64;
    // The store's trees are written one after another, and its number last.
    let into_checkpoint = Span(random.pick(&[0, 0, 2, 5, 10, 20]));
    match random.below(5) {
        0 if comes(&is_writing) => ", in mid-snapshot",
        1 | 2 if comes(&|| snapshot() != last) => {
            sleep(into_checkpoint.duration());
            match store_lags(&data) {
                true => ", as its store is written",
                false => ", just after a checkpoint",
            }
        }
        3 => {
            sleep(Span((phase - wall_clock().0).rem_euclid(1000) as u64).duration());
            ", in mid-firing"
        }
        _ => "",
    }
}

/// A store's folder changes when it takes a checkpoint's number, which is the last step.
fn store_lags(data: &Path) -> bool {
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let mut stores = fs::read_dir(data.join("store"))
        .into_iter()
        .flatten()
        .flatten();
    let snapshot = changed(&data.join("snapshot"));
    stores.any(|store| changed(&store.path()) < snapshot)
}
