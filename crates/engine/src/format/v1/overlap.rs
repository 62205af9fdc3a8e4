//! The one way in which format 1's `overlap` and `grace` differ from the present ones.

use quorate_model::{Overlap, Phase, Reason, Run, Verdict};

use super::job::Job;
use crate::context::ApplyContext;
use crate::runs::overlap::apply_overlap_policy;

impl Job {
    /// A shard that ran out of grace without having been given a turn was skipped for `overlap`, even
    /// if its lane had cleared by then.
    pub(super) fn apply_overlap_policy(&mut self, context: &mut ApplyContext) {
        let (spec, mut without_turn) = (self.definition.spec(), Vec::new());
        let was_in_line = |run: &&Run| {
            spec.overlap != Overlap::Allow
                && run.committed < context.now
                && run.committed <= run.opens + spec.grace
        };
        for run in self.live.iter().filter(was_in_line) {
            for (index, shard) in run.shards.iter().enumerate() {
                if let Phase::Waiting { worker, ready, .. } = shard.phase
                    && worker.is_some()
                    && !ready
                {
                    without_turn.push((run.number, index));
                }
            }
        }
        apply_overlap_policy(
            &mut self.live,
            &self.holds,
            &self.definition,
            &self.cursor,
            u64::MAX,
            &mut self.deadline,
            context,
        );
        for (number, index) in without_turn {
            if let Some(run) = self.live.get_mut(number)
                && run.shards[index].verdict() == Some(Verdict::Skipped(Reason::Missed))
            {
                run.shards[index].phase = Phase::Finished(Verdict::Skipped(Reason::Overlap));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_model::{Action, Cause, Handler, JobId, Key, Missed, Span, Spec, Time, WorkerId};

    use super::*;
    use crate::Definition;

    #[test]
    fn a_shard_that_never_had_its_turn_is_skipped_for_overlap() {
        for (ready, reason) in [(false, Reason::Overlap), (true, Reason::Missed)] {
            let action = Action::Handler(Handler {
                group: "app".into(),
                name: "work".into(),
                param: None,
                xxl: None,
                stopped: false,
            });
            let mut spec = Spec::new(Key::new("default", "j"), "UTC".into(), action);
            spec.missed = Missed::Skip;
            let (mut context, due) = (ApplyContext::default(), Time::default());
            let mut job = Job::new(Definition::new(JobId(1), spec.into(), due));
            let mut run = job.new_run(due, Cause::Schedule, due, &context);
            run.shards[0].phase = Phase::Waiting {
                worker: Some(WorkerId(1)),
                from: due,
                ready,
            };
            job.live.insert(run);
            context.now = due + Span::hours(1);
            job.settle(&mut context);
            assert_eq!(
                job.run(1).unwrap().verdict(),
                Some(Verdict::Skipped(reason))
            );
        }
    }
}
