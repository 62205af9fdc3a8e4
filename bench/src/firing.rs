//! Jobs that each fire every second: how late, how many, for how long, and through a failure.

use std::fmt::Write;

use support::{Signal, json};

use crate::peer::Peer;
use crate::quorate::Quorate;
use crate::receiver::{BACKLOG, Deliveries, Receiver};
use crate::scheduler::Scheduler;
use crate::{Options, second_after, sleep_until, spread, table, usage};

/// What has not arrived this long after a window's end counts as missing.
const GRACE_MS: i64 = 2000;
const STEPS: [usize; 20] = [
    1000, 2000, 3000, 4000, 5000, 6000, 7000, 8000, 10_000, 12_000, 15_000, 20_000, 25_000, 30_000,
    35_000, 40_000, 50_000, 60_000, 80_000, 100_000,
];

/// What the jobs call. The peer's always call an XXL-JOB executor.
#[derive(Clone, Copy)]
pub struct Setup {
    quorate: fn(&Receiver) -> Quorate,
    backlog: u32,
}

pub const HTTP: Setup = Setup {
    quorate: Quorate::start,
    backlog: BACKLOG,
};

/// Runs the same measurement on each scheduler in turn.
fn each_scheduler(
    options: &Options,
    setup: Setup,
    mut measure: impl FnMut(&mut dyn Scheduler, &Receiver),
) {
    let receiver = Receiver::with_backlog(setup.backlog);
    measure(&mut (setup.quorate)(&receiver), &receiver);
    if !options.alone && Peer::is_installed() {
        let receiver = Receiver::with_backlog(setup.backlog);
        measure(&mut Peer::start(&receiver), &receiver);
    }
}

/// After a warm-up. Also gives the nodes' CPU seconds for each 1,000 firings.
pub fn watch(
    scheduler: &dyn Scheduler,
    receiver: &Receiver,
    jobs: usize,
    seconds: i64,
) -> (Deliveries, f64) {
    let (tally, [cpu]) = watch_processes([&scheduler.pids()], receiver, jobs, seconds);
    (tally, cpu)
}

/// The same, with the CPU of each group of processes apart.
pub fn watch_processes<const GROUPS: usize>(
    pids: [&[u32]; GROUPS],
    receiver: &Receiver,
    jobs: usize,
    seconds: i64,
) -> (Deliveries, [f64; GROUPS]) {
    let start = second_after(2);
    let [before, after] = [start, start + seconds * 1000].map(|time| {
        sleep_until(time);
        pids.map(usage::cpu_seconds)
    });
    let thousands = jobs as f64 * seconds as f64 / 1000.0;
    sleep_until(start + seconds * 1000 + GRACE_MS - 1000);
    (
        receiver.tally(jobs, start..start + seconds * 1000),
        std::array::from_fn(|group| (after[group] - before[group]) / thousands),
    )
}

const COLUMNS: [&str; 7] = [
    "",
    "jobs",
    "p50 late, ms",
    "p99 late, ms",
    "p99 of each second",
    "CPU s per 1,000",
    "missing / doubled / early",
];

fn row(name: &str, jobs: usize, (tally, cpu): &(Deliveries, f64)) {
    let seconds = spread(tally.p99_by_second.clone(), 1);
    println!(
        "| {name} | {jobs} | {:.1} | {:.1} | {seconds} | {cpu:.3} | {} |",
        tally.at(0.5),
        tally.at(0.99),
        tally.faults()
    );
}

pub fn lateness(options: &Options) {
    table("Lateness", &COLUMNS);
    each_scheduler(options, HTTP, |scheduler, receiver| {
        for jobs in [0..100, 100..1000] {
            scheduler.add_jobs(jobs.clone());
            row(
                scheduler.name(),
                jobs.end,
                &watch(scheduler, receiver, jobs.end, options.seconds * 2),
            );
        }
    });
}

