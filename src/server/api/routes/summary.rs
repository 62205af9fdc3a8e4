//! Jobs in brief: what is wrong with each, its recent results, and its relatives.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};

use axum::{Extension, Json};
use quorate_api::wire::{
    Graph, JobCounts, JobSummaries, JobSummary, Page, Relative, RunSummary, Stamp, Trouble,
};
use quorate_engine::{CursorPosition, Job, Order, RunFilter, State};
use quorate_model::{
    Cause, Key, Name, Occasion, Reason, Run, RunState, Span, Time, Trigger, Verdict, When, limits,
};
use quorate_planner::view;
use serde::Deserialize;

use super::jobs;
use crate::server::api::context::{Authorized, Reply, RequestContext};
use crate::server::api::extract::Path;
use crate::server::api::page::json_bytes;
use crate::server::cluster::wall_clock;

/// Longer than an election takes, so that a healthy cluster has no late jobs.
const LATE: Span = Span::seconds(5);

/// How a job is doing, found without building anything that a list would throw away.
pub(super) struct Health<'a> {
    pub job: &'a Job,
    pub symptom: Option<Symptom>,
    running: bool,
    silent: bool,
}

pub(super) struct Symptom {
    pub trouble: Trouble,
    pub at: Option<Time>,
    run: Option<RunSummary>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum StateFilter {
    Failing,
    Late,
    Skipping,
    Running,
    Paused,
    Silent,
}

impl<'a> Health<'a> {
    pub(super) fn of(state: &State, job: &'a Job, now: Time) -> Health<'a> {
        Health {
            job,
            symptom: symptom(state, job, now),
            running: job.live_runs().iter().any(Run::has_started),
            silent: (state.notify_of(job.spec()).iter())
                .all(|notify| !notify.on.contains(&Occasion::Failed)),
        }
    }

    fn is(&self, filter: StateFilter) -> bool {
        let trouble = self.symptom.as_ref().map(|symptom| symptom.trouble);
        match filter {
            StateFilter::Failing => trouble == Some(Trouble::Failing),
            StateFilter::Late => trouble == Some(Trouble::Late),
            StateFilter::Skipping => trouble == Some(Trouble::Skipping),
            StateFilter::Running => self.running,
            StateFilter::Silent => self.silent,
            StateFilter::Paused => self.job.definition().paused().is_some(),
        }
    }

    pub(super) fn add_to(&self, counts: &mut JobCounts) {
        counts.all += 1;
        counts.failing += u64::from(self.is(StateFilter::Failing));
        counts.late += u64::from(self.is(StateFilter::Late));
        counts.skipping += u64::from(self.is(StateFilter::Skipping));
        counts.running += u64::from(self.is(StateFilter::Running));
        counts.paused += u64::from(self.is(StateFilter::Paused));
        counts.silent += u64::from(self.silent);
    }

    pub(super) fn summary(&self, state: &State, now: Time) -> JobSummary {
        let (job, spec) = (self.job, self.job.spec());
        let recent = state.runs(job).all().filter(|run| run.opens <= now);
        let mut summary = JobSummary {
            namespace: spec.key.namespace.to_string(),
            name: spec.key.name.to_string(),
            description: view::text(&spec.description),
            cron: None,
            every: None,
            delay: None,
            at: None,
            after: spec.parents().iter().map(Name::to_string).collect(),
            timezone: spec.timing.timezone.to_string(),
            paused: job.definition().paused().is_some(),
            running: self.running,
            next_at: jobs::next_at(state, job, now).map(Stamp),
            trouble: self.symptom.as_ref().map(|symptom| symptom.trouble),
            trouble_run: (self.symptom.as_ref()).and_then(|symptom| symptom.run.clone()),
            trouble_at: self
                .symptom
                .as_ref()
                .and_then(|symptom| symptom.at)
                .map(Stamp),
            recent: (recent
                .take(limits::RECENT_RUNS)
                .map(|run| run_summary(job, &run)))
            .collect(),
        };
        match &spec.timing.trigger {
            Trigger::Cron { expression, .. } => summary.cron = Some(expression.to_string()),
            Trigger::Every(step) => summary.every = Some(step.to_string()),
            Trigger::Delay(delay) => summary.delay = Some(delay.to_string()),
            Trigger::At(at) => summary.at = Some(Stamp(*at)),
            Trigger::None | Trigger::After(_) => {}
        }
        summary
    }
}

fn symptom(state: &State, job: &Job, now: Time) -> Option<Symptom> {
    let bare = |trouble, at| Symptom {
        trouble,
        at,
        run: None,
    };
    if job.cursor().position().is_broken() {
        return Some(bare(Trouble::Failing, None));
    }
    let mut latest = latest_results(state.runs(job).all());
    // A backfill or an old round is made after runs that were due later, and those have the last word.
    let may_be_old = |run: &Run| matches!(run.cause, Cause::Backfill { .. }) || run.step.is_some();
    if latest.iter().flatten().any(|run| may_be_old(run)) {
        latest = latest_results(state.runs(job).by_due(RunFilter::ALL, Order::Descending));
    }
    let [finished, ended] = latest;
    let was_not_needed = |run: &Run| match run.verdict() {
        // A job that cleans up after failures is skipped whenever all is well.
        Some(Verdict::Skipped(Reason::Parent)) => job.spec().when == When::Failed,
        verdict => verdict == Some(Verdict::Skipped(Reason::Declined)),
    };
    let skipped = finished.filter(|run| run.state() == RunState::Skipped && !was_not_needed(run));
    let failed = ended.filter(|run| run.state() != RunState::Succeeded);
    let active =
        !job.definition().is_paused() && state.window_over(&job.spec().key.namespace).is_none();
    let waiting = job.live_runs().iter().find(|run| !run.has_started());
    let waiting = waiting.filter(|run| active && run.opens + LATE < now);
    let skipped = skipped.as_deref().filter(|_| active);
    let (trouble, run) = match (failed.as_deref(), waiting, job.cursor().position()) {
        (Some(run), ..) => (Trouble::Failing, run),
        (_, Some(run), _) => (Trouble::Late, run),
        (.., CursorPosition::Next(due)) if active && job.fire_at(due) + LATE < now => {
            return Some(bare(Trouble::Late, Some(due)));
        }
        _ => (Trouble::Skipping, skipped?),
    };
    Some(Symptom {
        trouble,
        at: Some(run.through()),
        run: Some(run_summary(job, run)),
    })
}

/// The first of these runs that has finished, and the first that was neither skipped nor cancelled.
fn latest_results<'a>(runs: impl Iterator<Item = Cow<'a, Run>>) -> [Option<Cow<'a, Run>>; 2] {
    let finished = runs.filter(|run| run.verdict().is_some());
    let mut finished = finished.take(limits::RECENT_RUNS).peekable();
    [
        finished.peek().cloned(),
        finished.find(|run| !matches!(run.state(), RunState::Skipped | RunState::Cancelled)),
    ]
}

fn run_summary(job: &Job, run: &Run) -> RunSummary {
    RunSummary {
        id: job.run_id(run).to_string(),
        scheduled_at: Stamp(run.through()),
        state: run.state(),
        reason: run.verdict().and_then(Verdict::reason),
    }
}

/// Whether a job passes the query's `search`, `group`, `pool` and `calendar`.
fn job_filter(context: &RequestContext) -> impl Fn(&Job) -> bool {
    let search = context.query.text("search").map(str::to_lowercase);
    let wanted = ["group", "pool", "calendar"].map(|name| context.query.text(name));
    move |job| {
        let spec = job.spec();
        let handler = spec.action.handler();
        let own = [
            handler.map(|handler| &*handler.group),
            spec.pool.as_deref(),
            spec.timing.calendar.as_deref(),
        ];
        let is_found = |search: &str| {
            let has = |outer: &str, inner: &str| {
                format!("{outer}/{inner}").to_lowercase().contains(search)
            };
            jobs::mentions(job, Some(search))
                || (search.contains('/') && has(&spec.key.namespace, &spec.key.name))
                || handler.is_some_and(|handler| has(&handler.group, &handler.name))
        };
        (wanted.iter().zip(own)).all(|(wanted, own)| wanted.is_none() || *wanted == own)
            && search.as_deref().is_none_or(is_found)
    }
}

/// The jobs in brief, by namespace and name, each with its recent results
#[utoipa::path(get, path = "/v1/overview/jobs", tag = "jobs",
    params(
        ("search" = Option<String>, Query, description = "Text in the name, the description, `NAMESPACE/NAME` or a handler's `GROUP/NAME`, in any letter case."),
        ("group" = Option<String>, Query, description = "Only the jobs whose handler is of this group."),
        ("pool" = Option<String>, Query, description = "Only the jobs that name this pool."),
        ("calendar" = Option<String>, Query, description = "Only the jobs that name this calendar."),
        ("state" = Option<String>, Query, description = "Any of `failing`, `late`, `skipping`, `running`, `paused` and `silent`, separated by commas."),
    ),
    responses((status = 200, body = JobSummaries)))]
