//! Acting on jobs by hand: triggers, edits, pauses and deletions.

use support::json;

use super::fleet::Fleet;
use super::timings::{Timings, call, command, has_lines};

pub fn measure(timings: &mut Timings, fleet: &mut Fleet) {
    by_api(timings, fleet);
    by_command(timings, fleet);
    whole_group(timings, fleet);
}

fn by_api(timings: &mut Timings, fleet: &Fleet) {
    let node = fleet.node();
    let post = |path: &str, expected| call(|| node.post(path, json!({})), expected);
    timings.time("API: trigger", |_| {
        post("/v1/jobs/2/trigger", r#""job":"2""#)
    });
    timings.time("API: edit", |round| {
        let job = json!({ "every": "1d", "retries": round, "http": { "url": fleet.quorate.url } });
        call(
            || node.put("/v1/jobs/3", job),
            &format!(r#""retries":{round}"#),
        )
    });
    timings.time("API: pause and resume", |_| {
        post("/v1/jobs/4/pause", r#""paused":true"#)
            + post("/v1/jobs/4/resume", r#""paused":false"#)
    });
}

fn by_command(timings: &mut Timings, fleet: &Fleet) {
    let run =
        |words: &str, expected: &str| command(fleet.cli(words), |text| text.contains(expected));
    timings.time("`trigger JOB --wait`", |_| {
        run("trigger 2 --wait", "succeeded")
    });
    timings.time("`apply`, of a file with one changed job", |round| {
        let url = &fleet.quorate.url;
        let job = format!("[[job]]\nname = '5'\nretries = {round}\nhttp.url = '{url}'");
        fleet.quorate.cluster.write("one.toml", job);
        run("apply one.toml --prune", "1 updated")
    });
    timings.time("`pause JOB` and `resume JOB`", |_| {
        run("pause 4", "Paused 4") + run("resume 4", "Resumed 4")
    });
    timings.time("`pause --all` and `resume --all`", |_| {
        run("pause --all", "Nothing starts") + run("resume --all", "No maintenance window")
    });
    timings.time("`delete JOB` and `undelete JOB`", |_| {
        run("delete 6", "Deleted 6") + run("undelete 6", "Brought back 6")
    });
}

fn whole_group(timings: &mut Timings, fleet: &Fleet) {
    let count = (fleet.jobs / 100).max(10);
    let job = |number| json!({ "name": format!("h{number}"), "handler": { "group": "shop", "name": "report" } });
    fleet
        .quorate
        .post("/v1/jobs", (0..count).map(job).collect());
    timings.set_size(count, &format!("beside {} jobs", fleet.jobs));
    timings.time("`pause --group` and `resume --group`", |_| {
        command(fleet.cli("pause --group shop"), has_lines(count, "Paused"))
            + command(
                fleet.cli("resume --group shop"),
                has_lines(count, "Resumed"),
            )
    });
}
