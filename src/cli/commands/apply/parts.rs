//! Divides a job file that is too large for one request, so that any export can be applied again.
//!
//! Namespaces, pools and calendars come first, and a job comes after its parents. So each part is valid
//! once those before it have been applied. A dry run applies none of them, so there a part brings
//! along what it needs from the earlier ones.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::document::{
    CalendarDoc, FieldError, FileError, HandlerDoc, JobDoc, JobFile, Size,
};
use quorate_api::wire;
use quorate_model::{Key, limits};
use serde::Serialize;

use super::set::Set;

/// A part is this many times smaller than a request may be, since firing waits while one is applied.
const PARTS_PER_REQUEST: usize = 10;
/// More than a request takes for its own fields, its set and its source.
const ENVELOPE: Size = Size {
    bytes: 4096,
    values: 32,
    containers: 8,
    longest_list: 0,
};

/// Indexes into the file's tables.
#[derive(Default)]
pub(super) struct Part {
    pub jobs: Vec<usize>,
    pub calendars: Vec<usize>,
    pub pools: Vec<usize>,
    pub namespaces: Vec<usize>,
    /// What its jobs name. A dry run sends those of these that are not in the part itself.
    parents: BTreeSet<usize>,
    used_calendars: BTreeSet<usize>,
    used_pools: BTreeSet<usize>,
}

/// How much of a request some tables take.
#[derive(Clone, Copy, Default)]
struct Load {
    size: Size,
    jobs: usize,
    days: usize,
}

/// The parts so far, and the load of the last.
struct Packer {
    parts: Vec<Part>,
    load: Load,
}

impl Load {
    fn of(doc: &impl Serialize) -> Load {
        let json = serde_json::to_vec(doc).expect("documents have only text as keys");
        Load {
            size: Size::of(&json),
            ..Load::default()
        }
    }

    fn of_job(doc: &JobDoc) -> Load {
        Load {
            jobs: 1,
            ..Load::of(doc)
        }
    }

    fn of_calendar(doc: &CalendarDoc) -> Load {
        let checked = doc.clone().into_calendar(quorate_model::DEFAULT_NAMESPACE);
        let days = checked.map_or(0, |(_, days)| days.add.len() + days.remove.len());
        Load {
            days,
            ..Load::of(doc)
        }
    }

    fn plus(self, other: Load) -> Load {
        Load {
            size: self.size + other.size,
            jobs: self.jobs + other.jobs,
            days: self.days + other.days,
        }
    }

    /// Whether this many such loads would fit in one request.
    fn fits(self, times: usize) -> bool {
        let all = std::iter::repeat_n(self, times).fold(Load::default(), Load::plus);
        all.jobs <= limits::JOBS_PER_REQUEST
            && all.days <= limits::DAYS_PER_REQUEST
            && (all.size + ENVELOPE)
                .check(limits::JOBS_PER_REQUEST, "jobs")
                .is_ok()
    }
}

pub(super) fn fits_one_request(file: &JobFile) -> bool {
    let mut loads = (file.namespaces.iter().map(Load::of))
        .chain(file.pools.iter().map(Load::of))
        .chain(file.calendars.iter().map(Load::of_calendar))
        .chain(file.jobs.iter().map(Load::of_job));
    let add = |sum: Load, load| Some(sum.plus(load)).filter(|sum| sum.fits(1));
    loads.try_fold(Load::default(), add).is_some()
}

/// The key of a table. `default_namespace` is the one that the cluster gives to those that name none.
pub(super) fn key_of(
    namespace: &Option<String>,
    name: &Option<String>,
    default_namespace: &str,
) -> Key {
    let namespace = namespace.as_deref().unwrap_or(default_namespace);
    Key::new(namespace, name.as_deref().unwrap_or_default())
}

