//! A job's `http` as written, converted to and from the model's `Http`.

use std::collections::{BTreeMap, BTreeSet};

use http::{HeaderName, HeaderValue, Method};
use quorate_model::{Http, HttpOptions, Value, limits};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use url::Url;
use utoipa::ToSchema;

use super::action::{has_reserved_suffix, plain_text, set_by_quorate};
use super::error::FieldError;
use super::value::{SecretDoc, ValueDoc, checked_table, table_doc};
use super::{check, lenient};
use crate::attempt::{CALLBACK, CALLBACK_HEADER, placeholders, split_after_host};
use crate::signing::SIGNATURE_HEADERS;

/// The worker sets these on every call, beside those for its variables.
const RESERVED_HEADERS: [&str; 3] = ["content-length", "transfer-encoding", "idempotency-key"];

/// An HTTP call.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a `url`")]
#[schema(as = Http)]
pub struct HttpDoc {
    /// Starts with `http://` or `https://`.
    pub url: String,
    /// The request's method. Default: `POST`.
    pub method: Option<String>,
    /// The request's headers, in ASCII.
    pub headers: Option<BTreeMap<String, ValueDoc>>,
    /// The request's body. A timer's or a trigger's payload takes its place.
    pub body: Option<String>,
    /// Whether the body of a successful response is the attempt's result. It must then be JSON.
    /// Default: false.
    pub result: Option<bool>,
    /// Whether the `response` ends the attempt, or a later `callback` from the receiver. Default:
    /// `response`.
    #[serde(default, deserialize_with = "lenient::any_case")]
    pub complete: Option<Completion>,
    /// The statuses that count as success. Default: 200 to 299.
    pub success: Option<Vec<u16>>,
    /// The key that signs each call, as in Standard Webhooks.
    pub sign: Option<SecretDoc>,
    /// The certificates to trust in place of the system's, in PEM.
    pub ca: Option<SecretDoc>,
    /// The client's certificate and its key, in one PEM file.
    pub client_cert: Option<SecretDoc>,
    /// The URL of an HTTP proxy.
    pub proxy: Option<ValueDoc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Completion {
    Response,
    Callback,
}

impl HttpDoc {
    pub(super) const DEFAULT_METHOD: &str = "POST";

    pub(super) fn checked(self) -> Result<Http, FieldError> {
        let HttpDoc {
            url,
            method,
            headers,
            body,
            result,
            complete,
            success,
            sign,
            ca,
            client_cert,
            proxy,
        } = self;
        let url = url.trim();
        check_url(url)?;
        let secret = |field, doc: Option<SecretDoc>| doc.map(|it| it.checked(field)).transpose();
        let options = HttpOptions {
            callback: complete == Some(Completion::Callback),
            success: success
                .map(checked_statuses)
                .transpose()?
                .unwrap_or_default(),
            sign: secret("http.sign", sign)?,
            ca: secret("http.ca", ca)?,
            client_cert: secret("http.client_cert", client_cert)?,
            proxy: proxy.map(checked_proxy).transpose()?,
        };
        let result = result.unwrap_or(false);
        check_options(&options, url, result)?;
        let headers = checked_table("http.headers", headers)?;
        let mut set_here = Vec::from_iter(options.callback.then_some(CALLBACK_HEADER));
        set_here.extend(options.sign.iter().flat_map(|_| SIGNATURE_HEADERS));
        check_headers("http.headers", &headers, limits::HEADERS, &set_here)?;
        let texts = (headers.values().map(plain_text))
            .chain(body.as_deref())
            .chain([url]);
        let names_callback = texts
            .flat_map(placeholders)
            .any(|(_, name)| name == CALLBACK);
        if names_callback && !options.callback {
            let message = format!("must be \"callback\" for ${{{CALLBACK}}} to have a value");
            return Err(FieldError::new("http.complete", message));
        }
        Ok(Http {
            url: url.to_owned(),
            method: checked_method(method.as_deref().unwrap_or(HttpDoc::DEFAULT_METHOD))?,
            headers,
            body,
            result,
            options: (options != HttpOptions::default()).then(|| options.into()),
        })
    }
}

impl From<Http> for HttpDoc {
    fn from(http: Http) -> HttpDoc {
        let Http {
            url,
            method,
            mut headers,
            body,
            result,
            options,
        } = http;
        let HttpOptions {
            callback,
            success,
            sign,
            ca,
            client_cert,
            proxy,
        } = *options.unwrap_or_default();
        headers.retain(|name, _| !is_reserved_header(name));
        let secret = |name: Option<String>| name.map(|secret| SecretDoc { secret });
        HttpDoc {
            url,
            method: Some(method),
            headers: table_doc(headers),
            body,
            result: result.then_some(true),
            complete: callback.then_some(Completion::Callback),
            success: (!success.is_empty()).then(|| success.into_iter().collect()),
            sign: secret(sign),
            ca: secret(ca),
            client_cert: secret(client_cert),
            proxy: proxy.map(Into::into),
        }
    }
}

fn checked_method(method: &str) -> Result<String, FieldError> {
    let method = method.trim().to_ascii_uppercase();
    check::label("http.method", &method)?;
    if !(method.parse()).is_ok_and(|method: Method| method != Method::CONNECT) {
        let message = format!("{method:?} is not a method such as GET or POST");
        return Err(FieldError::new("http.method", message));
    }
    Ok(method)
}

fn checked_statuses(statuses: Vec<u16>) -> Result<BTreeSet<u16>, FieldError> {
    if statuses.is_empty() {
        return Err(FieldError::new(
            "http.success",
            "must list at least one status",
        ));
    }
    let each = |status| check::within("http.success", status, 200, 599);
    statuses.into_iter().map(each).collect()
}

fn checked_proxy(proxy: ValueDoc) -> Result<Value, FieldError> {
    match proxy.checked("http.proxy")? {
        Value::Plain(text) => {
            check::at_most("http.proxy", text.len(), limits::NOTIFY_URL_BYTES, "bytes")?;
            check_proxy_url(&text).map_err(|fault| FieldError::new("http.proxy", fault))?;
            Ok(text.trim().into())
        }
        secret @ Value::Secret(_) => Ok(secret),
    }
}

/// The error leaves the URL out, since it may hold a password.
pub fn check_proxy_url(text: &str) -> Result<Url, &'static str> {
    let is_proxy = |url: &Url| {
        matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.query().is_none()
    };
    let url = Url::parse(text.trim()).ok().filter(is_proxy);
    url.ok_or("is not the URL of an HTTP proxy, such as http://proxy.example.com:3128")
}

