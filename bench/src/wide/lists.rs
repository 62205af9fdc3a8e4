//! Lists, search and `why`.

use super::fleet::{FAILING, Fleet};
use super::timings::{Timings, command};

pub fn measure(timings: &mut Timings, fleet: &mut Fleet) {
    let (jobs, node, [run, due]) = (fleet.jobs, fleet.node(), fleet.first_run());
    let last = jobs - 1;
    timings.reads(
        "API: search the jobs",
        node,
        &[(
            &format!("/v1/jobs?search=shop+{last}."),
            &format!(r#""name":"{last}""#),
        )],
    );
    timings.reads(
        "API: `why`",
        node,
        &[(&format!("/v1/jobs/1/why?at={due}"), r#""code":"ran""#)],
    );
    timings.time("`why JOB`", |_| {
        let cli = fleet.cli(&format!("why 1 --at {due}"));
        command(cli, |text| text.contains(&run))
    });
    // A daily job may come due meanwhile and add a run, so these are the least that each must show.
    for (words, mark, least) in [
        ("jobs", "idle", jobs * 99 / 100),
        ("runs", " on n", 20),
        ("runs --state failed --since 1h", "failed", jobs / FAILING),
        ("runs --csv --limit 20000", ",schedule,", jobs.min(20_000)),
        ("audit --since 1h", "created", jobs),
    ] {
        timings.time(&format!("`{words}`"), |_| {
            command(fleet.cli(words), |text| text.matches(mark).count() >= least)
        });
    }
}
