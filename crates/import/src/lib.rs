//! Turns other schedulers' files into jobs: text in, jobs and remarks out, with no I/O and no clock.
//!
//! Every job that comes out passes the checks of a job file. What cannot become a job is an error at
//! its line and does not stop the rest. A setting that is not carried over gets a remark.
//!
//! Each public module reads one scheduler's formats, and hands its jobs to `collector`.

mod collector;
pub mod crontab;
pub mod elasticjob;
pub mod quartz;
mod source;
mod xml;
pub mod xxl;

pub use collector::{Imported, Settings};
