//! The words that every other crate shares: job, run, shard, attempt, timer, worker and time.
//!
//! These types are stored in the log and in snapshots, field by field in order. Users never see
//! their encoding; `quorate-api` gives them their public shapes. Changing one changes the stored
//! format, which golden files hold.

mod action;
mod alert;
mod calendar;
mod capabilities;
mod fan_out;
mod hash;
mod host;
mod job;
pub mod limits;
mod name;
mod namespace;
mod round;
mod run;
mod secret;
mod source_file;
mod time;
mod timer;
mod token;
mod worker;
mod xxl;

pub use action::{Action, Handler, Http, HttpOptions, Process, Program};
pub use alert::{Alert, Destination, Format, Notify, Occasion};
pub use calendar::{Calendar, Day};
pub use capabilities::{Requirements, Routing};
pub use fan_out::FanOut;
pub use hash::stable_hash;
pub use host::{host_ip, is_loopback};
pub use job::{Dialect, Missed, Overlap, Placement, Shards, Spec, Timing, Trigger};
pub use name::{DEFAULT_NAMESPACE, JobId, Key, Name};
pub use namespace::{Namespace, Pool};
pub use round::{Input, Origin, Round, Step, When};
pub use run::{
    Attempt, Callback, Cause, Code, Fence, Manual, Outcome, Phase, Reason, Run, RunId, RunState,
    Shard, SkippedRange, Ticket, Verdict,
};
pub use secret::{Value, is_secret_name};
pub use source_file::SourceFile;
pub use time::{Span, Time};
pub use timer::{Recurrence, Timer, TimerState};
pub use token::{ADMIN, Role, SignIn, Token};
pub use worker::{Hold, Profile, SlotKind, WorkerId, timer_slots};
pub use xxl::{Glue, Language, Route, Xxl};
