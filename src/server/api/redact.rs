//! A job's definition and its changes as the API shows them, which depends on who reads.

use quorate_api::document::{JobDoc, NotifyListDoc, ValueDoc};
use quorate_api::wire::{self, Stamp};
use quorate_engine::{Change, ChangeKind};
use quorate_model::Spec;

use crate::server::auth::{Permission, Principal};

/// Stands for a value that only an admin may read.
pub(super) const HIDDEN: &str = "**hidden**";

/// Every definition that leaves the API comes from here, so no secret reaches a lesser role.
pub(super) fn definition(reader: &Principal, spec: &Spec, paused: Option<bool>) -> JobDoc {
    let mut doc = JobDoc {
        paused,
        ..JobDoc::full(spec, false)
    };
    if !reader.may(Permission::WriteAnyJob) {
        for text in doc.notify.iter_mut().flat_map(NotifyListDoc::credentials) {
            *text = HIDDEN.into();
        }
        let headers = doc.http.as_mut().and_then(|http| {
            http.url = without_password(&http.url);
            http.headers.as_mut()
        });
        for table in doc.env.as_mut().into_iter().chain(headers) {
            // A secret's name gives nothing away, and tells an operator which file is wanted.
            let plain = |value: &&mut ValueDoc| matches!(value, ValueDoc::Plain(_));
            (table.values_mut().filter(plain)).for_each(|value| *value = HIDDEN.into());
        }
    }
    doc
}

/// Many services take a token as the user name, so that is hidden too.
fn without_password(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else {
        return HIDDEN.into();
    };
    if url.username().is_empty() && url.password().is_none() {
        return text.into();
    }
    let hidden = url.set_password(None).and(url.set_username(HIDDEN));
    hidden.map_or(HIDDEN.into(), |()| url.into())
}

pub(super) fn change(reader: &Principal, change: &Change) -> wire::Change {
    let mut shown = wire::Change {
        at: Stamp(change.at),
        by: change.by.to_string(),
        revision: change.revision,
        what: change.kind.label().into(),
        before: None,
        run: None,
        shard: None,
        from: None,
        through: None,
        count: None,
    };
    match &change.kind {
        ChangeKind::Edited { before } => {
            shown.before = Some(Box::new(definition(reader, before, None)))
        }
        ChangeKind::Resumed { from } => shown.from = from.map(Stamp),
        ChangeKind::Triggered(run) | ChangeKind::Cancelled(run) => {
            shown.run = Some(run.to_string())
        }
        ChangeKind::Rerun { run, shard } => {
            (shown.run, shown.shard) = (Some(run.to_string()), *shard)
        }
        ChangeKind::Released { holds: count } | ChangeKind::BackfillCancelled { count } => {
            shown.count = Some(*count)
        }
        ChangeKind::Backfilled {
            from,
            through,
            count,
        } => {
            (shown.from, shown.through, shown.count) =
                (Some(Stamp(*from)), Some(Stamp(*through)), Some(*count));
        }
        _ => {}
    }
    shown
}
