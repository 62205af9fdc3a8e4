//! Judges the response to a post: whether the message got through, and if not, whose fault that is.

use hyper::{HeaderMap, StatusCode};
use quorate_engine::{DeliveryFailure, FailureKind};
use quorate_model::{Format, Span, Time};
use quorate_worker::http::retry_after;
use serde_json::Value;
use url::Url;

use super::attempt::Sent;

/// The statuses with which servers and their firewalls turn down a body.
const REJECTIONS: [u16; 6] = [400, 403, 406, 413, 422, 451];
const QUOTED_CHARACTERS: usize = 200;
/// A part of a URL that is this long may be its token.
const TOKEN_BYTES: usize = 6;

pub(super) struct Answer<'a> {
    pub(super) url: &'a Url,
    /// The headers that the destination's owner had sent with the message.
    pub(super) own_headers: &'a HeaderMap,
    pub(super) status: StatusCode,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a str,
}

impl Answer<'_> {
    /// With `is_suspect`, status 500 is taken for a rejection of the content.
    pub(super) fn judge(&self, format: Format, is_suspect: bool, now: Time) -> Sent {
        let json: Value = serde_json::from_str(self.body).unwrap_or_default();
        let code_and_cause = match format {
            Format::DingTalk | Format::WeCom => Some((&json["errcode"], &json["errmsg"])),
            // Older Feishu robots answer a success with `StatusCode` alone.
            Format::Feishu => Some((
                json.get("code").unwrap_or(&json["StatusCode"]),
                &json["msg"],
            )),
            Format::Webhook | Format::Email | Format::Slack => None,
        };
        let code = code_and_cause.and_then(|(code, _)| code.as_i64());
        let mut failure = match (code, code_and_cause) {
            (Some(code), Some((_, cause))) if code != 0 => robot_failure(
                format,
                code,
                &self.quote(cause.as_str().unwrap_or_default()),
            ),
            _ if !self.status.is_success() => self.status_failure(is_suspect),
            (Some(_), _) => return Ok(()),
            _ if format == Format::Webhook => return Ok(()),
            _ if format == Format::Slack && is_slack_receipt(self.body, &json) => return Ok(()),
            _ => self.missing_receipt(),
        };
        failure.retry_after = failure.retry_after.max(retry_after(self.headers, || now));
        if failure.retry_after.is_some() && failure.kind == FailureKind::Rejected {
            failure.kind = FailureKind::Unavailable;
        }
        Err(failure)
    }

    fn status_failure(&self, is_suspect: bool) -> DeliveryFailure {
        let kind = match self.status.as_u16() {
            status if REJECTIONS.contains(&status) => FailureKind::Rejected,
            500 if is_suspect => FailureKind::Rejected,
            _ => FailureKind::Unavailable,
        };
        let cause = if self.is_page() { "" } else { self.body };
        let error = format!("the answer was {}{}", self.status, self.quote(cause));
        DeliveryFailure::new(kind, error)
    }

    /// A page comes from a proxy or a wrong URL. Anything else may be a relay that passed it on.
    fn missing_receipt(&self) -> DeliveryFailure {
        let status = self.status;
        if self.is_page() {
            let error =
                format!("the answer was {status} with a web page, and not the chat's receipt");
            return DeliveryFailure::unavailable(error);
        }
        let quoted = self.quote(self.body);
        let error = format!("the answer was {status} without the chat's receipt{quoted}");
        DeliveryFailure::new(FailureKind::InDoubt, error)
    }

    fn is_page(&self) -> bool {
        (self.body.trim_start_matches('\u{feff}').trim_start()).starts_with('<')
    }

    /// The server's words after a colon, if it has any. Servers repeat the URL that they could not
    /// serve, and every reader of the job sees this, so whatever may be a token is taken out.
    fn quote(&self, words: &str) -> String {
        let url = self.url;
        let values = (self.own_headers.values()).filter_map(|value| value.to_str().ok());
        let written = (url.path().split('/'))
            .chain(url.query().into_iter().flat_map(|it| it.split(['&', '='])))
            .chain([url.username()])
            .chain(values.flat_map(str::split_whitespace))
            .filter(|part| part.len() >= TOKEN_BYTES)
            .chain(url.password());
        let mut words = words.trim().to_owned();
        for part in written {
            let decoded = percent_encoding::percent_decode_str(part).decode_utf8_lossy();
            words = words.replace(part, "…").replace(&*decoded, "…");
        }
        match words.is_empty() {
            true => words,
            false => format!(
                ": {}",
                String::from_iter(words.chars().take(QUOTED_CHARACTERS))
            ),
        }
    }
}

/// Slack answers `ok`. Chats that take its format answer that, nothing, or JSON.
fn is_slack_receipt(body: &str, json: &Value) -> bool {
    let is_denied = json["ok"] == false || json["success"] == false;
    let body = body.trim();
    body.is_empty() || body.eq_ignore_ascii_case("ok") || (json.is_object() && !is_denied)
}

