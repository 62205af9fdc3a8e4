//! The state as a Raft state machine.

use std::io;

use quorate_engine::{Command, Effect, Reply, SnapshotLoader, State};
use quorate_raft::{Machine, SnapshotReader, SnapshotWriter, codec};
use ring::digest::{Context, SHA256};

#[derive(Clone, Default)]
pub(crate) struct StateMachine(pub State);

impl Machine for StateMachine {
    type Command = Command;
    type Reply = (Reply, Vec<Effect>);

    const FORMAT: u16 = quorate_engine::FORMAT;
    const FOUNDING_SETTINGS_LABEL: &'static str = "time zone";

    fn apply(&mut self, command: Command) -> (Reply, Vec<Effect>) {
        self.0.apply(command)
    }

    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        self.0.records().try_for_each(|record| out.put(&record))
    }

    fn load(input: &mut SnapshotReader) -> io::Result<StateMachine> {
        let mut loader = SnapshotLoader::default();
        loop {
            if let Some(state) = loader.add(input.take()?) {
                return Ok(StateMachine(state));
            }
        }
    }
}

/// A hash that is the same for equal states. It reads every record, so pass it a copy of the state.
pub(crate) fn digest(state: &State) -> String {
    let mut context = Context::new(&SHA256);
    for record in state.records() {
        context.update(&codec::encode(&record));
    }
    hex::encode(context.finish())
}
