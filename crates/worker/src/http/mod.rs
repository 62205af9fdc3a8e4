//! The HTTP/1.1 client for everything that Quorate calls outside the cluster: jobs' URLs, alert
//! destinations and XXL-JOB executors. hyper writes the requests and reads the responses.
//!
//! It guarantees that:
//!
//! - A request is never sent twice. It moves to another connection only if hyper hands it back
//!   unwritten, and every failure says whether the server may have got it ([`Error`]).
//! - Nothing is sent to a link-local or cloud metadata address ([`address`]).
//! - No error repeats a header's value, or a URL's password, path or query.
//! - No redirect is followed. That is left to the caller.
//!
//! | File | Job |
//! |---|---|
//! | `target` | Checks a URL, and builds requests to it |
//! | `connect` | Opens a stream: name resolution, TCP, a proxy's tunnel and TLS |
//! | `connection` | Makes one exchange at a time on a stream |
//! | `keep_alive` | Decides whether a connection may be used again |
//! | `queue` | Orders the calls to one server, and paces new connections to it |
//! | `pool` | Runs the tasks that dial and send for those queues |
//! | `client` | Offers all this as one `async` function, for callers that have a task to wait in |

pub mod address;
mod client;
mod connect;
mod connection;
mod keep_alive;
mod pool;
mod queue;
mod target;

pub use client::{Client, JsonPost, Response, Via};
pub use connection::Error;
pub(crate) use connection::{Connection, Reply};
pub(crate) use pool::{Call, Ending, Next, Pool};
pub(crate) use queue::Priority;
pub(crate) use target::{Request, Target, basic_credentials};
