//! Blocking calls to one node each. Nothing is repeated, so that every answer is that call's own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use checker::{Ask, Call, Receipt, Sighting, Told, key_of};
use quorate::server::auth;
use quorate::server::cluster::wall_clock;
use quorate::server::node::Config;
use quorate_api::document::JobDoc;
use quorate_api::wire::{self, Page};
use quorate_model::Name;
use reqwest::{Certificate, Client, Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

/// A node that is running answers within five seconds.
const TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct Api {
    runtime: Arc<Runtime>,
    client: Client,
    token: String,
}

impl Api {
    pub fn new(node: &Config) -> Result<Api> {
        #[expect(deprecated, reason = "ring is the one provider that is built in")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let roots = Certificate::from_pem_bundle(auth::ca_pem(&node.secret).as_bytes())?;
        let client = Client::builder().no_proxy().tls_certs_only(roots);
        Ok(Api {
            runtime: Arc::new(Runtime::new()?),
            client: client.timeout(TIMEOUT).build()?,
            token: auth::admin_token(&node.secret),
        })
    }

    /// A client with a new admin token for one namespace.
    pub fn for_namespace(&self, url: &str, namespace: &str) -> Option<Api> {
        let name = format!("{namespace}-{}", wall_clock().0);
        let body = json!({ "name": name, "role": "admin", "namespace": namespace });
        let (_, issued) = self
            .send(self.request(Method::POST, url, "tokens").json(&body))
            .ok()?;
        Some(Api {
            token: issued["token"].as_str()?.into(),
            ..self.clone()
        })
    }

    /// It trusts the cluster's CA, and has no token.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Gives the body of the answer, if that was a success.
    pub fn write(
        &self,
        method: Method,
        url: &str,
        path: &str,
        body: &impl Serialize,
    ) -> Option<Value> {
        let (status, answer) = self.send(self.request(method, url, path).json(body)).ok()?;
        (200..300).contains(&status).then_some(answer)
    }

    /// Asks for something, and leaves the answer unread for as long as the caller keeps it.
    pub fn leave_unread(&self, url: &str, path: &str) -> Option<Response> {
        let request = self.request(Method::GET, url, path);
        self.runtime.block_on(async { request.send().await.ok() })
    }

    fn request(&self, method: Method, url: &str, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{url}/v1/{path}"));
        request.bearer_auth(&self.token)
    }

    fn send(&self, request: RequestBuilder) -> reqwest::Result<(u16, Value)> {
        self.runtime.block_on(async {
            let response = request.send().await?;
            let (status, body) = (response.status().as_u16(), response.bytes().await?);
            Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
        })
    }

    pub fn get<T: DeserializeOwned>(&self, url: &str, path: &str) -> Option<T> {
        let (_, body) = self.send(self.request(Method::GET, url, path)).ok()?;
        serde_json::from_value(body).ok()
    }

    /// Whether it is now surely gone.
    pub fn delete(&self, url: &str, path: &str) -> bool {
        let answer = self.send(self.request(Method::DELETE, url, path));
        matches!(answer, Ok((204 | 404, _)))
    }

    pub fn release(&self, url: &str, job: &str) {
        self.send(self.request(Method::POST, url, &job_path(job, "/release")))
            .ok();
    }

    /// Whether it was answered as a success.
    pub fn post(&self, url: &str, path: &str, body: &Value) -> bool {
        self.write(Method::POST, url, path, body).is_some()
    }

    /// Whether a rollout would go on to the next node.
    pub fn is_healthy(&self, url: &str) -> bool {
        let answer = self.send(self.client.get(format!("{url}/health")));
        matches!(answer, Ok((200, _)))
    }

    /// All pages of one of a job's lists, or nothing if there is no such job.
    pub fn list<T: DeserializeOwned>(&self, url: &str, job: &str, list: &str) -> Option<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let path = format!("{}&limit=1000{cursor}", job_path(job, &format!("/{list}")));
            let page: Page<T> = match self.send(self.request(Method::GET, url, &path)) {
                Ok((404, _)) => return Some(Vec::new()),
                answer => serde_json::from_value(answer.ok()?.1).ok()?,
            };
            items.extend(page.items);
            match page.next {
                Some(next) => cursor = format!("&cursor={next}"),
                None => return Some(items),
            }
        }
    }

    pub fn call(&self, url: &str, job: Name, ask: Ask) -> Call {
        let on_job = |method, rest: &str| self.request(method, url, &job_path(&job, rest));
        let request = match &ask {
            Ask::Put { spec, paused } => on_job(Method::PUT, "").json(&JobDoc {
                paused: *paused,
                // The workload keeps to the default, and an upgrade begins on a release without it.
                when: None,
                ..JobDoc::full(spec, false)
            }),
            Ask::Delete => on_job(Method::DELETE, ""),
            Ask::Undelete => on_job(Method::POST, "/undelete"),
            Ask::Pause => on_job(Method::POST, "/pause"),
            Ask::Resume => on_job(Method::POST, "/resume"),
            Ask::Get => on_job(Method::GET, ""),
            Ask::Trigger { payload } => on_job(Method::POST, "/trigger")
                .header(wire::IDEMPOTENCY_HEADER, &**payload)
                .json(&json!({ "payload": payload })),
            Ask::PutTimer {
                key,
                at,
                expires,
                version,
            } => {
                let (at, expires) = (at.to_string(), expires.map(|time| time.to_string()));
                on_job(Method::PUT, &format!("/timers/{key}"))
                    .json(&json!({ "at": at, "expires": expires, "version": version }))
            }
            Ask::CancelTimer { key, version } => {
                let query = version.map_or(String::new(), |version| format!("?version={version}"));
                on_job(Method::DELETE, &format!("/timers/{key}{query}"))
            }
            Ask::Runs => on_job(Method::GET, "/runs?limit=3"),
            Ask::Cancel { run } => self.request(Method::POST, url, &format!("runs/{run}/cancel")),
            Ask::Rerun { run } => self.request(Method::POST, url, &format!("runs/{run}/rerun")),
            Ask::Intrude { token } => {
                let bare = self.client.get(format!("{url}/v1/jobs/{job}"));
                token.iter().fold(bare, RequestBuilder::bearer_auth)
            }
        };
        let sent = wall_clock();
        let told = match self.send(request) {
            Err(error) if error.is_connect() => Told::Refused,
            Err(_) => Told::Unknown,
            Ok((200..300, Value::Null)) => Told::Done,
            // Passing over a body that cannot be read would switch off the checks that rest on it.
            Ok((200..300, body)) => {
                parse_answer(&ask, body).expect("an answer that the checker can read")
            }
            Ok((401, _)) => Told::Unauthorized,
            Ok((404, _)) => Told::NotFound,
            // The job was written, and deleted before it could be read back.
            Ok((409, _)) if matches!(ask, Ask::Put { .. }) => Told::Done,
            // So was this one. An undelete's other conflicts are refusals.
            Ok((409, body)) if body.to_string().contains("came back") => Told::Done,
            Ok((status, body)) if status >= 500 && !is_refusal(&body) => Told::Unknown,
            Ok(_) => Told::Refused,
        };
        Call {
            job,
            ask,
            sent,
            answered: wall_clock(),
            told,
        }
    }
}

