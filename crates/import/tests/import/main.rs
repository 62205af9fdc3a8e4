//! The importers, from the text of a file to jobs and remarks.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "the tests read sample files, and run an imported command"
)]

mod cases;
mod crontab;
mod damage;
mod elasticjob;
mod growth;
mod kubernetes;
mod quartz;
mod quartz_beans;
mod quartz_tables;
mod sql;
mod xxl;

use quorate_api::document::{Defaults, Diagnostic, JobDoc, JobFile};
use quorate_import::{Imported, Settings};
use quorate_model::Time;
use quorate_schedule::Schedule;

fn data(name: &str) -> String {
    let folder = env!("CARGO_MANIFEST_DIR");
    std::fs::read_to_string(format!("{folder}/tests/import/data/{name}")).unwrap()
}

fn settings() -> Settings {
    Settings {
        now: "2027-01-01T00:00:00Z".parse().unwrap(),
        ..Settings::default()
    }
}

fn in_zone(zone: &str) -> Settings {
    Settings {
        timezone: Some(zone.to_owned()),
        ..settings()
    }
}

/// The jobs, as `quorate apply` reads them from the written file.
#[track_caller]
fn jobs(imported: &Imported) -> Vec<JobDoc> {
    let file = JobFile::parse(&imported.to_toml(), "imported.toml");
    file.unwrap().jobs
}

/// For each pool of the written file, the jobs that name it. Asserts that each has size 1, and that
/// no job names another.
#[track_caller]
fn pools(imported: &Imported) -> Vec<Vec<String>> {
    let file = JobFile::parse(&imported.to_toml(), "imported.toml").unwrap();
    let members = Vec::from_iter(file.pools.iter().map(|pool| {
        assert_eq!(pool.size, 1);
        let jobs = file.jobs.iter().filter(|job| job.pool == pool.name);
        Vec::from_iter(jobs.flat_map(|job| job.name.clone()))
    }));
    let pooled = file.jobs.iter().filter(|job| job.pool.is_some());
    assert_eq!(pooled.count(), members.concat().len());
    members
}

fn names(imported: &Imported) -> Vec<String> {
    jobs(imported)
        .into_iter()
        .flat_map(|job| job.name)
        .collect()
}

fn times(job: &JobDoc, after: Time, count: u64) -> Vec<String> {
    let (spec, _) = job.clone().into_spec(&Defaults::default()).unwrap();
    let schedule = Schedule::new(&spec.timing, None).unwrap();
    let times = (1..=count).map_while(|n| schedule.nth(after, n));
    times.map(|time| time.to_string()).collect()
}

/// Asserts that the problems with a line are exactly these, each by a part of its message.
#[track_caller]
fn at_lines(problems: &[Diagnostic], expected: &[(usize, &str)]) {
    let placed = Vec::from_iter(problems.iter().filter(|problem| problem.line.is_some()));
    let same = |(problem, (line, part)): (&&Diagnostic, &(usize, &str))| {
        problem.line == Some(*line) && problem.message.contains(part)
    };
    let all = placed.len() == expected.len() && placed.iter().zip(expected).all(same);
    assert!(all, "expected {expected:?}, got {placed:#?}");
}

/// Asserts that a file gives the same jobs however an editor saved it.
#[track_caller]
fn same_as_saved(text: &str, import: impl Fn(&str) -> Imported) {
    let clean = import(text);
    for saved in [
        format!("\u{feff}{text}"),
        text.replace('\n', "\r\n"),
        text.replace('\n', "\r"),
        format!("\n \n{text}\n\n"),
        text.trim_end().to_owned(),
    ] {
        let imported = import(&saved);
        assert_eq!(imported.jobs, clean.jobs, "{saved:?}");
        assert_eq!(imported.errors.len(), clean.errors.len(), "{saved:?}");
    }
}
