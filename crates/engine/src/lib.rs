//! The replicated state: every job, run, timer and worker, and the commands that change them.
//!
//! [`State::apply`] is a function of the state and the command alone. It reads no clock, zone table
//! or random source, never evaluates a trigger, and cannot panic on input. A repeated or stale
//! command changes nothing. What a command did comes back as a list of [`Effect`]s.
//!
//! The maps are persistent, so a clone of the state costs next to nothing. Snapshots and long reads
//! work on one while firing goes on.
//!
//! From the top down:
//!
//! | Module | Holds |
//! |---|---|
//! | `apply` | What each command does to the state as a whole |
//! | `deleted`, `upkeep`, `calendar_edits` | Deleted jobs, the expiry of whatever is old, and other work in steps |
//! | `namespaces`, `maintenance` | Namespaces' settings, and the windows in which nothing starts |
//! | `query`, `format` | Reading the state; its snapshots, and those of earlier formats |
//! | `rounds`, `results`, `quotas` | What joins jobs: parents and children, what they pass on, and pools |
//! | `jobs` | A [`Job`], which joins the five parts below, and the indexes over all jobs |
//! | `definition`, `cursor`, `runs`, `timers`, `history` | The parts of a job, each with its own rules |
//! | `workers`, `alerts`, `events`, `audit`, `totals`, `tokens`, `declarations`, `answers` | What is not part of any one job |
//! | `store` | The rows of all that is too large for memory |
//!
//! Every change to a job ends in `Job::settle`, which applies all of its policies. A new policy
//! belongs there, so that it holds whichever command or leader led to it.

mod alerts;
mod answers;
mod apply;
mod audit;
mod calendar_edits;
mod command;
mod context;
mod cursor;
mod deadline;
mod declarations;
mod definition;
mod deleted;
mod effects;
mod events;
mod format;
mod history;
mod invariants;
mod jobs;
mod maintenance;
mod metrics;
mod namespaces;
mod prefetch;
mod query;
mod quotas;
mod refusal;
mod results;
mod rounds;
mod runs;
mod state;
mod store;
mod timers;
mod tokens;
mod totals;
mod upkeep;
mod workers;

pub use alerts::{
    AlertMessage, AlertStatus, AlertWait, DeliveryFailure, DeliveryReport, FailureKind, SecretNames,
};
pub use audit::{AuditEntry, AuditFilter, Target};
pub use command::reply::{Answer, Applied, DeclareResult, PutResult, Reply};
pub use command::request::{Apply, BatchedRequest, Condition, Declare, JobRequest, Put, Request};
pub use command::{Command, CommandKind, Decision};
pub use cursor::{Cursor, CursorPosition, LOOKAHEAD};
pub use definition::{Attribution, Definition};
pub use deleted::DeletedJob;
pub use effects::{Effect, TimedCause};
pub use events::{Event, EventKind, Outage};
pub use format::FORMAT;
pub use format::peer::{ExecutorNotice, ExecutorResult, PeerRequest};
pub use format::snapshot::{Record, SnapshotLoader};
pub use format::v1;
pub use history::History;
pub use history::changes::{Change, ChangeKind, ChangeLog};
pub use jobs::job::{Job, Upcoming};
pub use jobs::read_ahead::ReadAhead;
pub use jobs::runs::{RunFilter, Runs};
pub use maintenance::Window;
pub use metrics::counters::{Counters, Histogram};
pub use metrics::gauges::Gauges;
pub use quotas::Quota;
pub use refusal::Refusal;
pub use rounds::{
    AwaitedParent, Notice, PairedRound, Pairing, RoundAct, RoundRequest, RoundSteps, Rounds,
    Standing, WaitingRound,
};
pub use runs::holds::HeldAttempt;
pub use runs::live::LiveRuns;
pub use state::State;
pub use store::time_log::Place;
pub use store::{Base, ByteView, MemoryBase, Order, Row, Space, Store};
pub use timers::new_keys::KeysVersion;
pub use timers::recurring::{Next, NextTime};
pub use timers::table::{TimerView, Timers};
pub use tokens::IssuedToken;
pub use totals::{Period, RunTotals, SkippedTimes};
pub use workers::{Claim, Worker};
