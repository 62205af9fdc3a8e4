//! Names, and `child_jobid`.
//!
//! An XXL-JOB job fires by its own schedule and after any one of its parents, even while it is
//! stopped. A job here has one trigger, and `after` waits for all its parents. So each way of firing
//! becomes a job of its own, with the same id.

use std::collections::{BTreeMap, BTreeSet};

use quorate_api::document::{JobDoc, check_name};
use quorate_model::{Placement, limits};

use super::job::Converted;

/// Leaves room in a name for the ids that are added to it.
const TITLE_CHARACTERS: usize = limits::NAME_CHARACTERS - 50;

type Jobs = BTreeMap<u32, Converted>;

/// The jobs that each id becomes.
pub fn unfold(jobs: &mut Jobs) -> BTreeMap<u32, Vec<JobDoc>> {
    let mut taken = name(jobs);
    let mut parents = parents(jobs);
    let mut unfolded = BTreeMap::<u32, Vec<JobDoc>>::new();
    for id in parents_first(jobs, &mut parents) {
        let Some(job) = jobs.get_mut(&id) else {
            continue;
        };
        let above = parents[&id].iter().flat_map(|parent| {
            let copies = unfolded.get(parent).into_iter().flatten();
            copies.map(move |copy| (*parent, copy))
        });
        let copies = copies(job, above.take(limits::XXL_COPIES).collect(), &mut taken);
        unfolded.insert(id, copies);
    }
    unfolded
}

/// Names each job after its title, and gives the names.
fn name(jobs: &mut Jobs) -> BTreeSet<String> {
    let plain = |title: &str| {
        let fits = |character: char| {
            character == '.' || character == ' ' || check_name("", &character.to_string()).is_ok()
        };
        let kept = title.chars().take(TITLE_CHARACTERS);
        let name = String::from_iter(kept.map(|each| if fits(each) { each } else { '-' }));
        check_name("", name.trim()).map_or("job".to_owned(), |name| name.to_string())
    };
    let mut uses = BTreeMap::<String, usize>::new();
    for job in jobs.values() {
        *uses.entry(plain(&job.title)).or_default() += 1;
    }
    let mut taken = BTreeSet::from_iter(uses.keys().cloned());
    for job in jobs.values_mut() {
        let mut name = plain(&job.title);
        if uses[&name] > 1 {
            name = unique(format!("{name}-{}", job.id), &mut taken);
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

fn unique(wanted: String, taken: &mut BTreeSet<String>) -> String {
    let (mut name, mut count) = (wanted.clone(), 1);
    while !taken.insert(name.clone()) {
        count += 1;
        name = format!("{wanted}-{count}");
    }
    name
}

fn parents(jobs: &mut Jobs) -> BTreeMap<u32, BTreeSet<u32>> {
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

/// Every id, after its parents. A cycle is cut above the job that sets it going.
fn parents_first(jobs: &mut Jobs, parents: &mut BTreeMap<u32, BTreeSet<u32>>) -> Vec<u32> {
    let mut roots = Vec::from_iter(jobs.keys().copied());
    roots.sort_by_key(|id| !(jobs[id].running || parents[id].is_empty()));
    let (mut order, mut seen, mut finished) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for root in roots {
        // Each job on the way down, with how many of its children have been looked at.
        let mut path = Vec::from_iter(seen.insert(root).then_some((root, 0_usize)));
        while let Some((id, looked)) = path.pop() {
            let Some(job) = jobs.get_mut(&id) else {
                continue;
            };
            let Some(&child) = job.children.get(looked) else {
                finished.insert(id);
                order.push(id);
                continue;
            };
            path.push((id, looked + 1));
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

/// `above` holds each job that it follows, with that job's id.
fn copies(
    job: &mut Converted,
    above: Vec<(u32, &JobDoc)>,
    taken: &mut BTreeSet<String>,
) -> Vec<JobDoc> {
    let mut own = job.doc.clone();
    let scheduled = own.cron.is_some() || own.every.is_some();
    if above.is_empty() {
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
    if above.len() == limits::XXL_COPIES {
        let most = limits::XXL_COPIES;
        job.remarks.push(format!(
            "only the first {most} ways in which it follows a job are kept"
        ));
    }
    let (name, group) = (own.name.clone().unwrap_or_default(), group_of(&own));
    let mut copies = Vec::from_iter(job.running.then(|| own.clone()));
    for (id, parent) in above {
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
                false => unique(format!("{name}-after-{id}"), taken),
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
