//! The shapes in which the state is stored, and in which nodes talk to each other.
//!
//! Commands and snapshot records are encoded field by field, in order, with no names. So adding,
//! removing or moving a field of any type that they reach changes the format, except at the end of
//! a type that is stored as [`extensible`]. The golden files in `tests/data` hold the released formats.

pub(crate) mod extensible;
pub(crate) mod peer;
pub(crate) mod snapshot;
pub mod v1;

/// The version of the stored format.
pub const FORMAT: u16 = 2;
