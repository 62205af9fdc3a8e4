//! What users write, as TOML and JSON: jobs, calendars and timers.
//!
//! A document becomes a model type only through checks that need no clock and no cluster, so what
//! passes them is within every limit and can be handed to a worker. Whether a parent or a calendar
//! exists, and whether `at` is past, is for the state to say. Every refusal names its field.

mod action;
mod calendar;
mod check;
mod error;
mod file;
mod job;
mod notify;
mod read;
mod schema;
mod secret;
mod spec;
mod timer;
mod value;
mod xxl;

pub use action::{HandlerDoc, HttpDoc};
pub use calendar::CalendarDoc;
pub use check::{check_labels, check_name, check_payload, check_timer_key};
pub use error::{FileError, Invalid, Problem};
pub use file::JobFile;
pub use job::{JobDoc, ShardsDoc};
pub use notify::{NotifyDoc, NotifyListDoc, check_notify_url};
pub use read::{Source, from_json, from_toml, unknown};
pub use schema::job_file_schema;
pub use secret::ValueDoc;
pub use spec::Defaults;
pub use timer::{Expires, TimerDoc};
pub use value::{optional_text, text};
pub use xxl::{XxlDoc, check_executor_address};
