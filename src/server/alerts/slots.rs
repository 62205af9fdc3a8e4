//! Shares one node's slots for sending among namespaces and hosts.
//!
//! Whoever holds fewer slots goes first. One namespace or one host can fill seven eighths of them.
//! A sixteenth more is open to a namespace that holds few, and another to a host that holds few, so
//! a newcomer finds room however many destinations hang.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use quorate_model::{Destination, Key, Value, limits};
use tokio_util::sync::{CancellationToken, DropGuard};

/// A namespace or a host with fewer slots than this may use its reserve.
const FEW_SLOTS: usize = 8;
/// The most sends that may have begun and not yet know their size. It also paces writes to the log.
const STARTING: usize = 256;

/// The slots that the sends to one destination hold.
pub(super) struct Claim {
    pub(super) destination: Arc<Destination>,
    /// The job in whose name they are held.
    job: Key,
    /// The size of the message, or zero until there is one.
    bytes: AtomicUsize,
    released: CancellationToken,
}

impl Claim {
    pub(super) fn new(destination: Arc<Destination>, job: Key) -> Claim {
        Claim {
            destination,
            job,
            bytes: AtomicUsize::new(0),
            released: CancellationToken::new(),
        }
    }

    pub(super) fn set_bytes(&self, bytes: usize) {
        self.bytes.store(bytes, Relaxed);
    }

    pub(super) fn is_starting(&self) -> bool {
        self.bytes.load(Relaxed) == 0
    }

    pub(super) fn release_on_drop(&self) -> DropGuard {
        self.released.clone().drop_guard()
    }

    pub(super) fn is_released(&self) -> bool {
        self.released.is_cancelled()
    }

    fn slots(&self) -> usize {
        1 + self.bytes.load(Relaxed) / limits::ALERT_SLOT_BYTES
    }
}

pub(super) struct Slots<'a> {
    total: usize,
    used: usize,
    sends: usize,
    starting: usize,
    by_namespace: BTreeMap<&'a str, usize>,
    /// With a job that sends there, by which the log can name the host.
    by_host: BTreeMap<&'a str, (usize, &'a Key)>,
}

pub(super) struct Choice {
    pub(super) chosen: Vec<(Arc<Destination>, Key)>,
    /// If some destinations found no room, says which and what holds it.
    pub(super) crowding: Option<String>,
}