/// Both schedulers call one XXL-JOB executor, which is like work.
pub fn executors(options: &Options) {
    const JOBS: usize = 1000;
    let quorate = Quorate::with_executor;
    for backlog in [BACKLOG, 128] {
        table(
            &format!("An XXL-JOB executor with a listen backlog of {backlog}"),
            &COLUMNS,
        );
        each_scheduler(
            options,
            Setup { quorate, backlog },
            |scheduler, receiver| {
                scheduler.add_jobs(0..JOBS);
                let watched = watch(scheduler, receiver, JOBS, options.seconds * 2);
                row(scheduler.name(), JOBS, &watched);
            },
        );
    }
    capacity(options, Setup { quorate, ..HTTP });
}

/// Gives the most that the peer sustained.
pub fn capacity(options: &Options, setup: Setup) -> Option<usize> {
    table("Capacity", &COLUMNS);
    let mut lines = Vec::new();
    each_scheduler(options, setup, |scheduler, receiver| {
        let mut sustained: Vec<(usize, f64)> = Vec::new();
        let steps = if options.steps.is_empty() {
            &STEPS[..]
        } else {
            &options.steps
        };
        let mut jobs = 0;
        for &step in steps {
            // While there is room to spare, the small steps would only take time.
            let roomy = sustained.last().is_some_and(|(last, p99)| {
                p99 * step as f64 / (*last as f64) < 300.0 && step < last * 4
            });
            if roomy && options.steps.is_empty() {
                continue;
            }
            scheduler.add_jobs(std::mem::replace(&mut jobs, step)..step);
            let watched = watch(scheduler, receiver, jobs, options.seconds);
            row(scheduler.name(), jobs, &watched);
            if !watched.0.is_sustained() {
                break;
            }
            sustained.push((jobs, watched.0.at(0.99)));
        }
        lines.push((scheduler.name(), sustained));
    });
    if let Some(path) = &options.chart {
        std::fs::write(path, chart(&lines)).unwrap();
    }
    lines
        .get(1)
        .and_then(|(_, sustained)| Some(sustained.last()?.0))
}

fn chart(lines: &[(&str, Vec<(usize, f64)>)]) -> String {
    let most = lines
        .iter()
        .flat_map(|(_, points)| points)
        .map(|(jobs, _)| *jobs)
        .max()
        .unwrap_or(1)
        .next_multiple_of(10_000);
    let (x, y) = (
        |jobs: usize| 60.0 + 520.0 * jobs as f64 / most as f64,
        |late: f64| 290.0 - late / 4.0,
    );
    let mut svg = String::from(concat!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 340" font-family="sans-serif" font-size="13">"#,
        r##"<rect width="660" height="340" fill="#fff"/><text x="12" y="20">p99 lateness, ms</text>"##,
        r#"<text x="320" y="332" text-anchor="middle">jobs that each fire every second, as far as sustained</text>"#,
    ));
    let mut add = |element: String| writeln!(svg, "{element}").unwrap();
    for late in (0..=1000).step_by(250) {
        let y = y(f64::from(late));
        add(format!(
            r##"<path d="M60 {y}H580" stroke="#ddd"/><text x="52" y="{y}" dy="4" text-anchor="end">{late}</text>"##
        ));
    }
    for jobs in (0..=most).step_by(10_000) {
        add(format!(
            r#"<text x="{:.0}" y="308" text-anchor="middle">{jobs}</text>"#,
            x(jobs)
        ));
    }
    for ((name, points), colour) in lines.iter().zip(["#1d4ed8", "#b45309"]) {
        let places: Vec<(f64, f64)> = points
            .iter()
            .map(|(jobs, late)| (x(*jobs).round(), y(*late).round()))
            .collect();
        let path: String = places.iter().map(|(x, y)| format!("{x},{y} ")).collect();
        add(format!(
            r#"<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        places.iter().for_each(|(x, y)| {
            add(format!(
                r#"<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>"#
            ))
        });
        places.last().into_iter().for_each(|(x, y)| {
            add(format!(
                r#"<text x="{x}" y="{y}" dx="9" dy="4" fill="{colour}">{name}</text>"#
            ))
        });
    }
    svg + "</svg>\n"
}