pub async fn call_back(client: &Client, url: &str, succeeded: bool) -> Receipt {
    let state = if succeeded { "succeeded" } else { "failed" };
    let body =
        json!({ "state": state, "output": "long enough to get a row of its own in the store" });
    let answer = async {
        let response = client.post(url).json(&body).send().await?;
        reqwest::Result::Ok((response.status().as_u16(), response.bytes().await?))
    };
    let (status, body): (u16, Value) = match answer.await {
        Ok((status, body)) => (status, serde_json::from_slice(&body).unwrap_or_default()),
        Err(error) if error.is_connect() => return Receipt::Unavailable,
        Err(_) => return Receipt::Unknown,
    };
    match (status, body["repeated"].as_bool()) {
        (200, Some(false)) => Receipt::Counted,
        (200, Some(true)) => Receipt::Repeated,
        (404, _) => Receipt::NotFound,
        (409, _) => Receipt::Conflict,
        (500.., _) if is_refusal(&body) => Receipt::Unavailable,
        (500.., _) => Receipt::Unknown,
        _ => Receipt::Unexpected(format!("{status} {body}")),
    }
}

/// `rest` follows the job's name, and may have a query.
pub fn job_path(job: &str, rest: &str) -> String {
    let separator = if rest.contains('?') { '&' } else { '?' };
    format!(
        "jobs/{job}{rest}{separator}namespace={}",
        key_of(job).namespace
    )
}

fn is_refusal(problem: &Value) -> bool {
    problem["code"] == "no_quorum" || problem["code"] == "disk_full"
}

fn parse_answer(ask: &Ask, body: Value) -> Option<Told> {
    Some(match ask {
        Ask::Put { .. } | Ask::Undelete | Ask::Pause | Ask::Resume | Ask::Get => {
            Told::Job(Sighting {
                description: body["description"].as_str()?.into(),
                revision: body["revision"].as_u64()?,
                paused: body["paused"].as_bool()?,
            })
        }
        Ask::PutTimer { .. } | Ask::CancelTimer { .. } => {
            let wire::Timer { at, state, .. } = serde_json::from_value(body).ok()?;
            Told::Timer { at: at.0, state }
        }
        Ask::Runs => Told::Runs(serde_json::from_value::<Page<_>>(body).ok()?.items),
        Ask::Trigger { .. } | Ask::Cancel { .. } | Ask::Rerun { .. } => {
            Told::Runs(vec![serde_json::from_value(body).ok()?])
        }
        Ask::Delete | Ask::Intrude { .. } => Told::Done,
    })
}
