//! The log as Raft sees it: a tail in memory, and one thread that owns the disk.
//!
//! The thread does what it is told in order, and flushes once for all that was waiting.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::disk::Disk;
use crate::error::StorageError;
use crate::limits::{BATCH_BYTES, TAIL_BYTES};
use crate::signal::Alarm;
use crate::types::{Entry, LogId, Record, Types, Vote, entries};

enum Order {
    Append(Vec<Record>, IOFlushed<Types>),
    Vote(Vote, oneshot::Sender<()>),
    Committed(Option<LogId>),
    Truncate(Option<LogId>, oneshot::Sender<()>),
    Purge(LogId),
    Read(Range<u64>, usize, oneshot::Sender<Vec<Record>>),
    Close,
}

/// The log as it will be once the thread has carried out every order.
struct Tail {
    vote: Option<Vote>,
    committed: Option<LogId>,
    purged: Option<LogId>,
    last: Option<LogId>,
    /// Every entry from this index on is in `records`.
    from: u64,
    records: BTreeMap<u64, Record>,
    bytes: usize,
}

impl Tail {
    fn push(&mut self, record: Record) {
        self.last = Some(record.id);
        self.bytes += record.weight();
        self.records.insert(record.id.index, record);
        while self.bytes > TAIL_BYTES && self.records.len() > 1 {
            if let Some((index, oldest)) = self.records.pop_first() {
                self.bytes -= oldest.weight();
                self.from = index + 1;
            }
        }
    }

    fn keep(&mut self, range: impl RangeBounds<u64>) {
        self.records.retain(|index, _| range.contains(index));
        self.bytes = self.records.values().map(Record::weight).sum();
    }

    /// `None` if part of the range is only on disk.
    fn read(&self, range: Range<u64>, budget: usize) -> Option<Vec<Record>> {
        let start = range.start.max(self.purged.next_index());
        if start >= range.end {
            return Some(Vec::new());
        }
        let mut bytes = 0;
        let records = self
            .records
            .range(start..range.end)
            .map(|(_, record)| record);
        let records = records.take_while(|record| {
            let had_room = bytes < budget;
            bytes += record.weight();
            had_room
        });
        (start >= self.from).then(|| records.cloned().collect())
    }
}

#[derive(Clone)]
pub struct Log {
    tail: Arc<Mutex<Tail>>,
    orders: mpsc::Sender<Order>,
}

/// Dropping it waits until the thread has finished its orders and closed the disk.
pub struct LogThread {
    orders: mpsc::Sender<Order>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for LogThread {
    fn drop(&mut self) {
        self.orders.send(Order::Close).ok();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Log {
    pub fn start(mut disk: Disk, alarm: Alarm) -> io::Result<(Self, LogThread)> {
        let tail = Arc::new(Mutex::new(Tail {
            vote: disk.vote(),
            committed: disk.committed(),
            purged: disk.purged(),
            last: disk.last(),
            from: disk.last().next_index(),
            records: BTreeMap::new(),
            bytes: 0,
        }));
        let (orders, inbox) = mpsc::channel();
        let thread = thread::Builder::new().name("raft-log".into());
        let thread = thread.spawn(move || {
            if let Err(error) = serve(&mut disk, &inbox) {
                alarm.raise(StorageError::at(disk.path())(error).into());
            }
        })?;
        let thread = LogThread {
            orders: orders.clone(),
            thread: Some(thread),
        };
        Ok((Self { tail, orders }, thread))
    }

    fn order(&self, order: Order) -> io::Result<()> {
        self.orders.send(order).map_err(closed)
    }

    async fn read(&self, range: Range<u64>, budget: usize) -> io::Result<Vec<Entry>> {
        let cached = self.tail.lock().read(range.clone(), budget);
        if let Some(records) = cached {
            return entries(records);
        }
        let (reply, records) = oneshot::channel();
        self.order(Order::Read(range, budget, reply))?;
        entries(records.await.map_err(closed)?)
    }
}

fn closed<E>(_: E) -> io::Error {
    io::Error::other("the log is closed")
}

fn serve(disk: &mut Disk, inbox: &mpsc::Receiver<Order>) -> io::Result<()> {
    loop {
        let mut group = vec![inbox.recv().unwrap_or(Order::Close)];
        group.extend(inbox.try_iter());
        let (mut appends, mut waiting, mut close) = (Vec::new(), Vec::new(), false);
        for order in group {
            match order {
                Order::Append(records, flushed) => {
                    records.iter().try_for_each(|record| disk.append(record))?;
                    appends.push(flushed);
                }
                Order::Vote(vote, saved) => {
                    disk.save_vote(vote)?;
                    waiting.push(saved);
                }
                Order::Committed(committed) => disk.save_committed(committed),
                Order::Truncate(kept, saved) => {
                    disk.truncate_after(kept)?;
                    waiting.push(saved);
                }
                Order::Purge(through) => disk.purge(through)?,
                Order::Read(range, budget, reply) => drop(reply.send(disk.read(range, budget)?)),
                Order::Close => close = true,
            }
        }
        disk.flush()?;
        for flushed in appends {
            flushed.io_completed(Ok(()));
        }
        for saved in waiting {
            saved.send(()).ok();
        }
        if close {
            return Ok(());
        }
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index.saturating_add(1),
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        self.read(start..end, usize::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end, BATCH_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.tail.lock().vote)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let tail = self.tail.lock();
        Ok(LogState {
            last_purged_log_id: tail.purged,
            last_log_id: tail.last,
        })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.tail.lock().vote = Some(*vote);
        let (saved, done) = oneshot::channel();
        self.order(Order::Vote(*vote, saved))?;
        done.await.map_err(closed)
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.tail.lock().committed = committed;
        self.order(Order::Committed(committed))
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.tail.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let records: Vec<_> = entries.into_iter().map(Record::from).collect();
        let mut tail = self.tail.lock();
        records.iter().for_each(|record| tail.push(record.clone()));
        self.order(Order::Append(records, flushed))
    }

    /// Durable before it returns: a snapshot may be installed next, and must never lie on disk
    /// beside the entries that it contradicts.
    async fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        let (saved, done) = oneshot::channel();
        {
            let mut tail = self.tail.lock();
            tail.keep(..kept.next_index());
            tail.from = tail.from.min(kept.next_index());
            tail.last = tail.last.min(kept).max(tail.purged);
            self.order(Order::Truncate(kept, saved))?;
        }
        done.await.map_err(closed)
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        let mut tail = self.tail.lock();
        tail.keep(through.index + 1..);
        tail.purged = Some(through);
        tail.last = tail.last.max(Some(through));
        self.order(Order::Purge(through))
    }
}
