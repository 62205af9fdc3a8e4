//! A bounded list of alerts. Those for which it has no room are only counted.

use std::collections::{BTreeMap, BTreeSet};

use quorate_model::{Alert, JobId, limits};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    /// Oldest first.
    pub(crate) alerts: Vec<Alert>,
    pub(crate) unlisted: u64,
    /// No namespace has more entries than this, if it is known. In a storm nearly every alert finds
    /// the list full, and counting them all each time would hold up firing.
    most_of_one: Option<usize>,
}

impl Listing {
    pub(crate) fn new(alerts: Vec<Alert>, unlisted: u64) -> Listing {
        Listing {
            alerts,
            unlisted,
            most_of_one: None,
        }
    }

    /// With `merge`, the alert replaces the last of its job and occasion, and takes over its count.
    pub(super) fn add(&mut self, mut alert: Alert, merge: bool) {
        let alike =
            |other: &Alert| (other.run.job, other.occasion) == (alert.run.job, alert.occasion);
        if merge && let Some(place) = self.alerts.iter().rposition(alike) {
            alert.count += self.alerts.remove(place).count;
            return self.alerts.push(alert);
        }
        if self.alerts.len() >= limits::ALERTS_LISTED {
            let Some(place) = self.place_to_evict(&alert.job.namespace) else {
                self.unlisted += alert.count;
                return;
            };
            self.unlisted += self.alerts.remove(place).count;
        }
        self.alerts.push(alert);
        self.most_of_one = None;
    }

    /// The newest entry of the namespace that has the most, if that is more than its fair share.
    fn place_to_evict(&mut self, newcomer: &str) -> Option<usize> {
        let namespaces = || self.alerts.iter().map(|alert| &*alert.job.namespace);
        let held = namespaces().filter(|each| *each == newcomer).count();
        if 2 * held >= self.alerts.len() || self.most_of_one.is_some_and(|most| most <= held + 1) {
            return None;
        }
        let mut counts = BTreeMap::new();
        for namespace in namespaces() {
            *counts.entry(namespace).or_insert(0) += 1;
        }
        let (largest, count) = counts.into_iter().max_by_key(|(_, count)| *count)?;
        self.most_of_one = Some(count);
        (namespaces().rposition(|each| each == largest)).filter(|_| count > held + 1)
    }

    pub(super) fn append(&mut self, later: Listing) {
        self.unlisted += later.unlisted;
        for alert in later.alerts {
            self.add(alert, self.alerts.len() >= limits::ALERTS_LISTED);
        }
    }

    pub(super) fn extract(&mut self, mut wanted: impl FnMut(&Alert) -> bool) -> Vec<Alert> {
        Vec::from_iter(self.alerts.extract_if(.., |alert| wanted(alert)))
    }

    pub(super) fn jobs(&self) -> BTreeSet<JobId> {
        self.alerts.iter().map(|alert| alert.run.job).collect()
    }
}
