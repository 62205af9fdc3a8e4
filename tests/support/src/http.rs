//! Blocking calls to a node's API.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::RUNTIME;

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    #[expect(deprecated, reason = "ring is the one provider that is built in")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    // A kept connection to a node that was restarted would fail the first call to the new one.
    let builder = builder.pool_max_idle_per_host(0);
    builder.timeout(Duration::from_secs(20)).build().unwrap()
});

#[derive(Debug)]
pub struct Response {
    /// 0 if there was no answer; `text` then says why.
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Response {
    /// The body of an answer that must be a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        self.success()
            .unwrap_or_else(|error| panic!("the call failed: {error}"))
    }

    /// For `eventually`, while a node or a quorum may be missing.
    pub fn success(self) -> Result<Value, String> {
        match self.status {
            200..300 => Ok(self.json),
            status => Err(format!("{status} {}", self.text)),
        }
    }
}

pub fn call(method: &str, url: &str, headers: &[(&str, &str)], body: Option<&Value>) -> Response {
    call_with_text(method, url, headers, body.map(Value::to_string))
}

/// For a body that is text already. It is JSON unless `headers` say otherwise.
pub fn call_with_text(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: Option<String>,
) -> Response {
    let mut request = CLIENT.request(method.parse().unwrap(), url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    if let Some(body) = body {
        if !headers.iter().any(|(name, _)| *name == "Content-Type") {
            request = request.header("Content-Type", "application/json");
        }
        request = request.body(body);
    }
    let answer = RUNTIME.block_on(async {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        reqwest::Result::Ok((status, headers, response.text().await?))
    });
    let (status, headers, text) =
        answer.unwrap_or_else(|error| (0, HeaderMap::new(), format!("{error:?}")));
    Response {
        status,
        headers,
        json: serde_json::from_str(&text).unwrap_or_default(),
        text,
    }
}
