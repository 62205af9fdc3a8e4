//! Times as people type and read them: in a zone, on the wall clock.

mod format;
mod parse;

use anyhow::Result;
pub(crate) use format::{format_time, rfc3339};
use jiff::tz::TimeZone;
pub(crate) use parse::{DateOrder, Prefer, parse_argument, parse_stored};
use quorate_api::wire::{self, Stamp};
use quorate_model::Time;

pub(crate) fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// The zone in which a person reads and types the API's times.
#[derive(Clone)]
pub(crate) struct Zone(pub(crate) TimeZone);

impl Zone {
    /// A zone that only a newer node knows is shown as UTC; every time shown has its offset.
    pub(crate) fn named(name: &str) -> Zone {
        Zone(quorate_schedule::zone(name).unwrap_or(TimeZone::UTC))
    }

    pub(crate) fn of(job: &wire::Job) -> Zone {
        Zone::named(job.definition.timezone.as_deref().unwrap_or_default())
    }

    /// Formats a time, or gives the empty string if there is none.
    pub(crate) fn format(&self, time: impl Into<Option<Stamp>>) -> String {
        time.into()
            .map_or_else(String::new, |Stamp(time)| format_time(time, &self.0))
    }

    pub(crate) fn parse(&self, text: &str, prefer: Prefer) -> Result<Stamp> {
        parse_argument(text, &self.0, now(), prefer).map(Stamp)
    }

    pub(crate) fn parse_optional(
        &self,
        text: Option<&str>,
        prefer: Prefer,
    ) -> Result<Option<Stamp>> {
        text.map(|text| self.parse(text, prefer)).transpose()
    }
}
