//! What needs no running cluster: `next`, `init`, the node file and the help.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use quorate::server::node::Config;
use quorate_api::document::JobFile;
use support::{Cli, Cluster, Port, eventually};
use tempfile::tempdir;

use crate::cli::has;

#[test]
fn next_prints_one_time_a_line_across_a_clock_change() {
    let folder = tempdir().unwrap();
    let arguments = [
        "next",
        "30 2 * * *",
        "--timezone",
        "europe/berlin",
        "--after",
        "2027-03-27",
        "--count",
        "3",
    ];
    assert_eq!(
        Cli::new(folder.path(), &arguments).ok(),
        "2027-03-27T02:30:00+01:00\n2027-03-28T03:00:00+02:00\n2027-03-29T02:30:00+02:00\n"
    );
}

#[test]
fn next_refuses_what_is_impossible_or_ambiguous() {
    let folder = tempdir().unwrap();
    let next = |arguments: &[&str]| Cli::new(folder.path(), &[&["next"], arguments].concat());
    has(&next(&["0 0 30 2 *"]).fails(), &["never fire"]);
    has(&next(&["0 0 0 1 1 ? 2001"]).fails(), &["never fires after"]);
    has(
        &next(&["0 0 2 ? * 2"]).fails(),
        &["Monday", "Tuesday", "dialect"],
    );
    has(
        &next(&["@daily", "--timezone", "Asia/Shangai"]).fails(),
        &["Asia/Shanghai"],
    );
    has(
        &next(&["@daily", "--dialect", "quarts"]).fails(),
        &["\"quartz\""],
    );
    let monday = [
        "0 0 2 ? * 2",
        "--dialect",
        "Quartz",
        "--after",
        "2027-01-01",
        "--count",
        "1",
    ];
    assert_eq!(next(&monday).ok(), "2027-01-04T02:00:00Z\n");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = tempdir().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let endless = Cli::new(
        folder.path(),
        &["next", "* * * * *", "--count", "100000000"],
    );
    let output = endless.spawn_to(Some(writer.into())).wait();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn init_writes_a_private_secret_and_never_overwrites() {
    let folder = tempdir().unwrap();
    let init = |hosts: &[&str]| Cli::new(folder.path(), &[&["init", "--out", "c"], hosts].concat());
    has(&init(&["db1:7701"]).fails(), &["db1:7701", "--port"]);
    has(&init(&["db1", "localhost"]).fails(), &["loopback"]);
    init(&["db1.example.com", "DB2.example.com", "2001:db8::3"]).ok();
    let secret = folder.path().join("c/cluster.secret");
    assert_eq!(secret.metadata().unwrap().permissions().mode() & 0o077, 0);

    let config = Config::load(&folder.path().join("c/n2.toml")).unwrap();
    assert_eq!(
        config.peers,
        [
            "db1.example.com:7801",
            "db2.example.com:7801",
            "[2001:db8::3]:7801"
        ]
    );
    assert_eq!(config.api_url(), "https://db2.example.com:7701");
    assert_eq!(config.data_dir, folder.path().join("c/data/n2"));
    assert!(!config.shell);

    let before = fs::read(&secret).unwrap();
    has(
        &init(&["db1.example.com"]).fails(),
        &["n1.toml exists already"],
    );
    assert_eq!(fs::read(&secret).unwrap(), before);
}

#[test]
fn init_puts_the_data_where_it_is_told() {
    let folder = tempdir().unwrap();
    let arguments = ["init", "db1", "--data-dir", r#"/srv/"a" \b/"#];
    Cli::new(folder.path(), &arguments).ok();
    let config = Config::load(&folder.path().join("n1.toml")).unwrap();
    assert_eq!(config.data_dir, Path::new(r#"/srv/"a" \b/n1"#));
}

#[test]
fn a_node_file_takes_values_from_the_environment() {
    let cluster = Cluster::prepare(1, |_| String::new());
    let node = &cluster[0];
    let lines = "name = 'pod-${INDEX}'\npeers = ['${PEER}']\nlabels = { zone = '${ZONE}' }";
    cluster.configure(0, lines);
    let filled = |cli: Cli| {
        let cli = cli.env("INDEX", "7").env("ZONE", "east");
        cli.env("PEER", node.raft.address().to_string())
    };
    let _running = filled(node.command()).spawn();
    let (folder, file) = (tempdir().unwrap(), node.config.to_str().unwrap());
    let workers = eventually("its worker is listed", || {
        let output = filled(Cli::new(folder.path(), &["workers", "--config", file])).output();
        let listed = output.stdout.contains("pod-7");
        listed.then(|| output.stdout.clone()).ok_or(output)
    });
    has(&workers, &["zone=east"]);
}

#[test]
fn the_files_of_init_found_a_cluster() {
    let (folder, ports) = (
        tempdir().unwrap(),
        Port::reserve_pattern(&[0, 1, 2, 100, 101, 102]),
    );
    let cli = |arguments: &[&str]| Cli::new(folder.path(), arguments);
    let (host, port) = ("127.0.0.1", ports[0].number().to_string());
    cli(&["init", host, host, host, "--port", &port]).ok();
    let nodes =
        ["n1.toml", "n2.toml", "n3.toml"].map(|file| cli(&["node", "--config", file]).spawn());
    eventually("all three are up", || {
        let status = cli(&["--config", "n2.toml", "cluster"]).output();
        let healthy = status
            .stdout
            .contains("3 of 3 voters up: the cluster can bear 1 more failure");
        healthy.then_some(()).ok_or(status)
    });
    assert!(
        !nodes[0].stderr().contains('\u{1b}'),
        "a log that is not a terminal has no colour"
    );
}

#[test]
fn a_mistake_in_the_node_file_is_named_with_its_line_and_starts_nothing() {
    let cluster = Cluster::prepare(1, |_| String::new());
    cluster.write("short.secret", "hunter2\n");
    for (lines, expected) in [
        ("timezon = 'UTC'", "did you mean \"timezone\"?"),
        ("timezone = 'Europe/Berln'", "Europe/Berlin"),
        ("secret_file = 'short.secret'", "needs at least 32"),
        ("secret_file = 'absent'", "No such file"),
        ("shell = 'yes'", "shell = true"),
        ("drain = 30", "drain = \"30s\""),
        ("slots = 0", "from 1 to"),
        ("api = 'http://localhost'", "not a host and port"),
        ("raft = '0.0.0.0:7801'", "raft_bind"),
        ("peers = ['a:1', 'A:1']", "a:1 is listed twice"),
        ("tls_cert = 'api.crt'", "needs tls_key"),
        ("name = 'n 1'", "is not a name"),
        ("name = '${POD_NAME}'", "POD_NAME is unset"),
        ("[xxl]", "listen and token_file"),
        ("slots = ", ""),
    ] {
        cluster.configure(0, lines);
        let line = fs::read_to_string(&cluster[0].config)
            .unwrap()
            .lines()
            .count();
        has(
            &cluster[0].command().fails(),
            &[&format!("n1.toml:{line}: "), expected],
        );
    }
    cluster.write("n1.toml", "name = 'n1'");
    has(&cluster[0].command().fails(), &["n1.toml: api is missing"]);
    assert!(!cluster[0].data_dir.exists());
}

#[test]
fn a_node_refuses_a_secrets_folder_that_gives_away_its_own_secret() {
    let cluster = Cluster::prepare(1, |_| String::new());
    let (own, folder) = (
        cluster.folder().join("cluster.secret"),
        cluster.folder().join("secrets"),
    );
    let load = |lines: &str| {
        cluster.configure(0, lines);
        let config = Config::load(&cluster[0].config);
        config
            .map(|config| config.secrets_dir)
            .map_err(|error| error.to_string())
    };
    assert_eq!(load(""), Ok(folder.clone()));
    has(
        &load("secrets_dir = '.'").unwrap_err(),
        &["secret_file", "as the secret \"cluster.secret\""],
    );
    fs::create_dir(&folder).unwrap();
    let alias = folder.join("alias");
    std::os::unix::fs::symlink(&own, &alias).unwrap();
    has(&load("").unwrap_err(), &["as the secret \"alias\""]);
    fs::remove_file(&alias).unwrap();
    fs::copy(&own, &alias).unwrap();
    has(&load("").unwrap_err(), &["as the secret \"alias\""]);
    // No job can name a hidden file.
    fs::rename(&alias, folder.join(".cluster")).unwrap();
    assert_eq!(load("secret_file = 'secrets/.cluster'"), Ok(folder));
}

#[test]
fn a_node_file_saved_on_windows_reads_the_same() {
    let cluster = Cluster::prepare(1, |_| "[labels]\nregion = 'east'".to_owned());
    let text = fs::read_to_string(&cluster[0].config).unwrap();
    cluster.write(
        "n1.toml",
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")),
    );
    let config = Config::load(&cluster[0].config).unwrap();
    assert_eq!((&*config.name, &*config.labels["region"]), ("n1", "east"));
}

#[test]
fn a_port_in_use_is_named() {
    let cluster = Cluster::prepare(2, |_| String::new());
    for (node, port) in [
        (&cluster[0], &cluster[0].api),
        (&cluster[1], &cluster[1].raft),
    ] {
        let _taken = TcpListener::bind(port.address()).unwrap();
        has(
            &node.command().fails(),
            &[&port.address().to_string(), "in use"],
        );
    }
}

#[test]
fn the_example_files_are_valid() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("cluster-configs");
    let files = |folder: &str| {
        fs::read_dir(examples.join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path())
    };
    for file in files("jobs").filter(|file| file.extension().is_some_and(|kind| kind == "toml")) {
        JobFile::parse(&fs::read_to_string(&file).unwrap(), &file.to_string_lossy()).unwrap();
    }
    let cluster = Cluster::prepare(1, |_| String::new());
    for (folder, size) in [("one-node", 1), ("three-nodes", 3), ("five-nodes", 5)] {
        for number in 1..=size {
            let file = examples.join(folder).join(format!("n{number}.toml"));
            cluster.write("n1.toml", fs::read(file).unwrap());
            let config = Config::load(&cluster[0].config).unwrap();
            assert_eq!(*config.name, format!("n{number}"));
            assert!(
                size == 1
                    || (config.peers.len() == size && config.peers[number - 1] == config.raft)
            );
        }
    }
}

#[test]
fn every_command_has_help_with_an_example() {
    let folder = tempdir().unwrap();
    let help = Cli::new(folder.path(), &["--help"]).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "));
    let names = Vec::from_iter(names.filter_map(|line| line.split_whitespace().next()));
    assert!(names.len() > 20, "{help}");
    for name in names.into_iter().filter(|name| *name != "help") {
        has(
            &Cli::new(folder.path(), &[name, "--help"]).ok(),
            &["Example", &format!("quorate {name}")],
        );
    }
}
