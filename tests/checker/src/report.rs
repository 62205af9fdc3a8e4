//! What was checked for each promise, and what broke it.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    Once,
    CommittedFirst,
    AccountedFor,
    NoRivals,
    NeverStuck,
    Durable,
    Closed,
    Bounded,
    Fair,
    InOrder,
    WithinPools,
    Linearizable,
    EqualReplicas,
}

#[derive(Debug, Default)]
pub struct Report {
    /// How many things of each kind were checked.
    counts: BTreeMap<(Promise, &'static str), u64>,
    pub violations: Vec<(Promise, String)>,
}

impl Report {
    pub fn stuck(complaints: impl IntoIterator<Item = impl ToString>) -> Report {
        let each = complaints.into_iter();
        Report {
            violations: (each.map(|text| (Promise::NeverStuck, text.to_string()))).collect(),
            ..Report::default()
        }
    }

    pub fn expect(
        &mut self,
        promise: Promise,
        unit: &'static str,
        holds: bool,
        complaint: impl FnOnce() -> String,
    ) {
        self.count(promise, unit, 1);
        if !holds {
            self.violations.push((promise, complaint()));
        }
    }

    pub(crate) fn count(&mut self, promise: Promise, unit: &'static str, count: u64) {
        *self.counts.entry((promise, unit)).or_default() += count;
    }

    /// How many things of that kind were checked, under any promise.
    pub fn judged(&self, unit: &str) -> u64 {
        let own = self.counts.iter().filter(|((_, each), _)| *each == unit);
        own.map(|(_, count)| count).sum()
    }

    pub fn add(&mut self, other: Report) {
        for ((promise, unit), count) in other.counts {
            self.count(promise, unit, count);
        }
        self.violations.extend(other.violations);
    }

    pub fn broken(&self, promise: Promise) -> impl Iterator<Item = &str> {
        let own = self.violations.iter().filter(move |each| each.0 == promise);
        own.map(|(_, complaint)| &**complaint)
    }
}

const TITLES: [(Promise, &str); 13] = [
    (Promise::Once, "P1 once"),
    (Promise::CommittedFirst, "P2 committed first"),
    (Promise::AccountedFor, "P3 accounted for"),
    (Promise::NoRivals, "P4 no rivals"),
    (Promise::NeverStuck, "P5 never stuck"),
    (Promise::Durable, "P6 durable"),
    (Promise::Closed, "P7 closed"),
    (Promise::Bounded, "P8 bounded"),
    (Promise::Fair, "P9 fair"),
    (Promise::InOrder, "rounds in order"),
    (Promise::WithinPools, "within pools"),
    (Promise::Linearizable, "linearizable"),
    (Promise::EqualReplicas, "equal replicas"),
];

/// A line for each promise, and under it the first few violations.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (promise, title) in TITLES {
            let counts = self.counts.iter().filter(|(key, _)| key.0 == promise);
            let counts: Vec<String> = counts
                .map(|((_, unit), count)| format!("{count} {unit}"))
                .collect();
            let verdict = match self.broken(promise).count() {
                0 if counts.is_empty() => "not tried".into(),
                0 => "held".into(),
                times => format!("BROKEN {times}x"),
            };
            writeln!(f, "{title:<19} {verdict:<11} {}", counts.join(", "))?;
            for complaint in self.broken(promise).take(5) {
                writeln!(f, "    {complaint}")?;
            }
        }
        Ok(())
    }
}
