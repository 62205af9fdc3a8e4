//! Commands do not outlive their worker, their hold or their watchdog.

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::*;

/// Writes the ids of the watchdog, itself, its child, and one that `timeout` has moved to another
/// process group. It ignores TERM, and floods its output.
const STUBBORN: &str = r#"trap '' TERM; sleep 100 &
    timeout 100 sh -c "trap '' TERM; echo $PPID $$ $! \$\$ > ids; exec sleep 100" &
    head -c 1000000000 /dev/zero; wait"#;

/// Starts a worker, in another process, that runs `STUBBORN` and keeps renewing its lease.
async fn worker_apart(dir: &Path) -> (tokio::process::Child, Pid) {
    let Some(dir) = apart() else {
        let worker = run_apart(dir, "export TMPDIR=$PWD");
        let id = Pid::from_raw(worker.id().unwrap().cast_signed());
        return (worker, id);
    };
    // So that it can play a worker that drains on Ctrl-C.
    let mut interrupts =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()).unwrap();
    let mut worker = TestWorker::new().await;
    worker.actions.renew(clock::now());
    worker.start(Grant {
        hold: Hold {
            after_renewal: Span::seconds(3),
            after_claim: Span::ZERO,
            limit: None,
        },
        ..grant(1, shell_in(&dir, STUBBORN))
    });
    let mut finished = Vec::new();
    loop {
        tokio::select! {
            _ = interrupts.recv() => worker.start(grant(2, shell_in(&dir, "echo $PPID > ids"))),
            () = tokio::time::sleep(Duration::from_millis(50)) => worker.actions.renew(clock::now()),
            () = worker.actions.finished(&mut finished) => {
                let verdict = finished.remove(0).1.map(|outcome| outcome.verdict);
                std::fs::write(dir.join("verdict"), format!("{verdict:?}")).unwrap();
            }
        }
    }
}

#[tokio::test]
async fn commands_and_the_watchdog_die_with_their_worker() {
    let dir = tempfile::tempdir().unwrap();
    let (mut worker, _) = worker_apart(dir.path()).await;
    let ids = ids(dir.path()).await;
    worker.kill().await.unwrap();
    all_die(&ids).await;
}

#[tokio::test]
async fn a_frozen_workers_commands_are_killed_at_their_hold() {
    let dir = tempfile::tempdir().unwrap();
    let (_worker, id) = worker_apart(dir.path()).await;
    let ids = ids(dir.path()).await;
    kill(id, Signal::SIGSTOP).unwrap();
    all_die(&ids[1..]).await;
    kill(id, Signal::SIGCONT).unwrap();
    let verdict = until("it is reported", async || {
        let text = std::fs::read_to_string(dir.path().join("verdict")).ok();
        text.filter(|text| !text.is_empty())
    });
    assert_eq!(verdict.await, format!("{:?}", Some(LOST)));
}

#[tokio::test]
async fn the_watchdog_survives_ctrl_c_to_the_workers_group() {
    let dir = tempfile::tempdir().unwrap();
    let (_worker, id) = worker_apart(dir.path()).await;
    let before = ids(dir.path()).await;
    std::fs::remove_file(dir.path().join("ids")).unwrap();
    killpg(id, Signal::SIGINT).unwrap();
    assert_eq!(ids(dir.path()).await, before[..1]);
    assert_eq!(kill(Pid::from_raw(before[1]), None), Ok(()));
}

#[tokio::test]
async fn a_dead_watchdogs_commands_are_killed_and_another_takes_over() {
    let mut worker = TestWorker::new().await;
    worker.start(grant(1, shell_in(worker.dir.path(), STUBBORN)));
    let ids = ids(worker.dir.path()).await;
    kill(Pid::from_raw(ids[0]), Signal::SIGKILL).unwrap();
    let outcome = worker.outcome().await;
    assert_eq!(outcome.verdict, LOST);
    assert!(outcome.tail.ends_with("its watchdog died\n"));
    all_die(&ids).await;
    worker.run_many(1, shell("true")).await;
}

#[tokio::test]
async fn no_command_escapes_a_worker_or_a_watchdog_that_goes_while_starting_many() {
    for kills_watchdog in [false, true] {
        let mut worker = TestWorker::new().await;
        let dir = worker.dir.path().canonicalize().unwrap();
        let action = shell_in(&dir, "echo $PPID >> ids; exec sleep 100");
        (1..=200).for_each(|number| worker.start(grant(number, action.clone())));
        let watchdog = ids(&dir).await[0];
        if kills_watchdog {
            kill(Pid::from_raw(watchdog), Signal::SIGKILL).unwrap();
        }
        drop(worker.actions);
        all_die(&[watchdog]).await;
        let left: Vec<i32> = std::fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(|id| std::fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|cwd| cwd == dir))
            .collect();
        all_die(&left).await;
    }
}
