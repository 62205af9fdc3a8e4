//! The calls that each page of the console makes as it opens. A browser makes some of them together,
//! and here they are made in turn.

use super::fleet::{FAILING, Fleet};
use super::timings::Timings;

pub fn measure(timings: &mut Timings, fleet: &mut Fleet) {
    let (jobs, node, [run, _]) = (fleet.jobs, fleet.node(), fleet.first_run());
    let mut page = |what: &str, reads: &[(&str, &str)]| {
        timings.reads(&format!("Console: {what}"), node, reads);
    };
    let (all, failing) = (
        format!(r#""all":{jobs},"#),
        format!(r#""failing":{},"#, jobs / FAILING),
    );
    let (list, job) = ("/v1/overview/jobs?namespace=*&limit=50", r#""name":"1""#);
    page("overview", &[("/v1/overview?namespace=*", &all)]);
    page("jobs", &[(list, &all)]);
    page(
        "failing jobs",
        &[(&format!("{list}&state=failing"), &failing)],
    );
    page(
        "search the jobs",
        &[(&format!("{list}&search=shop+1."), job)],
    );
    page(
        "a job",
        &[
            ("/v1/jobs/1", job),
            ("/v1/jobs/1/runs?limit=10", &run),
            ("/v1/jobs/1/next?count=5", r#""times":[""#),
            ("/v1/jobs/1/why", r#""answer""#),
            ("/v1/jobs/1/timers?limit=10", r#""items":[]"#),
            ("/v1/jobs/1/graph", job),
            ("/v1/jobs/1/changes?limit=10", "created"),
            ("/v1/namespace-settings?namespace=default", r#""items""#),
        ],
    );
    let runs = "/v1/runs?namespace=*&limit=40";
    page("runs", &[(runs, r#""state":"succeeded""#)]);
    page(
        "failed runs",
        &[(&format!("{runs}&state=failed"), r#""state":"failed""#)],
    );
    page(
        "a run",
        &[
            (&format!("/v1/runs/{run}"), r#""state":"succeeded""#),
            ("/v1/jobs/1", job),
            ("/v1/jobs/1/graph", job),
            (&format!("/v1/runs/{run}/logs"), "200"),
        ],
    );
    page("audit", &[("/v1/audit?limit=50", r#""kind":"job""#)]);
    page(
        "namespaces",
        &[
            ("/v1/namespace-settings?namespace=*", r#""items""#),
            ("/v1/metrics", &format!(r#"state="all"}} {jobs}"#)),
        ],
    );
    page(
        "cluster",
        &[
            ("/v1/cluster", r#""has_quorum":true"#),
            ("/v1/workers?namespace=*&limit=50", r#""state":"up""#),
            ("/v1/pools?limit=50", r#""items""#),
        ],
    );
}
