//! A job's definition and its changes as the API shows them, which depends on who reads.

use quorate_api::document::{HIDDEN, JobDoc, NamespaceDoc, NotifyListDoc, ValueDoc};
use quorate_api::wire::{self, Stamp};
use quorate_engine::{Change, ChangeKind};
use quorate_model::{Namespace, Spec};

use crate::server::auth::{Permission, Principal};

/// Every definition that leaves the API comes from here, so no secret reaches a lesser role.
pub(super) fn definition(reader: &Principal, spec: &Spec, paused: Option<bool>) -> JobDoc {
    let mut doc = JobDoc {
        paused,
        ..JobDoc::full(spec, false)
    };
    if !reader.may(Permission::WriteAnyJob) {
        hide_credentials(&mut doc.notify);
        let headers = doc.http.as_mut().and_then(|http| {
            http.url = without_password(&http.url);
            if let Some(ValueDoc::Plain(proxy)) = &mut http.proxy {
                *proxy = without_password(proxy);
            }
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

pub(super) fn namespace(reader: &Principal, name: &str, settings: &Namespace) -> NamespaceDoc {
    let mut doc = NamespaceDoc::from_settings(name, settings);
    if !reader.may(Permission::WriteAnyJob) {
        hide_credentials(&mut doc.notify);
    }
    doc
}

fn hide_credentials(notify: &mut Option<NotifyListDoc>) {
    for text in notify.iter_mut().flat_map(NotifyListDoc::credentials) {
        *text = HIDDEN.into();
    }
}

pub(super) fn has_hidden_credentials(mut notify: Option<NotifyListDoc>) -> bool {
    (notify.iter_mut().flat_map(NotifyListDoc::credentials)).any(|text| text == HIDDEN)
}

/// Many services take a token as the user name or in the query, so those are hidden too.
fn without_password(text: &str) -> String {
    let (address, query) = text.split_once('?').unzip();
    let address = address.unwrap_or(text);
    let Ok(mut url) = url::Url::parse(address) else {
        return HIDDEN.into();
    };
    let address = match url.username().is_empty() && url.password().is_none() {
        true => address.into(),
        false => match url.set_password(None).and(url.set_username(HIDDEN)) {
            Ok(()) => String::from(url),
            Err(()) => return HIDDEN.into(),
        },
    };
    let Some(query) = query else { return address };
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some((name, _)) => format!("{name}={HIDDEN}"),
        None => HIDDEN.into(),
    });
    format!("{address}?{}", Vec::from_iter(pairs).join("&"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_only_its_address_and_the_names_in_its_query() {
        for (url, shown) in [
            ("http://app/run", "http://app/run"),
            ("http://app/run?key=a?b&c", "http://app/run?key=*&*"),
            ("http://ada:pw@app/run?key=1", "http://*@app/run?key=*"),
        ] {
            assert_eq!(without_password(url).replace(HIDDEN, "*"), shown);
        }
    }
}
