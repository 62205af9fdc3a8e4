//! Quorate: cron for a cluster. This page follows one due time from its trigger to its result.
//!
//! Code that decides is in pure crates, which have no clock, network or disk, so a simulation can
//! run them. This crate holds the I/O around them: [`server`] is a node, and `src/cli` is the
//! command line. All of them use the jobs, runs, times and limits of [`quorate_model`].
//!
//! 1. **A job is defined.** The command line sends a job file through [`quorate_client`] to any
//!    node's [`server::api`]. [`server::auth`] identifies the caller, and [`quorate_api::document`]
//!    checks each job into a [`quorate_model::Spec`].
//! 2. **It is replicated.** [`server::cluster`] passes the request to the leader, which commits it
//!    through [`quorate_raft`]. Every node applies it to its own [`quorate_engine::State`]. Applying
//!    a [`quorate_engine::Command`] is the only way in which that state changes.
//! 3. **A due time comes.** The leader (`src/server/leader`) drives [`quorate_planner`], which asks
//!    [`quorate_schedule`] for due times. It proposes a firing, with a worker for each shard.
//! 4. **The firing opens a run.** The engine takes a firing only if the job's cursor still points at
//!    that due time, so no due time fires twice, even under two leaders. The engine also applies the
//!    job's policies, such as what to do when runs overlap.
//! 5. **A worker claims a shard.** Workers poll the leader for offers, with the messages of
//!    [`quorate_protocol`]. An attempt starts only after its claim is committed.
//! 6. **The attempt runs.** [`quorate_worker`] starts the command or makes the HTTP call. Each
//!    [`server::node`] has a worker of its own, `quorate worker` runs one on another host, and
//!    `src/server/xxl` stands in for each XXL-JOB executor.
//! 7. **The result is committed.** The worker reports a [`quorate_model::Outcome`]. The engine
//!    retries the shard or finishes the run, and may queue an alert for `src/server/alerts` to send.
//! 8. **Someone looks.** The API shows the run as a [`quorate_api::wire::Run`], to the command line
//!    and the console alike. [`quorate_planner::explain`] says why a due time has no run.
//!
//! [`quorate_import`] turns other schedulers' files into job files. `docs/how-it-works/architecture.md` gives the
//! reasons for this design.

// A handler's future holds a Raft call's, and their layout is deeper than the default allows.
#![recursion_limit = "256"]

pub mod server;
