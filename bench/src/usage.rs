//! What a process has used, by Linux's account.

use std::fs;
use std::path::Path;

/// Linux reports CPU time in hundredths of a second, whatever its own tick.
const TICKS: f64 = 100.0;

pub fn cpu_seconds(pids: &[u32]) -> f64 {
    let stat = |pid| fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    pids.iter().map(|pid| seconds_in(&stat(pid))).sum()
}

/// Of the process's threads that have this name.
pub fn thread_seconds(pid: u32, name: &str) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    let named = stats.filter(|stat| stat.contains(&format!(" ({name}) ")));
    named.map(|stat| seconds_in(&stat)).sum()
}

/// The user and system time in a `stat` file.
fn seconds_in(stat: &str) -> f64 {
    let after_name = stat.rsplit_once(") ").unwrap().1;
    let ticks = after_name.split(' ').skip(11).take(2);
    ticks
        .map(|field| field.parse::<f64>().unwrap())
        .sum::<f64>()
        / TICKS
}

/// The most that any of them has, in MB. `VmRSS` is now, and `VmHWM` the peak.
pub fn memory(pids: &[u32], field: &str) -> f64 {
    let kibibytes = |pid: &u32| -> f64 {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    pids.iter().map(kibibytes).fold(0.0, f64::max) * 1024.0 / 1e6
}

/// The most that any of them has open.
pub fn descriptors(pids: &[u32]) -> usize {
    let open = |pid: &u32| fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    pids.iter().map(open).max().unwrap_or(0)
}

/// In MB.
pub fn disk(folder: &Path) -> f64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(about) if about.is_dir() => disk(&entry.path()),
        Ok(about) => std::os::unix::fs::MetadataExt::blocks(&about) as f64 * 512.0 / 1e6,
        Err(_) => 0.0,
    };
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(size)
        .sum()
}
