//! The one place where the server reads the time of day.

use quorate_model::Time;

/// The host's clock, which may jump in either direction.
pub fn wall_clock() -> Time {
    jiff::Timestamp::now().into()
}