pub fn failover(options: &Options) {
    const JOBS: usize = 100;
    table(
        "Losing the leader, with 100 jobs",
        &[
            "",
            "how",
            "latest arrival of each try, ms",
            "missing / doubled / early",
        ],
    );
    // Each try strikes at another point of the second, up to just before the claims. From then on
    // the attempts are in doubt.
    let tries = |name: &str,
                 how: &str,
                 receiver: &Receiver,
                 seconds: i64,
                 strike: &mut dyn FnMut(i64, i64)| {
        let tallies = [-500, -250, -100, -30, -15].map(|offset| {
            let start = second_after(1);
            strike(start + offset, start + seconds * 1000);
            receiver.tally(JOBS, start..start + seconds * 1000)
        });
        let sum = |count: fn(&Deliveries) -> usize| tallies.iter().map(count).sum::<usize>();
        let latest = spread(tallies.iter().map(|tally| tally.at(1.0)).collect(), 0);
        println!(
            "| {name} | {how} | {latest} | {} / {} / {} |",
            sum(|tally| tally.missing),
            sum(|tally| tally.doubled),
            sum(|tally| tally.early)
        );
    };
    each_scheduler(options, HTTP, |scheduler, receiver| {
        scheduler.add_jobs(0..JOBS);
        // The peer needs several seconds to elect a leader.
        let seconds = if scheduler.name() == "Quorate" { 2 } else { 7 };
        tries(
            scheduler.name(),
            "kill -9",
            receiver,
            seconds,
            &mut |at, end| {
                let leader = scheduler.leader();
                sleep_until(at);
                scheduler.kill(leader);
                sleep_until(end + GRACE_MS - 1000);
                scheduler.revive(leader);
            },
        );
    });
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..JOBS);
    for how in ["SIGTERM", "transfer", "SIGSTOP"] {
        tries("Quorate", how, &receiver, 2, &mut |at, end| {
            let leader = quorate.leader();
            sleep_until(at);
            match how {
                "SIGTERM" => drop(quorate.cluster[leader].terminate()),
                "SIGSTOP" => quorate.cluster[leader].signal(Signal::SIGSTOP),
                _ => drop(
                    quorate.cluster[leader]
                        .post("/v1/cluster/transfer", json!({}))
                        .ok(),
                ),
            }
            sleep_until(end);
            if how == "SIGSTOP" {
                quorate.cluster[leader].signal(Signal::SIGCONT);
            }
            quorate.revive(leader);
        });
    }
}

pub fn endurance(options: &Options, jobs: usize) {
    const PARTS: i64 = 10;
    let columns = [
        "until, s",
        "p50 late, ms",
        "p99 late, ms",
        "latest, ms",
        "missing / doubled / early",
        "memory, MB",
        "disk, MB",
        "log starts at",
    ];
    table(&format!("Endurance, with {jobs} jobs"), &columns);
    let receiver = Receiver::start();
    let mut quorate = Quorate::start(&receiver);
    quorate.add_jobs(0..jobs);
    let (start, length) = (second_after(2), options.endurance / PARTS * 1000);
    for end in (1..=PARTS).map(|part| start + part * length) {
        sleep_until(end + GRACE_MS - 1000);
        let tally = receiver.tally(jobs, end - length..end);
        let memory = usage::memory(&quorate.pids(), "VmRSS");
        let disk = quorate
            .cluster
            .live()
            .map(|node| usage::disk(&node.data_dir))
            .fold(0.0, f64::max);
        let log_start =
            quorate.cluster.any().get("/v1/cluster").json["nodes"][0]["log_start"].take();
        let [p50, p99, latest] = [0.5, 0.99, 1.0].map(|share| tally.at(share));
        println!(
            "| {} | {p50:.0} | {p99:.0} | {latest:.0} | {} | {memory:.0} | {disk:.0} | {log_start} |",
            (end - start) / 1000,
            tally.faults()
        );
    }
}
