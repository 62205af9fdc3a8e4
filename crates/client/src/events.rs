//! Follows `/v1/events` across lost connections, with no event missed or repeated.

use std::time::Duration;

use quorate_api::wire::Event;
use reqwest::{Method, Response};
use tokio::time::{sleep, timeout};

use super::{Call, Client, Error, PAUSE};

/// A live node sends a keep-alive every 15 seconds.
const SILENCE: Duration = Duration::from_secs(20);

pub struct Events<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    last: Option<u64>,
    response: Option<Response>,
    unread: Vec<u8>,
}

impl<'a> Events<'a> {
    /// From now on, unless `after` is an event's id.
    pub fn new(client: &'a Client, namespace: Option<&'a str>, after: Option<u64>) -> Self {
        Events {
            client,
            namespace,
            last: after,
            response: None,
            unread: Vec::new(),
        }
    }

    /// It can be cancelled, or called again after an error, and nothing is lost.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                let line = String::from_utf8_lossy(&line);
                // Kinds of event that this version does not know are passed over.
                if let Some(Ok(event)) = line
                    .strip_prefix("data:")
                    .map(serde_json::from_str::<Event>)
                {
                    self.last = Some(event.id);
                    return Ok(event);
                } else if let Some(Ok(id)) = line.strip_prefix("id:").map(|id| id.trim().parse()) {
                    self.last.get_or_insert(id);
                }
            }
            match &mut self.response {
                None => self.response = Some(self.client.send(self.call()).await?),
                Some(response) => match timeout(SILENCE, response.chunk()).await {
                    Ok(Ok(Some(chunk))) => self.unread.extend_from_slice(&chunk),
                    _ => {
                        self.response = None;
                        self.unread.clear();
                        sleep(PAUSE).await;
                    }
                },
            }
        }
    }

    fn call(&self) -> Call {
        let call = Call::new(Method::GET, &["events"]).query_if("namespace", self.namespace);
        match self.last {
            Some(id) => call.header("last-event-id", id).fresh(),
            None => call.fresh(),
        }
    }
}
