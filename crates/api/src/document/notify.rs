//! A job's `notify` as written, converted to and from the model's `Notify`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use lettre::message::Mailbox;
use quorate_model::{Destination, Format, Notify, Occasion, Span, Value, limits};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::skip_serializing_none;
use url::Url;
use utoipa::ToSchema;

use super::check::{self, within};
use super::error::FieldError;
use super::http::check_headers;
use super::lenient::{self, optional_text};
use super::value::{HIDDEN, ValueDoc, checked_table, table_doc};
use crate::signing::{SIGNATURE_HEADERS, signing_keys};

const CHAT_HOSTS: [(&str, Format); 5] = [
    ("hooks.slack.com", Format::Slack),
    ("oapi.dingtalk.com", Format::DingTalk),
    ("qyapi.weixin.qq.com", Format::WeCom),
    ("open.feishu.cn", Format::Feishu),
    ("open.larksuite.com", Format::Feishu),
];

/// One destination for alerts, or a list of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = NotifyList)]
pub enum NotifyListDoc {
    One(Box<NotifyDoc>),
    Many(Vec<NotifyDoc>),
}

/// Where alerts go, and on what occasions.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
#[schema(as = Notify)]
pub struct NotifyDoc {
    /// Starts with `http://` or `https://`, or for e-mail with `smtp://` or `smtps://`.
    pub url: ValueDoc,
    /// The kind of message. It is required if `url` is a secret and there is no `to`. Default: told
    /// from the URL.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub format: Option<Format>,
    /// The occasions that send an alert. Default: `failed` and `lost`; with `finish_within`, also
    /// `late` and `skipped`.
    #[serde(default, deserialize_with = "lenient::variants")]
    pub on: Option<Vec<Occasion>>,
    /// A run that is unfinished this long after its due time is `late`.
    #[serde(default, with = "optional_text")]
    #[schema(value_type = Option<String>, example = "4h")]
    pub finish_within: Option<Span>,
    /// The signing key of a webhook, as in Standard Webhooks, or of a DingTalk or Feishu robot.
    pub sign: Option<ValueDoc>,
    /// Sent with each message, except by e-mail.
    pub headers: Option<BTreeMap<String, ValueDoc>>,
    /// The sender of e-mail.
    pub from: Option<String>,
    /// The recipients of e-mail.
    #[serde(default, deserialize_with = "lenient::one_or_list")]
    pub to: Option<Vec<String>>,
}

impl NotifyListDoc {
    pub(super) fn from_list(list: &[Notify]) -> Option<NotifyListDoc> {
        match list {
            [] => None,
            [one] => Some(NotifyListDoc::One(Box::new(one.into()))),
            many => Some(NotifyListDoc::Many(
                many.iter().map(NotifyDoc::from).collect(),
            )),
        }
    }

    /// The values that only an admin may read. They include the URL, since anyone who has a chat's
    /// URL can post to it.
    pub fn credentials(&mut self) -> impl Iterator<Item = &mut String> {
        let all = match self {
            NotifyListDoc::One(one) => std::slice::from_mut(&mut **one),
            NotifyListDoc::Many(many) => many,
        };
        let values = all.iter_mut().flat_map(|doc| {
            let headers = doc.headers.iter_mut().flat_map(BTreeMap::values_mut);
            doc.sign.iter_mut().chain([&mut doc.url]).chain(headers)
        });
        values.filter_map(|value| match value {
            ValueDoc::Plain(text) => Some(text),
            ValueDoc::Secret { .. } => None,
        })
    }

    pub(super) fn checked(self) -> Result<Box<[Notify]>, FieldError> {
        match self {
            NotifyListDoc::One(one) => Ok([one.checked("notify")?].into()),
            NotifyListDoc::Many(many) => {
                check::at_most("notify", many.len(), limits::DESTINATIONS, "destinations")?;
                let each =
                    |(index, doc): (usize, NotifyDoc)| doc.checked(&format!("notify[{index}]"));
                many.into_iter().enumerate().map(each).collect()
            }
        }
    }
}

