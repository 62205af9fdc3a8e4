//! A replicated state machine that knows nothing of jobs.
