//! Measures real processes with default settings. Figures are taken at a receiver, which also counts
//! what is missing or doubled. It prints Markdown.

mod archive;
mod bullmq;
mod callbacks;
mod cost;
mod drain;
mod executor;
mod firing;
mod handlers;
mod machine;
mod overload;
mod past;
mod peer;
mod puts;
mod quorate;
mod receiver;
mod rounds;
mod scale;
mod scheduler;
mod soak;
mod usage;
mod wide;
mod workers;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// How often a short measurement is repeated, for its median and spread.
const ROUNDS: u64 = 3;

/// Measures Quorate, the machine, and the peers that `scripts/bench install` has installed. All traffic is on loopback.
#[derive(Parser)]
#[command(name = "scripts/bench")]
pub struct Options {
    /// What to measure [default: all but soak]
    parts: Vec<Part>,
    /// Seconds that each measurement of firing lasts
    #[arg(long, default_value_t = 10)]
    seconds: i64,
    /// The steps of `capacity`, `executors` and `handlers`, in jobs a second [default: up by about a fifth until one fails]
    #[arg(long, value_delimiter = ',')]
    steps: Vec<usize>,
    /// Jobs a second for `endurance` [default: five times the peer's most, or 25,000], or for `overload` [default: 150,000]
    #[arg(long)]
    jobs: Option<usize>,
    /// Seconds that `endurance` lasts
    #[arg(long, default_value_t = 600)]
    endurance: i64,
    /// Seconds that `soak` lasts
    #[arg(long, default_value_t = 7200)]
    soak: i64,
    /// Pending timers for `timers` and `rounds`
    #[arg(long, default_value_t = 1_000_000)]
    timers: usize,
    /// Finished runs for `archive`
    #[arg(long, default_value_t = 2_000_000)]
    runs: usize,
    /// Writes the chart of `capacity` to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The SDKs whose workers `handlers` measures
    #[arg(long, value_delimiter = ',', default_values = ["java", "go", "rust", "python", "typescript"])]
    sdks: Vec<handlers::Sdk>,
    /// The areas that `features` measures [default: all]
    #[arg(long, value_delimiter = ',')]
    areas: Vec<wide::Area>,
    /// Leaves the peers out
    #[arg(long)]
    alone: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Lateness,
    Capacity,
    Cost,
    Executors,
    Failover,
    Puts,
    Drain,
    Timers,
    Rounds,
    Callbacks,
    Archive,
    Features,
    Shapes,
    Idle,
    Workers,
    Handlers,
    Endurance,
    Overload,
    Hanging,
    Soak,
}

fn main() {
    let options = Options::parse();
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    machine::report();
    if wanted(Part::Lateness) {
        firing::lateness(&options);
    }
    let peers_most = wanted(Part::Capacity)
        .then(|| firing::capacity(&options, firing::HTTP))
        .flatten();
    if wanted(Part::Cost) {
        cost::cost(&options);
    }
    if wanted(Part::Executors) {
        firing::executors(&options);
    }
    if wanted(Part::Puts) {
        puts::puts(&options);
    }
    if wanted(Part::Drain) {
        drain::drain(&options);
    }
    if wanted(Part::Failover) {
        firing::failover(&options);
    }
    if wanted(Part::Timers) {
        scale::timers(&options);
    }
    if wanted(Part::Rounds) {
        rounds::rounds(&options);
    }
    if wanted(Part::Callbacks) {
        callbacks::callbacks();
    }
    if wanted(Part::Archive) {
        archive::archive(&options);
    }
    if wanted(Part::Features) {
        wide::features(&options);
    }
    if wanted(Part::Shapes) {
        wide::shapes();
    }
    if wanted(Part::Idle) {
        scale::idle(&options);
    }
    let jobs = options
        .jobs
        .or(peers_most.map(|most| most * 5))
        .unwrap_or(25_000);
    if wanted(Part::Workers) {
        workers::crowd(&options);
    }
    if wanted(Part::Handlers) {
        handlers::handlers(&options);
    }
    if wanted(Part::Endurance) {
        firing::endurance(&options, jobs);
    }
    if wanted(Part::Overload) {
        overload::overload(&options);
    }
    if wanted(Part::Hanging) {
        overload::hanging(&options);
    }
    if options.parts.contains(&Part::Soak) {
        soak::soak(&options);
    }
}

/// Opens a section with a table.
fn table(title: &str, columns: &[&str]) {
    println!(
        "\n## {title}\n\n| {} |\n|{}",
        columns.join(" | "),
        "---|".repeat(columns.len())
    );
}

/// `median (least to most)`.
fn spread(mut values: Vec<f64>, decimals: usize) -> String {
    values.sort_by(f64::total_cmp);
    let at = |share| quantile(&values, share);
    format!(
        "{:.decimals$} ({:.decimals$} to {:.decimals$})",
        at(0.5),
        at(0.0),
        at(1.0)
    )
}

/// Of sorted values, by the nearest rank.
fn quantile(values: &[f64], share: f64) -> f64 {
    let rank = (values.len() as f64 * share).ceil() as usize;
    values
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or(f64::INFINITY)
}

fn sleep_until(millis: i64) {
    std::thread::sleep(std::time::Duration::from_millis(
        (millis - support::now()).max(0) as u64,
    ));
}

/// The first whole second that is at least this many seconds away.
fn second_after(seconds: i64) -> i64 {
    (support::now() / 1000 + 1 + seconds) * 1000
}
