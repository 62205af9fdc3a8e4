//! A command's result and inputs, and the files that carry them.

use std::fs;
use std::os::fd::AsRawFd;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid};

use super::*;

const NAME_FOLDER: &str = r#"printf %s "${QUORATE_RESULT%/*}""#;

async fn folder_of(worker: &mut TestWorker) -> PathBuf {
    PathBuf::from(&*worker.run(shell(NAME_FOLDER)).await.tail)
}

fn files_in(folder: &Path) -> Vec<std::ffi::OsString> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name()).collect()
}

fn string_of(length: usize) -> String {
    format!(r#"printf '"%0{}d"\n' 0 > $QUORATE_RESULT"#, length - 2)
}

#[tokio::test]
async fn a_command_that_succeeds_gives_what_it_wrote_or_moved_to_its_file() {
    let mut worker = TestWorker::new().await;
    for (script, expected) in [
        ("true", None),
        ("echo > $QUORATE_RESULT", None),
        (
            r"printf '\357\273\277 [1, 2]\r\n' > $QUORATE_RESULT",
            Some("[1, 2]"),
        ),
        ("echo 7 > new; mv new $QUORATE_RESULT", Some("7")),
        ("cp $QUORATE_INPUTS $QUORATE_RESULT", Some("{}")),
        ("echo 7 > $QUORATE_RESULT; exit 1", None),
    ] {
        let outcome = worker.run(shell_in(worker.dir.path(), script)).await;
        assert_eq!(outcome.result.as_deref(), expected, "{script}");
        assert_ne!(outcome.verdict, BAD_RESULT, "{script}");
    }
    let largest = worker.run(shell(&string_of(limits::RESULT_BYTES))).await;
    assert_eq!(largest.result.unwrap().len(), limits::RESULT_BYTES);
    assert_eq!(files_in(&folder_of(&mut worker).await), ["no-inputs.json"]);
}

#[tokio::test]
async fn a_bad_result_fails_the_attempt_and_names_the_cause() {
    let mut worker = TestWorker::new().await;
    for (script, cause) in [
        ("echo '[1,' > $QUORATE_RESULT", "is not JSON: EOF"),
        (
            r#"printf '"\377"' > $QUORATE_RESULT"#,
            "is not JSON: invalid utf-8",
        ),
        (&string_of(limits::RESULT_BYTES + 1), "too large"),
        (&string_of(3 * limits::RESULT_BYTES), "too large"),
        (
            "echo 7 > kept; ln -s $PWD/kept $QUORATE_RESULT",
            "it is a link",
        ),
        ("mkfifo $QUORATE_RESULT", "not a regular file"),
        ("mkdir -p $QUORATE_RESULT/inner", "not a regular file"),
    ] {
        let outcome = worker.run(shell_in(worker.dir.path(), script)).await;
        assert_eq!((outcome.verdict, outcome.result), (BAD_RESULT, None));
        assert!(outcome.tail.contains(cause), "{script}: {}", outcome.tail);
    }
    assert_eq!(files_in(&folder_of(&mut worker).await), ["no-inputs.json"]);
    assert!(worker.dir.path().join("kept").exists());
}

#[tokio::test]
async fn shards_share_one_fetch_of_their_inputs_until_the_version_changes() {
    let mut worker = TestWorker::new().await;
    let large = format!("\"{}\"", "x".repeat(9 << 20));
    worker.answer_inputs([Err(Unanswered("no leader".into())), Ok(Ok(large.clone()))]);
    for shard in 0..3 {
        let mut grant = child(1, shell("wc -c < $QUORATE_INPUTS"));
        (grant.ticket.shard, grant.fence) = (shard, Fence(shard.into()));
        worker.start(grant);
    }
    for outcome in worker.succeeded(3).await {
        assert_eq!(outcome.tail.trim(), large.len().to_string());
    }
    worker.answer_inputs([Ok(Ok("[2]".into()))]);
    worker.start(Grant {
        inputs: Some(Time(2)),
        ..child(1, shell("cat $QUORATE_INPUTS"))
    });
    assert_eq!(&*worker.outcome().await.tail, "[2]");
    assert_eq!(files_in(&folder_of(&mut worker).await), ["no-inputs.json"]);
}

#[tokio::test]
async fn a_command_does_not_start_without_its_inputs() {
    let mut worker = TestWorker::new().await;
    let action = shell_in(worker.dir.path(), "echo > ran");
    worker.start(child(1, action.clone()));
    // While that one waits for a leader, a run without parents goes ahead.
    worker.start(grant(2, shell("true")));
    assert_eq!(worker.finished(1).await[0].0, ticket(2));
    worker.actions.end(ticket(1), clock::now());
    assert_eq!(worker.finished(1).await, [(ticket(1), None)]);

    worker.answer_inputs([Ok(Err("history no longer holds them".into()))]);
    worker.start(child(3, action));
    let outcome = worker.outcome().await;
    assert_eq!(outcome.verdict, ERROR);
    assert!(outcome.tail.contains("cannot get its inputs: history"));
    assert!(!worker.dir.path().join("ran").exists());
}

#[tokio::test]
async fn a_job_keeps_its_own_value_of_a_variable_that_was_once_free() {
    let mut worker = TestWorker::new().await;
    let names = ["DATE", "LOCAL_TIME", "TIMEZONE", "RESULT", "INPUTS"];
    let names = names.map(|name| format!("QUORATE_{name}"));
    let action = Action::Process(Process {
        env: names.clone().map(|name| (name, "own".into())).into(),
        ..process(&format!("printenv {}", names.join(" ")))
    });
    worker.start(child(1, action));
    assert_eq!(*worker.outcome().await.tail, "own\n".repeat(5));
}

#[tokio::test]
async fn a_folder_that_was_removed_or_damaged_is_replaced() {
    let mut worker = TestWorker::new().await;
    let copy = shell("cp $QUORATE_INPUTS $QUORATE_RESULT");
    fs::remove_dir_all(folder_of(&mut worker).await).unwrap();
    assert_eq!(worker.run(copy.clone()).await.result.as_deref(), Some("{}"));
    let damaged = folder_of(&mut worker).await;
    let overwrite = shell("chmod u+w $QUORATE_INPUTS; echo 1 > $QUORATE_INPUTS");
    worker.run_many(1, overwrite).await;
    assert_eq!(worker.run(copy).await.result.as_deref(), Some("{}"));
    assert!(!damaged.exists());
}

#[tokio::test]
async fn no_folder_outlasts_its_watchdog_even_one_that_is_killed() {
    if passed_apart("export TMPDIR=$PWD").await {
        return;
    }
    let mut neighbour = TestWorker::new().await;
    let in_use = folder_of(&mut neighbour).await;
    let mut worker = TestWorker::new().await;
    let abandoned = folder_of(&mut worker).await;
    let script = "echo 1 > $QUORATE_RESULT; echo $PPID > ids; sleep 100";
    worker.start(grant(1, shell_in(worker.dir.path(), script)));
    let watchdog = ids(worker.dir.path()).await[0];
    kill(Pid::from_raw(watchdog), Signal::SIGKILL).unwrap();
    assert_eq!(worker.outcome().await.verdict, LOST);
    until("it is removed", async || {
        (!abandoned.exists()).then_some(())
    })
    .await;

    let last = folder_of(&mut worker).await;
    worker.actions.close().await;
    until("it is removed", async || (!last.exists()).then_some(())).await;
    assert!(in_use.exists());
}

#[tokio::test]
async fn without_a_temporary_folder_only_commands_that_need_one_fail() {
    if passed_apart("export TMPDIR=$PWD/missing").await {
        return;
    }
    let mut worker = TestWorker::new().await;
    worker.run_many(1, shell("true")).await;
    let outcome = worker.run(shell("echo 1 > $QUORATE_RESULT")).await;
    assert_eq!(outcome.verdict, Verdict::Failed(Reason::Exit));
    assert!(outcome.tail.contains("temporary-folder"), "{outcome:?}");
    worker.answer_inputs([Ok(Ok("{}".into()))]);
    worker.start(child(1, shell("true")));
    let outcome = worker.outcome().await;
    assert_eq!(outcome.verdict, ERROR);
    assert!(outcome.tail.contains("cannot write its inputs in"));
}

#[tokio::test]
async fn another_users_command_has_its_own_files_and_no_others() {
    if !Uid::effective().is_root() || passed_apart("export TMPDIR=/tmp").await {
        return;
    }
    let binary = fs::File::open(env!("CARGO_BIN_EXE_quorate")).unwrap();
    use_watchdog(format!("/proc/self/fd/{}", binary.as_raw_fd()));
    let mut worker = TestWorker::new().await;
    let as_nobody = |script| {
        let user = Some("nobody".into());
        Action::Process(Process {
            user,
            ..process(script)
        })
    };
    let script = r#"cp $QUORATE_INPUTS $QUORATE_RESULT && ! ls "${QUORATE_RESULT%/*}""#;
    let outcome = worker.run(as_nobody(script)).await;
    assert_eq!(outcome.result.as_deref(), Some("{}"), "{outcome:?}");
    worker.answer_inputs([Ok(Ok("[1]".into()))]);
    worker.start(child(1, as_nobody(script)));
    assert_eq!(worker.outcome().await.result.as_deref(), Some("[1]"));

    let foreign = shell("echo 1 > $QUORATE_RESULT; chown nobody $QUORATE_RESULT");
    let outcome = worker.run(foreign).await;
    assert_eq!(outcome.verdict, BAD_RESULT);
    assert!(outcome.tail.contains("the command ran as user 0"));
}
