//! Firing in shapes other than every-second HTTP jobs with one quick receiver. Each shape has a new
//! cluster and a fixed load, and is measured in three windows, one after another.

use std::net::Ipv4Addr;
use std::time::Duration;

use jiff::tz::TimeZoneDatabase;
use rcgen::{PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, SignatureAlgorithm};
use support::{Cluster, Port, Value, json};

use super::endpoints::{Endpoints, Server, identity};
use super::fleet::zones;
use super::logs::output;
use super::relay::relay;
use crate::receiver::{Deliveries, Receiver};
use crate::{ROUNDS, second_after, sleep_until, spread, table, usage};

const CALLS: usize = 2000;
const COMMANDS: usize = 200;
const WARM_UP_MS: i64 = 2000;
const WINDOW_MS: i64 = 2000;
/// What has not arrived this long after the last window counts as missing.
const GRACE_MS: i64 = 1000;
const OUTPUT_BYTES: usize = 64 * 1024;

struct Trial {
    cluster: Cluster,
    endpoints: Endpoints,
    receiver: Receiver,
    /// The arrivals that each firing makes.
    attempts: usize,
}

pub fn shapes() {
    let columns = [
        "",
        "firings a second",
        "p99 late, ms",
        "CPU of all nodes, µs for each",
        "missing / doubled / early",
    ];
    table("Other shapes of firing: median (least to most)", &columns);
    plain("HTTP, to compare with", Cluster::start(3));
    daily_in_zones();
    https("HTTPS, with a P-256 certificate", &PKCS_ECDSA_P256_SHA256);
    https("HTTPS, with a P-384 certificate", &PKCS_ECDSA_P384_SHA384);
    slow_hosts();
    retries();
    pool();
    distant_nodes();
    commands("Commands", 0);
    commands("Commands that print 64 KiB", OUTPUT_BYTES);
}

/// A job that is due every second.
fn http_job(origin: &str, number: usize) -> Value {
    let http = json!({ "url": format!("{origin}/{number}") });
    json!({ "name": number.to_string(), "cron": "* * * * * *", "http": http })
}

fn plain(what: &str, cluster: Cluster) {
    let trial = Trial::on(cluster);
    let origin = trial.origin(Server::default());
    trial.measure(what, CALLS, |number| http_job(&origin, number));
}

/// Each job fires once, so no two firings share a schedule.
fn daily_in_zones() {
    let (trial, zones) = (Trial::on(Cluster::start(3)), zones());
    let origin = trial.origin(Server::default());
    let start = second_after(0) + WARM_UP_MS;
    let job = |number: usize| {
        let (due, zone) = (start + (number / CALLS) as i64 * 1000, number % zones.len());
        let due = jiff::Timestamp::from_millisecond(due).unwrap();
        let local = TimeZoneDatabase::bundled()
            .get(&zones[zone])
            .unwrap()
            .to_datetime(due);
        let mut job = http_job(&origin, number % CALLS);
        job["name"] = json!(number.to_string());
        job["cron"] = json!(local.strftime("%-S %-M %-H * * *").to_string());
        job["timezone"] = json!(zones[zone]);
        job
    };
    let seconds = (ROUNDS as i64 * WINDOW_MS / 1000) as usize;
    trial.put((0..CALLS * seconds).map(job).collect());
    let what = format!("Daily cron jobs in {} zones", zones.len());
    trial.watch(&what, CALLS, start);
}

/// The algorithm decides what a handshake costs.
fn https(what: &str, algorithm: &'static SignatureAlgorithm) {
    let (tls, pem) = identity(algorithm);
    let mut cluster = Cluster::prepare(3, |_| String::new());
    cluster.write("roots.pem", pem);
    for node in 0..3 {
        let command = cluster[node].command().env("SSL_CERT_FILE", "roots.pem");
        cluster[node].start_as(command);
    }
    cluster.wait_ready();
    let trial = Trial::on(cluster);
    let origin = trial.origin(Server {
        tls: Some(tls),
        ..Server::default()
    });
    trial.measure(what, CALLS, |number| http_job(&origin, number));
}

fn slow_hosts() {
    const HOSTS: u8 = 250;
    let trial = Trial::on(Cluster::start(3));
    let server = Server {
        delay: Duration::from_millis(200),
        ..Server::default()
    };
    let origins = Vec::from_iter((1..=HOSTS).map(|host| {
        let host = Ipv4Addr::new(127, 0, 1, host);
        format!("http://{}", trial.endpoints.listen(host, server.clone()))
    }));
    let what = format!("Answers after 200 ms, from {HOSTS} hosts");
    trial.measure(&what, CALLS, |number| {
        http_job(&origins[number % origins.len()], number)
    });
}

