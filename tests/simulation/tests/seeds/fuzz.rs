//! Damaged input is refused or understood, and never panics.

use quorate_api::document::{Defaults, JobFile};
use quorate_engine::{Command, CommandKind, PeerRequest, State};
use quorate_raft::codec;
use quorate_schedule::Schedule;
use simulation::Random;

use crate::{seeds, trial};

const FILE: &str = r#"
[[job]]
name = "对账"
cron = "0 0 2 * * ?"
timezone = "Asia/Shanghai"
shards = ["Beijing", "Shanghai"]
shell = './settle "$QUORATE_SHARD_PARAM"'
env = { MODE = "full" }
selector = { disk = "ssd" }
retries = 3
backoff = "1m30s"

[[job]]
name = "ping"
every = "90s"
start = 2027-01-31T09:00:00+08:00
jitter = "10s"
overlap = "latest"
http = { url = "https://example.com/ping?a=1", headers = { Accept = "text/plain" } }

[[job]]
name = "report"
after = ["对账", "ping"]
command = ["report", "--all"]
failover = true
lease = "5s"
"#;

const TEXT_PIECES: &str = "\n|\r\n|\0|\u{feff}|\"|'''|[[job]]|[[calendar]]|[|{|=|.|#|-|0|99999999999999999999|1e400|ß|\\u0000|L|/";

/// Deletes, repeats or overwrites a few short ranges, or puts in one of `pieces`.
fn damage(random: &mut Random, original: &[u8], pieces: &[&[u8]]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..1 + random.below(3) {
        let from = random.below(bytes.len() as u64) as usize;
        let to = bytes.len().min(from + random.pick(&[1, 1, 1, 3, 20]));
        let instead = match random.below(5) {
            0 => Vec::new(),
            1 => bytes[from..to].repeat(2),
            2 => (from..to).map(|_| random.below(128) as u8).collect(),
            _ => random.pick(pieces).to_vec(),
        };
        bytes.splice(from..to, instead);
    }
    bytes
}

/// Small numbers, and the largest of each width, as the codec writes them.
fn damage_encoding(random: &mut Random, original: &[u8]) -> Vec<u8> {
    let numbers = [0, 1, 2, 7, 65_535, u32::MAX.into(), u64::MAX - 1, u64::MAX];
    let numbers = numbers.map(|number| codec::encode(&number));
    damage(random, original, &numbers.each_ref().map(Vec::as_slice))
}

#[test]
fn a_damaged_job_file_is_refused_or_read_the_same_when_written_back() {
    let pieces: Vec<&[u8]> = TEXT_PIECES.split('|').map(str::as_bytes).collect();
    let defaults = Defaults {
        namespace: "default".into(),
        timezone: "UTC".into(),
    };
    assert_eq!(simulation::file(FILE).jobs.len(), 3);
    for seed in seeds(3000) {
        let bytes = damage(&mut Random(seed), FILE.as_bytes(), &pieces);
        let text = String::from_utf8_lossy(&bytes);
        match JobFile::parse(&text, "jobs.toml") {
            Err(error) => assert!(error.to_string().contains("jobs.toml"), "SEED={seed}"),
            Ok(file) => {
                let again = JobFile::parse(&file.to_toml(), "again.toml");
                assert_eq!(again.unwrap().jobs, file.jobs, "SEED={seed}");
                for job in file.jobs {
                    let (spec, _) = job.into_spec(&defaults).unwrap();
                    let (schedule, now) = (
                        Schedule::new(&spec.timing, None),
                        simulation::at("09:00:00"),
                    );
                    assert!(schedule.unwrap().next(now).is_none_or(|due| due > now));
                }
            }
        }
    }
}

/// Applies a real log in which some commands are damaged, and others come again out of turn.
#[test]
fn apply_survives_any_command_that_decodes() {
    for seed in seeds(20) {
        let (mut random, (_, log)) = (Random(seed), trial::run_with_log(seed, true));
        let mut world = simulation::World::empty(simulation::at("09:00:00"));
        let (mut twin, mut forged) = (State::default(), 0);
        for command in &log {
            let stray = codec::encode(&log[random.below(log.len() as u64) as usize]);
            let own = codec::encode(command);
            let sources = [&own, &own, &own, &stray];
            let damaged = sources.map(|bytes| damage_encoding(&mut random, bytes));
            let decoded = damaged.iter().chain([&stray]).take(3 + seed as usize % 3);
            let decoded = decoded.filter_map(|bytes| codec::decode::<Command>(bytes).ok());
            for command in decoded.inspect(|_| forged += 1).chain([command.clone()]) {
                let reply = world.state.apply(command.clone());
                assert_eq!(reply, twin.apply(command.clone()), "SEED={seed}");
                if let Err(complaint) = world.state.check() {
                    panic!("SEED={seed}: {complaint}, after {command:?}");
                }
            }
            if random.chance(1) {
                world.reload();
            }
        }
        assert!(forged > 0 && world.state == twin, "SEED={seed}");
    }
}

#[test]
fn a_damaged_call_between_nodes_is_refused_or_decodes_to_something_that_encodes() {
    let (_, log) = trial::run_with_log(0, true);
    let asks = log.into_iter().filter_map(|command| match command.kind {
        CommandKind::Update(update) => Some(PeerRequest::Update(update)),
        CommandKind::Request { by, request } => Some(PeerRequest::Request { by, request }),
        _ => None,
    });
    let asks: Vec<Vec<u8>> = asks.map(|ask| codec::encode(&ask)).collect();
    for seed in seeds(20_000) {
        let mut random = Random(seed);
        let original = random.pick(&asks);
        if let Ok(ask) = codec::decode::<PeerRequest>(&damage_encoding(&mut random, &original)) {
            let again = codec::decode::<PeerRequest>(&codec::encode(&ask));
            assert_eq!(
                again.map(|ask| codec::encode(&ask)),
                Ok(codec::encode(&ask))
            );
        }
    }
}
