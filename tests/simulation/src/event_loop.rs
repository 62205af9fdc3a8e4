//! Moves time from one event to the next.

use quorate_model::{Span, Time};

use crate::world::{Body, Message, World};

impl World {
    pub fn run_for(&mut self, span: Span) {
        self.run_until(self.time + span);
    }

    pub fn run_until(&mut self, end: Time) {
        self.run_while(end, |_| true);
    }

    /// Stops at `end`, or as soon as the condition fails.
    pub fn run_while(&mut self, end: Time, condition: impl Fn(&World) -> bool) {
        loop {
            self.commit_due();
            self.withheld.retain(|_, until| *until > self.time);
            self.deliver_due();
            let wakes = [
                self.step_hosts(),
                self.step_leader(),
                self.step_stale_leader(),
            ];
            if self.time >= end || !condition(self) {
                return;
            }
            let queued = [
                self.log.front().map(|entry| entry.commits),
                self.in_transit.keys().next().map(|key| key.0),
                self.withheld.values().min().copied(),
            ];
            let next = wakes
                .into_iter()
                .chain(queued)
                .flatten()
                .min()
                .unwrap_or(end);
            self.time = next.clamp(self.time + Span(1), end);
        }
    }

    fn deliver_due(&mut self) {
        while let Some(entry) = self
            .in_transit
            .first_entry()
            .filter(|entry| entry.key().0 <= self.time)
        {
            let Message { host, call, body } = entry.remove();
            if self.hosts.get(&host).is_some_and(|host| host.cut_off) {
                continue;
            }
            match body {
                Body::Poll(_) | Body::Update(_) if self.follows_stale_leader(&host) => {}
                Body::Poll(poll) => self.receive_poll(host, call, poll),
                Body::Update(update) => self.receive_update(host, call, update),
                Body::Polled(answer) => self
                    .hosts
                    .get_mut(&host)
                    .into_iter()
                    .for_each(|host| host.polled(call, answer.clone(), self.time)),
                Body::Updated(answer) => self
                    .hosts
                    .get_mut(&host)
                    .into_iter()
                    .for_each(|host| host.updated(call, answer.clone(), self.time)),
            }
        }
    }
}
