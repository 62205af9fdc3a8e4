//! A message as a webhook, Slack, DingTalk, WeCom and Feishu each want it.
//!
//! Chats get plain text, with the signs that would call on a whole group made harmless. No error
//! repeats a URL's path or query, which are its password.

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::{HeaderMap, StatusCode};
use quorate_api::wire;
use quorate_model::{Format, Time, limits};
use quorate_worker::http::{Client, JsonPost, Via, address};
use ring::hmac;
use serde_json::{Value, json};
use url::{Host, Url};

const WECOM_BYTES: usize = 2048;
const ANSWER_BYTES: usize = 16 * 1024;

/// The server objects to the message itself.
#[derive(Debug, thiserror::Error)]
#[error("the answer was {0}")]
pub(super) struct Rejected(StatusCode);

pub(super) struct Post {
    url: Url,
    body: Value,
    /// Some chats refuse with status 200, and say so in the first of these fields.
    code_and_cause: Option<[&'static str; 2]>,
}

impl Post {
    pub(super) fn new(
        mut url: Url,
        format: Format,
        key: Option<&str>,
        notification: &wire::Notification,
        now: Time,
    ) -> Post {
        // `<@id>` in WeCom and `<at>` in Feishu have no escape.
        let without_mentions = notification.text.replace('<', "‹");
        let (body, code_and_cause) = match format {
            Format::Webhook | Format::Email => (json!(notification), None),
            Format::Slack => {
                let text = notification
                    .text
                    .replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;");
                (
                    json!({ "text": text, "mrkdwn": false, "unfurl_links": false }),
                    None,
                )
            }
            Format::DingTalk => {
                if let Some(key) = key {
                    let signature = sign(key, &format!("{}\n{key}", now.0));
                    let time = now.0.to_string();
                    url.query_pairs_mut()
                        .append_pair("timestamp", &time)
                        .append_pair("sign", &signature);
                }
                let body = json!({ "msgtype": "text", "text": { "content": notification.text } });
                (body, Some(["errcode", "errmsg"]))
            }
            Format::WeCom => {
                let text = &without_mentions[..without_mentions.floor_char_boundary(WECOM_BYTES)];
                let body = json!({ "msgtype": "text", "text": { "content": text } });
                (body, Some(["errcode", "errmsg"]))
            }
            Format::Feishu => {
                let mut body =
                    json!({ "msg_type": "text", "content": { "text": without_mentions } });
                if let Some(key) = key {
                    let seconds = (now.0 / 1000).to_string();
                    body["sign"] = json!(sign(&format!("{seconds}\n{key}"), ""));
                    body["timestamp"] = json!(seconds);
                }
                (body, Some(["code", "msg"]))
            }
        };
        Post {
            url,
            body,
            code_and_cause,
        }
    }

    pub(super) async fn send(self, id: &str) -> anyhow::Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert("idempotency-key", id.try_into()?);
        let post = JsonPost {
            // A pooled connection that was closed while idle would leave the message in doubt.
            // Chats are outside, so a proxy counts, but a proxy cannot reach this host's loopback.
            via: match is_loopback(&self.url)? {
                true => Via::NewConnection,
                false => Via::EnvironmentProxy,
            },
            url: self.url,
            headers,
            body: self.body,
            response_bytes: self.code_and_cause.map_or(0, |_| ANSWER_BYTES),
        };
        let client = Client::new(limits::CONNECT_TIME);
        let response = client.post(post).await.context("no answer")?;
        let status = response.status;
        ensure!(
            ![400, 413, 422].contains(&status.as_u16()),
            Rejected(status)
        );
        ensure!(status.is_success(), "the answer was {status}");
        let Some([code, cause]) = self.code_and_cause else {
            return Ok(());
        };
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        match answer[code].as_i64() {
            Some(0) | None => Ok(()),
            Some(code) => bail!("the robot refused it with code {code}: {}", answer[cause]),
        }
    }
}

fn sign(key: &str, text: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, text.as_bytes()))
}

/// It is an error if the host is a refused address. A name is checked when it is resolved.
fn is_loopback(url: &Url) -> anyhow::Result<bool> {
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
