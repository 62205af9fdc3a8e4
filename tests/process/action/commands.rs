//! What a command gets, and how it ends.

use std::os::fd::AsRawFd;

use nix::unistd::{Uid, User, setuid};

use super::*;

#[tokio::test]
async fn the_result_is_the_exit_status_and_the_output_in_order() {
    let mut worker = TestWorker::new().await;
    let outcome = worker
        .run(shell("echo a; echo b >&2; echo c; exit 3"))
        .await;
    assert_eq!(outcome.verdict, Verdict::Failed(Reason::Exit));
    assert_eq!(outcome.code, Some(Code::Exit(3)));
    assert_eq!((&*outcome.tail, outcome.output_bytes), ("a\nb\nc\n", 6));
    let outcome = worker.run(shell("kill -TERM $$")).await;
    assert_eq!(outcome.verdict, Verdict::Failed(Reason::Exit));
    assert_eq!(outcome.code, Some(Code::Signal(15)));
}

#[tokio::test]
async fn the_environment_is_clean_and_describes_the_attempt() {
    let mut worker = TestWorker::new().await;
    let action = Action::Process(Process {
        program: Program::Command(vec!["env".into()]),
        env: [("MODE".into(), "a b".into())].into(),
        ..process("")
    });
    worker.start(Grant {
        timer: Some(("order/7".into(), 5)),
        payload: Some("$(true)".into()),
        ..grant(9, action)
    });
    let user = User::from_uid(Uid::effective()).unwrap().unwrap();
    let environment = worker.outcome().await.tail;
    let random_path = |name| {
        let mut values = environment
            .lines()
            .filter_map(|line| line.strip_prefix(name));
        values
            .find(|path| path.contains("/quorate-files-"))
            .unwrap()
    };
    let (inputs, result) = (
        random_path("QUORATE_INPUTS="),
        random_path("QUORATE_RESULT="),
    );
    let expected = format!(
        "HOME={}
LOGNAME={name}
MODE=a b
PATH=/usr/local/bin:/usr/bin:/bin
QUORATE_ATTEMPT=2
QUORATE_DATE=2027-01-30
QUORATE_FENCE=9
QUORATE_IDEMPOTENCY_KEY=default/%E5%AF%B9%E8%B4%A6%201%25/timer/order%2F7/2027-01-31T01:00:00Z/1
QUORATE_INPUTS={inputs}
QUORATE_JOB=对账 1%
QUORATE_LOCAL_TIME=2027-01-30T20:00:00-05:00
QUORATE_NAMESPACE=default
QUORATE_PAYLOAD=$(true)
QUORATE_RESULT={result}
QUORATE_RUN=4-9
QUORATE_SCHEDULED_AT=2027-01-31T01:00:00Z
QUORATE_SHARD=1
QUORATE_SHARDS=3
QUORATE_SHARD_PARAM=
QUORATE_TIMER=order/7
QUORATE_TIMER_VERSION=5
QUORATE_TIMEZONE=America/New_York
QUORATE_WORKER=w1
USER={name}
",
        user.dir.display(),
        name = user.name
    );
    assert_eq!(*environment, expected);
}

