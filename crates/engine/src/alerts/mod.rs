//! When a job raises an alert, and how alerts wait to be delivered.
//!
//! An alert is raised and queued by the same command that ends its run. So no change of leader can
//! lose it or raise it twice.

pub(crate) mod outbox;
pub(crate) mod rules;
