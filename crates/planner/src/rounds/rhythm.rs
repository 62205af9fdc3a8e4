//! When a job is due, by the schedules of the roots above it.

use std::rc::Rc;
use std::sync::Arc;

use quorate_engine::Job;
use quorate_model::{JobId, Span, Time, Timing, Trigger};
use quorate_schedule::Schedule;

use super::Graph;

/// How many of the leading schedule's times on each side of a due time may belong to its round.
const NEIGHBOURS: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Rhythm {
    /// Each with how often it fires. The one that does so least often is first, and leads: every
    /// round has one of its times. There is none if the job's due times cannot be foreseen.
    schedules: Rc<[(Arc<Schedule>, u64)]>,
    /// The one job from which all its rounds come, if there is one.
    root: Option<JobId>,
}

/// How a job takes its rounds from its parents.
#[derive(Clone)]
pub(super) struct Join {
    pub(super) rhythm: Rhythm,
    /// In the order of `after`: each parent, with its rhythm unless its next run counts.
    pub(super) parents: Rc<[(JobId, Option<Rhythm>)]>,
}

impl Rhythm {
    /// Whether every job with this rhythm has the same due time in a round.
    pub(super) fn is_simple(&self) -> bool {
        self.schedules.len() < 2
    }

    pub(super) fn lead(&self) -> Option<&Arc<Schedule>> {
        self.schedules.first().map(|(schedule, _)| schedule)
    }

    /// The due time in the round that is nearest to that time.
    pub(super) fn due_near(&self, time: Time) -> Option<Time> {
        let lead = nearest(self.lead()?, time)?;
        let others = self.schedules[1..].iter();
        let others = others.filter_map(|(schedule, _)| nearest(schedule, lead));
        Some(others.fold(lead, Time::max))
    }

    /// The leading schedule's times around that one, in order.
    pub(super) fn leads_around(&self, time: Time) -> Vec<Time> {
        let Some(lead) = self.lead() else {
            return Vec::new();
        };
        let earlier = std::iter::successors(lead.previous(time), |time| lead.previous(*time));
        let mut times = Vec::from_iter(earlier.take(NEIGHBOURS));
        times.reverse();
        let later = std::iter::successors(lead.next(time - Span(1)), |time| lead.next(*time));
        times.extend(later.take(NEIGHBOURS));
        times
    }

    /// The leading schedule's time in the round that has this due time.
    pub(super) fn lead_of(&self, due: Time) -> Option<Time> {
        let mut leads = self.leads_around(due).into_iter();
        leads.rfind(|lead| self.due_near(*lead) == Some(due))
    }
}

/// Of two that are equally near, it is the earlier, which has less to wait for.
fn nearest(schedule: &Schedule, time: Time) -> Option<Time> {
    let next = schedule.next(time - Span(1));
    if next == Some(time) {
        return next;
    }
    let both = schedule.previous(time).into_iter().chain(next);
    both.min_by_key(|each| each.0.abs_diff(time.0))
}

impl Graph<'_> {
    /// It works upwards with a stack of its own, so that a long chain cannot overflow the thread's.
    pub(super) fn join(&mut self, job: &Job) -> Join {
        let (state, mut stack) = (self.state, vec![job]);
        while let Some(&job) = stack.last() {
            let unknown = |job: &&Job| !self.joins.contains_key(&job.id());
            let before = stack.len();
            if unknown(&job) {
                stack.extend(state.parents_of(job).filter(unknown));
                if stack.len() > before {
                    continue;
                }
                let join = self.work_out(job);
                self.joins.insert(job.id(), join);
            }
            stack.pop();
        }
        self.joins[&job.id()].clone()
    }

    fn work_out(&mut self, job: &Job) -> Join {
        let parents = self.state.parents_of(job).map(Job::id);
        let parents = Vec::from_iter(parents.map(|id| (id, self.joins[&id].rhythm.clone())));
        let is_scheduled = parents.iter().any(|(_, each)| each.lead().is_some());
        let sharing = |root| parents.iter().filter(|(_, each)| each.root == root).count();
        let roots = parents.iter().rev().map(|(_, each)| each.root);
        let shared = (roots.max_by_key(|root| sharing(*root)))
            .filter(|root| sharing(*root) >= parents.len().min(2));
        let is_paired = |rhythm: &Rhythm| match is_scheduled {
            true => rhythm.lead().is_some(),
            false => Some(rhythm.root) == shared,
        };
        let paired = Vec::from_iter(
            parents
                .iter()
                .map(|(_, each)| each)
                .filter(|each| is_paired(each)),
        );
        let rhythm = match paired[..] {
            [] => self.own_rhythm(job),
            [only] => only.clone(),
            _ => merged(&paired),
        };
        let part =
            |(id, rhythm): &(JobId, Rhythm)| (*id, is_paired(rhythm).then(|| rhythm.clone()));
        Join {
            rhythm,
            parents: parents.iter().map(part).collect(),
        }
    }

    /// A schedule's bounds are left out: a parent that has ended has no run in later rounds, and its
    /// last must not stand in for one.
    fn own_rhythm(&mut self, job: &Job) -> Rhythm {
        let timing = &job.spec().timing;
        let start = match timing.trigger {
            Trigger::Every(step) => (timing.start)
                .map(|start| Time(start.0.rem_euclid(step.0.max(1) as i64)))
                .filter(|phase| phase.0 > 0),
            _ => None,
        };
        let unbounded = Timing {
            start,
            end: None,
            jitter: Span::ZERO,
            ..timing.clone()
        };
        let schedule = match timing.trigger {
            Trigger::Cron { .. } | Trigger::Every(_) | Trigger::At(_) => {
                let calendar = self.state.calendar_of(job.spec());
                (self.schedules).with_frequency(&unbounded, calendar, self.state.now())
            }
            Trigger::None | Trigger::Delay(_) | Trigger::After(_) => None,
        };
        Rhythm {
            schedules: schedule.into_iter().collect(),
            root: Some(job.id()),
        }
    }
}

fn merged(rhythms: &[&Rhythm]) -> Rhythm {
    let mut schedules = Vec::<(Arc<Schedule>, u64)>::new();
    for (schedule, count) in rhythms.iter().flat_map(|rhythm| rhythm.schedules.iter()) {
        if schedules
            .iter()
            .any(|(known, _)| Arc::ptr_eq(known, schedule))
        {
            continue;
        }
        // Two daily schedules may count a day apart, which must not decide which of them leads.
        let leads = (schedules.first()).is_some_and(|(_, least)| count + count / 20 + 1 < *least);
        let place = if leads { 0 } else { schedules.len() };
        schedules.insert(place, (schedule.clone(), *count));
    }
    let root = rhythms[0].root;
    Rhythm {
        schedules: schedules.into(),
        root: root.filter(|_| rhythms.iter().all(|each| each.root == root)),
    }
}
