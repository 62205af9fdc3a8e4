//! The guide to pipelines, word for word.

use std::path::Path;

use support::{Cluster, Value, eventually};

#[test]
fn the_guide_settles_each_day_once_with_its_own_inputs() {
    let (cluster, root) = (Cluster::start(1), Path::new(env!("CARGO_MANIFEST_DIR")));
    let guide = std::fs::read_to_string(root.join("docs/guides/pipelines.md")).unwrap();
    let commands = guide
        .lines()
        .filter_map(|line| line.strip_prefix("quorate "));
    for line in commands {
        let line = line.replace(
            "cluster-configs",
            &root.join("cluster-configs").to_string_lossy(),
        );
        // Every other part is between quotes, and so is one word.
        let words = line
            .split('\'')
            .enumerate()
            .flat_map(|(place, part)| match place % 2 {
                0 => Vec::from_iter(part.split_whitespace()),
                _ => vec![part],
            });
        println!("{}", cluster.cli(&Vec::from_iter(words)).ok());
        for day in 5..=9 {
            let round = format!("/v1/jobs/report/round?at=2026-01-0{day}T02:00:00%2B08:00");
            eventually("the round to end", || {
                let state = cluster[0].get(&round).ok()["state"].take();
                !["waiting", "pending", "running"].contains(&state.as_str().unwrap())
            });
        }
    }

    let outputs = |job: &str| {
        let runs = cluster[0].list(&format!("/v1/jobs/{job}/runs?until=2026-02-01T00:00:00Z"));
        let attempts = runs
            .iter()
            .flat_map(|run| run["shards"][0]["attempts"].as_array().unwrap());
        let text = |attempt: &Value| attempt["output"].as_str().unwrap().trim().to_owned();
        let mut outputs = Vec::from_iter(attempts.map(text));
        outputs.sort();
        outputs
    };
    let settled = (5..=9).map(|day| format!("settled 2026-01-0{day} from 16 parts at 7.0{day}"));
    assert_eq!(outputs("settle-day"), Vec::from_iter(settled));
    assert_eq!(
        outputs("clean-up"),
        [
            "cleaning up after 2026-01-05",
            "cleaning up after 2026-01-06"
        ]
    );
    let reports = outputs("report");
    assert_eq!(reports.len(), 5);
    assert!(
        reports[4].contains("\"book-shop-2026-01-09.pdf\""),
        "{reports:?}"
    );
}
