//! A model of a node's disk, which takes the store through checkpoints while commands go on.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_engine::{ByteView, MemoryBase, Store};
use simulation::Random;

/// Like a real one, it is told only of changes, so a change that the store fails to list is lost.
#[derive(Default)]
pub struct Disk {
    rows: BTreeMap<ByteView, ByteView>,
    /// The store as it was when the checkpoint under way began.
    closed: Option<Store>,
}

impl Disk {
    /// For a store that has just been loaded, and has no changes.
    pub fn holding(store: &Store) -> Disk {
        Disk {
            rows: store.rows().collect(),
            closed: None,
        }
    }

    /// Begins a checkpoint, or ends the one under way. Now and then it gives that one up instead.
    pub fn step(&mut self, store: &mut Store, random: &mut Random) {
        match self.closed.take().filter(|_| random.chance(90)) {
            Some(closed) => self.finish(&closed, store),
            None => self.closed = Some(begin(store)),
        }
    }

    pub fn checkpoint(&mut self, store: &mut Store) {
        self.closed = None;
        self.finish(&begin(store), store);
    }

    fn finish(&mut self, closed: &Store, store: &mut Store) {
        for (key, value) in closed.changes() {
            match value {
                Some(value) => self.rows.insert(key, value),
                None => self.rows.remove(&key),
            };
        }
        let before = store.clone();
        drop(store.finish_checkpoint(Arc::new(MemoryBase::from_iter(self.rows.clone()))));
        assert!(*store == before, "a checkpoint changed what is read");
    }
}

fn begin(store: &mut Store) -> Store {
    store.begin_checkpoint();
    store.clone()
}