fn retries() {
    let trial = Trial {
        attempts: 2,
        ..Trial::on(Cluster::start(3))
    };
    let origin = trial.origin(Server {
        retries_from: Some(CALLS as u32),
        ..Server::default()
    });
    let what = "A failure and a retry, late by its 100 ms `backoff` too";
    trial.measure(what, CALLS, |number| {
        let mut job = http_job(&origin, number);
        (job["retries"], job["backoff"]) = (json!(1), json!("100ms"));
        job
    });
}

fn pool() {
    let trial = Trial::on(Cluster::start(3));
    let (origin, node) = (trial.origin(Server::default()), trial.cluster.any());
    node.put("/v1/pools/shared", json!({ "size": 100 })).ok();
    trial.measure("One pool of 100", CALLS, |number| {
        let mut job = http_job(&origin, number);
        job["pool"] = json!("shared");
        job
    });
}

fn distant_nodes() {
    let ports = [(); 3].map(|()| Port::reserve());
    let relays =
        (ports.each_ref()).map(|port| relay(port.address(), Duration::from_millis(1)).to_string());
    let mut cluster = Cluster::prepare(3, |node| {
        let (raft, bind) = (&relays[node], ports[node].address());
        format!("raft = '{raft}'\nraft_bind = '{bind}'\npeers = {relays:?}")
    });
    cluster.start_all();
    plain("A round trip of 2 ms between the nodes", cluster);
}

/// The CPU of the commands themselves is not counted.
fn commands(what: &str, output_bytes: usize) {
    let trial = Trial::on(Cluster::start(3));
    let folder = trial.cluster.folder();
    trial.endpoints.pipe(&folder.join("arrivals"));
    trial.cluster.write("output", output(output_bytes));
    let mut script = r#"echo "$QUORATE_JOB $QUORATE_SCHEDULED_AT" >arrivals"#.to_owned();
    if output_bytes > 0 {
        script += "; exec cat output";
    }
    let job = |number: usize| json!({ "name": number.to_string(), "cron": "* * * * * *", "shell": script, "dir": folder });
    trial.measure(what, COMMANDS, job);
    let shown = trial.cluster.cli(&["logs", "0", "--follow"]).ok();
    assert!(shown == output(output_bytes), "the output is not whole");
}

impl Trial {
    fn on(cluster: Cluster) -> Trial {
        let receiver = Receiver::start();
        Trial {
            cluster,
            endpoints: Endpoints::of(&receiver),
            receiver,
            attempts: 1,
        }
    }

    fn origin(&self, server: Server) -> String {
        let scheme = server.tls.as_ref().map_or("http", |_| "https");
        let address = self.endpoints.listen(Ipv4Addr::LOCALHOST, server);
        format!("{scheme}://{address}")
    }

    fn put(&self, jobs: Value) {
        self.cluster.any().post("/v1/jobs", jobs).ok();
    }

    /// For jobs that are each due every second.
    fn measure(&self, what: &str, jobs: usize, job: impl Fn(usize) -> Value) {
        self.put((0..jobs).map(job).collect());
        self.watch(what, jobs, second_after(0) + WARM_UP_MS);
    }

    /// Prints the row of this many firings a second, from `start` on.
    fn watch(&self, what: &str, firings: usize, start: i64) {
        let pids = Vec::from_iter(self.cluster.live().map(|node| node.pid()));
        let edges = Vec::from_iter((0..=ROUNDS as i64).map(|edge| start + edge * WINDOW_MS));
        let used = Vec::from_iter(edges.iter().map(|edge| {
            sleep_until(*edge);
            usage::cpu_seconds(&pids)
        }));
        sleep_until(support::now() + GRACE_MS);
        let tally =
            |window: &[i64]| (self.receiver).tally(firings * self.attempts, window[0]..window[1]);
        let tallies = Vec::from_iter(edges.windows(2).map(tally));
        let in_window = firings as f64 * WINDOW_MS as f64 / 1000.0;
        let cpu = (used.windows(2)).map(|pair| (pair[1] - pair[0]) * 1e6 / in_window);
        let sum = |count: fn(&Deliveries) -> usize| tallies.iter().map(count).sum::<usize>();
        println!(
            "| {what} | {firings} | {} | {} | {} / {} / {} |",
            spread(tallies.iter().map(|tally| tally.at(0.99)).collect(), 0),
            spread(cpu.collect(), 0),
            sum(|tally| tally.missing),
            sum(|tally| tally.doubled),
            sum(|tally| tally.early)
        );
    }
}
