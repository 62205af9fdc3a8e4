//! Turns XXL-JOB's `child_jobid` links into `after` triggers, and names the jobs that result.
//!
//! An XXL-JOB job fires on its own schedule, and also whenever *any one* of its parents succeeds,
//! even while it is stopped. A job here has one trigger, and `after` waits for *all* the jobs that
//! it lists. So each way in which a job can fire becomes a job of its own: a *copy*, with the same
//! XXL-JOB id.
//!
//! Say that `load` (id 1) and `fix` (id 2) both have the child `report` (id 3), which also runs on
//! a schedule and has the child `mail` (id 4):
//!
//! | Copy             | Trigger                  |
//! |------------------|--------------------------|
//! | `report`         | its own schedule         |
//! | `report-after-1` | `after = load`           |
//! | `report-after-2` | `after = fix`            |
//! | `mail`           | `after = report`         |
//! | `mail-after-3`   | `after = report-after-1` |
//! | `mail-after-3-2` | `after = report-after-2` |
//!
//! A child needs a copy for every copy of every parent. So parents are expanded first, cycles must
//! be cut, and since the number can double at each level, `limits::XXL_COPIES` caps it.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::document::{Diagnostic, JobDoc, check_name};
use quorate_model::{Placement, limits};

use super::job::XxlJob;
use crate::budget::Budget;

/// Leaves room in a name for the ids that are added to it.
const TITLE_CHARACTERS: usize = limits::NAME_CHARACTERS - 50;

type Jobs = BTreeMap<u32, XxlJob>;

/// Returns the copies that each id becomes, and adds remarks to `jobs`.
pub(super) fn expand(jobs: &mut Jobs) -> Result<BTreeMap<u32, Vec<JobDoc>>, Diagnostic> {
    let budget = Budget::for_copies("jobs with several parents");
    let mut taken = assign_names(jobs);
    let mut parents = parents_by_id(jobs);
    let mut copies_by_id = BTreeMap::<u32, Vec<JobDoc>>::new();
    for id in parents_first(jobs, &mut parents) {
        let Some(job) = jobs.get_mut(&id) else {
            continue;
        };
        let parent_copies = parents[&id].iter().flat_map(|parent| {
            let copies = copies_by_id.get(parent).into_iter().flatten();
            copies.map(move |copy| (*parent, copy))
        });
        let parent_copies = Vec::from_iter(parent_copies.take(limits::XXL_COPIES));
        let bytes = serde_json::to_vec(&job.doc).map_or(0, |json| json.len());
        budget.charge_at(job.line, bytes * parent_copies.len())?;
        let mut copies = make_copies(job, parent_copies, &mut taken);
        for copy in &mut copies {
            keep_title(copy, &job.title);
        }
        copies_by_id.insert(id, copies);
    }
    Ok(copies_by_id)
}

/// The admin's routes take a job's name for its title, unless its description starts with one.
fn keep_title(job: &mut JobDoc, title: &str) {
    if !title.is_empty() && job.name.as_deref() != Some(title) {
        let rest = job.description.as_ref().map(|facts| format!("; {facts}"));
        job.description = Some(format!("title: {title}{}", rest.unwrap_or_default()));
    }
}

/// Names each job after its title, adding its id where titles clash. Returns the names in use.
fn assign_names(jobs: &mut Jobs) -> BTreeSet<String> {
    let to_name = |title: &str| {
        let fits = |character: char| {
            character == '.' || character == ' ' || check_name("", &character.to_string()).is_ok()
        };
        let kept = title.chars().take(TITLE_CHARACTERS);
        let name = String::from_iter(kept.map(|each| if fits(each) { each } else { '-' }));
        check_name("", name.trim()).map_or("job".to_owned(), |name| name.to_string())
    };
    let mut uses = BTreeMap::<String, usize>::new();
    for job in jobs.values() {
        *uses.entry(to_name(&job.title)).or_default() += 1;
    }
    let mut taken = BTreeSet::from_iter(uses.keys().cloned());
    for job in jobs.values_mut() {
        let mut name = to_name(&job.title);
        if uses[&name] > 1 {
            name = unique_name(format!("{name}-{}", job.id), &mut taken);
            job.remarks.push(format!(
                "it is named {name:?}, since other jobs have its description"
            ));
        } else if name != job.title {
            job.remarks.push(format!(
                "it is named {name:?}, since its description cannot be a name"
            ));
        }
        job.doc.name = Some(name);
    }
    taken
}

fn unique_name(wanted: String, taken: &mut BTreeSet<String>) -> String {
    let (mut name, mut count) = (wanted.clone(), 1);
    while !taken.insert(name.clone()) {
        count += 1;
        name = format!("{wanted}-{count}");
    }
    name
}

