use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};

use quorate_model::{Time, stable_hash};

use super::key::{OwnerId, Table};
use super::queue::{Queue, time_of};
use super::*;

fn random(seed: u64) -> impl FnMut(u64) -> u64 {
    let mut count = 0_u64;
    move |bound| {
        count += 1;
        (stable_hash(&[&count.to_le_bytes(), &seed.to_le_bytes()]) >> 16) % bound
    }
}

fn checkpoint(store: &mut Store) {
    store.begin_checkpoint();
    let base = MemoryBase::from_iter(store.rows());
    store.finish_checkpoint(Arc::new(base));
}

#[test]
fn layers_and_checkpoints_never_change_what_is_read() {
    for seed in 0..50 {
        let (mut below, mut store) = (random(seed), Store::default());
        let (mut model, mut flushing) = (BTreeMap::new(), None);
        let key = |number| Table::Audit.key().number(number);
        for step in 0..300_u64 {
            let number = below(20);
            match below(8) {
                0 | 1 => drop((store.put(&key(number), &step), model.insert(number, step))),
                2 | 3 if !model.contains_key(&number) => {
                    store.put_new(&key(number), &step);
                    model.insert(number, step);
                }
                4 | 5 => drop((store.remove(&key(number)), model.remove(&number))),
                6 => {
                    store.begin_checkpoint();
                    flushing = Some(MemoryBase::from_iter(store.rows()));
                }
                _ => drop((flushing.take()).map(|base| store.finish_checkpoint(Arc::new(base)))),
            }
            assert_eq!(store.get(&key(number)), model.get(&number).copied());
            let read = |order| {
                let rows = store.scan(Table::Audit.key().all().from(key(number)), order);
                Vec::from_iter(rows.map(|(_, value)| decode::<u64>(&value)))
            };
            let mut expected = Vec::from_iter(model.range(number..).map(|(_, value)| *value));
            assert_eq!(read(Order::Ascending), expected, "seed {seed}");
            expected.reverse();
            assert_eq!(read(Order::Descending), expected, "seed {seed}");
        }
    }
}

fn queued(time: i64, number: u64) -> RowKey {
    (Table::RetryQueue.of(OwnerId(1)).time(Time(time))).number(number)
}

#[test]
fn a_queue_gives_its_rows_in_order_whatever_gaps_it_knows() {
    for seed in 0..100 {
        let (mut below, mut store) = (random(seed), Store::default());
        let (mut queue, mut model) = (Queue::default(), BTreeSet::<RowKey>::new());
        for _ in 0..300 {
            let key = queued((below(60) as i64 - 5) * 7000, below(2));
            match below(10) {
                0 => checkpoint(&mut store),
                1 => {
                    let taken = queue.take_while(&mut store, |(row, _)| **row < *key);
                    let kept = model.split_off(&key);
                    let expected = std::mem::replace(&mut model, kept);
                    assert!(
                        taken
                            .iter()
                            .map(|row| &*row.0)
                            .eq(expected.iter().map(|key| &**key))
                    );
                }
                _ if model.remove(&key) => queue.remove(&mut store, &key),
                _ => drop((
                    model.insert(key.clone()),
                    queue.insert(&mut store, key, &()),
                )),
            }
            let rows = Vec::from_iter(queue.rows(&store).map(|row| RowKey::from(&*row.0)));
            assert!(rows.iter().eq(&model), "seed {seed}");
            assert_eq!(queue.first_time(), model.first().map(|key| time_of(key)));
            assert_eq!(queue.len(), model.len() as u64);
        }
    }
}

/// Counts the rows that are read from it.
struct Counting(MemoryBase, Arc<AtomicUsize>);

impl Base for Counting {
    fn get(&self, key: &[u8]) -> Option<ByteView> {
        self.0.get(key)
    }

    fn range<'a>(
        &'a self,
        start: &[u8],
        end: &[u8],
        order: Order,
    ) -> Box<dyn Iterator<Item = Row> + 'a> {
        let rows = self.0.range(start, end, order);
        Box::new(rows.inspect(|_| drop(self.1.fetch_add(1, Ordering::Relaxed))))
    }
}

#[test]
fn near_rows_come_and_go_without_a_scan_of_cancelled_ones() {
    const HOUR: i64 = 3_600_000;
    let (mut store, mut queue, read) = (Store::default(), Queue::default(), Arc::default());
    queue.insert(&mut store, queued(2 * HOUR, 0), &());
    (0..1000).for_each(|number| queue.insert(&mut store, queued(HOUR, number), &()));
    store.begin_checkpoint();
    let base = Counting(MemoryBase::from_iter(store.rows()), Arc::clone(&read));
    store.finish_checkpoint(Arc::new(base));
    (0..1000)
        .rev()
        .for_each(|number| queue.remove(&mut store, &queued(HOUR, number)));

    read.store(0, Ordering::Relaxed);
    for time in 0..50 {
        (0..3).for_each(|number| queue.insert(&mut store, queued(time + number, 0), &()));
        let due = queue.take_while(&mut store, |(key, _)| time_of(key) < Time(HOUR));
        assert_eq!(due.len(), 3);
    }
    assert_eq!(read.load(Ordering::Relaxed), 50);
}
