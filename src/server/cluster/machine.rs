//! The state as a Raft state machine: its records in memory, its rows in the store, and the way
//! from format 1.
//!
//! A folder of format 1 is loaded and replayed under the rules of format 1. The first command of
//! format 2, which is its first leader's `Begin`, ends that format in the log. Every node converts
//! its state just before that command, so all convert the same state.

use std::io;
use std::path::Path;

use quorate_engine::{Command, Effect, FORMAT, Reply, SnapshotLoader, State, v1};
use quorate_raft::{Machine, Origin, SnapshotReader, SnapshotWriter, Usage, codec, damaged};
use quorate_store::StoreFiles;
use ring::digest::{Context, SHA256};

#[derive(Clone, Default)]
pub struct StateMachine {
    /// Empty until the conversion.
    pub state: State,
    unconverted: Option<v1::State>,
    files: StoreFiles,
    /// The size of the records in the last snapshot that was saved or loaded, without the payloads
    /// under way. Changes may grow to a multiple of this, so those would count many times over.
    record_bytes: u64,
}

impl StateMachine {
    fn is_converted(&self) -> bool {
        self.unconverted.is_none()
    }

    pub(crate) fn convert(&mut self) {
        if let Some(old) = self.unconverted.take() {
            self.state = old.upgrade();
        }
    }

    fn save_records(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        self.state.records().try_for_each(|record| out.put(&record))
    }
}

impl From<State> for StateMachine {
    fn from(state: State) -> StateMachine {
        StateMachine {
            state,
            ..StateMachine::default()
        }
    }
}

impl Machine for StateMachine {
    type Command = Command;
    type Reply = (Reply, Vec<Effect>);

    const FORMAT: u16 = FORMAT;
    const FOUNDING_SETTINGS_LABEL: &'static str = "time zone";

    fn apply(&mut self, command: Command) -> (Reply, Vec<Effect>) {
        self.convert();
        self.state.apply(command)
    }

    fn apply_older(&mut self, format: u16, command: &[u8]) -> io::Result<()> {
        // A log that has never been purged starts from an empty state of its own format.
        if self.is_converted() && self.state != State::default() {
            return Err(damaged(format!(
                "a command of format {format} follows one of format {FORMAT}"
            )));
        }
        let command: v1::Command = codec::decode(command)?;
        self.unconverted.get_or_insert_default().apply(command);
        Ok(())
    }

    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        self.save_records(out)?;
        StoreFiles::save(self.state.store(), out)
    }

    fn load(input: &mut SnapshotReader, origin: Origin) -> io::Result<StateMachine> {
        if input.format() < FORMAT {
            let mut loader = v1::SnapshotLoader::default();
            return Ok(StateMachine {
                unconverted: Some(load_records(|| Ok(loader.add(input.take()?)))?),
                ..StateMachine::default()
            });
        }
        let mut loader = SnapshotLoader::default();
        let mut state = load_records(|| Ok(loader.add(input.take()?)))?;
        let record_bytes = input.position().saturating_sub(state.requested_bytes());
        let (store, files) = StoreFiles::load(input, origin)?;
        *state.store_mut() = store;
        Ok(StateMachine {
            state,
            unconverted: None,
            files,
            record_bytes,
        })
    }

    fn usage(&self) -> Usage {
        let store = self.state.store();
        Usage {
            outdated: !self.is_converted(),
            open_bytes: store.open_bytes(),
            flushing_bytes: store.changed_bytes() - store.open_bytes(),
            record_bytes: self.record_bytes,
            file_bytes: self.files.bytes(),
        }
    }

    fn begin_checkpoint(&mut self) {
        self.state.store_mut().begin_checkpoint();
    }

    fn save_checkpoint(&mut self, data_dir: &Path, out: &mut SnapshotWriter) -> io::Result<()> {
        self.save_records(out)?;
        self.record_bytes = out.position().saturating_sub(self.state.requested_bytes());
        (self.files).save_checkpoint(self.state.store(), data_dir, out)
    }

    fn flush_checkpoint(&mut self) -> io::Result<()> {
        self.files.flush_checkpoint(self.state.store())
    }

    fn finish_checkpoint(&mut self, flushed: &StateMachine) {
        (self.files, self.record_bytes) = (flushed.files.clone(), flushed.record_bytes);
        // `flushed` shares all that this lets go of, so nothing is freed under the lock.
        drop(self.state.store_mut().finish_checkpoint(self.files.base()));
    }

    fn remove_leftovers(&self, data_dir: &Path) -> io::Result<()> {
        self.files.remove_leftovers(data_dir)
    }

    fn discard(&self) {
        self.files.discard();
    }
}

/// Adds one record after another, until the last gives the state.
fn load_records<S>(mut add_next: impl FnMut() -> io::Result<Option<S>>) -> io::Result<S> {
    loop {
        if let Some(state) = add_next()? {
            return Ok(state);
        }
    }
}

/// A hash that is the same for equal states. It reads every record and every row, so pass it a copy
/// of the state.
pub(crate) fn digest(state: &State) -> String {
    let mut context = Context::new(&SHA256);
    for record in state.records() {
        context.update(&codec::encode(&record));
    }
    for (key, value) in state.store().rows() {
        for part in [key, value] {
            context.update(&(part.len() as u64).to_le_bytes());
            context.update(&part);
        }
    }
    hex::encode(context.finish())
}
