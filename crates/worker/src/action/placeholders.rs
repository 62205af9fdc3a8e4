//! Fills in `${QUORATE_*}` in an HTTP job's URL, headers and body.
//!
//! A value is escaped for its place, so it stays one value whatever it holds. It is never searched
//! for further placeholders.

use std::borrow::Cow;

use anyhow::ensure;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use quorate_api::attempt::{CALLBACK, INPUTS, PAYLOAD, placeholders, split_after_host};
use quorate_model::limits::{FILLED_BODY_BYTES, FILLED_HEAD_BYTES};
use quorate_protocol::Grant;
use serde::de::IgnoredAny;

use crate::inputs::{Inputs, NO_INPUTS};
use crate::metadata::{self, ESCAPED_IN_HEADERS};

/// All but RFC 3986's unreserved characters.
const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Escaping {
    /// For a path, a query or a form.
    Url,
    Header,
    Json,
    Xml,
    None,
}

/// Fills in one part of a request, either its head or its body, within the limit for that part.
pub(super) struct Filler<F> {
    value_of: F,
    part: &'static str,
    limit: usize,
    added: usize,
}

/// Looks up an attempt's variables. One that does not apply is empty, as it is for a command.
pub(super) fn variables<'a>(
    grant: &'a Grant,
    worker: &'a str,
    inputs: Option<&'a Inputs>,
    callback: Option<&'a str>,
) -> impl Fn(&str) -> Cow<'a, str> {
    move |name| match name {
        INPUTS => inputs.map_or(NO_INPUTS, Inputs::json).into(),
        CALLBACK => callback.unwrap_or_default().into(),
        PAYLOAD => grant.payload.as_deref().unwrap_or_default().into(),
        _ => {
            let field = metadata::fields(grant, worker).find(|field| field.variable == name);
            let value = field.and_then(|field| field.value);
            value.map_or("".into(), |value| value.to_string().into())
        }
    }
}

impl Escaping {
    /// This goes by what the job's author wrote, so no value can change how a body is read.
    pub(super) fn of_body(template: &str, content_type: Option<&str>) -> Escaping {
        let media_type = content_type.and_then(|text| text.split(';').next());
        match media_type.unwrap_or_default().trim().to_ascii_lowercase() {
            name if name == "application/x-www-form-urlencoded" => Escaping::Url,
            name if name.ends_with("xml") || name == "text/html" => Escaping::Xml,
            name if name.ends_with("json") || is_json(&with_samples(template)) => Escaping::Json,
            _ => Escaping::None,
        }
    }
}

/// Whether it is a JSON object or array.
pub(super) fn is_json(body: &str) -> bool {
    body.trim_start().starts_with(['{', '[']) && serde_json::from_str::<IgnoredAny>(body).is_ok()
}

/// Puts values that are valid both inside and outside a JSON string in place of the placeholders.
fn with_samples(template: &str) -> String {
    let (mut text, mut done) = (String::new(), 0);
    for (place, name) in placeholders(template) {
        let sample = if name == INPUTS { NO_INPUTS } else { "1" };
        text.extend([&template[done..place.start], sample]);
        done = place.end;
    }
    text + &template[done..]
}

impl<'a, F: Fn(&str) -> Cow<'a, str>> Filler<F> {
    pub(super) fn for_head(value_of: F) -> Filler<F> {
        Filler {
            value_of,
            part: "URL and headers",
            limit: FILLED_HEAD_BYTES,
            added: 0,
        }
    }

    pub(super) fn for_body(value_of: F) -> Filler<F> {
        Filler {
            part: "body",
            limit: FILLED_BODY_BYTES,
            ..Filler::for_head(value_of)
        }
    }

    pub(super) fn fill_url<'t>(&mut self, url: &'t str) -> anyhow::Result<Cow<'t, str>> {
        let (host, template) = split_after_host(url);
        let Cow::Owned(filled) = self.fill(template, Escaping::Url)? else {
            return Ok(url.into());
        };
        // No escape protects these, since URL parsers take %2E for a dot too.
        ensure!(
            dot_segments(&filled) == dot_segments(template),
            "a placeholder would make a part of the URL's path . or .., which leads to another path"
        );
        Ok(format!("{host}{filled}").into())
    }

    pub(super) fn fill<'t>(
        &mut self,
        template: &'t str,
        escaping: Escaping,
    ) -> anyhow::Result<Cow<'t, str>> {
        let (mut filled, mut done, mut in_string) = (String::new(), 0, false);
        for (place, name) in placeholders(template) {
            let literal = &template[done..place.start];
            filled.push_str(literal);
            in_string = ends_in_string(literal, in_string);
            let (value, start) = ((self.value_of)(name), filled.len());
            match escaping {
                Escaping::Url => filled.extend(utf8_percent_encode(&value, ESCAPED_IN_URLS)),
                Escaping::Header => filled.extend(utf8_percent_encode(&value, ESCAPED_IN_HEADERS)),
                Escaping::Json if in_string => {
                    let quoted = serde_json::to_string(&value)?;
                    filled.push_str(&quoted[1..quoted.len() - 1]);
                }
                Escaping::Json if name == INPUTS || is_number(&value) => filled.push_str(&value),
                Escaping::Json => filled.push_str(&serde_json::to_string(&value)?),
                Escaping::Xml => push_xml(&mut filled, &value),
                Escaping::None => filled.push_str(&value),
            }
            self.added += filled.len() - start;
            ensure!(
                self.added <= self.limit,
                "with ${{{name}}}, placeholders add more than {} bytes to the {}",
                self.limit,
                self.part
            );
            done = place.end;
        }
        Ok(match done {
            0 => template.into(),
            _ => (filled + &template[done..]).into(),
        })
    }
}