pub(super) fn divide(file: &JobFile, default_namespace: &str) -> Result<Vec<Part>, FileError> {
    let key = |namespace, name| key_of(namespace, name, default_namespace);
    let keys = Vec::from_iter(file.jobs.iter().map(|job| key(&job.namespace, &job.name)));
    let twice = FieldError::new("name", "is used twice");
    let jobs = index_by_key(keys.iter().cloned()).map_err(|index| file.job_error(index, &twice))?;
    let calendars = index_by_key(
        file.calendars
            .iter()
            .map(|doc| key(&doc.namespace, &doc.name)),
    )
    .map_err(|index| file.calendar_error(index, &twice))?;
    let parents = Vec::from_iter(file.jobs.iter().zip(&keys).map(|(job, key)| {
        let names = job.after.iter().flatten();
        Vec::from_iter(names.filter_map(|name| jobs.get(&Key::new(&key.namespace, name)).copied()))
    }));
    let order = parents_first(&parents).map_err(|index| {
        let cycle = "it is in a cycle of jobs, or comes after one";
        file.job_error(index, &FieldError::new("after", cycle))
    })?;

    let mut packer = Packer {
        parts: vec![Part::default()],
        load: Load::default(),
    };
    for (index, doc) in file.namespaces.iter().enumerate() {
        packer
            .part_for(false, |_| Load::of(doc))
            .namespaces
            .push(index);
    }
    for (index, doc) in file.pools.iter().enumerate() {
        packer.part_for(false, |_| Load::of(doc)).pools.push(index);
    }
    let pools = BTreeMap::from_iter(file.pools.iter().map(|doc| &doc.name).zip(0..));
    let calendar_loads = Vec::from_iter(file.calendars.iter().map(Load::of_calendar));
    for (index, load) in calendar_loads.iter().enumerate() {
        packer.part_for(false, |_| *load).calendars.push(index);
    }
    for (position, &index) in order.iter().enumerate() {
        let job = &file.jobs[index];
        let calendar = (job.calendar.as_ref())
            .and_then(|name| calendars.get(&Key::new(&keys[index].namespace, name)));
        let pool = pools.get(&job.pool);
        let load_in = |part: &Part| {
            let parents = parents[index]
                .iter()
                .filter(|each| !part.parents.contains(each));
            let calendar = calendar.filter(|each| !part.used_calendars.contains(each));
            let pool = pool.filter(|each| !part.used_pools.contains(each));
            (parents.map(|each| Load::of_job(&stand_in(&file.jobs[*each]))))
                .chain(calendar.map(|each| calendar_loads[*each]))
                .chain(pool.map(|each| Load::of(&file.pools[*each])))
                .fold(Load::of_job(job), Load::plus)
        };
        // A past `at` is refused for a job that stands alone, so no part is left with only one.
        let keep_together = packer.last().jobs.len() == 1 || position + 1 == order.len();
        let part = packer.part_for(keep_together, load_in);
        part.jobs.push(index);
        part.parents.extend(&parents[index]);
        part.used_calendars.extend(calendar);
        part.used_pools.extend(pool);
    }
    Ok(packer.parts)
}

impl Packer {
    fn last(&mut self) -> &mut Part {
        self.parts.last_mut().expect("there is always one")
    }

    /// The part that takes one more table, whose load depends on what that part has already.
    fn part_for(&mut self, keep_together: bool, load_in: impl Fn(&Part) -> Load) -> &mut Part {
        let grown = self.load.plus(load_in(self.last()));
        let times = if keep_together { 1 } else { PARTS_PER_REQUEST };
        if grown.fits(times) || self.load.size.bytes == 0 {
            self.load = grown;
        } else {
            self.parts.push(Part::default());
            self.load = load_in(self.last());
        }
        self.last()
    }
}

impl Part {
    pub(super) fn whole(file: &JobFile) -> Part {
        Part {
            jobs: (0..file.jobs.len()).collect(),
            calendars: (0..file.calendars.len()).collect(),
            pools: (0..file.pools.len()).collect(),
            namespaces: (0..file.namespaces.len()).collect(),
            ..Part::default()
        }
    }

    /// Its own tables come first in each list, and then any that a dry run needs.
    pub(super) fn request(&self, file: &JobFile, set: &Set, dry_run: bool) -> wire::Apply {
        let mut request = wire::Apply {
            jobs: pick(&file.jobs, &self.jobs).cloned().collect(),
            calendars: pick(&file.calendars, &self.calendars).cloned().collect(),
            namespaces: pick(&file.namespaces, &self.namespaces).cloned().collect(),
            pools: pick(&file.pools, &self.pools).cloned().collect(),
            set: Some(set.name.clone()),
            source: set.source.clone(),
            spare_other_sources: set.is_default,
            prune: false,
            dry_run,
        };
        if dry_run {
            let parents = &self.parents - &self.jobs.iter().copied().collect();
            let calendars = &self.used_calendars - &self.calendars.iter().copied().collect();
            let pools = &self.used_pools - &self.pools.iter().copied().collect();
            (request.pools).extend(pick(&file.pools, &pools).cloned());
            (request.jobs).extend(pick(&file.jobs, &parents).map(stand_in));
            (request.calendars).extend(pick(&file.calendars, &calendars).cloned());
        }
        request
    }

    /// Drops what an answer says of the tables that were only brought along.
    pub(super) fn keep_own(&self, applied: &mut wire::Applied) {
        let others = applied
            .jobs
            .split_off(self.jobs.len().min(applied.jobs.len()));
        let others = BTreeSet::from_iter(others.iter().map(|job| (&job.namespace, &job.name)));
        (applied.warnings).retain(|each| !others.contains(&(&each.namespace, &each.job)));
        applied.calendars.truncate(self.calendars.len());
        applied.pools.truncate(self.pools.len());
    }
}

fn pick<'a, T>(
    tables: &'a [T],
    indexes: impl IntoIterator<Item = &'a usize>,
) -> impl Iterator<Item = &'a T> {
    indexes.into_iter().map(|index| &tables[*index])
}

