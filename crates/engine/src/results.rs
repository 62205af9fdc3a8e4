//! Results: what is accepted from an attempt, and what a child is given of its parents'.

use std::borrow::Cow;

use quorate_model::{Input, Name, Outcome, Reason, Run, RunId, RunState, Ticket, Verdict, limits};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::context::ApplyContext;
use crate::jobs::job::Job;
use crate::refusal::Refusal;
use crate::runs::fan_out::Params;
use crate::state::State;
use crate::store::Store;

impl Job {
    /// Moves a reported result to the store, or fails the attempt for it. `feeds` is a child that
    /// takes its shards from this job.
    pub(crate) fn take_result(
        &mut self,
        ticket: Ticket,
        outcome: &mut Outcome,
        feeds: Option<&Name>,
        context: &mut ApplyContext,
    ) {
        let result = outcome.result.take();
        let (run, store) = (ticket.run.number, &mut context.store);
        let is_plain = result.is_none() && feeds.is_none() && ticket.attempt == 1;
        if is_plain || outcome.verdict != Verdict::Succeeded {
            return;
        }
        match self.check_result(ticket, result.as_deref(), feeds, store) {
            Ok(()) => {
                let details = &mut self.history.details;
                details.set_result(store, (run, ticket.shard), result.as_deref(), context.now)
            }
            Err(fault) => {
                let tail = format!("{}\n{fault}\n", outcome.tail.trim_end());
                let start = tail.ceil_char_boundary(tail.len().saturating_sub(limits::TAIL_BYTES));
                outcome.tail = tail[start..].trim_start().into();
                outcome.verdict = Verdict::Failed(Reason::BadResult);
            }
        }
    }

    /// The error is a line for the attempt's output.
    pub(crate) fn check_result(
        &self,
        ticket: Ticket,
        result: Option<&str>,
        feeds: Option<&Name>,
        store: &Store,
    ) -> Result<(), String> {
        let others =
            (self.history.details).other_result_bytes(store, ticket.run.number, ticket.shard);
        check(result, others, feeds)
    }
}

/// `others` is the size of the results of the run's other shards.
fn check(result: Option<&str>, others: usize, feeds: Option<&Name>) -> Result<(), String> {
    let (size, most) = (others + result.map_or(0, str::len), limits::RESULT_BYTES);
    if size > most {
        return Err(format!(
            "quorate: the result is too large: the run's results would have {size} bytes, and the limit is {most}"
        ));
    }
    match (feeds, result) {
        (Some(child), _) => read_params(result).map(drop).map_err(|fault| {
            format!("quorate: job \"{child}\" takes its shards from this result, but {fault}")
        }),
        (None, Some(result)) => (serde_json::from_str::<IgnoredAny>(result).map(drop))
            .map_err(|error| format!("quorate: the result is not JSON: {error}")),
        (None, None) => Ok(()),
    }
}

fn read_params(result: Option<&str>) -> Params {
    let result = result.ok_or("there is none; it must be a JSON array of strings")?;
    let params: Vec<Name> = serde_json::from_str(result).map_err(|error| {
        // The error quotes what it found, which may be the whole result.
        format!(
            "it is not a JSON array of strings: {:.200}",
            error.to_string()
        )
    })?;
    let is_unfit = |param: &Name| param.len() > limits::SHARD_PARAM_BYTES || param.contains('\0');
    match params.iter().position(is_unfit) {
        Some(index) => Err(format!(
            "item {index} of the array has a NUL, or more than {} bytes",
            limits::SHARD_PARAM_BYTES
        )),
        None => within_limit(params),
    }
}

fn within_limit(params: Vec<Name>) -> Params {
    let (count, most) = (params.len(), limits::FAN_OUT_SHARDS);
    match count > most {
        true => Err(format!(
            "the array has {count} items, and the limit is {most}"
        )),
        false => Ok(params),
    }
}

impl State {
    /// The name of a child that takes its shards from this job, if any does.
    pub(crate) fn fed_by(&self, job: &Job) -> Option<Name> {
        let key = &job.spec().key;
        let mut children = self.children_of(key).filter_map(|id| self.job(id));
        let child = children.find(|child| child.spec().shards_from.as_ref() == Some(&key.name))?;
        Some(child.spec().key.name.clone())
    }

    /// For a job with `shards_from`: the arrays of that parent's shards, one after the other.
    pub(crate) fn shards_for(&self, job: &Job, inputs: &[Input]) -> Option<Params> {
        let name = job.spec().shards_from.as_ref()?;
        let read = || {
            let parent = self.job_named(&job.spec().key.sibling(name));
            let input = inputs
                .iter()
                .find(|input| Some(input.parent) == parent.map(Job::id));
            let run = input.and_then(|input| self.run_of_input(input));
            let (parent, run) = run.ok_or("it has no run of this round")?;
            if run.state().has_ended() && run.state() != RunState::Succeeded {
                let run = parent.run_id(&run);
                return Err(format!(
                    "its run {run} did not succeed, and only a success has a result"
                ));
            }
            let details = &parent.history.details;
            if !details.has_all_results(self.store(), run.number) {
                return Err("history no longer holds it".into());
            }
            let (mut params, mut shards) = (Vec::new(), 0);
            for (_, result) in details.results(self.store(), run.number) {
                params.extend(read_params(Some(&result))?);
                shards += 1;
            }
            if shards < run.shard_count() {
                read_params(None)?;
            }
            within_limit(params)
        };
        Some(
            read().map_err(|fault: String| {
                format!("the result of \"{name}\" gives no shards: {fault}")
            }),
        )
    }

