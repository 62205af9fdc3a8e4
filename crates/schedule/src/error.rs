//! The one error of this crate.

/// Why a timing is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ScheduleError {
    /// The job's field that is at fault, such as `cron` or `timezone`.
    pub field: &'static str,
    pub message: String,
}

impl ScheduleError {
    pub(crate) fn new(field: &'static str, message: String) -> ScheduleError {
        ScheduleError { field, message }
    }
}
