//! The example, built in a project outside the checkout by the README's commands.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use futures_util::TryStreamExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use quorate_sdk::api::{Reason, RunState};
use support::eventually;

use super::App;

/// It is killed if its test fails.
struct Instance(Child);

impl Instance {
    fn stop(mut self) {
        kill(Pid::from_raw(self.0.id() as i32), Signal::SIGTERM).unwrap();
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.0.kill().ok();
    }
}

fn install(project: &Path, target: &Path) {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sdk = checkout.join("sdk/rust");
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments).current_dir(project);
        // With the checkout's folder, profile and versions, most of its dependencies are built already.
        cargo
            .env("CARGO_TARGET_DIR", target)
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        assert!(cargo.status().unwrap().success(), "cargo {arguments:?}");
    };
    cargo(&["init", "--quiet", "--name", "regions", "--vcs", "none"]);
    fs::copy(checkout.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    fs::copy(sdk.join("examples/shards.rs"), project.join("src/main.rs")).unwrap();
    cargo(&[
        "add",
        "--quiet",
        "quorate-sdk",
        "--path",
        sdk.to_str().unwrap(),
    ]);
    cargo(&[
        "add",
        "--quiet",
        "tokio",
        "tracing-subscriber",
        "--features",
        "tokio/full",
    ]);
    cargo(&["build", "--quiet"]);
}

#[test]
#[ignore = "it builds a project; scripts/check runs it"]
fn the_installed_example_moves_shards_and_doubles_none() {
    let project = tempfile::tempdir().unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    install(project.path(), target);

    let (app, log) = (App::start(), project.path().join("log"));
    let printed = || fs::read_to_string(&log).unwrap();
    let start = || {
        let mut program = Command::new(target.join("debug/regions"));
        (program
            .env_clear()
            .env("QUORATE_SERVER", &app.config.servers[0]))
        .env("QUORATE_TOKEN", app.config.token.as_ref().unwrap())
        .stdout(
            File::options()
                .create(true)
                .append(true)
                .open(&log)
                .unwrap(),
        );
        Instance(program.spawn().unwrap())
    };
    let has_worked = |instance: &Instance| printed().contains(&format!("-{}-", instance.0.id()));
    let mut instances = vec![start(), start(), start()];
    eventually("each has a shard", || instances.iter().all(has_worked));
    instances.remove(0).stop();
    instances.push(start());
    eventually("the new one has a shard", || {
        instances.iter().all(has_worked)
    });

    app.wait(app.client.pause("tally")).unwrap();
    let runs: Vec<_> = app.wait(app.client.runs("tally").try_collect()).unwrap();
    let mut expected = Vec::new();
    for run in runs.iter().map(|run| app.finished(&run.id)) {
        for shard in run.shards {
            if shard.state != RunState::Succeeded {
                let is_excused = matches!(shard.reason, Some(Reason::Overlap | Reason::Paused));
                assert!(is_excused && shard.attempts.is_empty(), "{shard:?}");
                continue;
            }
            let due = &run.scheduled_at.to_string()[11..19];
            expected.push(format!(
                "{due} {} on {}",
                shard.param.unwrap(),
                shard.worker.unwrap()
            ));
        }
    }
    instances.into_iter().for_each(Instance::stop);
    let mut lines = Vec::from_iter(printed().lines().map(String::from));
    lines.sort();
    expected.sort();
    assert_eq!(lines, expected);
}
