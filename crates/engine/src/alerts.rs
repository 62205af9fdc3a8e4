//! When a job raises an alert: once a run, when its last shard has ended, or when it is late.

use std::sync::Arc;

use quorate_model::{Alert, Cause, JobId, Notify, Occasion, Run, RunId, Span, Spec, Time, Verdict};

use super::job::hasten;
use super::{Apply, Job, Refusal, State, Surroundings};

impl Job {
    pub(super) fn alert_finished(
        &mut self,
        run: &Run,
        verdict: Verdict,
        around: &mut Surroundings,
    ) {
        for (place, notify) in self.spec.notify.iter().enumerate() {
            let bit = 1 << place;
            let mut occasion = Occasion::of(verdict);
            if verdict == Verdict::Succeeded {
                if self.troubled & bit != 0 && notify.on.contains(&Occasion::Recovered) {
                    occasion = Some(Occasion::Recovered);
                }
                self.troubled &= !bit;
            }
            if let Some(occasion) = occasion.filter(|occasion| notify.on.contains(occasion)) {
                if occasion.is_trouble() {
                    self.troubled |= bit;
                }
                let alert = alert(self.id, &self.spec, run, occasion, around.now);
                around.outbox.raise(&notify.destination, alert);
            }
        }
    }

    /// Moves what each destination has been told to its place in the edited list.
    pub(super) fn follow_notify(&mut self, before: &[Notify]) {
        let moved = |bits: u8, same: fn(&Notify, &Notify) -> bool| {
            let told = |new: &Notify| {
                before
                    .iter()
                    .enumerate()
                    .any(|(place, old)| bits >> place & 1 == 1 && same(old, new))
            };
            self.spec
                .notify
                .iter()
                .enumerate()
                .map(|(place, new)| u8::from(told(new)) << place)
                .sum()
        };
        self.troubled = moved(self.troubled, |old, new| old.destination == new.destination);
        for run in &mut self.live {
            run.told_late = moved(run.told_late, |old, new| {
                (&old.destination, old.finish_within) == (&new.destination, new.finish_within)
            });
        }
    }

    /// Call it once the finished runs have been retired.
    pub(super) fn alert_late(&mut self, around: &mut Surroundings) {
        for (place, notify) in self.spec.notify.iter().enumerate() {
            let Some(within) = notify.finish_within.filter(|_| !self.deleted) else {
                continue;
            };
            let bit = 1 << place;
            for run in self.live.iter_mut().filter(|run| run.told_late & bit == 0) {
                match deadline(run, within) {
                    Some(deadline) if deadline <= around.now => {
                        run.told_late |= bit;
                        self.troubled |= bit;
                        let alert = alert(self.id, &self.spec, run, Occasion::Late, around.now);
                        around.outbox.raise(&notify.destination, alert);
                    }
                    Some(deadline) => hasten(&mut self.deadline, deadline),
                    None => {}
                }
            }
        }
    }
}

/// Whoever asks for a past time knows that it is late, and timers have `expires`.
fn deadline(run: &Run, within: Span) -> Option<Time> {
    let deadline = run.due + within;
    let by_hand = run.shards.iter().any(|shard| shard.rerun_after.is_some());
    match run.cause {
        Cause::Timer(_) | Cause::Backfill { .. } => None,
        _ if by_hand && run.opens > deadline => None,
        _ => Some(deadline),
    }
}

fn alert(job: JobId, spec: &Spec, run: &Run, occasion: Occasion, now: Time) -> Alert {
    Alert {
        occasion,
        job: spec.key.clone(),
        run: RunId {
            job,
            number: run.number,
        },
        due: run.due,
        verdict: run.verdict(),
        raised: now,
        count: 1,
    }
}

impl State {
    /// `notify` makes nodes read secrets and call URLs, so it is an admin's to set. A lesser writer
    /// leaves it as it is, so that an application's redeploy cannot silence its alerts.
    pub(super) fn keep_notify(&self, apply: &Apply) -> Result<Apply, Refusal> {
        let mut apply = apply.clone();
        for put in &mut apply.jobs {
            let old = self.job_named(&put.spec.key);
            let kept = old.map_or(&[][..], |job| &job.spec.notify);
            if *put.spec.notify == *kept {
                continue;
            }
            if !put.spec.notify.is_empty() {
                return Err(Refusal::Forbidden(format!(
                    "`notify` of job \"{}\" is set only by an admin token, with `quorate apply` or the jobs routes; left out, it stays as it is",
                    put.spec.key
                )));
            }
            Arc::make_mut(&mut put.spec).notify = kept.into();
        }
        Ok(apply)
    }
}
