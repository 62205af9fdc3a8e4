//! A job as the cluster holds it, and the indexes over all jobs.
//!
//! [`job::Job`] joins a definition, a cursor, live runs, timers and a history. Each of those keeps
//! its own rules. The code here is what has to change several of them in one step:
//!
//! | File | What happens to the job |
//! |---|---|
//! | `job` | Its policies settle, and finished runs move to history |
//! | `firing` | The planner or a parent makes a run due |
//! | `claims` | A worker claims, reports or loses an attempt |
//! | `requests` | A person edits or pauses it, or acts on its runs |
//! | `runs` | Someone reads its runs |

mod callbacks;
mod claims;
mod firing;
pub(crate) mod indexes;
pub(crate) mod job;
pub(crate) mod read_ahead;
mod requests;
pub(crate) mod runs;
