//! Quorate: cron for a cluster.

pub mod action;
pub mod model;
pub mod protocol;
pub mod state;
pub mod schedule;
pub mod worker;
