//! `quorate import` as a user runs it.

use nix::unistd::{Uid, User};
use support::{Cli, Cluster};

fn data(name: &str) -> String {
    let root = env!("CARGO_MANIFEST_DIR");
    std::fs::read_to_string(format!("{root}/crates/import/tests/import/data/{name}")).unwrap()
}

#[test]
fn an_imported_crontab_runs_on_its_host_once_resumed() {
    let cluster = Cluster::start_with(1, "labels = { host = \"web-13\" }");
    let home = cluster.folder().display();
    let table = format!(
        "HOME={home}\nSHELL=/bin/bash\nWHO=ops\n@daily cat - <(echo $WHO 5\\%) >out%hello\n"
    );
    let import = ["import", "crontab", "-", "--host", "web-13", "--paused"];
    let file = cluster.cli(&import).stdin(&table).ok();
    let name = file.split('"').nth(1).unwrap();
    let paused = || cluster.any().list("/v1/jobs")[0]["paused"].clone();
    cluster.apply(&file);
    assert_eq!(paused(), true);
    cluster.cli(&["resume", name]).ok();
    cluster.apply(&file);
    assert_eq!(paused(), false);
    cluster.cli(&["trigger", name, "--wait"]).ok();
    let written = std::fs::read_to_string(cluster.folder().join("out")).unwrap();
    assert_eq!(written, "hello\nops 5%\n");
}

#[test]
fn a_line_that_is_left_out_fails_the_command_but_not_the_other_lines() {
    let folder = tempfile::tempdir().unwrap();
    let import = |source: &str, file: &str| {
        let arguments = ["import", source, "-", "--namespace", "moved"];
        Cli::new(folder.path(), &arguments)
            .stdin(&data(file))
            .output()
    };
    let mistakes = import("crontab", "crontabs/user-pasted-mistakes.crontab");
    assert_eq!(mistakes.status.code(), Some(1));
    assert_eq!(mistakes.stdout.matches("namespace = \"moved\"").count(), 3);
    assert!(
        mistakes.stderr.contains("stdin:2: error: not imported"),
        "{}",
        mistakes.stderr
    );
    for (source, file, count) in [
        ("elasticjob", "spring.xml", 3),
        ("quartz", "quartz_jobs.xml", 3),
        ("quartz", "cases/quartz-spring-beans.xml", 1),
        ("quartz", "cases/quartz-jdbc.sql", 1),
        ("kubernetes", "cronjobs.yaml", 2),
    ] {
        let output = import(source, file);
        assert!(output.status.success(), "{}", output.stderr);
        assert_eq!(output.stdout.matches("[[job]]").count(), count);
    }
    let wrong = import("quartz", "spring.xml");
    assert!(!wrong.status.success() && wrong.stderr.contains("no job was found"));
}

#[test]
fn options_say_how_a_file_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let import = |arguments: &[&str], text: &str| {
        let arguments = [&["import"], arguments].concat();
        Cli::new(folder.path(), &arguments).stdin(text).output()
    };
    let seconds = data("cases/supercronic-seconds.crontab");
    let read = import(&["crontab", "-", "--supercronic"], &seconds);
    assert!(read.stdout.contains("*/10 * * * * ? *"), "{}", read.stderr);

    std::fs::write(folder.path().join("app.properties"), "when=0 5 4 * * ?").unwrap();
    let beans = data("cases/quartz-spring-beans.xml").replace("0 15 3 * * ?", "${when}");
    let properties = folder.path().join("app.properties");
    let filled = import(
        &["quartz", "-", "--properties", properties.to_str().unwrap()],
        &beans,
    );
    assert!(filled.stdout.contains("0 5 4 * * ?"), "{}", filled.stderr);

    let dump = folder.path().join("raw.sql");
    std::fs::write(&dump, b"VALUES (_binary '\xac\xed')").unwrap();
    let refused = import(&["quartz", dump.to_str().unwrap()], "");
    assert!(refused.stderr.contains("--hex-blob"), "{}", refused.stderr);
}

#[test]
fn an_imported_line_has_the_variables_that_cron_sets() {
    let cluster = Cluster::start(1);
    let table = "@yearly printenv SHELL LOGNAME\n";
    let file = cluster.cli(&["import", "crontab", "-"]).stdin(table).ok();
    cluster.apply(&file);
    let name = file.split('"').nth(1).unwrap();
    cluster.cli(&["trigger", name, "--wait"]).ok();
    let user = User::from_uid(Uid::effective());
    assert_eq!(
        cluster.any().list("/v1/runs")[0]["shards"][0]["attempts"][0]["output"],
        format!("/bin/sh\n{}\n", user.unwrap().unwrap().name)
    );
}

#[test]
fn a_crontab_runs_as_the_owner_of_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("saved.cron");
    std::fs::write(&path, "@daily report\n").unwrap();
    let owner = match Uid::effective() {
        own if own.is_root() => User::from_name("nobody"),
        own => User::from_uid(own),
    };
    let owner = owner.unwrap().unwrap();
    std::os::unix::fs::chown(&path, Some(owner.uid.as_raw()), None).unwrap();
    let file = Cli::new(folder.path(), &["import", "crontab", "saved.cron"]).ok();
    assert!(file.contains(&format!("user = {:?}", owner.name)), "{file}");
}

#[test]
fn a_line_that_is_edited_and_imported_again_does_not_leave_its_old_job_unnoticed() {
    let cluster = Cluster::start(1);
    let import = |line: &str, options: &[&str]| {
        let file = cluster.cli(&["import", "crontab", "-"]).stdin(line).ok();
        cluster.write("web-13.toml", file);
        let apply = cluster.cli(&[&["apply", "web-13.toml"], options].concat());
        apply
            .output()
            .stderr
            .contains("1 job that the file no longer has")
    };
    assert!(!import("0 1 1 1 * report", &[]));
    assert!(import("0 2 1 1 * report", &[]));
    assert!(!import("0 3 1 1 * report", &["--prune"]));
    assert_eq!(cluster[0].list("/v1/jobs").len(), 1);
}

#[test]
fn resuming_a_group_leaves_a_disabled_job_paused() {
    let cluster = Cluster::start(1);
    let job = |name: &str, disabled: bool| {
        format!("jobName: {name}\ncron: 0 0 2 * * ?\nshardingTotalCount: 1\ndisabled: {disabled}\n")
    };
    let registry = [job("idle", true), job("live", false)].join("---\n");
    let import = ["import", "elasticjob", "-", "--group", "shop", "--paused"];
    cluster.apply(&cluster.cli(&import).stdin(&registry).ok());
    let paused = |name: &str| cluster.any().get(&format!("/v1/jobs/{name}")).ok()["paused"] == true;
    let said = cluster.cli(&["resume", "--group", "shop"]).output().stderr;
    assert!(said.contains("idle stays paused"), "{said}");
    assert_eq!((paused("idle"), paused("live")), (true, false));
    cluster.cli(&["resume", "idle"]).ok();
    assert!(!paused("idle"));
}
