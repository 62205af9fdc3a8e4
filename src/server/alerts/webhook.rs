//! A message as a webhook, Slack, DingTalk, WeCom and Feishu each want it.
//!
//! Chats get plain text, with the signs that would call on a whole group made harmless. No error
//! repeats a URL's path or query, which are its password.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::HeaderMap;
use quorate_api::wire;
use quorate_engine::{DeliveryFailure, FailureKind};
use quorate_model::{Format, Time, limits};
use quorate_worker::http::{Client, Error, JsonPost, Signer, Via, address};
use ring::hmac;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use url::{Host, Url};

use super::answer::Answer;
use super::attempt::Sent;
use crate::server::cluster::wall_clock;

const REFUSAL_BYTES: usize = 4096;
const WECOM_BYTES: usize = 2048;
const ANSWER_BYTES: usize = 16 * 1024;

pub(super) struct Post {
    url: Url,
    body: Value,
    format: Format,
    /// Set for a webhook that is signed. Chats have their signatures in the URL or the body.
    key: Option<String>,
}

impl Post {
    pub(super) fn new(
        mut url: Url,
        format: Format,
        key: Option<&str>,
        notification: wire::Notification,
        now: Time,
    ) -> Post {
        // `<@id>` in WeCom and `<at>` in Feishu have no escape.
        let without_mentions = notification.text.replace('<', "‹");
        let body = match format {
            Format::Webhook | Format::Email => json!(notification),
            Format::Slack => {
                let text = notification
                    .text
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;");
                json!({ "text": text, "mrkdwn": false, "unfurl_links": false })
            }
            Format::DingTalk => {
                if let Some(key) = key {
                    let signature = sign(key, &format!("{}\n{key}", now.0));
                    let time = now.0.to_string();
                    url.query_pairs_mut()
                        .append_pair("timestamp", &time)
                        .append_pair("sign", &signature);
                }
                json!({ "msgtype": "text", "text": { "content": notification.text } })
            }
            Format::WeCom => {
                let text = &without_mentions[..without_mentions.floor_char_boundary(WECOM_BYTES)];
                json!({ "msgtype": "text", "text": { "content": text } })
            }
            Format::Feishu => {
                let mut body =
                    json!({ "msg_type": "text", "content": { "text": without_mentions } });
                if let Some(key) = key {
                    let seconds = (now.0 / 1000).to_string();
                    body["sign"] = json!(sign(&format!("{seconds}\n{key}"), ""));
                    body["timestamp"] = json!(seconds);
                }
                body
            }
        };
        let key = key.filter(|_| format == Format::Webhook).map(Into::into);
        Post {
            url,
            body,
            format,
            key,
        }
    }

    /// With `is_suspect`, status 500 is taken for a rejection of the content.
    pub(super) async fn send(
        self,
        id: &str,
        own_headers: HeaderMap,
        is_suspect: bool,
        deadline: Instant,
    ) -> Sent {
        let unsent =
            |error: &dyn std::fmt::Display| DeliveryFailure::unavailable(error.to_string());
        let signer = self.key.map(|key| Signer::new(&key, id)).transpose();
        let signer = signer.map_err(|fault| unsent(&format!("the secret in `sign` {fault}")))?;
        let mut headers = own_headers.clone();
        headers.insert("idempotency-key", id.try_into().map_err(|it| unsent(&it))?);
        let post = JsonPost {
            // A pooled connection that was closed while idle would leave the message in doubt.
            // Chats are outside, so a proxy counts, but a proxy cannot reach this host's loopback.
            via: match is_loopback(&self.url).map_err(|it| unsent(&it))? {
                true => Via::NewConnection,
                false => Via::EnvironmentProxy,
            },
            url: self.url.clone(),
            headers,
            body: self.body.to_string().into(),
            signer,
            refusal_bytes: REFUSAL_BYTES,
            response_bytes: match self.format {
                Format::Webhook => 0,
                _ => ANSWER_BYTES,
            },
        };
        let client = Client::new(limits::CONNECT_TIME);
        let in_doubt = |error| DeliveryFailure::new(FailureKind::InDoubt, error);
        let response = match timeout_at(deadline, client.post(post)).await {
            Ok(Ok(response)) => response,
            Ok(Err(error @ Error::Unsent(_))) => return Err(unsent(&error)),
            Ok(Err(error)) => return Err(in_doubt(format!("no answer: {error}"))),
            Err(_) => {
                return Err(in_doubt(format!(
                    "no answer within {}",
                    limits::ALERT_ATTEMPT
                )));
            }
        };
        let answer = Answer {
            url: &self.url,
            own_headers: &own_headers,
            status: response.status,
            headers: &response.headers,
            body: &String::from_utf8_lossy(&response.body),
        };
        answer.judge(self.format, is_suspect, wall_clock())
    }
}

fn sign(key: &str, text: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
}

/// It is an error if the host is a refused address. A name is checked when it is resolved.
fn is_loopback(url: &Url) -> std::io::Result<bool> {
    address::check_url(url)?;
    Ok(match url.host() {
        Some(Host::Ipv4(literal)) => literal.is_loopback(),
        Some(Host::Ipv6(literal)) => literal.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metadata_address_is_refused_before_any_connection() {
        for url in [
            "http://169.254.169.254/",
            "http://2852039166/",
            "http://[fe80::1]/",
        ] {
            assert!(is_loopback(&url.parse().unwrap()).is_err(), "{url}");
        }
        assert!(is_loopback(&"http://127.0.0.1/".parse().unwrap()).unwrap());
    }
}
