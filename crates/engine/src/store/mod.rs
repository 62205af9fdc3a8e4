//! The part of the state that is too large for memory, as rows in the order of their keys.
//!
//! Apply never writes to a disk. It writes to a layer of changes in memory, above a read-only
//! [`Base`], so it stays synchronous and a clone of the state stays a consistent view. A checkpoint
//! takes the changes away in three steps:
//!
//! 1. [`Store::begin_checkpoint`] closes the layer, and apply goes on in a new one.
//! 2. The driver writes a clone's [`Store::changes`] to its disk, off the firing path.
//! 3. [`Store::finish_checkpoint`] swaps in a base that has them, and drops the closed layer.
//!
//! None of these changes what is read, so each node takes its checkpoints when it likes.

pub(crate) mod budget;
mod codec;
pub(crate) mod key;
mod layer;
mod merge;
pub(crate) mod queue;
pub(crate) mod sweep;
pub(crate) mod time_log;

use std::fmt;
use std::sync::Arc;

pub use byteview::ByteView;
pub(crate) use codec::{decode, encode, encode_onto};
use imbl::OrdMap;
pub use key::Space;
use key::{RowKey, RowRange};
use layer::Layer;
use merge::{Source, merge};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A key and its value.
pub type Row = (ByteView, ByteView);

/// Rows that never change. A base that cannot read a row must stop the process: apply has no way
/// to go on without it, and a wrong answer would make this replica differ from the others.
pub trait Base: Send + Sync {
    fn get(&self, key: &[u8]) -> Option<ByteView>;

    /// The rows from `start` up to but without `end`. All of them lie in the space of `start`.
    fn range<'a>(
        &'a self,
        start: &[u8],
        end: &[u8],
        order: Order,
    ) -> Box<dyn Iterator<Item = Row> + 'a>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Ascending,
    Descending,
}

#[derive(Clone)]
pub struct Store {
    open: Layer,
    /// Newest first. There is more than one only if a checkpoint was given up.
    closed: Vec<Layer>,
    base: Arc<dyn Base>,
}

/// A base in memory, for a new cluster and for the simulation.
#[derive(Clone, Default)]
pub struct MemoryBase(OrdMap<ByteView, ByteView>);

/// What a driver does with a store.
impl Store {
    pub fn on(base: Arc<dyn Base>) -> Store {
        Store {
            open: Layer::default(),
            closed: Vec::new(),
            base,
        }
    }

    /// Every row, in the order of the keys. Equal states give equal rows.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        (Space::ALL.into_iter()).flat_map(|space| self.scan(space.range(), Order::Ascending))
    }

    /// What differs from the base, in the order of the keys. `None` is a row that was removed.
    pub fn changes(&self) -> impl Iterator<Item = (ByteView, Option<ByteView>)> {
        let sources = self
            .layers()
            .map(|layer| -> Source<'_> { Box::new(layer.all()) });
        merge(sources.collect(), Order::Ascending)
    }

    /// Puts back one of [`Store::changes`]. It does no harm if the base has it already.
    pub fn restore_change(&mut self, key: ByteView, value: Option<ByteView>) {
        self.open.set(&key, value, false);
    }

    /// About how much memory the changes since the last checkpoint began take.
    pub fn open_bytes(&self) -> u64 {
        self.open.bytes()
    }

    /// The same, with the changes that a checkpoint is still writing.
    pub fn changed_bytes(&self) -> u64 {
        self.layers().map(Layer::bytes).sum()
    }

    pub fn begin_checkpoint(&mut self) {
        self.closed.insert(0, std::mem::take(&mut self.open));
    }

    /// `base` must hold all that was changed before the last [`Store::begin_checkpoint`]. Gives what
    /// is no longer needed, which is slow to free, so that the caller can drop it outside its lock.
    pub fn finish_checkpoint(&mut self, base: Arc<dyn Base>) -> impl Send + use<> {
        let old = std::mem::replace(&mut self.base, base);
        (old, std::mem::take(&mut self.closed))
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.open).chain(&self.closed)
    }
}

