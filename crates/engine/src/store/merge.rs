//! Reads several sorted layers as one.

use std::cmp::Ordering;

use super::{ByteView, Order};

type Change = (ByteView, Option<ByteView>);
pub(super) type Source<'a> = Box<dyn Iterator<Item = Change> + 'a>;

/// Where several sources have a key, the first of them counts.
pub(super) fn merge(sources: Vec<Source<'_>>, order: Order) -> impl Iterator<Item = Change> {
    let mut sources = Vec::from_iter(sources.into_iter().map(Iterator::peekable));
    let compare = move |a: &ByteView, b: &ByteView| -> Ordering {
        match order {
            Order::Ascending => a.cmp(b),
            Order::Descending => b.cmp(a),
        }
    };
    std::iter::from_fn(move || {
        let heads = (sources.iter_mut().enumerate())
            .filter_map(|(index, source)| Some((index, &source.peek()?.0)));
        let (first, _) = heads.min_by(|a, b| compare(a.1, b.1))?;
        let change = sources[first].next()?;
        for hidden in &mut sources[first + 1..] {
            hidden.next_if(|(key, _)| *key == change.0);
        }
        Some(change)
    })
}
