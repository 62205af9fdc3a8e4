//! The log as openraft sees it: the newest entries in memory, and one thread that owns the disk.
//!
//! The thread carries out its tasks in order, and flushes once for all that were waiting (group
//! commit). Only then does it report them as durable.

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

use super::disk_log::DiskLog;
use crate::error::StorageError;
use crate::limits::{BATCH_BYTES, TAIL_BYTES};
use crate::shutdown::Shutdown;
use crate::types::{Entry, EntryRecord, LogId, TypeConfig, Vote, into_entries};

enum DiskTask {
    Append(Vec<EntryRecord>, IOFlushed<TypeConfig>),
    Vote(Vote, oneshot::Sender<()>),
    Committed(Option<LogId>),
    Truncate(Option<LogId>, oneshot::Sender<()>),
    Purge(LogId),
    Read(Range<u64>, usize, oneshot::Sender<Vec<EntryRecord>>),
    Close,
}

/// The log as it will be once the thread has carried out every task.
struct Tail {
    vote: Option<Vote>,
    committed: Option<LogId>,
    purged: Option<LogId>,
    last: Option<LogId>,
    /// Every entry from this index on is in `records`.
    cached_from: u64,
    records: BTreeMap<u64, EntryRecord>,
    bytes: usize,
}

impl Tail {
    fn push(&mut self, record: EntryRecord) {
        self.last = Some(record.id);
        self.bytes += record.approximate_bytes();
        self.records.insert(record.id.index, record);
        while self.bytes > TAIL_BYTES && self.records.len() > 1 {
            if let Some((index, oldest)) = self.records.pop_first() {
                self.bytes -= oldest.approximate_bytes();
                self.cached_from = index + 1;
            }
        }
    }

    fn retain(&mut self, range: impl RangeBounds<u64>) {
        self.records.retain(|index, _| range.contains(index));
        self.bytes = self
            .records
            .values()
            .map(EntryRecord::approximate_bytes)
            .sum();
    }

    /// `None` if part of the range is only on disk.
    fn read(&self, range: Range<u64>, max_bytes: usize) -> Option<Vec<EntryRecord>> {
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
            let fits = bytes < max_bytes;
            bytes += record.approximate_bytes();
            fits
        });
        (start >= self.cached_from).then(|| records.cloned().collect())
    }
}

#[derive(Clone)]
pub(crate) struct Log {
    tail: Arc<Mutex<Tail>>,
    tasks: mpsc::Sender<DiskTask>,
}

/// Dropping it waits until the thread has finished its tasks and closed the disk.
pub(crate) struct LogThread {
    tasks: mpsc::Sender<DiskTask>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for LogThread {
    fn drop(&mut self) {
        self.tasks.send(DiskTask::Close).ok();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Log {
    pub(crate) fn start(mut disk: DiskLog, shutdown: Shutdown) -> io::Result<(Self, LogThread)> {
        let tail = Arc::new(Mutex::new(Tail {
            vote: disk.vote(),
            committed: disk.committed(),
            purged: disk.purged(),
            last: disk.last(),
            cached_from: disk.last().next_index(),
            records: BTreeMap::new(),
            bytes: 0,
        }));
        let (tasks, inbox) = mpsc::channel();
        let thread = thread::Builder::new().name("raft-log".into());
        let thread = thread.spawn(move || {
            if let Err(error) = run_disk_thread(&mut disk, &inbox) {
                shutdown.fail(StorageError::at(disk.path())(error).into());
            }
        })?;
        let thread = LogThread {
            tasks: tasks.clone(),
            thread: Some(thread),
        };
        Ok((Self { tail, tasks }, thread))
    }

    fn submit(&self, task: DiskTask) -> io::Result<()> {
        self.tasks.send(task).map_err(closed)
    }

    async fn read(&self, range: Range<u64>, max_bytes: usize) -> io::Result<Vec<Entry>> {
        let cached = self.tail.lock().read(range.clone(), max_bytes);
        if let Some(records) = cached {
            return into_entries(records);
        }
        let (reply, records) = oneshot::channel();
        self.submit(DiskTask::Read(range, max_bytes, reply))?;
        into_entries(records.await.map_err(closed)?)
    }
}

fn closed<E>(_: E) -> io::Error {
    io::Error::other("the log is closed")
}

fn run_disk_thread(disk: &mut DiskLog, inbox: &mpsc::Receiver<DiskTask>) -> io::Result<()> {
    loop {
        let mut batch = vec![inbox.recv().unwrap_or(DiskTask::Close)];
        batch.extend(inbox.try_iter());
        let (mut appends, mut waiting, mut close) = (Vec::new(), Vec::new(), false);
        for task in batch {
            match task {
                DiskTask::Append(records, flushed) => {
                    records.iter().try_for_each(|record| disk.append(record))?;
                    appends.push(flushed);
                }
                DiskTask::Vote(vote, saved) => {
                    disk.save_vote(vote)?;
                    waiting.push(saved);
                }
                DiskTask::Committed(committed) => disk.save_committed(committed),
                DiskTask::Truncate(kept, saved) => {
                    disk.truncate_after(kept)?;
                    waiting.push(saved);
                }
                DiskTask::Purge(through) => disk.purge(through)?,
                DiskTask::Read(range, max_bytes, reply) => {
                    drop(reply.send(disk.read(range, max_bytes)?))
                }
                DiskTask::Close => close = true,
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

impl RaftLogReader<TypeConfig> for Log {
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

impl RaftLogStorage<TypeConfig> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<TypeConfig>> {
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
        self.submit(DiskTask::Vote(*vote, saved))?;
        done.await.map_err(closed)
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.tail.lock().committed = committed;
        self.submit(DiskTask::Committed(committed))
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.tail.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<TypeConfig>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let records: Vec<_> = entries.into_iter().map(EntryRecord::from).collect();
        let mut tail = self.tail.lock();
        records.iter().for_each(|record| tail.push(record.clone()));
        self.submit(DiskTask::Append(records, flushed))
    }

    /// The truncation is durable before this returns. A snapshot may be installed next, and must
    /// never be on disk together with entries that it contradicts.
    async fn truncate_after(&mut self, kept: Option<LogId>) -> io::Result<()> {
        let (saved, done) = oneshot::channel();
        {
            let mut tail = self.tail.lock();
            tail.retain(..kept.next_index());
            tail.cached_from = tail.cached_from.min(kept.next_index());
            tail.last = tail.last.min(kept).max(tail.purged);
            self.submit(DiskTask::Truncate(kept, saved))?;
        }
        done.await.map_err(closed)
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        let mut tail = self.tail.lock();
        tail.retain(through.index + 1..);
        tail.purged = Some(through);
        tail.last = tail.last.max(Some(through));
        self.submit(DiskTask::Purge(through))
    }
}
