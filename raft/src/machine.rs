//! The state that is replicated.

use std::io;

use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;
use crate::error::check_format;
use crate::snapshot::{SnapshotReader, SnapshotWriter};
use crate::types::{Command, Reply};

/// A deterministic state machine. Cloning must be cheap: a snapshot is written from a clone.
pub trait Machine: Clone + Send + Sync + Default + 'static {
    type Command: Serialize + DeserializeOwned + Send + Sync + 'static;
    /// A reply never leaves the leader's process, so it need not be serializable.
    type Reply: Send + Sync + 'static;

    /// The version of commands and snapshot records. Data of a newer version is refused. A command
    /// that is new in a version may be written only once [`Replica::format`] has reached it.
    ///
    /// [`Replica::format`]: crate::Replica::format
    const FORMAT: u16;
    /// The name by which messages to the operator refer to
    /// [`Config::founding_settings`](crate::Config::founding_settings), such as "time zone".
    const FOUNDING_SETTINGS_LABEL: &'static str = "charter";

    fn apply(&mut self, command: Self::Command) -> Self::Reply;
    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()>;
    /// Must read exactly the records that `save` wrote, in the same order.
    fn load(input: &mut SnapshotReader) -> io::Result<Self>;
}

/// A clone of the state, as a function that writes it to a snapshot.
pub(crate) type FrozenState = Box<dyn FnOnce(&mut SnapshotWriter) -> io::Result<()> + Send>;

/// A machine without its type, so that the rest of the crate is compiled once, here.
/// Every method that touches the state may block.
pub(crate) trait UntypedMachine: Send + Sync {
    fn format(&self) -> u16;
    fn founding_settings_label(&self) -> &'static str;
    fn apply(&self, command: &Command) -> io::Result<Reply>;
    fn freeze(&self) -> FrozenState;
    /// Replaces the state, but only once the whole snapshot has proved sound.
    fn load(&self, input: SnapshotReader) -> io::Result<()>;
}

impl<M: Machine> UntypedMachine for RwLock<M> {
    fn format(&self) -> u16 {
        M::FORMAT
    }

    fn founding_settings_label(&self) -> &'static str {
        M::FOUNDING_SETTINGS_LABEL
    }

    fn apply(&self, command: &Command) -> io::Result<Reply> {
        check_format("command", command.format, M::FORMAT)?;
        let command = codec::decode(&command.bytes)?;
        let reply = self.write().apply(command);
        Ok(Reply {
            value: Some(Box::new(reply)),
        })
    }

    fn freeze(&self) -> FrozenState {
        let state = self.read().clone();
        Box::new(move |out| state.save(out))
    }

    fn load(&self, mut input: SnapshotReader) -> io::Result<()> {
        check_format("snapshot", input.format(), M::FORMAT)?;
        let state = M::load(&mut input)?;
        input.finish()?;
        // Freeing a large state is slow, so it happens after the lock is released.
        let old = std::mem::replace(&mut *self.write(), state);
        drop(old);
        Ok(())
    }
}
