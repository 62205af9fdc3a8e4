//! Turns other schedulers' files into jobs: text in, jobs and remarks out, with no I/O and no clock.
//!
//! Every job that comes out passes the checks of a job file. What cannot become a job is an error at
//! its line and does not stop the rest. A setting that is not carried over gets a remark.
//!
//! Each public module reads one scheduler's formats, and hands its jobs to `collector`. The
//! readers of SQL, of XML, and of YAML and properties (`entries`) are shared.

mod budget;
mod collector;
pub mod crontab;
mod day_fields;
pub mod elasticjob;
mod entries;
pub mod kubernetes;
pub mod quartz;
mod row;
mod source;
mod spring;
mod sql;
mod xml;
pub mod xxl;

pub use collector::{Imported, Settings};
pub use spring::Spring;
