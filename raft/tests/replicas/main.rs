//! Whole replicas in one process, talking over loopback.

mod calls;
mod founding;
mod membership;
mod recovery;
mod support;
