//! Jobs as code: `apply` and `export`.

use super::fleet::{Fleet, description, success, zones};
use super::timings::{Timings, command, has_lines};

pub fn measure(timings: &mut Timings, fleet: &mut Fleet) {
    let (jobs, zones, url) = (fleet.jobs, zones(), &fleet.quorate.url);
    let write = |minutes: u64| {
        let job = |number: usize| {
            format!(
                "[[job]]\nname = '{number}'\ndescription = '{}'\ncron = '{} {} * * *'\ntimezone = '{}'\n\
                 timeout = '{minutes}m'\nhttp = {{ url = '{url}', success = [{}] }}\n\n",
                description(number),
                number % 60,
                number / 60 % 24,
                zones[number % zones.len()],
                success(number)
            )
        };
        let text = String::from_iter((0..jobs).map(job));
        fleet.quorate.cluster.write("jobs.toml", text);
    };
    let apply = |totals: String| {
        command(fleet.cli("apply jobs.toml"), |text| {
            text.ends_with(&format!("0 created, {totals}, 0 deleted.\n"))
        })
    };
    timings.time("`apply`, with every job changed", |round| {
        write(2 + round);
        apply(format!("{jobs} updated, 0 unchanged"))
    });
    timings.time("`apply`, with none changed", |_| {
        apply(format!("0 updated, {jobs} unchanged"))
    });
    timings.time("`export`", |_| {
        command(fleet.cli("export"), has_lines(jobs, "[[job]]"))
    });
}
