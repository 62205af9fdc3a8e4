//! The idempotency keys of a job's triggers. Each is remembered for a stated time, whatever becomes
//! of its run's record.

use quorate_model::{Time, limits};
use serde::{Deserialize, Serialize};

use crate::store::key::{OwnerId, Table};
use crate::store::sweep::Sweep;
use crate::store::{Store, decode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TriggerKeys {
    owner: OwnerId,
    sweep: Sweep,
}

#[derive(Serialize, Deserialize)]
struct KeyRow {
    run: u64,
    kept_until: Time,
}

impl TriggerKeys {
    pub(super) fn new(owner: OwnerId) -> TriggerKeys {
        let sweep = Sweep::default();
        TriggerKeys { owner, sweep }
    }

    /// The number of the run that a trigger with this key made.
    pub(crate) fn get(&self, store: &Store, key: &str) -> Option<u64> {
        let row = store.get::<KeyRow>(&Table::IdempotencyKeys.of(self.owner).text(key));
        row.map(|row| row.run)
    }

    pub(crate) fn insert(&mut self, store: &mut Store, key: &str, run: u64, now: Time) {
        let kept_until = now + limits::REMEMBERED;
        let key = Table::IdempotencyKeys.of(self.owner).text(key);
        store.put(&key, &KeyRow { run, kept_until });
        self.sweep.note(kept_until);
    }

    pub(super) fn expire(&mut self, store: &mut Store, now: Time, budget: &mut usize) {
        let table = Table::IdempotencyKeys.of(self.owner);
        let kept_until = |_: &Store, row: &[u8]| Some(decode::<KeyRow>(row).kept_until);
        self.sweep.step(store, table, now, budget, kept_until);
    }
}
