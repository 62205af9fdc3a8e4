//! Runs real clusters under faults, and judges each with the checker.
//!
//! Each seed is a trial in a process of its own. With root, that process is in new network, mount
//! and process namespaces, so whatever it made goes with it, however it ends.

mod api;
mod attempts;
mod damage;
mod disk;
mod greedy;
mod hosts;
mod kinds;
mod lateness;
mod moments;
mod neighbours;
mod nemesis;
mod network;
mod pulse;
mod reach;
mod receiver;
mod system;
mod timeline;
mod trial;
mod upgrade;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use checker::{Random, Report};
use clap::Parser;
use kinds::Kind;
use parking_lot::Mutex;
use quorate_model::Span;
use serde::{Deserialize, Serialize};

/// Runs real clusters under faults, and checks each promise
#[derive(Parser)]
#[command(name = "scripts/faults")]
struct Options {
    /// The first seed. It fixes the jobs and the order of faults, but not their timing
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, default_value_t = 1)]
    seeds: u64,
    /// How many of them to run side by side
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    parallel: u8,
    /// Nodes in a cluster. Of several sizes, the seeds take turns
    #[arg(long, value_delimiter = ',', default_value = "3",
        value_parser = clap::value_parser!(u8).range(3..=7))]
    nodes: Vec<u8>,
    /// How long each seed suffers faults, before the cluster is healed and checked
    #[arg(long, default_value = "1m")]
    duration: Span,
    /// The faults to mix [default: all that this machine can make, or none after an upgrade]
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Kind>,
    /// The `quorate` to test [default: the one built from this tree]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Start on this released `quorate`, and upgrade one node at a time halfway through
    #[arg(long, value_name = "FILE")]
    upgrade_from: Option<PathBuf>,
    /// Where each seed gets a folder, with its timeline and, if it fails, its history and logs
    #[arg(long, value_name = "DIR", default_value = "target/faults")]
    out: PathBuf,
    /// Be the trial that this folder describes
    #[arg(long, hide = true)]
    trial: Option<PathBuf>,
}

/// One seed's part of the options.
#[derive(Serialize, Deserialize)]
struct Plan {
    seed: u64,
    nodes: usize,
    duration: Span,
    faults: Vec<Kind>,
    binary: PathBuf,
    upgrade_from: Option<PathBuf>,
    /// What runs the application, which serves the handlers.
    python: PathBuf,
    /// It has namespaces of its own.
    isolated: bool,
}

#[derive(Default)]
struct Totals {
    report: Report,
    faults: BTreeMap<String, u64>,
    failed: Vec<u64>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if let Some(folder) = &options.trial {
        let plan = serde_json::from_slice(&fs::read(folder.join("plan.json"))?)?;
        let record = trial::run(&plan, folder)?;
        fs::write(folder.join("history.json"), serde_json::to_vec(&record)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let isolated = system::can_isolate();
    let find = |path: &PathBuf| fs::canonicalize(path).with_context(|| path.display().to_string());
    let upgrade_from = options.upgrade_from.as_ref().map(find).transpose()?;
    // Other faults would hide how late the upgrade itself makes things.
    let faults = match upgrade_from.is_some() && options.faults.is_empty() {
        true => Vec::new(),
        false => kinds::choose(&options.faults, isolated)?,
    };
    let binary = match &options.binary {
        Some(path) => find(path)?,
        None => std::env::current_exe()?.with_file_name("quorate"),
    };
    let python = system::python()?;
    let plan = |seed: u64| Plan {
        seed,
        nodes: options.nodes[(seed % options.nodes.len() as u64) as usize].into(),
        duration: options.duration,
        faults: faults.clone(),
        binary: binary.clone(),
        upgrade_from: upgrade_from.clone(),
        python: python.clone(),
        isolated,
    };
    let seeds = Mutex::new(options.seed..options.seed.saturating_add(options.seeds));
    let totals = Mutex::new(Totals::default());
    std::thread::scope(|scope| {
        for _ in 0..options.parallel {
            scope.spawn(|| {
                for seed in std::iter::from_fn(|| seeds.lock().next()) {
                    let folder = options.out.join(format!("seed-{seed}"));
                    if let Err(error) = judge(&plan(seed), &folder, &totals) {
                        println!("seed {seed} FAILED: {error:#}\n  see {}", folder.display());
                        totals.lock().failed.push(seed);
                    }
                }
            });
        }
    });
    let Totals {
        report,
        faults,
        failed,
    } = totals.into_inner();
    let faults = faults.iter().map(|(kind, count)| format!("{count} {kind}"));
    let (seeds, time) = (options.seeds, Span(options.duration.0 * options.seeds));
    println!(
        "\n{time} of faults: {}",
        faults.collect::<Vec<_>>().join(", ")
    );
    println!("\n{report}");
    let failures = failed.len() as u64;
    println!("seeds: {} passed, {failures} failed", seeds - failures);
    Ok(ExitCode::from(u8::from(failures > 0)))
}

/// Runs one seed and adds it to the totals. Only a failure leaves more than its timeline.
fn judge(plan: &Plan, folder: &Path, totals: &Mutex<Totals>) -> Result<()> {
    if folder.join("plan.json").exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    let folder = &fs::canonicalize(folder)?;
    fs::write(folder.join("plan.json"), serde_json::to_vec_pretty(plan)?)?;
    let mut trial = system::contained(&std::env::current_exe()?, plan.isolated);
    let trial = trial.arg("--trial").arg(folder).stdin(Stdio::null());
    let ended = trial.output()?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success(), "{}", complaint.trim());

    let record: trial::Record = serde_json::from_slice(&fs::read(folder.join("history.json"))?)?;
    let mut report = match &record.cut_short {
        None => checker::check(&record.history),
        Some(cause) => checker::check_unfinished(&record.history, cause),
    };
    if plan.upgrade_from.is_some() && record.cut_short.is_none() {
        pulse::check(&record.history, &record.lost_timers, &mut report);
        print!(
            "seed {}, through its upgrade:\n{}",
            plan.seed,
            lateness::summary(&record)
        );
    }
    let timeline = folder.join("timeline.html");
    fs::write(&timeline, timeline::page(plan, &record, &report))?;
    let verdict = report.to_string();
    let held = report.violations.is_empty();
    let tried_callbacks = plan.upgrade_from.is_some() || report.judged("callbacks") > 0;
    let mut totals = totals.lock();
    totals.report.add(report);
    for fault in &record.history.faults {
        *totals.faults.entry(fault.kind.clone()).or_default() += 1;
    }
    ensure!(held, "{} nodes\n{}", plan.nodes, verdict.trim_end());
    ensure!(tried_callbacks, "no callback was acknowledged");
    fs::remove_dir_all(folder.join("work"))?;
    fs::remove_file(folder.join("history.json"))?;
    let (seed, nodes) = (plan.seed, plan.nodes);
    println!(
        "seed {seed} passed, on {nodes} nodes: {}",
        timeline.display()
    );
    Ok(())
}
