//! Tears a file of a stopped node, or flips one of its bits.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use checker::Random;

/// Strikes the snapshot, or one of the files of the log or the store, and says how.
pub fn damage(data: &Path, random: &mut Random) -> Result<String> {
    let mut files = Vec::new();
    for part in [random.pick(&["log", "snapshot", "store", "store"]), "log"] {
        if files.is_empty() {
            list_files(data.join(part), &mut files);
        }
    }
    files.sort();
    let (path, length) = random.pick(&files);
    let file = File::options().read(true).write(true).open(&path)?;
    let (place, name) = (random.below(length), path.strip_prefix(data)?.display());
    if random.chance(40) {
        file.set_len(place)?;
        return Ok(format!("{name} torn at {place} of {length}"));
    }
    let mut byte = [0];
    file.read_exact_at(&mut byte, place)?;
    file.write_all_at(&[byte[0] ^ (1 << random.below(8))], place)?;
    Ok(format!("{name} flipped at {place} of {length}"))
}

fn list_files(path: PathBuf, files: &mut Vec<(PathBuf, u64)>) {
    match fs::read_dir(&path) {
        Ok(entries) => (entries.flatten()).for_each(|entry| list_files(entry.path(), files)),
        Err(_) => {
            let length = path.metadata().map_or(0, |file| file.len());
            files.extend((length > 0).then_some((path, length)));
        }
    }
}
