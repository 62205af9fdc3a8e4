//! A job's `notify` as written: one destination, or a list of them.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use lettre::message::Mailbox;
use quorate_model::{Destination, Format, Notify, Occasion, Span, Value, limits};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::check::{self, within};
use super::{Invalid, ValueDoc, optional_text, value};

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
#[schema(as = Notify)]
pub struct NotifyDoc {
    /// Starts with `http://` or `https://`, or for e-mail with `smtp://` or `smtps://`.
    pub url: ValueDoc,
    /// Default: by the URL. It must be given if that is a secret, unless `to` is.
    #[serde(
        default,
        deserialize_with = "value::any_case",
        skip_serializing_if = "Option::is_none"
    )]
    pub format: Option<Format>,
    /// Default: `failed` and `lost`, and with `finish_within` also `late` and `skipped`.
    #[serde(
        default,
        deserialize_with = "value::variants",
        skip_serializing_if = "Option::is_none"
    )]
    pub on: Option<Vec<Occasion>>,
    /// A run that is unfinished this long after its due time is `late`.
    #[serde(
        default,
        with = "optional_text",
        skip_serializing_if = "Option::is_none"
    )]
    #[schema(value_type = Option<String>, example = "4h")]
    pub finish_within: Option<Span>,
    /// The signing key of a DingTalk or Feishu robot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<ValueDoc>,
    /// The sender of e-mail.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The recipients of e-mail.
    #[serde(
        default,
        deserialize_with = "value::one_or_list",
        skip_serializing_if = "Option::is_none"
    )]
    pub to: Option<Vec<String>>,
}

impl NotifyListDoc {
    pub fn of(list: &[Notify]) -> Option<NotifyListDoc> {
        match list {
            [] => None,
            [one] => Some(NotifyListDoc::One(Box::new(NotifyDoc::of(one)))),
            many => Some(NotifyListDoc::Many(
                many.iter().map(NotifyDoc::of).collect(),
            )),
        }
    }

    /// What only an admin may read: a chat's URL is its password.
    pub fn credentials(&mut self) -> impl Iterator<Item = &mut String> {
        let all = match self {
            NotifyListDoc::One(one) => std::slice::from_mut(&mut **one),
            NotifyListDoc::Many(many) => many,
        };
        let values = all
            .iter_mut()
            .flat_map(|doc| doc.sign.iter_mut().chain([&mut doc.url]));
        values.filter_map(|value| match value {
            ValueDoc::Plain(text) => Some(text),
            ValueDoc::Secret { .. } => None,
        })
    }

    pub(super) fn checked(self) -> Result<Box<[Notify]>, Invalid> {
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

impl NotifyDoc {
    fn of(notify: &Notify) -> NotifyDoc {
        let destination = Destination::clone(&notify.destination);
        let usual = notify.on == Notify::usual_occasions(notify.finish_within);
        let evident = evident_format(&destination.url, !destination.to.is_empty());
        NotifyDoc {
            url: destination.url.into(),
            format: Some(destination.format).filter(|format| Some(*format) != evident),
            on: (!usual).then(|| notify.on.iter().copied().collect()),
            finish_within: notify.finish_within,
            sign: destination.sign.map(Into::into),
            from: destination.from,
            to: Some(destination.to).filter(|to| !to.is_empty()),
        }
    }

    fn checked(self, place: &str) -> Result<Notify, Invalid> {
        let field = |name: &str| format!("{place}.{name}");
        let (least, most) = (limits::SHORTEST_INTERVAL, limits::LONGEST_SPAN);
        let finish_within = (self.finish_within)
            .map(|span| within(&field("finish_within"), span, least, most))
            .transpose()?;
        let on = match &self.on {
            Some(on) => BTreeSet::from_iter(on.iter().copied()),
            None => Notify::usual_occasions(finish_within),
        };
        let fault = match (on.contains(&Occasion::Late), finish_within) {
            _ if on.is_empty() => "must name at least one occasion",
            (true, None) => "`late` needs `finish_within`",
            (false, Some(_)) => "must hold `late`, or `finish_within` has no effect",
            _ if on.contains(&Occasion::Recovered) && !on.iter().any(|each| each.is_trouble()) => {
                "`recovered` follows an alert, so it needs `failed`, `lost`, `skipped` or `late`"
            }
            _ => {
                return Ok(Notify {
                    destination: Arc::new(self.destination(&field)?),
                    on,
                    finish_within,
                });
            }
        };
        Err(Invalid::new(&field("on"), fault))
    }

    fn destination(self, field: &dyn Fn(&str) -> String) -> Result<Destination, Invalid> {
        let text = |name: &str, value: ValueDoc| match value.checked(&field(name))? {
            Value::Plain(text) => {
                check::filled(&field(name), &text)?;
                check::at_most(&field(name), text.len(), limits::NOTIFY_URL_BYTES, "bytes")?;
                Ok::<_, Invalid>(Value::from(text.trim()))
            }
            secret => Ok(secret),
        };
        let url = text("url", self.url)?;
        let format = self.format.or(evident_format(&url, self.to.is_some()));
        let format = format.ok_or_else(|| {
            let message = "is required when `url` is a secret: webhook, email, slack, dingtalk, wecom or feishu";
            Invalid::new(&field("format"), message)
        })?;
        if let Value::Plain(url) = &url {
            check_notify_url(url, format)
                .map_err(|message| Invalid::new(&field("url"), message))?;
        }
        if self.sign.is_some() && !matches!(format, Format::DingTalk | Format::Feishu) {
            return Err(Invalid::new(
                &field("sign"),
                "applies only to dingtalk and feishu",
            ));
        }
        let to = self.to.unwrap_or_default();
        check::at_most(&field("to"), to.len(), limits::RECIPIENTS, "addresses")?;
        for (name, addresses) in [("to", &to[..]), ("from", self.from.as_slice())] {
            let field = field(name);
            match (format == Format::Email, addresses.is_empty()) {
                (true, true) => return Err(Invalid::new(&field, "is required for e-mail")),
                (false, false) => return Err(Invalid::new(&field, "applies only to e-mail")),
                _ => addresses
                    .iter()
                    .try_for_each(|address| check_mailbox(&field, address))?,
            }
        }
        Ok(Destination {
            url,
            format,
            sign: self.sign.map(|sign| text("sign", sign)).transpose()?,
            from: self.from,
            to,
        })
    }
}

/// A chat answers a body of the wrong shape with status 200, so its form must not be left to chance.
fn evident_format(url: &Value, has_recipients: bool) -> Option<Format> {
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

/// The messages leave the URL out, since it may be or hold a password.
pub fn check_notify_url(text: &str, format: Format) -> Result<Url, String> {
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

fn check_mailbox(field: &str, address: &str) -> Result<(), Invalid> {
    check::label(field, address)?;
    let refusal = |_| Invalid::new(field, format!("{address:?} is not one e-mail address"));
    address.parse::<Mailbox>().map(drop).map_err(refusal)
}

/// Unlike an untagged enum, this keeps the place and the cause of a mistake within a table.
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
