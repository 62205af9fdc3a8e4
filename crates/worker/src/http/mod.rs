//! The HTTP client for everything that Quorate calls outside the cluster: jobs' URLs, alert
//! destinations and XXL-JOB executors. It speaks HTTP/1.1 through hyper, and HTTP/2 through h2 to a
//! server that chooses it during TLS.
//!
//! It guarantees that:
//!
//! - A request is never carried out twice. It moves to another connection only if none of it was
//!   written, or the server has stated that it did nothing with it. Every failure says whether the
//!   server may have acted ([`Error`]).
//! - Calls that hang hold up neither those to another server nor another job's to the same server,
//!   and cannot use up the process's descriptors.
//! - Nothing is sent to a link-local or cloud metadata address ([`address`]).
//! - No error repeats a header's value, or a URL's password, path or query.
//! - No redirect is followed. That is left to the caller.
//!
//! | File | Job |
//! |---|---|
//! | `target`, `header_case` | Check a URL, and build requests to it |
//! | `connect`, `lookup`, `tls` | Open a stream: name resolution, TCP, a proxy's tunnel and TLS |
//! | `signature`, `retry_after` | Sign a request, and read how long a response asks to wait |
//! | `route` | Holds a job's own proxy, CAs and client certificate |
//! | `connection` | Makes one exchange at a time on a stream, by `http1` (with `status_line`) or `http2` |
//! | `keep_alive` | Decides whether a connection may be used again |
//! | `sockets` | Shares the process's descriptors among servers |
//! | `fair_queue` | Shares one server's connections among namespaces and jobs |
//! | `queue` | Holds the calls to one server, and paces new connections to it |
//! | `pool` | Runs the tasks that dial and send for those queues |
//! | `client` | Offers all this as one `async` function, for callers that have a task to wait in |

pub mod address;
mod client;
mod connect;
mod connection;
mod fair_queue;
mod header_case;
mod http1;
mod http2;
mod keep_alive;
mod lookup;
mod pool;
mod queue;
mod retry_after;
mod route;
mod signature;
mod sockets;
mod status_line;
mod target;
mod tls;

pub use client::{Client, JsonPost, Response, Via};
pub use connection::Error;
pub(crate) use connection::{Connection, Reply};
pub(crate) use fair_queue::Flow;
pub(crate) use header_case::spellings;
pub(crate) use keep_alive::Reuse;
pub(crate) use pool::{Call, Ending, Next, Pool};
pub use retry_after::retry_after;
pub(crate) use route::{Route, RouteSettings};
pub use signature::Signer;
pub use sockets::max_calls_in_flight;
pub(crate) use target::{Request, Target, basic_credentials};
