//! `quorate login` and `quorate logout`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use support::{Cli, Value, eventually, json};

use super::{acts, call, company};
use crate::cli::has;

const LOGINS: &str = ".local/state/quorate/logins.json";

#[test]
fn a_login_serves_later_commands_until_logout() {
    let (cluster, provider) = company(1);
    let node = cluster.any();
    node.put("/v1/jobs/settle?namespace=billing", json!({"shell": ":"}))
        .ok();
    provider.set().claims = json!({"groups": ["staff", "billing"]});
    let cli = |arguments: &[&str]| Cli::new(cluster.folder(), arguments);
    has(&cli(&["login"]).fails(), &["--server"]);
    let mut login = cli(&["login", "--server", &node.url]).spawn();
    let url = eventually("it prints the address", || {
        let printed = login.stderr();
        let url = printed.lines().find(|line| line.starts_with("http"));
        url.filter(|_| printed.contains("Waiting"))
            .map(String::from)
    });
    let (port, _) = url.split_once("state=").unwrap().1.split_once('.').unwrap();
    let stray = format!("http://127.0.0.1:{port}/?code=stray&state={port}.stray");
    assert_eq!(support::call("GET", &stray, &[], None).status, 400);
    has(
        &support::call("GET", &url, &[], None).text,
        &["Go back to the terminal"],
    );
    let roles = [
        "one@example.com",
        "read in all namespaces",
        "operator in billing",
    ];
    has(&login.wait().stdout, &roles);

    let file = cluster.folder().join(LOGINS);
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    has(&cli(&["jobs", "-n", "*"]).ok(), &["settle"]);
    has(
        &cli(&["pause", "settle"]).fails(),
        &["has the role read", "name a namespace"],
    );
    cli(&["pause", "settle", "-n", "billing"])
        .env("QUORATE_SERVER", &node.url)
        .ok();
    let elsewhere = cli(&["jobs", "--server", &provider.issuer]).fails();
    has(&elsewhere, &["QUORATE_TOKEN is not set", "quorate login"]);
    cluster.cli(&["token", "list"]).ok();

    let mut saved: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    saved[0]["expires"] = json!(support::now());
    fs::write(&file, saved.to_string()).unwrap();
    has(&cli(&["jobs"]).fails(), &["has ended; run `quorate login`"]);
    has(&cli(&["logout"]).ok(), &["Signed out one@example.com"]);
    let token = saved[0]["token"].as_str().unwrap();
    assert_eq!(call(node, token, "GET /v1/me").status, 401);
    has(&cli(&["logout"]).fails(), &["not signed in"]);
    assert_eq!(acts(node, "one@example.com")[1], "paused settle");
}

#[test]
fn an_answer_can_be_pasted() {
    let (cluster, _provider) = company(1);
    let prompts = cluster.folder().join("prompts");
    // It ends when its input closes, so it cannot outlive a test that fails.
    let mut login = Command::new(env!("CARGO_BIN_EXE_quorate"))
        .args(["login", "--paste", "--json", "--server", &cluster.any().url])
        .env_clear()
        .env("HOME", cluster.folder())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(fs::File::create(&prompts).unwrap())
        .spawn()
        .unwrap();
    let printed = eventually("it asks for the answer", || {
        Some(fs::read_to_string(&prompts).unwrap()).filter(|text| text.contains("paste here"))
    });
    let url = printed
        .lines()
        .find(|line| line.starts_with("http"))
        .unwrap();
    let page = support::call("GET", url, &[], None).text;
    writeln!(
        login.stdin.take().unwrap(),
        "{}",
        page.lines().last().unwrap()
    )
    .unwrap();
    let signed_in: Value =
        serde_json::from_slice(&login.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(signed_in["name"], "one@example.com");
    assert!(signed_in.get("token").is_none());
    Cli::new(cluster.folder(), &["token", "list"]).ok();
}
