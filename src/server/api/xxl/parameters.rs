//! A call's parameters. Spring takes them from the query, a form or a multipart body alike.

use std::ops::Deref;

use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use quorate_api::wire::ProblemCode;
use quorate_import::xxl::form::Form;
use quorate_model::limits;

use crate::server::api::error::{Error, Result};
use crate::server::api::extract::Body;

/// The query as it came, since the API's checks are not shown it.
#[derive(Clone, Default)]
pub(super) struct RawQuery(pub String);

pub(super) struct Parameters(Form);

impl<S: Send + Sync> FromRequest<S> for Parameters {
    type Rejection = Error;

    async fn from_request(mut request: Request, state: &S) -> Result<Parameters> {
        let RawQuery(query) = request.extensions_mut().remove().unwrap_or_default();
        let headers = request.headers().clone();
        let body = Body::from_request(request, state).await?;
        read(&query, &headers, body.into_bytes())
            .await
            .map(Parameters)
    }
}

pub(super) async fn read(query: &str, headers: &HeaderMap, body: Bytes) -> Result<Form> {
    let mut form = Form::new();
    let kind = headers
        .get(header::CONTENT_TYPE)
        .and_then(|kind| kind.to_str().ok());
    let boundary = kind.and_then(|kind| multer::parse_boundary(kind).ok());
    let encoded = if boundary.is_some() { &[][..] } else { &body };
    if encoded.trim_ascii_start().starts_with(b"{") {
        let detail = "send the parameters as a form, as XXL-JOB takes them, and not as JSON";
        return Err(Error::new(ProblemCode::UnsupportedMediaType, detail));
    }
    for text in [query.as_bytes(), encoded] {
        for (name, value) in url::form_urlencoded::parse(text) {
            add(&mut form, &name, value.into())?;
        }
    }
    if let Some(boundary) = boundary {
        let invalid = |error: multer::Error| Error::new(ProblemCode::Invalid, error);
        let whole = futures_util::stream::iter([std::io::Result::Ok(body)]);
        let mut parts = multer::Multipart::new(whole, boundary);
        while let Some(part) = parts.next_field().await.map_err(invalid)? {
            let name = part.name().unwrap_or_default().to_owned();
            add(&mut form, &name, part.text().await.map_err(invalid)?)?;
        }
    }
    Ok(form)
}

fn add(form: &mut Form, name: &str, value: String) -> Result<()> {
    if form.len() == limits::XXL_PARAMETERS {
        let detail = format!("a call has at most {} parameters", limits::XXL_PARAMETERS);
        return Err(Error::new(ProblemCode::TooLarge, detail));
    }
    // Bytes that are not UTF-8 are read as this character, and a job would then get other text.
    if value.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::invalid(name, "it is not UTF-8"));
    }
    match *form.entry(name.into()).or_insert_with(|| value.clone()) == value {
        true => Ok(()),
        false => Err(Error::invalid(name, "it is given twice, with two values")),
    }
}

impl Deref for Parameters {
    type Target = Form;

    fn deref(&self) -> &Form {
        &self.0
    }
}

impl Parameters {
    /// Empty if it is not given.
    pub(super) fn text(&self, name: &str) -> &str {
        self.get(name).map_or("", |text| text.trim())
    }

    /// The first of these that is given, since versions name some differently.
    pub(super) fn number(&self, names: &[&str]) -> Result<Option<i64>> {
        let Some(name) = names.iter().find(|name| !self.text(name).is_empty()) else {
            return Ok(None);
        };
        let text = self.text(name);
        let invalid = |_| Error::invalid(name, format!("{text:?} is not a whole number"));
        text.parse().map(Some).map_err(invalid)
    }

    pub(super) fn id(&self, names: &[&str]) -> Result<u32> {
        let id = self.number(names)?.and_then(|id| u32::try_from(id).ok());
        id.ok_or_else(|| Error::invalid(names[0], "an id is required"))
    }

    /// The page that is asked for, of these items, and the count of all.
    pub(super) fn page_of<T>(&self, all: Vec<T>) -> Result<(impl Iterator<Item = T>, usize)> {
        let count = |names: &[&str], default| match self.number(names)? {
            None => Ok(default),
            Some(count) => {
                usize::try_from(count).map_err(|_| Error::invalid(names[0], "it is negative"))
            }
        };
        let (start, length) = (
            count(&["start", "offset"], 0)?,
            count(&["length", "pagesize"], 10)?,
        );
        let (total, most) = (all.len(), limits::JOBS_PER_REQUEST);
        // Programs ask for a huge page to get everything, and must not take a part for the whole.
        if length.min(total.saturating_sub(start)) > most {
            return Err(Error::invalid(
                "length",
                format!("a page has at most {most} items"),
            ));
        }
        Ok((all.into_iter().skip(start).take(length), total))
    }
}

/// As SQL's `LIKE '%part%'` in MySQL, which ignores letter case. `part` must be in lower case.
pub(super) fn mentions(text: &str, part: &str) -> bool {
    part.is_empty() || text.to_lowercase().contains(part)
}