/// Whether a JSON string is open after this piece of JSON, given whether one was before it.
fn ends_in_string(json: &str, mut in_string: bool) -> bool {
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            _ => {}
        }
    }
    in_string
}

fn is_number(text: &str) -> bool {
    text.parse::<serde_json::Number>().is_ok()
}

fn push_xml(xml: &mut String, text: &str) {
    for character in text.chars() {
        match character {
            '&' => xml.push_str("&amp;"),
            '<' => xml.push_str("&lt;"),
            '>' => xml.push_str("&gt;"),
            '"' => xml.push_str("&quot;"),
            '\'' => xml.push_str("&#39;"),
            other => xml.push(other),
        }
    }
}

fn dot_segments(after_host: &str) -> usize {
    let path = after_host.split(['?', '#']).next().unwrap_or_default();
    let path = path.to_ascii_lowercase().replace("%2e", ".");
    let segments = path.split(['/', '\\']);
    segments.filter(|each| matches!(*each, "." | "..")).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn body(template: &str, content_type: Option<&str>, value: &str) -> String {
        let mut filler = Filler::for_body(|_| value.into());
        let escaping = Escaping::of_body(template, content_type);
        filler.fill(template, escaping).unwrap().into()
    }

    fn url(template: &str, value: &str) -> anyhow::Result<String> {
        let filled = Filler::for_head(|_| value.into()).fill_url(template);
        filled.map(Into::into)
    }

    proptest! {
        #[test]
        fn any_value_comes_back_whole_from_json_a_form_and_a_query(value in "(?s).*[^0-9]") {
            let template = r#"{"a\"": "<${QUORATE_JOB}>", "b\\": ${QUORATE_JOB}}"#;
            let parsed: serde_json::Value = body(template, None, &value).parse().unwrap();
            prop_assert_eq!(parsed, json!({ "a\"": format!("<{value}>"), "b\\": value }));

            let form = body("a=${QUORATE_JOB}", Some("application/x-www-form-urlencoded"), &value);
            let pairs = Vec::from_iter(url::form_urlencoded::parse(form.as_bytes()));
            prop_assert_eq!(&pairs, &[("a".into(), value.as_str().into())]);

            let filled = url("http://app.example?a=${QUORATE_JOB}", &value).unwrap();
            let filled: url::Url = filled.parse().unwrap();
            prop_assert_eq!(Vec::from_iter(filled.query_pairs()), pairs);
        }
    }

    #[test]
    fn a_body_is_escaped_as_its_type_or_else_its_shape_says() {
        for (template, content_type, value, expected) in [
            ("[${QUORATE_SHARD}]", None, "7", "[7]"),
            ("[${QUORATE_SHARD_PARAM}]", None, "007", r#"["007"]"#),
            ("[${QUORATE_SHARD_PARAM}]", None, "1,2", r#"["1,2"]"#),
            ("${QUORATE_INPUTS}", None, r#"{"a":1}"#, r#"{"a":1}"#),
            (
                r#"["${QUORATE_INPUTS}"]"#,
                None,
                r#"{"a":1}"#,
                r#"["{\"a\":1}"]"#,
            ),
            (
                "${QUORATE_JOB}",
                Some("Application/LD+JSON; charset=utf-8"),
                "a",
                r#""a""#,
            ),
            (
                "<a>${QUORATE_JOB}</a>",
                Some("text/xml"),
                "<&>",
                "<a>&lt;&amp;&gt;</a>",
            ),
            (
                "${QUORATE_JOB} ${HOME}",
                None,
                "\"${QUORATE_RUN}",
                "\"${QUORATE_RUN} ${HOME}",
            ),
        ] {
            assert_eq!(body(template, content_type, value), expected);
        }
    }

    #[test]
    fn a_value_cannot_lead_to_another_path_or_server() {
        let template = "http://app.example/a/../b/${QUORATE_JOB}/c";
        assert_eq!(
            url(template, "../x?").unwrap(),
            "http://app.example/a/../b/..%2Fx%3F/c"
        );
        for value in [".", ".."] {
            let error = url(template, value).unwrap_err();
            assert!(error.to_string().contains("another path"));
        }
        // Only a job that an earlier release stored can be like this.
        let stored = "http://${QUORATE_JOB}@app.example/";
        assert_eq!(url(stored, "a").unwrap(), stored);
    }
}
