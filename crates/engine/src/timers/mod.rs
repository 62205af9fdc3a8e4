//! A job's timers: keyed due times, of which there may be millions.
//!
//! A timer gets a run only when it is due and the job has room under `concurrency`. It stays pending
//! until an attempt of that run is claimed, so whether a cancel or a firing wins is decided by their
//! order in the log. A spent timer stays for 30 days, to answer for its key.
//!
//! ```text
//!   put           due, and there is room             claim           cancel
//!  ────▶ Queued ─────────────────────────▶ Offered ─────────▶ Fired ────────▶ Recalled
//!          │                                 │   │
//!          ╰──── cancel ──▶ Cancelled ◀──────╯   ╰── `expires` passes ──▶ Expired
//! ```
//!
//! A put under a known key can bring the timer back to `Queued` from any status; see [`requests`].
//! A [`recurring`] timer goes back there by itself.

pub(crate) mod admission;
pub(crate) mod new_keys;
pub(crate) mod pace;
pub(crate) mod rate;
pub(crate) mod recurring;
pub(crate) mod requests;
pub(crate) mod table;
