//! Quorate: cron for a cluster. `docs/architecture.md` tells the whole story; this is the way in.
//!
//! A job's way from a file to a result:
//!
//! 1. [`cli`] sends it through [`client`] to [`api`], where [`auth`] admits the caller and
//!    [`document`] checks it into a [`model::Spec`].
//! 2. [`cluster`] hands the request to the [`leader`], which commits it. Every node applies it to its
//!    [`state`].
//! 3. The leader's [`planner`] asks [`schedule`] what is due, commits a firing with its assignment,
//!    and offers each shard to a worker, in the words of [`protocol`].
//! 4. The [`worker`] claims it, and once the claim is committed runs its [`action`] and reports. A
//!    [`node`] has one in process; [`remote`] is one on another host, and [`xxl`] stands in for an
//!    XXL-JOB executor.
//! 5. [`api`] shows the run in the shapes of [`wire`], also to the [`console`], and [`why`] explains
//!    a time that has none. If the job asks for it, [`alert`] tells someone.
//!
//! [`import`] turns other schedulers' files into job files. Whatever decides is pure, and imports
//! point one way; `tests/contracts` holds both.

// A handler's future holds a Raft call's, and their layout is deeper than the default allows.
#![recursion_limit = "256"]

pub mod server;
