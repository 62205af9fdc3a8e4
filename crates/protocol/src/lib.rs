//! What a worker and the leader say to each other. Only the worker dials.
//!
//! A worker keeps one [`Poll`] open at all times, and at most one [`Update`].
//!
//! 1. A poll is the heartbeat. Its answer brings offers, and names attempts to stop.
//! 2. The worker claims the offers that it can start now, in an update.
//! 3. The answer comes once the claims are committed. The worker starts what was granted, if the
//!    hold has not run out meanwhile, and otherwise disowns it.
//! 4. Results go in a later update.
//!
//! An update that gets no answer may or may not have been committed, so all that it held is sent
//! again, under a higher sequence number. Each answer renews the worker's lease, counted from when
//! the request was *sent*.
//!
//! The crate is pure: it reads no clock and does no I/O. [`session`] makes every decision on the
//! worker's side, so a real worker and the simulation run the same rules. [`HoldDeadlines`] ends an
//! attempt on the worker's clock before the leader, on its own clock, can give the shard to another.

mod deadlines;
mod messages;
pub mod session;

pub use deadlines::HoldDeadlines;
pub use messages::{
    CLAIM_LEAD, Caller, Chunk, Grant, LONGEST_WAIT, Offer, Poll, Update, Work, WorkerRejection,
};
