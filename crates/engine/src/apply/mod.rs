//! What each command does to the state as a whole.
//!
//! The code here checks a command, finds the jobs and workers that it is about, and has them change
//! themselves. A request that is refused has changed nothing.

mod batch;
mod definitions;
pub(crate) mod handler_jobs;
mod own_group;
mod recovery;
mod requests;
mod workers;

use crate::command::reply::Reply;
use crate::command::{Command, CommandKind, Decision};
use crate::effects::Effect;
use crate::jobs::read_ahead::ReadAhead;
use crate::state::State;

impl State {
    /// Gives the answer for whoever proposed the command, and what the command did.
    pub fn apply(&mut self, command: Command) -> (Reply, Vec<Effect>) {
        let now = command.now;
        let last_command = std::mem::replace(&mut self.context.now, now);
        self.upkeep.advance_clock(last_command, now);
        self.close_expired_windows();
        let reply = match command.kind {
            CommandKind::Begin { leader } => {
                self.events.record_gap(last_command, now);
                self.outbox.leader_changed(now);
                self.context.effects.push(Effect::LeaderElected(leader));
                Reply::Done
            }
            CommandKind::Plan(decisions) => {
                self.apply_decisions(&decisions);
                Reply::Done
            }
            CommandKind::Join {
                caller,
                profile,
                draining,
            } => Reply::Worker(self.join(&caller, profile, draining).map(|()| Vec::new())),
            CommandKind::Update(update) => Reply::Worker(self.update(update)),
            CommandKind::Request { by, request } => Reply::Request(self.request(&by, request)),
        };
        self.advance_rounds();

        (reply, self.record_effects())
    }

    /// Feeds what a command did to the parts of the state that follow from it, and gives it.
    pub(crate) fn record_effects(&mut self) -> Vec<Effect> {
        let (now, effects) = (self.now(), std::mem::take(&mut self.context.effects));
        self.events.record(now, &effects);
        self.audit.record(&mut self.context.store, &effects);
        self.totals.record(&mut self.context.store, now, &effects);
        self.queue_alerts(&effects);
        effects
    }

    fn apply_decisions(&mut self, decisions: &[Decision]) {
        let mut ahead = ReadAhead::of(decisions.iter().filter_map(Decision::job));
        // A job with a thousand decisions in a row settles once.
        for group in decisions.chunk_by(|a, b| a.job().is_some() && a.job() == b.job()) {
            match group[0] {
                Decision::Silent {
                    worker,
                    contacts,
                    silence,
                } => self.worker_silent(worker, contacts, silence),
                Decision::Forget(worker) => self.forget_worker_if_gone(worker),
                Decision::Upkeep => self.upkeep_step(),
                Decision::Pair {
                    job,
                    revision,
                    first,
                    ref pairings,
                } => self.pair(job, revision, first, pairings),
                ref first => {
                    let Some(id) = first.job() else { continue };
                    ahead.reach(id, self);
                    self.change_job(id, |job, context| {
                        for decision in group {
                            job.apply_decision(decision, context);
                        }
                    });
                }
            }
        }
    }
}
