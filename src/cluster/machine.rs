//! The state as a Raft state machine.

use std::io;

use quorate_raft::{Machine, SnapshotReader, SnapshotWriter, codec};
use ring::digest::{Context, SHA256};

use crate::state::{Command, Loader, Reply, State, Tally};

impl Machine for State {
    type Command = Command;
    type Reply = (Reply, Tally);

    const FORMAT: u16 = 1;
    const CHARTER_LABEL: &'static str = "time zone";

    fn apply(&mut self, command: Command) -> (Reply, Tally) {
        self.apply_and_tally(command)
    }

    fn save(&self, out: &mut SnapshotWriter) -> io::Result<()> {
        self.records().try_for_each(|record| out.put(&record))
    }

    fn load(input: &mut SnapshotReader) -> io::Result<State> {
        let mut loader = Loader::default();
        loop {
            if let Some(state) = loader.add(input.take()?) {
                return Ok(state);
            }
        }
    }
}

/// The same for equal states. It reads everything, so give it a copy.
pub fn digest(state: &State) -> String {
    let mut context = Context::new(&SHA256);
    for record in state.records() {
        context.update(&codec::encode(&record));
    }
    hex::encode(context.finish())
}
