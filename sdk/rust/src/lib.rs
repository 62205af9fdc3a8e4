#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

// The protocol's session, the loop around it and the link to the cluster are those of `quorate worker`.
// This crate adds what an application needs:
//
// - `worker`, `serving` and `declarations` set a worker up, run its thread and declare its jobs.
// - `handlers`, `attempt` and `output` run one attempt, on the application's own runtime.
// - `client`, `bulk`, `job` and `timer` call the API.

mod attempt;
mod bulk;
mod client;
mod config;
mod declarations;
mod error;
mod handlers;
mod job;
mod output;
mod serving;
mod timer;
mod worker;

pub use attempt::{Attempt, Input, Stopped};
pub use client::{Client, Trigger};
pub use config::Config;
pub use error::{BoxError, Error};
pub use jiff;
pub use job::Job;
pub use timer::Timer;
pub use worker::{RunningWorker, Worker};

/// The bodies of the HTTP API, as a node defines them.
pub mod api {
    pub use quorate_api::document::{
        Completion, Expires, HandlerDoc, HttpDoc, JobDoc, NotifyDoc, NotifyListDoc, SecretDoc,
        ShardsDoc, TimerDoc, ValueDoc,
    };
    pub use quorate_api::wire::{
        Attempt, Cause, Counts, Job, JobStatus, Problem, ProblemCode, Results, Run, Shard, Stamp,
        Timer, Warning,
    };
    pub use quorate_model::{
        Dialect, Missed, Overlap, Placement, Reason, RunState, Span, Time, TimerState, When,
    };
}
