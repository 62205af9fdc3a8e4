//! Sends any number of items in parts, and holds only one part in memory.

use quorate_api::wire::Counts;
use quorate_client::Request;
use quorate_model::limits::{REQUEST_BYTES, TIMERS_PER_REQUEST};
use serde::Serialize;

use crate::error::forget_place;
use crate::{Client, Error};

pub(crate) struct PartLimit {
    items: usize,
    bytes: usize,
}

/// This is less than a request may hold, since firing waits while a part of jobs is applied.
pub(crate) const JOBS: PartLimit = PartLimit {
    items: 2000,
    bytes: 1 << 20,
};
pub(crate) const TIMERS: PartLimit = PartLimit {
    items: TIMERS_PER_REQUEST,
    bytes: REQUEST_BYTES,
};

pub(crate) async fn send<T, D: Serialize>(
    client: &Client,
    request: impl Fn() -> Result<Request, Error>,
    mut items: impl Iterator<Item = T>,
    document: fn(&T) -> &D,
    limit: PartLimit,
) -> Result<Counts, Error> {
    let mut encode_next = || {
        let encoded = serde_json::to_vec(document(&items.next()?));
        Some(encoded.expect("documents have only text as keys"))
    };
    let (mut total, mut written, mut next) = (Counts::default(), 0, encode_next());
    while next.is_some() {
        let (mut body, mut count) = (Vec::new(), 0);
        // An item that is larger than a part goes alone, for the cluster to judge.
        while let Some(item) = next.take_if(|item| {
            count == 0
                || (count < limit.items && body.len() + item.len() + ",]".len() <= limit.bytes)
        }) {
            body.push(if count == 0 { b'[' } else { b',' });
            body.extend(item);
            (count, next) = (count + 1, encode_next());
        }
        body.push(b']');
        let sent = client.send::<Counts>(request()?.body(body)).await;
        let part = sent.map_err(|cause| failure(written, cause))?;
        total.created += part.created;
        total.updated += part.updated;
        total.unchanged += part.unchanged;
        total.warnings.extend(part.warnings);
        written += count;
    }
    Ok(total)
}

fn failure(written: usize, mut cause: Error) -> Error {
    let index = match &mut cause {
        Error::Refused { problem, .. } => forget_place(problem).map(|place| written + place),
        _ => None,
    };
    let cause = Box::new(cause);
    Error::Bulk {
        written,
        index,
        cause,
    }
}