impl From<&Notify> for NotifyDoc {
    /// Leaves out `format` and `on` where they have their defaults.
    fn from(notify: &Notify) -> NotifyDoc {
        let Notify {
            destination,
            on,
            finish_within,
        } = notify;
        let Destination {
            url,
            format,
            sign,
            from,
            to,
            headers,
        } = Destination::clone(destination);
        let is_implied = implied_format(&url, !to.is_empty()) == Some(format);
        let is_usual = *on == Notify::usual_occasions(*finish_within);
        NotifyDoc {
            url: url.into(),
            format: (!is_implied).then_some(format),
            on: (!is_usual).then(|| on.iter().copied().collect()),
            finish_within: *finish_within,
            sign: sign.map(Into::into),
            headers: table_doc(headers),
            from,
            to: (!to.is_empty()).then_some(to),
        }
    }
}

impl NotifyDoc {
    /// `path` is where this table stands in the job, such as `notify[1]`.
    fn checked(self, path: &str) -> Result<Notify, FieldError> {
        let NotifyDoc {
            url,
            format,
            on,
            finish_within,
            sign,
            headers,
            from,
            to,
        } = self;
        let field = |name: &str| format!("{path}.{name}");

        let (least, most) = (limits::SHORTEST_INTERVAL, limits::LONGEST_SPAN);
        let finish_within = finish_within
            .map(|span| within(&field("finish_within"), span, least, most))
            .transpose()?;
        let on = on.map_or_else(
            || Notify::usual_occasions(finish_within),
            BTreeSet::from_iter,
        );
        check_occasions(&field("on"), &on, finish_within.is_some())?;

        let url = checked_credential(&field("url"), url)?;
        let Some(format) = format.or(implied_format(&url, to.is_some())) else {
            let message = "is required when `url` is a secret: webhook, email, slack, dingtalk, wecom or feishu";
            return Err(FieldError::new(&field("format"), message));
        };
        if let Value::Plain(url) = &url {
            check_notify_url(url, format)
                .map_err(|message| FieldError::new(&field("url"), message))?;
        }
        if sign.is_some() && !matches!(format, Format::Webhook | Format::DingTalk | Format::Feishu)
        {
            let message = "applies only to webhook, dingtalk and feishu";
            return Err(FieldError::new(&field("sign"), message));
        }

        let to = to.unwrap_or_default();
        check::at_most(&field("to"), to.len(), limits::RECIPIENTS, "addresses")?;
        check_mailboxes(&field("to"), &to, format)?;
        check_mailboxes(&field("from"), from.as_slice(), format)?;
        let sign = sign
            .map(|sign| checked_credential(&field("sign"), sign))
            .transpose()?;
        if let (Some(Value::Plain(key)), Format::Webhook) = (&sign, format) {
            signing_keys(key).map_err(|fault| FieldError::new(&field("sign"), fault))?;
        }
        let headers = checked_headers(&field("headers"), headers, format)?;
        Ok(Notify {
            destination: Arc::new(Destination {
                url,
                format,
                sign,
                from,
                to,
                headers,
            }),
            on,
            finish_within,
        })
    }
}

fn checked_headers(
    field: &str,
    headers: Option<BTreeMap<String, ValueDoc>>,
    format: Format,
) -> Result<BTreeMap<String, Value>, FieldError> {
    let headers = checked_table(field, headers)?;
    if format == Format::Email && !headers.is_empty() {
        return Err(FieldError::new(field, "does not apply to e-mail"));
    }
    let set_here = [&SIGNATURE_HEADERS[..], &["content-type"]].concat();
    check_headers(field, &headers, limits::NOTIFY_HEADERS, &set_here)?;
    let bytes = headers
        .iter()
        .map(|(name, value)| name.len() + value.size());
    check::at_most(field, bytes.sum(), limits::NOTIFY_URL_BYTES, "bytes in all")?;
    Ok(headers)
}

/// Refuses a set of occasions of which one could never arise, or that leaves the deadline unused.
fn check_occasions(
    field: &str,
    on: &BTreeSet<Occasion>,
    has_deadline: bool,
) -> Result<(), FieldError> {
    let message = if on.is_empty() {
        "must name at least one occasion"
    } else if on.contains(&Occasion::Late) && !has_deadline {
        "`late` needs `finish_within`"
    } else if !on.contains(&Occasion::Late) && has_deadline {
        "must hold `late`, or `finish_within` has no effect"
    } else if on.contains(&Occasion::Recovered) && !on.iter().any(|each| each.is_trouble()) {
        "`recovered` follows an alert, so it needs `failed`, `lost`, `skipped` or `late`"
    } else {
        return Ok(());
    };
    Err(FieldError::new(field, message))
}