/// A code that is not known to be about the robot itself may be about the message.
fn robot_failure(format: Format, code: i64, quoted: &str) -> DeliveryFailure {
    let (kind, pause) = match (format, code) {
        // Too many messages. DingTalk then bars the robot for ten minutes.
        (Format::DingTalk, 130_101 | 410_100) => (FailureKind::Unavailable, Some(600)),
        (Format::WeCom, 45_009) => (FailureKind::Unavailable, Some(60)),
        // The service is busy, or the robot's token, group, keyword, signature or address is wrong.
        (_, -1)
        | (Format::DingTalk, 300_001 | 300_005 | 310_000 | 400_013 | 400_101 | 400_102 | 400_106)
        | (Format::WeCom, 93_000)
        | (Format::Feishu, 11_232 | 19_001 | 19_021 | 19_022 | 19_024) => {
            (FailureKind::Unavailable, None)
        }
        _ => (FailureKind::Rejected, None),
    };
    DeliveryFailure {
        retry_after: pause.map(Span::seconds),
        ..DeliveryFailure::new(
            kind,
            format!("the robot refused it with code {code}{quoted}"),
        )
    }
}

#[cfg(test)]
mod tests {
    use FailureKind::{InDoubt, Rejected, Unavailable};
    use Format::{DingTalk, Feishu, Slack, WeCom, Webhook};

    use super::*;

    fn judge(format: Format, status: u16, retry_after: Option<&str>, body: &str) -> Sent {
        let retry_after =
            retry_after.map(|text| (hyper::header::RETRY_AFTER, text.parse().unwrap()));
        let answer = Answer {
            url: &"http://u:p%2Fw@localhost/hook/T0KEN1?key=hunter2"
                .parse()
                .unwrap(),
            status: StatusCode::from_u16(status).unwrap(),
            headers: &HeaderMap::from_iter(retry_after),
            body,
            own_headers: &HeaderMap::new(),
        };
        answer.judge(format, false, "2027-03-01T09:00:00Z".parse().unwrap())
    }

    #[test]
    fn a_chat_has_taken_a_message_only_if_it_says_so() {
        let page = "\n<!DOCTYPE html><title>Sign in</title>";
        for (format, status, body, kind) in [
            (Webhook, 200, page, None),
            (Webhook, 403, "", Some(Rejected)),
            (Webhook, 404, "", Some(Unavailable)),
            (Webhook, 500, "", Some(Unavailable)),
            (Slack, 200, "ok", None),
            (Slack, 204, "", None),
            (Slack, 200, r#"{"success":true}"#, None),
            (Slack, 200, r#"{"ok":false}"#, Some(InDoubt)),
            (Slack, 200, page, Some(Unavailable)),
            (DingTalk, 200, r#"{"errcode":0}"#, None),
            (DingTalk, 200, r#"{"errcode":430101}"#, Some(Rejected)),
            (DingTalk, 200, r#"{"errcode":310000}"#, Some(Unavailable)),
            (DingTalk, 200, page, Some(Unavailable)),
            (DingTalk, 502, r#"{"errcode":0}"#, Some(Unavailable)),
            (WeCom, 200, r#"{"errcode":0}"#, None),
            (WeCom, 200, "", Some(InDoubt)),
            (Feishu, 200, r#"{"code":0}"#, None),
            (Feishu, 200, r#"{"StatusCode":0}"#, None),
            (Feishu, 400, r#"{"code":11232}"#, Some(Unavailable)),
            (Feishu, 200, page, Some(Unavailable)),
        ] {
            let failure = judge(format, status, None, body).err();
            assert_eq!(
                failure.map(|it| it.kind),
                kind,
                "{format:?} {status} {body}"
            );
        }
    }

    #[test]
    fn a_pause_is_read_from_the_header_or_the_robots_code() {
        for (format, status, header, body, seconds) in [
            (Slack, 429, Some("30"), "", Some(30)),
            (
                Webhook,
                403,
                Some("Mon, 01 Mar 2027 09:02:00 GMT"),
                "",
                Some(120),
            ),
            (Webhook, 503, Some("soon"), "", None),
            (DingTalk, 200, None, r#"{"errcode":410100}"#, Some(600)),
        ] {
            let failure = judge(format, status, header, body).unwrap_err();
            assert_eq!(failure.retry_after, seconds.map(Span::seconds));
            assert_eq!(failure.kind, Unavailable);
        }
    }

    #[test]
    fn the_cause_is_quoted_without_the_urls_tokens() {
        let error = |status, body| judge(Slack, status, None, body).unwrap_err().error;
        assert_eq!(
            error(410, "channel_is_archived"),
            "the answer was 410 Gone: channel_is_archived"
        );
        assert_eq!(
            error(404, "no /hook/T0KEN1?key=hunter2 for p/w"),
            "the answer was 404 Not Found: no /hook/…?key=… for …"
        );
    }
}