pub(super) async fn list_summaries(Extension(context): Authorized) -> Reply<JobSummaries> {
    context
        .read(|context, state| {
            let (now, after, limit) = (wall_clock(), context.cursor::<Key>()?, context.limit()?);
            let wanted = context.query.states::<StateFilter>()?;
            let passes = job_filter(context);
            let (mut counts, mut listed) = (JobCounts::default(), Vec::new());
            let all = state.jobs_in(context.namespaces()?.as_ref(), None);
            for job in all.filter(|job| passes(job)) {
                let health = Health::of(state, job, now);
                health.add_to(&mut counts);
                // One more than a page, which tells whether there is another.
                if listed.len() <= limit
                    && Some(&job.spec().key) > after.as_ref()
                    && wanted.any(|filter| health.is(*filter))
                {
                    listed.push(health);
                }
            }
            let Json(Page { items, next }) = context.page(listed.iter(), |health| {
                let body = health.summary(state, now);
                (&health.job.spec().key, json_bytes(&body), body)
            })?;
            Ok(Json(JobSummaries {
                items,
                next,
                counts,
            }))
        })
        .await
}

/// The namespaces that have jobs
#[utoipa::path(get, path = "/v1/namespaces", tag = "jobs", responses((status = 200, body = Page<String>)))]
pub(super) async fn list_namespaces(Extension(context): Authorized) -> Reply<Page<String>> {
    context
        .read(|context, state| {
            let (only, after) = (context.namespaces_or_all()?, context.cursor::<Name>()?);
            // No name holds a control character, so this key lies between two namespaces.
            let following = |namespace: Option<&Name>| {
                let past = namespace.map(|namespace| Key::new(&format!("{namespace}\0"), ""));
                let job = state.jobs_in(only.as_ref(), past.as_ref()).next()?;
                Some(job.spec().key.namespace.clone())
            };
            let all =
                std::iter::successors(following(after.as_ref()), |last| following(Some(last)));
            context.page(all, |name| (name.clone(), 0, name.to_string()))
        })
        .await
}