/// Inverts the child links, giving the ids of each job's parents.
fn parents_by_id(jobs: &mut Jobs) -> BTreeMap<u32, BTreeSet<u32>> {
    let mut parents = BTreeMap::from_iter(jobs.keys().map(|id| (*id, BTreeSet::new())));
    for job in jobs.values_mut() {
        for child in &job.children {
            match parents.get_mut(child) {
                Some(parents) => drop(parents.insert(job.id)),
                None => (job.remarks).push(format!(
                    "its child {child} is not among the jobs, and will not run"
                )),
            }
        }
    }
    parents
}

/// Sorts the ids so that every parent comes before its children, and removes from `parents` the
/// links that close a cycle.
///
/// The order is the reverse postorder of a depth-first search. A child that has been seen but is
/// not finished is on the current path, so the link to it closes a cycle. The search starts from
/// jobs that are running or have no parent, so the link that is cut leads back towards the job that
/// sets the cycle going, and the rest of the chain still fires. The stack is explicit because a
/// chain may be thousands of jobs long.
fn parents_first(jobs: &mut Jobs, parents: &mut BTreeMap<u32, BTreeSet<u32>>) -> Vec<u32> {
    let mut roots = Vec::from_iter(jobs.keys().copied());
    roots.sort_by_key(|id| !(jobs[id].running || parents[id].is_empty()));
    let (mut order, mut seen, mut finished) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for root in roots {
        // Each job on the current path, with the index of its next child to visit.
        let mut path = Vec::from_iter(seen.insert(root).then_some((root, 0_usize)));
        while let Some((id, next_child)) = path.pop() {
            let Some(job) = jobs.get_mut(&id) else {
                continue;
            };
            let Some(&child) = job.children.get(next_child) else {
                finished.insert(id);
                order.push(id);
                continue;
            };
            path.push((id, next_child + 1));
            if seen.insert(child) {
                path.push((child, 0));
            } else if !finished.contains(&child)
                && parents
                    .get_mut(&child)
                    .is_some_and(|parents| parents.remove(&id))
            {
                let remark = format!("its child {child} will not run after it: they form a cycle");
                job.remarks.push(remark);
            }
        }
    }
    order.reverse();
    order
}

/// The copies of one job: one for its own schedule if that is running, and one for each of
/// `parent_copies`, which come with their XXL-JOB ids. The first copy keeps the job's name.
fn make_copies(
    job: &mut XxlJob,
    parent_copies: Vec<(u32, &JobDoc)>,
    taken: &mut BTreeSet<String>,
) -> Vec<JobDoc> {
    let mut own = job.doc.clone();
    let scheduled = own.cron.is_some() || own.every.is_some();
    if parent_copies.is_empty() {
        if let Some(handler) = own.handler.as_mut().filter(|_| scheduled && !job.running) {
            handler.stopped = Some(true);
        }
        return vec![own];
    }
    if scheduled && !job.running {
        let schedule = own
            .cron
            .clone()
            .or(own.every.map(|step| format!("every {step}")));
        job.remarks.push(format!(
            "it was stopped, so it only follows its parent; its schedule {:?} is left out",
            schedule.unwrap_or_default()
        ));
    }
    if parent_copies.len() == limits::XXL_COPIES {
        let most = limits::XXL_COPIES;
        job.remarks.push(format!(
            "only the first {most} ways in which it follows a job are kept"
        ));
    }
    let (name, group) = (own.name.clone().unwrap_or_default(), group_of(&own));
    let mut copies = Vec::from_iter(job.running.then(|| own.clone()));
    for (id, parent) in parent_copies {
        if parent.placement == Some(Placement::Every) {
            job.remarks.push(format!(
                "it runs once when every shard of the broadcast job {id} has succeeded, not once for each"
            ));
        }
        if group_of(parent) != group {
            job.remarks.push(format!(
                "its parent {id} is of another app, {:?}: move the two apps together",
                group_of(parent)
            ));
        }
        copies.push(JobDoc {
            name: Some(match copies.is_empty() {
                true => name.clone(),
                false => unique_name(format!("{name}-after-{id}"), taken),
            }),
            after: Some(Vec::from_iter(parent.name.clone())),
            cron: None,
            dialect: None,
            every: None,
            start: None,
            missed: None,
            ..own.clone()
        });
    }
    if copies.len() > 1 {
        let names = Vec::from_iter(copies.iter().filter_map(|copy| copy.name.as_deref()));
        job.remarks.push(format!(
            "it becomes one job for each thing that fires it: {}",
            names.join(", ")
        ));
    }
    job.remarks.dedup();
    copies
}

fn group_of(job: &JobDoc) -> &str {
    job.handler.as_ref().map_or("", |handler| &handler.group)
}
