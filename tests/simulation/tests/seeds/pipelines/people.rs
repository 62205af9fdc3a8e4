//! What people and applications ask of a pipeline, drawn from a seed.

use std::collections::BTreeSet;
use std::sync::Arc;

use checker::rounds::{Act, Request};
use quorate_engine::Job;
use quorate_model::{Name, RunState, Span, Spec, Time, Trigger};
use quorate_planner::rounds::Graph;
use simulation::{Random, World};

use super::{acts, graphs};
use crate::rig::Clients;

const RECURRING_KEYS: [&str; 2] = ["r0", "r1"];
/// How far back a backfill or a trigger may reach, which is to before the jobs were created.
const PAST: Span = Span::seconds(20);

pub struct People {
    random: Random,
    /// As they were last edited.
    jobs: Vec<Arc<Spec>>,
    /// Edits may give a job other parents or another schedule.
    pub reshapes: bool,
    /// Each with its number while it awaits its answer. One that was refused is taken out.
    sent: Vec<(Option<u64>, Request)>,
}

impl People {
    pub fn new(seed: u64, jobs: &[Arc<Spec>]) -> People {
        let mut random = Random(seed);
        People {
            reshapes: random.chance(15),
            random,
            jobs: jobs.to_vec(),
            sent: Vec::new(),
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.sent
            .iter()
            .map(|(_, request)| request.clone())
            .collect()
    }

    pub fn ask(&mut self, world: &mut World, job: Name, act: Act) {
        let request = acts::request(&world.state, &job, &act, world.time);
        if let Some(number) = request.and_then(|request| world.submit("ops", request)) {
            let (sent, latest) = (world.time, Time::MAX);
            self.sent.push((
                Some(number),
                Request {
                    job,
                    act,
                    sent,
                    latest,
                },
            ));
        }
    }

    /// Pauses the schedules, and cancels the recurring timers.
    pub fn stop_roots(&mut self, world: &mut World) {
        for spec in self.jobs.clone() {
            let acts = match spec.timing.trigger {
                Trigger::After(_) => continue,
                Trigger::None => RECURRING_KEYS
                    .map(|key| Act::CancelTimer { key: key.into() })
                    .into(),
                _ => vec![Act::Pause],
            };
            (acts.into_iter()).for_each(|act| self.ask(world, spec.key.name.clone(), act));
        }
    }

    fn draw(&mut self, world: &World, index: usize) -> Option<Act> {
        let (job, now) = (world.job(&self.jobs[index].key.name), world.now().wall);
        let has_timers = job.spec().timing.trigger == Trigger::None;
        let random = &mut self.random;
        let whole = random.chance(50);
        Some(match random.below(100) {
            0..8 => Act::Edit(self.edit(index)),
            8..14 => Act::Pause,
            14..28 => Act::Resume,
            28..75 if has_timers => self.draw_timer(now),
            28..60 => return self.draw_rerun(world, job, whole),
            60..75 => {
                let from = now - random.span(PAST);
                Act::Backfill {
                    times: from..=now.min(from + random.span(Span::seconds(6))),
                    again: random.chance(25),
                    whole,
                }
            }
            75..80 => {
                let mut graph = Graph::new(&world.state);
                let times = graph.due_times(job, now - random.span(PAST), now);
                let due = times
                    .and_then(|mut times| times.next())
                    .filter(|_| random.chance(70));
                Act::TriggerAt {
                    due: due.unwrap_or(now),
                    whole,
                }
            }
            // The checker tells rounds apart by their due times, and a trigger's may move by a little.
            80..87 if (1..990).contains(&(now.0 % 1000)) => Act::Trigger,
            87..91 => {
                let runs = Vec::from_iter(job.live_runs().iter().map(|run| job.run_id(run)));
                let run = runs.get(random.below(runs.len() as u64) as usize)?;
                Act::Cancel {
                    run: run.to_string(),
                }
            }
            _ => return self.draw_rerun(world, job, whole),
        })
    }

    /// Mostly of a run that did not succeed.
    fn draw_rerun(&mut self, world: &World, job: &Job, whole: bool) -> Option<Act> {
        let random = &mut self.random;
        let any = random.chance(20);
        let runs = world.state.runs(job).all().take(10);
        let runs =
            Vec::from_iter(runs.filter(|run| {
                any || (run.state().has_ended() && run.state() != RunState::Succeeded)
            }));
        let run = runs.get(random.below(runs.len() as u64) as usize)?;
        let shard = random.below(run.shard_count().into()) as u32;
        Some(Act::Rerun {
            run: job.run_id(run).to_string(),
            due: run.due,
            shard: (!whole && random.chance(30)).then_some(shard),
            whole,
        })
    }

    /// Timers are due at whole seconds, so that many share a due time.
    fn draw_timer(&mut self, now: Time) -> Act {
        let random = &mut self.random;
        let next = |period: Span| Time(now.0 - now.0 % period.0 as i64) + period;
        let key = random.pick(&RECURRING_KEYS).into();
        match random.below(10) {
            0..4 => Act::PutTimer {
                key: format!("t{}", now.0).into(),
                at: next(Span::seconds(2)),
                period: None,
            },
            4 => Act::CancelTimer { key },
            // Most puts repeat the schedule that the timer has.
            _ => {
                let period = Span::seconds(if random.chance(80) { 2 } else { 3 });
                Act::PutTimer {
                    key,
                    at: next(period),
                    period: Some(period),
                }
            }
        }
    }

    fn edit(&mut self, index: usize) -> Arc<Spec> {
        let (random, mut spec) = (&mut self.random, Spec::clone(&self.jobs[index]));
        match spec.timing.trigger {
            _ if !self.reshapes => graphs::draw_policies(random, &mut spec),
            Trigger::None => {}
            Trigger::After(_) => {
                let parents = [0; 2].map(|_| random.below(index as u64) as usize);
                graphs::put_after(random, &mut spec, &Vec::from_iter(BTreeSet::from(parents)));
            }
            _ => {
                let seconds = 1 + random.below(4);
                spec.timing.trigger = graphs::schedule(random, seconds);
            }
        }
        self.jobs[index] = Arc::new(spec);
        self.jobs[index].clone()
    }
}

impl Clients for People {
    fn ask_next(&mut self, world: &mut World) {
        // Nothing happens below a root with no schedule unless it is asked for, so those get more turns.
        let is_idle = |index: &usize| self.jobs[*index].timing.trigger == Trigger::None;
        let all = 0..self.jobs.len();
        let turns = Vec::from_iter(all.clone().chain(all.filter(is_idle)));
        let index = self.random.pick(&turns);
        if let Some(act) = self.draw(world, index) {
            self.ask(world, self.jobs[index].key.name.clone(), act);
        }
    }

    fn collect(&mut self, world: &World) {
        self.sent.retain_mut(|(number, request)| {
            let Some(answer) = number.and_then(|number| world.answer(number)) else {
                return true;
            };
            *number = None;
            if answer.is_some() {
                request.latest = world.time;
            }
            !matches!(answer, Some(Err(_)))
        });
    }

    fn are_waiting(&self) -> bool {
        self.sent.iter().any(|(number, _)| number.is_some())
    }
}
