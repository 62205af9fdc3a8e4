//! Who is in the cluster.
//!
//! A member is identified by its data folder's random id. Its name is for people, and its address
//! may change. No id is ever used twice, so a wiped node can never vote as the member that it was.
//!
//! | Module | Runs on |
//! |---|---|
//! | [`founding`] | a blank node, until it has a cluster |
//! | [`callers`] | any node, for each connection that it accepts |
//! | [`pings`] | every member, to find the others and to learn of its own removal |
//! | [`changes`] | the leader |

pub(crate) mod callers;
pub(crate) mod changes;
pub(crate) mod founding;
mod log_throttle;
pub(crate) mod pings;
#[cfg(test)]
mod tests;