/// The jobs that a job comes after, and those that come after it, however far removed
#[utoipa::path(get, path = "/v1/jobs/{name}/graph", tag = "jobs", params(("name" = String, Path)),
    responses((status = 200, body = Graph)))]
pub(super) async fn get_graph(
    Extension(context): Authorized,
    Path(name): Path<String>,
) -> Reply<Graph> {
    context
        .read(move |context, state| {
            let root = &context.job(state, &name)?.spec().key;
            // With each name: whether to go on to its parents, and to its children.
            let mut queue = VecDeque::from([(root.name.clone(), true, true)]);
            let (mut seen, mut jobs) = (BTreeSet::from([root.name.clone()]), Vec::new());
            while jobs.len() < limits::GRAPH_JOBS
                && let Some((name, up, down)) = queue.pop_front()
            {
                let key = root.sibling(&name);
                let job = state.job_named(&key);
                let parents = job.map_or(&[][..], |job| job.spec().parents());
                let children = state.children_of(&key).filter_map(|id| state.job(id));
                let above = parents.iter().filter(|_| up).map(|name| (name, true));
                let below = children.take(if down { limits::GRAPH_JOBS } else { 0 });
                for (name, up) in above.chain(below.map(|child| (&child.spec().key.name, false))) {
                    if seen.insert(name.clone()) {
                        queue.push_back((name.clone(), up, !up));
                    }
                }
                jobs.push(Relative {
                    name: name.to_string(),
                    after: parents.iter().map(Name::to_string).collect(),
                    exists: job.is_some(),
                    last_run: job
                        .and_then(|job| Some(run_summary(job, &*state.runs(job).all().next()?))),
                });
            }
            Ok(Json(Graph {
                jobs,
                complete: queue.is_empty(),
            }))
        })
        .await
}
