//! Timers that are all due at one instant.

use std::collections::HashSet;
use std::ops::Range;

use serde::Deserialize;
use support::{eventually_within, json, now};

use crate::bullmq::BullMq;
use crate::quorate::Quorate;
use crate::receiver::{Arrival, Receiver};
use crate::scale::{TIME_LIMIT, due_at, put_timers_with};
use crate::{Options, ROUNDS, second_after, sleep_until, spread, table};

const TIMERS: usize = 100_000;

#[derive(Deserialize)]
pub struct Drained {
    pub rate: f64,
    pub missing: usize,
    pub doubled: usize,
}

pub fn drain(options: &Options) {
    table(
        &format!("{TIMERS} timers due at once, with default settings"),
        &["", "drained a second", "missing / doubled"],
    );
    let (mut own, mut peers) = (Vec::new(), Vec::new());
    // The two take turns, since the machine's speed drifts.
    for _ in 0..ROUNDS {
        let receiver = Receiver::start();
        let quorate = Quorate::start(&receiver);
        let job = json!([{ "name": "burst", "http": { "url": quorate.url } }]);
        quorate.post("/v1/jobs", job);
        own.push(burst(
            &quorate,
            &receiver,
            "burst",
            0..TIMERS,
            second_after(3),
        ));
        drop(quorate);
        peers.extend(BullMq::start(options).map(|peer| peer.run("drain", &[TIMERS as u64])));
    }
    for (name, rounds) in [("Quorate", own), ("BullMQ", peers)] {
        let sum = |count: fn(&Drained) -> usize| rounds.iter().map(count).sum::<usize>();
        if !rounds.is_empty() {
            println!(
                "| {name} | {} | {} / {} |",
                spread(rounds.iter().map(|each| each.rate).collect(), 0),
                sum(|each| each.missing),
                sum(|each| each.doubled)
            );
        }
    }
}

/// Puts a timer for each of `numbers`, and waits for their calls.
pub fn burst(
    quorate: &Quorate,
    receiver: &Receiver,
    job: &str,
    numbers: Range<usize>,
    due: i64,
) -> Drained {
    let count = numbers.len();
    put_timers_with(quorate, job, numbers.clone(), |_| due_at(due));
    assert!(now() < due, "the burst was due before it was loaded");
    sleep_until(due);
    let arrivals: Vec<Arrival> = eventually_within(TIME_LIMIT, "the burst drains", || {
        let arrivals = &receiver.records.lock().arrivals;
        let burst = || (arrivals.iter()).filter(|each| numbers.contains(&(each.subject as usize)));
        (arrivals.len() >= count && burst().count() >= count).then(|| burst().copied().collect())
    });
    let keys: HashSet<_> = arrivals.iter().map(|arrival| arrival.subject).collect();
    let latest = arrivals.iter().map(|each| each.late).fold(0.0, f32::max);
    Drained {
        rate: count as f64 * 1000.0 / f64::from(latest),
        missing: count - keys.len(),
        doubled: arrivals.len() - keys.len(),
    }
}
