//! `when` and `shards_from`.

use quorate_api::document::JobDoc;
use quorate_model::When;
use serde_json::{Value, json};

use crate::{assert_refused, assert_round_trips, spec, with};

fn fan_out(changes: Value) -> Value {
    let job = json!({"name": "invoice", "after": ["list"], "shards_from": "list", "shell": "true"});
    with(job, &changes)
}

#[test]
fn when_is_read_in_any_case_and_shown_only_for_a_child() {
    let child = spec(&json!({"name": "c", "after": "p", "when": "Finished", "shell": "true"}));
    assert_eq!(child.unwrap().when, When::Finished);

    let child = spec(&json!({"name": "c", "after": "p", "shell": "true"})).unwrap();
    let shown = json!(JobDoc::full(&child, false));
    assert_eq!(shown["when"], "succeeded");
    let scheduled = spec(&with(shown, &json!({"after": null, "every": "1h"}))).unwrap();
    assert_eq!(JobDoc::full(&scheduled, false).when, None);
}

#[test]
fn a_fan_out_takes_the_policies_that_keep_every_shard() {
    for changes in [
        json!({"overlap": "allow", "placement": "hash", "concurrency": 8, "per_worker": 2}),
        json!({"when": "finished"}),
        json!({"when": "failed", "after": ["list", "charge"]}),
        json!({"shards": 1}),
        json!({"shell": null, "handler": {"group": "g", "name": "n"}, "xxl": {"route": "round"}}),
    ] {
        let job = spec(&fan_out(changes)).unwrap();
        assert_eq!(job.shards_from.as_deref(), Some("list"));
        assert_eq!(JobDoc::full(&job, false).shards, None);
        assert_round_trips(&job);
    }
}

#[test]
fn what_could_have_no_effect_is_refused_with_its_field() {
    let executor = json!({
        "shell": null, "handler": {"group": "g", "name": "n", "param": "p"}, "xxl": {},
    });
    for (changes, field, cause) in [
        (json!({"after": null}), "shards_from", "with `after`"),
        (
            json!({"after": null, "shards_from": null, "when": "failed"}),
            "when",
            "with `after`",
        ),
        (json!({"when": "fail"}), "when", r#"did you mean "failed"?"#),
        (
            json!({"shards_from": "other"}),
            "shards_from",
            "\"other\" is not a parent",
        ),
        (
            json!({"shards_from": "a/b"}),
            "shards_from",
            "cannot contain /",
        ),
        (json!({"shards": 4}), "shards", "`shards_from`"),
        (json!({"shards": ["a"]}), "shards", "`shards_from`"),
        (json!({"placement": "every"}), "placement", "`shards_from`"),
        (json!({"overlap": "skip"}), "overlap", "`queue` or `allow`"),
        (
            json!({"overlap": "latest"}),
            "overlap",
            "`queue` or `allow`",
        ),
        (
            json!({"overlap": "replace"}),
            "overlap",
            "`queue` or `allow`",
        ),
        (json!({"rate": 10}), "rate", "`concurrency`"),
        (
            json!({"when": "failed"}),
            "when",
            "only a success has a result",
        ),
        (executor, "handler.param", "one parameter"),
        (json!({"pool": ""}), "pool", "empty"),
    ] {
        assert_refused(spec(&fan_out(changes)), field, cause);
    }
}