/// What the rules do with it.
impl Store {
    pub(crate) fn get_bytes(&self, key: &RowKey) -> Option<ByteView> {
        (self.layers().find_map(|layer| layer.get(key))).unwrap_or_else(|| self.base.get(key))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &RowKey) -> Option<T> {
        self.get_bytes(key).map(|value| decode(&value))
    }

    pub(crate) fn put_bytes(&mut self, key: &RowKey, value: &[u8]) {
        self.open.set(key, Some(value.into()), false);
    }

    pub(crate) fn put(&mut self, key: &RowKey, value: &impl Serialize) {
        self.put_bytes(key, &encode(value));
    }

    /// As [`Store::put`], for a key that has no row. If it is removed before the next checkpoint,
    /// it never reaches the disk. Gives the size of the row.
    pub(crate) fn put_new(&mut self, key: &RowKey, value: &impl Serialize) -> u64 {
        let value = encode(value);
        let bytes = key.len() + value.len();
        self.open.set(key, Some(value.into()), true);
        bytes as u64
    }

    pub(crate) fn remove(&mut self, key: &[u8]) {
        self.open.set(key, None, false);
    }

    pub(crate) fn scan(
        &self,
        range: RowRange,
        order: Order,
    ) -> impl Iterator<Item = Row> + use<'_> {
        let RowRange { start, end } = range;
        let mut sources: Vec<Source<'_>> = Vec::new();
        if start < end {
            for layer in self.layers() {
                sources.push(order.arrange(layer.range(&start, &end)));
            }
            let below = self.base.range(&start, &end, order);
            sources.push(Box::new(below.map(|(key, value)| (key, Some(value)))));
        }
        merge(sources, order).filter_map(|(key, value)| Some((key, value?)))
    }

    pub(crate) fn first(&self, range: RowRange) -> Option<Row> {
        self.scan(range, Order::Ascending).next()
    }

    /// Removes the first rows of a range, until the budget is used up, and gives them.
    pub(crate) fn drain(&mut self, range: RowRange, budget: &mut usize) -> Vec<Row> {
        let rows = budget::take_rows(self.scan(range, Order::Ascending), budget);
        rows.iter().for_each(|(key, _)| self.remove(key));
        rows
    }
}

/// The bytes of a row's key and value together.
pub(crate) fn row_bytes((key, value): &Row) -> u64 {
    (key.len() + value.len()) as u64
}

impl Order {
    /// Puts items that ascend into this order.
    pub fn arrange<'a, T>(
        self,
        items: impl DoubleEndedIterator<Item = T> + 'a,
    ) -> Box<dyn Iterator<Item = T> + 'a> {
        match self {
            Order::Ascending => Box::new(items),
            Order::Descending => Box::new(items.rev()),
        }
    }
}

impl Default for Store {
    fn default() -> Store {
        Store::on(Arc::new(MemoryBase::default()))
    }
}

/// Stores are equal if they have the same rows, whichever layers hold them.
impl PartialEq for Store {
    fn eq(&self, other: &Store) -> bool {
        self.rows().eq(other.rows())
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store with {} bytes of changes", self.changed_bytes())
    }
}

impl FromIterator<Row> for MemoryBase {
    fn from_iter<I: IntoIterator<Item = Row>>(rows: I) -> MemoryBase {
        MemoryBase(rows.into_iter().collect())
    }
}

impl Base for MemoryBase {
    fn get(&self, key: &[u8]) -> Option<ByteView> {
        self.0.get(key).cloned()
    }

    fn range<'a>(
        &'a self,
        start: &[u8],
        end: &[u8],
        order: Order,
    ) -> Box<dyn Iterator<Item = Row> + 'a> {
        let rows = self.0.range(ByteView::from(start)..ByteView::from(end));
        order.arrange(rows.map(|(key, value)| (key.clone(), value.clone())))
    }
}

#[cfg(test)]
mod tests;
