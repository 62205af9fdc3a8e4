//! The subcommands. Each is a clap struct, whose doc comments are its help text, with a `run`
//! method.

pub(crate) mod apply;
pub(crate) mod audit;
pub(crate) mod backfill;
pub(crate) mod backup;
pub(crate) mod cluster;
pub(crate) mod control;
pub(crate) mod delete;
pub(crate) mod dev;
mod diff;
pub(crate) mod events;
mod holds;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod jobs;
pub(crate) mod login;
pub(crate) mod logs;
mod maintenance;
pub(crate) mod next;
pub(crate) mod node;
pub(crate) mod notify;
pub(crate) mod pools;
pub(crate) mod reference;
pub(crate) mod results;
pub(crate) mod round;
pub(crate) mod runs;
mod runs_csv;
mod shards;
pub(crate) mod timer;
pub(crate) mod token;
pub(crate) mod why;
pub(crate) mod worker;
pub(crate) mod workers;
