//! Who changed what in the cluster, and when. An entry outlives the job or token that it is about.

use quorate_model::{Key, Name, Namespace, Time, limits};
use serde::{Deserialize, Serialize};

use crate::effects::Effect;
use crate::history::changes::{Change, ChangeKind};
use crate::state::State;
use crate::store::key::{OwnerId, RowKey, Table};
use crate::store::time_log::{Place, TimeLog};
use crate::store::{Order, Row, Store, decode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub at: Time,
    pub by: Name,
    /// A word such as `deleted`.
    pub action: Name,
    pub target: Target,
    /// For a person, such as which run was cancelled. It never holds a payload or a definition.
    pub detail: Option<String>,
}

/// It is stored, so variants are only ever added last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Cluster,
    Job(Key),
    Calendar(Key),
    Namespace(Name),
    Token(Name),
    Node(Name),
    Worker(Name),
    Pool(Name),
}

/// Which entries a list has.
#[derive(Clone, Debug)]
pub struct AuditFilter {
    pub job: Option<Key>,
    pub since: Time,
    pub before: Option<Place>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct AuditLog {
    last: Place,
    entries: TimeLog,
}

impl Target {
    /// `None` for what belongs to the cluster as a whole.
    pub fn namespace(&self) -> Option<&Name> {
        match self {
            Target::Job(key) | Target::Calendar(key) => Some(&key.namespace),
            Target::Namespace(name) if **name != *Namespace::ALL => Some(name),
            _ => None,
        }
    }
}

impl AuditEntry {
    pub(crate) fn of_change(job: &Key, change: &Change) -> AuditEntry {
        let detail = match &change.kind {
            ChangeKind::Triggered(run)
            | ChangeKind::Cancelled(run)
            | ChangeKind::Rerun { run, .. } => Some(format!("run {run}")),
            ChangeKind::Resumed { from: Some(from) } => Some(format!("from {from}")),
            ChangeKind::Backfilled {
                from,
                through,
                count,
            } => Some(format!("{count} from {from} through {through}")),
            _ => None,
        };
        AuditEntry {
            at: change.at,
            by: change.by.clone(),
            action: change.kind.label().into(),
            target: Target::Job(job.clone()),
            detail,
        }
    }
}

impl AuditLog {
    pub(crate) fn record(&mut self, store: &mut Store, effects: &[Effect]) {
        for effect in effects {
            match effect {
                Effect::JobChanged { job, change } => {
                    self.append(store, &AuditEntry::of_change(job, change))
                }
                Effect::Audited(entry) => self.append(store, entry),
                _ => {}
            }
        }
    }

    pub(crate) fn append(&mut self, store: &mut Store, entry: &AuditEntry) {
        let place = self.last.advance(entry.at);
        self.entries.append(store, table(), place, entry);
        if let Target::Job(job) = &entry.target {
            store.put_new(&place.key(by_job(job)), &());
        }
    }

    /// All that is old has gone if some of the budget is left.
    pub(crate) fn expire(&mut self, store: &mut Store, now: Time, budget: &mut usize) {
        for (key, value) in (self.entries).expire(
            store,
            &table(),
            now - limits::AUDIT_KEEP,
            usize::MAX,
            budget,
        ) {
            if let Target::Job(job) = decode::<AuditEntry>(&value).target {
                store.remove(&Place::of(&key).key(by_job(&job)));
            }
        }
    }
}

impl State {
    /// Newest first.
    pub fn audit(&self, filter: AuditFilter) -> impl Iterator<Item = (Place, AuditEntry)> + '_ {
        let (store, AuditFilter { job, since, before }) = (self.store(), filter);
        let rows: Box<dyn Iterator<Item = Row>> = match job.map(|job| by_job(&job)) {
            None => Box::new((self.audit.entries).scan(
                store,
                &table(),
                (since, before),
                Order::Descending,
            )),
            Some(index) => {
                let found = store.scan(Place::range(&index, since, before), Order::Descending);
                Box::new(found.filter_map(move |(key, _)| {
                    let key = table().bytes(&key[index.len()..]);
                    Some(((*key).into(), store.get_bytes(&key)?))
                }))
            }
        };
        let entries = rows.map(|(key, value)| (Place::of(&key), decode::<AuditEntry>(&value)));
        entries.filter(move |(_, entry)| entry.at >= since)
    }

    pub(crate) fn record_audit(
        &mut self,
        by: &Name,
        action: &str,
        target: Target,
        detail: Option<String>,
    ) {
        let (at, by, action) = (self.now(), by.clone(), action.into());
        let entry = AuditEntry {
            at,
            by,
            action,
            target,
            detail,
        };
        self.context.effects.push(Effect::Audited(Box::new(entry)));
    }
}

fn table() -> RowKey {
    Table::Audit.of(OwnerId::NONE)
}

fn by_job(job: &Key) -> RowKey {
    Table::AuditByJob.key().job(job)
}
