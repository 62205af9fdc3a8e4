//! What users write, as TOML and JSON: jobs, calendars, pools, namespaces' settings and timers.
//!
//! A document becomes a model type only through the checks in this module, so what passes is within
//! every limit and can be handed to a worker. The checks need no clock and no cluster. The engine
//! makes those that do, such as whether a parent or a calendar exists, and whether `at` is past.
//! Every error names the field at fault.
//!
//! | Files | Hold |
//! |---|---|
//! | `job`, `calendar`, `pool`, `namespace`, `timer` | the five documents |
//! | `spec` | a job's conversion to and from the model's `Spec` |
//! | `timing`, `action`, `xxl`, `notify`, `value` | the parts of a job, each with its two conversions |
//! | `round` | the checks of a child's `when` and `shards_from` |
//! | `file`, `sections`, `schema` | the job file, its cutting into tables, and its JSON Schema |
//! | `size` | the counting of a request's items, before it is parsed |
//! | `read`, `lenient`, `check`, `error` | parsing, checks and errors that the documents share |

mod action;
mod calendar;
mod check;
mod error;
mod file;
mod http;
mod job;
mod lenient;
mod namespace;
mod notify;
mod pool;
mod read;
mod round;
mod schema;
mod sections;
mod size;
mod spec;
mod timer;
mod timing;
mod value;
mod xxl;
mod zones;

pub use action::HandlerDoc;
pub use calendar::CalendarDoc;
pub use check::{check_labels, check_name, check_payload, check_source_file};
pub use error::{Diagnostic, FieldError, FileError};
pub use file::JobFile;
pub use http::{Completion, HttpDoc, check_proxy_url};
pub use job::{JobDoc, ShardsDoc};
pub use lenient::optional_text;
pub use namespace::NamespaceDoc;
pub use notify::{NotifyDoc, NotifyListDoc, check_notify_url};
pub use pool::PoolDoc;
pub use read::{from_json, unknown};
pub use schema::job_file_schema;
pub use size::Size;
pub use spec::Defaults;
pub use timer::{Expires, TimerContext, TimerDoc};
pub use value::{HIDDEN, SecretDoc, ValueDoc};
pub use xxl::{XxlDoc, check_executor_address};
pub use zones::inherit_zones;
