//! Turns other schedulers' files into jobs: text in, jobs and remarks out, with no I/O and no clock.
//!
//! Every job that comes out passes the checks of a job file. What cannot become a job is an error at
//! its line and does not stop the rest. A setting that is not carried over gets a remark.

pub mod crontab;
pub mod elasticjob;
mod gather;
pub mod quartz;
mod xml;
pub mod xxl;

pub use gather::Settings;
use quorate_api::document::{JobDoc, Problem};

#[derive(Clone, Debug, Default)]
pub struct Imported {
    pub jobs: Vec<JobDoc>,
    /// What will behave differently.
    pub remarks: Vec<Problem>,
    /// What was left out.
    pub errors: Vec<Problem>,
}

fn problem(line: usize, message: impl Into<String>) -> Problem {
    Problem {
        line: Some(line),
        message: message.into(),
    }
}
