//! Follows `/v1/events` across lost connections, with no event missed or repeated.

use std::time::Duration;

use quorate_api::wire::Event;
use reqwest::{Method, Response};
use tokio::time::{sleep, timeout};

use crate::client::{Client, RETRY_DELAY};
use crate::error::Error;
use crate::request::Request;

/// A live node sends a keep-alive every 15 seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Events<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    last_id: Option<u64>,
    response: Option<Response>,
    buffer: Vec<u8>,
}

impl<'a> Events<'a> {
    /// Starts after the event with the id `after`, or else from now.
    pub fn new(client: &'a Client, namespace: Option<&'a str>, after: Option<u64>) -> Self {
        Events {
            client,
            namespace,
            last_id: after,
            response: None,
            buffer: Vec::new(),
        }
    }

    /// Waits for the next event. No event is lost if this is cancelled, or called again after an
    /// error.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            while let Some(end) = self.buffer.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.buffer.drain(..=end).collect();
                let line = String::from_utf8_lossy(&line);
                // Kinds of event that this version does not know are passed over.
                if let Some(Ok(event)) = line
                    .strip_prefix("data:")
                    .map(serde_json::from_str::<Event>)
                {
                    self.last_id = Some(event.id);
                    return Ok(event);
                } else if let Some(Ok(id)) = line.strip_prefix("id:").map(|id| id.trim().parse()) {
                    // An id with no event marks where a new stream starts, for a reconnection.
                    self.last_id.get_or_insert(id);
                }
            }
            match &mut self.response {
                None => self.response = Some(self.client.send(self.request()).await?),
                Some(response) => match timeout(IDLE_TIMEOUT, response.chunk()).await {
                    Ok(Ok(Some(chunk))) => self.buffer.extend_from_slice(&chunk),
                    _ => {
                        self.response = None;
                        self.buffer.clear();
                        sleep(RETRY_DELAY).await;
                    }
                },
            }
        }
    }

    fn request(&self) -> Request {
        let request = Request::new(Method::GET, &["events"]).query_if("namespace", self.namespace);
        match self.last_id {
            Some(id) => request.header("last-event-id", id).never_stale(),
            None => request.never_stale(),
        }
    }
}
