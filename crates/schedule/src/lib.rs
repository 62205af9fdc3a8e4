//! Turns a job's timing into due times: cron in three dialects, intervals, zones and calendars.
//!
//! Every answer is a pure function of its arguments and the bundled zone data, so all nodes of one
//! version agree. Every search is bounded, and its cost grows with the days that it crosses, never
//! with the due times in them. No input panics.
//!
//! `expression` and `field` parse a cron expression into the dates (`days`) and the times of day
//! (`times`) that it matches. `search` turns those into instants in a zone, and holds the rule for
//! clock changes. [`Schedule`] is the way in.

mod days;
mod error;
mod expression;
mod field;
mod schedule;
mod search;
mod times;
mod zone;

pub use days::{DayFields, DayRule, MonthDay, YEARS};
pub use error::ScheduleError;
pub use expression::{CronFields, dialect_of};
pub use field::WEEKDAYS;
pub use schedule::Schedule;
pub use times::TimesOfDay;
pub use zone::{zone, zone_data_version, zone_name};
