//! `quorate results`.

use anyhow::{Context, Result, ensure};
use quorate_model::RunState;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::runs;
use super::shards::SHARDS_SHOWN;
use crate::cli::connect::ApiClient;
use crate::cli::output::{Table, counted, print_json, print_stderr, run_state, shorten};

const RESULT_CHARACTERS: usize = 100;

/// Print the JSON that a run gave as its result, or that it got from its parents
#[derive(clap::Args)]
#[command(
    after_help = "The result of one shard is printed whole. Those of several are a table, and --json has them all.

Examples:
  quorate results fetch-rates
  quorate results 12-4051 --shard 7
  quorate results 12-4051 --inputs"
)]
pub(crate) struct Results {
    /// A run's id, or a job's name for its latest run
    #[arg(value_name = "RUN|JOB")]
    subject: String,
    /// Only this shard's, counted from 0
    #[arg(long, value_name = "INDEX")]
    shard: Option<usize>,
    /// Print its parents' states and results, as $QUORATE_INPUTS has them
    #[arg(long, conflicts_with = "shard")]
    inputs: bool,
}

/// The results stay as text, so that no number loses a digit.
#[derive(Deserialize)]
struct RunResults {
    state: RunState,
    results: Vec<Option<Box<RawValue>>>,
}

impl Results {
    pub(crate) async fn run(self, api: &ApiClient) -> Result<()> {
        let id = runs::find(api, &self.subject).await?.id;
        let part = if self.inputs { "inputs" } else { "results" };
        let body: Box<RawValue> = api.client.json(api.get(&["runs", &id, part])).await?;
        if self.inputs || (api.json && self.shard.is_none()) {
            return print_json(&body);
        }
        let RunResults { state, results } = serde_json::from_str(body.get())?;
        let (state, shards) = (run_state(state, None), counted(results.len(), "shard"));
        if let Some(index) = self.shard {
            let result = (results.get(index))
                .with_context(|| format!("run {id} has no shard {index}; it has {shards}"))?;
            ensure!(
                result.is_some(),
                "shard {index} of run {id} has no result (the run's state is {state})"
            );
            return print_json(result);
        }
        ensure!(
            results.iter().any(Option::is_some),
            "run {id} has no result (its state is {state})"
        );
        match &results[..] {
            [result] => print_json(result),
            results => print_table(results),
        }
    }
}

fn print_table(results: &[Option<Box<RawValue>>]) -> Result<()> {
    let mut given = (results.iter().enumerate())
        .filter_map(|(index, result)| Some((index, result.as_ref()?.get())));
    let mut table = Table::new(["SHARD", "RESULT"]);
    for (index, result) in given.by_ref().take(SHARDS_SHOWN) {
        // JSON has line breaks only between its tokens.
        let line = String::from_iter(result.lines().map(str::trim));
        table.row([index.to_string(), shorten(&line, RESULT_CHARACTERS)]);
    }
    table.print()?;
    if let more @ 1.. = given.count() {
        print_stderr(format!("... and {more} more; --json prints all."));
    }
    Ok(())
}
