//! Whole replicas in one process, talking over loopback.

mod founding;
mod membership;
mod recovery;
mod requests;
mod support;
mod upgrade;
