//! The changes that were made between two checkpoints.

use imbl::OrdMap;

use super::ByteView;
use crate::prefetch::prefetch;

const HEAD_WORDS: usize = 5;
const HEAD_BYTES: usize = 8 * HEAD_WORDS;
/// About what a changed row takes in memory beyond its bytes.
const ROW_OVERHEAD_BYTES: u64 = 96;
const READ_AHEAD_ROWS: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Layer {
    rows: OrdMap<LayerKey, Entry>,
    bytes: u64,
}

#[derive(Clone)]
struct Entry {
    /// `None` hides the row in the layers below.
    value: Option<ByteView>,
    /// No layer below has the row, so removing it need leave no mark.
    is_new: bool,
}

/// A key that sorts as its bytes do. Nearly all keys fit in the head, so a search of the tree
/// compares a few numbers at each step, and follows no pointer to memory that has gone cold.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct LayerKey {
    /// Big-endian, and padded with zeros.
    head: [u64; HEAD_WORDS],
    tail: Box<[u8]>,
    len: usize,
}

impl Layer {
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// `None` if the row has not changed here, and `Some(None)` if it was removed.
    pub(super) fn get(&self, key: &[u8]) -> Option<Option<ByteView>> {
        Some(self.rows.get(&LayerKey::new(key))?.value.clone())
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (ByteView, Option<ByteView>)> {
        // Values lie in memory in the order of their writing, so each would be a wait.
        let mut ahead = self.rows.values().skip(READ_AHEAD_ROWS);
        self.rows.iter().map(move |row| {
            if let Some(value) = ahead.next().and_then(|entry| entry.value.as_deref()) {
                prefetch(value);
            }
            as_change(row)
        })
    }

    pub(super) fn range<'a>(
        &'a self,
        start: &[u8],
        end: &[u8],
    ) -> impl DoubleEndedIterator<Item = (ByteView, Option<ByteView>)> + use<'a> {
        (self.rows.range(LayerKey::new(start)..LayerKey::new(end))).map(as_change)
    }

    pub(super) fn set(&mut self, key: &[u8], value: Option<ByteView>, is_new: bool) {
        let key_bytes = ROW_OVERHEAD_BYTES + key.len() as u64;
        let size = |value: &Option<ByteView>| {
            key_bytes + value.as_ref().map_or(0, |value| value.len() as u64)
        };
        self.bytes += size(&value);
        let key = LayerKey::new(key);
        // This searches the tree once for a new key, which is the usual case.
        let removes = value.is_none();
        let Some(old) = self.rows.insert(key.clone(), Entry { value, is_new }) else {
            return;
        };
        self.bytes -= size(&old.value);
        if old.is_new && removes {
            self.bytes -= key_bytes;
            self.rows.remove(&key);
        } else if old.is_new != is_new
            && let Some(change) = self.rows.get_mut(&key)
        {
            change.is_new = old.is_new;
        }
    }
}

impl LayerKey {
    fn new(key: &[u8]) -> LayerKey {
        let (start, tail) = key.split_at(key.len().min(HEAD_BYTES));
        let mut padded = [0; HEAD_BYTES];
        padded[..start.len()].copy_from_slice(start);
        LayerKey {
            head: std::array::from_fn(|word| u64::from_be_bytes(padded.as_chunks().0[word])),
            tail: tail.into(),
            len: key.len(),
        }
    }
}

fn as_change((key, change): (&LayerKey, &Entry)) -> (ByteView, Option<ByteView>) {
    let head = key.head.map(u64::to_be_bytes);
    let head = &head.as_flattened()[..key.len.min(HEAD_BYTES)];
    (ByteView::fused(head, &key.tail), change.value.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes_do_on_both_sides_of_the_head() {
        let mut keys = Vec::new();
        for length in [0, 1, 39, 40, 41, 60] {
            for (fill, last) in [(0, 0), (0, 1), (7, 0), (7, 255)] {
                keys.push([vec![fill; length], vec![last]].concat());
            }
        }
        let mut layer = Layer::default();
        keys.iter().for_each(|key| layer.set(key, None, false));
        keys.sort();
        keys.dedup();
        assert_eq!(
            Vec::from_iter(layer.all().map(|(key, _)| key.to_vec())),
            keys
        );
    }
}
