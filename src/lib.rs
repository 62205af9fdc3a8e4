//! Quorate: cron for a cluster.

pub mod action;
pub mod cluster;
pub mod document;
pub mod leader;
pub mod model;
pub mod node;
pub mod planner;
pub mod protocol;
pub mod schedule;
pub mod state;
pub mod wire;
pub mod worker;
