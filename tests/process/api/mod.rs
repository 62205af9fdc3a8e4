//! The HTTP API, called on real nodes.

pub(crate) mod access;
mod audit;
mod batches;
mod capacity;
mod cluster;
mod deleted;
mod input;
mod jobs;
mod metrics;
mod namespaces;
mod once;
mod overview;
mod pools;
mod runs;
mod secrets;
mod timers;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use support::{Node, Response, Value, eventually, json};

/// The body of an answer that must be this problem.
#[track_caller]
fn problem(response: Response, status: u16, code: &str) -> Value {
    let found = (response.status, response.json["code"].as_str());
    assert_eq!(found, (status, Some(code)), "{}", response.text);
    assert_eq!(response.headers["content-type"], "application/problem+json");
    response.json
}

#[track_caller]
fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
}

/// One field of each item.
#[track_caller]
fn column(items: &Value, field: &str) -> Value {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

/// Creates a job, triggers it, and gives the path of the run.
#[track_caller]
fn trigger_new(node: &Node, name: &str, job: Value) -> String {
    node.put(&format!("/v1/jobs/{name}"), job).ok();
    let run = node
        .post(&format!("/v1/jobs/{name}/trigger"), json!({}))
        .ok();
    format!("/v1/runs/{}", text(&run["id"]))
}

/// Waits until the run or timer at that path is in that state.
#[track_caller]
fn reaches(node: &Node, path: &str, state: &str) -> Value {
    eventually(&format!("{path} is {state}"), || {
        let found = node.get(path).success()?;
        if found["state"] == state {
            Ok(found)
        } else {
            Err(found.to_string())
        }
    })
}

/// A call that is sent byte for byte, and read as it comes. HTTP/1.0 keeps the answer unchunked.
struct Raw(BufReader<TcpStream>);

impl Raw {
    fn send(node: &Node, line: &str, token: &str, headers: &str, body: &[u8]) -> Raw {
        let mut socket = TcpStream::connect(node.api.address()).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(50)))
            .unwrap();
        write!(
            socket,
            "{line} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n{headers}\r\n"
        )
        .unwrap();
        socket.write_all(body).unwrap();
        Raw(BufReader::new(socket))
    }

    fn get(node: &Node, path: &str, token: &str, headers: &str) -> Raw {
        Raw::send(node, &format!("GET {path}"), token, headers, b"")
    }

    /// All that comes, up to and with the first line that holds `wanted`.
    #[track_caller]
    fn until(&mut self, wanted: &str) -> String {
        let mut seen = String::new();
        while !seen.contains(wanted) {
            assert!(
                self.0.read_line(&mut seen).unwrap() > 0,
                "no {wanted:?} in {seen}"
            );
        }
        seen
    }

    fn rest(self) -> String {
        std::io::read_to_string(self.0).unwrap()
    }
}
