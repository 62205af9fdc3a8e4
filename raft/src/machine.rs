//! The state that is replicated.

use std::any::Any;
use std::io;
use std::path::Path;

use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;
use crate::error::{check_format, damaged};
use crate::snapshot::{SnapshotReader, SnapshotWriter};
use crate::types::{Command, Reply};
use crate::usage::Usage;

/// A deterministic state machine. Cloning must be cheap: a snapshot is written from a clone.
///
/// A machine may keep part of its state in files of its own, in the data folder. It then has two
/// kinds of snapshot. A *whole* one stands alone, and is what a backup or a follower gets. The
/// folder's own is a *checkpoint*, which names those files and holds what they still lack:
///
/// 1. [`begin_checkpoint`](Self::begin_checkpoint) runs between two commands, and a clone is taken.
/// 2. [`save_checkpoint`](Self::save_checkpoint) runs on the clone. Its snapshot is then published,
///    which is the one atomic step.
/// 3. [`flush_checkpoint`](Self::flush_checkpoint) runs on the clone, and changes the files.
/// 4. [`finish_checkpoint`](Self::finish_checkpoint) runs between two commands.
///
/// Checkpoints never overlap, and the machine is never replaced during one. A machine that lives
/// in memory alone can ignore all this.
pub trait Machine: Clone + Send + Sync + Default + 'static {
    type Command: Serialize + DeserializeOwned + Send + Sync + 'static;
    /// A reply never leaves the leader's process, so it need not be serializable.
    type Reply: Send + Sync + 'static;

    /// The version of commands and snapshot records, and the only one that is written. Data of a
    /// newer version is refused, and so is a node of any other.
    const FORMAT: u16;
    /// The name by which messages to the operator refer to
    /// [`Config::founding_settings`](crate::Config::founding_settings), such as "time zone".
    const FOUNDING_SETTINGS_LABEL: &'static str = "charter";

    fn apply(&mut self, command: Self::Command) -> Self::Reply;

    /// Replays an encoded command that an earlier release logged. Nobody waits for its reply.
    fn apply_older(&mut self, format: u16, _command: &[u8]) -> io::Result<()> {
        Err(damaged(format!("it has a command of format {format}")))
    }

    /// Writes a whole snapshot.
    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()>;

    /// Must read exactly what was written, in the same order.
    fn load(input: &mut SnapshotReader, origin: Origin<'_>) -> io::Result<Self>;

    /// It is asked after every command, so it must be cheap.
    fn usage(&self) -> Usage {
        Usage::default()
    }

    fn begin_checkpoint(&mut self) {}

    /// Must leave the files that the last snapshot names as they are. A state that has no files
    /// in `data_dir` yet may make new ones, and must sync them.
    fn save_checkpoint(&mut self, _data_dir: &Path, out: &mut SnapshotWriter) -> io::Result<()> {
        self.save(out)
    }

    /// What it writes must be durable when it returns.
    fn flush_checkpoint(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// The clone is dropped after the lock is released, so what only it still holds is freed there.
    fn finish_checkpoint(&mut self, _flushed: &Self) {}

    /// Called at a start, to delete the files that this state does not use.
    fn remove_leftovers(&self, _data_dir: &Path) -> io::Result<()> {
        Ok(())
    }

    /// No snapshot names this state's files, so they can go once its last clone has.
    fn discard(&self) {}
}

/// Where a snapshot that is being loaded comes from.
#[derive(Debug, Clone, Copy)]
pub enum Origin<'a> {
    /// The checkpoint in this node's data folder.
    Own(&'a Path),
    /// A whole snapshot from the leader, for the node with this data folder. The files that the
    /// node already has there are still in use.
    Leader(&'a Path),
    /// The checkpoint in a stopped node's data folder, whose state must stay as it is.
    Survivor(&'a Path),
    /// A whole snapshot in this file.
    Backup(&'a Path),
}

/// A state that no command is being applied to, without its type.
pub(crate) trait DetachedState: Any + Send + Sync {
    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()>;
    fn save_checkpoint(&mut self, data_dir: &Path, out: &mut SnapshotWriter) -> io::Result<()>;
    fn flush_checkpoint(&mut self) -> io::Result<()>;
    fn remove_leftovers(&self, data_dir: &Path) -> io::Result<()>;
    fn discard(&self);
}

impl<M: Machine> DetachedState for M {
    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        Machine::save(self, out)
    }

    fn save_checkpoint(&mut self, data_dir: &Path, out: &mut SnapshotWriter) -> io::Result<()> {
        Machine::save_checkpoint(self, data_dir, out)
    }

    fn flush_checkpoint(&mut self) -> io::Result<()> {
        Machine::flush_checkpoint(self)
    }

    fn remove_leftovers(&self, data_dir: &Path) -> io::Result<()> {
        Machine::remove_leftovers(self, data_dir)
    }

    fn discard(&self) {
        Machine::discard(self);
    }
}

/// A machine without its type, so that the rest of the crate is compiled once, here.
/// Every method that touches the state may block.
pub(crate) trait UntypedMachine: Send + Sync {
    fn format(&self) -> u16;
    fn founding_settings_label(&self) -> &'static str;
    fn usage(&self) -> Usage;
    fn apply(&self, command: &Command) -> io::Result<Reply>;
    fn freeze(&self) -> Box<dyn DetachedState>;
    fn begin_checkpoint(&self) -> Box<dyn DetachedState>;
    fn finish_checkpoint(&self, flushed: &dyn DetachedState);
    /// Gives a state only if the whole snapshot has proved sound. The live state is not touched.
    fn load(&self, input: SnapshotReader, origin: Origin) -> io::Result<Box<dyn DetachedState>>;
    /// Exchanges the live state with `other`.
    fn swap(&self, other: &mut dyn DetachedState);
}

const SAME_TYPE: &str = "it was detached from this machine";

impl<M: Machine> UntypedMachine for RwLock<M> {
    fn format(&self) -> u16 {
        M::FORMAT
    }

    fn founding_settings_label(&self) -> &'static str {
        M::FOUNDING_SETTINGS_LABEL
    }

    fn usage(&self) -> Usage {
        self.read().usage()
    }

    fn apply(&self, command: &Command) -> io::Result<Reply> {
        check_format("command", command.format, M::FORMAT)?;
        if command.format < M::FORMAT {
            self.write().apply_older(command.format, &command.bytes)?;
            return Ok(Reply::default());
        }
        let command = codec::decode(&command.bytes)?;
        let reply = self.write().apply(command);
        Ok(Reply {
            value: Some(Box::new(reply)),
        })
    }

    fn freeze(&self) -> Box<dyn DetachedState> {
        Box::new(self.read().clone())
    }

    fn begin_checkpoint(&self) -> Box<dyn DetachedState> {
        let mut state = self.write();
        state.begin_checkpoint();
        Box::new(state.clone())
    }

    fn finish_checkpoint(&self, flushed: &dyn DetachedState) {
        let flushed = (flushed as &dyn Any).downcast_ref().expect(SAME_TYPE);
        self.write().finish_checkpoint(flushed);
    }

    fn load(
        &self,
        mut input: SnapshotReader,
        origin: Origin,
    ) -> io::Result<Box<dyn DetachedState>> {
        check_format("snapshot", input.format(), M::FORMAT)?;
        let state = M::load(&mut input, origin)?;
        let finished = input.finish();
        if finished.is_err() && matches!(origin, Origin::Leader(_)) {
            Machine::discard(&state);
        }
        finished?;
        Ok(Box::new(state))
    }

    fn swap(&self, other: &mut dyn DetachedState) {
        let other = (other as &mut dyn Any).downcast_mut().expect(SAME_TYPE);
        std::mem::swap::<M>(&mut self.write(), other);
    }
}