impl<'a> Slots<'a> {
    pub(super) fn new(total: usize, claims: &'a [Arc<Claim>]) -> Slots<'a> {
        let mut slots = Slots {
            total,
            used: 0,
            sends: 0,
            starting: claims.iter().filter(|claim| claim.is_starting()).count(),
            by_namespace: BTreeMap::new(),
            by_host: BTreeMap::new(),
        };
        for claim in claims {
            slots.hold(&claim.destination, &claim.job, claim.slots());
        }
        slots
    }

    /// `due` has the longest due first, each with the job that its next message tells of.
    pub(super) fn choose(mut self, due: &[(&'a Arc<Destination>, &'a Key)]) -> Choice {
        // Hosts take turns within a namespace, and then namespaces take turns.
        let queue = in_turns(due.to_vec(), |(destination, job)| {
            let host = host(destination);
            ((&*job.namespace, host), self.held_by_host(host))
        });
        let queue = in_turns(queue, |(_, job)| {
            (&*job.namespace, self.held_by_namespace(&job.namespace))
        });
        let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
        for (destination, job) in queue {
            if !self.has_room(destination, job) {
                left_out.push(job);
            } else if self.starting + chosen.len() < STARTING {
                self.hold(destination, job, 1);
                chosen.push((destination.clone(), job.clone()));
            }
        }
        let crowding = self.describe_crowding(&left_out);
        Choice { chosen, crowding }
    }

    fn has_room(&self, destination: &Destination, job: &Key) -> bool {
        let held = [
            self.held_by_namespace(&job.namespace),
            self.held_by_host(host(destination)),
        ];
        let closed_reserves = held.iter().filter(|held| **held >= FEW_SLOTS).count();
        let open = self.total - closed_reserves * (self.total / 16);
        // A message's size is known only once it has begun, so a burst of large ones can overrun
        // the reserves. That much is not held against those whom the reserves are for.
        let overrun = match closed_reserves {
            2 => 0,
            _ => STARTING * (limits::ALERT_RUN_BYTES as usize / limits::ALERT_SLOT_BYTES),
        };
        self.sends < open && self.used < open + overrun
    }

    fn hold(&mut self, destination: &'a Destination, job: &'a Key, slots: usize) {
        self.used += slots;
        self.sends += 1;
        *self.by_namespace.entry(&job.namespace).or_default() += slots;
        self.by_host.entry(host(destination)).or_insert((0, job)).0 += slots;
    }

    fn held_by_namespace(&self, namespace: &str) -> usize {
        self.by_namespace.get(namespace).copied().unwrap_or(0)
    }

    fn held_by_host(&self, host: &str) -> usize {
        self.by_host.get(host).map_or(0, |(held, _)| *held)
    }

    /// A host's name may be part of a credential, so a job stands for it.
    fn describe_crowding(&self, left_out: &[&Key]) -> Option<String> {
        let (namespace, by_namespace) = self.by_namespace.iter().max_by_key(|(_, held)| **held)?;
        let (by_host, job) = self.by_host.values().max_by_key(|(held, _)| *held)?;
        Some(format!(
            "alerts to {} destinations wait for room, such as those of {}: of this node's {} slots \
             for alerts, namespace {namespace} holds {by_namespace}, and a host that {job} notifies \
             holds {by_host}",
            left_out.len(),
            left_out.first()?,
            self.total,
        ))
    }
}

/// Orders the items so that their groups take turns, each group keeping its own order. `group` also
/// gives how many turns that group has had already.
pub(super) fn in_turns<T: Copy, G: Ord>(items: Vec<T>, group: impl Fn(T) -> (G, usize)) -> Vec<T> {
    let mut turns = BTreeMap::new();
    let mut ranked = Vec::from_iter(items.into_iter().map(|item| {
        let (group, had) = group(item);
        let turn = turns.entry(group).or_insert(had);
        *turn += 1;
        (*turn, item)
    }));
    ranked.sort_by_key(|(turn, _)| *turn);
    ranked.into_iter().map(|(_, item)| item).collect()
}

/// The URL's host and port. A secret is not read for this, so it counts as a host of its own.
fn host(destination: &Destination) -> &str {
    match &destination.url {
        Value::Secret(name) => name,
        Value::Plain(url) => {
            let authority = url.split(['/', '?', '#']).nth(2).unwrap_or(url);
            authority.rsplit('@').next().unwrap_or(authority)
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_model::Format;

    use super::*;

    const TOTAL: usize = 640;

    type Due = (Arc<Destination>, Key);

    fn due(namespace: &str, url: &str) -> Due {
        let destination = Destination {
            url: url.into(),
            format: Format::Webhook,
            sign: None,
            from: None,
            to: Vec::new(),
            headers: Default::default(),
        };
        (Arc::new(destination), Key::new(namespace, "job"))
    }

    fn choose(claims: &[Arc<Claim>], due: &[Due]) -> Choice {
        let due = Vec::from_iter(due.iter().map(|(destination, job)| (destination, job)));
        Slots::new(TOTAL, claims).choose(&due)
    }

    /// Starts sends of that size that never end, until no more find room.
    fn fill(claims: &mut Vec<Arc<Claim>>, bytes: usize, each: impl Fn(usize) -> Due) -> String {
        let mut waiting = Vec::from_iter((0..2 * TOTAL).map(each));
        loop {
            let choice = choose(claims, &waiting);
            if choice.chosen.is_empty() {
                return choice.crowding.unwrap();
            }
            waiting.retain(|each| !choice.chosen.contains(each));
            for (destination, job) in choice.chosen {
                claims.push(Arc::new(Claim::new(destination, job)));
                claims.last().unwrap().set_bytes(bytes);
            }
        }
    }

    fn finds_room(claims: &[Arc<Claim>], namespace: &str, url: &str) -> bool {
        !choose(claims, &[due(namespace, url)]).chosen.is_empty()
    }

    #[test]
    fn one_host_fills_most_slots_and_leaves_room_for_other_hosts_and_namespaces() {
        let mut claims = Vec::new();
        let said = fill(&mut claims, 1, |n| {
            due("a", &format!("http://u{n}:p@x/{n}"))
        });
        assert_eq!(claims.len(), 560);
        assert_eq!(
            said,
            "alerts to 720 destinations wait for room, such as those of a/job: of this node's 640 \
             slots for alerts, namespace a holds 560, and a host that a/job notifies holds 560"
        );
        assert!(finds_room(&claims, "a", "http://y/") && finds_room(&claims, "b", "http://x/"));
    }

    #[test]
    fn a_newcomer_finds_room_however_many_hosts_or_namespaces_hang() {
        let mut claims = Vec::new();
        for namespace in ["a", "b", "c"] {
            fill(&mut claims, 1, |n| due(namespace, &format!("http://h{n}/")));
        }
        assert!(finds_room(&claims, "new", "http://y/"));
        claims.clear();
        fill(&mut claims, 1, |n| due(&format!("n{n}"), "http://x/"));
        assert!(finds_room(&claims, "new", "http://y/"));
    }

    #[test]
    fn a_newcomer_goes_before_those_that_have_been_due_for_longer() {
        let mut all = Vec::from_iter((0..1000).map(|n| due("a", &format!("http://x/{n}"))));
        let newcomers = [due("a", "http://y/"), due("b", "http://x/")];
        all.extend(newcomers.clone());
        let choice = choose(&[], &all);
        assert_eq!((choice.chosen.len(), choice.crowding), (STARTING, None));
        assert!(newcomers.iter().all(|it| choice.chosen[..3].contains(it)));
    }

    #[test]
    fn a_large_message_takes_more_slots() {
        let mut claims = Vec::new();
        let bytes = 2 * limits::ALERT_SLOT_BYTES;
        fill(&mut claims, bytes, |n| due("a", &format!("http://x/{n}")));
        assert!(claims.len() < 560 / 2, "{}", claims.len());
    }

    #[test]
    fn a_burst_of_large_messages_leaves_room_for_a_newcomer() {
        let mut claims = Vec::new();
        let bytes = limits::ALERT_RUN_BYTES as usize;
        fill(&mut claims, bytes, |n| due("a", &format!("http://x/{n}")));
        assert!(finds_room(&claims, "b", "http://y/"));
    }
}
