//! Runs the attempts that the leader grants: commands and HTTP calls, with their output and secrets.

pub mod action;
pub mod driver;
pub mod remote;
pub mod secrets;
