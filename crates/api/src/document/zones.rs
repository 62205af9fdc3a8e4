//! A child that names no zone takes its parents'. Otherwise a round that is due at 02:00 in Shanghai
//! would have one date in its first job, and the day before in the rest.

use std::collections::BTreeMap;

use quorate_model::{Key, Name};

use super::job::JobDoc;
use super::spec::Defaults;

/// Fills in the zone of each such child whose parents all have one and the same. `stored` gives the
/// zone of a job that is not among these.
pub fn inherit_zones(
    jobs: &mut [JobDoc],
    defaults: &Defaults,
    stored: impl Fn(&Key) -> Option<Name>,
) {
    let inherits = |job: &JobDoc| job.after.is_some() && job.timezone.is_none();
    if !jobs.iter().any(inherits) {
        return;
    }
    let key_in = |job: &JobDoc, name: &str| {
        Key::new(
            job.namespace.as_deref().unwrap_or(&defaults.namespace),
            name,
        )
    };
    let keys = (jobs.iter()).map(|job| key_in(job, job.name.as_deref().unwrap_or_default()));
    let places = BTreeMap::<Key, usize>::from_iter(keys.zip(0..));
    // A stack of its own keeps a long chain from overflowing the thread's, and `seen` ends a cycle.
    let mut stack = Vec::from_iter((0..jobs.len()).map(|place| (place, false)));
    let mut seen = vec![false; jobs.len()];
    while let Some((place, parents_are_done)) = stack.pop() {
        let job = &jobs[place];
        let parents = job.after.iter().flatten().map(|name| key_in(job, name));
        if parents_are_done {
            let mut zones = parents.map(|key| match places.get(&key) {
                Some(&parent) => Some(jobs[parent].timezone.clone()),
                None => Some(Some(stored(&key)?.to_string())),
            });
            let first = zones.next().flatten();
            let zone = first.clone().filter(|_| zones.all(|zone| zone == first));
            jobs[place].timezone = zone.flatten();
        } else if inherits(job) && !std::mem::replace(&mut seen[place], true) {
            stack.push((place, true));
            stack.extend(parents.filter_map(|key| Some((*places.get(&key)?, false))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_passed_down_in_any_order_where_the_parents_agree() {
        let job = |name: &str, after: &[&str], timezone: Option<&str>| JobDoc {
            name: Some(name.into()),
            after: (!after.is_empty()).then(|| after.iter().map(|name| (*name).into()).collect()),
            timezone: timezone.map(Into::into),
            ..JobDoc::default()
        };
        let mut jobs = [
            job("grandchild", &["child", "stored"], None),
            job("child", &["east"], None),
            job("east", &[], Some("Asia/Tokyo")),
            job("own", &["east"], Some("UTC")),
            job("torn", &["east", "own"], None),
            job("loop", &["loop"], None),
        ];
        inherit_zones(&mut jobs, &Defaults::default(), |_| {
            Some("Asia/Tokyo".into())
        });
        let (east, zones) = (
            Some("Asia/Tokyo"),
            jobs.each_ref().map(|job| job.timezone.as_deref()),
        );
        assert_eq!(zones, [east, east, east, Some("UTC"), None, None]);
    }
}