/// A job of that name which needs nothing else, and which any token that can apply may write.
fn stand_in(job: &JobDoc) -> JobDoc {
    JobDoc {
        name: job.name.clone(),
        namespace: job.namespace.clone(),
        handler: Some(HandlerDoc {
            group: "none".into(),
            name: "none".into(),
            ..HandlerDoc::default()
        }),
        ..JobDoc::default()
    }
}

/// The error is the index of a key that came before.
fn index_by_key(keys: impl Iterator<Item = Key>) -> Result<BTreeMap<Key, usize>, usize> {
    let mut indexes = BTreeMap::new();
    for (index, key) in keys.enumerate() {
        if indexes.insert(key, index).is_some() {
            return Err(index);
        }
    }
    Ok(indexes)
}

/// Orders the indexes so that each comes after its `parents`. The error is one that a cycle holds up.
pub(super) fn parents_first(parents: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    let mut children = vec![Vec::new(); parents.len()];
    for (child, own) in parents.iter().enumerate() {
        own.iter().for_each(|parent| children[*parent].push(child));
    }
    let mut waiting = Vec::from_iter(parents.iter().map(Vec::len));
    let mut order = Vec::from_iter((0..parents.len()).filter(|index| waiting[*index] == 0));
    let mut done = 0;
    while let Some(&parent) = order.get(done) {
        done += 1;
        for &child in &children[parent] {
            waiting[child] -= 1;
            order.extend((waiting[child] == 0).then_some(child));
        }
    }
    waiting
        .iter()
        .position(|count| *count > 0)
        .map_or(Ok(order), Err)
}

#[cfg(test)]
mod tests {
    use quorate_api::document::PoolDoc;

    use super::*;

    fn job(index: usize, after: Option<usize>) -> JobDoc {
        JobDoc {
            name: Some(format!("j{index}")),
            shell: Some("true".into()),
            after: after.map(|parent| vec![format!("j{parent}")]),
            ..JobDoc::default()
        }
    }

    fn set() -> Set {
        Set::of("-".as_ref(), Some("set"), false).unwrap()
    }

    #[test]
    fn a_chain_is_sent_parents_first_and_a_dry_run_brings_the_parent_along() {
        let count = limits::JOBS_PER_REQUEST + 1;
        let chain =
            (0..count).map(|index| job(index, Some(index + 1).filter(|next| *next < count)));
        let file = JobFile::new(chain.collect(), Vec::new());
        assert!(!fits_one_request(&file));
        assert!(fits_one_request(&JobFile::new(
            file.jobs[1..].into(),
            Vec::new()
        )));
        let parts = divide(&file, "default").unwrap();
        let order = parts.iter().flat_map(|part| &part.jobs).copied();
        assert!(order.eq((0..count).rev()));
        assert!(parts.iter().all(|part| part.jobs.len() > 1));
        let [real, dry] =
            [false, true].map(|dry_run| parts[1].request(&file, &set(), dry_run).jobs);
        let parent = stand_in(&file.jobs[*parts[0].jobs.last().unwrap()]);
        assert_eq!(dry, [real, vec![parent]].concat());
    }

    #[test]
    fn pools_go_before_their_jobs_and_a_dry_run_brings_them_along() {
        let pool = |name: &str| PoolDoc {
            name: Some(name.into()),
            size: 3,
        };
        let pooled = |index| JobDoc {
            pool: Some("db".into()),
            ..job(index, None)
        };
        let jobs = (0..=limits::JOBS_PER_REQUEST).map(pooled).collect();
        let file = JobFile::new(jobs, Vec::new()).with_pools(vec![pool("idle"), pool("db")]);
        let parts = divide(&file, "default").unwrap();
        let sent = |index: usize, dry_run| parts[index].request(&file, &set(), dry_run).pools;
        assert_eq!(sent(0, false), file.pools);
        assert_eq!(sent(0, true), file.pools);
        assert_eq!(sent(1, false), []);
        assert_eq!(sent(1, true), [pool("db")]);
    }

    #[test]
    fn calendars_are_divided_by_their_days() {
        let calendar = |index| CalendarDoc {
            name: Some(format!("c{index}")),
            remove: Some(vec!["2000-01-01..2050-01-01".into()]),
            ..CalendarDoc::default()
        };
        let file = JobFile::new(Vec::new(), (0..60).map(calendar).collect());
        assert!(!fits_one_request(&file));
        assert_eq!(divide(&file, "default").unwrap().len(), 12);
    }

    #[test]
    fn a_cycle_or_a_repeated_name_is_found_across_parts() {
        let refusal = |jobs| {
            let divided = divide(&JobFile::new(jobs, Vec::new()), "shop");
            divided.err().unwrap().to_string()
        };
        assert!(refusal(vec![job(0, Some(1)), job(1, Some(0))]).contains("cycle"));
        let named = JobDoc {
            namespace: Some("shop".into()),
            ..job(0, None)
        };
        assert!(refusal(vec![job(0, None), named]).contains("used twice"));
    }
}
