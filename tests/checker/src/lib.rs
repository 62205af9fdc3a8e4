//! Judges a trial, simulated or real, against the promises.
//!
//! It trusts what clients were told and what attempts recorded of themselves. The cluster's own
//! history is compared with those, and is never evidence for itself. A write that got no answer may
//! take effect at any later time, or never.

mod accounts;
mod bounds;
mod callbacks;
mod fairness;
mod history;
mod job_history;
mod progress;
mod random;
mod receiver;
mod register;
mod report;
pub mod rounds;
mod skips;
mod starts;
mod timers;
mod workload;

use std::collections::BTreeMap;

pub use bounds::{MEMORY_CAP, peak_memory};
pub use fairness::{key_of, quiet_job};
pub use history::*;
use job_history::JobHistory;
pub use random::Random;
pub use receiver::Reception;
pub use report::{Promise, Report};
pub use workload::{LONG_RUNNING_JOB, Pace, Workload};

pub fn check(history: &History) -> Report {
    let mut report = Report::stuck(&history.mishaps);
    for job in JobHistory::all(history) {
        starts::check(&job, &mut report);
        timers::check(&job, &mut report);
        accounts::check(&job, &mut report);
        callbacks::check(&job, &mut report);
        progress::check(&job, &mut report);
        register::check(&job, &mut report);
        fairness::check(&job, &mut report);
    }
    bounds::check(history, &mut report);
    starts::check_fences(history, &mut report);
    check_intruders(history, &mut report);
    check_replicas(history, &mut report);
    report
}

/// Judges a trial that could not get as far as the cluster's history, from which everything would
/// seem to be missing.
pub fn check_unfinished(history: &History, cause: &str) -> Report {
    let mut report = Report::stuck([cause]);
    bounds::check(history, &mut report);
    report
}

/// Whether all that the healed cluster owes has been done, so that a trial can stop waiting.
pub fn has_recovered(history: &History) -> bool {
    let mut report = Report::default();
    for job in JobHistory::all(history) {
        progress::check(&job, &mut report);
    }
    report.violations.is_empty()
}

fn check_intruders(history: &History, report: &mut Report) {
    for call in &history.calls {
        if matches!(call.ask, Ask::Intrude { .. })
            && !matches!(call.told, Told::Unknown | Told::Refused)
        {
            let refused = matches!(call.told, Told::Unauthorized);
            report.expect(Promise::Closed, "calls without the token", refused, || {
                format!("an intruder was answered: {call:?}")
            });
        }
    }
}

fn check_replicas(history: &History, report: &mut Report) {
    let mut first = BTreeMap::new();
    for digest in &history.digests {
        if let Some(other) = first.insert(digest.index, digest) {
            let equal = other.digest == digest.digest;
            report.expect(Promise::EqualReplicas, "comparisons", equal, || {
                format!("{other:?} differs from {digest:?}")
            });
        }
    }
}
