//! Quorate: cron for a cluster.

pub mod model;
pub mod protocol;
pub mod state;
pub mod schedule;