/// Checks a URL or a signing key, and trims the spaces that pasting may have added.
fn checked_credential(field: &str, value: ValueDoc) -> Result<Value, FieldError> {
    match value.checked(field)? {
        Value::Plain(text) => {
            check::filled(field, &text)?;
            check::at_most(field, text.len(), limits::NOTIFY_URL_BYTES, "bytes")?;
            Ok(text.trim().into())
        }
        secret @ Value::Secret(_) => Ok(secret),
    }
}

/// The format that follows from the URL and the recipients. A secret URL implies none, and nothing
/// is assumed for it: a chat answers a body of the wrong format with status 200, so alerts would be
/// lost unnoticed.
fn implied_format(url: &Value, has_recipients: bool) -> Option<Format> {
    let url = match url {
        _ if has_recipients => return Some(Format::Email),
        Value::Secret(_) => return None,
        Value::Plain(text) => Url::parse(text).ok(),
    };
    let host = url.as_ref().and_then(Url::host_str);
    Some(
        match CHAT_HOSTS.iter().find(|(known, _)| Some(*known) == host) {
            Some((_, format)) => *format,
            None if url.is_some_and(|url| url.scheme().starts_with("smtp")) => Format::Email,
            None => Format::Webhook,
        },
    )
}

/// Checks that alerts in `format` can be sent to this URL. The error leaves the URL out, since it
/// may be or hold a password.
pub fn check_notify_url(text: &str, format: Format) -> Result<Url, String> {
    if text == HIDDEN {
        return Err(format!(
            "holds {HIDDEN} in place of a value; export with an admin token"
        ));
    }
    let schemes = match format {
        Format::Email => ["smtp", "smtps"],
        _ => ["http", "https"],
    };
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    if !schemes.contains(&&*scheme.to_ascii_lowercase()) {
        return Err(format!(
            "must start with {}:// or {}://",
            schemes[0], schemes[1]
        ));
    }
    let url = Url::parse(text).map_err(|error| format!("is not a URL: {error}"))?;
    let fault = match (url.scheme(), url.query()) {
        _ if !url.has_host() => "names no host",
        ("http" | "https", _) => return Ok(url),
        _ if url.path().len() > 1 || url.fragment().is_some() => {
            "has a path; in a password write / as %2F, # as %23 and ? as %3F"
        }
        (_, None) => return Ok(url),
        ("smtp", Some("tls=off")) if url.username().is_empty() => return Ok(url),
        ("smtp", Some("tls=off")) => "would send its password without TLS",
        _ => "takes no query but ?tls=off, with smtp://",
    };
    Err(fault.to_owned())
}

/// Checks `to` or `from`, which e-mail requires and the other formats refuse.
fn check_mailboxes(field: &str, addresses: &[String], format: Format) -> Result<(), FieldError> {
    if format == Format::Email && addresses.is_empty() {
        return Err(FieldError::new(field, "is required for e-mail"));
    }
    if format != Format::Email && !addresses.is_empty() {
        return Err(FieldError::new(field, "applies only to e-mail"));
    }
    for address in addresses {
        check::label(field, address)?;
        if address.parse::<Mailbox>().is_err() {
            let message = format!("{address:?} is not one e-mail address");
            return Err(FieldError::new(field, message));
        }
    }
    Ok(())
}

/// Written by hand, since serde's untagged enums lose the path and the cause of an error inside a
/// table.
impl<'de> Deserialize<'de> for NotifyListDoc {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<NotifyListDoc, D::Error> {
        from.deserialize_any(ListVisitor)
    }
}

struct ListVisitor;

impl<'de> Visitor<'de> for ListVisitor {
    type Value = NotifyListDoc;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table with a `url`, or a list of them")
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<NotifyListDoc, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(table)).map(NotifyListDoc::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<NotifyListDoc, A::Error> {
        Deserialize::deserialize(SeqAccessDeserializer::new(list)).map(NotifyListDoc::Many)
    }
}
