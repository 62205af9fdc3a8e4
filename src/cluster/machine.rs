//! The state as a Raft state machine.

use std::io;

use quorate_raft::{Machine, SnapshotReader, SnapshotWriter};

use crate::state::{Command, Loader, Reply, State};

impl Machine for State {
    type Command = Command;
    type Reply = Reply;

    const FORMAT: u16 = 1;
    const CHARTER_LABEL: &'static str = "time zone";

    fn apply(&mut self, command: Command) -> Reply {
        State::apply(self, command)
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
