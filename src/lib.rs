//! Quorate: cron for a cluster.

// A handler's future holds a Raft call's, and their layout is deeper than the default allows.
#![recursion_limit = "256"]

pub mod action;
pub mod api;
pub mod auth;
pub mod cli;
pub mod client;
pub mod cluster;
pub mod console;
pub mod document;
pub mod import;
pub mod leader;
pub mod model;
pub mod node;
pub mod planner;
pub mod protocol;
pub mod remote;
pub mod schedule;
pub mod state;
pub mod why;
pub mod wire;
pub mod worker;
pub mod xxl;
