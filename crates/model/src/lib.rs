//! The words that every other module shares: job, run, shard, attempt, timer, worker and time.
//!
//! These types are stored in the log and in snapshots, field by field in order. Users never see
//! their encoding; `document` gives them their public shapes. Changing one changes the stored
//! format, which golden-byte tests hold.

pub mod alert;
pub mod calendar;
mod host;
pub mod job;
pub mod limits;
pub mod run;
pub mod secret;
pub mod time;
pub mod timer;
pub mod token;
pub mod worker;
pub mod xxl;

pub use alert::{Alert, Destination, Format, Notify, Occasion};
pub use calendar::{Calendar, Day};
pub use host::{host_ip, is_loopback};
pub use job::*;
pub use run::*;
pub use secret::{Value, is_secret_name};
pub use time::{Span, Time};
pub use timer::{Timer, TimerState};
pub use token::{Role, SignIn, Token};
pub use worker::{Hold, Profile, WorkerId};
pub use xxl::{Glue, Language, Route, Xxl};

/// Short text that many records share.
pub type Name = std::sync::Arc<str>;

/// FNV-1a with a final mix. Stored decisions depend on it, so it must never change.
pub fn stable_hash(parts: &[&[u8]]) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    for byte in parts.iter().flat_map(|part| part.iter().chain(&[0xff])) {
        hash = (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    }
    hash = (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ (hash >> 29)
}
