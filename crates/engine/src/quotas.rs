//! Pools, and namespaces' `slots`: how many attempts a group of jobs may have at once, on any workers.
//!
//! An attempt counts from its claim until its result, or if it is lost, until its hold ends. Apply
//! refuses a claim for which there is no room, so the bound holds whoever leads.

use quorate_model::{Key, Name, Pool, Spec, limits};

use crate::audit::Target;
use crate::command::reply::PutResult;
use crate::refusal::Refusal;
use crate::state::State;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quota {
    Pool(Name),
    /// A pool of size 1 that nobody defines, and that belongs to one namespace.
    Lock(Key),
    Namespace(Name),
}

/// The job's pool or lock.
pub(crate) fn counted_pool(spec: &Spec) -> Option<Quota> {
    let pool = spec.pool.as_ref()?;
    Some(match Pool::is_lock(pool) {
        true => Quota::Lock(spec.key.sibling(pool)),
        false => Quota::Pool(pool.clone()),
    })
}

impl State {
    /// By name.
    pub fn pools(&self) -> impl Iterator<Item = (&Name, &Pool)> {
        self.pools.iter()
    }

    /// Those that the job's attempts count against.
    pub fn quotas_of(&self, spec: &Spec) -> impl Iterator<Item = Quota> + use<> {
        let namespace = &spec.key.namespace;
        let namespace = (self.slots(namespace)).map(|_| Quota::Namespace(namespace.clone()));
        counted_pool(spec).into_iter().chain(namespace)
    }

    /// How many attempts it has, and how many it may.
    pub fn usage(&self, quota: &Quota) -> (u32, u32) {
        let (used, size) = match quota {
            Quota::Lock(_) => (self.indexes.by_pool.get(quota), Some(1)),
            Quota::Pool(name) => (
                self.indexes.by_pool.get(quota),
                self.pools.get(name).map(|pool| pool.size),
            ),
            Quota::Namespace(name) => (self.indexes.by_namespace.get(name), self.slots(name)),
        };
        (used.copied().unwrap_or(0), size.unwrap_or(u32::MAX))
    }

    /// The attempts that are running, or are lost and still held, in one namespace or in all.
    pub fn attempts_in(&self, namespace: Option<&str>) -> u64 {
        let counts = &self.indexes.by_namespace;
        match namespace {
            Some(name) => counts.get(name).map_or(0, |count| u64::from(*count)),
            None => counts.values().copied().map(u64::from).sum(),
        }
    }

    pub fn room_in(&self, quota: &Quota) -> u32 {
        let (used, size) = self.usage(quota);
        size.saturating_sub(used)
    }

    pub(crate) fn room_for(&self, spec: &Spec) -> u32 {
        let rooms = self.quotas_of(spec).map(|quota| self.room_in(&quota));
        rooms.min().unwrap_or(u32::MAX)
    }

    fn slots(&self, namespace: &str) -> Option<u32> {
        (self.context.namespaces).setting(namespace, |settings| settings.slots)
    }

    pub(crate) fn pool_results(&self, pools: &[(Name, Pool)]) -> Result<Vec<PutResult>, Refusal> {
        if let Some((name, _)) = pools.iter().find(|(name, _)| Pool::is_lock(name)) {
            return Err(Refusal::Conflict(format!(
                "pool \"{name}\" is a lock, which always has size 1 and needs no definition"
            )));
        }
        let results = Vec::from_iter(pools.iter().map(|(name, pool)| match self.pools.get(name) {
            None => PutResult::Created,
            Some(old) if old == pool => PutResult::Unchanged,
            Some(_) => PutResult::Updated,
        }));
        let created = results.iter().filter(|each| **each == PutResult::Created);
        match self.pools.len() + created.count() > limits::POOLS {
            true => Err(Refusal::TooLarge(format!(
                "a cluster holds at most {} pools",
                limits::POOLS
            ))),
            false => Ok(results),
        }
    }

    pub(crate) fn delete_pool(&mut self, name: Name, by: &Name) -> Result<(), Refusal> {
        let user = (self.jobs_in(None, None)).find(|job| job.spec().pool.as_ref() == Some(&name));
        if let Some(job) = user {
            let key = &job.spec().key;
            return Err(Refusal::Conflict(format!(
                "job \"{key}\" still uses pool \"{name}\""
            )));
        }
        (self.pools.remove(&name))
            .ok_or_else(|| Refusal::NotFound(format!("there is no pool named \"{name}\"")))?;
        self.record_audit(by, "deleted", Target::Pool(name), None);
        Ok(())
    }
}
