//! Calls to the worker routes of the API, through whichever node answers.

use std::time::Duration;

use hyper::Method;
use quorate_client::{self as client, Client, Request};
use quorate_protocol::Caller;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A live node answers within this, if only to say that it has no quorum.
pub(super) const CALL_TIME: Duration = Duration::from_secs(5);

pub struct Nodes {
    client: Client,
    namespace: Option<String>,
}

impl Nodes {
    pub fn new(client: Client, namespace: Option<String>) -> Nodes {
        Nodes { client, namespace }
    }

    /// It changes whenever the worker moves to another node.
    pub(super) fn current(&self) -> usize {
        self.client.current()
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
        within: Duration,
    ) -> Result<T, client::Error> {
        self.client.json_once(self.call(route, body), within).await
    }

    /// This tries each node in turn, and gives a long answer the time that it needs.
    pub(super) async fn fetch<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, client::Error> {
        self.client.json(self.call(route, body)).await
    }

    fn call(&self, route: &str, body: &impl Serialize) -> Request {
        let call = Request::new(Method::POST, &["worker", route]).json(body);
        call.query_if("namespace", self.namespace.as_ref())
    }
}

/// The incarnation as the API spells it.
pub(super) fn incarnation(caller: &Caller) -> String {
    format!("{:016x}", caller.incarnation)
}