    /// A shard that runs again replaces its result. A child's shards would then get different inputs,
    /// each by when its worker had fetched them.
    pub(crate) fn check_result_is_unused(&self, id: RunId, shard: u32) -> Result<(), Refusal> {
        let Some(job) = self.job(id.job) else {
            return Ok(());
        };
        let is_this = |input: &Input| {
            input.parent == id.job && input.run.is_some_and(|(number, _)| number == id.number)
        };
        let mut children = (self.children_of(&job.spec().key)).filter_map(|id| self.job(id));
        let user = children.find_map(|child| {
            let took_it = |run: &&Run| run.step.iter().flat_map(|step| &step.inputs).any(is_this);
            let run = child.live.iter().find(took_it)?;
            Some((&child.spec().key, child.run_id(run)))
        });
        let mut results = job.history.details.results(self.store(), id.number);
        match user {
            Some((child, run)) if results.any(|(index, _)| index == shard) => {
                Err(Refusal::Conflict(format!(
                    "run {run} of job \"{child}\" is using this shard's result; wait for it to end, or cancel it"
                )))
            }
            _ => Ok(()),
        }
    }

    /// The JSON of a run's state and of its results, one for each shard.
    pub fn results(&self, job: &Job, run: &Run) -> Result<String, Refusal> {
        self.results_of(job, (run.number, run.state()), run.shard_count())
    }

    /// The JSON of what a run's parents gave it, by their names.
    pub fn inputs(&self, run: &Run) -> Result<String, Refusal> {
        let mut text = String::with_capacity(self.input_bytes(run));
        text.push('{');
        for input in run.step.iter().flat_map(|step| &step.inputs) {
            let Some(parent) = self.job(input.parent) else {
                continue;
            };
            let results = match (input.run, self.run_of_input(input)) {
                // A re-run of the parent must not change the state for which the child runs.
                (Some((_, state)), Some((parent, run))) if state.has_ended() => {
                    self.results_of(parent, (run.number, state), run.shard_count())?
                }
                (_, Some((parent, run))) => self.results(parent, &run)?,
                // History may give up a run before its results.
                (Some(run), None) => self.results_of(parent, run, 0)?,
                (None, None) => results_json(RunState::Skipped, &[]),
            };
            let comma = if text.len() > 1 { "," } else { "" };
            let name = json!(parent.spec().key.name).to_string();
            text.extend([comma, &name, ":", &results]);
        }
        text.push('}');
        Ok(text)
    }

    /// About the length of [`State::inputs`]. It reads no result.
    pub fn input_bytes(&self, run: &Run) -> usize {
        let bytes_of = |input: &Input| {
            let (parent, (number, _)) = (self.job(input.parent)?, input.run?);
            let shards = match parent.spec().shards_from {
                Some(_) => (self.run_of_input(input)).map_or(0, |(_, run)| run.shard_count()),
                None => parent.spec().shards.count(),
            };
            let results = (parent.history.details).result_bytes(self.store(), number);
            let wrapping =
                parent.spec().key.name.len() + results_json(RunState::Succeeded, &[]).len();
            Some(
                wrapping
                    + r#"{"":}"#.len()
                    + shards as usize * "null,".len()
                    + results.unwrap_or(0),
            )
        };
        let inputs = run.step.iter().flat_map(|step| &step.inputs);
        inputs.filter_map(bytes_of).sum()
    }

    fn results_of(
        &self,
        job: &Job,
        (number, state): (u64, RunState),
        shards: u32,
    ) -> Result<String, Refusal> {
        let details = &job.history.details;
        if !details.has_all_results(self.store(), number) {
            let (key, job) = (&job.spec().key, job.id());
            return Err(Refusal::NotFound(format!(
                "history no longer holds the results of run {} of job \"{key}\"",
                RunId { job, number }
            )));
        }
        let stored = Vec::from_iter(details.results(self.store(), number));
        let count = stored.last().map_or(0, |(index, _)| index + 1).max(shards);
        let mut results = vec!["null"; count as usize];
        for (index, result) in &stored {
            results[*index as usize] = result;
        }
        Ok(results_json(state, &results))
    }

    fn run_of_input(&self, input: &Input) -> Option<(&Job, Cow<'_, Run>)> {
        let (job, (number, _)) = (input.parent, input.run?);
        self.run(RunId { job, number })
    }
}

/// Each result was checked when it was reported, so it is not parsed again.
fn results_json(state: RunState, results: &[&str]) -> String {
    let (state, results) = (json!(state), results.join(","));
    format!("{{\"state\":{state},\"results\":[{results}]}}")
}
