//! Named sets of days.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Extension, Json};
use quorate_api::document::CalendarDoc;
use quorate_api::wire::Page;
use quorate_engine::Apply;
use quorate_model::Key;

use super::apply::{commit, status_of};
use crate::server::api::context::{Authorized, Reply};
use crate::server::api::error::{Error, Result};
use crate::server::api::extract::{Body, Path};
use crate::server::cluster::write;

/// The calendars, by namespace and name
#[utoipa::path(get, path = "/v1/calendars", tag = "calendars", responses((status = 200, body = Page<CalendarDoc>)))]
pub(super) async fn list_calendars(Extension(context): Authorized) -> Reply<Page<CalendarDoc>> {
    context
        .read(|context, state| {
            let (namespace, after) = (context.namespaces()?, context.cursor::<Key>()?);
            let calendars = state.calendars().filter(|(key, _)| {
                Some(*key) > after.as_ref()
                    && namespace.as_ref().is_none_or(|only| *only == key.namespace)
            });
            context.page(calendars, |(key, calendar)| {
                (
                    key,
                    16 * (calendar.add.len() + calendar.remove.len()) as u64,
                    CalendarDoc::from_calendar(key, calendar),
                )
            })
        })
        .await
}

/// A calendar
#[utoipa::path(get, path = "/v1/calendars/{name}", tag = "calendars", params(("name" = String, Path)), responses((status = 200, body = CalendarDoc)))]
pub(super) async fn get_calendar(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<CalendarDoc> {
    context
        .read(move |context, state| {
            let key = context.key(&name)?;
            let calendar = state
                .calendar(&key)
                .ok_or_else(|| Error::not_found(format!("there is no calendar named \"{key}\"")))?;
            Ok(Json(CalendarDoc::from_calendar(&key, calendar)))
        })
        .await
}

/// Create or change a calendar, which reschedules its jobs
#[utoipa::path(put, path = "/v1/calendars/{name}", tag = "calendars", params(("name" = String, Path)), request_body = CalendarDoc,
    responses((status = 200, body = CalendarDoc), (status = 201, description = "It is new", body = CalendarDoc)))]
pub(super) async fn put_calendar(
    Extension(context): Authorized,
    Path(name): Path<String>,
    body: Body,
) -> Result<(StatusCode, Json<CalendarDoc>)> {
    let mut doc: CalendarDoc = body.json()?;
    context.name_in_url(&name, &mut doc.name, &mut doc.namespace)?;
    let (key, calendar) = doc.into_calendar(&context.namespace()?)?;
    context.check_access(&key.namespace)?;
    let stored = CalendarDoc::from_calendar(&key, &calendar);
    let applied = commit(
        &context,
        Apply {
            calendars: vec![(key, Arc::new(calendar))],
            ..Apply::default()
        },
    )
    .await?;
    Ok((status_of(&applied.calendars), Json(stored)))
}

/// Delete a calendar that no job uses
#[utoipa::path(delete, path = "/v1/calendars/{name}", tag = "calendars", params(("name" = String, Path)), responses((status = 204)))]
pub(super) async fn delete_calendar(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    context
        .write(write::delete_calendar(context.key(&name)?))
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
