//! The receiver of the calls that complete by callback. No fault strikes it.

use std::collections::BTreeMap;

use checker::{Callback, Receipt, Reception};
use quorate_engine::{Answer, Refusal, Request};
use quorate_model::{Span, Time};
use simulation::World;

use crate::actions;

#[derive(Default)]
pub struct Receiver {
    seed: u64,
    pub healed: bool,
    /// What it has sent, by the fence of each call that it has seen.
    pub callbacks: BTreeMap<u64, Vec<Callback>>,
    /// How many of the world's executions it has looked at.
    seen: usize,
    waiting: Vec<Delivery>,
    /// With the number of its request, and its place among its attempt's callbacks.
    under_way: Vec<(u64, usize, Delivery)>,
}

struct Delivery {
    at: Time,
    tries: usize,
    callback: quorate_model::Callback,
}

impl Receiver {
    pub fn new(seed: u64) -> Receiver {
        Receiver {
            seed,
            ..Receiver::default()
        }
    }

    /// Runs the world, and stops it whenever the receiver has something to do.
    pub fn run_for(&mut self, world: &mut World, span: Span) {
        let end = world.time + span;
        loop {
            let until = (self.waiting.iter().map(|each| each.at)).fold(end, Time::min);
            world.run_while(until, |world| {
                let mut numbers = self.under_way.iter().map(|(number, ..)| *number);
                world.executions.len() == self.seen
                    && numbers.all(|number| world.answer(number).is_none())
            });
            self.take_calls(world);
            self.take_receipts(world);
            self.send_due(world);
            if world.time >= end {
                return;
            }
        }
    }

    fn take_calls(&mut self, world: &World) {
        let new = world.executions[self.seen..].iter();
        for call in new.filter(|call| call.grant.action.completes_by_callback()) {
            let grant = &call.grant;
            let reception = match self.healed {
                true => Reception::prompt(),
                false => actions::reception(self.seed, grant),
            };
            self.callbacks.insert(grant.fence.0, Vec::new());
            for (after, succeeded) in reception.callbacks {
                self.waiting.push(Delivery {
                    at: call.started + after,
                    tries: 0,
                    callback: quorate_model::Callback {
                        ticket: grant.ticket,
                        fence: grant.fence,
                        due: grant.due,
                        succeeded,
                        tail: world.output.as_str().into(),
                        output_bytes: world.output.len() as u64,
                        result: None,
                    },
                });
            }
        }
        self.seen = world.executions.len();
    }

    fn send_due(&mut self, world: &mut World) {
        let now = world.time;
        for delivery in Vec::from_iter(self.waiting.extract_if(.., |each| each.at <= now)) {
            let request = Request::Callback(delivery.callback.clone());
            let Some(number) = world.submit("receiver", request) else {
                self.retry(delivery, now);
                continue;
            };
            let sent = self.callbacks.entry(delivery.callback.fence.0).or_default();
            sent.push(Callback::sent(delivery.callback.succeeded, now));
            self.under_way.push((number, sent.len() - 1, delivery));
        }
    }

    fn take_receipts(&mut self, world: &World) {
        let answered = (self.under_way).extract_if(.., |each| world.answer(each.0).is_some());
        for (number, place, delivery) in Vec::from_iter(answered) {
            let Some(answer) = world.answer(number).flatten() else {
                self.retry(delivery, world.time);
                continue;
            };
            let sent = self.callbacks.entry(delivery.callback.fence.0).or_default();
            sent[place].answered = world.time;
            sent[place].receipt = match answer {
                Ok(Answer::Count(0)) => Receipt::Repeated,
                Ok(_) => Receipt::Counted,
                Err(Refusal::Conflict(_)) => Receipt::Conflict,
                Err(Refusal::NotFound(_)) => Receipt::NotFound,
                Err(other) => Receipt::Unexpected(other.to_string()),
            };
        }
    }

    fn retry(&mut self, mut delivery: Delivery, now: Time) {
        (delivery.at, delivery.tries) = (now + Reception::RETRY_AFTER, delivery.tries + 1);
        if delivery.tries < Reception::TRIES {
            self.waiting.push(delivery);
        }
    }
}
