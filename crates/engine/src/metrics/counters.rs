//! Running totals of what commands did. They are no part of the state: the driver counts the effects
//! of the commands that it proposed, so neither a replayed log nor a snapshot counts anything again.

use std::collections::BTreeMap;

use quorate_model::{Cause, Name, Reason, Run, RunState, Span, Verdict, limits};

use crate::effects::{Effect, TimedCause};

/// The upper ends of the histogram's buckets, in milliseconds. One more takes all that is later.
const BUCKET_BOUNDS: [u64; 15] = [
    5, 10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 30_000, 60_000, 300_000, 3_600_000,
];
const CAUSES: [&str; 5] = ["schedule", "timer", "after", "manual", "backfill"];
const FINAL_STATES: [RunState; 5] = [
    RunState::Succeeded,
    RunState::Failed,
    RunState::Lost,
    RunState::Cancelled,
    RunState::Skipped,
];
const SKIP_REASONS: [Reason; 9] = [
    Reason::Overlap,
    Reason::Missed,
    Reason::NoWorker,
    Reason::Paused,
    Reason::JobChanged,
    Reason::Backlog,
    Reason::Expired,
    Reason::Parent,
    Reason::Declined,
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counters {
    lateness: [Histogram; TimedCause::BOTH.len()],
    runs: [[u64; FINAL_STATES.len()]; CAUSES.len()],
    skips: [u64; SKIP_REASONS.len()],
    /// Namespaces that come after the limit are not counted.
    by_namespace: BTreeMap<Name, [u64; FINAL_STATES.len()]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    pub sum: Span,
    counts: [u64; BUCKET_BOUNDS.len() + 1],
}

impl Counters {
    pub fn count(&mut self, effects: &[Effect]) {
        for effect in effects {
            match effect {
                Effect::ShardStarted { cause, late } => self.started(*cause, *late),
                Effect::RunFinished {
                    job, run, verdict, ..
                } => self.finished(&job.namespace, run, *verdict),
                _ => {}
            }
        }
    }

    fn started(&mut self, cause: TimedCause, late: Span) {
        let histogram = &mut self.lateness[cause as usize];
        histogram.sum = histogram.sum + late;
        histogram.counts[BUCKET_BOUNDS.partition_point(|bound| *bound < late.0)] += 1;
    }

    /// A skipped range counts for each of its due times, or for one if they were never counted.
    fn finished(&mut self, namespace: &Name, run: &Run, verdict: Verdict) {
        let count = run
            .skipped_range
            .as_ref()
            .and_then(|skipped_range| skipped_range.count);
        let count = count.unwrap_or(1);
        let cause = match run.cause {
            Cause::Schedule => 0,
            Cause::Timer(_) => 1,
            Cause::After => 2,
            Cause::Manual(_) => 3,
            Cause::Backfill { .. } => 4,
        };
        if let Some(state_index) = FINAL_STATES
            .iter()
            .position(|state| *state == verdict.state())
        {
            add_saturating(&mut self.runs[cause][state_index], count);
            if let Some(counts) = self.by_namespace.get_mut(namespace) {
                add_saturating(&mut counts[state_index], count);
            } else if self.by_namespace.len() < limits::NAMESPACES {
                self.by_namespace.entry(namespace.clone()).or_default()[state_index] = count;
            }
        }
        if let Verdict::Skipped(reason) = verdict
            && let Some(skip) = SKIP_REASONS.iter().position(|known| *known == reason)
        {
            add_saturating(&mut self.skips[skip], count);
        }
    }

    pub fn lateness(&self, cause: TimedCause) -> &Histogram {
        &self.lateness[cause as usize]
    }

    /// How many runs finished, for every cause and state.
    pub fn runs(&self) -> impl Iterator<Item = (&'static str, RunState, u64)> {
        CAUSES
            .into_iter()
            .zip(self.runs)
            .flat_map(|(cause, counts)| {
                let each = FINAL_STATES.into_iter().zip(counts);
                each.map(move |(state, count)| (cause, state, count))
            })
    }

    /// How many of a namespace's runs finished, for every state.
    pub fn runs_in(&self, namespace: &str) -> impl Iterator<Item = (RunState, u64)> + use<> {
        let counts = self.by_namespace.get(namespace).copied();
        FINAL_STATES.into_iter().zip(counts.unwrap_or_default())
    }

    /// How many of those were skipped, for every reason.
    pub fn skips(&self) -> impl Iterator<Item = (Reason, u64)> {
        SKIP_REASONS.into_iter().zip(self.skips)
    }
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bucket's upper end, which the last lacks, and how many fell into it and into no earlier one.
    pub fn buckets(&self) -> impl Iterator<Item = (Option<Span>, u64)> {
        let bounds = BUCKET_BOUNDS.into_iter().map(|bound| Some(Span(bound)));
        bounds.chain([None]).zip(self.counts)
    }
}

/// A skipped range's count comes from a command, which must not be able to panic apply.
fn add_saturating(count: &mut u64, by: u64) {
    *count = count.saturating_add(by);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_its_upper_end() {
        let mut counters = Counters::default();
        for late in [0, 5, 6, 3_600_000, 3_600_001] {
            counters.started(TimedCause::Timer, Span(late));
        }
        let buckets = counters.lateness(TimedCause::Timer).buckets();
        assert_eq!(
            Vec::from_iter(buckets.filter(|(_, count)| *count > 0)),
            [
                (Some(Span(5)), 2),
                (Some(Span(10)), 1),
                (Some(Span::hours(1)), 1),
                (None, 1)
            ]
        );
        assert_eq!(counters.lateness(TimedCause::Schedule).count(), 0);
    }
}