/// Refuses an option that would have no effect.
fn check_options(options: &HttpOptions, url: &str, result: bool) -> Result<(), FieldError> {
    let is_plain = !url[..5].eq_ignore_ascii_case("https");
    let (field, message) = match options {
        HttpOptions { callback: true, .. } if result => (
            "http.result",
            "cannot be set with `complete = \"callback\"`, where the callback sends the result",
        ),
        HttpOptions { ca: Some(_), .. } if is_plain => ("http.ca", "needs an https:// URL"),
        HttpOptions {
            client_cert: Some(_),
            ..
        } if is_plain => ("http.client_cert", "needs an https:// URL"),
        _ => return Ok(()),
    };
    Err(FieldError::new(field, message))
}

/// The error leaves the URL out, since it may hold a password.
fn check_url(text: &str) -> Result<(), FieldError> {
    let invalid = |message: String| FieldError::new("http.url", message);
    let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
    if !matches!(scheme.to_ascii_lowercase().as_str(), "http" | "https") {
        return Err(invalid("must start with http:// or https://".to_owned()));
    }
    if text.contains(char::is_control) {
        return Err(invalid("contains a control character".to_owned()));
    }
    if let Some((_, name)) = placeholders(split_after_host(text).0).next() {
        let rule = "a placeholder may be only in the path or the query";
        return Err(invalid(format!(
            "has ${{{name}}} in its user, host or port; {rule}"
        )));
    }
    let url = url::Url::parse(text).map_err(|error| invalid(format!("is not a URL: {error}")))?;
    match url.as_str().parse::<http::Uri>() {
        Ok(_) => Ok(()),
        Err(error) => Err(invalid(format!("cannot be requested: {error}"))),
    }
}

/// `set_here` names the headers that Quorate sets for this use, beside those that it always does.
pub(super) fn check_headers(
    table: &str,
    headers: &BTreeMap<String, Value>,
    most: usize,
    set_here: &[&str],
) -> Result<(), FieldError> {
    check::at_most(table, headers.len(), most, "headers")?;
    let mut seen = BTreeSet::new();
    for (name, value) in headers {
        let field = format!("{table}.{name}");
        let fault = if is_reserved_header(name)
            || set_here.iter().any(|it| it.eq_ignore_ascii_case(name))
        {
            return Err(set_by_quorate(&field));
        } else if HeaderName::try_from(name).is_err() {
            "is not a header name, which has only letters, digits and signs such as -"
        } else if HeaderValue::try_from(plain_text(value)).is_err() {
            "has a character that a header cannot carry, such as a line break"
        } else if !seen.insert(name.to_ascii_lowercase()) {
            "is given twice; header names ignore letter case"
        } else {
            continue;
        };
        return Err(FieldError::new(&field, fault));
    }
    Ok(())
}

fn is_reserved_header(name: &str) -> bool {
    RESERVED_HEADERS.contains(&name.to_ascii_lowercase().as_str())
        || has_reserved_suffix(&name.to_ascii_uppercase().replace('-', "_"))
}
