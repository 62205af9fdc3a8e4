//! The API's answers: one body, or a list in pages.
//!
//! Both keep the JSON as the node sent it, so `--json` prints fields that this version does not
//! know. That also keeps the code that awaits the network free of type parameters, so it is
//! compiled once.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use quorate_api::wire::Stamp;
use quorate_client::{Client, Request};
use quorate_model::limits;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::cli::output;

pub(crate) struct Answer {
    body: Box<RawValue>,
    as_json: bool,
}

impl Answer {
    pub(super) fn new(body: Box<RawValue>, as_json: bool) -> Answer {
        Answer { body, as_json }
    }

    /// Prints the body if `--json` was given, and otherwise has `as_text` print it. Returns it
    /// parsed.
    pub(crate) fn print<T: DeserializeOwned>(
        self,
        as_text: impl FnOnce(&T) -> Result<()>,
    ) -> Result<T> {
        let parsed = self.print_if_json()?;
        if !self.as_json {
            as_text(&parsed)?;
        }
        Ok(parsed)
    }

    /// As `print`, for a command that must make more requests before it can print text.
    pub(crate) fn print_if_json<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = parse(&self.body)?;
        if self.as_json {
            output::print_json(&self.body)?;
        }
        Ok(parsed)
    }
}

/// Follows a list's cursor to its end, or to a limit.
pub(crate) struct Pages<'a> {
    client: &'a Client,
    request: Request,
    remaining: usize,
    cursor: Option<String>,
    started: bool,
    complete_since: CompleteSince,
}

/// Only a list of runs has this field, and there it is null unless some runs are gone.
type CompleteSince = Option<Option<Stamp>>;

#[derive(Deserialize)]
struct RawPage {
    items: Vec<Box<RawValue>>,
    next: Option<String>,
    #[serde(default, deserialize_with = "even_if_null")]
    complete_since: CompleteSince,
}

fn even_if_null<'de, D: Deserializer<'de>>(field: D) -> Result<CompleteSince, D::Error> {
    Option::deserialize(field).map(Some)
}

impl Pages<'_> {
    pub(super) fn new(client: &Client, request: Request, limit: Option<NonZeroUsize>) -> Pages<'_> {
        Pages {
            client,
            request,
            remaining: limit.map_or(usize::MAX, NonZeroUsize::get),
            cursor: None,
            started: false,
            complete_since: None,
        }
    }

    pub(crate) async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>> {
        let items = self.next_raw().await?;
        (items.map(|items| items.iter().map(|item| parse(item)).collect())).transpose()
    }

    pub(crate) async fn all<T: DeserializeOwned>(mut self) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(items) = self.next().await? {
            all.extend(items);
        }
        Ok(all)
    }

    /// Prints all the pages as one JSON object, a page at a time.
    pub(crate) async fn print_json(&mut self) -> Result<()> {
        let (mut text, mut separator) = (r#"{"items":["#.to_owned(), "\n");
        while let Some(items) = self.next_raw().await? {
            for item in items {
                text += std::mem::replace(&mut separator, ",\n");
                text += &output::json_text(&item)?;
            }
            output::write_raw(std::mem::take(&mut text).as_bytes())?;
        }
        text += &format!("\n],\"next\":{}", output::json_text(&self.cursor)?);
        if let Some(time) = self.complete_since {
            text += &format!(",\"complete_since\":{}", output::json_text(&time)?);
        }
        output::write_raw(format!("{text}}}\n").as_bytes())
    }

    /// The time before which the pages so far may lack some runs.
    pub(crate) fn complete_since(&self) -> Option<Stamp> {
        self.complete_since.flatten()
    }

    /// Whether the limit left some items out.
    pub(crate) fn has_more(&self) -> bool {
        self.cursor.is_some()
    }

    async fn next_raw(&mut self) -> Result<Option<Vec<Box<RawValue>>>> {
        if self.remaining == 0 || (self.started && self.cursor.is_none()) {
            return Ok(None);
        }
        let request = self
            .request
            .clone()
            .query("limit", self.remaining.min(limits::PAGE_MOST));
        let request = request.query_if("cursor", self.cursor.as_ref());
        let page: RawPage = self.client.json(request).await?;
        self.remaining = self.remaining.saturating_sub(page.items.len());
        (self.cursor, self.started) = (page.next, true);
        // History may give up more while a long list is being read.
        self.complete_since = self.complete_since.max(page.complete_since);
        Ok(Some(page.items))
    }
}

fn parse<T: DeserializeOwned>(body: &RawValue) -> Result<T> {
    serde_json::from_str(body.get())
        .context("cannot read the node's answer; is it a much newer version?")
}