#[tokio::test]
async fn input_of_any_size_is_given_whether_or_not_it_is_read() {
    let mut worker = TestWorker::new().await;
    for (script, length, tail) in [
        ("wc -c", Some(200_000), "200000\n"),
        ("echo unread", Some(200_000), "unread\n"),
        ("wc -c", None, "0\n"),
    ] {
        let action = Action::Process(Process {
            stdin: length.map(|length| "x".repeat(length)),
            ..process(script)
        });
        assert_eq!(&*worker.run_many(1, action).await[0].tail, tail);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_orphan_is_waited_for_by_the_watchdog_and_not_by_the_host() {
    let mut worker = TestWorker::new().await;
    let script =
        "orphan=$(sleep 60 >/dev/null & echo $!); grep -x \"PPid:.$PPID\" /proc/$orphan/status";
    worker.run_many(1, Action::Process(process(script))).await;
}

#[tokio::test]
async fn a_command_that_cannot_start_fails_with_the_cause() {
    let mut worker = TestWorker::new().await;
    let missing = worker.dir.path().join("missing");
    let program = Process {
        program: Program::Command(vec!["no-such-program".into()]),
        ..process("")
    };
    let user = Process {
        user: Some("no-such-user".into()),
        ..process("true")
    };
    let script = worker.dir.path().join("crlf.sh");
    let written = format!(
        "printf '#!/bin/sh\\r\\n' >{0}; chmod +x {0}",
        script.display()
    );
    worker.run_many(1, Action::Process(process(&written))).await;
    let crlf = Process {
        program: Program::Command(vec![script.display().to_string()]),
        ..process("")
    };
    for (action, cause) in [
        (Action::Process(crlf), "carriage return"),
        (Action::Process(program), "cannot start \"no-such-program\""),
        (Action::Process(user), "no user \"no-such-user\""),
        (shell_in(&missing, "true"), "missing: No such file"),
    ] {
        let outcome = worker.run(action).await;
        assert_eq!((outcome.verdict, outcome.code), (ERROR, None));
        assert!(outcome.tail.contains(cause), "{}", outcome.tail);
    }
}

#[tokio::test]
async fn a_program_is_found_on_the_jobs_own_path_and_needs_no_first_line() {
    let mut worker = TestWorker::new().await;
    let dir = worker.dir.path().to_owned();
    for (folder, mode) in [("closed", 0o644), ("open", 0o755)] {
        let file = dir.join(folder).join("tool");
        std::fs::create_dir(dir.join(folder)).unwrap();
        std::fs::write(&file, format!("echo {folder} $1; kill -s RTMIN $$")).unwrap();
        std::fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(mode)).unwrap();
    }
    let on_path = |path: &str| {
        Action::Process(Process {
            program: Program::Command(vec!["tool".into(), "word".into()]),
            env: [("PATH".into(), quorate_model::Value::Plain(path.into()))].into(),
            dir: Some(dir.display().to_string()),
            ..process("")
        })
    };
    let outcome = worker.run(on_path("missing:closed:open")).await;
    assert_eq!(&*outcome.tail, "open word\n");
    assert!(
        matches!(outcome.code, Some(Code::Signal(32..))),
        "{outcome:?}"
    );
    let outcome = worker.run(on_path("closed:missing")).await;
    assert!(outcome.tail.contains("Permission denied"), "{outcome:?}");
}

#[tokio::test]
async fn a_worker_without_shell_runs_no_command() {
    let mut worker = TestWorker::with_shell(false).await;
    let outcome = worker.run(shell_in(worker.dir.path(), ": > ran")).await;
    assert_eq!(outcome.verdict, ERROR);
    assert!(outcome.tail.contains("shell = true"));
    assert!(!worker.dir.path().join("ran").exists());
}

#[tokio::test]
async fn only_a_privileged_worker_runs_a_command_as_another_user() {
    if passed_apart("").await {
        return;
    }
    // By descriptor, since the binary may lie where only root can look.
    let binary = std::fs::File::open(env!("CARGO_BIN_EXE_quorate")).unwrap();
    use_watchdog(format!("/proc/self/fd/{}", binary.as_raw_fd()));
    let as_user = |name: &str| {
        Action::Process(Process {
            user: Some(name.into()),
            stdin: Some("input".into()),
            ..process("echo $USER $(id -u) $(id -G) $(cat /dev/stdin) > /dev/stderr")
        })
    };
    if Uid::effective().is_root() {
        let User { uid, gid, .. } = User::from_name("nobody").unwrap().unwrap();
        let outcome = TestWorker::new().await.run(as_user("nobody")).await;
        assert_eq!(*outcome.tail, format!("nobody {uid} {gid} input\n"));
        setuid(uid).unwrap();
    }
    let outcome = TestWorker::new().await.run(as_user("daemon")).await;
    assert_eq!(outcome.verdict, ERROR);
    assert!(outcome.tail.contains("not permitted"), "{}", outcome.tail);
}

#[tokio::test]
async fn no_file_raised_limit_or_ignored_signal_reaches_a_command() {
    if passed_apart("ulimit -Sn 128; exec 7> inherited; trap '' HUP INT").await {
        return;
    }
    let mut worker = TestWorker::new().await;
    let dir = worker.dir.path().to_owned();
    let look = "ulimit -Sn; ls /proc/self/fd; sh -c 'kill -HUP $$; echo ignored' 2>&- & wait";
    let clean = "128\n0\n1\n2\n3\n";
    assert_eq!(&*worker.run(shell(look)).await.tail, clean);

    // More at once than the limit would let the watchdog hold.
    nix::unistd::mkfifo(&dir.join("gate"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let meet = "echo >> here; [ $(wc -l < here) -lt 100 ] || cat here > gate; read _ < gate";
    let crowd = format!("{look}; {meet}");
    let _gate = std::fs::File::options()
        .read(true)
        .write(true)
        .open(dir.join("gate"));
    for outcome in worker.run_many(100, shell_in(&dir, &crowd)).await {
        assert_eq!(&*outcome.tail, clean);
    }
    assert_eq!(&*worker.run(shell(look)).await.tail, clean);
}

#[tokio::test]
async fn background_children_end_with_the_command_and_do_not_keep_it_open() {
    let mut worker = TestWorker::new().await;
    let script = "sleep 100 & a=$!; trap '' TERM; sleep 100 & echo $a $! > ids; echo done";
    let outcome = worker.run(shell_in(worker.dir.path(), script)).await;
    assert_eq!(
        (outcome.verdict, &*outcome.tail),
        (Verdict::Succeeded, "done\n")
    );
    all_die(&ids(worker.dir.path()).await).await;
}

#[tokio::test]
async fn an_ended_command_may_clean_up_but_is_no_success() {
    let mut worker = TestWorker::new().await;
    let script = "trap 'echo tidy; exit 0' TERM; sh -c 'echo $$ > ids; exec sleep 100' & wait";
    worker.start(grant(1, shell_in(worker.dir.path(), script)));
    let ids = ids(worker.dir.path()).await;
    worker
        .actions
        .end(ticket(1), clock::now() + Span::seconds(100));
    let outcome = worker.outcome().await;
    assert_eq!((outcome.verdict, outcome.code), (LOST, Some(Code::Exit(0))));
    assert_eq!(&*outcome.tail, "tidy\n");
    all_die(&ids).await;
}

#[tokio::test]
async fn a_command_that_ignores_term_is_killed_with_its_group() {
    let mut worker = TestWorker::new().await;
    let script = "trap '' TERM; sleep 100 & echo $$ $! > ids; wait";
    worker.start(grant(1, shell_in(worker.dir.path(), script)));
    let ids = ids(worker.dir.path()).await;
    worker
        .actions
        .end(ticket(1), clock::now() + Span::seconds(100));
    let by = clock::now() + Span(100);
    worker.actions.end(ticket(1), by);
    let outcome = worker.outcome().await;
    assert_eq!(
        (outcome.verdict, outcome.code),
        (LOST, Some(Code::Signal(9)))
    );
    assert!(clock::now() >= by);
    all_die(&ids).await;
}

/// `timeout` moves itself and its child, which ignores TERM, to a process group of their own.
const IN_ANOTHER_GROUP: &str =
    r#"timeout 100 sh -c 'trap "" TERM; echo $PPID $$ > ids; exec sleep 100' &"#;

#[tokio::test]
async fn processes_in_other_groups_get_term_and_have_gone_when_the_attempt_is_reported() {
    let mut worker = TestWorker::new().await;
    let child = "trap 'echo tidy; exit' TERM; echo $PPID $$ > ids; while :; do sleep 0.05; done";
    std::fs::write(worker.dir.path().join("child"), child).unwrap();
    worker.start(grant(
        1,
        shell_in(worker.dir.path(), "timeout 100 sh child; :"),
    ));
    let ids = ids(worker.dir.path()).await;
    worker
        .actions
        .end(ticket(1), clock::now() + Span::seconds(100));
    let outcome = worker.outcome().await;
    assert_eq!(outcome.verdict, LOST);
    assert!(outcome.tail.contains("tidy\n"), "{}", outcome.tail);
    assert!(ids.iter().all(is_dead));
}

#[tokio::test]
async fn processes_in_other_groups_are_killed_when_the_command_is_ended_or_exits() {
    for is_ended in [true, false] {
        let mut worker = TestWorker::new().await;
        let rest = if is_ended {
            "wait"
        } else {
            "until [ -s ids ]; do sleep 0.01; done"
        };
        worker.start(grant(
            1,
            shell_in(worker.dir.path(), &format!("{IN_ANOTHER_GROUP} {rest}")),
        ));
        let ids = ids(worker.dir.path()).await;
        if is_ended {
            worker.actions.end(ticket(1), clock::now());
        }
        assert_eq!(worker.outcome().await.verdict == LOST, is_ended);
        all_die(&ids).await;
    }
}

#[tokio::test]
async fn a_short_output_outlives_its_worker_and_its_file_goes_once_the_result_is_in() {
    let mut worker = TestWorker::new().await;
    let (dir, script) = (
        worker.dir.path().to_owned(),
        "echo a; until [ -e go ]; do sleep 0.01; done; echo b",
    );
    worker.start(grant(1, shell_in(&dir, script)));
    until("the next process would find it", async || {
        let reopened = OutputStore::open(dir.join("output")).unwrap();
        reopened
            .read_all(Fence(1))
            .await
            .filter(|bytes| bytes == b"a\n")
    })
    .await;
    std::fs::write(dir.join("go"), "").unwrap();
    assert_eq!(&*worker.outcome().await.tail, "a\nb\n");
    assert_eq!(worker.outputs.read_all(Fence(1)).await.unwrap(), b"a\nb\n");
    worker.outputs.release(Fence(1));
    until("it goes", async || {
        (!dir.join("output/1.out").exists()).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_command_whose_hold_has_run_out_never_begins() {
    let mut worker = TestWorker::new().await;
    worker.start(Grant {
        hold: Hold::default(),
        ..grant(1, shell_in(worker.dir.path(), ": > ran"))
    });
    assert_eq!(worker.finished(1).await, [(ticket(1), None)]);
    assert!(!worker.dir.path().join("ran").exists());
}

#[tokio::test]
async fn output_can_be_followed_while_the_command_runs() {
    let mut worker = TestWorker::new().await;
    worker.start(grant(1, shell("echo first; sleep 100")));
    let chunk = until("output comes", async || {
        let chunk = worker.outputs.read(Fence(1), 0).await;
        chunk.filter(|chunk| chunk.next > 0)
    });
    let chunk = chunk.await;
    assert_eq!((&*chunk.bytes, chunk.finished), (&b"first\n"[..], false));
}

#[tokio::test]
async fn all_of_a_flood_is_counted_and_its_end_is_kept() {
    let mut worker = TestWorker::new().await;
    let outcome = worker
        .run(shell("head -c 50000000 /dev/zero; echo end"))
        .await;
    assert_eq!(outcome.output_bytes, 50_000_004);
    assert!(outcome.tail.ends_with("\0end\n"));
}
