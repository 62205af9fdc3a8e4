//! A message as a webhook, Slack, DingTalk, WeCom and Feishu each want it.
//!
//! Chats get plain text, with the signs that would call on a whole group made harmless. No error
//! repeats a URL's path or query, which are its password.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_api::wire;
use quorate_client::outbound;
use quorate_model::{Format, Time};
use quorate_worker::action::address;
use ring::hmac;
use serde_json::{Value, json};
use url::{Host, Url};

const WECOM_BYTES: usize = 2048;
const ANSWER_BYTES: usize = 16 * 1024;

/// The server objects to the message itself.
#[derive(Debug, thiserror::Error)]
#[error("the answer was {0}")]
pub struct Rejected(reqwest::StatusCode);

pub struct Post {
    url: Url,
    body: Value,
    /// Some chats refuse with status 200, and say so in the first of these fields.
    code_and_cause: Option<[&'static str; 2]>,
}

impl Post {
    pub fn new(
        mut url: Url,
        format: Format,
        key: Option<&str>,
        whole: &wire::Notification,
        now: Time,
    ) -> Post {
        // `<@id>` in WeCom and `<at>` in Feishu have no escape.
        let tame = whole.text.replace('<', "‹");
        let (body, code_and_cause) = match format {
            Format::Webhook | Format::Email => (json!(whole), None),
            Format::Slack => {
                let text = whole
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
                let body = json!({ "msgtype": "text", "text": { "content": whole.text } });
                (body, Some(["errcode", "errmsg"]))
            }
            Format::WeCom => {
                let text = &tame[..tame.floor_char_boundary(WECOM_BYTES)];
                let body = json!({ "msgtype": "text", "text": { "content": text } });
                (body, Some(["errcode", "errmsg"]))
            }
            Format::Feishu => {
                let mut body = json!({ "msg_type": "text", "content": { "text": tame } });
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

    pub async fn send(self, id: &str) -> anyhow::Result<()> {
        let local = check_host(&self.url)?;
        let request = client(local)?
            .post(self.url)
            .header("Idempotency-Key", id)
            .json(&self.body);
        let silent = || "no answer";
        let sent = request.send().await.map_err(reqwest::Error::without_url);
        let mut response = sent.with_context(silent)?;
        let status = response.status();
        ensure!(
            ![400, 413, 422].contains(&status.as_u16()),
            Rejected(status)
        );
        ensure!(status.is_success(), "the answer was {status}");
        let Some([code, cause]) = self.code_and_cause else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        while bytes.len() < ANSWER_BYTES
            && let Some(chunk) = response
                .chunk()
                .await
                .map_err(reqwest::Error::without_url)
                .with_context(silent)?
        {
            bytes.extend(chunk);
        }
        let answer: Value = serde_json::from_slice(&bytes).unwrap_or_default();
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

/// Whether it is this host. A name is checked when it is resolved.
fn check_host(url: &Url) -> anyhow::Result<bool> {
    address::check_url(url)?;
    Ok(match url.host() {
        Some(Host::Ipv4(literal)) => literal.is_loopback(),
        Some(Host::Ipv6(literal)) => literal.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    })
}

/// Chats are outside, so `HTTPS_PROXY` and its kin count, but a proxy cannot reach this host.
fn client(local: bool) -> anyhow::Result<&'static reqwest::Client> {
    static CLIENTS: [OnceLock<reqwest::Client>; 2] = [const { OnceLock::new() }; 2];
    let slot = &CLIENTS[usize::from(local)];
    if let Some(client) = slot.get() {
        return Ok(client);
    }
    let builder = outbound::builder()
        .tls_certs_only(outbound::system_roots())
        .dns_resolver(Arc::new(address::Permitted))
        // A connection that was closed while idle would look like a message in doubt.
        .pool_max_idle_per_host(0);
    let client = if local { builder.no_proxy() } else { builder }.build()?;
    Ok(slot.get_or_init(|| client))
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
            assert!(check_host(&url.parse().unwrap()).is_err(), "{url}");
        }
        assert!(check_host(&"http://127.0.0.1/".parse().unwrap()).unwrap());
    }
}
