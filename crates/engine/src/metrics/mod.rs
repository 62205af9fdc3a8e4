//! The numbers behind `/metrics`. Reading them looks at no job.

pub(crate) mod counters;
pub(crate) mod gauges;
