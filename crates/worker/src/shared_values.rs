//! A value for each key, which lasts as long as anything holds it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub(crate) struct SharedValues<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for SharedValues<K, V> {
    fn default() -> Self {
        SharedValues(Mutex::default())
    }
}

impl<K: Eq + Hash, V> SharedValues<K, V> {
    pub(crate) fn get_or(&self, key: K, new: impl FnOnce() -> V) -> Arc<V> {
        let mut values = self.0.lock();
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        // Unused keys are dropped only when the table would otherwise grow.
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            let held = values.len();
            values.reserve(held);
        }
        let value = Arc::new(new());
        values.insert(key, Arc::downgrade(&value));
        value
    }
}
