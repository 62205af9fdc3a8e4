//! The golden files of format 1 still decode, and each log replays to the snapshot that followed it.
//!
//! If a test here fails, a type or a rule that `v1` shares has changed. Move its old version into
//! `format/v1`, and leave the files alone. `tests/data/README.md` says what they hold.

use std::collections::BTreeSet;

use quorate_engine::v1::{Command, Record, SnapshotLoader, State};
use serde::de::DeserializeOwned;

macro_rules! golden {
    ($name:literal) => {
        include_str!(concat!("../../../tests/data/format-1/", $name, ".hex"))
    };
}

fn decode<T: DeserializeOwned>(file: &str) -> impl Iterator<Item = T> {
    file.lines().map(|line| {
        let bytes = hex::decode(line).unwrap();
        let (value, used) =
            bincode::serde::decode_from_slice(&bytes, bincode::config::standard()).unwrap();
        assert_eq!(used, bytes.len(), "bytes are left over in {line}");
        value
    })
}

fn load(snapshot: &str) -> State {
    let mut loader = SnapshotLoader::default();
    let state = decode(snapshot).find_map(|record| loader.add(record));
    state.expect("a last record")
}

#[track_caller]
fn assert_replays(mut state: State, log: &str, end: &str) {
    decode(log).for_each(|command| state.apply(command));
    let end = load(end);
    // A whole state is too long to print.
    let (replayed, stored) = (format!("{state:#?}"), format!("{end:#?}"));
    let mut lines = replayed.lines().zip(stored.lines());
    assert!(
        state == end,
        "the log and the snapshot disagree, first in {:?}",
        lines.find(|(replayed, stored)| replayed != stored)
    );
}

#[test]
fn a_short_log_replays() {
    assert_replays(State::default(), golden!("log"), golden!("snapshot"));
}

#[test]
fn a_log_of_every_kind_of_command_replays() {
    let (log, end) = (golden!("everything.log"), golden!("everything.snapshot"));
    assert_replays(State::default(), log, end);
}

#[test]
fn history_evicts_exactly_what_it_did() {
    let (log, end) = (golden!("forgetting.log"), golden!("forgetting.snapshot"));
    assert_replays(load(golden!("forgetting.start")), log, end);
}

#[test]
fn jobs_that_report_together_evict_in_the_order_that_they_did() {
    let (log, end) = (golden!("crowded.log"), golden!("crowded.snapshot"));
    assert_replays(load(golden!("crowded.start")), log, end);
}

#[test]
fn a_log_that_follows_a_restore_replays() {
    let (log, end) = (golden!("restored.log"), golden!("restored.snapshot"));
    assert_replays(load(golden!("restored.start")), log, end);
}

#[test]
fn everything_has_every_variant() {
    let commands = Vec::<Command>::from_iter(decode(golden!("everything.log")));
    assert_has_words(
        &format!("{commands:?}"),
        &[
            // Commands and decisions.
            "Begin Plan Join Update Request",
            "Fire Advance Wake Assign Silent Forget",
            // Requests and job requests.
            "Apply Job Cancel Rerun DeleteCalendar ForgetWorker RepairCursors IssueToken RevokeToken",
            "ApplyHandlers DeleteHandlerJob SignOut ResumeRestored Declare TakeAlert AlertSent",
            "Delete Pause Resume Trigger Release Backfill CancelBackfill",
            "PutTimers CancelTimer CancelTimers ReplayTimers",
            // Conditions, triggers, actions and destinations.
            "Any Absent Present Revision",
            "Cron Every Delay At After",
            "Shell Command Http Handler Xxl Glue",
            "Webhook Email Slack DingTalk WeCom Feishu",
        ],
    );

    // A record's first byte is its kind.
    let snapshot = golden!("everything.snapshot");
    let kinds = BTreeSet::from_iter(snapshot.lines().map(|line| &line[..2]));
    assert_eq!(kinds.len(), 16);
    let timers = decode::<Record>(snapshot).map(|record| format!("{record:?}"));
    assert_has_words(
        &String::from_iter(timers.filter(|text| text.starts_with("Record(Timer("))),
        &["Queued Offered Fired Cancelled Expired Recalled"],
    );
}

#[track_caller]
fn assert_has_words(text: &str, lists: &[&str]) {
    let seen = BTreeSet::from_iter(text.split(|each: char| !each.is_alphabetic()));
    let wanted = lists.iter().flat_map(|list| list.split(' '));
    let missing = Vec::from_iter(wanted.filter(|word| !seen.contains(word)));
    assert!(missing.is_empty(), "{missing:?} are missing");
}
