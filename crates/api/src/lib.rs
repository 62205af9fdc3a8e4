//! What users write, and what they get back: job files and the bodies of the HTTP API.
//!
//! [`document`] reads jobs, calendars and timers, checks them, and converts them to and from the
//! model's types. [`wire`] holds every other JSON body. The server and its clients share both, so
//! they cannot disagree about a field. Nothing here does I/O or reads a clock.

pub mod attempt;
pub mod document;
pub mod signing;
pub mod wire;
