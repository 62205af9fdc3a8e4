//! The output of attempts, kept on the host that ran them.
//!
//! Output that fits in a result's tail stays in memory until it is released. Longer output goes to
//! a file named after the attempt's fence. A file only grows, so an offset into it stays valid: its
//! head is written as it comes, and the end of an output that is too long is added at the finish.
//!
//! A running command's short output is also saved to a file, in case its host dies before the result
//! is in. That file goes when the output is released.
//!
//! The files share a budget, and the oldest finished ones are evicted to stay within it. One that no
//! other host has yet goes only when no other is left.

mod mask;
mod store;
mod writer;

pub(crate) use mask::Mask;
pub use store::{OutputStore, UncopiedFile};
pub use writer::{OutputSummary, OutputWriter};
